"""Sessions with `privacy.epsilon`: what the roles see, and what the models are worth."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from scipy import stats

import ppdm_net
from ppdm_net.errors import InputError
from ppdm_net.mpc import dealer, noisy_aggregation
from ppdm_net.mpc.noisy_aggregation import SecureNoiseChannel
from ppdm_net.privacy import mechanisms
from ppdm_net.privacy.noise_spec import NoiseSpec
from ppdm_net.runtime.consent import get_unsafe_settings
from ppdm_net.tasks.sql import export_sql
from tests.support import memory
from tests.support.environment import get_dataset_path
from tests.support.mpc import run_primitive
from tests.support.noise import ALL_TASKS, create_plan, to_table, train_privately
from tests.support.processes import run_cli
from tests.support.sessions import write_session
from tests.support.studies import generate_patients, write_study

PATIENTS = generate_patients(3000)


def run_study(table=PATIENTS, party_count=3, epsilon=10, pooled=False, record=False, **keys):
    return memory.run_session(
        write_study(table, party_count, min_count=3, privacy__epsilon=epsilon, **keys), pooled=pooled, record=record
    )


@pytest.mark.parametrize(("party_count", "pooled"), [(2, False), (5, False), (3, True)])
@pytest.mark.parametrize("task", ALL_TASKS[:4])
def test_each_classifier_learns_and_is_evaluated(task, party_count, pooled):
    keys = {"options__confidence": 0.65, "options__support": 0.05, "options__max_depth": 3, "evaluation__holdout": 0.3}
    run = run_study(PATIENTS, party_count, pooled=pooled, task=task, **keys)
    evaluation = run.report["evaluation"]
    accuracy = (ppdm_net.predict(run, PATIENTS)["prediction"] == PATIENTS["class"]).mean()
    assert accuracy > 0.63 and evaluation["auc"] > 0.63
    assert evaluation["accuracy"] == pytest.approx(accuracy, abs=0.08)
    assert len({(run.folder / f"p{index}" / "model.json").read_text() for index in range(party_count)}) == 1


@pytest.mark.parametrize("task", ALL_TASKS[:4])
def test_sql_gives_the_classes_of_a_noisy_model(task):
    table = PATIENTS.with_columns(sex=pl.when(pl.col("weight") > 65).then("sex"))
    model = run_study(table, pooled=True, task=task, options__confidence=0.6, options__support=0.05).model()
    rows = pl.concat(
        [table[:300], table[:99].with_columns(sex=pl.lit("new")), table[:99].with_columns(age=pl.col("age") * 9)]
    )
    rows = pl.concat([rows, table[:99].with_columns(age=None)])
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (age, sex, weight, class)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", rows.rows())
        actual = [row[-1] for row in database.execute(export_sql(model, "sqlite", "t"))]
    assert actual == ppdm_net.predict(model, rows)["prediction"].to_list()


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (-1e-9, 0), (1e12, 0), (1, 2000)])
def test_a_table_needs_no_bounds_and_has_no_p_value(scale, offset):
    table = PATIENTS.with_columns(
        pl.col("weight") * scale + offset, seen=pl.date(2020, 1, 1) + pl.duration(days=pl.col("age") * 9)
    )
    summary = ppdm_net.rules(run_study(table, epsilon=30, pooled=True, task="describe"))
    for name in ("weight", "seen"):
        values = table[name].to_physical()
        actual = dict(summary.filter(column=name, group="all").select("statistic", "value").rows())
        expected = {"mean": values.mean(), "sd": values.std(), "median": values.median(), "q3": values.quantile(0.75)}
        assert {key: actual[key] for key in expected} == pytest.approx(expected, abs=0.3 * values.std())
    assert summary.filter(statistic="p_value")["value"].is_null().all()


def test_collinear_and_separated_terms_give_a_model_without_standard_errors():
    table = PATIENTS.with_columns(
        months=12 * pl.col("age"), test=pl.col("class").replace({"ill": "high", "well": "low"})
    )
    run = run_study(table, task="logistic-regression")
    assert (ppdm_net.predict(run, table)["prediction"] == table["class"]).mean() > 0.97
    assert ppdm_net.rules(run).select("std_error", "ci_low", "p_value").count().row(0) == (0, 0, 0)


def test_baskets_give_the_frequent_itemsets():
    baskets = (
        "tea,jam,bread\n" * 300
        + "tea,milk\n" * 300
        + "soap\n" * 400
        + ",".join(f"x{index}" for index in range(90))
        + "\n"
    )
    path = write_session(dict.fromkeys("abc", baskets), task="apriori", target=None, layout="lists", privacy__epsilon=3)
    assert [len(level.counts) for level in memory.run_session(path).model().itemsets] == [5, 4, 1]


def test_no_role_sees_an_exact_size_or_a_rare_name():
    secret = PATIENTS[:1].with_columns(sex=pl.lit("SECRET-CATEGORY"))
    table = (
        pl.concat([secret, secret, secret, PATIENTS])
        .with_row_index("number")
        .with_columns(name=pl.format("NAME-{}", "number"))
    )
    runs = [run_study(table, epsilon=1, record=True) for _ in range(3)]
    assert {run.report["rows"] for run in runs} != {len(table)}
    assert (runs[0].report["parties"]["p0"], runs[0].report["traffic"]["raw_file_bytes"]) == ({}, 0)
    assert "rows" not in json.loads((runs[0].folder / "p0" / "record.json").read_text())
    assert "SECRET" not in (runs[0].folder / "p1" / "model.json").read_text()
    assert 'left out: "name"' in runs[0].report["notes"][0]


def test_a_warning_about_one_cell_stays_out_of_the_report():
    run = run_study(pl.concat([PATIENTS[:1].with_columns(age=pl.lit(-999, pl.Int64)), PATIENTS]))
    assert "-999" in (run.folder / "p0" / "warnings.txt").read_text()
    assert (run.report["notes"], json.loads((run.folder / "p0" / "record.json").read_text())["notes"]) == ([], [])


def test_one_record_does_not_change_the_meaning_of_na():
    table = PATIENTS.with_columns(country=pl.Series(["NA", "US", "DE", "FR"] * 750))
    assert run_study(table).model().columns[-1].categories == ["DE", "FR", "US"]


def test_an_auc_that_would_be_noise_is_omitted():
    evaluation = run_study(PATIENTS[:1200], epsilon=1, evaluation__holdout=0.2).report["evaluation"]
    assert (evaluation["auc"], evaluation["count_deviation"] > 5) == (None, True)


def test_a_constant_column_has_no_effect_in_a_regression():
    estimates = ppdm_net.rules(run_study(PATIENTS.with_columns(year=2020), task="logistic-regression"))["estimate"]
    assert estimates[-1] == 0 and abs(estimates[0]) < 10


def test_no_refusal_depends_on_one_record():
    where = "NOT (age = 77 AND sex = 'Male' AND weight > 100)"
    tables = {"a": PATIENTS, "b": PATIENTS[:1], "c": PATIENTS[:2].with_columns(weight=pl.lit("heavy"))}
    path = write_session(
        tables, min_count=3, privacy__epsilon=10, where=where.replace(" AND weight > 100", ""), evaluation__folds=3
    )
    assert [field.name for field in memory.run_session(path).model().fields] == ["age", "sex", "weight"]


def test_a_type_conflict_that_stands_out_from_the_noise_is_refused():
    path = write_session({"a": PATIENTS, "b": PATIENTS.with_columns(age=pl.lit("old"))}, privacy__epsilon=10)
    with pytest.raises(InputError, match='"age" has different types'):
        memory.run_session(path)


@pytest.mark.parametrize("silent_module", [dealer, noisy_aggregation, None])
def test_each_of_two_roles_adds_a_whole_draw(silent_module, monkeypatch):
    if silent_module:
        monkeypatch.setattr(silent_module, "draw_noise", lambda noise, count: np.zeros(count, np.int64))
    results, _ = run_primitive(
        lambda party, values: SecureNoiseChannel(party).open_noisy_sum(values, NoiseSpec(50.0)),
        [np.ones(3000, int)] * 4,
    )
    assert results[0].std() == pytest.approx(50 if silent_module else 50 * 2**0.5, rel=0.1)
    assert results[0].mean() == pytest.approx(4, abs=8)


def test_the_secure_argmax_is_noisy_and_prefers_the_largest_sum():
    scores, starts = np.tile([0, 100, -1000], 400), np.arange(0, 1200, 3)
    noise = NoiseSpec(100.0, is_laplace=True)
    results, _ = run_primitive(
        lambda party, values: SecureNoiseChannel(party).open_noisy_argmax(values, starts, 4000, noise), [scores] * 4
    )
    assert 0.02 < np.mean(results[3] == 0) < 0.2 and not (results[3] == 2).any()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"partition": "vertical"}, "needs a horizontal partition.*matching the IDs"),
        ({"protocol": "published"}, "cannot cover protocol"),
        ({"task": "c45", "options__keep_attributes": 2}, "would protect nothing"),
        ({"privacy__epsilon": None, "privacy__delta": 1e-6}, "protects nothing without"),
        ({"privacy__epsilon": 0}, "privacy.epsilon"),
        ({"privacy__epsilon": 0.01}, "Fewer than two classes are frequent enough"),
    ],
)
def test_a_session_that_noise_cannot_cover_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        memory.run_session(write_study(PATIENTS[:300], **{"privacy__epsilon": 1, **keys}))


def test_only_a_weak_guarantee_needs_consent():
    settings = {"min_parties": 2, "privacy.min_count": 1, "evaluation.folds": 20}
    assert get_unsafe_settings(create_plan("c45", 1, settings)) == []
    assert [setting.name for setting in get_unsafe_settings(create_plan("c45", 11, {"privacy.delta": 1e-3}))] == [
        "epsilon",
        "delta",
    ]


@pytest.mark.slow
def test_the_commands_state_the_guarantee_and_plot_accuracy_against_epsilon(tmp_path):
    path = write_study(PATIENTS, privacy__epsilon=2, evaluation__folds=3)
    statement = "ε = 2 and δ = 1e-06, for one row"
    for command in (("run", path, "--out", "out"), ("show", "out"), ("check", path)):
        output = run_cli(*command)
        assert statement in " ".join(output.split()) and "udget" in output
    assert (
        json.loads((tmp_path / "out/report.json").read_text())["privacy"].items()
        >= {"epsilon": 2, "delta": 1e-6}.items()
    )
    run_cli("sweep", path, "--vary", "epsilon=1,10", "--name", "s")
    run_cli("report", "s")
    assert "epsilon" in (tmp_path / "runs/s-figures/accuracy.svg").read_text()


def compute_epsilon_lower_bound(run_count):
    """Attack an outlier in every column by the counts of its cells, with Clopper-Pearson bounds at 99.9%."""
    column_names = [f"c{index}" for index in range(6)]
    table = to_table(
        {name: ["u"] * 3000 + ["v"] * 3001 for name in column_names} | {"class": ["p", "q"] * 3000 + ["q"]}
    )
    plan = create_plan("naive-bayes", 1)
    scores = [
        [sum(column.counts[1, 1] for column in train_privately(plan, [neighbour]).columns) for _ in range(run_count)]
        for neighbour in (table.select_rows(np.arange(6000)), table)
    ]
    threshold = np.quantile(scores[0][: run_count // 4], 0.95)
    false_count, true_count = (int((np.array(values[run_count // 4 :]) > threshold).sum()) for values in scores)
    false_rate, true_rate = (
        stats.binomtest(count, run_count - run_count // 4).proportion_ci(0.999) for count in (false_count, true_count)
    )
    return np.log(max(true_rate.low - 1e-6, 1e-9) / false_rate.high)


@pytest.mark.slow
@pytest.mark.parametrize("noise_factor", [1, 0.1])
def test_membership_inference_stays_below_epsilon_unless_the_noise_is_cut(noise_factor, monkeypatch):
    draw_noise = mechanisms.draw_noise

    def draw_less_noise(noise, count):
        """The magnitudes have no part in this attack, and would take most of its time."""
        return np.zeros(count, np.int64) if count > 500 else draw_noise(NoiseSpec(noise.scale * noise_factor), count)

    monkeypatch.setattr(mechanisms, "draw_noise", draw_less_noise)
    bound = compute_epsilon_lower_bound(1600)
    print(f"The lower bound on epsilon is {bound:.2f}.")
    assert (bound > 1) == (noise_factor < 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "min_accuracy"), [("naive-bayes", 0.8), ("logistic-regression", 0.83), ("c45", 0.815)]
)
def test_adult_is_classified_well_at_epsilon_1(task, min_accuracy):
    table = to_table(pl.read_csv(get_dataset_path("adult.csv")))
    test_rows, *parts = (table.select_rows(np.arange(index, table.row_count, 4)) for index in range(4))
    models = [train_privately(create_plan(task, 1), parts) for _ in range(4)]
    assert np.mean([model.classify_rows(test_rows).labels == test_rows.labels.codes for model in models]) > min_accuracy
