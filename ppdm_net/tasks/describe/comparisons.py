"""P-values and standardized mean differences between the classes. A result is NaN where it is undefined."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy import special
lazy from scipy import stats

from ppdm_net.arrays import FloatArray

_MIN_EXPECTED_COUNT = 5  # Below it, a 2 by 2 table gets Fisher's exact test.


def compute_mean_p_value(counts: FloatArray, means: FloatArray, variances: FloatArray) -> float:
    """Welch's t-test for two classes, and one-way ANOVA for more. The variances have the divisor n - 1."""
    if len(counts) < 2 or counts.min() < 2 or not variances.any():
        return math.nan
    if len(counts) == 2:
        squared_errors = variances / counts
        degrees = 1 / (np.square(squared_errors / squared_errors.sum()) / (counts - 1)).sum()
        return float(2 * special.stdtr(degrees, -abs(means[1] - means[0]) / math.sqrt(squared_errors.sum())))
    between_degrees, within_degrees = len(counts) - 1, counts.sum() - len(counts)
    between = counts @ np.square(means - np.average(means, weights=counts)) / between_degrees
    return float(special.fdtrc(between_degrees, within_degrees, between * within_degrees / ((counts - 1) @ variances)))


def compute_count_p_value(counts: FloatArray) -> float:
    """Pearson's chi-squared test of class by category counts, with Yates's correction for a 2 by 2 table."""
    counts = counts[:, counts.any(axis=0)]
    if min(counts.shape) < 2 or not counts.sum(axis=1).min() > 0:
        return math.nan
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    deviations = np.abs(counts - expected)
    if counts.shape == (2, 2):
        if expected.min() < _MIN_EXPECTED_COUNT:
            return float(stats.fisher_exact(counts.astype(np.int64)).pvalue)
        deviations = np.maximum(deviations - 0.5, 0)
    degrees = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(special.chdtrc(degrees, (np.square(deviations) / expected).sum()))


def _average_over_pairs(class_count: int, compute_difference: Callable[[int, int], float]) -> float:
    """With more than two classes, return the mean of the absolute differences of all pairs."""
    differences = list(itertools.starmap(compute_difference, itertools.combinations(range(class_count), 2)))
    if not differences:
        return math.nan
    return differences[0] if class_count == 2 else float(np.abs(differences).mean())


def compute_mean_smd(means: FloatArray, variances: FloatArray) -> float:
    """The second class's mean minus the first's, over the root of their mean variance."""

    def compute_difference(first: int, second: int) -> float:
        deviation = math.sqrt((variances[first] + variances[second]) / 2)
        return float(means[second] - means[first]) / deviation if deviation else math.nan

    return _average_over_pairs(len(means), compute_difference)


def compute_count_smd(counts: FloatArray) -> float:
    """The Mahalanobis distance between two classes' proportions (Yang and Dalton, 2012).

    Their mean covariance is diag(m) - m m^T - d d^T / 4, for the mean m and the difference d of the proportions. So
    the squared distance is q / (1 - q / 4) with q = sum(d**2 / m), and needs no matrix.
    """
    if not counts.sum(axis=1).min() > 0:
        return math.nan
    proportions = counts / counts.sum(axis=1, keepdims=True)

    def compute_difference(first: int, second: int) -> float:
        means = (proportions[first] + proportions[second]) / 2
        distance = float((np.square(proportions[second] - proportions[first])[means > 0] / means[means > 0]).sum())
        return math.sqrt(distance / (1 - distance / 4)) if distance < 4 - 1e-12 else math.nan

    return _average_over_pairs(len(counts), compute_difference)
