"""The order of every session's steps. Parties, the server and pooled runs each implement the steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import override

import numpy as np

from ppdm_net.arrays import IntArray
from ppdm_net.config.problems import Problem, get_problems, has_errors
from ppdm_net.config.schema import EvaluationConfig, Session
from ppdm_net.data.table import Table
from ppdm_net.errors import DataError
from ppdm_net.mpc.concurrency import run_party_instances, run_server_instances
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.net.metrics import Phase, TrafficMeter
from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership
from ppdm_net.protocols.ground_truth import GroundTruthTable, ReceivedModel
from ppdm_net.runtime.checkpoint import pass_checkpoint
from ppdm_net.runtime.party_files import PartyFiles
from ppdm_net.runtime.plan import SessionPlan
from ppdm_net.runtime.results import PartyResult
from ppdm_net.tasks.evaluation_summary import EvaluationSummary
from ppdm_net.tasks.model import Field, Model
from ppdm_net.tasks.storage import serialize_model

_TRAINING_BYTES_PER_CELL = 8

type FoldIndices = Sequence[int | None]  # Each stands for a training without that fold, and None for the final one.


class WorkflowSteps(ABC):
    def __init__(self, plan: SessionPlan) -> None:
        self.plan = plan
        self.session = plan.session
        self.min_count = plan.session.privacy.min_count

    @abstractmethod
    async def align_inputs(self) -> None:
        """Agree on the schema or the rows, suppress small groups, and validate the files to classify."""

    async def prepare_training(self) -> None:  # noqa: B027
        """Do what a dry run must not, because it spends a privacy budget."""

    @abstractmethod
    async def assign_folds(self, repeat_index: int) -> None: ...

    @abstractmethod
    async def run_trainings(self, fold_indices: FoldIndices) -> None:
        """Train, and test each fold's model on that fold."""

    @abstractmethod
    async def aggregate_evaluation(self) -> None: ...

    @abstractmethod
    async def predict_new_rows(self) -> None: ...

    @property
    def batches_final_training(self) -> bool:
        return self.plan.protocol.batches_final_training and not self.session.is_differentially_private


async def run_workflow(
    steps: WorkflowSteps, session: Session, meter: TrafficMeter, *, is_dry_run: bool = False
) -> None:
    await steps.align_inputs()
    if is_dry_run:
        return
    await steps.prepare_training()
    needs_final_training = not session.uses_stored_model
    if evaluation := session.evaluation:
        if steps.plan.task.starts_folds_from_final_model and not session.is_differentially_private:
            meter.start_phase(Phase.TRAINING)
            await steps.run_trainings([None])
            needs_final_training = False
        for repeat_index in range(evaluation.repeats):
            detail = f"{repeat_index + 1}/{evaluation.repeats}" if evaluation.repeats > 1 else ""
            meter.start_phase(Phase.EVALUATION, detail)
            await steps.assign_folds(repeat_index)
            fold_indices: list[int | None] = list(range(evaluation.folds or 1))
            if steps.batches_final_training and repeat_index == evaluation.repeats - 1:
                meter.start_phase(Phase.TRAINING)
                fold_indices.append(None)
                needs_final_training = False
            await steps.run_trainings(fold_indices)
        if meter.phase is not Phase.EVALUATION:
            meter.start_phase(Phase.EVALUATION)
        await steps.aggregate_evaluation()
    if needs_final_training:
        meter.start_phase(Phase.TRAINING)
        await steps.run_trainings([None])
    await steps.predict_new_rows()
    meter.start_phase(Phase.RESULTS)


def _get_phase(fold_index: int | None) -> Phase:
    return Phase.TRAINING if fold_index is None else Phase.EVALUATION


class DataHolderSteps(WorkflowSteps):
    """The steps of a role that has rows: a party, or a pooled run."""

    table: Table  # Each step of the alignment replaces it, which frees the previous one.
    model: Model
    fold_indices: IntArray

    def __init__(self, plan: SessionPlan) -> None:
        super().__init__(plan)
        self.evaluation_config = plan.session.evaluation or EvaluationConfig()
        self.evaluation: EvaluationSummary | None = None

    def get_final_model(self, fold_index: int | None) -> Model | None:
        """Return the model from which a training starts, if any."""
        return self.model if fold_index is not None and self.plan.task.starts_folds_from_final_model else None

    def get_training_rows(self, fold_index: int | None) -> IntArray | None:
        return None if fold_index is None else np.flatnonzero(self.fold_indices != fold_index)

    def get_test_table(self, fold_index: int) -> Table:
        return self.table.select_rows(np.flatnonzero(self.fold_indices == fold_index))


