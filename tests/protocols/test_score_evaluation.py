"""AUC, ROC curves and calibration equal those of scikit-learn on the same scores."""

import json

import numpy as np
import polars as pl
import pytest
lazy from sklearn.metrics import auc, roc_auc_score

from ppdm_net.experiments.audit.recorded_run import RecordedRun
from ppdm_net.generators import run_generators_in_lockstep
from ppdm_net.privacy.contribution import evaluate_clipped_sums
from ppdm_net.tasks.score_histograms import merge_small_score_bins
from ppdm_net.tasks.scored_rows import ScoredRows
from tests.support import memory
from tests.support.sessions import write_session
from tests.support.studies import STUDY_CASES, generate_patients, load_study_table, write_study

CLASSIFIERS = ["logistic-regression", "naive-bayes", "c45", "apriori"]


def score_test_rows(run):
    recorded = RecordedRun(run.folder)
    splits = recorded.read_horizontal_splits("p0")
    table = recorded.pooled_table
    return ScoredRows.concatenate_parts(
        [ScoredRows.from_model(model, table.select_rows(np.flatnonzero(mask))) for model, mask in splits]
    )


@pytest.mark.parametrize(("name", "party_count"), STUDY_CASES)
def test_the_auc_equals_that_of_scikit_learn(name, party_count):
    frame = load_study_table(name).drop(columns=["education", "workclass", "native-country"], errors="ignore")
    for task in CLASSIFIERS if party_count == 3 else CLASSIFIERS[:2]:
        keys = {"options__max_depth": 5, "options__max_length": 3, "evaluation__folds": 3}
        run = memory.run_session(write_study(frame, party_count, task=task, **keys), record=True)
        rows, evaluation = score_test_rows(run), run.report["evaluation"]
        (curves,) = evaluation["curves"].values()
        assert evaluation["auc"] == pytest.approx(roc_auc_score(rows.labels, rows.probabilities[0]), abs=0.005)
        assert evaluation["auc"] == pytest.approx(auc(*np.transpose(curves["roc"])), abs=1e-4)
        assert evaluation["baseline_accuracy"] == frame["class"].value_counts(normalize=True).max()
        groups = pl.DataFrame(curves["calibration"])
        totals = [groups["rows"].dot(groups[name]) for name in ("predicted", "observed")]
        assert totals == pytest.approx([rows.probabilities.sum(), rows.labels.sum()], rel=1e-4)


def test_the_auc_of_several_classes_is_their_mean_against_the_rest():
    table = generate_patients().with_columns(**{"class": (pl.col("age") + pl.col("weight")) // 45})
    run = memory.run_session(write_study(table, evaluation__folds=3), record=True)
    rows = score_test_rows(run)
    expected = roc_auc_score(rows.labels, rows.probabilities.T, multi_class="ovr")
    assert run.report["evaluation"]["auc"] == pytest.approx(expected, abs=0.005)


def test_no_score_bin_leaves_a_party_with_one_row_of_a_class():
    histograms = [np.array([[5, 5, 5, 5], [5, 0, 5, 5]]), np.array([[3, 3, 3, 3], [3, 1, 3, 3]])]
    decisions = [merge_small_score_bins([histogram], 3) for histogram in histograms]
    assert run_generators_in_lockstep(decisions, evaluate_clipped_sums)[0][0].tolist() == [0, 1, 3]


def test_the_default_opens_a_precise_auc_but_no_precise_sum_of_scores():
    run = memory.run_session(write_study(generate_patients(), min_count=3, evaluation__folds=3), record=True)
    rows, evaluation = score_test_rows(run), run.report["evaluation"]
    assert evaluation["auc"] == pytest.approx(roc_auc_score(rows.labels, rows.probabilities[0]), abs=0.005)
    sums = np.array([group["predicted"] * group["rows"] for group in evaluation["curves"]["well"]["calibration"]])
    assert 2 * sums == pytest.approx(np.rint(2 * sums), abs=1e-3)


@pytest.mark.parametrize("task", CLASSIFIERS[1:])
@pytest.mark.parametrize("min_count", [1, 3])
def test_a_vertical_auc_is_the_pooled_one(task, min_count):
    table = generate_patients(600).with_row_index("id")
    tables = {
        "a": table.select("id", "sex"),
        "b": table.select("id", "age"),
        "c": table.select("id", "weight"),
        "d": table.select("id", "class"),
    }
    keys = {
        "evaluation__folds": 2,
        "evaluation__seed": 1,
        "min_count": min_count,
        "options__confidence": 0.6,
        "options__support": 0.05,
    }
    path = write_session(tables, task=task, partition="vertical", **keys)
    private, pooled = (memory.run_session(path, pooled=pooled).report["evaluation"] for pooled in (False, True))
    assert pooled["auc"] > 0.65
    assert private["auc"] == pytest.approx(pooled["auc"], abs=0.05 if task == "naive-bayes" else 1e-9)
    assert (
        (len(private["curves"]["well"]["roc"]) == 3)
        == (min_count == 3)
        != bool(private["curves"]["well"]["calibration"])
    )


def test_only_a_party_itself_sees_how_its_own_model_compares():
    table = generate_patients(900)
    path = write_session(
        {"small": table[:9], "b": table[9:450], "c": table[450:]}, task="logistic-regression", evaluation__folds=3
    )
    run = memory.run_session(path)
    small, large = (json.loads((run.folder / name / "comparison.json").read_text()) for name in ("small", "b"))
    assert (small["tested"], small["local"], large["tested"]) == (9, None, 441)
    assert 0 < abs(large["local"]["auc"] - large["joint"]["auc"]) < 0.05
    assert str(large["local"]["auc"]) not in json.dumps(run.report) + (run.folder / "b" / "record.json").read_text()
