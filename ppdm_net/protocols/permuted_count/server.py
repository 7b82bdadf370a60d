"""The server's side of `blind-count`."""

import secrets
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial, reduce
from typing import override

import numpy as np

from ppdm_net.arrays import Bitmap, BoolArray, FloatArray, IntArray, pack_bits, split_by_cost
from ppdm_net.mpc.context import ServerContext
from ppdm_net.protocols.base import UploadLimitOptions
from ppdm_net.protocols.dataset import LabelOwnership
from ppdm_net.protocols.permuted_count.masked_products import count_supports
from ppdm_net.protocols.permuted_count.messages import (
    QUERY_OVERHEAD,
    CoverageRequest,
    ItemsetRequest,
    PermutedColumn,
    ProductRequest,
    QueryResponse,
    TableRequest,
    get_set_bits,
)
from ppdm_net.protocols.permuted_count.product_blocks import ProductBlock, find_product_blocks
from ppdm_net.protocols.server_learner import check_upload_limit
from ppdm_net.protocols.vertical_learner import (
    TARGET_OWNER,
    AttributeOwnership,
    gather_local_schemas,
    hides_counts,
    train_and_distribute,
)
from ppdm_net.queries.oracle import QueryOracle
from ppdm_net.queries.types import (
    PADDING_ITEM,
    REMOTE_ATTRIBUTE,
    ClassCountQuery,
    ContingencyTableQuery,
    CoverageQuery,
    ItemsetSupportQuery,
    ItemSupportQuery,
    RowSubsetDefinitions,
    SparseContingencyTables,
)
from ppdm_net.serialization import Message
from ppdm_net.tasks.base import SymbolicTask

_BATCH_CELL_COUNT = 1 << 22  # Rows times joint queries.
_NO_OWNER = -2  # In place of a party index, for a padding item.


async def run_server(
    server: ServerContext, task: SymbolicTask, options: UploadLimitOptions, labels: LabelOwnership
) -> None:
    ownership, class_counts = await gather_local_schemas(server, labels)
    oracle = _CrossTabulationOracle(server, ownership, class_counts, partial(check_upload_limit, server, task, options))
    await train_and_distribute(server, task, ownership, oracle, are_queries_visible=True)


def _intersect_bitmaps(bitmaps: Iterable[Bitmap]) -> Bitmap:
    intersection: Bitmap = reduce(np.bitwise_and, bitmaps)
    return intersection


class _Routing:
    """Which parties each of a list of queries involves."""

    def __init__(self, is_involved: BoolArray) -> None:
        self.is_involved = is_involved  # Query by party.
        self.is_joint: BoolArray = is_involved.sum(axis=1) > 1

    def get_local_queries(self, batch: slice, party_index: int) -> IntArray:
        return np.flatnonzero(self.is_involved[batch, party_index] & ~self.is_joint[batch]) + int(batch.start)

    def get_joint_queries(self, batch: slice, party_index: int) -> IntArray:
        return np.flatnonzero(self.is_involved[batch, party_index] & self.is_joint[batch]) + int(batch.start)

    def group_columns(
        self, batch: slice, responses: list[QueryResponse]
    ) -> Iterator[tuple[int, dict[int, PermutedColumn]]]:
        """Yield each joint query of `batch` with its columns by party."""
        remaining_columns = [iter(response.columns) for response in responses]
        for query_index in (np.flatnonzero(self.is_joint[batch]) + batch.start).tolist():
            party_indices = self.is_involved[query_index].nonzero()[0].tolist()
            yield query_index, {party_index: next(remaining_columns[party_index]) for party_index in party_indices}


