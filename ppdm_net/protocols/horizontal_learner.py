"""Training at the server over a horizontal partition: the common codes, and the distribution of the model."""

from functools import partial

from ppdm_net.data.encoding import EncodedSchema, TableEncoder
from ppdm_net.data.order_statistics import sort_numeric_columns
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.quantiles import compute_global_edges
from ppdm_net.protocols.dataset import AlignedDataset
from ppdm_net.protocols.server_learner import TrainedModel, ask_owner, run_server_learner
from ppdm_net.queries.oracle import QueryOracle
from ppdm_net.serialization import encode_message
from ppdm_net.tasks.base import SymbolicTask
from ppdm_net.tasks.model import Model, TrainingInput


async def encode_common_columns(party: PartyContext, task: SymbolicTask, dataset: AlignedDataset) -> TrainingInput:
    """Agree on bin edges and on a secret order of each column's categories. Send the server the `EncodedSchema`."""
    table = dataset.table
    assert task.bin_count is not None
    edges = (
        await compute_global_edges(party, sort_numeric_columns(table), task.bin_count) if table.numeric_columns else []
    )
    is_exact = task.bin_count == 0 and party.session.privacy.min_count == 1
    encoder = TableEncoder.from_edges(table, edges, is_exact, party.shared_randomness.next_permutation)
    await party.server.send(encoder.schema)
    return dataset.create_training_input(party.session, encoder)


def decode_whole_model(task: SymbolicTask, message: TrainedModel, training_input: TrainingInput) -> Model:
    return message.get_model(task).decode(training_input).canonicalize_order()


async def train_and_broadcast(
    server: ServerContext, task: SymbolicTask, schema: EncodedSchema, count_oracle: QueryOracle
) -> None:
    model = await run_server_learner(
        server, task, schema, count_oracle, partial(ask_owner, server.parties[0]), are_queries_visible=True
    )
    await server.broadcast(TrainedModel(encode_message(model)))
