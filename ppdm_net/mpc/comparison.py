"""Secure comparison, by the private compare of SecureNN (Wagh, Gupta and Chandran, 2019).

Input: shares of x, with -2**(b - 1) <= x < 2**(b - 1). Output: [x >= 0], or that bit itself at every party.
Leakage: the number of comparisons and b.

1. The shareholders upload a = x + 2**(b - 1) + R. The server shares the low b - 1 bits of a modulo 67.
   The result is the XOR of the top bits of a and R, and of whether the low bits of a are less than those of R.
2. With a fresh secret sign s, they form c_i = s * (a_i - r_i) + 1 + (the number of higher bits that differ). An
   appended lowest bit, 1 for a and 0 for R, rules out equality. c has a zero exactly if s * (a - R) < 0.
3. They multiply each c_i by a random nonzero factor, rotate the vector by a random offset, and upload it.
4. The server shares whether it has a zero, XOR the top bit of a. The parties XOR the sign and the top bit of R.

Leaving out the lowest j bits of a and R saves bytes. The result is then that for a number within 2**j of x.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ppdm_net.arrays import BoolArray, RingArray, reduce_modulo
from ppdm_net.crypto.prg import Keystream
from ppdm_net.mpc.dealer import MaskedOperands, Operation, decompose_bits
from ppdm_net.mpc.rings import FIELD_MODULUS, Ring
from ppdm_net.mpc.sharing import SharedArithmetic

MAX_COMPARISON_BITS = 62
_BATCH_SIZE = 1 << 15


def _generate_signs(keystream: Keystream, count: int) -> RingArray:
    return keystream.read_array(count, np.uint8) & np.uint8(1)


def _blind_vectors(keystream: Keystream, vectors: RingArray) -> RingArray:
    """A column has at most one zero, and the factors make its other entries uniform. So a rotation hides its order."""
    length, count = vectors.shape
    factors = keystream.read_residues(vectors.size, FIELD_MODULUS - 1).reshape(vectors.shape) + np.uint16(1)
    blinded = reduce_modulo(vectors * factors, FIELD_MODULUS).astype(np.uint8).T
    rotations = sliding_window_view(np.hstack([blinded, blinded]), length, axis=1)
    return np.ascontiguousarray(rotations[np.arange(count), keystream.read_residues(count, length)].T)


async def _prepare_zero_test(
    arithmetic: SharedArithmetic, share: RingArray, bit_count: int, ignored_bit_count: int = 0
) -> tuple[RingArray, RingArray]:
    """Return the upload of step 3, and the bits that the parties XOR in step 4."""
    offset = arithmetic.share_constant(np.full(len(share), 1 << bit_count - 1, np.uint64))
    upload, mask = arithmetic.mask_share(Ring.INTEGERS, share + offset)
    request = MaskedOperands(
        Operation.DECOMPOSE_BITS, Ring.INTEGERS, [upload], bit_count, result_bit_count=bit_count - ignored_bit_count
    )
    mask >>= np.uint64(ignored_bit_count)
    bit_count -= ignored_bit_count
    low_bits = await arithmetic.request_shares(request, Ring.FIELD, (bit_count - 1, len(share)))
    one = np.int16(arithmetic.party.index == 0)
    mask_bits = decompose_bits(mask, bit_count).astype(np.int16)
    a_bits = np.vstack([np.full(len(share), one), low_bits.astype(np.int16)])
    r_bits = np.vstack([np.zeros(len(share), np.int16), mask_bits[:-1]])
    keystream = arithmetic.randomness.next_keystream()
    is_flipped = _generate_signs(keystream, len(share))
    vectors = (1 - 2 * is_flipped.astype(np.int16)) * (a_bits - one * r_bits) + one
    differing_bits = a_bits * (1 - 2 * r_bits) + one * r_bits
    for index in range(bit_count - 1, 0, -1):  # Faster than `cumsum` along the first axis.
        vectors[index - 1] += differing_bits[index]
        differing_bits[index - 1] += differing_bits[index]
    blinded = _blind_vectors(keystream, reduce_modulo(vectors, FIELD_MODULUS).astype(np.uint16))
    return arithmetic.rerandomize_share(Ring.FIELD, blinded), is_flipped ^ mask_bits[-1].astype(np.uint8)


def _split_batches(share: RingArray) -> list[RingArray]:
    return np.split(share.ravel(), range(_BATCH_SIZE, share.size, _BATCH_SIZE))


async def compare_with_zero(
    arithmetic: SharedArithmetic, share: RingArray, bit_count: int, ignored_bit_count: int = 0
) -> RingArray:
    """Return integer shares of x >= 0."""
    results = []
    for batch in _split_batches(share):
        upload, flips = await _prepare_zero_test(arithmetic, batch, bit_count, ignored_bit_count)
        bits = await arithmetic.request_shares(
            MaskedOperands(Operation.TEST_ZERO, Ring.FIELD, [upload]), Ring.INTEGERS, batch.shape
        )
        results.append(np.where(flips, arithmetic.share_constant(np.ones_like(bits)) - bits, bits))
    return np.concatenate(results).reshape(share.shape)


async def find_positive_values(arithmetic: SharedArithmetic, share: RingArray, bit_count: int) -> RingArray:
    """Return integer shares of x > 0."""
    return await compare_with_zero(arithmetic, share - arithmetic.share_constant(np.ones_like(share)), bit_count)


async def open_comparison(
    arithmetic: SharedArithmetic, share: RingArray, bit_count: int, receiver_count: int
) -> BoolArray:
    """Return x >= 0 at the first `receiver_count` parties. It takes no more rounds than `compare_with_zero`."""
    receiver_indices = list(range(receiver_count))
    results = []
    for batch in _split_batches(share):
        upload, flips = await _prepare_zero_test(arithmetic, batch, bit_count)
        bits = await arithmetic.request_values(
            MaskedOperands(Operation.TEST_ZERO, Ring.FIELD, [upload], receiver_indices=receiver_indices)
        )
        assert bits is not None
        results.append(bits != flips)
    return np.concatenate(results).reshape(share.shape)


async def clip_shares(arithmetic: SharedArithmetic, share: RingArray, max_value: int, bit_count: int) -> RingArray:
    """Return shares of min(max(x, 0), `max_value`)."""
    differences = np.stack([share, share - arithmetic.share_constant(np.full_like(share, max_value))])
    is_positive = await compare_with_zero(arithmetic, differences, bit_count)
    positive_parts = await arithmetic.multiply_elements(Ring.INTEGERS, is_positive, differences)
    return Ring.INTEGERS.subtract_elements(*positive_parts)


async def truncate_exactly(arithmetic: SharedArithmetic, share: RingArray, bit_count: int) -> RingArray:
    """Return [x >> bit_count], for 0 <= x < 2**63."""
    quotients = await arithmetic.truncate_bits(share, bit_count)
    is_too_large = await find_positive_values(arithmetic, (quotients << np.uint64(bit_count)) - share, bit_count + 2)
    return Ring.INTEGERS.subtract_elements(quotients, is_too_large)
