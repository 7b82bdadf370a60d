"""A horizontal party's comparison of the joint model with a model of its own rows. Nothing of it is sent."""

import copy
from functools import partial

import numpy as np

from ppdm_net.arrays import CountArray, add_elementwise, compute_contingency_table
from ppdm_net.config.schema import PrivacyConfig
from ppdm_net.data.batches import Batches
from ppdm_net.data.encoding import TableEncoder
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.generators import run_generators_in_lockstep
from ppdm_net.privacy.contribution import evaluate_clipped_sums
from ppdm_net.privacy.training_tables import TrainingTables
from ppdm_net.queries.local import LocalOracle
from ppdm_net.runtime.plan import SessionPlan
from ppdm_net.tasks.evaluation_summary import ModelScores, SiteComparison
from ppdm_net.tasks.model import Model, TrainingInput
from ppdm_net.tasks.score_histograms import compute_auc
from ppdm_net.tasks.scored_rows import PartyScores, ScoredRows, get_scored_classes

_BINS_PER_UNIT = 1 << 10  # Of the inverse hyperbolic sine of the log odds, which is within ±8.
_BIN_COUNT = 16 * _BINS_PER_UNIT


async def _train_local_model(plan: SessionPlan, table: Table) -> Model:
    """The model stays at the site, so nothing is suppressed."""
    session = copy.replace(plan.session, privacy=PrivacyConfig(min_count=1))
    tables = TrainingTables(table, 0, 1, query_kinds=plan.task.query_kinds)
    (table,) = run_generators_in_lockstep([tables.select_training_table(None)], evaluate_clipped_sums)
    encoder = TableEncoder.from_table(table, plan.task.bin_count)
    training_input = TrainingInput(session, encoder, table.class_names, is_for_evaluation=True)
    return await LocalOracle(encoder).run_learner(plan.task.train_model(training_input))


def _count_outcomes(class_count: int, rows: ScoredRows) -> list[CountArray]:
    """Return the wrong and the right predictions, then each scored class's membership by score bin."""
    counts: list[CountArray] = [np.bincount(rows.labels == rows.predictions, minlength=2)]
    for class_index, logits in zip(get_scored_classes(class_count), rows.get_logits(), strict=True):
        bins = np.rint(np.arcsinh(logits) * _BINS_PER_UNIT).astype(np.int64) + _BIN_COUNT // 2
        counts.append(compute_contingency_table((rows.labels == class_index).view(np.uint8), bins, (2, _BIN_COUNT)))
    return counts


def _score_predictions(rows: Batches[ScoredRows], class_count: int) -> tuple[int, ModelScores]:
    """Also return the number of rows."""
    outcome_counts, *histograms = rows.reduce_results(partial(_count_outcomes, class_count), add_elementwise)
    aucs = [auc for histogram in histograms if (auc := compute_auc(*histogram)) is not None]
    row_count = int(outcome_counts.sum())
    return row_count, ModelScores(int(outcome_counts[1]) / max(1, row_count), float(np.mean(aucs)) if aucs else None)


class SiteComparer:
    def __init__(self, plan: SessionPlan) -> None:
        self._plan = plan
        self._local_scores = PartyScores()
        self._local_error: str | None = None

    async def score_local_models(self, fold_table: Table, split_count: int) -> None:
        if self._local_error:
            return
        try:
            models = [
                await _train_local_model(self._plan, fold_table.exclude_fold(index)) for index in range(split_count)
            ]
        except InputError as error:
            self._local_error = str(error)
        else:
            self._local_scores.add_repeat(models, fold_table)

    def compare_models(self, joint_rows: Batches[ScoredRows], class_count: int) -> SiteComparison | None:
        row_count, joint = _score_predictions(joint_rows, class_count)
        if not row_count:
            return None
        local = None if self._local_error else _score_predictions(self._local_scores.get_rows(), class_count)[1]
        return SiteComparison(row_count, joint, local, self._local_error)
