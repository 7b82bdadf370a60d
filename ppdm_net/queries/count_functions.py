"""The non-linear functions of one count that split scoring needs. As messages, a dealer can apply them."""

import math

import numpy as np

from ppdm_net.arrays import FloatArray
from ppdm_net.queries.types import TOLERANCE
from ppdm_net.serialization import Message


class XLogX(Message, frozen=True):
    def evaluate_counts(self, counts: FloatArray) -> FloatArray:
        logarithms: FloatArray = np.log2(np.where(counts < TOLERANCE, 1.0, counts))
        return counts * logarithms


class Logarithm(Message, frozen=True):
    """Of a number of cuts, to base 2. It is 0 below 1."""

    def evaluate_counts(self, counts: FloatArray) -> FloatArray:
        logarithms: FloatArray = np.log2(np.maximum(counts, 1))
        return logarithms


class ClippedMultiple(Message, frozen=True):
    factor: float
    minimum: float = 0.0
    maximum: float = math.inf

    def evaluate_counts(self, counts: FloatArray) -> FloatArray:
        return np.clip(self.factor * counts, self.minimum, self.maximum)


class ExceedsThreshold(Message, frozen=True):
    """The only one whose result is an integer, 0 or 1, and not a score."""

    threshold: float

    def evaluate_counts(self, counts: FloatArray) -> FloatArray:
        return (counts > self.threshold).astype(np.float64)


type CountFunction = XLogX | Logarithm | ClippedMultiple | ExceedsThreshold
