"""A session's use of its privacy budget, at a party or in a pooled run: the schema, the trainings and the tests."""

import copy
import math
from dataclasses import replace

import numpy as np

from ppdm_net.config.guarantee import PRIVACY_UNIT, PrivacyGuarantee
from ppdm_net.config.problems import Problem
from ppdm_net.config.schema import PrivacyConfig
from ppdm_net.data.alignment import get_class_warnings
from ppdm_net.data.column import Column, ColumnType, create_empty_column
from ppdm_net.data.normalization import normalize_header
from ppdm_net.data.table import Table
from ppdm_net.privacy.accountant import Accountant
from ppdm_net.privacy.private_oracle import NoiseChannel, PrivateOracle
from ppdm_net.privacy.private_schema import PrivateSchema, SchemaLearner
from ppdm_net.queries.bounded import LocalData, NoisyValues
from ppdm_net.runtime.plan import SessionPlan
from ppdm_net.tasks.evaluation_summary import EvaluationSummary
from ppdm_net.tasks.model import Model
from ppdm_net.tasks.private_evaluation import OutcomeCountQuery, draw_folds, summarize_noisy_counts
from ppdm_net.tasks.private_input import PrivateInput
lazy from ppdm_net.privacy.mechanisms import convert_to_rho

_MAX_LISTED_NAMES = 20
_TEST_SHARE = 0.1  # Of the rest after the schema, under cross-validation or repeats.


def get_total_rho(privacy: PrivacyConfig) -> float:
    """Half of delta is for the conversion from zCDP, and half for the thresholds."""
    assert privacy.epsilon is not None
    return convert_to_rho(privacy.epsilon, privacy.effective_delta / 2)


def remove_values(table: Table) -> Table:
    """Return only the public part of a table: its names."""
    columns: list[Column] = [create_empty_column(column.name, 0) for column in table.all_columns]
    return replace(table.remove_rows().replace_all_columns(columns), raw_ids={}, normalized_ids=None)


def adopt_names(table: Table, names_table: Table) -> Table:
    """Return `table` with the names and the order of the aligned result of `remove_values`."""
    names = [column.name for column in names_table.all_columns]

    def rename_columns(batch: Table) -> Table:
        columns = {normalize_header(column.name): column for column in batch.all_columns}
        return batch.replace_all_columns([replace(columns[normalize_header(name)], name=name) for name in names])

    return table.map_rows(rename_columns)


class PrivateStudy:
    schema: PrivateSchema
    tables: list[Table]  # With the present repeat's folds.
    _training_rho: float
    _test_rho: float

    def __init__(self, plan: SessionPlan, channel: NoiseChannel) -> None:
        self._plan = plan
        self._channel = channel
        privacy = plan.session.privacy
        self._accountant = Accountant(get_total_rho(privacy), privacy.effective_delta / 2)
        self._evaluation = plan.session.evaluation
        self.fold_models: list[Model] = []  # Of the present repeat.
        self._test_counts: list[NoisyValues] = []

    @property
    def _has_one_holdout(self) -> bool:
        """Then the tested model is the final one. Its training and test are on disjoint rows, and share a budget."""
        return bool(self._evaluation and self._evaluation.holdout and self._evaluation.repeats == 1)

    async def learn_schema(self, tables: list[Table], party_count: int) -> None:
        learner = SchemaLearner(self._plan.session, tables, party_count, self._accountant, self._channel)
        self.schema = await learner.learn_schema()
        self.tables = learner.tables
        self._training_rho = self._test_rho = self._accountant.remaining_rho
        if self._evaluation and not self._has_one_holdout:
            self._test_rho *= _TEST_SHARE / self._evaluation.repeats
            self._training_rho *= (1 - _TEST_SHARE) / (1 + self._evaluation.repeats * (self._evaluation.fold_count - 1))

    def assign_folds(self) -> None:
        assert self._evaluation is not None
        self.tables = [draw_folds(self._evaluation, table) for table in self.tables]

    async def _train_model(self, tables: list[Table], row_fraction: float, budget: Accountant) -> Model:
        row_count = self.schema.row_count * row_fraction
        bin_count = self._plan.task.get_private_bin_count(row_count, len(self.schema.table.columns), budget.total_rho)
        edges = [distribution.get_upper_edges(bin_count) for distribution in self.schema.distributions]
        oracle = PrivateOracle([LocalData(table, edges) for table in tables], budget, self._channel)
        private_input = PrivateInput(self._plan.session, self.schema, edges, row_count, budget.total_rho)
        return await oracle.run_learner(self._plan.task.train_private_model(private_input))

    async def evaluate_folds(self) -> None:
        """A row is in the training of all folds but its own, and in one test."""
        config = self._evaluation
        assert config is not None
        purpose = "training and test, on separate rows" if self._has_one_holdout else "training for evaluation"
        self._accountant.charge_cost(purpose, (config.fold_count - 1) * self._training_rho)
        self.fold_models = []
        for fold_index in range(config.folds or 1):
            tables = [table.exclude_fold(fold_index) for table in self.tables]
            row_fraction = 1 - (config.holdout or 1 / config.fold_count)
            self.fold_models.append(await self._train_model(tables, row_fraction, Accountant(self._training_rho)))
        budget = (
            Accountant(self._test_rho)
            if self._has_one_holdout
            else self._accountant.allocate_budget("tests", self._test_rho)
        )
        query = OutcomeCountQuery(self._test_rho, self.fold_models)
        self._test_counts.append(
            await PrivateOracle(list(map(LocalData, self.tables)), budget, self._channel).execute_query(query)
        )

    def summarize_evaluation(self) -> EvaluationSummary:
        assert self._evaluation is not None
        counts = np.sum([result.values for result in self._test_counts], axis=0)
        deviation = math.hypot(*(result.deviation for result in self._test_counts))
        summary = summarize_noisy_counts(self._evaluation, counts, deviation, self.schema.table.class_names)
        return copy.replace(summary, count_deviation=deviation)

    async def train_final_model(self) -> Model:
        if self._has_one_holdout:
            (model,) = self.fold_models
        else:
            budget = self._accountant.allocate_budget("training", self._training_rho)
            model = await self._train_model(self.tables, 1, budget)
        privacy, accountant = self._plan.session.privacy, self._accountant
        shares = {purpose: round(cost / accountant.total_rho, 4) for purpose, cost in accountant.costs.items()}
        guarantee = PrivacyGuarantee(
            privacy.epsilon or 0, privacy.effective_delta, PRIVACY_UNIT, accountant.total_rho, shares
        )
        return copy.replace(model, privacy=guarantee)

    def find_site_problems(self, table: Table) -> list[Problem]:
        """Compare a party's table with the schema, for its own operator."""
        messages = get_class_warnings("This site", len(table.class_names), len(self.schema.table.class_names))
        for column in self.schema.table.columns:
            local_type = table.get_column(column.name).column_type
            if local_type not in (column.column_type, ColumnType.EMPTY):
                messages.append(f'Column "{column.name}" counts as missing: it has the type {local_type} only here.')
        return [Problem(message, is_warning=True) for message in messages]

    def get_warnings(self) -> list[str]:
        names = self.schema.omitted_names
        if not names:
            return []
        listed = ", ".join(f'"{name}"' for name in names[:_MAX_LISTED_NAMES]) + ", …" * (len(names) > _MAX_LISTED_NAMES)
        return [
            f"No value of these columns stood out from the noise, so they are left out: {listed}. A higher "
            "`privacy.epsilon`, more rows or fewer `columns` would help."
        ]
