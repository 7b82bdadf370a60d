"""The counts of each column's levels, and the sorted numbers of each class."""

from collections.abc import Sequence

import numpy as np

from ppdm_net.arrays import CountArray, FloatArray, IntArray, compute_contingency_table, group_indices, sum_segments
from ppdm_net.data.column import CategoricalColumn, Column
from ppdm_net.data.order_statistics import SortedValues, sort_values
from ppdm_net.data.table import Table
from ppdm_net.queries.kernels.moments import get_cardinalities, get_cell_counts
from ppdm_net.queries.summaries import LevelGroups


def get_level_counts(columns: Sequence[Column]) -> IntArray:
    """Return each column's number of levels, as `LevelGroups` numbers them."""
    return np.array(get_cell_counts(get_cardinalities(columns)), np.int64) + 1


def count_levels(table: Table) -> IntArray:
    """Return class by level counts. A table without a target has one class."""
    return table.ensure_target().sum_batches(_count_batch_levels)


def _count_batch_levels(table: Table) -> IntArray:
    class_count = len(table.class_names)
    counts: list[CountArray] = [np.zeros((class_count, 0), np.int64)]
    for column, level_count in zip(table.columns, get_level_counts(table.columns).tolist(), strict=True):
        codes = column.codes if isinstance(column, CategoricalColumn) else np.isnan(column.values).view(np.uint8)
        counts.append(compute_contingency_table(table.labels.codes, codes, (class_count, level_count)))
    return np.hstack(counts).astype(np.int64)


def sum_level_groups(level_counts: IntArray, groups: LevelGroups) -> IntArray:
    counts = level_counts if groups.is_by_class else level_counts.sum(axis=0, keepdims=True)
    selected = counts.take(groups.level_indices, axis=1)
    return sum_segments(selected, groups.group_starts) if selected.size else selected


def _sort_batch_groups(table: Table) -> list[FloatArray]:
    rows_by_class = group_indices(table.labels.codes, len(table.class_names)) if table.target else []
    return [
        sort_values(values)
        for column in table.numeric_columns
        for values in (column.values, *map(column.values.take, rows_by_class))
    ]


def sort_group_values(table: Table) -> SortedValues:
    """Return the sorted values of each numeric column and group, in the order of `QuantileQuery`."""
    return table.get_batches().map_batches(_sort_batch_groups).persist_batches()


def reshape_quantiles(quantiles: FloatArray, table: Table) -> FloatArray:
    return quantiles.reshape(len(table.numeric_columns), 1 + len(table.class_names), quantiles.shape[-1])
