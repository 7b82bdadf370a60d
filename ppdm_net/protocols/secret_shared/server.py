"""The server's side of scoring, for both partitions."""

import copy
from abc import ABC, abstractmethod
from functools import partial
from typing import override

import numpy as np

from ppdm_net.arrays import (
    CountArray,
    FloatArray,
    IntArray,
    find_segment_starts,
    split_by_cost,
    split_into_shapes,
    sum_segments,
)
from ppdm_net.data.encoding import EncodedSchema
from ppdm_net.mpc.context import ServerContext
from ppdm_net.mpc.dealer import MAX_SHAREHOLDERS
from ppdm_net.mpc.fixed_point import CountEncoding
from ppdm_net.mpc.relay import gather_after_relaying
from ppdm_net.mpc.rings import Ring
from ppdm_net.protocols.base import UploadLimitOptions
from ppdm_net.protocols.secret_shared.arithmetic import get_score_bits
from ppdm_net.protocols.secret_shared.messages import BranchWeightRequest, ResultShares, ScoringRequest
from ppdm_net.protocols.secret_shared.tables import find_sorted_attributes
from ppdm_net.protocols.server_learner import check_upload_limit, record_observed_tables
from ppdm_net.queries.oracle import QueryOracle
from ppdm_net.queries.splits.types import (
    BestSplitQuery,
    BranchWeightQuery,
    SelectedSplit,
    SplitSelection,
    TopAttributesQuery,
)
from ppdm_net.queries.types import ContingencyTableQuery, SparseContingencyTables
from ppdm_net.serialization import Message
from ppdm_net.tasks.base import SymbolicTask

_BATCH_CELL_COUNT = 1 << 18  # Bounds the memory of a wide level. A batch has whole nodes.
# Measured uploads, for the estimate of `max_upload_mb`.
_BYTES_PER_CELL = 50
_BYTES_PER_CUT = 600
_BYTES_PER_SORTED_ROW = 2500


