"""The interface between a task and whatever holds the data."""

from typing import ClassVar

from ppdm_net.arrays import BoolArray, FloatArray, IntArray, find_segment_starts
from ppdm_net.generators import run_generator_async
from ppdm_net.queries.splits.plain import create_plain_selector, find_splittable_tables, sum_branch_weights
from ppdm_net.queries.splits.types import BestSplitQuery, BranchWeightQuery, SplitSelection, TopAttributesQuery
from ppdm_net.queries.types import (
    ClassCountQuery,
    ClassMoments,
    ContingencyTableQuery,
    CoverageQuery,
    ItemsetSupportQuery,
    ItemSupportQuery,
    MomentsQuery,
    OwnerQuery,
    Query,
    QueryGenerator,
    SparseContingencyTables,
)
lazy from ppdm_net.queries.regression import IncompleteRowCountQuery, NewtonStep, NewtonStepQuery, VarianceQuery
lazy from ppdm_net.queries.summaries import GroupCountQuery, GroupSafetyQuery, QuantileQuery


class QueryOracle:
    """Answers queries. A subclass overrides the methods for the kinds that it supports; the others raise.

    The split queries are answered from contingency tables, unless a subclass does without those.
    """

    computes_tables: ClassVar[bool] = True  # Whether it answers the split queries in that way.

    async def execute_query[Result](self, query: Query[Result]) -> Result:
        return await query.dispatch_to(self)

    async def run_learner[Result](self, learner: QueryGenerator[Result]) -> Result:
        return await run_generator_async(learner, self.execute_query)

    def _create_unsupported_error(self, query: Query[object]) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not answer {type(query).__name__}")

    async def count_classes(self, query: ClassCountQuery) -> IntArray:
        raise self._create_unsupported_error(query)

    async def compute_moments(self, query: MomentsQuery) -> ClassMoments:
        raise self._create_unsupported_error(query)

    async def compute_contingency_tables(self, query: ContingencyTableQuery) -> list[SparseContingencyTables]:
        raise self._create_unsupported_error(query)

    async def find_best_splits(self, query: BestSplitQuery) -> SplitSelection:
        chunks = await self.execute_query(query.tables)
        node_starts = find_segment_starts(query.tables.subset_indices)
        splits = await create_plain_selector(query, chunks).select_splits(node_starts, query.counts_towards_mean)
        return SplitSelection(splits, find_splittable_tables(query, chunks))

    async def find_top_attributes(self, query: TopAttributesQuery) -> IntArray:
        selector = create_plain_selector(query, await self.execute_query(query.tables))
        return query.tables.attribute_indices[await selector.select_top_tables(query.count)]

    async def compute_branch_weights(self, query: BranchWeightQuery) -> FloatArray:
        return sum_branch_weights(query, await self.execute_query(query.tables))

    async def count_items(self, query: ItemSupportQuery) -> IntArray:
        raise self._create_unsupported_error(query)

    async def count_itemsets(self, query: ItemsetSupportQuery) -> IntArray:
        raise self._create_unsupported_error(query)

    async def count_uncovered_rows(self, query: CoverageQuery) -> IntArray:
        raise self._create_unsupported_error(query)

    async def resolve_owner_query(self, query: OwnerQuery) -> IntArray:
        raise self._create_unsupported_error(query)

    async def count_groups(self, query: GroupCountQuery) -> IntArray:
        raise self._create_unsupported_error(query)

    async def find_safe_groups(self, query: GroupSafetyQuery) -> BoolArray:
        raise self._create_unsupported_error(query)

    async def compute_quantiles(self, query: QuantileQuery) -> FloatArray:
        raise self._create_unsupported_error(query)

    async def count_incomplete_rows(self, query: IncompleteRowCountQuery) -> IntArray:
        raise self._create_unsupported_error(query)

    async def compute_newton_step(self, query: NewtonStepQuery) -> NewtonStep:
        raise self._create_unsupported_error(query)

    async def compute_variances(self, query: VarianceQuery) -> FloatArray:
        raise self._create_unsupported_error(query)