class _CrossTabulationOracle(QueryOracle):
    def __init__(
        self,
        server: ServerContext,
        ownership: AttributeOwnership,
        class_counts: IntArray,
        check_upload: Callable[[int], None],
    ) -> None:
        self._server = server
        self._ownership = ownership
        self._class_counts = class_counts
        self._check_upload = check_upload
        self._row_count = int(class_counts.sum())
        self._party_indices = np.arange(len(server.parties))
        self._is_label_holder = np.isin(self._party_indices, ownership.labels.holder_indices)
        self._subset_parties = [np.zeros(len(server.parties), np.bool)]  # Who has a condition on each row subset.
        # For each antecedent of the last `CoverageQuery`: its stream index, and the uncovered rows if it is accepted.
        self._coverage_outcomes: list[tuple[int, Bitmap]] = []

    async def _exchange_batches(
        self, routing: _Routing, bits_per_row: int, create_request: Callable[[slice, int], Message]
    ) -> AsyncIterator[tuple[slice, list[QueryResponse]]]:
        """Yield each batch's responses. The parties work on the next batch while the caller processes this one."""
        column_count = int(routing.is_involved[routing.is_joint].sum())
        self._check_upload(column_count * self._row_count * bits_per_row // 8)
        costs = np.where(routing.is_joint, self._row_count + QUERY_OVERHEAD + 1, 1)
        pending_batches: deque[slice] = deque()
        for batch in split_by_cost(costs, _BATCH_CELL_COUNT):
            for party_index, party in enumerate(self._server.parties):
                await party.send(create_request(batch, party_index))
            pending_batches.append(batch)
            if len(pending_batches) > 1:
                yield pending_batches.popleft(), await self._server.gather(QueryResponse)
        for batch in pending_batches:
            yield batch, await self._server.gather(QueryResponse)

    def _select_label_providers(self, is_involved: BoolArray) -> IntArray:
        """Return, for each query, a label holder that is involved anyway if there is one, and otherwise the first."""
        providers: IntArray = (self._is_label_holder * (1 + is_involved)).argmax(axis=1)
        return providers

    @override
    async def count_classes(self, query: ClassCountQuery) -> IntArray:
        return self._class_counts

    @override
    async def count_items(self, query: ItemSupportQuery) -> IntArray:
        await self._server.broadcast(query)
        supports = []
        for schema, response in zip(
            self._ownership.party_schemas, await self._server.gather(QueryResponse), strict=True
        ):
            assert response.local_counts is not None
            supports.append(response.local_counts[: schema.get_cardinalities().sum()])
        return np.concatenate([*supports, self._class_counts[: self._ownership.schema.class_count]])

    @override
    async def compute_contingency_tables(self, query: ContingencyTableQuery) -> list[SparseContingencyTables]:
        ownership = self._ownership
        new_subsets = query.new_subsets
        subset_owners = ownership.attribute_owners[new_subsets.attribute_indices]
        for parent_index, owner_index in zip(new_subsets.parent_indices.tolist(), subset_owners.tolist(), strict=True):
            self._subset_parties.append(self._subset_parties[parent_index] | (self._party_indices == owner_index))
        owners = ownership.attribute_owners[query.attribute_indices]
        is_involved = np.array([self._subset_parties[index] for index in query.subset_indices.tolist()])
        is_involved |= self._party_indices == owners[:, None]
        label_providers = np.where(self._is_label_holder[owners], owners, self._select_label_providers(is_involved))
        routing = _Routing(is_involved | (self._party_indices == label_providers[:, None]))
        first_stream_index = self._server.reserve_stream_indices(len(owners))
        no_subsets = RowSubsetDefinitions.from_list()

        def create_request(batch: slice, party_index: int) -> TableRequest:
            local = routing.get_local_queries(batch, party_index)
            joint = routing.get_joint_queries(batch, party_index)
            local_attributes = ownership.get_local_attributes(party_index, query.attribute_indices[local])
            return TableRequest(
                new_subsets=no_subsets if batch.start else self._redact_subsets(new_subsets, party_index),
                local_query=ContingencyTableQuery(no_subsets, query.subset_indices[local], local_attributes),
                stream_indices=first_stream_index + joint,
                subset_indices=query.subset_indices[joint],
                attribute_indices=ownership.get_local_attributes(party_index, query.attribute_indices[joint]),
                includes_class=label_providers[joint] == party_index,
            )

        chunks = []
        async for batch, responses in self._exchange_batches(routing, 2, create_request):
            for party_index, response in enumerate(responses):
                local = routing.get_local_queries(batch, party_index)
                chunks += [tables.renumber_tables(local) for tables in response.local_tables]
            joint_tables = []
            for table_index, columns in routing.group_columns(batch, responses):
                cardinality = ownership.schema.attributes[query.attribute_indices[table_index]].cardinality
                weights = self._cross_tabulate(
                    columns, int(owners[table_index]), cardinality, int(label_providers[table_index])
                )
                codes = np.flatnonzero(weights.any(axis=0))
                joint_tables.append((np.full(len(codes), table_index), codes, weights.take(codes, axis=1)))
            if joint_tables:
                chunks.append(
                    SparseContingencyTables(*(np.hstack(arrays) for arrays in zip(*joint_tables, strict=True)))
                )
        return chunks

    def _redact_subsets(self, subsets: RowSubsetDefinitions, party_index: int) -> RowSubsetDefinitions:
        """Keep only the party's own conditions."""
        attribute_indices = self._ownership.get_local_attributes(party_index, subsets.attribute_indices)
        is_local = attribute_indices != REMOTE_ATTRIBUTE
        return RowSubsetDefinitions(
            subsets.parent_indices,
            attribute_indices,
            subsets.min_codes * is_local,
            subsets.max_codes * is_local,
            subsets.missing_weights * is_local,
            [codes if is_own else () for codes, is_own in zip(subsets.excluded_codes, is_local, strict=True)],
        )

    def _cross_tabulate(
        self,
        columns: dict[int, PermutedColumn],
        owner_index: int,
        cardinality: int,
        provider_index: int,
        row_filter: Bitmap | None = None,
    ) -> FloatArray:
        """Return class by code weights of the rows that all parties include, each the product of its factors."""
        class_count = self._ownership.schema.class_count
        bitmaps = {party_index: column.get_bitmap() for party_index, column in columns.items()}
        included_rows = _intersect_bitmaps(bitmaps.values())
        row_indices = get_set_bits(included_rows if row_filter is None else included_rows & row_filter)
        cells = np.zeros(len(row_indices), np.int64)
        weights = None
        for party_index, column in columns.items():
            if column.codes is None and not column.weight_factors:
                continue
            codes = column.get_codes(bitmaps[party_index], row_indices)
            if column.weight_factors:
                code_count = (cardinality if party_index == owner_index else 1) * (
                    class_count if party_index == provider_index else 1
                )
                weight_indices, codes = np.divmod(codes, code_count)
                factors = np.array(column.weight_factors).take(weight_indices)
                weights = factors if weights is None else factors * weights
            cells += codes if party_index == provider_index else codes * class_count
        return (
            np.bincount(cells, weights, cardinality * class_count)
            .reshape(cardinality, class_count)
            .T.astype(np.float64)
        )

    def _find_involved_parties(self, owners: IntArray) -> BoolArray:
        is_involved = np.zeros((len(self._party_indices), len(owners)), np.bool)
        for column in owners.T:
            is_involved |= column == self._party_indices[:, None]
        return is_involved.T

    def _get_item_owners(self, itemsets: IntArray) -> IntArray:
        owners: IntArray = np.where(itemsets == PADDING_ITEM, _NO_OWNER, self._ownership.item_owners[itemsets])
        indices, positions = np.divmod(np.flatnonzero(owners == TARGET_OWNER), owners.shape[1])
        owners[indices, positions] = self._select_label_providers(self._find_involved_parties(owners[indices]))
        return owners

    def _get_local_itemsets(self, party_index: int, itemsets: IntArray, owners: IntArray) -> IntArray:
        """Sorting and trimming the padding hide the positions and the number of the other parties' items."""
        local_items = np.where(
            owners == party_index, self._ownership.get_local_items(party_index, itemsets), PADDING_ITEM
        )
        width = int((local_items != PADDING_ITEM).sum(axis=1).max(initial=1))
        return np.sort(local_items)[:, -width:].astype(np.int32)

    def _find_disclosable_itemsets(self, itemsets: IntArray) -> BoolArray:
        """Return the candidates that follow from every party's shard. A `ProductPlan` discloses its itemsets."""
        labels, session = self._ownership.labels, self._server.session
        if hides_counts(labels, session):
            return np.zeros(len(itemsets), np.bool)
        if any(labels.hides_labels_from(index, session) for index in self._party_indices.tolist()):
            lacks_target: BoolArray = (self._ownership.item_owners[itemsets] != TARGET_OWNER).all(axis=1)
            return lacks_target
        return np.ones(len(itemsets), np.bool)

    async def _count_by_products(self, block: ProductBlock) -> IntArray:
        stream_index = self._server.reserve_stream_indices(1)
        for factor_index, party_index in enumerate(block.party_indices):
            itemsets = self._ownership.get_local_items(party_index, block.factor_itemsets[factor_index])
            request = ProductRequest(block.plan, stream_index, factor_index, itemsets.astype(np.int32))
            await self._server.parties[party_index].send(request)
        return await count_supports(self._server, block.plan, block.party_indices, self._row_count)

    @override
    async def count_itemsets(self, query: ItemsetSupportQuery) -> IntArray:
        itemsets = query.itemsets
        owners = self._get_item_owners(itemsets)
        is_eligible = _Routing(self._find_involved_parties(owners)).is_joint & self._find_disclosable_itemsets(itemsets)
        blocks = list(find_product_blocks(itemsets, owners, np.flatnonzero(is_eligible), self._row_count))
        self._check_upload(sum(block.plan.count_bytes(self._row_count) for block in blocks))
        counts = np.zeros(len(itemsets), np.int64)
        is_pending = np.ones(len(itemsets), np.bool)
        for block in blocks:
            counts[block.itemset_indices] = await self._count_by_products(block)
            is_pending[block.itemset_indices] = False
        counts[is_pending] = await self._count_by_columns(itemsets[is_pending], owners[is_pending])
        return counts

    async def _count_by_columns(self, itemsets: IntArray, owners: IntArray) -> IntArray:
        routing = _Routing(self._find_involved_parties(owners))
        first_stream_index = self._server.reserve_stream_indices(len(itemsets))

        def create_request(batch: slice, party_index: int) -> ItemsetRequest:
            local = routing.get_local_queries(batch, party_index)
            joint = routing.get_joint_queries(batch, party_index)
            return ItemsetRequest(
                local_itemsets=self._get_local_itemsets(party_index, itemsets[local], owners[local]),
                stream_indices=first_stream_index + joint,
                joint_itemsets=self._get_local_itemsets(party_index, itemsets[joint], owners[joint]),
            )

        counts = np.zeros(len(itemsets), np.int64)
        async for batch, responses in self._exchange_batches(routing, 1, create_request):
            for party_index, response in enumerate(responses):
                assert response.local_counts is not None
                counts[routing.get_local_queries(batch, party_index)] = response.local_counts
            for itemset_index, columns in routing.group_columns(batch, responses):
                counts[itemset_index] = np.bitwise_count(
                    _intersect_bitmaps(column.get_bitmap() for column in columns.values())
                ).sum()
        return counts

    @override
    async def count_uncovered_rows(self, query: CoverageQuery) -> IntArray:
        """The share holders permute their shares for each antecedent, so the server joins them in a new order."""
        server = self._server
        antecedents = query.antecedents
        self._check_upload(len(antecedents) * (len(server.parties) + 3) * self._row_count // 8)
        shares: dict[int, Bitmap] = {}
        share_stream_index = 0
        if query.accepted_index is not None:
            share_stream_index, uncovered_rows = self._coverage_outcomes[query.accepted_index]
            random_share = np.frombuffer(secrets.token_bytes(uncovered_rows.nbytes), np.uint64)
            shares = {0: random_share, 1: random_share ^ uncovered_rows}
        first_stream_index = server.reserve_stream_indices(len(antecedents))
        owners = self._get_item_owners(antecedents)
        provider_index = self._ownership.labels.holder_indices[0]
        for party_index, party in enumerate(server.parties):
            local_antecedents = self._get_local_itemsets(party_index, antecedents, owners)
            includes_class = party_index == provider_index
            await party.send(
                CoverageRequest(
                    first_stream_index, local_antecedents, includes_class, shares.get(party_index), share_stream_index
                )
            )
        responses = await server.gather(QueryResponse)
        counts = []
        self._coverage_outcomes = []
        for index in range(len(antecedents)):
            if responses[0].uncovered_shares:
                uncovered_rows = responses[0].uncovered_shares[index] ^ responses[1].uncovered_shares[index]
            else:
                uncovered_rows = pack_bits(np.ones(self._row_count, np.bool))
            columns = {party_index: response.columns[index] for party_index, response in enumerate(responses)}
            counts.append(self._cross_tabulate(columns, _NO_OWNER, 1, provider_index, uncovered_rows)[:, 0])
            matched_rows = _intersect_bitmaps(column.get_bitmap() for column in columns.values())
            self._coverage_outcomes.append((first_stream_index + index, uncovered_rows & ~matched_rows))
        return np.array(counts, np.int64)
