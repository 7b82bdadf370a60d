"""Detection of the few numbers that a group's mean and variance would disclose."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray, group_indices
from ppdm_net.data.order_statistics import sort_values
from ppdm_net.data.table import Table

MAX_CODE = 9
_MAX_REST_FRACTION = 0.01  # The k - 1 most extreme values dominate if the others have less of the squared deviations.
_CODES = np.arange(MAX_CODE + 1.0)


class _Moments(NamedTuple):
    value_count: int = 0
    mean: float = 0.0
    squared_deviation_sum: float = 0.0

    @classmethod
    def from_values(cls, values: FloatArray) -> _Moments:
        if not len(values):
            return cls()
        deviations = values - values[len(values) // 2]  # Exactly 0 for constant values.
        offset = float(deviations.sum()) / len(values)
        deviations -= offset
        return cls(len(values), float(values[len(values) // 2]) + offset, float(deviations @ deviations))

    def merge_with(self, other: _Moments) -> _Moments:
        """By the formula of Chan, Golub and LeVeque (1979)."""
        if not (self.value_count and other.value_count):
            return self if self.value_count else other
        count = self.value_count + other.value_count
        shift = (other.mean - self.mean) * other.value_count / count
        between = shift * (other.mean - self.mean) * self.value_count
        return _Moments(count, self.mean + shift, self.squared_deviation_sum + other.squared_deviation_sum + between)


class ValueSummary(NamedTuple):
    """What the rules need of a group's known values. The summaries of batches merge into that of all rows."""

    tails: FloatArray  # The k least and the k greatest values, sorted. All values if there are at most 2k.
    inner: _Moments  # Of the others.
    code_counts: IntArray  # Of each integer from 0 to `MAX_CODE`.

    @property
    def value_count(self) -> int:
        return len(self.tails) + self.inner.value_count


def _split_tails(sorted_values: FloatArray, min_count: int) -> tuple[FloatArray, _Moments]:
    inner_values = sorted_values[min_count:-min_count]
    if not len(inner_values):
        return sorted_values.copy(), _Moments()
    return np.concatenate([sorted_values[:min_count], sorted_values[-min_count:]]), _Moments.from_values(inner_values)


def summarize_values(values: FloatArray, min_count: int) -> ValueSummary:
    values = sort_values(values)
    code_counts = values.searchsorted(_CODES, "right") - values.searchsorted(_CODES)
    return ValueSummary(*_split_tails(values, min_count), code_counts)


def merge_summaries(min_count: int, first: ValueSummary, second: ValueSummary) -> ValueSummary:
    tails, inner = _split_tails(np.sort(np.concatenate([first.tails, second.tails])), min_count)
    inner = inner.merge_with(first.inner).merge_with(second.inner)
    return ValueSummary(tails, inner, first.code_counts + second.code_counts)


def summarize_groups(
    table: Table, get_groups: Callable[[Table], IntArray], group_count: int, min_count: int
) -> list[ValueSummary]:
    """Return the summaries by numeric column and then by group. `get_groups` gives the group of a batch's rows."""

    def summarize_batch(batch: Table) -> list[ValueSummary]:
        groups = group_indices(get_groups(batch), group_count)
        return [
            summarize_values(column.values.take(rows), min_count) for column in batch.numeric_columns for rows in groups
        ]

    return table.get_batches().reduce_results(
        summarize_batch,
        lambda first, second: list(map(partial(merge_summaries, min_count), first, second, strict=True)),
    )


class ExposedValues(NamedTuple):
    """Suppression clips a group's values to the bounds, or makes them missing if those are NaN."""

    value_count: int = 0
    lower_bound: float = np.nan
    upper_bound: float = np.nan
    are_outliers: bool = False  # Then other parties' exposed values would not conceal them.

    def suppress_values(self, values: FloatArray) -> FloatArray:
        return np.clip(values, self.lower_bound, self.upper_bound)


def _compute_excess(summary: ValueSummary, start: int, end: int) -> float:
    """The extremes are the tails outside `start:end`. Return the least, over all centres, of the other values'
    squared deviations minus `_MAX_REST_FRACTION` times theirs."""
    rest = summary.inner.merge_with(_Moments.from_values(summary.tails[start:end]))
    extremes = _Moments.from_values(np.delete(summary.tails, slice(start, end)))
    weight = _MAX_REST_FRACTION * extremes.value_count
    between = (extremes.mean - rest.mean) ** 2 * weight / (1 - weight / rest.value_count)
    return rest.squared_deviation_sum - _MAX_REST_FRACTION * extremes.squared_deviation_sum - between


def find_exposed_values(summary: ValueSummary, min_count: int) -> ExposedValues:
    """The moments of 99 zeros and one 48,213 give that value, and so do those of 99 ages and one 48,213."""
    tails, inner = summary.tails, summary.inner
    if len(tails) < min_count:
        return ExposedValues(len(tails))
    if len(tails) < 2 * min_count - 1:
        distinct_values, counts = np.unique(tails, return_counts=True)
        differing_count = len(tails) - int(counts.max())
        mode = float(distinct_values[counts.argmax()]) if counts.max() >= min_count else np.nan
        return ExposedValues(differing_count, mode, mode) if differing_count < min_count else ExposedValues()
    if inner.squared_deviation_sum > _MAX_REST_FRACTION * (min_count - 1) * float(tails[-1] - tails[0]) ** 2:
        return ExposedValues()  # A bound that decides most groups at once.
    splits = [(start, len(tails) - min_count + 1 + start) for start in range(min_count)]
    excess, (start, end) = min((_compute_excess(summary, *split), split) for split in splits)
    if excess > 0:
        return ExposedValues()
    lower_bound, upper_bound = float(tails[start]), float(tails[end - 1])
    return ExposedValues(
        int(np.count_nonzero((tails < lower_bound) | (tails > upper_bound))),
        lower_bound,
        upper_bound,
        lower_bound < upper_bound,
    )
