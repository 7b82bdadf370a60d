"""Secure argmax, by a tournament whose groups are compared pair by pair.

Input: shares of candidates, in public segments. Output: shares of each segment's winner.
Leakage: the segments' lengths. The server sees each group's ranks, which are a random permutation. Only a comparison
that is not transitive, such as one with a tolerance, can give equal ranks; then any of the best wins.

1. The parties compare all pairs within each group, and add each candidate's losses to its rank.
2. They upload each group's ranks in a secret order, with the masked candidates x + R.
3. The server shares a one-hot vector e of the least rank, and x + R there. The parties subtract R * [e].
"""

import math
from collections.abc import Awaitable, Callable

import numpy as np

from ppdm_net.arrays import IntArray, RingArray, get_segment_ids, get_segment_offsets, sum_segments
from ppdm_net.mpc.comparison import MAX_COMPARISON_BITS, find_positive_values
from ppdm_net.mpc.dealer import MaskedOperands, Operation
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.sharing import SharedArithmetic

_TARGET_PAIR_COUNT = 4000  # For one stage. Larger groups save rounds, and cost bytes.
_MIN_BINARY_CANDIDATE_COUNT = 1 << 14  # From here on, groups are pairs. Below it they may have at least four.
_MAX_GROUP_SIZE = 128

# Takes the earlier and the later candidate of each pair, and its segment. Returns shares of 1 where the later one wins.
type PairComparison = Callable[[RingArray, RingArray, IntArray], Awaitable[RingArray]]


def _divide_into_groups(segment_starts: IntArray, candidate_count: int) -> IntArray:
    """Return the groups' starts. Each segment gets the smallest groups that need no more stages than the longest."""
    lengths = np.diff(segment_starts, append=candidate_count)
    min_size = 4 if candidate_count < _MIN_BINARY_CANDIDATE_COUNT else 2
    max_size = min(max(min_size, 2 * _TARGET_PAIR_COUNT // candidate_count), _MAX_GROUP_SIZE)
    stage_count = max(1, math.ceil(math.log(lengths.max(), max_size) - 1e-9))
    sizes = np.ceil(lengths ** (1 / stage_count) - 1e-9).astype(np.int64)
    return np.flatnonzero(get_segment_offsets(lengths) % sizes.repeat(lengths) == 0)


async def _select_lowest_ranks(
    arithmetic: SharedArithmetic, ranks: RingArray, candidates: RingArray, group_starts: IntArray
) -> RingArray:
    permutation = arithmetic.randomness.next_permutation(len(ranks))
    order = permutation[np.argsort(get_segment_ids(group_starts, len(ranks))[permutation], kind="stable")]
    upload, mask = arithmetic.mask_share(Ring.INTEGERS, candidates.take(order, axis=1))
    operands = [arithmetic.rerandomize_share(Ring.INTEGERS, ranks.take(order)), upload]
    request = MaskedOperands(Operation.SELECT_MINIMA, Ring.INTEGERS, operands, segment_starts=group_starts)
    result = await arithmetic.request_shares(request, Ring.INTEGERS, (len(ranks) + len(mask) * len(group_starts),))
    is_winner, masked_winners = np.split(result, [len(ranks)])
    return Ring.INTEGERS.subtract_elements(
        masked_winners.reshape(len(mask), -1), sum_segments(mask * is_winner, group_starts)
    )


async def select_winners(
    arithmetic: SharedArithmetic,
    candidates: RingArray,
    segment_starts: IntArray,
    compare_pairs: PairComparison,
    result_fields: slice,
) -> RingArray:
    """`candidates` is field by candidate. Return the `result_fields` of each segment's winner."""
    while (candidate_count := candidates.shape[1]) > len(segment_starts):
        group_starts = _divide_into_groups(segment_starts, candidate_count)
        predecessor_counts = get_segment_offsets(np.diff(group_starts, append=candidate_count))
        later = np.arange(candidate_count).repeat(predecessor_counts)
        earlier = later - 1 - get_segment_offsets(predecessor_counts)
        segment_ids = get_segment_ids(segment_starts, candidate_count)[later]
        later_wins = await compare_pairs(candidates.take(earlier, axis=1), candidates.take(later, axis=1), segment_ids)
        ranks = arithmetic.share_constant(predecessor_counts.astype(np.uint8))
        np.add.at(ranks, earlier, later_wins.astype(np.uint8))
        np.subtract.at(ranks, later, later_wins.astype(np.uint8))
        if len(group_starts) == len(segment_starts):
            return await _select_lowest_ranks(arithmetic, ranks, candidates[result_fields], group_starts)
        candidates = await _select_lowest_ranks(arithmetic, ranks, candidates, group_starts)
        segment_starts = group_starts.searchsorted(segment_starts)
    return candidates[result_fields]


async def compute_argmax(arithmetic: SharedArithmetic, scores: RingArray) -> RingArray:
    """Return shares of the first index of each column's maximum.

    `scores` is candidate by column. Their differences must fit `MAX_COMPARISON_BITS`.
    """
    candidate_count, column_count = scores.shape
    indices = arithmetic.share_constant(np.tile(np.arange(candidate_count, dtype=np.uint64), (1, column_count)))

    async def compare_pairs(earlier: RingArray, later: RingArray, segment_ids: IntArray) -> RingArray:
        return await find_positive_values(arithmetic, later[0] - earlier[0], MAX_COMPARISON_BITS)

    starts = np.arange(0, scores.size, candidate_count)
    candidates = np.vstack([scores.T.ravel(), indices])
    return (await select_winners(arithmetic, candidates, starts, compare_pairs, slice(1, 2))).ravel()
