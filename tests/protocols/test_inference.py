"""Inferences about single records from a party's models and requests."""

import numpy as np
import pytest

from ppdm_net.errors import InputError
from ppdm_net.experiments.audit.recorded_run import RecordedRun
from ppdm_net.protocols.secret_shared.messages import ScoringRequest
from tests.support import memory
from tests.support.sessions import write_session


def read_party_models(run, party_name):
    return [model for model, _ in RecordedRun(run.folder).read_received_models(party_name)]


@pytest.mark.parametrize(("min_count", "is_isolated"), [(1, True), (3, False)])
def test_no_fold_isolates_a_value_of_a_sparse_column(min_count, is_isolated):
    generator = np.random.default_rng(1)
    tables = {
        name: {
            "x": np.where(generator.random(200) < 0.15, generator.normal(50, 10, 200), np.nan),
            "class": list("pq") * 100,
        }
        for name in "abc"
    }
    path = write_session(tables, min_count=min_count, evaluation__folds=10, evaluation__seed=1)
    *fold_models, final_model = read_party_models(memory.run_session(path, record=True), "a")
    differences = [final_model.columns[0].counts - model.columns[0].counts for model in fold_models]
    assert np.isin(differences, [1, 2]).any() == is_isolated


def test_one_outlier_at_each_party_is_suppressed():
    tables = {
        name: {"x": [*range(20, 80), outlier], "class": "k"}
        for name, outlier in zip("abc", (30_000, 48_213, 91_507), strict=True)
    }
    tables["d"] = {"x": [1, 2, 3], "class": "z"}
    assert memory.run_session(write_session(tables, min_count=3)).model().columns[0].means[0] == pytest.approx(
        50, abs=1
    )


@pytest.mark.parametrize(("min_count", "is_described"), [(1, True), (3, False)])
def test_no_query_describes_the_only_record_of_a_class_in_a_branch(min_count, is_described):
    table = {
        "group": ["u"] * 40 + ["v"] * 40,
        "zip": list("AB") * 40,
        "job": list("MMNN") * 20,
        "class": ["p"] * 40 + ["q"] * 40,
    }
    tables = {"a": table, "b": table | {"class": ["q", *table["class"][1:]]}, "c": table}
    run = memory.run_session(write_session(tables, task="c45", min_count=min_count), record=True)
    requests = memory.read_messages(run, "a", ScoringRequest)
    assert any(len(request.tables.new_subsets.parent_indices) for request in requests) == is_described


def train_unlabelled_party(values, labels, **keys):
    ids = {"id": range(len(values))}
    path = write_session(
        {"a": ids | {"class": labels}, "b": ids | {"x": values}}, partition="vertical", min_count=3, **keys
    )
    return read_party_models(memory.run_session(path, record=True), "b")


def test_a_party_without_the_target_does_not_learn_which_class_has_few_values():
    models = train_unlabelled_party(
        [1.0, 2, 3, 5, 8, 13, 21] + [None] * 93, ["p"] * 6 + ["q"] * 94, evaluation__folds=5
    )
    assert {tuple(model.columns[0].counts) for model in models} == {(1, 1)}


def test_an_extreme_value_does_not_show_in_the_variance_of_its_class():
    values = [200.0, *np.random.default_rng(2).normal(50, 10, 135).repeat(2)[1:]]
    variances = np.array([train_unlabelled_party(values, list("pq") * 135)[0].columns[0].variances for _ in range(5)])
    assert np.median(variances[:, 0] / variances[:, 1]) < 1.5


@pytest.mark.parametrize("pooled", [False, True])
def test_one_remaining_class_is_refused_if_a_party_lacks_the_target(pooled):
    tables = {"a": {"id": range(100), "class": ["p"] * 98 + ["q"] * 2}, "b": {"id": range(100), "x": 1}}
    with pytest.raises(InputError, match="only one class"):
        memory.run_session(write_session(tables, partition="vertical", min_count=3), pooled=pooled)
