"""Secure sums and argmax with noise that no one role knows.

Input: a vector at each party. Output: at every party, the noisy sum, or only where each segment of it is largest.
Leakage: the output, and to the server the lengths and the noise's scale. A role that learns the output and subtracts
its own draw is left with the other, which suffices for the stated guarantee.

1. The last party adds one draw to its vector, and all upload under pairwise masks and an output mask.
2. The server adds a second draw. It returns the sum, or else shares it.
3. For an argmax, the shareholders run `mpc.tournament` on the shares, and open the winners' offsets.
"""

import math
from typing import override

import numpy as np

from ppdm_net.arrays import IntArray, RingArray, get_segment_offsets
from ppdm_net.mpc.comparison import find_positive_values
from ppdm_net.mpc.context import PartyContext
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.set_union import compute_set_union
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.mpc.tournament import select_winners
from ppdm_net.privacy.noise_spec import NoiseSpec
from ppdm_net.privacy.private_oracle import NoiseChannel
lazy from ppdm_net.privacy.mechanisms import draw_noise

_MAX_NOISE_SCALES = 200  # Two Laplace draws exceed that with a probability below 1e-40.


class SecureNoiseChannel(NoiseChannel):
    def __init__(self, party: PartyContext) -> None:
        self._party = party
        self._arithmetic = SharedArithmetic(party)

    def _add_own_draw(self, values: IntArray, noise: NoiseSpec) -> RingArray:
        """The server draws as soon as it has the first party's upload, so both draw at the same time."""
        if self._party.name == self._party.party_names[-1]:
            values = values + draw_noise(noise, values.size).reshape(values.shape)
        return values.astype(np.uint64)

    @override
    async def open_noisy_sum(self, values: IntArray, noise: NoiseSpec) -> IntArray:
        return await self._arithmetic.open_to_all(self._add_own_draw(values, noise), noise)

    @override
    async def open_noisy_argmax(self, scores: IntArray, starts: IntArray, max_score: int, noise: NoiseSpec) -> IntArray:
        arithmetic = self._arithmetic
        shares = await arithmetic.share_sum(Ring.INTEGERS, self._add_own_draw(scores, noise), noise)
        bit_count = (max_score + math.ceil(_MAX_NOISE_SCALES * noise.scale)).bit_length() + 2

        async def compare_pairs(earlier: RingArray, later: RingArray, segment_ids: IntArray) -> RingArray:
            return await find_positive_values(arithmetic, later[0] - earlier[0], bit_count)

        offsets = arithmetic.share_constant(get_segment_offsets(np.diff(starts, append=len(scores))).astype(np.uint64))
        winners = await select_winners(arithmetic, np.vstack([shares, offsets]), starts, compare_pairs, slice(1, 2))
        return await arithmetic.open_to_all(winners.ravel())

    @override
    async def merge_sets(self, sets: list[list[str]]) -> list[list[str]]:
        unions = await compute_set_union(self._party, [[element.encode() for element in elements] for elements in sets])
        return [[element.decode() for element in union] for union in unions]
