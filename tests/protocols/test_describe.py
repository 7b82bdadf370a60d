"""The descriptive table equals those of pandas, SciPy and tableone, and hides small groups."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
lazy from tableone import TableOne

import ppdm_net
from ppdm_net.errors import InputError
from ppdm_net.experiments.audit.result import run_audit
from ppdm_net.tasks.describe import comparisons
from tests.support import memory
from tests.support.sessions import assert_same_model, write_session
from tests.support.strategies import horizontal_partitions
from tests.support.studies import STUDY_CASES, generate_patients, load_study_table, write_study


def read_summary(run):
    """Return the values of summary.csv by (column, level, group, statistic)."""
    frame = pl.read_csv(run.folder / "p0" / "summary.csv", infer_schema=False)
    assert frame.columns == ["column", "level", "group", "statistic", "value"]
    return {tuple(keys): value and float(value) for *keys, value in frame.rows()}


def compute_expected_summary(frame):
    expected = {("class", name, "all", "count"): count for name, count in frame["class"].value_counts().items()}
    for name, (group, rows) in itertools.product(frame.columns[:-1], [("all", frame), *frame.groupby("class")]):
        expected[name, None, group, "missing"] = rows[name].isna().sum()
        if pd.api.types.is_numeric_dtype(frame[name]):
            values = rows[name].describe().drop(["min", "max"])
            keys = [(name, None, group, key) for key in ("count", "mean", "sd", "q1", "median", "q3")]
            expected |= zip(keys, values, strict=True)
        else:
            expected |= {
                (name, level, group, "count"): (rows[name] == level).sum() for level in frame[name].dropna().unique()
            }
    return expected


def compute_expected_p_value(frame, name):
    if pd.api.types.is_numeric_dtype(frame[name]):
        return stats.ttest_ind(*(rows[name].dropna() for _, rows in frame.groupby("class")), equal_var=False).pvalue
    return stats.chi2_contingency(pd.crosstab(frame[name], frame["class"])).pvalue


@pytest.mark.parametrize(("name", "party_count"), STUDY_CASES)
def test_the_table_equals_those_of_pandas_and_scipy(name, party_count):
    frame = load_study_table(name)
    summary = read_summary(memory.run_session(write_study(frame, party_count, task="describe")))
    expected = compute_expected_summary(frame)
    expected |= {(name, None, "all", "p_value"): compute_expected_p_value(frame, name) for name in frame.columns[:-1]}
    assert {key: value for key, value in summary.items() if key[3] != "smd"} == pytest.approx(expected, rel=1e-8)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["heart.csv", "diabetes.arff", "credit-g.csv", "adult.csv"])
def test_the_comparisons_equal_those_of_tableone(name):
    frame = load_study_table(name)
    summary = read_summary(memory.run_session(write_study(frame, task="describe")))
    features = list(frame.columns[:-1])
    categorical = [name for name in features if not pd.api.types.is_numeric_dtype(frame[name])]
    table = TableOne(frame, features, categorical, groupby="class", pval=True, smd=True, include_null=False)
    for name in features:
        assert summary[name, None, "all", "p_value"] == pytest.approx(table.htest_table["P-Value"][name], rel=1e-6)
        assert summary[name, None, "all", "smd"] == pytest.approx(table.smd_table.iloc[:, 0][name], abs=2e-3)


def test_more_classes_and_small_counts_get_the_matching_tests():
    groups = [np.random.default_rng(size).normal(size / 9, 1, size) for size in (5, 9, 14)]
    moments = np.transpose([(len(group), group.mean(), group.var(ddof=1)) for group in groups])
    assert comparisons.compute_mean_p_value(*moments) == pytest.approx(stats.f_oneway(*groups).pvalue)
    counts = np.array([[3.0, 9], [7, 2]])
    assert comparisons.compute_count_p_value(counts) == pytest.approx(stats.fisher_exact(counts).pvalue)


@settings(max_examples=12)
@given(
    partitioned=horizontal_partitions(), min_count=st.sampled_from([3, 1, 2]), target=st.sampled_from(["class", None])
)
def test_any_partition_gives_the_pooled_table(partitioned, min_count, target):
    path = write_session(partitioned[0], task="describe", min_count=min_count, target=target, id="id")
    try:
        pooled = memory.run_session(path, pooled=True)
    except InputError as error:
        assume("`privacy.min_count`" not in str(error))
        raise
    assert_same_model(memory.run_session(path).model(), pooled.model())


def write_blood_groups(ill_counts, well_counts, missing_count=0):
    groups = np.repeat(["A", "AB", "B", "O"] * 2, [*ill_counts, *well_counts]).tolist() + [None] * missing_count
    classes = ["ill"] * sum(ill_counts) + ["well"] * (sum(well_counts) + missing_count)
    return write_study({"blood": groups, "class": classes}, task="describe", min_count=3)


def test_a_small_cell_is_hidden_together_with_the_smallest_other_level():
    summary = read_summary(memory.run_session(write_blood_groups([30, 1, 12, 30], [30, 12, 12, 30])))
    hidden_cells = {
        (level, group) for (_, level, group, statistic), value in summary.items() if value is None and level
    }
    assert hidden_cells == set(itertools.product(["AB", "B"], ["ill", "well"]))
    assert (summary["blood", "AB", "all", "count"], summary["blood", None, "all", "p_value"]) == (13, None)


@pytest.mark.parametrize("missing_count", [0, 1])
def test_no_total_gives_a_hidden_cell_back(missing_count):
    run = memory.run_session(write_blood_groups([30, 1, 12, 30], [30, 12, 2, 30], missing_count), record=True)
    assert set(run_audit(run.folder).disclosures.values()) == {(0, 0, 0, 0)}


def test_the_audit_finds_the_cells_that_suppression_hides():
    path = write_blood_groups([30, 1, 12, 30], [30, 12, 2, 30])
    assert (
        run_audit(memory.run_session(path, {"privacy.min_count": 1}, record=True).folder).disclosures["p1"].small_cells
    )


def test_a_cell_is_hidden_if_a_party_could_subtract_its_own_rows():
    def create_table(rare_count):
        return {
            "blood": ["AB"] * (rare_count + 9) + ["A", "O"] * 20,
            "class": ["ill"] * rare_count + ["well"] * 29 + ["ill"] * 20,
        }

    path = write_session(
        {"p0": create_table(9), "p1": create_table(1), "p2": create_table(0)}, task="describe", min_count=3
    )
    assert read_summary(memory.run_session(path))["blood", "AB", "ill", "count"] is None


def test_quartiles_are_round_numbers_near_the_exact_ones():
    values = np.random.default_rng(1).lognormal(8, 1, 600)
    summary = read_summary(memory.run_session(write_study({"cost": values}, task="describe", target=None, min_count=3)))
    quartiles = np.array([summary["cost", None, "all", name] for name in ("q1", "median", "q3")])
    assert not np.isin(quartiles, values).any()
    assert np.abs(np.sort(values).searchsorted(quartiles) - [150, 300, 450]).max() <= 3


def test_a_mean_does_not_give_one_large_value_away():
    costs = [48213.0] + [0.0] * 299
    summary = read_summary(memory.run_session(write_study({"cost": costs}, task="describe", target=None, min_count=3)))
    assert summary["cost", None, "all", "mean"] == 0


def test_a_table_neither_evaluates_nor_predicts():
    patients = generate_patients()
    with pytest.raises(InputError, match="does not classify"):
        write_study(patients, task="describe", evaluation__folds=3)
    with pytest.raises(InputError, match="does not classify"):
        ppdm_net.predict(memory.run_session(write_study(patients, task="describe")), patients)


def test_the_moments_of_three_codes_give_no_small_count_back():
    copies = [2] + [0, 1] * 100
    summary = read_summary(
        memory.run_session(write_study({"copies": copies}, task="describe", target=None, min_count=3))
    )
    mean, deviation = (summary["copies", None, "all", name] for name in ("mean", "sd"))
    assert deviation**2 * 200 + 201 * mean**2 - 201 * mean == pytest.approx(0, abs=1e-6)  # Twice the count of 2.


def test_a_code_that_is_jointly_frequent_stays_at_small_sites():
    tables = {f"p{index}": {"drug": [1] * count + [0] * (100 - count)} for index, count in enumerate([58, 2, 2])}
    summary = read_summary(memory.run_session(write_session(tables, task="describe", target=None, min_count=3)))
    assert summary["drug", None, "all", "mean"] == pytest.approx(62 / 300)


def test_the_means_do_not_give_a_hidden_count_back():
    table = generate_patients(300).with_columns(pl.when(pl.int_range(pl.len()) > 0).then("weight"))
    model = memory.run_session(write_study(table, task="describe", min_count=3)).model()
    summary = model.columns[[field.name for field in model.fields].index("weight")]
    assert summary.missing[1:] == [None, None]
    overall_mean, *class_means = summary.mean
    assert overall_mean == pytest.approx(table["weight"].mean(), abs=table["weight"].std() / 300**0.5)
    known_counts = table.drop_nulls("weight")["class"].value_counts().sort("class")["count"]
    assert np.average(class_means, weights=known_counts) != pytest.approx(overall_mean, abs=1e-9)
    assert class_means[0] * known_counts[0] != pytest.approx(
        table.filter(pl.col("class") == model.classes[0])["weight"].sum(), abs=1e-6
    )


def test_each_class_is_rounded_at_its_own_scale():
    generator = np.random.default_rng(1)
    levels = [None, *generator.normal(0.02, 0.005, 149), *generator.normal(30, 15, 150)]
    frame = pl.DataFrame({"level": levels, "class": ["control"] * 150 + ["ill"] * 150})
    (summary,) = memory.run_session(write_study(frame, task="describe", min_count=3)).model().columns
    assert (summary.missing[1], summary.mean[1], summary.sd[1]) == (
        None,
        pytest.approx(0.02, rel=0.1),
        pytest.approx(0.005, rel=0.2),
    )


def test_the_overall_mean_is_rounded_past_the_effect_of_min_count_rows():
    levels = [None, *np.random.default_rng(1).normal([0] * 20 + [106] * 21)]
    frame = pl.DataFrame({"level": levels, "class": ["control"] * 21 + ["ill"] * 21})
    (summary,) = memory.run_session(write_study(frame, task="describe", min_count=3)).model().columns
    assert summary.mean[0] == 50  # It is 54.3, and one row moves it by 1.3.
