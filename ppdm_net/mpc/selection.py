"""Oblivious selection: the product of one input from each party, and the payload of the first true bit.

Inputs and outputs are shares. Leakage: the shapes. Bits are packed along the last axis.
"""

import numpy as np

from ppdm_net.arrays import RingArray
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.sharing import SharedArithmetic


async def multiply_inputs(
    arithmetic: SharedArithmetic, ring: Ring, local_input: RingArray, fractional_bits: int = 0
) -> RingArray:
    """Return shares of the element-wise product of all parties' inputs. Over bits, that is their AND."""
    party = arithmetic.party

    async def share_input(owner_index: int) -> RingArray:
        return await arithmetic.share_sum(
            ring, local_input if party.index == owner_index else np.zeros_like(local_input)
        )

    product = await share_input(0)
    for owner_index in range(1, len(party.party_names)):
        product = await arithmetic.multiply_elements(ring, product, await share_input(owner_index))
        if fractional_bits:
            product = await arithmetic.truncate_bits(product, fractional_bits)
    return product


async def select_only_match(arithmetic: SharedArithmetic, matches: RingArray, payloads: RingArray) -> RingArray:
    """Return payload bit by column. `matches` is candidate by column, with one true bit in each column.

    `payloads` is payload bit by candidate, in the lowest bit of each element.
    """
    return await arithmetic.multiply_matrices(Ring.BITS, payloads, matches)


async def select_first_match(arithmetic: SharedArithmetic, matches: RingArray, payloads: RingArray) -> RingArray:
    """Like `select_only_match`, by a tournament. The last candidate must match every column."""
    packed_payloads = np.broadcast_to(
        ((payloads.T & 1) * np.uint8(255))[..., None], (*payloads.T.shape, matches.shape[1])
    )
    candidates: RingArray = np.concatenate([matches[:, None], packed_payloads], axis=1)
    while len(candidates) > 1:
        paired_count = len(candidates) // 2 * 2
        earlier, later = candidates[0:paired_count:2], candidates[1:paired_count:2]
        winners = later ^ await arithmetic.multiply_elements(Ring.BITS, earlier[:, :1], earlier ^ later)
        candidates = np.concatenate([winners, candidates[paired_count:]])
    selected: RingArray = candidates[0, 1:]
    return selected
