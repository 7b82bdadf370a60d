"""`secret-shared` over a vertical partition. After `vertical_setup`, a table is a sum over a node's shuffled rows."""

from typing import override

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.config.schema import Session
from ppdm_net.data.encoding import Attribute, EncodedSchema, EncodedTable
from ppdm_net.errors import InputError
from ppdm_net.mpc.concurrency import MemoryBudget
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.dealer import MAX_SHAREHOLDERS
from ppdm_net.mpc.fixed_point import CountEncoding
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.protocols.base import UploadLimitOptions
from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership
from ppdm_net.protocols.secret_shared.hidden_subsets import HiddenSubsets, count_branch_cells
from ppdm_net.protocols.secret_shared.messages import BranchWeightRequest, ScoringRequest
from ppdm_net.protocols.secret_shared.opened_subsets import OpenedSubsets
from ppdm_net.protocols.secret_shared.party import score_tables
from ppdm_net.protocols.secret_shared.server import SharedSplitOracle
from ppdm_net.protocols.secret_shared.shuffled_table import ShuffledTable
from ppdm_net.protocols.secret_shared.vertical_setup import SetupRequest, serve_setup, share_shuffled_columns
from ppdm_net.protocols.server_learner import serve_requests
from ppdm_net.protocols.vertical_learner import (
    AttributeOwnership,
    decode_shard,
    encode_local_columns,
    gather_local_schemas,
    send_local_schema,
    train_and_distribute,
)
from ppdm_net.queries.local import LocalOracle
from ppdm_net.queries.types import ClassCountQuery, ContingencyTableQuery
from ppdm_net.serialization import Message
from ppdm_net.tasks.base import SymbolicTask
from ppdm_net.tasks.model import Model

type _Request = SetupRequest | ScoringRequest | BranchWeightRequest
_REQUEST_TYPES: tuple[type[_Request], ...] = (SetupRequest, ScoringRequest, BranchWeightRequest)


def _has_fractional_weights(session: Session) -> bool:
    """Under suppression, a missing value follows the largest branch."""
    return session.privacy.min_count == 1


async def run_party(party: PartyContext, task: SymbolicTask, dataset: AlignedDataset) -> Model:
    training_input = encode_local_columns(party, task, dataset)
    oracle = LocalOracle(training_input.encoder)
    await send_local_schema(party, oracle)
    handler = _RequestHandler(party, oracle.table)
    trained_model = await serve_requests(party, oracle, _REQUEST_TYPES, handler.handle_request)
    return decode_shard(party, task, trained_model, training_input)


class _RequestHandler:
    # Only at a shareholder. The others get no request after the set-up.
    _opened_subsets: OpenedSubsets
    _hidden_subsets: HiddenSubsets

    def __init__(self, party: PartyContext, table: EncodedTable) -> None:
        self._party = party
        self._table = table
        self._arithmetic = SharedArithmetic(party)

    async def handle_request(self, request: _Request) -> None:
        match request:
            case SetupRequest():
                if shares := await share_shuffled_columns(self._arithmetic, request, self._table):
                    self._opened_subsets = OpenedSubsets(ShuffledTable(self._arithmetic, request, shares))
                    self._hidden_subsets = HiddenSubsets(self._opened_subsets)
            case ScoringRequest():
                await self._opened_subsets.add_definitions(request.tables.new_subsets)
                await score_tables(self._arithmetic, request, await self._opened_subsets.share_tables(request))
            case BranchWeightRequest():
                subsets = self._opened_subsets if _has_fractional_weights(self._party.session) else self._hidden_subsets
                await subsets.add_definitions(request.query.tables.new_subsets)
                await self._party.server.send(await subsets.share_branch_weights(request.query))


class _VerticalOracle(SharedSplitOracle):
    def __init__(
        self,
        server: ServerContext,
        task: SymbolicTask,
        options: UploadLimitOptions,
        ownership: AttributeOwnership,
        class_counts: IntArray,
    ) -> None:
        super().__init__(server, task, options, ownership.schema)
        self._class_counts = class_counts
        self._max_table_megabytes = options.max_upload_mb // MAX_SHAREHOLDERS
        self._is_set_up = False
        row_count = int(class_counts.sum())
        attributes = [Attribute(attribute.cardinality, attribute.is_ordered) for attribute in self.schema.attributes]
        self._setup = SetupRequest(
            EncodedSchema(attributes, self.schema.class_count),
            self.is_sorted,
            ownership.attribute_owners[:-1],
            ownership.labels.holder_indices[0],
            row_count,
            CountEncoding.from_max_count(row_count, is_fractional=_has_fractional_weights(server.session)),
        )

    @property
    def table_bytes(self) -> int:
        """The size of the one-hot shares at each shareholder."""
        return self._setup.get_layout().byte_count

    @override
    async def count_classes(self, query: ClassCountQuery) -> IntArray:
        return self._class_counts

    @override
    async def prepare_query(self, tables: ContingencyTableQuery) -> CountEncoding:
        if not self._is_set_up:
            table_megabytes = self.table_bytes // 10**6
            if table_megabytes > self._max_table_megabytes:
                raise InputError(
                    f"The shares of rows × classes × categories and bins would take {table_megabytes:,} MB at each of "
                    f"the first parties, past a third of `options.max_upload_mb`. Lower `options.bins`, list columns "
                    "with many categories under `ignore`, or raise `options.max_upload_mb`."
                )
            await serve_setup(self.server, self._setup)
            self._is_set_up = True
        return self._setup.count_encoding

    @override
    async def send_request(self, request: Message) -> None:
        for party in self.server.parties[:MAX_SHAREHOLDERS]:
            await party.send(request)

    @override
    async def receive_branch_weights(self, request: BranchWeightRequest) -> FloatArray:
        if _has_fractional_weights(self.server.session):
            return request.count_encoding.decode_counts(np.vstack((await self.gather_result()).arrays))
        return count_branch_cells(request.query, await self.gather_result(Ring.BITS))


async def run_server(
    server: ServerContext,
    task: SymbolicTask,
    options: UploadLimitOptions,
    labels: LabelOwnership,
    memory_budget: MemoryBudget,
) -> None:
    ownership, class_counts = await gather_local_schemas(server, labels)
    oracle = _VerticalOracle(server, task, options, ownership, class_counts)
    async with memory_budget.reserve_bytes(oracle.table_bytes):
        await train_and_distribute(server, task, ownership, oracle, are_queries_visible=True)
