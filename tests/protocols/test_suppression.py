"""What `privacy.min_count` removes from a session's outputs."""

import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppdm_net.data.read_options import ReadOptions
from ppdm_net.errors import InputError
from ppdm_net.experiments.audit.recorded_run import infer_rounding_unit
from ppdm_net.tasks.prediction import read_prediction_table
from tests.support import memory
from tests.support.environment import CREDIT, TASK_NAMES
from tests.support.sessions import split_dataset, write_file, write_session

OUTLIER = 4821390573.625  # Long enough not to occur by chance in the timings of record.json.
SECRETS = [b"rare-category", b"rare-class", b"4821390573", np.float64(OUTLIER).tobytes()]


def create_table(row_count=30):
    return pl.DataFrame(
        {
            "id": range(row_count),
            "x": np.resize(list("uuv"), row_count),
            "y": np.arange(row_count) % 7 * 1.0,
            "class": np.resize(list("ppq"), row_count),
        }
    )


def plant_secrets(table, category_rows, class_rows, outlier_row):
    columns = {
        "x": (category_rows, "rare-category"),
        "class": (class_rows, "rare-class"),
        "y": ([outlier_row], OUTLIER),
    }
    return table.with_columns(
        table[name].clone().scatter(sorted(rows), value) for name, (rows, value) in columns.items()
    )


def find_disclosed_secrets(task, partition, planted, min_count, **keys):
    if partition == "horizontal":
        tables = {"a": planted, "b": create_table(), "c": create_table()}
    else:
        tables = {"a": planted, "b": planted.select("id", z=pl.col("id") % 3)}
        keys["reveal"] = True
    run = memory.run_session(
        write_session(tables, task=task, partition=partition, id="id", min_count=min_count, **keys), record=True
    )
    data = b"".join(path.read_bytes() for path in run.folder.glob("[!a]*/*"))
    return [secret for secret in SECRETS if secret in data], run.model("b")


rare_rows = st.sets(st.integers(0, 29), min_size=1, max_size=2)


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
@pytest.mark.parametrize("task", TASK_NAMES)
@settings(max_examples=8)
@given(
    category_rows=rare_rows,
    class_rows=rare_rows,
    outlier_row=st.integers(0, 29),
    bins=st.sampled_from([0, 32]),
    evaluates=st.booleans(),
)
def test_planted_secrets_reach_no_other_role(task, partition, category_rows, class_rows, outlier_row, bins, evaluates):
    planted = plant_secrets(create_table(), category_rows, class_rows, outlier_row)
    keys = {"options__bins": bins, "options__support": 0.001} | ({"evaluation__folds": 2} if evaluates else {})
    disclosed, model = find_disclosed_secrets(task, partition, planted, 3, **keys)
    assert disclosed == []
    assert all(column.means.max() < 20 for column in getattr(model, "columns", []) if hasattr(column, "means"))


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_planted_secrets_reach_other_roles_without_suppression(partition):
    planted = plant_secrets(create_table(), {1}, {2}, 3)
    disclosed, _ = find_disclosed_secrets("apriori", partition, planted, 1, options__bins=0, options__support=0.001)
    assert disclosed[:3] == SECRETS[:3]


def run_with_suppression(tables, pooled=False, **keys):
    return memory.run_session(write_session(tables, min_count=3, id="id", **keys), pooled=pooled)


def test_only_the_party_that_suppressed_something_is_told():
    run = run_with_suppression(
        {"a": plant_secrets(create_table(), {1}, {2}, 3), "b": create_table(), "c": create_table()}
    )
    assert [path.parent.name for path in run.folder.glob("*/suppressed.txt")] == ["a"]
    assert re.search('(?s)1 rows of rare classes.*1 in "x"', (run.folder / "a/suppressed.txt").read_text())


@pytest.mark.parametrize(("missing_count", "expected"), [(0, [7, 3]), (2, [6, 3])])
def test_a_suppressed_category_is_missing_only_among_enough_missing_values(missing_count, expected):
    table = {"x": ["u"] * 6 + ["v"] * 3 + ["rare"] + [None] * missing_count, "class": "k"}
    model = run_with_suppression({"a": table, "b": {"x": [None] * 3, "class": "z"}}).model()
    assert model.columns[0].counts.tolist() == [expected, [0, 0]]


def test_a_category_that_is_rare_within_a_class_is_suppressed():
    table = {"x": ["u"] * 6 + ["v"] * 6, "class": ["p"] * 7 + ["q"] * 5}
    assert run_with_suppression({"a": table, "b": table}).model().columns[0].counts.tolist() == [[14, 0], [0, 10]]


@pytest.mark.parametrize("pooled", [False, True])
def test_a_vertical_category_that_is_rare_within_a_class_is_suppressed(pooled):
    ids = {"id": range(20)}
    tables = {"a": ids | {"class": ["p"] * 10 + ["q"] * 10}, "b": ids | {"x": ["u"] * 9 + ["v"] * 11}}
    run = run_with_suppression(tables, pooled, partition="vertical", reveal=True, options__noise=0)
    assert run.model().columns[0].counts.tolist() == [[10, 0], [0, 10]]


def test_a_rare_basket_item_is_dropped():
    write_file("all.basket", "milk,rare\n" + "milk\n" * 7)
    model = memory.run_session(split_dataset("all.basket", "apriori"), {"options.support": 0.01}).model()
    assert [condition.value for condition in model.conditions] == ["milk"]


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
@pytest.mark.parametrize("task", ["c45", "apriori"])
@pytest.mark.parametrize("min_count", [3, 10])
def test_counts_are_multiples_of_min_count(task, partition, min_count):
    model = memory.run_session(split_dataset(CREDIT, task, partition, 3), {"privacy.min_count": min_count}).model()
    assert infer_rounding_unit(model) == min_count


def test_no_branch_has_fewer_than_min_count_rows():
    model = memory.run_session(split_dataset(CREDIT), {"options.min_leaf": 1, "options.prune": False}).model()
    leaf_sizes = np.unpackbits(
        model.compute_match_bitmaps(read_prediction_table(CREDIT, model.fields, ReadOptions())), axis=1
    ).sum(axis=1)
    assert leaf_sizes.min() == 3
    assert leaf_sizes.sum() == 1000


@pytest.mark.parametrize("pooled", [False, True])
def test_keys_that_repeat_for_each_visit_are_refused_unless_declared(pooled):
    tables = {name: {"patient": [f"{name}-key-{index // 3}" for index in range(30)], "class": name} for name in "ab"}
    with pytest.raises(InputError, match='column "patient" occur at only one site'):
        run_with_suppression(tables, pooled)
    assert len(run_with_suppression(tables, pooled, categorical=["patient"]).model().columns[0].categories) == 20


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    ("tables", "keys"),
    [
        ({"a": create_table(), "b": create_table(2)}, {}),
        ({"a": create_table(), "b": {"id": [1, 99], "z": 1}}, {"partition": "vertical"}),
        ({"a": create_table(300), "b": create_table(300)}, {"evaluation__holdout": 0.004}),
        ({"a": create_table(300), "b": create_table(40)}, {"evaluation__folds": 3}),
        (
            {"a": create_table(300), "b": {"id": range(300), "z": 1}},
            {"partition": "vertical", "evaluation__holdout": 0.004},
        ),
    ],
    ids=["small party", "one matched ID", "small holdout", "small folds besides one party", "small vertical holdout"],
)
def test_a_session_that_would_show_single_records_is_refused(tables, keys, pooled):
    with pytest.raises(InputError, match=r"`privacy\.min_count`"):
        run_with_suppression(tables, pooled, **keys)
