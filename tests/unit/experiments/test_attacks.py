"""Each attack of the audit succeeds without its protection, and fails with the defaults."""

import tempfile

import polars as pl
import pytest

from ppdm_net.experiments.audit.result import RoleDisclosure, run_audit
from tests.support import memory
from tests.support.environment import CREDIT, HEART, TASK_NAMES
from tests.support.sessions import EXACT_COUNTS, split_dataset, write_file, write_session

pytestmark = pytest.mark.slow
FOLDS = {"evaluation.folds": 10}


def audit_dataset(data, task, partition, settings):
    path = split_dataset(
        data,
        task,
        partition,
        3,
        one_label_holder=partition == "vertical",
        target=pl.read_csv(data, n_rows=1).columns[-1],
        out=tempfile.mkdtemp(dir="."),
    )
    return run_audit(memory.run_session(path, settings, record=True).folder).to_document()


@pytest.mark.parametrize("settings", [{}, FOLDS], ids=["final model", "ten folds"])
@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
@pytest.mark.parametrize("task", TASK_NAMES)
def test_no_party_recovers_anything_by_default(task, partition, settings):
    party = audit_dataset(HEART, task, partition, settings)["party"]
    assert [party[key] for key in RoleDisclosure._fields] == [0, 0, 0, 0]


@pytest.mark.parametrize(("task", "min_label_count"), [("apriori", 100), ("c45", 1), ("naive-bayes", 1)])
def test_linear_programming_recovers_labels_from_the_counts_of_folds(task, min_label_count):
    settings = (
        FOLDS
        | EXACT_COUNTS
        | {"evaluation.seed": 1}
        | ({"options.noise": 0, "evaluation.repeats": 5} if task == "naive-bayes" else {})
    )
    data = write_file("complete.csv", pl.read_csv(HEART).drop_nulls())
    assert audit_dataset(data, task, "vertical", settings)["party"]["labels_recovered"] >= min_label_count


@pytest.mark.parametrize("task", ["c45", "apriori"])
def test_exact_counts_isolate_records(task):
    party = audit_dataset(HEART, task, "horizontal", EXACT_COUNTS | {"options.support": 0.1})["party"]
    assert party["small_cells"] >= party["records_recovered"] > 0


def audit_rare_rows(rare_rows, min_count, **keys):
    common_rows = {"x": ["u"] * 60, "class": ["p"] * 60}
    tables = {
        "a": common_rows,
        "b": common_rows,
        "other": {"x": ["u"] * 60, "class": ["z"] * 60},
        "c": {name: cells + rare_rows[name] for name, cells in common_rows.items()},
    }
    return run_audit(
        memory.run_session(write_session(tables, min_count=min_count, **keys), record=True).folder
    ).disclosures["a"]


@pytest.mark.parametrize(("min_count", "expected"), [(1, RoleDisclosure(2, 0, 3, 2)), (3, RoleDisclosure())])
def test_a_class_of_two_rows_gives_both_records(min_count, expected):
    assert audit_rare_rows({"x": ["u", "rare"], "class": ["q", "q"]}, min_count) == expected


@pytest.mark.parametrize(("min_count", "is_recovered"), [(1, True), (3, False)])
def test_differencing_folds_isolates_the_rows_of_a_small_class(min_count, is_recovered):
    disclosure = audit_rare_rows(
        {"x": ["u"] * 6, "class": ["q"] * 6}, min_count, evaluation__folds=8, evaluation__seed=1
    )
    assert (disclosure.records_recovered > 0) == is_recovered


@pytest.mark.parametrize(
    ("partition", "protocol", "min_record_count"),
    [("horizontal", "masked-sum", 5), ("vertical", "blind-count", 5), ("vertical", "ciphered-table", 1000)],
)
def test_a_server_that_sees_tables_reconstructs_records_as_symbols(partition, protocol, min_record_count):
    server = audit_dataset(CREDIT, "c45", partition, {"protocol": protocol})["server"]
    assert server["records_recovered"] >= min_record_count


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_the_server_of_a_tree_recovers_no_record_by_default(partition):
    assert audit_dataset(CREDIT, "c45", partition, {})["server"]["records_recovered"] == 0
