"""Outsourced mining under a secret substitution of each column's values.

Input: each party's columns of the matched rows. Output: at each party, the model with only its own conditions readable.
Leakage: the server learns the whole table as codes, which frequency analysis can relabel. The parties learn the
model's structure and counts.

1. The parties permute the rows by the group secret, since the server knows the order of their pseudonyms.
2. Each party sends its encoded schema and its columns. The first label holder adds the labels.
3. The server runs the learner on the joined table, and sends each party its model shard.
"""

from collections.abc import Awaitable, Callable

from ppdm_net.arrays import IntArray
from ppdm_net.data.batches import MemoryBatches
from ppdm_net.data.column import Column
from ppdm_net.data.encoding import EncodedSchema, EncodedTable
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.net.channel import Channel
from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership
from ppdm_net.protocols.server_learner import serve_requests
from ppdm_net.protocols.vertical_learner import (
    AttributeOwnership,
    decode_shard,
    encode_local_columns,
    train_and_distribute,
)
from ppdm_net.queries.local import EncodedTableOracle, LocalOracle
from ppdm_net.serialization import CompressedArray, Message
from ppdm_net.tasks.base import SymbolicTask
from ppdm_net.tasks.model import Model


def _compress_codes(column: Column, codes: IntArray) -> Message:
    return CompressedArray.from_array(codes)


async def _receive_codes(party: Channel) -> IntArray:
    return (await party.receive(CompressedArray)).to_array()


async def run_party(
    party: PartyContext,
    task: SymbolicTask,
    dataset: AlignedDataset,
    create_upload: Callable[[Column, IntArray], Message] = _compress_codes,
) -> Model:
    dataset = dataset.select_rows(party.shared_randomness.next_permutation(dataset.table.row_count))
    training_input = encode_local_columns(party, task, dataset)
    oracle = LocalOracle(training_input.encoder)
    sends_labels = dataset.labels.holder_indices[:1] == [party.index]
    await party.server.send(oracle.table.schema)
    for attribute_index, column in enumerate(dataset.table.all_columns if sends_labels else dataset.table.columns):
        await party.server.send(create_upload(column, oracle.table.get_codes(attribute_index)))
    return decode_shard(party, task, await serve_requests(party, oracle), training_input)


async def run_server(
    server: ServerContext,
    task: SymbolicTask,
    labels: LabelOwnership,
    receive_upload: Callable[[Channel], Awaitable[IntArray]] = _receive_codes,
) -> None:
    ownership = AttributeOwnership(await server.gather(EncodedSchema), labels)
    codes = [
        await receive_upload(server.parties[owner_index]) for owner_index in ownership.attribute_owners[:-1].tolist()
    ]
    label_codes = await receive_upload(server.parties[labels.holder_indices[0]]) if labels.holder_indices else None
    row_count = max((len(column) for column in [*codes, label_codes] if column is not None), default=0)
    table = EncodedTable(ownership.schema, row_count, codes, label_codes)
    await train_and_distribute(
        server,
        task,
        ownership,
        EncodedTableOracle(table.schema, lambda: MemoryBatches(table)),
        are_queries_visible=False,
    )
