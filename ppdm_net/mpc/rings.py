"""The rings in which values are additively shared."""

import math
from collections.abc import Iterable
from enum import StrEnum
from functools import reduce

import numpy as np

from ppdm_net.arrays import RingArray
from ppdm_net.crypto.prg import Keystream

FIELD_MODULUS = 67  # A prime above every entry of a comparison vector, which is at most 64.


class Ring(StrEnum):
    INTEGERS = "integers"  # Modulo 2**64, as uint64.
    BITS = "bits"  # Eight independent elements of GF(2) in each uint8.
    FIELD = "field"  # Modulo `FIELD_MODULUS`, as uint8.

    @property
    def dtype(self) -> type[np.unsignedinteger]:
        return np.uint64 if self is Ring.INTEGERS else np.uint8

    def add_elements(self, first: RingArray, second: RingArray) -> RingArray:
        total: RingArray = first ^ second if self is Ring.BITS else first + second
        if self is Ring.FIELD:  # Below the modulus, the subtraction wraps around to a larger value.
            return np.minimum(total, total - np.uint8(FIELD_MODULUS), out=total)
        return total

    def subtract_elements(self, first: RingArray, second: RingArray) -> RingArray:
        if self is Ring.INTEGERS:
            difference: RingArray = first - second
            return difference
        return self.add_elements(first, second if self is Ring.BITS else np.uint8(FIELD_MODULUS) - second)

    def add_all(self, summands: Iterable[RingArray]) -> RingArray:
        return reduce(self.add_elements, summands)

    def sample_elements(
        self, keystream: Keystream, shape: tuple[int, ...], dtype: type[np.unsignedinteger] | None = None
    ) -> RingArray:
        """A narrower `dtype` gives integers modulo its range."""
        count = math.prod(shape)
        if self is Ring.FIELD:
            return keystream.read_residues(count, FIELD_MODULUS).reshape(shape)
        return keystream.read_array(count, dtype or self.dtype).reshape(shape)
