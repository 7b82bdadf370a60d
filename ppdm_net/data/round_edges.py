"""Bin edges with few digits, such that each bin holds at least k values.

The search is a generator that learns only whether counts reach thresholds, so that a local table and secure
comparisons give the same edges. It fixes one decimal digit in each round, and stops at the first number whose rank
is within k of the quantile's. Where a run of equal values covers all those ranks, it searches in the same way for a
number within k - 1 values of the nearer end of the run.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import BoolArray, FloatArray, IntArray

_MAX_BIN_COUNT = 1024
_EXPONENTS = np.concatenate([np.arange(-280, -20, 20), np.arange(-20, 20), np.arange(20, 161, 10)])
_MAX_MANTISSA = 10**14  # A float has no more digits that are always exact.
_MIN_EXPONENT = -300


class CountComparisons(NamedTuple):
    """Each asks whether rank(upper) + sign * rank(lower) reaches its threshold, where rank(t) counts x <= t."""

    column_indices: IntArray  # Ascending.
    upper_bounds: FloatArray
    lower_bounds: FloatArray
    thresholds: IntArray
    sign: int = -1

    def count_values(self, sorted_values: Sequence[FloatArray]) -> IntArray:
        counts = np.zeros(len(self.thresholds), np.int64)
        boundaries = self.column_indices.searchsorted(np.arange(len(sorted_values) + 1)).tolist()
        for values, (start, end) in zip(sorted_values, pairwise(boundaries), strict=True):
            counts[start:end] = values.searchsorted(self.upper_bounds[start:end], "right")
            counts[start:end] += self.sign * values.searchsorted(self.lower_bounds[start:end], "right")
        return counts


type CountSearch[Result] = Generator[CountComparisons, BoolArray, Result]


@dataclass(frozen=True)
class _Targets:
    """Each is a number t of one column, with rank(t) - rank(origin) from `min_ranks` to `max_ranks`."""

    column_indices: IntArray
    exponents: IntArray  # The number is between -10**exponent and 10**exponent.
    origins: FloatArray
    min_ranks: IntArray
    max_ranks: IntArray


def _compare_counts(
    column_indices: IntArray, upper_bounds: FloatArray, lower_bounds: FloatArray, thresholds: IntArray, sign: int = -1
) -> CountSearch[BoolArray]:
    """The arguments are broadcast against each other."""
    arrays = np.broadcast_arrays(column_indices, upper_bounds, lower_bounds, thresholds)
    if not arrays[0].size:
        return np.zeros(arrays[0].shape, np.bool)
    results = yield CountComparisons._make([*(array.ravel() for array in arrays), sign])
    return results.reshape(arrays[0].shape)


def _to_float(mantissas: IntArray, exponents: IntArray) -> FloatArray:
    """Powers of ten up to 10**22 are exact, so the result is the float that the decimal text parses to."""
    powers: FloatArray = 10.0 ** np.abs(exponents)
    return np.where(exponents < 0, mantissas / powers, mantissas * np.where(exponents < 0, 1, powers))


def _get_predecessors(values: FloatArray) -> FloatArray:
    predecessors: FloatArray = np.nextafter(values, -np.inf)
    return predecessors


def _find_magnitudes(value_counts: IntArray, min_count: int) -> CountSearch[IntArray]:
    """Return for each column the least exponent e such that fewer than `min_count` values have |x| >= 10**e."""
    powers = _to_float(np.ones_like(_EXPONENTS), _EXPONENTS)
    thresholds = np.maximum(value_counts[:, None] - min_count + 1, 0)
    is_bound = yield from _compare_counts(
        np.arange(len(value_counts))[:, None], _get_predecessors(powers), -powers, thresholds
    )
    exponents: IntArray = _EXPONENTS[is_bound.argmax(axis=1)]
    return exponents


def _search_digits(targets: _Targets) -> CountSearch[tuple[FloatArray, FloatArray]]:
    """Return two bounds for each target: both its number, or else those of the run that covers its ranks.

    A target's interval is (mantissa, mantissa + 1] * 10**exponent. The first round covers both signs.
    """
    lower_bounds, upper_bounds = np.zeros((2, len(targets.origins)))
    pending = np.arange(len(targets.origins))
    mantissas = np.zeros(len(pending), np.int64)
    exponents = targets.exponents
    digits = np.arange(-10, 11)
    while len(pending):
        exponents = exponents - 1
        candidates = mantissas[:, None] * 10 + digits
        numbers = _to_float(candidates, exponents[:, None])
        probes = numbers[:, 1:-1]
        # The last comparison tells whether the interval has enough values besides those at its upper end.
        bounds = np.hstack([probes, probes, _get_predecessors(numbers[:, -1:])])
        thresholds = np.repeat(
            np.column_stack([targets.min_ranks[pending], targets.max_ranks[pending] + 1, targets.min_ranks[pending]]),
            [probes.shape[1], probes.shape[1], 1],
            axis=1,
        )
        is_reached = yield from _compare_counts(
            targets.column_indices[pending, None], bounds, targets.origins[pending, None], thresholds
        )
        low_count, not_high_count = (np.count_nonzero(~half, axis=1) for half in np.hsplit(is_reached[:, :-1], 2))
        rows = np.arange(len(pending))
        is_found = not_high_count > low_count
        found_numbers = numbers[rows, (low_count + not_high_count + 1) // 2]
        mantissas = candidates[rows, low_count]
        is_run = ~is_reached[:, -1]
        upper_bounds[pending] = np.where(is_found, found_numbers, numbers[rows, low_count + 1])
        run_starts = np.where(is_run, _get_predecessors(upper_bounds[pending]), numbers[rows, low_count])
        lower_bounds[pending] = np.where(is_found, found_numbers, run_starts)
        is_pending = ~is_found & ~is_run & (np.abs(mantissas) < _MAX_MANTISSA) & (exponents > _MIN_EXPONENT)
        pending, mantissas, exponents = pending[is_pending], mantissas[is_pending], exponents[is_pending]
        digits = np.arange(11)
    return lower_bounds, upper_bounds


def _search_run_ends(
    runs: _Targets, run_starts: FloatArray, run_ends: FloatArray, value_counts: IntArray, min_count: int
) -> CountSearch[tuple[IntArray, FloatArray]]:
    """Return the columns and edges next to the runs. An end with too few values beyond it gets no edge."""
    columns = runs.column_indices
    is_start_nearer = yield from _compare_counts(columns, run_ends, run_starts, runs.min_ranks + runs.max_ranks, sign=1)
    bounds = np.column_stack([run_starts, run_ends])
    thresholds = np.column_stack([np.full(len(columns), min_count), value_counts[columns] - min_count + 1])
    can_start, cannot_end = (yield from _compare_counts(columns[:, None], bounds, np.array(-np.inf), thresholds)).T
    uses_start = can_start & (is_start_nearer | cannot_end)
    origins = np.where(uses_start, run_starts, run_ends)
    keys = np.column_stack([columns, origins])
    indices = np.flatnonzero(uses_start | ~cannot_end)
    indices = indices[np.unique(keys[indices], axis=0, return_index=True)[1]]
    min_ranks = np.where(uses_start[indices], 1 - min_count, 0)
    targets = _Targets(
        columns[indices], runs.exponents[indices], origins[indices], min_ranks, min_ranks + min_count - 1
    )
    lower_bounds, upper_bounds = yield from _search_digits(targets)
    is_found = lower_bounds == upper_bounds
    return targets.column_indices[is_found], upper_bounds[is_found]


def _merge_small_bins(edges_by_column: list[FloatArray], min_count: int) -> CountSearch[list[FloatArray]]:
    """Merge each bin below `min_count` into the next, and the last into the one before."""
    bin_counts = [len(edges) + 1 for edges in edges_by_column]
    upper_bounds = np.concatenate([np.append(edges, np.inf) for edges in edges_by_column])
    lower_bounds = np.concatenate([np.append(-np.inf, edges) for edges in edges_by_column])
    column_indices = np.repeat(np.arange(len(bin_counts)), bin_counts)
    is_large = yield from _compare_counts(column_indices, upper_bounds, lower_bounds, np.array(min_count))
    large_bounds = np.split(
        upper_bounds[is_large], np.cumsum(np.bincount(column_indices[is_large], minlength=len(bin_counts)))[:-1]
    )
    return [np.append(bounds[:-1] + 0.0, np.inf) if len(bounds) > 1 else bounds[:0] for bounds in large_bounds]


def _create_rank_targets(
    value_counts: IntArray, columns: IntArray, ranks: IntArray, min_count: int
) -> CountSearch[_Targets]:
    exponents = (yield from _find_magnitudes(value_counts, min_count))[columns]
    min_ranks = np.maximum(ranks - min_count, min_count)
    max_ranks = np.minimum(ranks + min_count, value_counts[columns] - min_count)
    return _Targets(columns, exponents, np.full(len(columns), -np.inf), min_ranks, max_ranks)


def plan_round_quantiles(value_counts: IntArray, fractions: FloatArray, min_count: int) -> CountSearch[FloatArray]:
    """Return column by fraction: a round number within k ranks of the quantile, or the value of a run that covers them.

    The result is NaN where fewer than k values lie on one side.
    """
    side_counts = value_counts[:, None] * np.minimum(fractions, 1 - fractions)
    columns, fraction_indices = np.nonzero(side_counts >= min_count)
    ranks = np.rint(value_counts[columns] * fractions[fraction_indices]).astype(np.int64)
    targets = yield from _create_rank_targets(value_counts, columns, ranks, min_count)
    quantiles = np.full(side_counts.shape, np.nan)
    _, quantiles[columns, fraction_indices] = yield from _search_digits(targets)
    return np.where(np.isnan(quantiles), np.nan, np.fmax.accumulate(quantiles, axis=1)) + 0.0


def plan_round_edges(value_counts: IntArray, bin_count: int, min_count: int) -> CountSearch[list[FloatArray]]:
    """Return each column's upper bin edges, of which the last is infinite. `bin_count` 0 asks for the most bins."""
    bin_counts = np.minimum(bin_count or _MAX_BIN_COUNT, value_counts // (2 * min_count))
    bin_counts = np.where(value_counts >= 2 * min_count, np.maximum(bin_counts, 2), 1)
    columns = np.repeat(np.arange(len(bin_counts)), bin_counts - 1)
    quantile_numbers = np.arange(len(columns)) - columns.searchsorted(columns) + 1
    ranks = value_counts[columns] * quantile_numbers // bin_counts[columns]
    targets = yield from _create_rank_targets(value_counts, columns, ranks, min_count)
    lower_bounds, upper_bounds = yield from _search_digits(targets)
    is_run = lower_bounds != upper_bounds
    runs = _Targets(
        columns[is_run],
        targets.exponents[is_run],
        upper_bounds[is_run],
        targets.min_ranks[is_run],
        targets.max_ranks[is_run],
    )
    run_columns, run_edges = yield from _search_run_ends(
        runs, lower_bounds[is_run], upper_bounds[is_run], value_counts, min_count
    )
    edge_columns = np.concatenate([columns[~is_run], run_columns])
    edges = np.concatenate([upper_bounds[~is_run], run_edges])[np.argsort(edge_columns, kind="stable")]
    groups = np.split(edges, np.cumsum(np.bincount(edge_columns, minlength=len(value_counts)))[:-1])
    return (yield from _merge_small_bins([np.unique(group) for group in groups], min_count))
