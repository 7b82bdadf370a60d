"""Additive secret sharing among the parties, with the server as the dealer, as in CrypTen's trusted-third-party mode.

A value [x] is the sum of the first three parties' shares. The others may run the same calls, and hold zeros.
Leakage: the shapes of the operands.

1. To multiply, the shareholders upload x + R1 and y + R2, with fresh masks from the group secret.
2. The server shares the product of the two sums.
3. The shareholders subtract R1 * [y] + [x] * R2 + R1 * R2.
"""

from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from functools import partial

import numpy as np

from ppdm_net.arrays import IntArray, RingArray
from ppdm_net.crypto.prg import KeystreamSequence
from ppdm_net.generators import run_coroutines_in_lockstep, suspend_coroutine
from ppdm_net.mpc.context import PartyContext
from ppdm_net.mpc.dealer import (
    MAX_SHAREHOLDERS,
    DealerRequests,
    DealerResults,
    MaskedOperands,
    Operation,
    multiply_elements,
    multiply_matrices,
)
from ppdm_net.mpc.rings import Ring
from ppdm_net.privacy.noise_spec import NoiseSpec
from ppdm_net.queries.count_functions import CountFunction


class SharedArithmetic:
    """One party's operations on its shares. Addition, and multiplication by a public value, need no call."""

    def __init__(self, party: PartyContext) -> None:
        self.party = party
        self.shareholder_count = min(MAX_SHAREHOLDERS, len(party.party_names))
        self.is_shareholder = party.index < self.shareholder_count
        # A sequence of its own lets the other parties skip the shareholders' calls.
        self.randomness = KeystreamSequence(party.shared_randomness.next_key())
        self._lockstep_depth = 0
        self._requests: list[MaskedOperands] = []
        self._expects_results = False
        self._results: deque[RingArray] = deque()

    def share_constant(self, values: RingArray) -> RingArray:
        """Return a share of values that every party knows."""
        return values if self.party.index == 0 else np.zeros_like(values)

    def mask_share(self, ring: Ring, share: RingArray) -> tuple[RingArray, RingArray]:
        """Return the share plus this party's own pad, and the sum of all shareholders' pads."""
        keystream = self.randomness.next_keystream()
        pads = [ring.sample_elements(keystream, share.shape, share.dtype.type) for _ in range(self.shareholder_count)]
        return ring.add_elements(share, pads[self.party.index]) if self.is_shareholder else share, ring.add_all(pads)

    def rerandomize_share(self, ring: Ring, share: RingArray) -> RingArray:
        """Return a fresh share of the same values, for an upload whose sum the server may see."""
        masked_share, total_pad = self.mask_share(ring, share)
        return ring.subtract_elements(masked_share, total_pad) if self.party.index == 0 else masked_share

    async def run_concurrently[Result](self, *coroutines: Coroutine[object, None, Result]) -> list[Result]:
        """Run calls of this object in the same rounds. None may involve the parties that hold no shares."""

        async def complete_round() -> None:
            self._lockstep_depth -= 1
            await self._complete_round()
            self._lockstep_depth += 1

        self._lockstep_depth += 1
        results = await run_coroutines_in_lockstep(coroutines, complete_round)
        self._lockstep_depth -= 1
        return results

    async def _complete_round(self) -> None:
        if self._lockstep_depth:
            await suspend_coroutine()
            return
        if self._requests:
            await self.party.server.send(DealerRequests(self._requests))
        if self._expects_results:
            self._results += (await self.party.server.receive(DealerResults)).arrays
        self._requests, self._expects_results = [], False

    async def _request_result(self, request: MaskedOperands | None, *, is_receiver: bool) -> RingArray | None:
        if request and (self.is_shareholder or request.operation is Operation.RESHARE):
            self._requests.append(request)
        self._expects_results |= is_receiver
        await self._complete_round()
        return self._results.popleft() if is_receiver else None

    async def request_shares(
        self,
        request: MaskedOperands | None,
        ring: Ring,
        shape: tuple[int, ...],
        dtype: type[np.unsignedinteger] | None = None,
    ) -> RingArray:
        """Return this party's share of the dealer's result, which is in `ring` and has `shape`.

        Without `request`, the result is one that the server sends of its own accord.
        """
        share = await self._request_result(request, is_receiver=self.party.index == 0)
        if share is not None:
            return share
        if self.is_shareholder:
            return ring.sample_elements(self.party.dealer_randomness.next_keystream(), shape, dtype)
        return np.zeros(shape, ring.dtype)

    async def request_values(self, request: MaskedOperands) -> RingArray | None:
        """Return the dealer's result at the request's receivers."""
        return await self._request_result(request, is_receiver=self.party.index in (request.receiver_indices or ()))

    async def open_to_shareholders(self, ring: Ring, share: RingArray) -> RingArray:
        """Only shareholders call it."""
        upload, mask = self.mask_share(ring, share)
        masked_values = await self.request_values(
            MaskedOperands(Operation.OPEN, ring, [upload], receiver_indices=list(range(self.shareholder_count)))
        )
        assert masked_values is not None
        return ring.subtract_elements(masked_values, mask)

    def _mask_summand(self, ring: Ring, summand: RingArray) -> tuple[RingArray, RingArray]:
        """Like `mask_share`, for a summand that any party may have. Pairwise masks hide each upload."""
        output_mask = ring.sample_elements(self.party.shared_randomness.next_keystream(), summand.shape)
        added, subtracted = self.party.pairwise_masks.get_keystreams()
        upload = ring.add_all(
            [
                summand,
                self.share_constant(output_mask),
                *(ring.sample_elements(keystream, summand.shape) for keystream in added),
            ]
        )
        for keystream in subtracted:
            upload = ring.subtract_elements(upload, ring.sample_elements(keystream, summand.shape))
        return upload, output_mask

    async def share_sum(self, ring: Ring, summand: RingArray, noise: NoiseSpec | None = None) -> RingArray:
        """Return a share of the sum of all parties' summands, and of the server's draw of `noise`."""
        if self.shareholder_count == len(self.party.party_names) and not noise:
            return summand
        upload, mask = self._mask_summand(ring, summand)
        request = MaskedOperands(Operation.RESHARE, ring, [upload], noise=noise)
        share = await self.request_shares(request, ring, summand.shape)
        return ring.subtract_elements(share, self.share_constant(mask))

    async def open_values(
        self, ring: Ring, share: RingArray, receiver_indices: Sequence[int], noise: NoiseSpec | None = None
    ) -> RingArray | None:
        """Return the shared values at the receivers, and None at the other parties."""
        upload, mask = self._mask_summand(ring, share)
        masked_values = await self.request_values(
            MaskedOperands(Operation.RESHARE, ring, [upload], receiver_indices=list(receiver_indices), noise=noise)
        )
        return None if masked_values is None else ring.subtract_elements(masked_values, mask)

    async def open_to_all(self, share: RingArray, noise: NoiseSpec | None = None) -> IntArray:
        """Return signed integers at every party."""
        values = await self.open_values(Ring.INTEGERS, share, range(len(self.party.party_names)), noise)
        assert values is not None
        return values.astype(np.int64)

    async def _apply_bilinear_map(
        self,
        operation: Operation,
        apply_map: Callable[[RingArray, RingArray], RingArray],
        ring: Ring,
        first: RingArray,
        second: RingArray,
    ) -> RingArray:
        first_upload, first_mask = self.mask_share(ring, first)
        second_upload, second_mask = self.mask_share(ring, second)
        masked_second = ring.add_elements(second, second_mask) if self.party.index == 0 else second
        correction = ring.add_elements(apply_map(first_mask, masked_second), apply_map(first, second_mask))
        request = MaskedOperands(operation, ring, [first_upload, second_upload])
        product = await self.request_shares(request, ring, correction.shape, correction.dtype.type)
        return ring.subtract_elements(product, correction)

    async def multiply_elements(self, ring: Ring, first: RingArray, second: RingArray) -> RingArray:
        """The operands are broadcast against each other."""
        return await self._apply_bilinear_map(Operation.MULTIPLY, partial(multiply_elements, ring), ring, first, second)

    async def multiply_matrices(self, ring: Ring, first: RingArray, second: RingArray) -> RingArray:
        return await self._apply_bilinear_map(
            Operation.MULTIPLY_MATRICES, partial(multiply_matrices, ring), ring, first, second
        )

    async def truncate_bits(self, share: RingArray, bit_count: int) -> RingArray:
        """Return [x >> bit_count] or one more, for 0 <= x < 2**63.

        The sum x + R wraps around exactly if R has its highest bit and the sum does not.
        """
        upload, mask = self.mask_share(Ring.INTEGERS, share)
        request = MaskedOperands(Operation.SPLIT_WORD, Ring.INTEGERS, [upload], bit_count)
        high_bits, top_bit = await self.request_shares(request, Ring.INTEGERS, (2, *share.shape))
        has_wrapped = (mask >> np.uint64(63)) * (self.share_constant(np.ones_like(mask)) - top_bit)
        result: RingArray = high_bits - self.share_constant(mask >> np.uint64(bit_count))
        return Ring.INTEGERS.add_elements(result, has_wrapped << np.uint64(64 - bit_count))

    async def widen_shares(self, share: RingArray) -> RingArray:
        """Return 64-bit shares of integers below half of the range of the dtype. The truncation is exact for them."""
        shift = 64 - 8 * share.itemsize
        return await self.truncate_bits(share.astype(np.uint64) << np.uint64(shift), shift)

    async def apply_function(
        self, function: CountFunction, share: RingArray, fractional_bits: int, result_bit_count: int
    ) -> RingArray:
        """Return shares of the function's values. The server learns the multiset of the vector's elements."""
        order = self.randomness.next_permutation(len(share))
        request = MaskedOperands(
            Operation.APPLY_FUNCTION,
            Ring.INTEGERS,
            [self.rerandomize_share(Ring.INTEGERS, share.take(order))],
            fractional_bits,
            function=function,
            result_bit_count=result_bit_count,
        )
        values = np.empty(len(share), np.uint64)
        values[order] = await self.request_shares(request, Ring.INTEGERS, share.shape)
        return values

    async def encode_one_hot(self, ring: Ring, indices: RingArray, size: int) -> RingArray:
        """Return integer shares of index by element. Over bits, `indices` is uint16 with one XOR-shared index each."""
        bit_count = (size - 1).bit_length()
        upload, mask = self.mask_share(ring, indices.view(np.uint8) if ring is Ring.BITS else indices)
        request = MaskedOperands(Operation.ENCODE_ONE_HOT, ring, [upload.view(indices.dtype)], bit_count)
        vectors = await self.request_shares(request, Ring.INTEGERS, (1 << bit_count, len(indices)))
        masked_indices = ring.add_elements(np.arange(size, dtype=indices.dtype)[:, None], mask.view(indices.dtype))
        return np.take_along_axis(vectors, masked_indices.astype(np.int64) % (1 << bit_count), axis=0)
