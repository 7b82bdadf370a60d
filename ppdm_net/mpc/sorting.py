"""Oblivious sorting, by a shuffle and then quicksort with opened comparisons (Hamada et al., 2012).

Input: shares of rows, each with a segment and a key. Output: shares of the rows, sorted by both.
Leakage: the shareholders learn each segment's length. The keys are made distinct before the shuffle, so the results
of the comparisons describe a random permutation.
"""

import numpy as np

from ppdm_net.arrays import IntArray, RingArray, find_segment_starts, get_segment_ids
from ppdm_net.mpc.comparison import open_comparison
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.mpc.shuffle import shuffle_shares


async def sort_shares(
    arithmetic: SharedArithmetic, segment_ids: RingArray, keys: RingArray, payloads: RingArray, max_key: int
) -> tuple[IntArray, RingArray]:
    """Return the sorted `segment_ids`, and shares of field by row `payloads` in that order."""
    row_count = len(keys)
    distinct_keys = keys * np.uint64(row_count) + arithmetic.share_constant(np.arange(row_count, dtype=np.uint64))
    shuffled = await shuffle_shares(arithmetic, np.vstack([segment_ids, distinct_keys, payloads]))
    opened_ids = (await arithmetic.open_to_shareholders(Ring.INTEGERS, shuffled[0].astype(np.uint32))).astype(np.int64)
    order = np.argsort(opened_ids, kind="stable")
    range_ids: IntArray = opened_ids[order]
    bit_count = ((max_key + 1) * row_count).bit_length() + 1
    while len(starts := find_segment_starts(range_ids)) < row_count:
        pivots = starts[get_segment_ids(starts, row_count)]
        others = np.flatnonzero(pivots != np.arange(row_count))
        differences = shuffled[1, order[others]] - shuffled[1, order[pivots[others]]]
        is_greater = await open_comparison(arithmetic, differences, bit_count, arithmetic.shareholder_count)
        range_ids = 3 * pivots
        range_ids[others] += np.where(is_greater, 1, -1)
        partition = np.argsort(range_ids, kind="stable")
        order, range_ids = order[partition], range_ids[partition]
    return opened_ids[order], shuffled[2:].take(order, axis=1)
