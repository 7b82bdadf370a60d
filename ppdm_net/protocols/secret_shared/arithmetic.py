"""Split scoring's arithmetic on shares. docs/protocols.md derives its precision and its bounds."""

import math
from collections.abc import Coroutine
from typing import override

import numpy as np

from ppdm_net.arrays import IntArray, split_into_shapes
from ppdm_net.errors import InputError
from ppdm_net.mpc.comparison import MAX_COMPARISON_BITS, compare_with_zero, find_positive_values
from ppdm_net.mpc.fixed_point import CountEncoding
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.mpc.tournament import select_winners
from ppdm_net.queries.count_functions import CountFunction, ExceedsThreshold, Logarithm
from ppdm_net.queries.splits.arithmetic import SplitArithmetic, Values
from ppdm_net.queries.splits.selection import RANKING_TOLERANCE, get_max_compared_score
from ppdm_net.queries.splits.table_scoring import MAX_REQUIRED_SIDE_WEIGHT
from ppdm_net.queries.splits.types import BestSplitQuery, TopAttributesQuery
from ppdm_net.queries.types import TOLERANCE

_GUARD_BITS = 11  # The smallest tolerance is 2**11 units of a score.
_RATIO_BITS = 30  # Of a normalized denominator, so that two products differ by less than 2**61.
_RADIX_BITS = 4  # Normalization multiplies by a power of 16.
_MIN_DENOMINATOR_BITS = 31  # A valid split's information is at least 2 * min_leaf, which is about 2**31 units.
_TOLERANCE_BITS = 32
# The low bits that a comparison can leave out, since they are far below its tolerance.
_SCORE_NOISE_BITS = 4
_PRODUCT_NOISE_BITS = 24
_DENOMINATOR_NOISE_BITS = 28


def get_score_bits(query: BestSplitQuery | TopAttributesQuery) -> int:
    """Return the fractional bits of a score. Raise `InputError` if the scores would then not fit a comparison."""
    rules = query.rules
    tolerance = TOLERANCE * 2 * rules.min_leaf  # No lighter node is split.
    if isinstance(query, TopAttributesQuery):
        tolerance = min(RANKING_TOLERANCE * rules.row_count, TOLERANCE * MAX_REQUIRED_SIDE_WEIGHT)
    score_bits = _GUARD_BITS + math.ceil(-math.log2(tolerance))
    attribute_count = int(np.bincount(query.tables.subset_indices).max())
    excess_bits = _get_bit_count(get_max_compared_score(rules, attribute_count), score_bits) - MAX_COMPARISON_BITS
    if excess_bits > 0:
        raise InputError(
            f'Protocol "secret-shared" cannot score {rules.row_count:,} rows of {attribute_count:,} columns in 64 '
            f"bits. Raise `options.min_leaf` to {rules.min_leaf << excess_bits:,}, or use fewer rows or columns."
        )
    return score_bits


def _get_bit_count(bound: float, fractional_bits: int) -> int:
    """Return the width of a comparison of values up to `bound`."""
    return math.ceil(math.ldexp(bound, fractional_bits) + 1).bit_length() + 1


