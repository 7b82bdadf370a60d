"""Oracles over one table. They give the pooled baseline, and each party's input to a protocol."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import override

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.data.batches import Batches
from ppdm_net.data.encoding import BinEncoder, CategoryEncoder, EncodedSchema, EncodedTable, TableEncoder
from ppdm_net.data.quantiles import compute_local_quantiles
from ppdm_net.queries.kernels.contingency import ContingencyTableBuilder, merge_sparse_tables
from ppdm_net.queries.kernels.itemsets import ItemBitmapIndex
from ppdm_net.queries.kernels.levels import count_levels, reshape_quantiles, sort_group_values, sum_level_groups
from ppdm_net.queries.kernels.moments import compute_class_moments
from ppdm_net.queries.kernels.regression import compute_derivatives, invert_hessian
from ppdm_net.queries.oracle import QueryOracle
from ppdm_net.queries.regression import IncompleteRowCountQuery, NewtonStep, NewtonStepQuery, VarianceQuery
from ppdm_net.queries.summaries import GroupCountQuery, QuantileQuery
from ppdm_net.queries.types import (
    TOLERANCE,
    ClassCountQuery,
    ClassMoments,
    ContingencyTableQuery,
    CoverageQuery,
    ItemsetSupportQuery,
    ItemSupportQuery,
    MomentsQuery,
    OwnerQuery,
    RowSubsetDefinition,
    RowSubsetDefinitions,
    SparseContingencyTables,
    TieBreakQuery,
)


class EncodedTableOracle(QueryOracle):
    """Answers the count queries, for which the meaning of the codes is not needed."""

    def __init__(
        self,
        schema: EncodedSchema,
        encode_batches: Callable[[], Batches[EncodedTable]],
        subset_definitions: list[RowSubsetDefinition] | None = None,
    ) -> None:
        self.schema = schema
        self._encode_batches = encode_batches
        self._subset_definitions = [] if subset_definitions is None else subset_definitions
        self._accepted_antecedents: list[IntArray] = []
        self._previous_antecedents: IntArray = np.zeros((0, 0), np.int32)

    @cached_property
    def _batches(self) -> Batches[EncodedTable]:
        return self._encode_batches()

    @cached_property
    def _builders(self) -> Batches[ContingencyTableBuilder]:
        definitions = self._subset_definitions

        def share_definitions(builder: ContingencyTableBuilder) -> ContingencyTableBuilder:
            builder.row_subsets.definitions = definitions
            return builder

        return self._batches.map_batches(ContingencyTableBuilder).persist_batches().map_batches(share_definitions)

    @cached_property
    def _item_indexes(self) -> Batches[ItemBitmapIndex]:
        return self._batches.persist_batches().map_batches(ItemBitmapIndex)

    # A vertical party has one batch, and its protocols use that directly.
    @property
    def table(self) -> EncodedTable:
        return self._batches.get_only_batch()

    @property
    def contingency_builder(self) -> ContingencyTableBuilder:
        return self._builders.get_only_batch()

    @property
    def item_index(self) -> ItemBitmapIndex:
        return self._item_indexes.get_only_batch()

    def define_subsets(self, query: ContingencyTableQuery) -> ContingencyTableQuery:
        """Return the query without its new subsets, which every batch then has."""
        self._subset_definitions += query.new_subsets.to_list()
        return copy.replace(query, new_subsets=RowSubsetDefinitions.from_list())

    def sum_builder_results(self, kernel: Callable[[ContingencyTableBuilder], FloatArray]) -> FloatArray:
        return self._builders.sum_results(kernel)

    def compute_dense_tables(self, query: ContingencyTableQuery) -> FloatArray:
        tables = self.define_subsets(query)
        return self.sum_builder_results(lambda builder: builder.compute_dense_tables(tables))

    @override
    async def count_classes(self, query: ClassCountQuery) -> IntArray:
        if self.table.label_codes is None:
            return np.array([self.table.row_count])
        return np.bincount(self.table.label_codes, minlength=self.schema.class_count)

    @override
    async def compute_contingency_tables(self, query: ContingencyTableQuery) -> list[SparseContingencyTables]:
        tables = self.define_subsets(query)
        return self._builders.reduce_results(
            lambda builder: builder.compute_tables(tables), lambda first, second: merge_sparse_tables(first + second)
        )

    @override
    async def count_items(self, query: ItemSupportQuery) -> IntArray:
        return self._item_indexes.sum_results(ItemBitmapIndex.count_items)

    @override
    async def count_itemsets(self, query: ItemsetSupportQuery) -> IntArray:
        return self._item_indexes.sum_results(lambda index: index.count_itemsets(query.itemsets))

    @override
    async def count_uncovered_rows(self, query: CoverageQuery) -> IntArray:
        accepted = self._accepted_antecedents
        if query.accepted_index is not None:
            accepted.append(self._previous_antecedents[query.accepted_index])
        self._previous_antecedents = query.antecedents
        return self._item_indexes.sum_results(lambda index: index.count_uncovered_rows(accepted, query.antecedents))


class PrecomputedMomentsOracle(QueryOracle):
    """Answers `MomentsQuery` with a result that a protocol has already obtained."""

    def __init__(self, moments: ClassMoments) -> None:
        self._moments = moments

    @override
    async def compute_moments(self, query: MomentsQuery) -> ClassMoments:
        return self._moments


class LocalOracle(EncodedTableOracle):
    """Answers every query but `GroupSafetyQuery`, which needs each party's counts."""

    _inverse_hessian: FloatArray

    def __init__(self, encoder: TableEncoder, subset_definitions: list[RowSubsetDefinition] | None = None) -> None:
        super().__init__(encoder.schema, encoder.encode_batches, subset_definitions)
        self._encoder = encoder

    @override
    async def count_classes(self, query: ClassCountQuery) -> IntArray:
        table = self._encoder.table  # Counting needs no encoded copy.
        return table.labels.count_codes()[:-1] if table.target else np.array([table.row_count])

    @override
    async def compute_moments(self, query: MomentsQuery) -> ClassMoments:
        return compute_class_moments(query.select_input(self._encoder.table))

    @cached_property
    def _level_counts(self) -> IntArray:
        return count_levels(self._encoder.table)

    @override
    async def count_groups(self, query: GroupCountQuery) -> IntArray:
        return sum_level_groups(self._level_counts, query.groups)

    @override
    async def compute_quantiles(self, query: QuantileQuery) -> FloatArray:
        table = self._encoder.table
        return reshape_quantiles(
            compute_local_quantiles(sort_group_values(table), query.fractions, query.min_count), table
        )

    @override
    async def count_incomplete_rows(self, query: IncompleteRowCountQuery) -> IntArray:
        return np.array([self._encoder.table.incomplete_row_count])

    @override
    async def compute_newton_step(self, query: NewtonStepQuery) -> NewtonStep:
        loss, gradient, hessian = compute_derivatives(self._encoder.table, query.objective)
        self._inverse_hessian, null_directions = invert_hessian(hessian)
        step = -self._inverse_hessian @ gradient
        return NewtonStep(loss, step, -float(step @ gradient), null_directions)

    @override
    async def compute_variances(self, query: VarianceQuery) -> FloatArray:
        variances: FloatArray = (query.contrasts @ self._inverse_hessian * query.contrasts).sum(axis=1)
        return variances

    @override
    async def resolve_owner_query(self, query: OwnerQuery) -> IntArray:
        column_encoders = self._encoder.column_encoders
        if isinstance(query, TieBreakQuery):
            last_codes = []
            for attribute_index, codes in zip(query.attribute_indices.tolist(), query.tied_codes, strict=True):
                category_encoder = column_encoders[attribute_index]
                assert isinstance(category_encoder, CategoryEncoder)
                last_codes.append(max(codes, key=category_encoder.get_category))
            return np.array(last_codes)
        threshold_codes = []
        for attribute_index, lower_code, upper_code in zip(
            query.attribute_indices.tolist(), query.lower_codes.tolist(), query.upper_codes.tolist(), strict=True
        ):
            bin_encoder = column_encoders[attribute_index]
            assert isinstance(bin_encoder, BinEncoder)
            values = bin_encoder.upper_edges
            midpoint = float(values[lower_code] + values[upper_code]) / 2
            first_code_above = min(upper_code, int(np.searchsorted(values, midpoint + TOLERANCE)))
            threshold_codes.append(max(lower_code, first_code_above - 1))
        return np.array(threshold_codes, np.int64)
