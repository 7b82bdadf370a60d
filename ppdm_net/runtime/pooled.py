"""The baseline: the same task and workflow on the parties' combined files, in one process and without input privacy."""

from collections.abc import Sequence
from pathlib import Path
from typing import override

import numpy as np

from ppdm_net.arrays import BoolArray, CountArray
from ppdm_net.crypto.prg import KeystreamSequence
from ppdm_net.data.alignment import concatenate_tables
from ppdm_net.data.encoding import TableEncoder
from ppdm_net.data.join import JoinResult, join_tables
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.generators import run_generators_in_lockstep
from ppdm_net.privacy.class_groups import suppress_small_cells
from ppdm_net.privacy.contribution import evaluate_clipped_sums, find_safe_groups
from ppdm_net.protocols.dataset import LabelOwnership
from ppdm_net.queries.local import LocalOracle
from ppdm_net.queries.summaries import GroupCountQuery, GroupSafetyQuery
from ppdm_net.queries.types import ClassMoments, MomentsQuery
from ppdm_net.runtime.horizontal import create_training_tables
from ppdm_net.runtime.party_files import PartyFiles
from ppdm_net.runtime.plan import SessionPlan
from ppdm_net.runtime.pooled_tables import pool_tables, prefix_errors, read_party_tables
from ppdm_net.runtime.score_aggregation import PooledScoreAggregator
from ppdm_net.runtime.vertical import check_joint_prediction_files
from ppdm_net.runtime.workflow import DataHolderSteps, FoldIndices
from ppdm_net.tasks import evaluation
from ppdm_net.tasks.model import Model, Predictions, TrainingInput, get_fields
from ppdm_net.tasks.prediction import get_unseen_category_warnings
from ppdm_net.tasks.score_histograms import (
    add_auc,
    add_grid_histogram,
    add_horizontal_scores,
    compute_auc,
    compute_grid_histogram,
)
from ppdm_net.tasks.scored_rows import PartyScores, ScoredRows


class _VerticalOracle(LocalOracle):
    """Suppresses small cells as the server of a vertical session does."""

    def __init__(self, encoder: TableEncoder, min_count: int) -> None:
        super().__init__(encoder)
        self._min_count = min_count

    @override
    async def compute_moments(self, query: MomentsQuery) -> ClassMoments:
        moments = await super().compute_moments(query)
        return ClassMoments(
            moments.class_counts, [suppress_small_cells(column, self._min_count) for column in moments.columns]
        )


class _HorizontalOracle(LocalOracle):
    """Also knows each party's rows."""

    def __init__(self, encoder: TableEncoder, party_tables: Sequence[Table], min_count: int) -> None:
        super().__init__(encoder)
        self._party_oracles = [LocalOracle(TableEncoder.from_table(table, None)) for table in party_tables]
        self._min_count = min_count

    @override
    async def find_safe_groups(self, query: GroupSafetyQuery) -> BoolArray:
        counts = [await oracle.count_groups(GroupCountQuery(query.groups)) for oracle in self._party_oracles]
        decisions = [find_safe_groups(party_counts, self._min_count) for party_counts in counts]
        return run_generators_in_lockstep(decisions, evaluate_clipped_sums)[0]


async def train_pooled_model(
    plan: SessionPlan, table: Table, party_tables: Sequence[Table] = (), final_model: Model | None = None
) -> Model:
    min_count = plan.session.privacy.min_count
    encoder = TableEncoder.from_table(table, plan.task.bin_count, min_count)
    training_input = TrainingInput(plan.session, encoder, table.class_names, final_model, bool(final_model))
    oracle = (
        _VerticalOracle(encoder, min_count)
        if plan.session.is_vertical
        else _HorizontalOracle(encoder, party_tables, min_count)
    )
    return await oracle.run_learner(plan.task.train_model(training_input))


