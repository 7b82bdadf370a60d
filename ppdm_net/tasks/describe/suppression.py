"""Cell suppression with complementary cells, so that no total gives a hidden count back.

A level is hidden in every class at once. Subtraction then yields only the sum of a column's hidden levels, so further
levels are hidden until that sum is safe too. No hidden count is ever opened.
"""

import itertools

import numpy as np

from ppdm_net.arrays import BoolArray, FloatArray
from ppdm_net.data.table import Table
from ppdm_net.queries.kernels.levels import get_level_counts
from ppdm_net.queries.summaries import GroupCountQuery, GroupSafetyQuery, LevelGroups
from ppdm_net.queries.types import QueryGenerator, issue_query


def _find_hidden_levels(
    levels_by_column: list[list[int]], is_hidden: BoolArray, *, is_by_class: bool
) -> QueryGenerator[BoolArray]:
    """Extend `is_hidden`. Each column's levels are in the order in which they become complementary cells."""
    single_levels = LevelGroups.from_lists([[level] for level in range(len(is_hidden))], is_by_class=is_by_class)
    is_hidden = is_hidden | ~(yield from issue_query(GroupSafetyQuery(single_levels))).all(axis=0)
    pending_columns = [np.array(levels) for levels in levels_by_column if is_hidden[levels].any()]
    step_size = 1
    while pending_columns:
        groups = [levels[is_hidden[levels]].tolist() for levels in pending_columns]
        is_safe = yield from issue_query(GroupSafetyQuery(LevelGroups.from_lists(groups, is_by_class=is_by_class)))
        pending_columns = [
            levels
            for levels, is_sum_safe in zip(pending_columns, is_safe.all(axis=0), strict=True)
            if not is_sum_safe and not is_hidden[levels].all()
        ]
        for levels in pending_columns:
            is_hidden[levels[~is_hidden[levels]][:step_size]] = True
        step_size += (step_size + 1) // 2 if len(groups[0]) > 4 else 0  # Few rounds also for many levels.
    return is_hidden


def _open_levels(is_hidden: BoolArray, *, is_by_class: bool) -> QueryGenerator[FloatArray]:
    open_levels = np.flatnonzero(~is_hidden)
    groups = LevelGroups(open_levels, np.arange(len(open_levels)), is_by_class)
    opened = yield from issue_query(GroupCountQuery(groups))
    counts = np.full((len(opened), len(is_hidden)), np.nan)
    counts[:, open_levels] = opened
    return counts


def query_level_counts(table: Table, min_count: int) -> QueryGenerator[list[FloatArray]]:
    """Return group by level counts for each column, with NaN where hidden. The first group is all rows."""
    boundaries = np.cumsum([0, *get_level_counts(table.columns)]).tolist()
    levels_by_column = [list(range(start, end))[::-1] for start, end in itertools.pairwise(boundaries)]
    is_hidden: BoolArray = np.zeros(boundaries[-1], np.bool)
    if min_count > 1:
        is_hidden = yield from _find_hidden_levels(levels_by_column, is_hidden, is_by_class=False)
    counts = yield from _open_levels(is_hidden, is_by_class=False)
    if table.target:
        if min_count > 1:
            totals = counts[0]
            levels_by_column = [
                [levels[index] for index in np.argsort(totals[levels], kind="stable") if totals[levels[index]] != 0]
                for levels in levels_by_column
            ]
            is_hidden = yield from _find_hidden_levels(levels_by_column, is_hidden, is_by_class=True)
        counts = np.vstack([counts, (yield from _open_levels(is_hidden, is_by_class=True))])
    return [counts[:, start:end] for start, end in itertools.pairwise(boundaries)]
