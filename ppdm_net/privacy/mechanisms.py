"""Noise and its cost in zero-concentrated differential privacy (zCDP), both from OpenDP, which is an extra."""

import math
from collections.abc import Mapping
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from opendp import combinators, domains, measurements, metrics, mod

from ppdm_net.arrays import IntArray
from ppdm_net.privacy.noise_spec import NoiseSpec

mod.enable_features("contrib")

_SCALE_MARGIN = 1 + 1e-9  # OpenDP rounds each cost up.
_SEARCH_TOLERANCE = 1e-4
_MAX_CONVERTED_EPSILON = 1000  # Above it, the tighter conversion of OpenDP overflows.


def _create_vector_domain() -> Any:
    return domains.vector_domain(domains.atom_domain(T="i64"))


def _create_gaussian(scale: float) -> mod.Measurement:
    return measurements.make_gaussian(_create_vector_domain(), metrics.l2_distance(T="f64"), scale)


def _create_laplace(scale: float) -> mod.Measurement:
    return measurements.make_laplace(_create_vector_domain(), metrics.l1_distance(T="i64"), scale)


def draw_noise(noise: NoiseSpec, count: int) -> IntArray:
    """OpenDP draws from the operating system's randomness."""
    create_measurement = _create_laplace if noise.is_laplace else _create_gaussian
    return np.array(create_measurement(noise.scale)(np.zeros(count, np.int64)), np.int64)


def calibrate_gaussian(sensitivity: float, rho: float) -> tuple[NoiseSpec, float]:
    """Return discrete Gaussian noise of which one draw suffices, and its cost."""
    scale = sensitivity / math.sqrt(2 * rho) * _SCALE_MARGIN
    return NoiseSpec(scale), _create_gaussian(scale).map(float(sensitivity))


def calibrate_laplace(sensitivity: int, rho: float) -> tuple[NoiseSpec, float]:
    """Likewise for report-noisy-max, which costs what one count does (Dwork and Roth, 2014, Claim 3.9)."""
    scale = sensitivity / math.sqrt(2 * rho) * _SCALE_MARGIN
    return NoiseSpec(scale, is_laplace=True), combinators.make_pureDP_to_zCDP(_create_laplace(scale)).map(sensitivity)


def get_threshold_factor(max_key_count: int, delta: float) -> float:
    """Return about how many deviations a key of one record must lie below the threshold."""
    return -NormalDist().inv_cdf(delta / max_key_count)


class KeySelector:
    """Releases the keys whose noisy count passes a threshold. Its `delta` bounds the chance for a key of one record."""

    def __init__(self, max_key_count: int, rho: float, delta: float, min_count: int) -> None:
        distance = (max_key_count, math.sqrt(max_key_count), 1.0)
        scale = calibrate_gaussian(distance[1], rho)[0].scale
        domain = domains.map_domain(domains.atom_domain(T="String"), domains.atom_domain(T="i64"))
        metric = metrics.l02inf_distance(metrics.absolute_distance(T="f64"))
        threshold = max(min_count, 2 + math.ceil(scale * get_threshold_factor(max_key_count, delta)))
        while True:
            self._measurement = measurements.make_gaussian_threshold(domain, metric, scale, threshold)
            self.rho, self.delta = self._measurement.map(distance)
            if self.delta <= delta:
                break
            threshold += 1 + threshold // 100

    def select_keys[K](self, counts: Mapping[K, int]) -> list[K]:
        if not counts:
            return []
        released = self._measurement({str(index): count for index, count in enumerate(counts.values())})
        return [key for index, key in enumerate(counts) if released.get(str(index), 0) > 0]


@cache
def convert_to_rho(epsilon: float, delta: float) -> float:
    """Return a rho that gives (`epsilon`, `delta`)-differential privacy, and is nearly the largest."""

    def get_epsilon(rho: float) -> float:
        measurement = combinators.make_zCDP_to_approxDP(_create_gaussian(1 / math.sqrt(2 * rho)))
        return float(measurement.map(1.0).epsilon(delta))

    def solve_loose_bound(bound: float) -> float:
        """Invert epsilon = rho + 2 * sqrt(rho * log(1 / delta)) (Bun and Steinke, 2016, Proposition 1.3)."""
        return (bound / (math.sqrt(bound - math.log(delta)) + math.sqrt(-math.log(delta)))) ** 2

    bound = epsilon
    while epsilon <= _MAX_CONVERTED_EPSILON:
        ratio = get_epsilon(solve_loose_bound(bound)) / epsilon
        if 1 - 2 * _SEARCH_TOLERANCE <= ratio <= 1:
            break
        bound *= (1 - _SEARCH_TOLERANCE) / ratio
    return solve_loose_bound(bound)
