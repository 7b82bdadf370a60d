"""The row subsets that subtree raising defines. Under vertical secret sharing, each generation takes a round."""

import numpy as np

from ppdm_net.protocols.secret_shared.opened_subsets import group_siblings
from ppdm_net.queries.local import LocalOracle
from ppdm_net.tasks.c45 import raising
from tests.support import memory
from tests.support.environment import HEART
from tests.support.sessions import assert_same_model, split_dataset, write_session


def record_raising_queries(depth, min_count, monkeypatch):
    """Return each query's tables and its first new subset index, for a tree that is a path of about `depth` nodes."""
    queries = []
    compute_branch_weights = LocalOracle.compute_branch_weights

    def record_query(oracle, query):
        queries.append((query.tables, 1 + len(oracle.contingency_builder.row_subsets.definitions)))
        return compute_branch_weights(oracle, query)

    ids = np.arange(30 * depth)
    tables = {"a": {"id": ids, "class": np.array(["p", "q"])[ids // 30 % 2]}, "b": {"id": ids, "x": ids / 2}}
    path = write_session(tables, task="c45", partition="vertical", min_count=min_count, options__bins=0)
    with monkeypatch.context() as patch:
        patch.setattr(LocalOracle, "compute_branch_weights", record_query)
        memory.run_session(path, pooled=True)
    assert len(queries) > depth - 5
    return queries


def test_the_generations_of_subsets_are_linear_in_depth(monkeypatch):
    queries = record_raising_queries(50, 3, monkeypatch)
    assert sum(len(group_siblings(tables.new_subsets, first_index)) for tables, first_index in queries) < 6 * 50


def test_no_subset_is_defined_in_advance_where_parties_open_its_rows(monkeypatch):
    for tables, _ in record_raising_queries(14, 1, monkeypatch):
        assert len(tables.new_subsets.parent_indices) < len(tables.subset_indices)


def test_prefetched_subsets_do_not_change_the_tree(monkeypatch):
    path = split_dataset(HEART, partition="vertical", settings={"reveal": True, "options.min_leaf": 3})
    monkeypatch.setattr(raising, "_MIN_PREFETCH_HEIGHT", 1000)
    expected = memory.run_session(path, pooled=True).model()
    monkeypatch.setattr(raising, "_MIN_PREFETCH_HEIGHT", 1)
    assert_same_model(memory.run_session(path).model(), expected)
