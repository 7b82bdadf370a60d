"""The operations on secret values that split scoring needs, and their implementation on floats.

A value is a count, a score or an integer. Values of one kind are added and subtracted as numpy arrays.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from ppdm_net.arrays import FloatArray, IntArray, find_segment_starts, get_segment_ids
from ppdm_net.queries.count_functions import CountFunction
from ppdm_net.queries.types import TOLERANCE

type Values = NDArray[Any]  # Floats, or one party's shares.


class SplitArithmetic(ABC):
    """Each `bound` is a public limit on the magnitude of the scores or integers."""

    @abstractmethod
    def create_integers(self, integers: IntArray) -> Values:
        """Return public integers as values."""

    @abstractmethod
    def scale_integers(self, integers: Values, factor: float) -> Values:
        """Return the scores `integers` * `factor`."""

    @abstractmethod
    async def run_concurrently[Result](self, *coroutines: Coroutine[object, None, Result]) -> list[Result]: ...

    @abstractmethod
    async def evaluate_function(self, function: CountFunction, *counts: Values) -> list[Values]:
        """The arguments of `Logarithm` are integers."""

    @abstractmethod
    async def multiply_values(self, integers: Values, values: Values) -> Values: ...

    @abstractmethod
    async def find_positive_scores(self, scores: Values, bound: float) -> Values:
        """Return 1 for each positive score, and 0 for the others."""

    @abstractmethod
    async def find_positive_integers(self, integers: Values, bound: int) -> Values: ...

    @abstractmethod
    async def select_maxima(
        self, candidates: Values, segment_starts: IntArray, tolerances: Values, bound: float
    ) -> Values:
        """Return the best column of `candidates` in each segment. The first row has the scores.

        A later score wins only if it is greater by more than the segment's tolerance.
        """

    @abstractmethod
    async def divide_scores(self, numerators: Values, denominators: Values, bound: float) -> Values:
        """Return ratios for `select_max_ratios`. They are defined for 0 <= numerator <= denominator."""

    @abstractmethod
    async def select_max_ratios(
        self, ratios: Values, is_eligible: Values, payloads: Values, segment_starts: IntArray
    ) -> Values:
        """Return the payload at each segment's best ratio, with `TOLERANCE`. One that is not eligible counts as 0."""

    @abstractmethod
    async def open_integers(self, integers: Values) -> IntArray: ...


def _find_segment_argmax(scores: FloatArray, segment_starts: IntArray, tolerances: FloatArray) -> IntArray:
    """Return the result of a scan in which a score replaces the best so far if it is greater by over the tolerance."""
    segment_ids = get_segment_ids(segment_starts, len(scores))
    maxima: FloatArray = np.maximum.reduceat(scores, segment_starts)
    contenders = np.flatnonzero(scores >= (maxima - 2 * tolerances)[segment_ids])
    winners = contenders[find_segment_starts(segment_ids[contenders])]
    segment_ends = np.append(segment_starts[1:], len(scores))
    for segment_id in np.flatnonzero(maxima - scores[winners] > tolerances).tolist():
        start = int(segment_starts[segment_id])
        segment = scores[start : int(segment_ends[segment_id])]
        running_maxima = np.flatnonzero(segment == np.maximum.accumulate(segment))
        best_score = -math.inf
        for offset, score in zip(running_maxima.tolist(), segment[running_maxima].tolist(), strict=True):
            if score - best_score > tolerances[segment_id]:
                best_score = score
                winners[segment_id] = start + offset
    return winners


class PlainArithmetic(SplitArithmetic):
    @override
    def create_integers(self, integers: IntArray) -> Values:
        return integers.astype(np.float64)

    @override
    def scale_integers(self, integers: Values, factor: float) -> Values:
        return integers * factor

    @override
    async def run_concurrently[Result](self, *coroutines: Coroutine[object, None, Result]) -> list[Result]:
        return [await coroutine for coroutine in coroutines]

    @override
    async def evaluate_function(self, function: CountFunction, *counts: Values) -> list[Values]:
        return [function.evaluate_counts(array) for array in counts]

    @override
    async def multiply_values(self, integers: Values, values: Values) -> Values:
        products: Values = integers * values
        return products

    @override
    async def find_positive_scores(self, scores: Values, bound: float) -> Values:
        return (scores > 0).astype(np.float64)

    @override
    async def find_positive_integers(self, integers: Values, bound: int) -> Values:
        return await self.find_positive_scores(integers, bound)

    @override
    async def select_maxima(
        self, candidates: Values, segment_starts: IntArray, tolerances: Values, bound: float
    ) -> Values:
        return candidates.take(_find_segment_argmax(candidates[0], segment_starts, tolerances), axis=1)

    @override
    async def divide_scores(self, numerators: Values, denominators: Values, bound: float) -> Values:
        ratios: Values = numerators / np.maximum(denominators, TOLERANCE)
        return ratios

    @override
    async def select_max_ratios(
        self, ratios: Values, is_eligible: Values, payloads: Values, segment_starts: IntArray
    ) -> Values:
        tolerances = np.full(len(segment_starts), TOLERANCE)
        return payloads.take(_find_segment_argmax(ratios * is_eligible, segment_starts, tolerances))

    @override
    async def open_integers(self, integers: Values) -> IntArray:
        return integers.astype(np.int64)
