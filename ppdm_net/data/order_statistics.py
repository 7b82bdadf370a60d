"""Ranks and order statistics of numeric columns, from batches that are sorted separately."""

from collections.abc import Generator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.data.batches import Batches
from ppdm_net.data.round_edges import CountSearch
from ppdm_net.data.table import Table
from ppdm_net.generators import run_generator

_SIGN_BIT = np.uint64(1 << 63)
_LOCAL_BITS_PER_ROUND = 8

type SortedValues = Batches[list[FloatArray]]  # In each batch, `sort_values` of each column.


class OrderStatistics(NamedTuple):
    """The values at some ranks. Each array is column by rank."""

    values: FloatArray
    less_counts: IntArray  # How many values are less than each.
    less_equal_counts: IntArray


type OrderSearch[Result] = Generator[IntArray, OrderStatistics, Result]  # Yields 1-based ranks, column by rank.


def sort_values(values: FloatArray) -> FloatArray:
    """Return the values in ascending order, without NaN and with -0.0 as 0.0."""
    values = np.sort(values)
    values[values.searchsorted(0) : values.searchsorted(0, "right")] = 0
    return values[: values.searchsorted(np.inf)]


def sort_numeric_columns(table: Table) -> SortedValues:
    batches = table.get_batches()
    return batches.map_batches(
        lambda batch: [sort_values(column.values) for column in batch.numeric_columns]
    ).persist_batches()


def count_values(sorted_values: SortedValues) -> IntArray:
    return sorted_values.sum_results(lambda columns: np.array(list(map(len, columns)), np.int64))


def find_distinct_values(sorted_values: SortedValues) -> list[FloatArray]:
    return sorted_values.reduce_results(
        lambda columns: list(map(np.unique, columns)),
        lambda first, second: list(map(np.union1d, first, second, strict=True)),
    )


def count_less(sorted_values: SortedValues, probes: FloatArray) -> IntArray:
    """The first axis of `probes` is the column."""
    return sorted_values.sum_results(lambda columns: np.array(list(map(np.searchsorted, columns, probes, strict=True))))


def _convert_keys(keys: NDArray[np.uint64]) -> FloatArray:
    """Return the floats that have the order of the keys. The keys beyond both infinities give those."""
    values = np.where(keys & _SIGN_BIT, keys ^ _SIGN_BIT, ~keys).view(np.float64)
    return np.where(np.isnan(values), np.where(keys & _SIGN_BIT, np.inf, -np.inf), values)


def search_bits(
    ranks: IntArray, value_counts: IntArray, bits_per_round: int
) -> Generator[FloatArray, IntArray, OrderStatistics]:
    """Fix the leading bits of each value, in rounds that yield probes for `count_less`."""
    prefixes: NDArray[np.uint64] = np.zeros(ranks.shape, np.uint64)
    less_counts = np.zeros_like(ranks)
    less_equal_counts = np.broadcast_to(value_counts[:, None], ranks.shape)
    digits = np.arange(1, 1 << bits_per_round, dtype=np.uint64)
    for shift in np.arange(0, 64, bits_per_round, dtype=np.uint64)[::-1]:
        counts = yield _convert_keys(prefixes[..., None] | (digits << shift))
        is_below_rank = counts < ranks[..., None]
        prefixes |= is_below_rank.sum(axis=-1, dtype=np.uint64) << shift
        less_counts = np.where(is_below_rank, counts, less_counts[..., None]).max(axis=-1)
        less_equal_counts = np.where(is_below_rank, less_equal_counts[..., None], counts).min(axis=-1)
    return OrderStatistics(_convert_keys(prefixes), less_counts, less_equal_counts)


def _look_up_ranks(ranks: IntArray, columns: Sequence[FloatArray]) -> OrderStatistics:
    statistics = OrderStatistics(np.zeros(ranks.shape), np.zeros_like(ranks), np.zeros_like(ranks))
    for index, values in enumerate(columns):
        if len(values):
            selected = statistics.values[index] = values[ranks[index] - 1]
            statistics.less_counts[index] = values.searchsorted(selected)
            statistics.less_equal_counts[index] = values.searchsorted(selected, "right")
    return statistics


def run_order_search[Result](search: OrderSearch[Result], sorted_values: SortedValues) -> Result:
    def find_order_statistics(ranks: IntArray) -> OrderStatistics:
        if sorted_values.batch_count == 1:
            return sorted_values.collect_results(partial(_look_up_ranks, ranks))[0]
        bit_search = search_bits(ranks, count_values(sorted_values), _LOCAL_BITS_PER_ROUND)
        return run_generator(bit_search, partial(count_less, sorted_values))

    return run_generator(search, find_order_statistics)


def run_count_search[Result](search: CountSearch[Result], sorted_values: SortedValues) -> Result:
    return run_generator(
        search, lambda comparisons: sorted_values.sum_results(comparisons.count_values) >= comparisons.thresholds
    )
