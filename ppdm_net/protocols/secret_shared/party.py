"""The party's side of scoring, for both partitions."""

from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import RingArray, find_segment_starts
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.protocols.secret_shared.arithmetic import SharedSplitArithmetic
from ppdm_net.protocols.secret_shared.messages import ResultShares, ScoringRequest
from ppdm_net.queries.splits.selection import SplitSelector
from ppdm_net.queries.splits.table_scoring import TableChunk


class SharedTables(NamedTuple):
    chunks: list[TableChunk]
    node_weights: RingArray  # By table.


async def score_tables(arithmetic: SharedArithmetic, request: ScoringRequest, tables: SharedTables) -> None:
    """Send the server the result. Only shareholders call it."""
    split_arithmetic = SharedSplitArithmetic(arithmetic, request.count_encoding, request.score_bits)
    selector = SplitSelector(split_arithmetic, request.rules, tables.chunks, tables.node_weights)
    if request.top_count:
        await arithmetic.party.server.send(ResultShares([], await selector.select_top_tables(request.top_count)))
        return
    assert request.counts_towards_mean is not None
    node_starts = find_segment_starts(request.tables.subset_indices)
    splits = await selector.select_splits(node_starts, request.counts_towards_mean)
    no_values = np.zeros(0, np.uint64)
    weights = np.concatenate([no_values, *(split.branch_weights.ravel() for split in splits)])
    cut_codes = np.concatenate([no_values, *(split.cut_codes for split in splits)])
    arrays = [weights.astype(request.count_encoding.dtype), cut_codes.astype(np.uint32)]
    await arithmetic.party.server.send(
        ResultShares(
            [arithmetic.rerandomize_share(Ring.INTEGERS, array) for array in arrays],
            [split.table_index for split in splits],
            [split.branch_indices for split in splits],
        )
    )
