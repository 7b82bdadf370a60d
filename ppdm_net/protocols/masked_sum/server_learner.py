"""Secure aggregation with the output at the server, which runs the learner on codes.

Input: each party's rows. Output: the model, at every party.
Leakage: the server learns every query's result over all rows, by code. The parties learn the bin edges, the queries
and the model.

1. The parties compute secure quantiles for the bin edges, and permute each column's codes by the group secret.
2. The server broadcasts each query. The parties answer it on their own rows, and secure-sum the counts to the server.
3. The server broadcasts the encoded model, and the parties decode it.
"""

from functools import partial
from typing import override

import numpy as np

from ppdm_net.arrays import CountArray, IntArray, RingArray, split_by_cost
from ppdm_net.data.encoding import EncodedSchema
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.fixed_point import CountEncoding
from ppdm_net.mpc.relay import relay_until
from ppdm_net.mpc.secure_aggregation import aggregate_masked_vectors, send_masked_vector
from ppdm_net.protocols.base import UploadLimitOptions
from ppdm_net.protocols.dataset import AlignedDataset
from ppdm_net.protocols.horizontal_learner import decode_whole_model, encode_common_columns, train_and_broadcast
from ppdm_net.protocols.server_learner import (
    check_upload_limit,
    serve_requests,
)
from ppdm_net.queries.local import LocalOracle
from ppdm_net.queries.oracle import QueryOracle
from ppdm_net.queries.types import (
    ClassCountQuery,
    ContingencyTableQuery,
    CoverageQuery,
    ItemsetSupportQuery,
    ItemSupportQuery,
    SparseContingencyTables,
)
from ppdm_net.serialization import Message
from ppdm_net.tasks.base import SymbolicTask
from ppdm_net.tasks.model import Model

_BATCH_CELL_COUNT = 1 << 22

type _CountQuery = ClassCountQuery | ItemSupportQuery | ItemsetSupportQuery | CoverageQuery


class SumRequest(Message, frozen=True):
    """Asks for the local result of `query`, in `encoding`."""

    query: _CountQuery | ContingencyTableQuery
    encoding: CountEncoding


async def run_party(party: PartyContext, task: SymbolicTask, dataset: AlignedDataset) -> Model:
    training_input = await encode_common_columns(party, task, dataset)
    oracle = LocalOracle(training_input.encoder)

    async def send_local_result(request: SumRequest) -> None:
        counts: CountArray
        if isinstance(request.query, ContingencyTableQuery):
            counts = oracle.compute_dense_tables(request.query)
        else:
            counts = await oracle.execute_query(request.query)
        await send_masked_vector(party, request.encoding.encode_counts(counts))

    trained_model = await serve_requests(party, oracle, (SumRequest,), send_local_result)
    return decode_whole_model(task, trained_model, training_input)


async def run_server(server: ServerContext, task: SymbolicTask, options: UploadLimitOptions) -> None:
    schema = await relay_until(server, EncodedSchema)
    oracle = _AggregatingOracle(server, task, options, schema)
    await train_and_broadcast(server, task, schema, oracle)


class _AggregatingOracle(QueryOracle):
    def __init__(
        self, server: ServerContext, task: SymbolicTask, options: UploadLimitOptions, schema: EncodedSchema
    ) -> None:
        self._server = server
        self._schema = schema
        self._check_upload = partial(check_upload_limit, server, task, options)
        self._max_count = 2**32 - 1  # Until the class counts give the row count.
        self._has_fractional_weights = False

    @property
    def _encoding(self) -> CountEncoding:
        return CountEncoding.from_max_count(self._max_count, is_fractional=self._has_fractional_weights)

    async def _aggregate_results(self, request: SumRequest) -> RingArray:
        await self._server.broadcast(request)
        return await aggregate_masked_vectors(self._server)

    async def _aggregate_counts(self, query: _CountQuery) -> IntArray:
        return (await self._aggregate_results(SumRequest(query, CountEncoding.from_max_count(self._max_count)))).astype(
            np.int64
        )

    @override
    async def count_classes(self, query: ClassCountQuery) -> IntArray:
        class_counts = await self._aggregate_counts(query)
        self._max_count = int(class_counts.sum())
        return class_counts

    @override
    async def count_items(self, query: ItemSupportQuery) -> IntArray:
        return await self._aggregate_counts(query)

    @override
    async def count_itemsets(self, query: ItemsetSupportQuery) -> IntArray:
        self._check_upload(len(query.itemsets) * self._encoding.byte_width * len(self._server.parties))
        return await self._aggregate_counts(query)

    @override
    async def count_uncovered_rows(self, query: CoverageQuery) -> IntArray:
        return await self._aggregate_counts(query)

    @override
    async def compute_contingency_tables(self, query: ContingencyTableQuery) -> list[SparseContingencyTables]:
        self._has_fractional_weights |= query.new_subsets.has_fractional_weights
        encoding = self._encoding
        cardinalities = self._schema.get_cardinalities()
        cell_counts = cardinalities[query.attribute_indices] * self._schema.class_count
        self._check_upload(int(cell_counts.sum()) * encoding.byte_width * len(self._server.parties))
        chunks = []
        for tables in split_by_cost(cell_counts, _BATCH_CELL_COUNT):
            batch = query.get_batch(tables)
            dense = await self._aggregate_results(SumRequest(batch, encoding))
            table_offsets = np.cumsum([0, *cardinalities[batch.attribute_indices]])
            cells = np.flatnonzero(dense.any(axis=0))
            table_indices = table_offsets.searchsorted(cells, "right") - 1
            weights = encoding.decode_counts(dense.take(cells, axis=1))
            chunks.append(
                SparseContingencyTables(tables.start + table_indices, cells - table_offsets[table_indices], weights)
            )
        return chunks
