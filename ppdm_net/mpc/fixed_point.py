"""Encodings of signed and fractional numbers as ring elements, in which they can be summed under masks."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ppdm_net.arrays import CountArray, FloatArray, RingArray, get_min_dtype
from ppdm_net.serialization import Message

_HEADROOM_BITS = 9  # For the sign offset, and for a sum over up to 256 parties.


def encode_fixed_point(values: FloatArray, fractional_bits: int) -> RingArray:
    """Return round(values * 2**fractional_bits) modulo 2**64."""
    return np.rint(np.ldexp(values, fractional_bits)).astype(np.int64).view(np.uint64)


def decode_fixed_point(ring_elements: RingArray, fractional_bits: int) -> FloatArray:
    """Only elements of 64 bits are signed."""
    return np.ldexp(ring_elements.astype(np.int64).astype(np.float64), -fractional_bits)


class CountEncoding(Message, frozen=True):
    """Counts in the narrowest ring that holds them, or in 64-bit fixed point if rows have fractional weights."""

    byte_width: int
    fractional_bits: int = 0

    @classmethod
    def from_max_count(cls, max_count: int, *, is_fractional: bool = False) -> Self:
        return cls(8, 62 - max_count.bit_length()) if is_fractional else cls(get_min_dtype(max_count).itemsize)

    @property
    def dtype(self) -> type[np.unsignedinteger]:
        dtype: type[np.unsignedinteger] = np.dtype(f"u{self.byte_width}").type
        return dtype

    def encode_counts(self, counts: CountArray) -> RingArray:
        if self.fractional_bits:
            return encode_fixed_point(counts.astype(np.float64, copy=False), self.fractional_bits)
        return counts.astype(self.dtype)

    def decode_counts(self, ring_elements: RingArray) -> FloatArray:
        return decode_fixed_point(ring_elements.astype(self.dtype, copy=False), self.fractional_bits)


def get_packed_size(magnitude_bits: int) -> int:
    return (magnitude_bits + _HEADROOM_BITS + 7) // 8


def pack_integers(values: Sequence[int], magnitude_bits: int) -> bytes:
    """Concatenate signed integers below 2**magnitude_bits, each offset by that bound so that no sum borrows."""
    size = get_packed_size(magnitude_bits)
    return b"".join((value + (1 << magnitude_bits)).to_bytes(size, "little") for value in values)


def unpack_integer_sums(data: bytes, magnitude_bits: int, summand_count: int) -> list[int]:
    """Return the integers in the sum of `summand_count` results of `pack_integers`."""
    size = get_packed_size(magnitude_bits)
    total_offset = summand_count << magnitude_bits
    return [int.from_bytes(data[start : start + size], "little") - total_offset for start in range(0, len(data), size)]
