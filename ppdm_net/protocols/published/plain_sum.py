"""Paper 1: aggregation by a third party, without masks.

Input: each party's rows. Output: the moments of all rows, at every party.
Leakage: the server learns each party's counts and sums.

1. Each party sends its sufficient statistics.
2. The server adds them, and broadcasts the moments.
"""

import numpy as np

from ppdm_net.arrays import IntArray
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.secure_aggregation import add_big_integers
from ppdm_net.protocols.dataset import AlignedDataset
from ppdm_net.protocols.masked_sum.party_learner import pack_power_sums, unpack_statistics
from ppdm_net.queries.kernels.moments import (
    compute_sufficient_statistics,
    convert_sufficient_statistics,
    get_cardinalities,
)
from ppdm_net.queries.local import PrecomputedMomentsOracle
from ppdm_net.queries.types import ClassMoments
from ppdm_net.serialization import Message
from ppdm_net.tasks.base import Task
from ppdm_net.tasks.model import Model


class PlainStatistics(Message, frozen=True):
    class_count: int
    cardinalities: list[int | None]
    counts: IntArray
    packed_sums: bytes


async def run_party(party: PartyContext, task: Task, dataset: AlignedDataset) -> Model:
    statistics = compute_sufficient_statistics(dataset.table)
    cardinalities = get_cardinalities(dataset.table.columns)
    counts = statistics.counts.astype(np.uint32)
    await party.server.send(
        PlainStatistics(len(dataset.class_names), cardinalities, counts, pack_power_sums(statistics))
    )
    oracle = PrecomputedMomentsOracle(await party.server.receive(ClassMoments))
    return await oracle.run_learner(task.train_model(dataset.create_training_input(party.session)))


async def run_server(server: ServerContext) -> None:
    uploads = await server.gather(PlainStatistics)
    counts = np.sum([upload.counts for upload in uploads], axis=0)
    statistics = unpack_statistics(counts, add_big_integers([upload.packed_sums for upload in uploads]), len(uploads))
    await server.broadcast(convert_sufficient_statistics(statistics, uploads[0].cardinalities, uploads[0].class_count))
