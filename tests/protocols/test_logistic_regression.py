"""Logistic regression equals that of statsmodels, and nobody reads its Hessian."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
lazy import statsmodels.api as sm
lazy from sklearn.linear_model import LogisticRegression

import ppdm_net
from ppdm_net.errors import InputError
from ppdm_net.experiments.audit.recorded_run import RecordedRun
from ppdm_net.experiments.audit.result import run_audit
from ppdm_net.mpc import blinded_solver
from ppdm_net.mpc.blinded_solver import BlindedSystem, InverseShare, ObservedMatrix
from tests.support import memory
from tests.support.studies import STUDY_CASES, generate_patients, load_study_table, write_study

TASK = {"task": "logistic-regression"}
ADULT_COLLINEAR_COLUMNS = ["education", "workclass", "native-country"]
PATIENTS = generate_patients()


def create_design(frame):
    frame = frame.dropna()
    terms = pd.get_dummies(frame.drop(columns="class"), prefix_sep="=", drop_first=True, dtype=float)
    return terms.assign(intercept=1.0), frame["class"] == frame["class"].max()


def assert_equals_statsmodels(run, frame):
    actual = pd.read_csv(run.folder / "p0" / "coefficients.csv", index_col="term")
    terms, outcomes = create_design(frame)
    assert sorted(actual.index) == sorted(terms.columns)
    fit = sm.Logit(outcomes, terms[actual.index]).fit(disp=False, tol=1e-12)
    np.testing.assert_allclose(actual["estimate"], fit.params, rtol=1e-6)
    np.testing.assert_allclose(actual["std_error"], fit.bse, rtol=1e-4)
    expected = np.column_stack([np.exp(fit.params), np.exp(fit.conf_int()), fit.pvalues])
    np.testing.assert_allclose(actual[["odds_ratio", "ci_low", "ci_high", "p_value"]], expected, rtol=1e-3, atol=1e-12)
    assert run.report["model"] == {"terms": len(actual), "rows_dropped_for_missing_values": len(frame) - len(terms)}


@pytest.mark.parametrize(("name", "party_count"), STUDY_CASES)
def test_the_coefficients_equal_those_of_statsmodels(name, party_count):
    frame = load_study_table(name).drop(columns=ADULT_COLLINEAR_COLUMNS, errors="ignore")
    assert_equals_statsmodels(memory.run_session(write_study(frame, party_count, **TASK)), frame)


@settings(max_examples=10)
@given(
    seed=st.integers(0, 99),
    party_count=st.integers(2, 5),
    scale=st.sampled_from([1, 1e-6, 1e7]),
    offset=st.sampled_from([0, 2000]),
    pooled=st.booleans(),
)
def test_the_scale_of_a_column_does_not_affect_the_precision(seed, party_count, scale, offset, pooled):
    frame = generate_patients(seed=seed).to_pandas()
    frame.loc[::17, "sex"] = None
    path = write_study(frame.assign(weight=(frame["weight"] + offset) * scale), party_count, **TASK)
    _, estimate, error, *_ = ppdm_net.rules(memory.run_session(path, pooled=pooled)).row(-1)
    fit = sm.Logit(*reversed(create_design(frame))).fit(disp=False)
    assert (estimate * scale, error * scale) == pytest.approx((fit.params["weight"], fit.bse["weight"]), rel=1e-5)


def test_l2_equals_the_penalty_of_scikit_learn():
    table = PATIENTS.with_columns(twice=2 * pl.col("age"))
    actual = ppdm_net.rules(memory.run_session(write_study(table, **TASK, options__l2=20)))
    terms, outcomes = create_design(table.to_pandas())
    fit = LogisticRegression(alpha=20, solver="newton-cholesky", tol=1e-12).fit(terms[actual["term"][1:]], outcomes)
    np.testing.assert_allclose(actual["estimate"], [*fit.intercept_, *fit.coef_[0]], rtol=1e-6)
    assert actual["p_value"].is_null().all()


def add_clinic(table, is_special):
    return table.with_columns(clinic=pl.when(is_special).then(pl.lit("west")).otherwise(pl.lit("east")))


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        (PATIENTS.with_columns(months=12 * pl.col("age") + 6), {}, r"collinear.*: age, months\.\n"),
        (PATIENTS.with_columns(fee=0.1), {}, r"collinear.*: fee\.\n"),
        (
            add_clinic(PATIENTS, (pl.col("class") == "ill") & (pl.col("weight") > 90)),
            {},
            r"separation.*: clinic=west\.\n",
        ),
        (PATIENTS.with_columns(test=(pl.col("class") == "ill") + pl.col("weight") / 999), {}, "separation.*: .*test"),
        (PATIENTS, {"options__max_iterations": 2}, "did not converge in 2 iterations"),
        (PATIENTS[:11], {}, "4 terms, more than a third of the 11 complete rows"),
        (PATIENTS.with_columns(**{"class": pl.col("age") % 3}), {}, "two classes, not 3"),
        (PATIENTS.with_columns(note=None), {}, "no row without a missing value"),
    ],
    ids=["collinear", "constant", "quasi-separated", "separated", "iterations", "terms", "classes", "incomplete"],
)
def test_a_model_without_estimates_gets_an_error_that_names_the_cause(table, keys, message, pooled):
    with pytest.raises(InputError, match=message):
        memory.run_session(write_study(table, **TASK, **keys), pooled=pooled)


def test_the_server_does_not_hear_the_names_of_failing_terms():
    events = memory.run_and_collect_events(write_study(PATIENTS.with_columns(fee=0.1), **TASK))
    assert [role for role, event in events.items() if "fee" in event.message] == ["p0", "p1", "p2"]


@pytest.mark.slow
def test_the_error_on_all_columns_of_adult_names_the_terms():
    with pytest.raises(InputError, match=r"(?s)collinear.*education-num.*separation.*workclass=Without-pay"):
        memory.run_session(write_study(load_study_table("adult.csv"), **TASK))


def test_a_separated_fold_does_not_stop_the_evaluation():
    table = add_clinic(
        PATIENTS, (pl.int_range(pl.len()) == 0) | ((pl.col("class") != pl.first("class")) & (pl.col("age") < 30))
    )
    path = write_study(table, **TASK, evaluation__folds=3, evaluation__seed=1)
    private, pooled = (memory.run_session(path, pooled=pooled).report["evaluation"] for pooled in (False, True))
    assert private["accuracy"] == pooled["accuracy"] > private["baseline_accuracy"]


def test_a_missing_or_unseen_value_has_the_mean_effect():
    model = memory.run_session(write_study(PATIENTS, **TASK)).model()
    rows = pl.DataFrame(
        {"age": [None, None, round(PATIENTS["age"].mean(), -1)], "sex": [None, "other", None], "weight": 70}
    )
    assert np.ptp(ppdm_net.predict(model, rows)["p_ill"].to_numpy()) < 1e-9


def test_the_means_of_two_models_do_not_show_a_dropped_row():
    table = generate_patients(900, 1).with_columns(other=pl.when(pl.int_range(900) != 7).then(pl.int_range(900) % 17))
    models = [
        memory.run_session(write_study(table, task="logistic-regression", columns=columns)).model()
        for columns in (["weight", "age", "sex"], ["weight", "age", "sex", "other"])
    ]
    for index, name in enumerate(field.name for field in models[0].get_input_fields()):
        if name != "sex":
            first, second = (model.effects[index].mean for model in models)
            assert abs(900 * first - 899 * second - table[name][7]) > 1e-3


def test_a_category_that_is_rare_among_the_complete_rows_is_no_term():
    table = add_clinic(PATIENTS, pl.int_range(pl.len()) < 30)
    table = table.with_columns(weight=pl.when(pl.int_range(pl.len()).is_between(2, 29)).then(None).otherwise("weight"))
    terms = ppdm_net.rules(memory.run_session(write_study(table, **TASK, min_count=3)))["term"]
    assert terms.to_list() == ["intercept", "age", "sex=Male", "weight"]


EXPOSURES = {"exposure": ["no"] * 120 + ["yes"] * 30, "class": ["ill", "well"] * 60 + ["ill"] + ["well"] * 29}


def test_a_model_of_one_column_with_a_small_cell_is_refused():
    with pytest.raises(InputError, match="would give its count back"):
        memory.run_session(write_study(EXPOSURES, **TASK, min_count=3))
    assert (
        run_audit(memory.run_session(write_study(EXPOSURES, **TASK), record=True).folder)
        .disclosures["p1"]
        .records_recovered
        == 1
    )


def audit_server():
    table = add_clinic(
        PATIENTS,
        (pl.col("sex") == "Female") & (pl.col("age") > 60)
        | (pl.int_range(pl.len()) == PATIENTS["sex"].index_of("Male")),
    )
    return run_audit(memory.run_session(write_study(table, **TASK, min_count=3), record=True).folder).disclosures[
        "server"
    ]


def test_the_server_reads_no_count_from_the_hessian():
    assert audit_server().small_cells == 0


def test_the_audit_reads_counts_from_a_hessian_without_blinding(monkeypatch):
    monkeypatch.setattr(blinded_solver, "_draw_blinding_matrix", lambda keystream, size: np.eye(size))
    assert audit_server().small_cells == 1


def test_each_upload_of_a_newton_system_is_masked(monkeypatch):
    monkeypatch.setattr(blinded_solver, "_draw_blinding_matrix", lambda keystream, size: np.eye(size))
    runs = [memory.run_session(write_study(PATIENTS, **TASK), record=True) for _ in range(2)]
    first, second = (memory.read_messages(run, "server", BlindedSystem, "p1")[0].values for run in runs)
    assert (first != second).all()


def test_the_first_party_gets_only_a_share_of_the_inverse():
    run = memory.run_session(write_study(PATIENTS, **TASK), record=True)
    (message,) = memory.read_messages(run, "p0", InverseShare)
    share = np.array([float(element) for element in blinded_solver._decode_share(message.share)])
    inverse = np.linalg.inv(memory.read_messages(run, "server", ObservedMatrix)[-1].matrix)
    assert not np.isclose(np.ldexp(share, message.exponent), inverse.ravel()).any()


def test_no_fold_differs_from_the_final_model_by_one_or_two_complete_rows():
    table = PATIENTS.with_columns(weight=pl.when(pl.int_range(pl.len()) < 60).then("weight"))
    run = RecordedRun(
        memory.run_session(write_study(table, **TASK, min_count=3, evaluation__folds=10), record=True).folder
    )
    is_counted = run.find_foreign_rows("p0") & run.pooled_table.get_column("weight").is_not_null()
    assert not {int((is_counted & is_test_row).sum()) for _, is_test_row in run.read_horizontal_splits("p0")} & {1, 2}
