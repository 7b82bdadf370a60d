"""`blind-count`: server-aided scalar products on permuted columns. It hardens paper 2's scalar product.

Input: each party's columns of the matched rows. Output: at each party, the model with only its own conditions readable.
Leakage: the server learns each query's result by code, and the cross-tabulation of the columns sent for it, but
cannot link rows between queries. The parties learn the model's structure and counts.

1. Each party sends its encoded schema and its class counts.
2. If one party has all columns of a query, it sends the counts.
3. Otherwise the server assigns the query a stream index. Each party involved derives a permutation from it, and
   sends one permuted column: 0 for a row that its conditions exclude, and otherwise a code.
4. The server cross-tabulates the columns.
5. Many itemsets with few distinct parts at each party are instead counted by `masked_products`.
6. For the associative classifier, the bitmap of uncovered rows is XOR-shared between the first two parties.
7. The server sends each party its model shard.
"""

from typing import override

from ppdm_net.config.schema import Partition, Session
from ppdm_net.protocols.base import SHARD_LEAKAGE, SYMBOL_LEAKAGE, CountDisclosingProtocol
lazy from ppdm_net.mpc.context import ServerContext
lazy from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership, Trainer
lazy from ppdm_net.protocols.permuted_count.party import run_party
lazy from ppdm_net.protocols.permuted_count.server import run_server


class PermutedCountProtocol(CountDisclosingProtocol):
    name = "blind-count"
    partition = Partition.VERTICAL

    @override
    def describe_leakage(self) -> list[str]:
        return [
            "For each query, one column of symbols leaves in its own random order, or under a mask. The server learns "
            "contingency tables; where a class has one row at a node of a tree, they show that row as symbols. "
            f"{SYMBOL_LEAKAGE}",
            SHARD_LEAKAGE,
        ]

    @override
    def create_trainer(self, session: Session, dataset: AlignedDataset) -> Trainer:
        return lambda party, row_indices: run_party(party, self.task, dataset.select_rows(row_indices))

    @override
    async def run_server(self, server: ServerContext, labels: LabelOwnership) -> None:
        await run_server(server, self.task, self.options, labels)
