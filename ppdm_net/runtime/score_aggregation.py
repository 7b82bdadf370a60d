"""The sums behind a horizontal evaluation's AUC and curves, among parties and in a pooled run."""

from typing import override

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray, sum_segments
from ppdm_net.data.binning import compute_local_edges
from ppdm_net.data.order_statistics import SortedValues
from ppdm_net.generators import run_generators_in_lockstep
from ppdm_net.mpc.context import PartyContext
from ppdm_net.mpc.quantiles import compute_global_edges
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.secure_aggregation import compute_secure_sum, decide_jointly
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.privacy.contribution import JointDecision, evaluate_clipped_sums
from ppdm_net.tasks.score_histograms import ScoreAggregator


class SecureScoreAggregator(ScoreAggregator):
    def __init__(self, party: PartyContext) -> None:
        self._party = party

    @override
    async def compute_edges(self, sorted_values: SortedValues, bin_count: int) -> list[FloatArray]:
        return await compute_global_edges(self._party, sorted_values, bin_count)

    @override
    async def decide_jointly[Result](self, decisions: list[JointDecision[Result]]) -> Result:
        return await decide_jointly(self._party, decisions[0])

    @override
    async def open_sum(self, summands: list[IntArray]) -> IntArray:
        return await compute_secure_sum(self._party, summands[0], np.uint64)

    @override
    async def open_products(self, firsts: list[IntArray], seconds: list[IntArray], starts: IntArray) -> IntArray:
        arithmetic = SharedArithmetic(self._party)
        first, second = await arithmetic.share_sum(Ring.INTEGERS, np.array([firsts[0], seconds[0]], np.uint64))
        products = await arithmetic.multiply_elements(Ring.INTEGERS, first, second)
        return await arithmetic.open_to_all(sum_segments(products, starts))


class PooledScoreAggregator(ScoreAggregator):
    def __init__(self, min_count: int) -> None:
        self._min_count = min_count

    @override
    async def compute_edges(self, sorted_values: SortedValues, bin_count: int) -> list[FloatArray]:
        return compute_local_edges(sorted_values, bin_count, self._min_count)

    @override
    async def decide_jointly[Result](self, decisions: list[JointDecision[Result]]) -> Result:
        return run_generators_in_lockstep(decisions, evaluate_clipped_sums)[0]

    @override
    async def open_sum(self, summands: list[IntArray]) -> IntArray:
        total: IntArray = np.sum(summands, axis=0)
        return total

    @override
    async def open_products(self, firsts: list[IntArray], seconds: list[IntArray], starts: IntArray) -> IntArray:
        return sum_segments(await self.open_sum(firsts) * await self.open_sum(seconds), starts)
