"""The contribution rule within each fold of a horizontal evaluation.

A party can subtract a fold's model from the final one, which gives the statistics of each class in that fold.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import (
    BoolArray,
    CountArray,
    IntArray,
    compute_contingency_table,
    get_min_dtype,
    get_segment_offsets,
)
from ppdm_net.data.column import NumericColumn
from ppdm_net.data.table import Table
from ppdm_net.privacy.contribution import (
    JointDecision,
    find_contributions,
    find_flags_at_any_party,
    find_jointly_large,
)
from ppdm_net.privacy.outliers import ValueSummary, find_exposed_values, summarize_groups

type RowPredicate = Callable[[Table], BoolArray]


class _ClassMove(NamedTuple):
    """Rows of one class get new folds by their rank, in the secret order of their present folds."""

    class_index: int
    is_moved: BoolArray  # By fold.
    first_ranks: IntArray  # Batch by fold.
    get_new_folds: Callable[[IntArray], IntArray]


def _assign_blocks(row_count: int, block_count: int, offset: int, fold_count: int, ranks: IntArray) -> IntArray:
    blocks = ranks * block_count // max(1, row_count)
    return np.where(blocks == 0, fold_count - 1, (blocks + offset) % (fold_count - 1))


def _assign_round_robin(folds: IntArray, offset: int, ranks: IntArray) -> IntArray:
    return folds.take((ranks + offset) % len(folds))


def _move_rows(moves: list[_ClassMove], find_rows: RowPredicate, batch_index: int, table: Table) -> Table:
    fold_indices = table.get_fold_indices().copy()
    is_counted = find_rows(table)
    for move in moves:
        rows = np.flatnonzero(
            is_counted & (table.labels.codes == move.class_index) & move.is_moved.take(table.get_fold_indices())
        )
        rows = rows[np.argsort(table.get_fold_indices()[rows], kind="stable")]
        old_folds = table.get_fold_indices()[rows]
        ranks = move.first_ranks[batch_index, old_folds] + get_segment_offsets(np.bincount(old_folds))
        fold_indices[rows] = move.get_new_folds(ranks)
    return replace(table, fold_indices=fold_indices)


def merge_small_fold_groups(
    table: Table, find_rows: RowPredicate, fold_count: int, party_index: int, min_count: int
) -> JointDecision[Table]:
    """Return the table with folds in which the party may contribute each class. Only rows in `find_rows` count.

    The rows of other groups move to folds in which their class is jointly large. With too few, each party divides
    the class into blocks of at least k rows. All first blocks share the last fold, so together they are large.
    """
    shape = (len(table.class_names), fold_count)

    def count_groups(batch: Table) -> CountArray:
        is_counted = find_rows(batch)
        return compute_contingency_table(batch.labels.codes[is_counted], batch.get_fold_indices()[is_counted], shape)

    batch_counts = np.array(table.get_batches().collect_results(count_groups), np.int64)
    counts = batch_counts.sum(axis=0)
    earlier_counts = np.cumsum(batch_counts, axis=0) - batch_counts
    is_jointly_large = yield from find_jointly_large(counts, min_count)
    is_contributed = find_contributions(counts, is_jointly_large, min_count)
    moves = []
    for class_index, class_counts in enumerate(counts):
        large_folds = np.flatnonzero(is_jointly_large[class_index])
        is_moved = ~is_contributed[class_index]
        get_new_folds = partial(_assign_round_robin, large_folds, party_index)
        if len(large_folds) < (2 if fold_count > 2 else 1):  # Otherwise one fold would get the whole class.
            is_moved = np.ones(fold_count, np.bool)
            row_count = int(class_counts.sum())
            block_count = min(fold_count, max(1, row_count // min_count))
            offset = class_index + party_index * (block_count - 1)
            get_new_folds = partial(_assign_blocks, row_count, block_count, offset, fold_count)
        if is_moved.any():
            moved_counts = class_counts * is_moved
            first_ranks = np.cumsum(moved_counts) - moved_counts + earlier_counts[:, class_index]
            moves.append(_ClassMove(class_index, is_moved, first_ranks, get_new_folds))
    return table.map_rows_with_index(partial(_move_rows, moves, find_rows)) if moves else table


def _count_concealing_values(summary: ValueSummary, min_count: int) -> int:
    """Return 0 for a constant or empty group, the number of exposed values if there are any, and otherwise k."""
    exposed_count = find_exposed_values(summary, min_count).value_count
    return exposed_count or (min_count if len(summary.tails) and summary.tails[0] < summary.tails[-1] else 0)


def _get_class_parts(part_count: int, fold_count: int, table: Table) -> IntArray:
    groups = (
        table.labels.codes.astype(np.int64) * part_count
        + table.get_fold_indices().astype(np.int64) * part_count // fold_count
    )
    return groups.astype(get_min_dtype(len(table.class_names) * part_count))


def find_part_counts(table: Table, fold_count: int, min_count: int) -> JointDecision[IntArray]:
    """Return numeric column by class: into how many parts the folds divide its values, such that no part exposes any.

    That is `fold_count`, or else 2, or else 1. A fold's training omits the whole part that contains the fold.
    """
    class_count = len(table.class_names)
    part_counts = np.ones((len(table.numeric_columns), class_count), np.int64)
    for part_count in sorted({2, fold_count}) if part_counts.size else ():
        get_groups = partial(_get_class_parts, part_count, fold_count)
        summaries = summarize_groups(table, get_groups, class_count * part_count, min_count)
        counts = np.array([_count_concealing_values(summary, min_count) for summary in summaries])
        is_contributed = find_contributions(counts, (yield from find_jointly_large(counts, min_count)), min_count)
        has_exposed_part = ~is_contributed.reshape(*part_counts.shape, part_count).all(axis=2)
        is_exposed_anywhere = yield from find_flags_at_any_party(has_exposed_part)
        part_counts[~is_exposed_anywhere] = part_count
    return part_counts


def omit_fold_parts(part_counts: IntArray, fold_index: int, fold_count: int, table: Table) -> Table:
    """Make the numbers of a batch missing that are in the same part as the fold `fold_index`."""
    remaining_counts = iter(part_counts)
    columns = list(table.columns)
    for index, column in enumerate(columns):
        if isinstance(column, NumericColumn):
            class_part_counts = next(remaining_counts)
            if (class_part_counts < fold_count).any():
                row_part_counts = class_part_counts[table.labels.codes]
                is_omitted = (
                    table.get_fold_indices() * row_part_counts // fold_count
                    == fold_index * row_part_counts // fold_count
                )
                columns[index] = replace(column, values=np.where(is_omitted, np.nan, column.values))
    return replace(table, columns=columns)
