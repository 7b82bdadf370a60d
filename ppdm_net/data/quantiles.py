"""Quantiles for a descriptive table. The rules are generators, so that local and secure searches both drive them."""

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.data.order_statistics import OrderSearch, SortedValues, count_values, run_count_search, run_order_search
from ppdm_net.data.round_edges import plan_round_quantiles


def plan_exact_quantiles(value_counts: IntArray, fractions: FloatArray) -> OrderSearch[FloatArray]:
    """Return column by fraction, interpolated linearly between two values. An empty column has NaN."""
    positions = np.maximum(value_counts[:, None] - 1, 0) * fractions
    statistics = yield np.hstack([np.floor(positions), np.ceil(positions)]).astype(np.int64) + 1
    lower_values, upper_values = np.hsplit(np.where(value_counts[:, None] > 0, statistics.values, np.nan), 2)
    quantiles: FloatArray = lower_values + (upper_values - lower_values) * (positions % 1)
    return quantiles


def compute_local_quantiles(sorted_values: SortedValues, fractions: FloatArray, min_count: int) -> FloatArray:
    value_counts = count_values(sorted_values)
    if min_count == 1:
        return run_order_search(plan_exact_quantiles(value_counts, fractions), sorted_values)
    return run_count_search(plan_round_quantiles(value_counts, fractions, min_count), sorted_values)