class PooledSteps(DataHolderSteps):
    def __init__(self, plan: SessionPlan, session_directory: Path) -> None:
        super().__init__(plan)
        session = plan.session
        if session.uses_stored_model:
            raise InputError("--pooled trains on the parties' data, so it cannot use a stored `model`.")
        self.files = {
            config.name: PartyFiles(session, config, session_directory, allows_batches=True) for config in session.party
        }
        self.party_tables = read_party_tables(session, session_directory, allows_batches=True)
        self._party_scores = {name: PartyScores() for name in self.party_tables}  # Of a horizontal session.
        self._confusion_matrices: list[CountArray] = []  # Of a vertical one, like the histograms.
        self._grid_histograms: list[CountArray] = []
        self._prediction_tables: dict[str, Table] = {}
        self._joint_prediction: tuple[str, JoinResult] | None = None  # The receiver, and the matched rows.
        self.results = {name: self.files[name].create_result(table) for name, table in self.party_tables.items()}

    @override
    async def align_inputs(self) -> None:
        session = self.session
        pooled = pool_tables(session, self.party_tables)
        self.table = pooled.table
        self._training_tables = {
            name: create_training_tables(self.plan, table, name) for name, table in pooled.horizontal_tables.items()
        }
        is_joint = session.is_vertical and not session.reveal
        for name, result in self.results.items():
            result.warnings += pooled.warnings
            result.add_site_warnings(pooled.site_warnings[name], session, name)
            result.suppression_notes += pooled.suppression_notes[name]
            result.matched_row_count = self.table.row_count if session.is_vertical else None
            fields = get_fields(self.party_tables[name] if is_joint else self.table)
            with prefix_errors(session, name):
                prediction_table = self.files[name].read_prediction_table(fields, is_joint=is_joint)
            if prediction_table:
                self._prediction_tables[name] = prediction_table
        if is_joint and self._prediction_tables:
            check_joint_prediction_files(
                session.party_names, [name in self._prediction_tables for name in session.party_names]
            )
            labels = LabelOwnership([index for index, table in enumerate(self.party_tables.values()) if table.target])
            receiver = session.party_names[labels.get_receiver_index(session)]
            self._joint_prediction = (
                receiver,
                join_tables({receiver: self._prediction_tables[receiver], **self._prediction_tables}),
            )

    @override
    async def assign_folds(self, repeat_index: int) -> None:
        config = self.evaluation_config
        if self.session.is_vertical:
            permute = KeystreamSequence().next_permutation
            self.fold_indices = evaluation.assign_folds(config, repeat_index, self.table.id_keys, permute)
            return
        decisions = [
            tables.adjust_folds(
                evaluation.assign_party_folds(self.session, repeat_index, name, tables.table),
                config.fold_count,
            )
            for name, tables in self._training_tables.items()
        ]
        run_generators_in_lockstep(decisions, evaluate_clipped_sums)

    async def _train_model(self, fold_index: int | None) -> Model:
        if self.session.is_vertical:
            row_indices = self.get_training_rows(fold_index)
            return await train_pooled_model(
                self.plan, self.table if row_indices is None else self.table.select_rows(row_indices)
            )
        decisions = [tables.select_training_table(fold_index) for tables in self._training_tables.values()]
        party_tables = run_generators_in_lockstep(decisions, evaluate_clipped_sums)
        for name, tables in self._training_tables.items() if fold_index is None else ():
            self.results[name].add_suppressed_cells(tables.suppressed_cell_count)
        return await train_pooled_model(
            self.plan, concatenate_tables(party_tables), party_tables, self.get_final_model(fold_index)
        )

    @override
    async def run_trainings(self, fold_indices: FoldIndices) -> None:
        models = [await self._train_model(fold_index) for fold_index in fold_indices]
        if None in fold_indices:
            (self.model,) = models
        elif self.session.is_vertical:
            for fold_index, model in enumerate(models):
                self._score_vertical_model(model, self.get_test_table(fold_index))
        else:
            for name, tables in self._training_tables.items():
                self._party_scores[name].add_repeat(models, tables.fold_table)

    def _score_vertical_model(self, model: Model, table: Table) -> None:
        self._confusion_matrices.append(
            ScoredRows.from_model(model, table).compute_confusion_matrix(len(model.classes))
        )
        if len(model.classes) == 2:
            self._grid_histograms.append(compute_grid_histogram(model, table))

    @property
    @override
    def batches_final_training(self) -> bool:
        return False

    @override
    async def aggregate_evaluation(self) -> None:
        class_names = self.table.class_names
        all_scores = self._party_scores.values()
        matrices = self._confusion_matrices or np.sum(
            [scores.compute_confusion_matrices(len(class_names)) for scores in all_scores], axis=0
        )
        summary = evaluation.summarize_matrices(self.evaluation_config, matrices, class_names)
        histogram = np.sum(self._grid_histograms, axis=0)
        if not self.session.is_vertical:
            summary = await add_horizontal_scores(
                summary,
                [scores.get_rows() for scores in all_scores],
                PooledScoreAggregator(self.min_count),
                self.min_count,
            )
        elif self._grid_histograms and self.min_count == 1:
            summary = add_grid_histogram(summary, histogram, self.plan.task.get_model_type())
        elif self._grid_histograms:
            summary = add_auc(summary, compute_auc(*histogram))
        self.evaluation = summary

    @override
    async def predict_new_rows(self) -> None:
        if not self._joint_prediction:
            for name, table in self._prediction_tables.items():
                self.results[name].add_local_predictions(self.model, table)
            return
        receiver, joined = self._joint_prediction
        result = self.results[receiver]
        result.warnings += [*joined.warnings, *get_unseen_category_warnings(self.model, joined.table)]
        predictions = self.model.classify_rows(joined.table)
        if not self.session.privacy.reveal_scores:
            predictions = Predictions(predictions.labels)
        result.add_joint_predictions(self.model, self._prediction_tables[receiver], joined.row_indices, predictions)
