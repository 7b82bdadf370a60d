"""The oracle behind `privacy.epsilon`. It charges each query before it reads a row, and answers only with noise."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import cast, override

import numpy as np

from ppdm_net.arrays import IntArray
from ppdm_net.privacy.accountant import Accountant
from ppdm_net.privacy.noise_spec import NoiseSpec
from ppdm_net.queries.bounded import (
    BoundedArgmax,
    BoundedSum,
    FrequentCategoryQuery,
    LocalData,
    NoisyValues,
    get_deviation,
)
from ppdm_net.queries.oracle import QueryOracle
from ppdm_net.queries.types import Query
lazy from ppdm_net.privacy import mechanisms


class NoiseChannel(ABC):
    """Combines the parties' results. Each sum gets two independent draws, so that no one role can remove the noise."""

    @abstractmethod
    async def open_noisy_sum(self, values: IntArray, noise: NoiseSpec) -> IntArray: ...

    @abstractmethod
    async def open_noisy_argmax(self, scores: IntArray, starts: IntArray, max_score: int, noise: NoiseSpec) -> IntArray:
        """Return the offset of each segment's first largest noisy sum."""

    @abstractmethod
    async def merge_sets(self, sets: list[list[str]]) -> list[list[str]]: ...


class PooledChannel(NoiseChannel):
    """For one process that has all parties' rows."""

    @override
    async def open_noisy_sum(self, values: IntArray, noise: NoiseSpec) -> IntArray:
        draws = mechanisms.draw_noise(noise, 2 * values.size).reshape(2, *values.shape)
        noisy_values: IntArray = values + draws.sum(axis=0)
        return noisy_values

    @override
    async def open_noisy_argmax(self, scores: IntArray, starts: IntArray, max_score: int, noise: NoiseSpec) -> IntArray:
        return np.array(
            [segment.argmax() for segment in np.split(await self.open_noisy_sum(scores, noise), starts[1:])]
        )

    @override
    async def merge_sets(self, sets: list[list[str]]) -> list[list[str]]:
        return sets


class PrivateOracle(QueryOracle):
    """`parts` has one party's rows or, in a pooled run, each party's."""

    def __init__(self, parts: Sequence[LocalData], accountant: Accountant, channel: NoiseChannel) -> None:
        self._parts = parts
        self._accountant = accountant
        self._channel = channel

    @override
    async def execute_query[Result](self, query: Query[Result]) -> Result:
        request: object = query
        match request:
            case BoundedSum():
                return cast("Result", await self._release_sum(request))
            case BoundedArgmax():
                return cast("Result", await self._release_argmax(request))
            case FrequentCategoryQuery():
                return cast("Result", await self._release_categories(request))
        raise self._create_unsupported_error(query)

    def _sum_parts(self, query: BoundedSum | BoundedArgmax) -> IntArray:
        total: IntArray = np.sum([part.sum_values(query) for part in self._parts], axis=0, dtype=np.int64)
        return total

    async def _release_sum(self, query: BoundedSum) -> NoisyValues:
        noise, cost = mechanisms.calibrate_gaussian(query.get_sensitivity(), query.rho)
        self._accountant.charge_cost(type(query).__name__, cost)
        values = await self._channel.open_noisy_sum(self._sum_parts(query), noise)
        return NoisyValues(values.astype(np.float64), get_deviation(query.get_sensitivity(), query.rho))

    async def _release_argmax(self, query: BoundedArgmax) -> IntArray:
        noise, cost = mechanisms.calibrate_laplace(query.get_sensitivity(), query.rho)
        self._accountant.charge_cost(type(query).__name__, cost)
        return await self._channel.open_noisy_argmax(
            self._sum_parts(query), query.segment_starts, query.max_score, noise
        )

    async def _release_categories(self, query: FrequentCategoryQuery) -> list[list[str]]:
        """Each party applies the threshold to its own counts. A record is at one party, so that is paid once."""
        selector = mechanisms.KeySelector(query.max_category_count, query.rho, query.delta, query.min_count)
        self._accountant.charge_cost(type(query).__name__, selector.rho, selector.delta)
        sets: list[list[str]] = [[] for _ in query.column_indices]
        for part in self._parts:
            for position, category in selector.select_keys(query.count_categories(part)):
                sets[position].append(category)
        return [sorted(set(categories)) for categories in await self._channel.merge_sets(sets)]
