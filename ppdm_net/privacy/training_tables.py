"""The rows that one horizontal party contributes to each training."""

from functools import partial

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray
from ppdm_net.data.table import Table
from ppdm_net.privacy.class_groups import NumberSuppression, decide_number_suppression, suppress_class_categories
from ppdm_net.privacy.complete_rows import find_complete_rows, protect_small_model, select_complete_rows
from ppdm_net.privacy.contribution import JointDecision
from ppdm_net.privacy.folds import find_part_counts, merge_small_fold_groups, omit_fold_parts
from ppdm_net.queries.kinds import QueryKind


def _find_all_rows(table: Table) -> BoolArray:
    return np.ones(table.row_count, np.bool)


class TrainingTables:
    """Every party calls the same methods in the same order, and their decisions are answered together."""

    fold_table: Table  # With the present repeat's folds.
    _fold_count: int
    _part_counts: IntArray

    def __init__(self, table: Table, party_index: int, min_count: int, *, query_kinds: QueryKind) -> None:
        self.table = table
        self._party_index = party_index
        self._min_count = min_count
        self._suppresses_numbers = bool(query_kinds & (QueryKind.MOMENTS | QueryKind.SUMMARIES)) and min_count > 1
        self._suppresses_categories = QueryKind.MOMENTS in query_kinds and min_count > 1
        self._needs_complete_rows = QueryKind.REGRESSION in query_kinds
        self._number_suppression: NumberSuppression | None = None
        self.suppressed_cell_count = 0  # In the final training.

    def _decide_number_suppression(self) -> JointDecision[NumberSuppression]:
        """Decided once for all trainings, so that their differences are unions of whole parts."""
        if not self._number_suppression:
            self._number_suppression = yield from decide_number_suppression(
                self.table, self._min_count, is_by_class=bool(self.table.target)
            )
        return self._number_suppression

    def adjust_folds(self, fold_table: Table, fold_count: int) -> JointDecision[None]:
        """`fold_table` is `table` with random folds."""
        if self._min_count > 1:
            find_rows = find_complete_rows if self._needs_complete_rows else _find_all_rows
            fold_table = yield from merge_small_fold_groups(
                fold_table, find_rows, fold_count, self._party_index, self._min_count
            )
        self.fold_table = fold_table
        self._fold_count = fold_count
        if self._suppresses_numbers:
            suppression = yield from self._decide_number_suppression()
            self._part_counts = yield from find_part_counts(
                suppression.suppress_table(fold_table), fold_count, self._min_count
            )

    def select_training_table(self, fold_index: int | None) -> JointDecision[Table]:
        """Return the table without the fold `fold_index`, or for None that of the final model."""
        table = self.table if fold_index is None else self.fold_table
        number_count = 0
        if self._suppresses_numbers:
            suppression = yield from self._decide_number_suppression()
            table, number_count = suppression.suppress_table(table), suppression.cell_count
            if fold_index is not None:
                table = table.map_rows(partial(omit_fold_parts, self._part_counts, fold_index, self._fold_count))
        if fold_index is not None:
            table = table.exclude_fold(fold_index)
        cell_count = 0
        if self._suppresses_categories:
            table, cell_count = yield from suppress_class_categories(table, self._min_count)
        if self._needs_complete_rows:
            table, cell_count = yield from select_complete_rows(table, self._min_count)
            table = yield from protect_small_model(table, self._min_count, is_final=fold_index is None)
        if fold_index is None:
            self.suppressed_cell_count = number_count + cell_count
        return table
