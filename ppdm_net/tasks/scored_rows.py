"""The predictions and scores of test rows, of which a party keeps its own."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ppdm_net.arrays import CountArray, FloatArray, IntArray, compute_contingency_table
from ppdm_net.data.batches import Batches, ChainedBatches
from ppdm_net.data.order_statistics import sort_values
from ppdm_net.data.table import Table
from ppdm_net.tasks.model import Model

_MAX_LOGIT = 750.0  # Beyond that of any positive float.
_LOGIT_DIGITS = 6  # Rounding keeps the last bits of a model from moving a row to another bin.
_MAX_SCORED_CLASSES = 100


class ScoredRows(NamedTuple):
    labels: IntArray
    predictions: IntArray
    probabilities: FloatArray  # Scored class by row.

    @classmethod
    def from_model(cls, model: Model, table: Table) -> Self:
        predictions = model.score_rows(table)
        assert predictions.probabilities is not None
        probabilities = predictions.probabilities[get_scored_classes(len(model.classes))]
        return cls(table.labels.codes, predictions.labels, probabilities)

    @classmethod
    def concatenate_parts(cls, parts: Sequence[ScoredRows]) -> Self:
        return cls._make(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))

    def compute_confusion_matrix(self, class_count: int) -> CountArray:
        return compute_contingency_table(self.labels, self.predictions, (class_count, class_count))

    def get_logits(self) -> FloatArray:
        with np.errstate(divide="ignore"):
            probabilities = np.clip(self.probabilities, 0, 1)
            logits = np.clip(np.log(probabilities) - np.log1p(-probabilities), -_MAX_LOGIT, _MAX_LOGIT)
        rounded_logits: FloatArray = logits.round(_LOGIT_DIGITS)
        return rounded_logits

    def sort_logits(self) -> list[FloatArray]:
        return list(map(sort_values, self.get_logits()))


def score_folds(models: Sequence[Model], table: Table) -> list[ScoredRows]:
    """Test each model on the fold of its index, within one batch."""
    return [ScoredRows.from_model(model, table.select_fold(index)) for index, model in enumerate(models)]


class PartyScores:
    """The scores of one party's test rows, from all repeats."""

    def __init__(self) -> None:
        self._repeats: list[Batches[list[ScoredRows]]] = []

    def add_repeat(self, models: Sequence[Model], table: Table) -> None:
        self._repeats.append(table.get_batches().map_batches(partial(score_folds, models)).persist_batches())

    def compute_confusion_matrices(self, class_count: int) -> IntArray:
        """Return one for each split."""

        def count_outcomes(folds: list[ScoredRows]) -> IntArray:
            return np.array([rows.compute_confusion_matrix(class_count) for rows in folds])

        return np.concatenate([repeat.sum_results(count_outcomes) for repeat in self._repeats])

    def get_rows(self) -> Batches[ScoredRows]:
        return ChainedBatches([repeat.map_batches(ScoredRows.concatenate_parts) for repeat in self._repeats])


def get_scored_classes(class_count: int) -> list[int]:
    if class_count > _MAX_SCORED_CLASSES:
        return []
    return [1] if class_count == 2 else list(range(class_count))
