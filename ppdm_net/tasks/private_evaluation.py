"""Evaluation under differential privacy, from one noisy sum over the test rows of all folds."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import override

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.config.schema import EvaluationConfig
from ppdm_net.crypto.prg import KeystreamSequence
from ppdm_net.data.table import Table
from ppdm_net.queries.bounded import BoundedSum, LocalData, count_intervals
from ppdm_net.queries.kernels.regression import compute_sigmoid
from ppdm_net.tasks.evaluation import summarize_matrices
from ppdm_net.tasks.evaluation_summary import EvaluationSummary
from ppdm_net.tasks.model import Model
from ppdm_net.tasks.private_input import round_noisy_counts
from ppdm_net.tasks.score_histograms import (
    add_score_curves,
    create_grid_curves,
)
from ppdm_net.tasks.scored_rows import ScoredRows, get_scored_classes, score_folds

_POSITIVE_EDGES = np.array([0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5, 7, 10])
_LOGIT_BOUNDS = np.concatenate([[-np.inf], -_POSITIVE_EDGES[::-1], [0], _POSITIVE_EDGES, [np.inf]])
_MAX_SCORED_CLASSES = 10
_MIN_CLASS_DEVIATIONS = 30  # With fewer test rows in a class, the noise in the AUC would exceed about 0.05.


class OutcomeCountQuery(BoundedSum, frozen=True):
    """The confusion matrix, then scored class by membership by bin. Each model is tested on the fold of its index."""

    models: Sequence[Model]

    @property
    def scored_classes(self) -> list[int]:
        class_count = len(self.models[0].classes)
        return get_scored_classes(class_count) if class_count <= _MAX_SCORED_CLASSES else []

    @override
    def get_sensitivity(self) -> float:
        return math.sqrt(1 + len(self.scored_classes))

    @override
    def compute_values(self, data: LocalData) -> IntArray:
        rows = ScoredRows.concatenate_parts(score_folds(self.models, data.table))
        counts = [rows.compute_confusion_matrix(len(self.models[0].classes)).ravel()]
        for class_index, logits in zip(self.scored_classes, rows.get_logits(), strict=False):
            is_member = rows.labels == class_index
            counts += [count_intervals(logits[mask], _LOGIT_BOUNDS) for mask in (~is_member, is_member)]
        return np.concatenate(counts).astype(np.int64)


def draw_folds(config: EvaluationConfig, table: Table) -> Table:
    """Each row's fold is independent of the others', so that adding a row moves no other."""

    def add_folds(batch: Table) -> Table:
        fractions = np.ldexp(KeystreamSequence().next_keystream().read_array(batch.row_count, np.uint32), -32)
        folds = fractions * config.folds if config.folds else fractions >= (config.holdout or 0)
        return replace(batch, fold_indices=folds.astype(np.int64))

    return table.map_rows(add_folds).persist_rows()


def summarize_noisy_counts(
    config: EvaluationConfig, counts: FloatArray, deviation: float, class_names: list[str]
) -> EvaluationSummary:
    """`counts` is the sum of the repeats' `OutcomeCountQuery`."""
    class_count = len(class_names)
    confusion = round_noisy_counts(counts[: class_count**2]).reshape(class_count, class_count)
    if not confusion.any():
        confusion += 1  # The noise left nothing, and every outcome is as likely.
    summary = copy.replace(
        summarize_matrices(config, [confusion], class_names), split_count=(config.folds or 1) * config.repeats
    )
    histograms = counts[class_count**2 :].reshape(-1, 2, len(_LOGIT_BOUNDS) - 1)
    bounds = np.clip(_LOGIT_BOUNDS, -_POSITIVE_EDGES[-1], _POSITIVE_EDGES[-1])
    centres = compute_sigmoid((bounds[:-1] + bounds[1:]) / 2)
    is_precise = confusion.sum(axis=1).min() > _MIN_CLASS_DEVIATIONS * deviation
    curves = [create_grid_curves(histogram, centres) for histogram in histograms if is_precise]
    return add_score_curves(summary, curves) if curves else summary
