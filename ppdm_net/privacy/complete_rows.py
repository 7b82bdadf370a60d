"""The rows that a horizontal party contributes to a regression, which needs every feature of a row."""

from dataclasses import replace
from functools import reduce

import numpy as np

from ppdm_net.arrays import BoolArray, split_into_shapes
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.privacy.class_groups import decide_number_suppression, suppress_class_categories
from ppdm_net.privacy.contribution import JointDecision, find_contributions, find_flags_at_any_party, find_jointly_large

_MAX_SATURATED_COLUMNS = 2


def find_complete_rows(table: Table) -> BoolArray:
    return reduce(np.logical_and, (column.is_not_null() for column in table.columns), np.ones(table.row_count, np.bool))


def _drop_incomplete_rows(table: Table) -> Table:
    result = table.filter_rows(find_complete_rows)
    return replace(result, incomplete_row_count=table.incomplete_row_count + table.row_count - result.row_count)


def _suppress_rare_levels(table: Table, min_count: int) -> JointDecision[tuple[Table, int]]:
    """Drop the rows of the categories and classes that the contribution rule rejects. Also return their number."""
    columns = [column for column in table.all_columns if isinstance(column, CategoricalColumn)]
    counts = [column.count_codes()[:-1] for column in columns]
    all_counts = np.concatenate(counts)
    is_contributed = find_contributions(all_counts, (yield from find_jointly_large(all_counts, min_count)), min_count)
    if is_contributed.all():
        return table, 0
    masks = split_into_shapes(is_contributed, [column_counts.shape for column_counts in counts])

    def find_retained_rows(batch: Table) -> BoolArray:
        codes = (column.codes for column in batch.all_columns if isinstance(column, CategoricalColumn))
        return reduce(np.logical_and, map(np.take, masks, codes, strict=True))

    result = table.filter_rows(find_retained_rows)
    return result, table.row_count - result.row_count


def select_complete_rows(table: Table, min_count: int) -> JointDecision[tuple[Table, int]]:
    """Also return the number of suppressed cells. Dropping rows can make other groups small, so the rules repeat."""
    total_count = 0
    while True:
        table = _drop_incomplete_rows(table)
        if min_count == 1:
            return table, 0
        table, level_count = yield from _suppress_rare_levels(table, min_count)
        suppression = yield from decide_number_suppression(table, min_count, is_by_class=False)
        table, number_count = suppression.suppress_table(table), suppression.cell_count
        total_count += level_count + number_count
        if not (yield from find_flags_at_any_party(np.array([level_count + number_count > 0]))).item():
            return table, total_count


def protect_small_model(table: Table, min_count: int, *, is_final: bool) -> JointDecision[Table]:
    """With few columns, the coefficients and their errors determine each column's counts by class.

    Suppressing by class would bias the estimates, so only a fold does that, and the final model is refused.
    """
    if min_count == 1 or len(table.columns) > _MAX_SATURATED_COLUMNS:
        return table
    suppression = yield from decide_number_suppression(table, min_count, is_by_class=True)
    table, number_count = suppression.suppress_table(table), suppression.cell_count
    table, category_count = yield from suppress_class_categories(table, min_count)
    if is_final and (yield from find_flags_at_any_party(np.array([number_count + category_count > 0]))).item():
        raise InputError(
            f"Within a class, a value of a column is too rare for `privacy.min_count` ({min_count}), and a model of "
            f"up to {_MAX_SATURATED_COLUMNS} columns would give its count back. Merge rare categories with `recode`."
        )
    return _drop_incomplete_rows(table)
