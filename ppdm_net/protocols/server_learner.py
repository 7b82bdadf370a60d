"""What the protocols share in which the server runs the learner."""

from collections.abc import Awaitable, Callable
from typing import cast, override

from ppdm_net.arrays import IntArray
from ppdm_net.data.encoding import EncodedSchema
from ppdm_net.errors import InputError
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.net.channel import Channel
from ppdm_net.protocols.base import UploadLimitOptions
from ppdm_net.protocols.ground_truth import NodeClassCounts, SmallCounts
from ppdm_net.queries.local import LocalOracle
from ppdm_net.queries.oracle import QueryOracle
from ppdm_net.queries.splits.types import SplitQuery
from ppdm_net.queries.types import (
    ContingencyTableQuery,
    OwnerQuery,
    Query,
    SparseContingencyTables,
    ThresholdQuery,
    TieBreakQuery,
)
from ppdm_net.serialization import Message, decode_message
from ppdm_net.tasks.base import LearnerPrivacy, SymbolicTask
from ppdm_net.tasks.conditions import EncodedModel


class OwnerResponse(Message, frozen=True):
    codes: IntArray


class TrainedModel(Message, frozen=True):
    """Ends a training. In a vertical session, `condition_owners` has the party index behind each condition."""

    encoded_model: bytes
    condition_owners: tuple[int | None, ...] = ()
    hides_labels: bool = False
    label_shares: list[int] | None = None

    def get_model(self, task: SymbolicTask) -> EncodedModel:
        return decode_message(self.encoded_model, task.get_encoded_model_type())


async def serve_requests[M: Message](
    party: PartyContext,
    oracle: LocalOracle,
    request_types: tuple[type[M], ...] = (),
    handle_request: Callable[[M], Awaitable[None]] | None = None,
) -> TrainedModel:
    """Answer the server's owner queries and the protocol's own requests until the model arrives."""
    while True:
        message: Message = await party.server.receive(TrainedModel, ThresholdQuery, TieBreakQuery, *request_types)
        if isinstance(message, TrainedModel):
            return message
        if isinstance(message, ThresholdQuery | TieBreakQuery):
            await party.server.send(OwnerResponse(await oracle.resolve_owner_query(message)))
        else:
            assert isinstance(message, request_types)
            assert handle_request is not None
            await handle_request(message)


async def ask_owner(owner: Channel, query: OwnerQuery) -> IntArray:
    await owner.send(query)
    return (await owner.receive(OwnerResponse)).codes


def record_observed_tables(
    server: ServerContext, query: ContingencyTableQuery, chunks: list[SparseContingencyTables]
) -> None:
    server.record_local_value(lambda: SmallCounts.from_arrays(chunk.weights for chunk in chunks))
    server.record_local_value(lambda: NodeClassCounts.from_tables(query, chunks))


class _RoutingOracle(QueryOracle):
    """Routes owner queries and count queries to their handlers, and records the counts that the server sees."""

    def __init__(
        self, server: ServerContext, count_oracle: QueryOracle, resolve: Callable[[OwnerQuery], Awaitable[IntArray]]
    ) -> None:
        self._server = server
        self._count_oracle = count_oracle
        self._resolve = resolve

    @override
    async def resolve_owner_query(self, query: OwnerQuery) -> IntArray:
        return await self._resolve(query)

    @override
    async def execute_query[Result](self, query: Query[Result]) -> Result:
        is_split_query = issubclass(type(query), SplitQuery)
        if is_split_query and not self._count_oracle.computes_tables:
            return await self._count_oracle.execute_query(query)
        if is_split_query or issubclass(type(query), ThresholdQuery | TieBreakQuery):
            return await super().execute_query(query)
        result = await self._count_oracle.execute_query(query)
        if isinstance(query, ContingencyTableQuery):
            record_observed_tables(self._server, query, cast("list[SparseContingencyTables]", result))
        else:
            self._server.record_local_value(lambda: SmallCounts.from_arrays([cast("IntArray", result)]))
        return result


async def run_server_learner(
    server: ServerContext,
    task: SymbolicTask,
    schema: EncodedSchema,
    count_oracle: QueryOracle,
    resolve_owner_query: Callable[[OwnerQuery], Awaitable[IntArray]],
    *,
    are_queries_visible: bool,
    hides_labels: bool = False,
) -> EncodedModel:
    privacy = LearnerPrivacy.from_session(server.session, are_queries_visible=are_queries_visible)
    privacy = privacy._replace(hides_labels=hides_labels and are_queries_visible)
    return await _RoutingOracle(server, count_oracle, resolve_owner_query).run_learner(
        task.train_encoded_model(schema, privacy)
    )


def check_upload_limit(
    server: ServerContext, task: SymbolicTask, options: UploadLimitOptions, expected_bytes: int
) -> None:
    """Raise before a query whose responses would exceed `max_upload_mb`."""
    total_megabytes = (server.meter.payload_received + expected_bytes) // 10**6
    if total_megabytes > options.max_upload_mb:
        raise InputError(
            f"The next level would bring the uploads to about {total_megabytes:,} MB, past the limit of "
            f"{options.max_upload_mb:,} MB. {task.cost_reduction_hint}; or raise `options.max_upload_mb`."
        )
