"""`ciphered-table`: outsourced mining of a table under a substitution cipher. It hardens paper 3."""

from typing import override

from ppdm_net.config.schema import Partition, Session
from ppdm_net.protocols.base import SHARD_LEAKAGE, ServerLearnerProtocol
lazy from ppdm_net.mpc.context import ServerContext
lazy from ppdm_net.protocols.ciphered_table import protocol
lazy from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership, Trainer


class CipheredTableProtocol(ServerLearnerProtocol):
    name = "ciphered-table"
    partition = Partition.VERTICAL
    unsafe_disclosure = "the server gets every row as symbols, and can relabel most cells"

    @override
    def describe_leakage(self) -> list[str]:
        return [
            "Your whole table leaves as symbols, in random order. A server that knows the population can relabel most.",
            SHARD_LEAKAGE,
        ]

    @override
    def create_trainer(self, session: Session, dataset: AlignedDataset) -> Trainer:
        return lambda party, row_indices: protocol.run_party(party, self.task, dataset.select_rows(row_indices))

    @override
    async def run_server(self, server: ServerContext, labels: LabelOwnership) -> None:
        await protocol.run_server(server, self.task, labels)
