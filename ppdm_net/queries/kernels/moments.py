"""Class-conditional counts, means and variances, through sufficient statistics that add up over parties.

Sums are fixed-point integers that cover the whole range of a float, so a column's scale does not affect its precision.
"""

import hashlib
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray, compute_contingency_table, count_codes, group_indices
from ppdm_net.data.column import CategoricalColumn, Column
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.queries.types import CategoryCounts, ClassMoments, ColumnMoments, NumericMoments

FRACTIONAL_BITS = 560  # Of a sum. A sum of squares has twice as many.
_MAGNITUDE_BITS = 500  # 2**500 exceeds `MAX_MAGNITUDE`.
_ROW_COUNT_BITS = 32
SUM_BITS = FRACTIONAL_BITS + _MAGNITUDE_BITS + _ROW_COUNT_BITS
SQUARE_SUM_BITS = 2 * (FRACTIONAL_BITS + _MAGNITUDE_BITS) + _ROW_COUNT_BITS
MAX_CELLS = 50_000_000
_DITHER_BYTES = SQUARE_SUM_BITS // 8
_DITHER_SHIFT = 8 * _DITHER_BYTES + 50  # The dither is at most 2**-51 of the sum's scale.
_SIGNIFICANT_DIGITS = 12
_MEAN_ROUNDING_ERROR = 2.0**-44  # Bounds the relative error of a floating-point mean.

type Cardinalities = Sequence[int | None]  # The number of categories of each column, or None for a numeric one.


class PowerSums(NamedTuple):
    value_count: int
    value_sum: int
    square_sum: int


@dataclass(frozen=True)
class SufficientStatistics:
    """Flat arrays, ordered by column and then by class."""

    counts: IntArray  # The class counts, then each column's category counts or its counts of non-missing values.
    value_sums: list[int]
    square_sums: list[int]

    def __add__(self, other: SufficientStatistics) -> SufficientStatistics:
        return SufficientStatistics(
            self.counts + other.counts,
            list(map(operator.add, self.value_sums, other.value_sums, strict=True)),
            list(map(operator.add, self.square_sums, other.square_sums, strict=True)),
        )


def get_cardinalities(columns: Sequence[Column]) -> list[int | None]:
    return [len(column.categories) if isinstance(column, CategoricalColumn) else None for column in columns]


def get_cell_counts(cardinalities: Cardinalities) -> list[int]:
    """Return the number of counts that each column needs for one class."""
    return [1 if cardinality is None else cardinality for cardinality in cardinalities]


def check_cell_count(cell_count: int) -> None:
    if cell_count > MAX_CELLS:
        raise InputError(
            f"Classes times categories come to {cell_count:,}; the limit is {MAX_CELLS:,}. Use fewer `columns`."
        )


def _to_fixed_point(value: float, fractional_bits: int) -> int:
    numerator, denominator = float(value).as_integer_ratio()
    return (numerator << fractional_bits) // denominator


def compute_power_sums(values: FloatArray, *, is_dithered: bool = False) -> PowerSums:
    """Return the sums over the non-missing values. Only deviations from the mean are rounded.

    The bits below that rounding would disclose each party's count and mean in a sum over parties. Dithering fills
    them from a hash of the values, so that equal data still gives an equal model.
    """
    mean = float(values.mean()) if len(values) else math.nan
    if math.isnan(mean):
        values = values[~np.isnan(values)]
        if not len(values):
            return PowerSums(0, 0, 0)
        mean = float(values.mean())
    if abs(values[0] - mean) <= _MEAN_ROUNDING_ERROR * abs(mean):
        mean = float(values[0])  # Centring on a data value makes the deviations of a constant column exactly 0.
    count = len(values)
    deviations = values - mean
    centre = _to_fixed_point(mean, FRACTIONAL_BITS)
    deviation_sum = _to_fixed_point(deviations.sum(), FRACTIONAL_BITS)
    squared_deviation_sum = _to_fixed_point(np.square(deviations, out=deviations).sum(), 2 * FRACTIONAL_BITS)
    if is_dithered:
        digest = hashlib.shake_128(values[:1024].tobytes()).digest(2 * _DITHER_BYTES)
        sum_dither = int.from_bytes(digest[:_DITHER_BYTES], signed=True)
        square_dither = int.from_bytes(digest[_DITHER_BYTES:], signed=True)
        deviation_sum += (sum_dither * math.isqrt(count * squared_deviation_sum)) >> _DITHER_SHIFT
        squared_deviation_sum += (square_dither * squared_deviation_sum) >> _DITHER_SHIFT
    square_sum = squared_deviation_sum + centre * (2 * deviation_sum + count * centre)
    return PowerSums(count, count * centre + deviation_sum, square_sum)


