"""`masked-sum`: secure aggregation of query results over a horizontal partition. It hardens paper 1."""

from typing import override

from ppdm_net.config.schema import Partition, Session
from ppdm_net.protocols.base import (
    SYMBOL_LEAKAGE,
    CountDisclosingProtocol,
    TrainingProtocol,
)
from ppdm_net.queries.kinds import QueryKind
lazy from ppdm_net.mpc.context import ServerContext
lazy from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership, Trainer
lazy from ppdm_net.protocols.masked_sum import party_learner, server_learner


class PartyLearnerMaskedSum(TrainingProtocol):
    name = "masked-sum"
    partition = Partition.HORIZONTAL
    query_kinds = QueryKind.CLASS_COUNTS | QueryKind.MOMENTS | QueryKind.SUMMARIES | QueryKind.REGRESSION

    @override
    def describe_leakage(self) -> list[str]:
        lines = ["Your counts and sums leave under masks. The server learns only unnamed sums of clipped counts."]
        if QueryKind.REGRESSION not in self.task.query_kinds:
            return [
                *lines,
                "Every party learns the totals, which are the model. Groups below `privacy.min_count` are suppressed.",
            ]
        return [
            *lines,
            "The server also solves each Newton step, under a random change of basis that it does not know.",
            "Every party learns each category's total, each number's mean and deviation, each iteration's "
            "coefficients and likelihood, and the standard errors. No role reads the Hessian.",
        ]

    @override
    def create_trainer(self, session: Session, dataset: AlignedDataset) -> Trainer:
        return lambda party, row_indices: party_learner.run_party(party, self.task, dataset.select_rows(row_indices))

    @override
    async def run_server(self, server: ServerContext, labels: LabelOwnership) -> None:
        await party_learner.run_server(server)


class ServerLearnerMaskedSum(CountDisclosingProtocol):
    name = "masked-sum"
    partition = Partition.HORIZONTAL

    @override
    def describe_leakage(self) -> list[str]:
        return [
            f"Your counts leave under masks. The server learns their exact totals by symbol. {SYMBOL_LEAKAGE}",
            "Every party learns the frequent categories, round bin edges, the learner's queries, and the model with "
            "rounded counts.",
        ]

    @override
    def create_trainer(self, session: Session, dataset: AlignedDataset) -> Trainer:
        return lambda party, row_indices: server_learner.run_party(party, self.task, dataset.select_rows(row_indices))

    @override
    async def run_server(self, server: ServerContext, labels: LabelOwnership) -> None:
        await server_learner.run_server(server, self.task, self.options)
