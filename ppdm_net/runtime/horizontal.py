"""The workflow's steps for a horizontal partition. Each party tests and predicts on its own."""

from functools import cached_property
from typing import override

import numpy as np

from ppdm_net.arrays import IntArray
from ppdm_net.data.alignment import get_class_warnings
from ppdm_net.data.table import Table
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.relay import RelayComplete, relay_until
from ppdm_net.mpc.secure_aggregation import (
    compute_secure_sum,
    decide_jointly,
    relay_secure_sum,
)
from ppdm_net.net.metrics import Phase
from ppdm_net.privacy.cohort import check_horizontal_cohort
from ppdm_net.privacy.contribution import JointDecision, check_class_count, check_split_sizes
from ppdm_net.privacy.training_tables import TrainingTables
from ppdm_net.protocols.dataset import AlignedDataset
from ppdm_net.protocols.ground_truth import InputTable
from ppdm_net.protocols.rare_categories import serve_category_decisions, suppress_rare_categories
from ppdm_net.protocols.schema_alignment import align_schema_party, align_schema_server
from ppdm_net.runtime.checkpoint import serve_checkpoint
from ppdm_net.runtime.party_files import PartyFiles
from ppdm_net.runtime.plan import SessionPlan
from ppdm_net.runtime.score_aggregation import SecureScoreAggregator
from ppdm_net.runtime.site_comparison import SiteComparer
from ppdm_net.runtime.workflow import FoldIndices, ProtocolPartySteps, ServerSteps
from ppdm_net.tasks.evaluation import (
    assign_party_folds,
    summarize_matrices,
)
from ppdm_net.tasks.model import Model, get_fields
from ppdm_net.tasks.score_histograms import (
    add_horizontal_scores,
)
from ppdm_net.tasks.scored_rows import PartyScores


def create_training_tables(plan: SessionPlan, table: Table, party_name: str) -> TrainingTables:
    session = plan.session
    return TrainingTables(
        table, session.party_names.index(party_name), session.privacy.min_count, query_kinds=plan.task.query_kinds
    )


async def _run_decision[Result](party: PartyContext, decision: JointDecision[Result]) -> Result:
    result = await decide_jointly(party, decision)
    await party.server.send(RelayComplete())
    return result


class HorizontalPartySteps(ProtocolPartySteps):
    def __init__(self, plan: SessionPlan, files: PartyFiles) -> None:
        super().__init__(plan, files)
        self._fold_models: dict[int, Model] = {}  # Of the present repeat.
        self._scores = PartyScores()
        self._comparer = SiteComparer(plan)

    @override
    async def align_inputs(self) -> None:
        party = self.party
        if self.session.uses_stored_model:
            self.inspect_prediction_file(self.model.get_input_fields(), is_joint=False)
            await self.pass_checkpoint()
            return
        party.meter.start_phase(Phase.SCHEMA)
        party.record_local_value(lambda: InputTable.from_table(self.table))
        await party.establish_group_secret()
        self.table, self.result.suppression_notes = await suppress_rare_categories(party, self.table)
        local_class_count = len(self.table.class_names)
        self.table = await align_schema_party(party, self.table)
        self.dataset = AlignedDataset(self.table, self.table.class_names)
        self.result.warnings += get_class_warnings(party.name, local_class_count, len(self.table.class_names))
        self.inspect_prediction_file(get_fields(self.table), is_joint=False)
        await self.pass_checkpoint()
        if self.session.where:
            await _run_decision(party, check_horizontal_cohort(self.table, self.min_count))
        if self.plan.task.is_classifier:
            check_class_count(len(self.table.class_names))
        if self.session.evaluation:
            (total_row_count,) = (await compute_secure_sum(party, np.array([self.table.row_count]))).tolist()
            check_split_sizes(self.session, total_row_count - self.table.row_count)

    @cached_property
    def _training_tables(self) -> TrainingTables:
        return create_training_tables(self.plan, self.table, self.party.name)

    @override
    async def assign_folds(self, repeat_index: int) -> None:
        table = assign_party_folds(self.session, repeat_index, self.party.name, self.table)
        await _run_decision(self.party, self._training_tables.adjust_folds(table, self.evaluation_config.fold_count))

    @override
    def get_training_rows(self, fold_index: int | None) -> IntArray | None:
        return (
            None
            if fold_index is None
            else np.flatnonzero(self._training_tables.fold_table.get_fold_indices() != fold_index)
        )

    @override
    async def train_model(self, party: PartyContext, fold_index: int | None) -> Model:
        table = await _run_decision(party, self._training_tables.select_training_table(fold_index))
        if fold_index is None:
            self.result.add_suppressed_cells(self._training_tables.suppressed_cell_count)
        dataset = AlignedDataset(table, table.class_names, final_model=self.get_final_model(fold_index))
        return await self.plan.protocol.create_trainer(self.session, dataset)(party, None)

    @override
    async def score_model(self, party: PartyContext, model: Model, fold_index: int) -> None:
        self._fold_models[fold_index] = model

    @override
    async def run_trainings(self, fold_indices: FoldIndices) -> None:
        await super().run_trainings(fold_indices)
        if models := [self._fold_models[index] for index in fold_indices if index is not None]:
            self._scores.add_repeat(models, self._training_tables.fold_table)
            await self._comparer.score_local_models(self._training_tables.fold_table, len(models))

    @override
    async def aggregate_evaluation(self) -> None:
        party, class_names = self.party, self.table.class_names
        matrices = await compute_secure_sum(party, self._scores.compute_confusion_matrices(len(class_names)))
        summary = summarize_matrices(self.evaluation_config, matrices, class_names)
        rows = self._scores.get_rows()
        self.evaluation = await add_horizontal_scores(summary, [rows], SecureScoreAggregator(party), self.min_count)
        await party.server.send(RelayComplete())
        self.result.comparison = self._comparer.compare_models(rows, len(class_names))

    @override
    async def predict_new_rows(self) -> None:
        if self.prediction_table:
            self.party.meter.start_phase(Phase.RESULTS)
            self.result.add_local_predictions(self.model, self.prediction_table)


class HorizontalServerSteps(ServerSteps):
    @override
    async def align_inputs(self) -> None:
        if self.session.uses_stored_model:
            await serve_checkpoint(self.server)
            return
        self.server.meter.start_phase(Phase.SCHEMA)
        await self.server.relay_group_secret()
        await serve_category_decisions(self.server)
        await align_schema_server(self.server)
        await serve_checkpoint(self.server)
        if self.session.where:
            await relay_until(self.server, RelayComplete)
        if self.session.evaluation:
            await relay_secure_sum(self.server)

    @override
    async def assign_folds(self, repeat_index: int) -> None:
        await relay_until(self.server, RelayComplete)

    @override
    async def serve_training(self, server: ServerContext, *, is_for_evaluation: bool) -> None:
        await relay_until(server, RelayComplete)  # The parties decide what they contribute.
        await super().serve_training(server, is_for_evaluation=is_for_evaluation)

    @override
    async def aggregate_evaluation(self) -> None:
        await relay_until(self.server, RelayComplete)

    @override
    async def predict_new_rows(self) -> None:
        """The parties predict without the server."""