class SharedSplitOracle(QueryOracle, ABC):
    computes_tables = False

    def __init__(
        self, server: ServerContext, task: SymbolicTask, options: UploadLimitOptions, schema: EncodedSchema
    ) -> None:
        self.server = server
        self.schema = schema
        self.is_sorted = find_sorted_attributes(schema)
        self._code_ranges: list[dict[int, tuple[int, int]]] = [{}]  # By subset, for the attributes of its conditions.
        self._check_upload = partial(check_upload_limit, server, task, options)

    @abstractmethod
    async def prepare_query(self, tables: ContingencyTableQuery) -> CountEncoding:
        """Called before each query is sent."""

    @abstractmethod
    async def send_request(self, request: Message) -> None: ...

    @abstractmethod
    async def receive_branch_weights(self, request: BranchWeightRequest) -> FloatArray: ...

    async def gather_result(self, ring: Ring = Ring.INTEGERS) -> ResultShares:
        """Serve the shareholders' computation, and return the sum of their shares."""
        uploads = await gather_after_relaying(self.server, ResultShares, MAX_SHAREHOLDERS)
        arrays = [ring.add_all(shares) for shares in zip(*(upload.arrays for upload in uploads), strict=True)]
        return copy.replace(uploads[0], arrays=arrays)

    def _get_code_ranges(self, tables: ContingencyTableQuery) -> IntArray:
        """Return each table's range of codes. Growth defines all its subsets before pruning defines any."""
        for parent_index, attribute_index, min_code, max_code, *_ in tables.new_subsets.to_list():
            parent_ranges = self._code_ranges[parent_index]
            parent_min, parent_max = parent_ranges.get(attribute_index, (min_code, max_code))
            code_range = (max(min_code, parent_min), min(max_code, parent_max))
            self._code_ranges.append(parent_ranges | {attribute_index: code_range})
        cardinalities = self.schema.get_cardinalities().tolist()
        code_ranges = [
            self._code_ranges[subset_index].get(attribute_index, (0, cardinalities[attribute_index] - 1))
            for subset_index, attribute_index in zip(
                tables.subset_indices.tolist(), tables.attribute_indices.tolist(), strict=True
            )
        ]
        return np.array(code_ranges, np.int32)

    def _count_dense_cells(self, query: BestSplitQuery | TopAttributesQuery) -> IntArray:
        """Return each table's number of cells, or 0 if it is sorted."""
        attribute_indices = query.tables.attribute_indices
        cardinalities = self.schema.get_cardinalities()[attribute_indices]
        return np.where(self.is_sorted[attribute_indices], 0, cardinalities * self.schema.class_count)

    def _check_scoring_upload(self, query: BestSplitQuery | TopAttributesQuery) -> None:
        """Raise if scoring all tables of `query` would exceed `max_upload_mb`."""
        attribute_indices = query.tables.attribute_indices
        is_sorted = self.is_sorted[attribute_indices]
        cardinalities = self.schema.get_cardinalities()[attribute_indices]
        entry_counts = np.minimum(query.node_weights, cardinalities * len(self.server.parties))[is_sorted]
        cut_counts = cardinalities[self.schema.get_ordered_flags()[attribute_indices] & ~is_sorted]
        self._check_upload(
            int(self._count_dense_cells(query).sum()) * _BYTES_PER_CELL
            + int(cut_counts.sum()) * _BYTES_PER_CUT
            + int(entry_counts.sum()) * _BYTES_PER_SORTED_ROW
        )

    def _decode_splits(self, result: ResultShares, request: ScoringRequest, first_table: int) -> list[SelectedSplit]:
        is_ordered = self.schema.get_ordered_flags()[request.tables.attribute_indices[list(result.table_indices)]]
        weights = split_into_shapes(
            request.count_encoding.decode_counts(result.arrays[0]),
            [(len(indices) + 1, self.schema.class_count) for indices in result.branch_indices],
        )
        cut_codes = split_into_shapes(result.arrays[1], [(2 * flag,) for flag in is_ordered.tolist()])
        table_indices = [first_table + index for index in result.table_indices]
        return list(map(SelectedSplit, table_indices, result.branch_indices, weights, cut_codes, strict=True))

    def _record_branches(self, tables: ContingencyTableQuery, weights_by_table: dict[int, CountArray]) -> None:
        """For the audit, the branches of a split are a table of its attribute."""
        chunks = [
            SparseContingencyTables(np.full(len(weights), index), np.arange(len(weights)), weights.T.astype(np.float64))
            for index, weights in weights_by_table.items()
            if self.server.transcript
        ]
        record_observed_tables(self.server, tables, chunks)

    @override
    async def find_best_splits(self, query: BestSplitQuery) -> SplitSelection:
        score_bits = get_score_bits(query)
        self._check_scoring_upload(query)
        cell_counts = self._count_dense_cells(query)
        encoding = await self.prepare_query(query.tables)
        code_ranges = self._get_code_ranges(query.tables)
        node_starts = find_segment_starts(query.tables.subset_indices)
        boundaries = [*node_starts.tolist(), len(cell_counts)]
        splits = []
        for nodes in split_by_cost(sum_segments(cell_counts, node_starts), _BATCH_CELL_COUNT):
            batch = slice(boundaries[nodes.start], boundaries[nodes.stop])
            request = ScoringRequest(
                query.tables.get_batch(batch),
                query.rules,
                encoding,
                score_bits,
                code_ranges[batch],
                query.counts_towards_mean[batch],
            )
            await self.send_request(request)
            splits += self._decode_splits(await self.gather_result(), request, batch.start)
        self._record_branches(query.tables, {split.table_index: split.branch_weights for split in splits})
        return SplitSelection(splits, code_ranges[:, 0] < code_ranges[:, 1])

    @override
    async def find_top_attributes(self, query: TopAttributesQuery) -> IntArray:
        score_bits = get_score_bits(query)
        self._check_scoring_upload(query)
        encoding = await self.prepare_query(query.tables)
        code_ranges = self._get_code_ranges(query.tables)
        await self.send_request(
            ScoringRequest(query.tables, query.rules, encoding, score_bits, code_ranges, top_count=query.count)
        )
        return query.tables.attribute_indices[list((await self.gather_result()).table_indices)]

    @override
    async def compute_branch_weights(self, query: BranchWeightQuery) -> FloatArray:
        request = BranchWeightRequest(query, await self.prepare_query(query.tables))
        await self.send_request(request)
        weights = await self.receive_branch_weights(request)
        self._record_branches(query.tables, dict(enumerate(np.split(weights, query.get_branch_offsets()[1:-1]))))
        return weights
