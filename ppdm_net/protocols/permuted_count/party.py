"""The party's side of `blind-count`."""

from functools import lru_cache
from typing import assert_never

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray, get_min_dtype, pack_bits, unpack_bits
from ppdm_net.crypto.prg import generate_permutation
from ppdm_net.mpc.context import PartyContext
from ppdm_net.protocols.dataset import AlignedDataset
from ppdm_net.protocols.permuted_count.masked_products import provide_factor
from ppdm_net.protocols.permuted_count.messages import (
    CoverageRequest,
    ItemsetRequest,
    PermutedColumn,
    ProductRequest,
    QueryResponse,
    TableRequest,
)
from ppdm_net.protocols.server_learner import serve_requests
from ppdm_net.protocols.vertical_learner import decode_shard, encode_local_columns, send_local_schema
from ppdm_net.queries.local import LocalOracle
from ppdm_net.queries.types import REMOTE_ATTRIBUTE, ItemSupportQuery
from ppdm_net.tasks.base import SymbolicTask
from ppdm_net.tasks.model import Model

type _Request = ItemSupportQuery | TableRequest | ItemsetRequest | ProductRequest | CoverageRequest
_REQUEST_TYPES: tuple[type[_Request], ...] = (
    ItemSupportQuery,
    TableRequest,
    ItemsetRequest,
    ProductRequest,
    CoverageRequest,
)


async def run_party(party: PartyContext, task: SymbolicTask, dataset: AlignedDataset) -> Model:
    training_input = encode_local_columns(party, task, dataset)
    oracle = LocalOracle(training_input.encoder)
    await send_local_schema(party, oracle)
    trained_model = await serve_requests(party, oracle, _REQUEST_TYPES, _RequestHandler(party, oracle).handle_request)
    return decode_shard(party, task, trained_model, training_input)


class _RequestHandler:
    def __init__(self, party: PartyContext, oracle: LocalOracle) -> None:
        self._party = party
        self._oracle = oracle
        self._table = oracle.table
        self._row_count = oracle.table.row_count
        self._cached_cells: dict[tuple[int, bool], tuple[IntArray, int]] = {}
        self._uncovered_share: BoolArray | None = None

    async def handle_request(self, request: _Request) -> None:
        match request:
            case ItemSupportQuery():
                response = QueryResponse(local_counts=self._oracle.item_index.count_items())
            case TableRequest():
                response = self._answer_tables(request)
            case ItemsetRequest():
                response = self._answer_itemsets(request)
            case ProductRequest():
                bitmaps = self._oracle.item_index.get_row_bitmap(request.itemsets)
                await provide_factor(self._party, request, bitmaps, self._row_count)
                return
            case CoverageRequest():
                response = self._answer_coverage(request)
            case _:
                assert_never(request)
        await self._party.server.send(response)

    def _get_permutation(self, stream_index: int) -> IntArray:
        return generate_permutation(self._party.indexed_randomness.next_keystream(stream_index), self._row_count)

    def _match_items(self, items: IntArray) -> BoolArray:
        return unpack_bits(self._oracle.item_index.get_row_bitmap(items), self._row_count)

    def _get_cells(self, attribute_index: int, includes_class: bool) -> tuple[IntArray, int]:
        """Return each row's (value, class) code plus 1, or 0 if the value is missing, and the number of codes."""
        key = (attribute_index, includes_class)
        if key not in self._cached_cells:
            table = self._table
            is_local = attribute_index != REMOTE_ATTRIBUTE
            cardinality = table.schema.attributes[attribute_index].cardinality if is_local else 1
            class_count = table.schema.class_count if includes_class else 1
            values = table.codes[attribute_index].astype(np.int64) if is_local else np.zeros(self._row_count, np.int64)
            cells = values * class_count + 1
            if includes_class:
                cells += table.labels
            cells[values == cardinality] = 0
            code_count = cardinality * class_count
            self._cached_cells[key] = (cells.astype(get_min_dtype(code_count)), code_count)
        return self._cached_cells[key]

    def _get_weight_indices(self, subset_index: int) -> tuple[IntArray, list[float]]:
        """Return the distinct weights, and each row's index among them plus 1, or 0 if it is outside the subset."""
        row_indices, weights = self._oracle.contingency_builder.row_subsets.get_subset(subset_index)
        distinct_weights, inverse = (np.ones(1), 0) if weights is None else np.unique(weights, return_inverse=True)
        weight_indices = np.zeros(self._row_count, get_min_dtype(len(distinct_weights)))
        weight_indices[row_indices] = inverse + 1
        return weight_indices, [] if (distinct_weights == 1).all() else distinct_weights.tolist()

    def _answer_tables(self, request: TableRequest) -> QueryResponse:
        builder = self._oracle.contingency_builder
        builder.row_subsets.add_definitions(request.new_subsets)
        get_weight_indices = lru_cache(maxsize=1)(self._get_weight_indices)  # A subset's tables are adjacent.
        columns = []
        fields = (request.stream_indices, request.subset_indices, request.attribute_indices, request.includes_class)
        for stream_index, subset_index, attribute_index, includes_class in zip(
            *(field.tolist() for field in fields), strict=True
        ):
            weight_indices, weight_factors = get_weight_indices(subset_index)
            cells, code_count = self._get_cells(attribute_index, includes_class)
            if len(weight_factors) > 1:
                wide_type = get_min_dtype(len(weight_factors) * code_count).type
                is_included = (weight_indices > 0) & (cells > 0)
                cells = ((weight_indices - wide_type(1)) * wide_type(code_count) + cells) * is_included
            else:
                cells = cells * weight_indices
            has_codes = code_count > 1 or len(weight_factors) > 1
            columns.append(
                PermutedColumn.from_cells(cells.take(self._get_permutation(stream_index)), has_codes, weight_factors)
            )
        has_local_tables = len(request.local_query.subset_indices) > 0
        local_tables = builder.compute_tables(request.local_query) if has_local_tables else []
        return QueryResponse(tuple(columns), tuple(local_tables))

    def _answer_itemsets(self, request: ItemsetRequest) -> QueryResponse:
        columns = []
        for stream_index, items in zip(request.stream_indices.tolist(), request.joint_itemsets, strict=True):
            cells = self._match_items(items).view(np.uint8).take(self._get_permutation(stream_index))
            columns.append(PermutedColumn.from_cells(cells, has_codes=False))
        return QueryResponse(
            tuple(columns), local_counts=self._oracle.item_index.count_itemsets(request.local_itemsets)
        )

    def _answer_coverage(self, request: CoverageRequest) -> QueryResponse:
        randomness = self._party.indexed_randomness
        if request.uncovered_share is not None:
            permuted_share = unpack_bits(request.uncovered_share, self._row_count)
            self._uncovered_share = randomness.invert_permutation(request.share_stream_index, permuted_share)
        class_cells, code_count = self._get_cells(REMOTE_ATTRIBUTE, request.includes_class)
        columns = []
        shares = []
        for stream_index, items in enumerate(request.antecedents, request.first_stream_index):
            keystream = randomness.next_keystream(stream_index)
            permutation = generate_permutation(keystream, self._row_count)
            cells = class_cells * self._match_items(items)
            columns.append(PermutedColumn.from_cells(cells.take(permutation), has_codes=code_count > 1))
            if self._uncovered_share is not None:  # Both shares get the same pad, which cancels at the server.
                share = pack_bits(self._uncovered_share.take(permutation))
                shares.append(share ^ keystream.read_array(len(share), np.uint64))
        return QueryResponse(tuple(columns), uncovered_shares=tuple(shares))