def convert_power_sums(sums_by_class: Sequence[PowerSums]) -> NumericMoments:
    """Round both moments to 12 digits of the deviation, which removes the dither and the order of summation."""
    means = []
    variances = []
    for count, value_sum, square_sum in sums_by_class:
        denominator = max(count, 1) << FRACTIONAL_BITS
        mean = Fraction(value_sum, denominator)
        variance = max(0, count * square_sum - value_sum**2) / denominator**2
        if variance:
            mean = round(mean, _SIGNIFICANT_DIGITS - round(math.log10(variance) / 2))
        means.append(float(mean))
        variances.append(float(f"{variance:.{_SIGNIFICANT_DIGITS}g}"))
    return NumericMoments(np.array([sums.value_count for sums in sums_by_class]), np.array(means), np.array(variances))


def count_categories(codes: IntArray, cardinality: int, labels: IntArray, class_count: int) -> IntArray:
    """Return class by category counts, without the missing values."""
    counts = compute_contingency_table(labels, codes, (class_count, cardinality + 1))
    return counts[:, :cardinality].astype(np.int64, copy=False)


def compute_sufficient_statistics(table: Table, *, is_dithered: bool = False) -> SufficientStatistics:
    check_cell_count(len(table.class_names) * sum(get_cell_counts(get_cardinalities(table.columns))))
    return table.sum_batches(partial(_compute_batch_statistics, is_dithered=is_dithered))


def _compute_batch_statistics(table: Table, *, is_dithered: bool) -> SufficientStatistics:
    labels = table.labels.codes
    class_count = len(table.class_names)
    rows_by_class = group_indices(labels, class_count) if table.numeric_columns else []
    counts: list[IntArray] = [count_codes(labels, class_count)]
    all_sums: list[PowerSums] = []
    for column in table.columns:
        if isinstance(column, CategoricalColumn):
            counts.append(count_categories(column.codes, len(column.categories), labels, class_count).ravel())
        else:
            column_sums = [
                compute_power_sums(column.values.take(rows), is_dithered=is_dithered) for rows in rows_by_class
            ]
            counts.append(np.array([sums.value_count for sums in column_sums]))
            all_sums += column_sums
    return SufficientStatistics(
        np.concatenate(counts), [sums.value_sum for sums in all_sums], [sums.square_sum for sums in all_sums]
    )


def convert_sufficient_statistics(
    statistics: SufficientStatistics, cardinalities: Cardinalities, class_count: int
) -> ClassMoments:
    column_offsets = class_count * np.cumsum([1, *get_cell_counts(cardinalities)])
    class_counts, *counts_by_column = np.split(statistics.counts.astype(np.int64), column_offsets[:-1])
    remaining_sums = zip(statistics.value_sums, statistics.square_sums, strict=True)
    columns: list[ColumnMoments] = []
    for cardinality, counts in zip(cardinalities, counts_by_column, strict=True):
        if cardinality is None:
            columns.append(convert_power_sums([PowerSums(count, *next(remaining_sums)) for count in counts.tolist()]))
        else:
            columns.append(CategoryCounts(counts.reshape(class_count, cardinality)))
    return ClassMoments(class_counts, columns)


def compute_class_moments(table: Table) -> ClassMoments:
    statistics = compute_sufficient_statistics(table)
    return convert_sufficient_statistics(statistics, get_cardinalities(table.columns), len(table.class_names))
