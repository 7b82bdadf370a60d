"""Equal-frequency bin edges. The rule is a generator, so that local and secure quantiles both drive it."""

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.data.order_statistics import (
    OrderSearch,
    SortedValues,
    count_values,
    find_distinct_values,
    run_count_search,
    run_order_search,
)
from ppdm_net.data.round_edges import plan_round_edges


def plan_bin_edges(value_counts: IntArray, bin_count: int) -> OrderSearch[list[FloatArray]]:
    """Yield the 1-based ranks that are needed, and return each column's upper bin edges, of which the last is infinite.

    A quantile among equal values moves to the nearer end of their run, so a column that is 80% ones still gets an
    edge at zero. The maximum is never an edge, and a column without any edge gets no bins.
    """
    totals = value_counts[:, None]
    ideal_ranks = totals * np.arange(1, bin_count) / bin_count
    quantiles = yield np.maximum(np.ceil(ideal_ranks).astype(np.int64), 1)
    is_start_nearer = ideal_ranks - quantiles.less_counts < quantiles.less_equal_counts - ideal_ranks
    is_maximum = quantiles.less_equal_counts == totals
    moves_down = (is_start_nearer | is_maximum) & (quantiles.less_counts > 0)
    if moves_down.any():
        quantiles = yield np.where(moves_down, quantiles.less_counts, np.maximum(quantiles.less_equal_counts, 1))
    is_edge = quantiles.less_equal_counts < totals
    finite_edges = [np.unique(values[mask]) for values, mask in zip(quantiles.values, is_edge, strict=True)]
    return [np.append(edges, np.inf) if len(edges) else edges for edges in finite_edges]


def compute_local_edges(sorted_values: SortedValues, bin_count: int, min_count: int) -> list[FloatArray]:
    """Return each column's upper bin edges. With `bin_count` 0 and `min_count` 1, they are the distinct values."""
    if min_count == 1 and not bin_count:
        return find_distinct_values(sorted_values)
    value_counts = count_values(sorted_values)
    if not len(value_counts):
        return []
    if min_count == 1:
        return run_order_search(plan_bin_edges(value_counts, bin_count), sorted_values)
    return run_count_search(plan_round_edges(value_counts, bin_count, min_count), sorted_values)
