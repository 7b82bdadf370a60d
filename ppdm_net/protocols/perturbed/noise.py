"""Gaussian noise for numbers, randomized response for categories, and the estimators that remove their bias.

None of this is differential privacy. Every generator is seeded by the operating system.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.data.column import CategoricalColumn, Column, NumericColumn
from ppdm_net.data.encoding import CategoryEncoder
from ppdm_net.queries.types import CategoryCounts, ColumnMoments, NumericMoments

# The deviation of the output noise, in rows, for each unit of `noise`. The default of 0.25 gives 2 rows, which
# exceeds what one row adds to a count, or typically to a sum of standardized values.
_OUTPUT_NOISE_ROWS = 8


@dataclass(frozen=True)
class PerturbedColumn:
    """A noisy column, and the secrets with which its owner converts estimates back to its own units and codes."""

    column: Column
    centre: float = 0.0
    scale: float = 1.0
    permutation: IntArray | None = None

    def restore_estimate(self, estimate: ColumnMoments) -> ColumnMoments:
        if isinstance(estimate, NumericMoments):
            means = np.where(estimate.counts > 0, self.centre + self.scale * estimate.means, 0.0)
            return NumericMoments(estimate.counts, means, self.scale**2 * estimate.variances)
        assert self.permutation is not None
        return CategoryCounts(estimate.counts[:, np.argsort(self.permutation)])


def get_clipping_bound(row_count: int) -> float:
    """Return the largest standardized value whose square is small beside the sampling error of a sum of squares."""
    return math.sqrt(max(4, math.sqrt(row_count) / 2))


def perturb_column(column: Column, noise: float, clipping_bound: float = math.inf) -> PerturbedColumn:
    return (
        _perturb_numbers(column, noise, clipping_bound)
        if isinstance(column, NumericColumn)
        else _perturb_categories(column, noise)
    )


def _perturb_numbers(column: NumericColumn, noise: float, clipping_bound: float) -> PerturbedColumn:
    known_values = column.values[column.is_not_null()]
    is_constant = not len(known_values) or known_values.min() == known_values.max()
    centre = float(known_values[:1].sum() if is_constant else known_values.mean())
    scale = 0.0 if is_constant else float(known_values.std())
    standardized = np.clip((column.values - centre) / (scale or 1), -clipping_bound, clipping_bound)
    noisy_values = standardized + noise * np.random.default_rng().standard_normal(len(standardized))
    return PerturbedColumn(replace(column, values=noisy_values), centre, scale)


def _perturb_categories(column: CategoricalColumn, noise: float) -> PerturbedColumn:
    generator = np.random.default_rng()
    permutation = generator.permutation(len(column.categories))
    codes = CategoryEncoder(column, permutation).create_encoding_function()(column)
    redrawn_indices = np.flatnonzero((generator.random(len(codes)) < noise / (1 + noise)) & column.is_not_null())
    codes[redrawn_indices] = generator.integers(max(1, len(permutation)), size=len(redrawn_indices))
    return PerturbedColumn(replace(column, codes=codes), permutation=permutation)


def debias_estimate(estimate: ColumnMoments, noise: float) -> ColumnMoments:
    """Return estimates of the clean statistics. They are unbiased, except where they reach their lower bounds."""
    if not noise:
        return estimate
    counts: FloatArray = estimate.counts.astype(np.float64)
    if isinstance(estimate, NumericMoments):
        noise_variances = noise**2 * (counts - 1) / np.maximum(counts, 1)
        variances = np.maximum(estimate.variances - noise_variances, estimate.variances / 2)
        return NumericMoments(estimate.counts, estimate.means, np.where(counts > 0, variances, 0.0))
    uniform_counts = counts.sum(axis=1, keepdims=True) / max(1, counts.shape[1])
    return CategoryCounts(np.maximum(counts + noise * (counts - uniform_counts), 0))


def add_output_noise(estimate: ColumnMoments, noise: float, row_count: int, min_count: int) -> ColumnMoments:
    """Protect the labels from a party without them, which could solve exact sums of its own values for them.

    Only the noisy count decides whether a class has too few values, in which case it gets the standard Gaussian.
    """
    counts: FloatArray = estimate.counts.astype(np.float64)
    count_noise, sum_noise, square_noise = np.random.default_rng().normal(
        0, _OUTPUT_NOISE_ROWS * noise, (3, *counts.shape)
    )
    noisy_counts = np.maximum(counts + count_noise, 0)
    if isinstance(estimate, CategoryCounts):
        return CategoryCounts(noisy_counts * (noisy_counts >= min_count - 1))
    divisors = np.maximum(noisy_counts, 1)
    means = (counts * estimate.means + sum_noise) / divisors
    smoothed_variances = (counts * estimate.variances + 1) / (counts + 1)  # Never 0, which would show a count below 2.
    variances = smoothed_variances * np.exp(np.clip(get_clipping_bound(row_count) * square_noise / divisors, -2, 2))
    is_large = noisy_counts >= min_count
    return NumericMoments(
        np.rint(divisors).astype(np.int64), np.where(is_large, means, 0), np.where(is_large, variances, 1)
    )
