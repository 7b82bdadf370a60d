"""`secret-shared` over a horizontal partition, where a party's own counts are its share of the totals.

With more than three parties, the others upload their counts under masks, and the server shares the sum.
For a sorted table, each party provides its non-empty cells, and the parties learn how many those are in a level.
"""

from functools import partial
from typing import override

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray, RingArray, split_into_shapes
from ppdm_net.data.encoding import EncodedSchema
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.fixed_point import CountEncoding
from ppdm_net.mpc.relay import relay_until
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.secure_aggregation import aggregate_masked_vectors, compute_secure_sum, send_masked_vector
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.protocols.base import UploadLimitOptions
from ppdm_net.protocols.dataset import AlignedDataset
from ppdm_net.protocols.horizontal_learner import decode_whole_model, encode_common_columns, train_and_broadcast
from ppdm_net.protocols.secret_shared.messages import BranchWeightRequest, ScoringRequest
from ppdm_net.protocols.secret_shared.party import SharedTables, score_tables
from ppdm_net.protocols.secret_shared.server import SharedSplitOracle
from ppdm_net.protocols.secret_shared.tables import (
    create_dense_chunks,
    create_sorted_chunk,
    find_sorted_attributes,
    get_next_splittable_codes,
)
from ppdm_net.protocols.server_learner import serve_requests
from ppdm_net.queries.kernels.contingency import ContingencyTableBuilder
from ppdm_net.queries.local import LocalOracle
from ppdm_net.queries.types import ClassCountQuery, ContingencyTableQuery
from ppdm_net.serialization import Message
from ppdm_net.tasks.base import SymbolicTask
from ppdm_net.tasks.model import Model

type _Request = ClassCountQuery | ScoringRequest | BranchWeightRequest
_REQUEST_TYPES: tuple[type[_Request], ...] = (ClassCountQuery, ScoringRequest, BranchWeightRequest)
_CLASS_COUNT_ENCODING = CountEncoding(4)


async def run_party(party: PartyContext, task: SymbolicTask, dataset: AlignedDataset) -> Model:
    training_input = await encode_common_columns(party, task, dataset)
    oracle = LocalOracle(training_input.encoder)
    trained_model = await serve_requests(party, oracle, _REQUEST_TYPES, _RequestHandler(party, oracle).handle_request)
    return decode_whole_model(task, trained_model, training_input)


def _compute_weights(
    query: ContingencyTableQuery, subset_indices: IntArray, builder: ContingencyTableBuilder
) -> FloatArray:
    """Return the flattened dense tables, followed by the total weight of each subset."""
    dense_weights = builder.compute_dense_tables(query)
    subsets = map(builder.row_subsets.get_subset, subset_indices.tolist())
    return np.append(dense_weights, [subset.total_weight for subset in subsets])


class _RequestHandler:
    def __init__(self, party: PartyContext, oracle: LocalOracle) -> None:
        self._party = party
        self._oracle = oracle
        self._schema = oracle.schema
        self._is_sorted = find_sorted_attributes(self._schema)
        self._arithmetic = SharedArithmetic(party)

    async def handle_request(self, request: _Request) -> None:
        match request:
            case ClassCountQuery():
                class_counts = await self._oracle.count_classes(request)
                await send_masked_vector(self._party, _CLASS_COUNT_ENCODING.encode_counts(class_counts))
            case BranchWeightRequest():
                weights = await self._oracle.compute_branch_weights(request.query)
                await send_masked_vector(self._party, request.count_encoding.encode_counts(weights))
            case ScoringRequest():
                await self._answer_scoring(request)

    async def _answer_scoring(self, request: ScoringRequest) -> None:
        arithmetic, encoding = self._arithmetic, request.count_encoding
        query = self._oracle.define_subsets(request.tables)
        is_sorted = self._is_sorted[query.attribute_indices]
        dense_indices = np.flatnonzero(~is_sorted)
        subset_indices, table_nodes = np.unique(query.subset_indices, return_inverse=True)
        local_weights = self._oracle.sum_builder_results(
            partial(_compute_weights, query.select_tables(dense_indices), subset_indices)
        )
        dense_shape = (self._schema.class_count, (len(local_weights) - len(subset_indices)) // self._schema.class_count)
        weights, node_weights = split_into_shapes(
            await arithmetic.share_sum(Ring.INTEGERS, encoding.encode_counts(local_weights).astype(np.uint64)),
            [dense_shape, subset_indices.shape],
        )
        entries = await self._share_entries(query, np.flatnonzero(is_sorted), encoding) if is_sorted.any() else None
        if arithmetic.is_shareholder:
            chunks = create_dense_chunks(arithmetic, self._schema, request, dense_indices, weights)
            if entries is not None and entries.size:
                chunks.append(await create_sorted_chunk(arithmetic, self._schema, entries))
            await score_tables(arithmetic, request, SharedTables(chunks, node_weights[table_nodes]))

    async def _share_entries(
        self, query: ContingencyTableQuery, table_indices: IntArray, encoding: CountEncoding
    ) -> RingArray:
        """Return shares of all parties' non-empty cells, as `create_sorted_chunk` takes them."""
        party = self._party
        parts = [np.zeros((3 + self._schema.class_count, 0), np.uint64)]
        for attribute_index in np.unique(query.attribute_indices[table_indices]).tolist():
            indices = np.flatnonzero(query.attribute_indices == attribute_index)
            for cells in await self._oracle.compute_contingency_tables(query.select_tables(indices)):
                next_codes = get_next_splittable_codes(self._schema.attributes[attribute_index], cells.codes)
                fields = [indices[cells.table_indices], cells.codes, next_codes, encoding.encode_counts(cells.weights)]
                parts.append(np.vstack([field.astype(np.uint64) for field in fields]))
        local_entries = np.hstack(parts)
        is_own = np.arange(len(party.party_names)) == party.index
        entry_counts = await compute_secure_sum(party, is_own * local_entries.shape[1])
        summand = np.zeros((len(local_entries), entry_counts.sum()), np.uint64)
        summand[:, is_own.repeat(entry_counts)] = local_entries
        return await self._arithmetic.share_sum(Ring.INTEGERS, summand)


class _HorizontalOracle(SharedSplitOracle):
    _row_count: int
    _has_fractional_weights = False

    @override
    async def count_classes(self, query: ClassCountQuery) -> IntArray:
        await self.server.broadcast(query)
        class_counts = (await aggregate_masked_vectors(self.server)).astype(np.int64)
        self._row_count = int(class_counts.sum())
        return class_counts

    @override
    async def prepare_query(self, tables: ContingencyTableQuery) -> CountEncoding:
        self._has_fractional_weights |= tables.new_subsets.has_fractional_weights
        return CountEncoding.from_max_count(self._row_count, is_fractional=self._has_fractional_weights)

    @override
    async def send_request(self, request: Message) -> None:
        await self.server.broadcast(request)

    @override
    async def receive_branch_weights(self, request: BranchWeightRequest) -> FloatArray:
        return request.count_encoding.decode_counts(await aggregate_masked_vectors(self.server))


async def run_server(server: ServerContext, task: SymbolicTask, options: UploadLimitOptions) -> None:
    schema = await relay_until(server, EncodedSchema)
    await train_and_broadcast(server, task, schema, _HorizontalOracle(server, task, options, schema))
