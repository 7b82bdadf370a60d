"""Secure bin edges and quantiles of a horizontally partitioned column.

Input: each party's values. Output: the bin edges of the pooled column, at every party.
Leakage: the server learns the number of rounds and probes. The parties learn the number of values, and the edges.

With `min_count` above 1, the parties run the search of `data.round_edges`. Each of its comparisons of a count with a
threshold is a secure comparison, and they learn only its result.

With `min_count` 1 the edges are real values, and the parties also learn the number of values below each probe:

1. Map each float to an unsigned integer of the same order.
2. For each rank, fix two more leading bits of the value in each round: secure-sum the number of values below each
   of the three probes that extend the known prefix, and keep the largest probe whose count is below the rank.
"""

import numpy as np

from ppdm_net.arrays import BoolArray, FloatArray, IntArray
from ppdm_net.data.binning import plan_bin_edges
from ppdm_net.data.order_statistics import (
    OrderSearch,
    SortedValues,
    count_less,
    count_values,
    find_distinct_values,
    search_bits,
)
from ppdm_net.data.quantiles import plan_exact_quantiles
from ppdm_net.data.round_edges import CountComparisons, CountSearch, plan_round_edges, plan_round_quantiles
from ppdm_net.generators import run_generator_async
from ppdm_net.mpc.comparison import open_comparison
from ppdm_net.mpc.context import PartyContext
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.secure_aggregation import compute_secure_sum
from ppdm_net.mpc.set_union import compute_set_union
from ppdm_net.mpc.sharing import SharedArithmetic

_BITS_PER_ROUND = 2  # More would disclose more counts.


async def compute_global_edges(party: PartyContext, sorted_values: SortedValues, bin_count: int) -> list[FloatArray]:
    """Return each column's upper bin edges. With `bin_count` 0 and `min_count` 1, they are all distinct values."""
    min_count = party.session.privacy.min_count
    if min_count == 1 and not bin_count:
        local_sets = [values.astype("<f8").view("V8").tolist() for values in find_distinct_values(sorted_values)]
        return [np.sort(np.frombuffer(b"".join(union), "<f8")) for union in await compute_set_union(party, local_sets)]
    counts = await compute_secure_sum(party, count_values(sorted_values))
    if min_count == 1:
        return await _run_order_search(party, plan_bin_edges(counts, bin_count), sorted_values, counts)
    return await _run_count_search(party, plan_round_edges(counts, bin_count, min_count), sorted_values, counts)


async def compute_global_quantiles(
    party: PartyContext, sorted_values: SortedValues, fractions: FloatArray
) -> FloatArray:
    """Return column by fraction, as `data.quantiles` defines them."""
    local_counts = count_values(sorted_values)
    if not len(local_counts):
        return np.zeros((0, len(fractions)))
    min_count = party.session.privacy.min_count
    counts = await compute_secure_sum(party, local_counts)
    if min_count == 1:
        return await _run_order_search(party, plan_exact_quantiles(counts, fractions), sorted_values, counts)
    return await _run_count_search(party, plan_round_quantiles(counts, fractions, min_count), sorted_values, counts)


async def _run_count_search[Result](
    party: PartyContext, search: CountSearch[Result], sorted_values: SortedValues, value_counts: IntArray
) -> Result:
    arithmetic = SharedArithmetic(party)
    bit_count = (2 * int(value_counts.max()) + 2 * party.session.privacy.min_count).bit_length() + 1

    async def compare_counts(comparisons: CountComparisons) -> BoolArray:
        local_counts = sorted_values.sum_results(comparisons.count_values)
        counts = await arithmetic.share_sum(Ring.INTEGERS, local_counts.astype(np.uint64))
        thresholds = arithmetic.share_constant(comparisons.thresholds.astype(np.uint64))
        return await open_comparison(arithmetic, counts - thresholds, bit_count, len(party.party_names))

    return await run_generator_async(search, compare_counts)


async def _run_order_search[Result](
    party: PartyContext, search: OrderSearch[Result], sorted_values: SortedValues, value_counts: IntArray
) -> Result:
    async def sum_less_counts(probes: FloatArray) -> IntArray:
        return await compute_secure_sum(party, count_less(sorted_values, probes))

    return await run_generator_async(
        search, lambda ranks: run_generator_async(search_bits(ranks, value_counts, _BITS_PER_ROUND), sum_less_counts)
    )
