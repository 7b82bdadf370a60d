"""`published`: each of the three papers as written, for measuring what the hardening costs. For public data only."""

from typing import override

from ppdm_net.config.schema import Partition, Session
from ppdm_net.protocols.base import SHARD_LEAKAGE, ServerLearnerProtocol, TrainingProtocol
from ppdm_net.protocols.perturbed import PerturbedProtocol
from ppdm_net.queries.kinds import QueryKind
lazy from ppdm_net.mpc.context import ServerContext
lazy from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership, Trainer
lazy from ppdm_net.protocols.published import cell_encryption, plain_sum, signed_moments


class PlainSumProtocol(TrainingProtocol):
    name = "published"
    partition = Partition.HORIZONTAL
    query_kinds = QueryKind.MOMENTS
    unsafe_disclosure = "the server reads this site's counts and sums"

    @override
    def describe_leakage(self) -> list[str]:
        return [
            "The server reads your counts and sums as they are. Every party learns their totals, which are the model."
        ]

    @override
    def create_trainer(self, session: Session, dataset: AlignedDataset) -> Trainer:
        return lambda party, row_indices: plain_sum.run_party(party, self.task, dataset.select_rows(row_indices))

    @override
    async def run_server(self, server: ServerContext, labels: LabelOwnership) -> None:
        await plain_sum.run_server(server)


class SignedPerturbedProtocol(PerturbedProtocol):
    """Its leakage is that of `perturbed`."""

    name = "published"
    unsafe_disclosure = "it is a paper's protocol as written, meant for measurements on public data"

    @override
    def create_trainer(self, session: Session, dataset: AlignedDataset) -> Trainer:
        return signed_moments.create_trainer(session, self.task, dataset, self.options.noise)

    @override
    async def run_server(self, server: ServerContext, labels: LabelOwnership) -> None:
        await signed_moments.run_server(server, self.task, labels, self.options.noise)


class CellEncryptionProtocol(ServerLearnerProtocol):
    name = "published"
    partition = Partition.VERTICAL
    unsafe_disclosure = "the server can decrypt every name and cell"

    @override
    def describe_leakage(self) -> list[str]:
        return ["Your whole table leaves under a key that the server chose. It can read every cell.", SHARD_LEAKAGE]

    @override
    def create_trainer(self, session: Session, dataset: AlignedDataset) -> Trainer:
        return lambda party, row_indices: cell_encryption.run_party(party, self.task, dataset.select_rows(row_indices))

    @override
    async def run_server(self, server: ServerContext, labels: LabelOwnership) -> None:
        await cell_encryption.run_server(server, self.task, labels)