class PartySteps(DataHolderSteps):
    """Reads its input on construction, so that a bad file is rejected before anything about it is sent."""

    party: PartyContext  # Set once the handshake is complete.

    def __init__(self, plan: SessionPlan, files: PartyFiles) -> None:
        super().__init__(plan)
        self.files = files
        self.prediction_table: Table | None = None
        self._file_problems: list[Problem] = []  # Besides those of `table`.
        self._has_passed_checkpoint = False
        if plan.session.uses_stored_model:
            self.model = files.load_stored_model()
            self.result = PartyResult()
        else:
            self.table = files.read_training_table()
            self.result = files.create_result(self.table)

    def get_pending_problems(self) -> list[Problem]:
        """Return those that the party's operator must see if the session fails now."""
        if self._has_passed_checkpoint:
            return []
        return [*(() if self.session.uses_stored_model else self.table.problems), *self._file_problems]

    def inspect_prediction_file(self, fields: list[Field], *, is_joint: bool) -> None:
        """Errors in the training file would recur here, or leave `fields` incomplete."""
        stored_model = self.model if self.session.uses_stored_model else None
        if not has_errors(self.get_pending_problems()):
            try:
                self.prediction_table = self.files.read_prediction_table(
                    fields, is_joint=is_joint, stored_model=stored_model
                )
            except DataError as error:
                self._file_problems += get_problems(error)

    async def pass_checkpoint(self) -> None:
        problems = self.get_pending_problems()
        await pass_checkpoint(self.party, problems)
        self.result.add_site_warnings(problems, self.session, self.party.name)
        self._has_passed_checkpoint = True


class ProtocolPartySteps(PartySteps):
    """A party whose trainings go through the session's `TrainingProtocol`."""

    dataset: AlignedDataset

    @abstractmethod
    async def train_model(self, party: PartyContext, fold_index: int | None) -> Model: ...

    @abstractmethod
    async def score_model(self, party: PartyContext, model: Model, fold_index: int) -> None:
        """Test on a fold, and keep this party's part of the results."""

    async def _run_training(self, fold_index: int | None, party: PartyContext) -> Model:
        if fold_index is None:
            party.record_local_value(lambda: GroundTruthTable.from_table(self.dataset.table))
            return await self.train_model(party, None)
        model = await self.train_model(party, fold_index)
        await self.score_model(party, model, fold_index)
        return model

    @override
    async def run_trainings(self, fold_indices: FoldIndices) -> None:
        instances = [(_get_phase(index), partial(self._run_training, index)) for index in fold_indices]
        item_count = len(self.table.transactions.row_indices) if self.table.transactions else 0
        cell_count = self.table.row_count * len(self.table.all_columns) + item_count
        results = await run_party_instances(self.party, instances, _TRAINING_BYTES_PER_CELL * cell_count)
        for fold_index, model in zip(fold_indices, results, strict=True):
            self.party.record_local_value(partial(self._create_model_record, model, fold_index))
            if fold_index is None:
                self.model = model

    def _create_model_record(self, model: Model, fold_index: int | None) -> ReceivedModel:
        return ReceivedModel(serialize_model(model), self.get_training_rows(fold_index))


class ServerSteps(WorkflowSteps):
    def __init__(self, plan: SessionPlan, server: ServerContext) -> None:
        super().__init__(plan)
        self.server = server
        self.labels = LabelOwnership()

    async def serve_training(self, server: ServerContext, *, is_for_evaluation: bool) -> None:
        await self.plan.protocol.run_server(server, replace(self.labels, is_for_evaluation=is_for_evaluation))

    @override
    async def run_trainings(self, fold_indices: FoldIndices) -> None:
        instances = [
            (_get_phase(index), partial(self.serve_training, is_for_evaluation=index is not None))
            for index in fold_indices
        ]
        await run_server_instances(self.server, instances)
