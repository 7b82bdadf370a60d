"""The supports of a block of joint itemsets, as a product of masked matrices.

Input: at party j of the block, a 0/1 vector W_j over the rows for each of its parts. Output: the requested supports,
at the server. Leakage: the plan, to the block's parties. Every upload is uniform, given the supports.

Masks come from the group secret. The server holds V + M, where V is the product of the factors so far, and the
parties of those factors hold shares [V]. At first V = W_0.

1. Each party uploads W_j + N_j.
2. For each factor but the first and the last, the server shares (V + M)(W_j + N_j), element by element. The earlier
   parties subtract [V] N_j, and party j subtracts M (W_j + N_j). Each uploads its new share under a new mask.
3. For the last factor, the same three terms are matrix products, which sum over the rows. The parties upload the
   requested cells of theirs under masks that sum to zero, and the server subtracts them from its own.
"""

from collections.abc import Iterator

import numpy as np

from ppdm_net.arrays import Bitmap, IntArray, RingArray
from ppdm_net.crypto.prg import Keystream
from ppdm_net.mpc.context import Barrier, PartyContext, ServerContext
from ppdm_net.mpc.rings import Ring
from ppdm_net.protocols.permuted_count.messages import MaskedMatrix, ProductPlan, ProductRequest, get_support_dtype

_BATCH_CELL_COUNT = 1 << 21  # Vectors times rows. It also keeps the sums in `_multiply_limbs` below 2**53.
_LIMB_BITS = 16


def _split_rows(plan: ProductPlan, row_count: int) -> Iterator[range]:
    """Each batch starts at a word of a bitmap."""
    batch_size = 64 * max(1, _BATCH_CELL_COUNT // (64 * plan.vector_count))
    return (range(start, min(start + batch_size, row_count)) for start in range(0, row_count, batch_size))


def _multiply_limbs(first: RingArray, second: RingArray) -> RingArray:
    """numpy has no fast product of integer matrices, and for 16-bit limbs that of floats is exact."""
    first_limbs, second_limbs = (matrix.astype(np.uint16, copy=False).astype(np.float64) for matrix in (first, second))
    products: RingArray = (first_limbs @ second_limbs.T).astype(np.int64).astype(first.dtype)
    return products


def _compute_inner_products(first: RingArray, second: RingArray) -> RingArray:
    """Return `first @ second.T`, modulo 2**16 or 2**32."""
    products = _multiply_limbs(first, second)
    if first.dtype == np.uint32:
        cross_terms = _multiply_limbs(first >> _LIMB_BITS, second) + _multiply_limbs(first, second >> _LIMB_BITS)
        products += cross_terms << _LIMB_BITS
    return products


def _multiply_pairs(products: RingArray, factor: RingArray, pairs: IntArray) -> RingArray:
    result = products.take(pairs[:, 0], axis=0)
    result *= factor.take(pairs[:, 1], axis=0)
    return result


def _sample_matrix(keystream: Keystream, shape: tuple[int, ...], dtype: np.dtype[np.unsignedinteger]) -> RingArray:
    return Ring.INTEGERS.sample_elements(keystream, shape, dtype.type)


async def _compute_correction(
    party: PartyContext, request: ProductRequest, keystream: Keystream, vectors: RingArray, row_count: int
) -> RingArray:
    """Run steps 1 and 2 on one batch of rows, and return this party's term of step 3."""
    plan, own_index = request.plan, request.factor_index
    batch_size, dtype = vectors.shape[1], vectors.dtype
    factor_masks = [_sample_matrix(keystream, (size, batch_size), dtype) for size in plan.factor_sizes]
    masked_vectors = vectors + factor_masks[own_index]
    await party.server.send(MaskedMatrix.from_values(masked_vectors, row_count))
    share, product_mask = vectors, factor_masks[0]

    def get_operands(factor_index: int) -> tuple[RingArray, RingArray]:
        return (product_mask, masked_vectors) if factor_index == own_index else (share, factor_masks[factor_index])

    for factor_index, pairs in enumerate(plan.stages, 1):
        share_masks = _sample_matrix(keystream, (factor_index + 1, len(pairs), batch_size), dtype)
        if own_index <= factor_index:
            correction = _multiply_pairs(*get_operands(factor_index), pairs)
            if own_index == factor_index:
                dealt_share = (await party.server.receive(MaskedMatrix)).to_values(row_count)
            else:
                dealt_share = _sample_matrix(party.dealer_randomness.next_keystream(), correction.shape, dtype)
            share = dealt_share - correction
            await party.server.send(MaskedMatrix.from_values(share + share_masks[own_index], row_count))
        product_mask = share_masks.sum(axis=0, dtype=dtype)
    return _compute_inner_products(*get_operands(len(plan.factor_sizes) - 1))


async def provide_factor(party: PartyContext, request: ProductRequest, bitmaps: Bitmap, row_count: int) -> None:
    """`bitmaps` has the rows that contain each of the party's parts."""
    plan = request.plan
    dtype = get_support_dtype(row_count)
    keystream = party.indexed_randomness.next_keystream(request.stream_index)
    correction = np.zeros(plan.shape, dtype)
    for rows in _split_rows(plan, row_count):
        if rows.start:
            await party.server.receive(Barrier)  # Bounds the server's queue.
        packed_rows = np.ascontiguousarray(bitmaps).view(np.uint8)[:, rows.start // 8 :]
        vectors = np.unpackbits(packed_rows, axis=1, count=len(rows), bitorder="little").astype(dtype)
        correction += await _compute_correction(party, request, keystream, vectors, row_count)
    requested_cells = plan.select_requested_cells(correction)
    masks = _sample_matrix(keystream, (len(plan.factor_sizes), len(requested_cells)), dtype)
    zero_share = masks[request.factor_index] - masks[request.factor_index - 1]
    await party.server.send(MaskedMatrix.from_values(requested_cells + zero_share, row_count))


async def count_supports(
    server: ServerContext, plan: ProductPlan, party_indices: list[int], row_count: int
) -> IntArray:
    """Return the requested cells. The parties, in the order of their factors, have received their requests."""
    parties = [server.parties[index] for index in party_indices]
    dtype = get_support_dtype(row_count)

    async def gather_matrices(party_count: int) -> list[RingArray]:
        return [(await party.receive(MaskedMatrix)).to_values(row_count) for party in parties[:party_count]]

    totals = np.zeros(plan.shape, dtype)
    for rows in _split_rows(plan, row_count):
        masked_factors = await gather_matrices(len(parties))
        masked_products = masked_factors[0]
        for factor_index, pairs in enumerate(plan.stages, 1):
            last_share = _multiply_pairs(masked_products, masked_factors[factor_index], pairs)
            for party in parties[:factor_index]:
                keystream = server.get_dealer_randomness(party.peer_name).next_keystream()
                last_share -= _sample_matrix(keystream, last_share.shape, dtype)
            await parties[factor_index].send(MaskedMatrix.from_values(last_share, row_count))
            masked_products = Ring.INTEGERS.add_all(await gather_matrices(factor_index + 1))
        if rows.stop < row_count:
            for party in parties:
                await party.send(Barrier())
        totals += _compute_inner_products(masked_products, masked_factors[-1])
    corrections = Ring.INTEGERS.add_all(await gather_matrices(len(parties)))
    return (plan.select_requested_cells(totals) - corrections).astype(np.int64) % (1 << row_count.bit_length())
