"""Secure aggregation with the output at the parties, for a task whose model contains its query results.

Input: each party's rows. Output: the model, at every party.
Leakage: the parties learn each query's result over all rows. The server learns only its size.

1. Every party runs the learner, and computes each query on its own rows.
2. The parties secure-sum the counts modulo 2**32, and the dithered sums and sums of squares as one big integer.
3. Quantiles come from `mpc.quantiles`, and Newton steps from `mpc.blinded_solver`, each with its own leakage.
"""

import math
from typing import override

import numpy as np

from ppdm_net.arrays import BoolArray, FloatArray, IntArray
from ppdm_net.mpc.blinded_solver import BlindedSolver
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.fixed_point import encode_fixed_point, get_packed_size, pack_integers, unpack_integer_sums
from ppdm_net.mpc.quantiles import compute_global_quantiles
from ppdm_net.mpc.relay import RelayComplete, relay_until
from ppdm_net.mpc.secure_aggregation import compute_secure_bigint_sum, compute_secure_sum, decide_jointly
from ppdm_net.privacy.contribution import find_safe_groups
from ppdm_net.protocols.dataset import AlignedDataset
from ppdm_net.queries.kernels import moments
from ppdm_net.queries.kernels.levels import reshape_quantiles, sort_group_values
from ppdm_net.queries.kernels.moments import SQUARE_SUM_BITS, SUM_BITS, SufficientStatistics
from ppdm_net.queries.kernels.regression import compute_derivatives
from ppdm_net.queries.local import LocalOracle
from ppdm_net.queries.oracle import QueryOracle
from ppdm_net.queries.regression import IncompleteRowCountQuery, NewtonStep, NewtonStepQuery, VarianceQuery
from ppdm_net.queries.summaries import GroupCountQuery, GroupSafetyQuery, QuantileQuery
from ppdm_net.queries.types import ClassCountQuery, ClassMoments, MomentsQuery, Query
from ppdm_net.tasks.base import Task
from ppdm_net.tasks.model import Model, TrainingInput

_LOSS_BITS = 48


def pack_power_sums(statistics: SufficientStatistics) -> bytes:
    return pack_integers(statistics.value_sums, SUM_BITS) + pack_integers(statistics.square_sums, SQUARE_SUM_BITS)


def unpack_statistics(counts: IntArray, packed_sums: bytes, party_count: int) -> SufficientStatistics:
    """`packed_sums` is the sum of `party_count` results of `pack_power_sums`."""
    sum_count = len(packed_sums) // (get_packed_size(SUM_BITS) + get_packed_size(SQUARE_SUM_BITS))
    boundary = sum_count * get_packed_size(SUM_BITS)
    value_sums = unpack_integer_sums(packed_sums[:boundary], SUM_BITS, party_count)
    square_sums = unpack_integer_sums(packed_sums[boundary:], SQUARE_SUM_BITS, party_count)
    return SufficientStatistics(counts, value_sums, square_sums)


class _SecureSumOracle(QueryOracle):
    def __init__(self, party: PartyContext, training_input: TrainingInput) -> None:
        self._party = party
        self._table = training_input.encoder.table
        self._local_oracle = LocalOracle(training_input.encoder)
        self._solver = BlindedSolver(party)

    async def _sum_counts(self, query: Query[IntArray]) -> IntArray:
        return await compute_secure_sum(self._party, await self._local_oracle.execute_query(query))

    @override
    async def count_classes(self, query: ClassCountQuery) -> IntArray:
        return await self._sum_counts(query)

    @override
    async def count_groups(self, query: GroupCountQuery) -> IntArray:
        return await self._sum_counts(query)

    @override
    async def count_incomplete_rows(self, query: IncompleteRowCountQuery) -> IntArray:
        return await self._sum_counts(query)

    @override
    async def find_safe_groups(self, query: GroupSafetyQuery) -> BoolArray:
        counts = await self._local_oracle.count_groups(GroupCountQuery(query.groups))
        return await decide_jointly(self._party, find_safe_groups(counts, self._party.session.privacy.min_count))

    @override
    async def compute_quantiles(self, query: QuantileQuery) -> FloatArray:
        quantiles = await compute_global_quantiles(self._party, sort_group_values(self._table), query.fractions)
        return reshape_quantiles(quantiles, self._table)

    @override
    async def compute_newton_step(self, query: NewtonStepQuery) -> NewtonStep:
        party = self._party
        loss, gradient, hessian = compute_derivatives(self._table, query.objective, includes_penalty=party.index == 0)
        total_loss = await compute_secure_sum(party, encode_fixed_point(np.array([loss]), _LOSS_BITS), np.uint64)
        result = await self._solver.solve_system(hessian, -gradient)
        return NewtonStep(
            math.ldexp(total_loss.item(), -_LOSS_BITS), result.solution, result.quadratic_form, result.null_directions
        )

    @override
    async def compute_variances(self, query: VarianceQuery) -> FloatArray:
        return await self._solver.open_inverse_forms(query.contrasts)

    @override
    async def compute_moments(self, query: MomentsQuery) -> ClassMoments:
        table = query.select_input(self._table)
        local_statistics = moments.compute_sufficient_statistics(table, is_dithered=True)
        counts = await compute_secure_sum(self._party, local_statistics.counts)
        packed_sums = pack_power_sums(local_statistics)
        if packed_sums:
            packed_sums = await compute_secure_bigint_sum(self._party, packed_sums)
        statistics = unpack_statistics(counts, packed_sums, len(self._party.party_names))
        return moments.convert_sufficient_statistics(
            statistics, moments.get_cardinalities(table.columns), len(table.class_names)
        )


async def run_party(party: PartyContext, task: Task, dataset: AlignedDataset) -> Model:
    training_input = dataset.create_training_input(party.session)
    model = await _SecureSumOracle(party, training_input).run_learner(task.train_model(training_input))
    await party.server.send(RelayComplete())
    return model


async def run_server(server: ServerContext) -> None:
    await relay_until(server, RelayComplete)
