"""`secret-shared`: C4.5 on additively shared contingency tables, with the server as the dealer.

Input: each party's rows or columns. Output: the model, or its shards.
Leakage: the server learns each node's split as symbols, with the class weights of its branches and of its merged small
branches, and the same for the subtrees that pruning tries to raise. It also sees the counts of each level as
multisets, which sums can regroup. The parties learn the unpruned tree's splits as symbols, and in a vertical session
each node's number of rows. docs/privacy.md has the details.

1. The server runs the learner, and asks for the best splits of all nodes of a level.
2. The parties obtain shares of the contingency tables: `horizontal` and `vertical` say how.
3. The shareholders score the tables with `queries.splits`, over `arithmetic`, and open each node's winner.
4. They open the winners' branch weights to the server, with the branches below `min_count` added together.
"""

from functools import cached_property
from typing import override

from ppdm_net.config.schema import Partition, Session
from ppdm_net.protocols.base import SHARD_LEAKAGE, SYMBOL_LEAKAGE, ServerLearnerProtocol, UploadLimitOptions
from ppdm_net.queries.kinds import QueryKind
lazy from ppdm_net.mpc.concurrency import MemoryBudget
lazy from ppdm_net.mpc.context import ServerContext
lazy from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership, Trainer
lazy from ppdm_net.protocols.secret_shared import horizontal, vertical

_SERVER_LEAKAGE = (
    "Your contingency tables stay secret-shared. The server learns the tree as symbols, with exact class counts, and "
    "each level's counts in a secret order. Near the root of a large table it can regroup those by their sums, "
    f"though not name their column or value. {SYMBOL_LEAKAGE}"
)


class SecretSharingProtocol(ServerLearnerProtocol):
    name = "secret-shared"
    query_kinds = QueryKind.TREE_QUERIES
    options_type = UploadLimitOptions
    batches_final_training = True
    options: UploadLimitOptions


class HorizontalSecretSharing(SecretSharingProtocol):
    partition = Partition.HORIZONTAL

    @override
    def describe_leakage(self) -> list[str]:
        return [
            _SERVER_LEAKAGE,
            "Every party learns the frequent categories, round bin edges, the splits before pruning, and the model "
            "with rounded counts.",
        ]

    @override
    def create_trainer(self, session: Session, dataset: AlignedDataset) -> Trainer:
        return lambda party, row_indices: horizontal.run_party(party, self.task, dataset.select_rows(row_indices))

    @override
    async def run_server(self, server: ServerContext, labels: LabelOwnership) -> None:
        await horizontal.run_server(server, self.task, self.options)


class VerticalSecretSharing(SecretSharingProtocol):
    partition = Partition.VERTICAL

    @cached_property
    def _memory_budget(self) -> MemoryBudget:
        return MemoryBudget()

    @override
    def describe_leakage(self) -> list[str]:
        return [
            _SERVER_LEAKAGE,
            "The first three parties learn how many codes each of your columns has, the splits as symbols, and the "
            "exact number of rows at each node. They cannot tell which rows those are.",
            SHARD_LEAKAGE,
        ]

    @override
    def create_trainer(self, session: Session, dataset: AlignedDataset) -> Trainer:
        return lambda party, row_indices: vertical.run_party(party, self.task, dataset.select_rows(row_indices))

    @override
    async def run_server(self, server: ServerContext, labels: LabelOwnership) -> None:
        await vertical.run_server(server, self.task, self.options, labels, self._memory_budget)
