"""Suppression within each class, for a model that contains class-conditional counts and moments."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    add_elementwise,
    get_min_dtype,
    split_into_shapes,
)
from ppdm_net.data.column import CategoricalColumn, NumericColumn
from ppdm_net.data.table import Table
from ppdm_net.privacy.categories import get_feature_columns, look_up_codes, select_replacements
from ppdm_net.privacy.contribution import JointDecision, find_contributions, find_jointly_large
from ppdm_net.privacy.outliers import find_exposed_values, summarize_groups
from ppdm_net.queries.kernels.moments import (
    check_cell_count,
    count_categories,
    get_cardinalities,
    get_cell_counts,
)
from ppdm_net.queries.types import CategoryCounts, ColumnMoments, NumericMoments

_MAX_SOLVABLE_CODES = 3


def _count_class_categories(table: Table) -> list[IntArray]:
    return [
        count_categories(column.codes, len(column.categories), table.labels.codes, len(table.class_names))
        for column in table.columns
        if isinstance(column, CategoricalColumn)
    ]


def suppress_class_categories(table: Table, min_count: int) -> JointDecision[tuple[Table, int]]:
    """Apply the contribution rule to each category within a class. Also return the number of changed cells."""
    check_cell_count(len(table.class_names) * sum(get_cell_counts(get_cardinalities(table.columns))))
    counts_by_column = table.get_batches().reduce_results(_count_class_categories, add_elementwise)
    all_counts = np.concatenate([np.zeros(0, np.int64), *(counts.ravel() for counts in counts_by_column)])
    is_contributed = find_contributions(all_counts, (yield from find_jointly_large(all_counts, min_count)), min_count)
    if is_contributed.all():
        return table, 0
    class_counts = table.labels.count_codes()[:-1]
    masks = split_into_shapes(is_contributed, [counts.shape for counts in counts_by_column])
    lookups = {}  # Class by code.
    for column, counts, mask in zip(get_feature_columns(table), counts_by_column, masks, strict=True):
        if not mask.all():
            replacements = select_replacements(counts, mask, class_counts - counts.sum(axis=1), column, min_count)
            is_retained = np.pad(mask, ((0, 0), (0, 1)), constant_values=True)
            lookup = np.where(is_retained, np.arange(is_retained.shape[1]), replacements[:, None])
            lookups[column.name] = lookup.astype(get_min_dtype(len(column.categories)))
    return table.map_rows(partial(look_up_codes, lookups)), int(all_counts[~is_contributed].sum())


def _replace_numeric_codes(counts: IntArray, is_contributed: BoolArray, values: FloatArray) -> FloatArray:
    remaining_counts = counts * is_contributed
    replacement = remaining_counts.argmax() if remaining_counts.any() else np.nan
    return np.where(np.isin(values, np.flatnonzero(~is_contributed)), replacement, values)


class NumberSuppression(NamedTuple):
    functions: dict[str, dict[int, Callable[[FloatArray], FloatArray]]]  # By column and class.
    cell_count: int
    is_by_class: bool

    def _suppress_batch(self, table: Table) -> Table:
        labels = (table if self.is_by_class else table.merge_classes()).labels.codes
        columns = list(table.columns)
        for index, column in enumerate(columns):
            if isinstance(column, NumericColumn) and column.name in self.functions:
                values = column.values.copy()
                for class_index, suppress_values in self.functions[column.name].items():
                    is_in_class = labels == class_index
                    values[is_in_class] = suppress_values(values[is_in_class])
                columns[index] = replace(column, values=values)
        return replace(table, columns=columns)

    def suppress_table(self, table: Table) -> Table:
        return table.map_rows(self._suppress_batch) if self.functions else table


def decide_number_suppression(table: Table, min_count: int, *, is_by_class: bool) -> JointDecision[NumberSuppression]:
    """Apply the contribution rule to each column's exposed values, within a class or among all rows.

    The moments of up to three codes, such as 0, 1 and 2, give each one's count. So there each code is a group.
    """
    if not table.numeric_columns:
        return NumberSuppression({}, 0, is_by_class)
    table = table if is_by_class else table.merge_classes()
    class_count = len(table.class_names)
    groups = []
    for summary in summarize_groups(table, lambda batch: batch.labels.codes, class_count, min_count):
        code_counts = summary.code_counts * (summary.code_counts.sum() == summary.value_count)
        has_few_codes = 0 < np.count_nonzero(code_counts) <= _MAX_SOLVABLE_CODES
        groups.append((code_counts, None if has_few_codes else find_exposed_values(summary, min_count)))
    counts = np.array(
        [
            [*code_counts, exposed.value_count if exposed and not exposed.are_outliers else 0]
            for code_counts, exposed in groups
        ]
    )
    is_jointly_large = yield from find_jointly_large(counts, min_count)
    keys = itertools.product((column.name for column in table.numeric_columns), range(class_count))
    functions: dict[str, dict[int, Callable[[FloatArray], FloatArray]]] = {}
    suppressed_count = 0
    for (name, class_index), (code_counts, exposed), is_large in zip(keys, groups, is_jointly_large, strict=True):
        suppress_values: Callable[[FloatArray], FloatArray]
        if exposed is None:
            is_contributed = find_contributions(code_counts, is_large[:-1], min_count)
            cell_count = int(code_counts[~is_contributed].sum())
            suppress_values = partial(_replace_numeric_codes, code_counts, is_contributed)
        else:
            cell_count = exposed.value_count if exposed.are_outliers or not is_large[-1] else 0
            suppress_values = exposed.suppress_values
        if cell_count:
            functions.setdefault(name, {})[class_index] = suppress_values
            suppressed_count += cell_count
    return NumberSuppression(functions, suppressed_count, is_by_class)


def suppress_small_cells(moments: ColumnMoments, min_count: int) -> ColumnMoments:
    """Apply the rule to a vertical column, which has one contributor. The counts may be estimates.

    Suppressed cells become missing. Where too few would then be missing, the class's largest cells share them, since
    the server, which may apply this rule, cannot break a tie by name.
    """
    if min_count == 1:
        return moments
    is_large = moments.counts >= min_count
    if isinstance(moments, NumericMoments):
        return NumericMoments(moments.counts * is_large, moments.means * is_large, moments.variances * is_large)
    counts = np.where(is_large, moments.counts, 0).astype(np.float64)
    suppressed_counts = moments.counts.sum(axis=1, keepdims=True) - counts.sum(axis=1, keepdims=True)
    is_largest = is_large & (counts == counts.max(axis=1, keepdims=True, initial=0)) & (suppressed_counts < min_count)
    return CategoryCounts(
        counts + is_largest * suppressed_counts / np.maximum(is_largest.sum(axis=1, keepdims=True), 1)
    )
