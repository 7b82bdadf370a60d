"""Secure aggregation with pairwise masks (Bonawitz et al., 2017), without its recovery from dropouts.

Input: a vector x_i at each party i. Output: the sum of the x_i, either at the server or at the parties.
Leakage: the output and its length.

1. Party i sends x_i + sum over j > i of r_ij - sum over j < i of r_ji, where r_ij comes from the pair's keystream.
2. The server adds the uploads, and the masks cancel.
3. For an output at the parties, the first party also adds a mask R from the group secret. The server broadcasts the
   masked sum, and the parties subtract R.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ppdm_net.arrays import Bitmap, BoolArray, CountArray, IntArray, RingArray, get_min_dtype, pack_bits, unpack_bits
from ppdm_net.generators import run_generator_async
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.privacy.contribution import ClippedSum, JointDecision
from ppdm_net.serialization import Message


class MaskedVector(Message, frozen=True):
    values: RingArray


class MaskedBigInteger(Message, frozen=True):
    value: bytes  # Little-endian. Its length sets the modulus.


class UnmaskedVector(Message, frozen=True):
    """A party's input, for its own transcript. It is never sent."""

    values: RingArray


class ClippedCounts(MaskedVector, frozen=True):
    threshold: int


class ThresholdResults(Message, frozen=True):
    is_reached: Bitmap

    @classmethod
    def from_uploads(cls, uploads: Sequence[ClippedCounts]) -> ThresholdResults:
        return cls(pack_bits(add_masked_vectors(uploads) >= uploads[0].threshold))


async def compare_clipped_sums(party: PartyContext, counts: IntArray, max_count: int, threshold: int) -> BoolArray:
    """Return where the sum of min(count, `max_count`) over the parties reaches `threshold`.

    The server learns those sums in a secret order. The parties learn only the results.
    """
    order = party.shared_randomness.next_permutation(len(counts))
    dtype = get_min_dtype(max(threshold, max_count * len(party.party_names)))
    clipped_counts = np.minimum(counts, max_count).astype(dtype).take(order)
    await party.server.send(
        ClippedCounts(clipped_counts + party.pairwise_masks.read_array(len(counts), dtype.type), threshold)
    )
    is_reached = np.empty(len(counts), np.bool)
    is_reached[order] = unpack_bits((await party.server.receive(ThresholdResults)).is_reached, len(counts))
    return is_reached


async def send_masked_vector(party: PartyContext, values: RingArray, output_mask: RingArray | None = None) -> None:
    """Contribute `values` to a sum modulo the range of their dtype."""
    party.record_local_value(lambda: UnmaskedVector(values))
    masked_values = party.pairwise_masks.read_array(values.size, values.dtype.type).reshape(values.shape)
    masked_values += values
    if output_mask is not None and party.index == 0:
        masked_values += output_mask
    await party.server.send(MaskedVector(masked_values))


def add_masked_vectors(uploads: Sequence[MaskedVector]) -> RingArray:
    total: RingArray = reduce(np.add, (upload.values for upload in uploads))
    return total


async def aggregate_masked_vectors(server: ServerContext) -> RingArray:
    return add_masked_vectors(await server.gather(MaskedVector))


async def compute_secure_sum(
    party: PartyContext, counts: CountArray, dtype: type[np.unsignedinteger] = np.uint32
) -> IntArray:
    """Return the element-wise sum of `counts` over all parties, modulo `dtype`. The server does not learn it."""
    output_mask = party.shared_randomness.next_keystream().read_array(counts.size, dtype).reshape(counts.shape)
    await send_masked_vector(party, counts.astype(dtype), output_mask)
    response = await party.server.receive(MaskedVector)
    totals: IntArray = (response.values - output_mask).astype(np.int64)
    return totals


async def relay_secure_sum(server: ServerContext) -> None:
    await server.broadcast(MaskedVector(await aggregate_masked_vectors(server)))


def _reduce_modulo(value: int, byte_count: int) -> bytes:
    return (value & ((1 << 8 * byte_count) - 1)).to_bytes(byte_count, "little")


def add_big_integers(values: Sequence[bytes]) -> bytes:
    return _reduce_modulo(sum(int.from_bytes(value, "little") for value in values), len(values[0]))


async def compute_secure_bigint_sum(party: PartyContext, value: bytes) -> bytes:
    """As `compute_secure_sum`, for one little-endian integer modulo 256**len(value)."""
    byte_count = len(value)
    output_mask = party.shared_randomness.next_keystream().read_integer(byte_count)
    masked_value = int.from_bytes(value, "little") + party.pairwise_masks.read_integer(byte_count)
    if party.index == 0:
        masked_value += output_mask
    await party.server.send(MaskedBigInteger(_reduce_modulo(masked_value, byte_count)))
    response = await party.server.receive(MaskedBigInteger)
    return _reduce_modulo(int.from_bytes(response.value, "little") - output_mask, byte_count)


async def decide_jointly[Result](party: PartyContext, decision: JointDecision[Result]) -> Result:
    async def compare_sums(request: ClippedSum) -> BoolArray:
        is_reached = await compare_clipped_sums(party, request.counts.ravel(), request.max_count, request.threshold)
        return is_reached.reshape(request.counts.shape)

    return await run_generator_async(decision, compare_sums)