class SharedSplitArithmetic(SplitArithmetic):
    """Values are uint64. Counts are shared only modulo the range of `count_encoding`."""

    def __init__(self, arithmetic: SharedArithmetic, count_encoding: CountEncoding, score_bits: int) -> None:
        self._arithmetic = arithmetic
        self._count_encoding = count_encoding
        self._score_bits = score_bits

    @override
    def create_integers(self, integers: IntArray) -> Values:
        return self._arithmetic.share_constant(integers.astype(np.uint64))

    @override
    def scale_integers(self, integers: Values, factor: float) -> Values:
        scores: Values = integers * np.uint64(round(math.ldexp(factor, self._score_bits)))
        return scores

    @override
    async def run_concurrently[Result](self, *coroutines: Coroutine[object, None, Result]) -> list[Result]:
        return await self._arithmetic.run_concurrently(*coroutines)

    @override
    async def evaluate_function(self, function: CountFunction, *counts: Values) -> list[Values]:
        encoding = CountEncoding(8) if isinstance(function, Logarithm) else self._count_encoding
        arguments = np.concatenate([array.ravel() for array in counts]).astype(encoding.dtype, copy=False)
        result_bits = 0 if isinstance(function, ExceedsThreshold) else self._score_bits
        values = await self._arithmetic.apply_function(function, arguments, encoding.fractional_bits, result_bits)
        return split_into_shapes(values, [array.shape for array in counts])

    @override
    async def multiply_values(self, integers: Values, values: Values) -> Values:
        return await self._arithmetic.multiply_elements(Ring.INTEGERS, integers, values)

    @override
    async def find_positive_scores(self, scores: Values, bound: float) -> Values:
        return await find_positive_values(self._arithmetic, scores, _get_bit_count(bound, self._score_bits))

    @override
    async def find_positive_integers(self, integers: Values, bound: int) -> Values:
        return await find_positive_values(self._arithmetic, integers, _get_bit_count(bound, 0))

    @override
    async def select_maxima(
        self, candidates: Values, segment_starts: IntArray, tolerances: Values, bound: float
    ) -> Values:
        async def compare_pairs(earlier: Values, later: Values, segment_ids: IntArray) -> Values:
            margins = later[0] - earlier[0] - tolerances[segment_ids]
            bit_count = _get_bit_count(2 * bound, self._score_bits)
            return await compare_with_zero(self._arithmetic, margins, bit_count, _SCORE_NOISE_BITS)

        return await select_winners(self._arithmetic, candidates, segment_starts, compare_pairs, slice(None))

    @override
    async def divide_scores(self, numerators: Values, denominators: Values, bound: float) -> Values:
        """Return three fields: the numerator, the denominator, and the numerator of the ratio plus `TOLERANCE`.

        Each pair is scaled so that its denominator has 26 to 30 bits.
        """
        arithmetic = self._arithmetic
        bit_count = _get_bit_count(bound, self._score_bits) - 1
        exponents = np.arange(bit_count - _RADIX_BITS, _MIN_DENOMINATOR_BITS, -_RADIX_BITS)[:, None]
        powers = self.create_integers(np.broadcast_to(1 << exponents, (len(exponents), len(denominators))))
        is_below = await compare_with_zero(arithmetic, powers - denominators, bit_count + 1, _DENOMINATOR_NOISE_BITS)
        factors = np.diff(1 << 62 - np.append(bit_count, exponents), prepend=0).astype(np.uint64)
        scales = factors @ np.vstack([self.create_integers(np.ones(len(denominators), np.int8)), is_below])
        scaled = await self.multiply_values(scales, np.stack([numerators, denominators]))
        offsets = self.create_integers(np.full(scaled.shape, 1 << 61))  # Rounding can make a numerator negative.
        shift = 62 - _RATIO_BITS
        pairs = await arithmetic.truncate_bits(scaled + offsets, shift) - (offsets >> np.uint64(shift))
        tolerance = np.uint64(round(math.ldexp(TOLERANCE, _TOLERANCE_BITS)))
        return np.vstack([pairs, pairs[0] + await arithmetic.truncate_bits(pairs[1] * tolerance, _TOLERANCE_BITS)])

    @override
    async def select_max_ratios(
        self, ratios: Values, is_eligible: Values, payloads: Values, segment_starts: IntArray
    ) -> Values:
        async def compare_pairs(earlier: Values, later: Values, segment_ids: IntArray) -> Values:
            products = await self.multiply_values(later[:2], earlier[1:3])
            margins = products[0] - products[1]
            return await compare_with_zero(self._arithmetic, margins, MAX_COMPARISON_BITS, _PRODUCT_NOISE_BITS)

        zero_ratio = self.create_integers(np.ldexp([[0], [1], [TOLERANCE]], _RATIO_BITS).round().astype(np.int64))
        keys = await self.multiply_values(is_eligible, ratios - zero_ratio) + zero_ratio
        candidates = np.vstack([keys, payloads])
        return (await select_winners(self._arithmetic, candidates, segment_starts, compare_pairs, slice(3, 4))).ravel()

    @override
    async def open_integers(self, integers: Values) -> IntArray:
        return (await self._arithmetic.open_to_shareholders(Ring.INTEGERS, integers)).astype(np.int64)
