"""AUC, ROC curves and calibration from histograms of the test rows' scores.

Each scored class is compared with all others. Of two classes only the second is scored.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np

from ppdm_net.arrays import (
    BoolArray,
    CountArray,
    FloatArray,
    IntArray,
    add_elementwise,
    compute_contingency_table,
    find_segment_starts,
    split_into_shapes,
    sum_segments,
)
from ppdm_net.data.batches import Batches, ChainedBatches
from ppdm_net.data.order_statistics import SortedValues
from ppdm_net.data.table import Table
from ppdm_net.privacy.contribution import JointDecision, find_safe_groups
from ppdm_net.queries.kernels.regression import compute_sigmoid
from ppdm_net.tasks.evaluation_summary import CalibrationGroup, EvaluationSummary, ScoreCurves
from ppdm_net.tasks.model import AdditiveScoreModel, Model
from ppdm_net.tasks.scored_rows import ScoredRows, get_scored_classes

_PROBABILITY_UNITS = 10**6
_CALIBRATION_GROUP_COUNT = 10
_MIN_GROUP_SIZE = 8  # Times `min_count`.
_BIN_COUNT = 64
_MAX_TOTAL_BIN_COUNT = 1024

# The fixed bins of a vertical evaluation, whose scores stay secret-shared.
GRID_BITS = 9
GRID_SIZE = 1 << GRID_BITS
GRID_LOGIT_BITS = 3  # A bin is 2**-3 wide in log odds. For conditions, the grid divides the probability instead.


def get_score_bin_count(class_count: int) -> int:
    return min(_BIN_COUNT, _MAX_TOTAL_BIN_COUNT // class_count)


def count_score_bins(edges_by_column: list[FloatArray], class_count: int, rows: ScoredRows) -> list[IntArray]:
    """For each scored class, return the rows of other classes and of that class in each bin."""
    return [
        compute_contingency_table(
            (rows.labels == index).view(np.uint8), edges.searchsorted(logits), (2, len(edges))
        ).astype(np.int64)
        for index, logits, edges in zip(
            get_scored_classes(class_count), rows.get_logits(), edges_by_column, strict=True
        )
    ]


def merge_small_score_bins(histograms: list[IntArray], min_count: int) -> JointDecision[list[IntArray]]:
    """Return the starts of merged bins, in which every party may contribute its rows of each class."""
    all_starts: list[IntArray] = [np.arange(histogram.shape[1]) for histogram in histograms]
    while min_count > 1 and any(len(starts) > 1 for starts in all_starts):
        counts = np.hstack(list(map(sum_segments, histograms, all_starts, strict=True)))
        is_safe = (yield from find_safe_groups(counts, min_count)).all(axis=0)
        masks = split_into_shapes(is_safe, [starts.shape for starts in all_starts])
        all_starts = list(map(_merge_unsafe_bins, all_starts, masks, strict=True))
        if sum(map(len, all_starts)) == len(is_safe):
            break
    return all_starts


def _merge_unsafe_bins(starts: IntArray, is_safe: BoolArray) -> IntArray:
    """Merge each unsafe bin with the next, and the last with the one before."""
    is_retained = np.ones(len(starts), np.bool)
    for index in np.flatnonzero(~is_safe).tolist():
        if is_retained[index]:
            is_retained[min(index + 1, len(starts) - 1)] = False
    is_retained[0] = True
    return starts[is_retained]


def find_calibration_groups(counts: CountArray, min_count: int = 1) -> IntArray:
    """Return the first bin of each group. Groups have about equal numbers of rows."""
    sizes = counts.sum(axis=0).astype(np.float64)
    group_count = min(max(1, sizes.sum() // (_MIN_GROUP_SIZE * min_count)), _CALIBRATION_GROUP_COUNT)
    ranks = np.maximum.accumulate(np.cumsum(sizes) - sizes / 2) / max(1, sizes.sum())
    return find_segment_starts((np.clip(ranks, 0, 1 - 1e-9) * group_count).astype(np.int64))


def sum_group_probabilities(
    batches: Batches[ScoredRows], edges_by_column: list[FloatArray], min_count: int
) -> IntArray:
    """Return each group's sum in `_PROBABILITY_UNITS`. A precise one could be decoded into the scores of its rows."""

    def sum_probabilities(rows: ScoredRows) -> FloatArray:
        columns = zip(rows.get_logits(), rows.probabilities, edges_by_column, strict=True)
        return np.concatenate(
            [
                np.bincount(edges.searchsorted(logits), np.rint(probabilities * _PROBABILITY_UNITS), len(edges))
                for logits, probabilities, edges in columns
            ],
            dtype=np.float64,
        )

    step = 1 if min_count == 1 else _PROBABILITY_UNITS // 2
    rounded_sums: IntArray = np.rint(batches.sum_results(sum_probabilities) / step).astype(np.int64) * step
    return rounded_sums


def compute_auc(negatives: CountArray, positives: CountArray) -> float | None:
    """The bins ascend. Two rows of one bin count as a tie."""
    pair_count = float(negatives.sum()) * float(positives.sum())
    if min(negatives.sum(), positives.sum()) <= 0:
        return None
    return float(np.clip(positives @ (np.cumsum(negatives) - negatives / 2) / pair_count, 0, 1))


def _round_rate(rate: float) -> float:
    return round(min(max(rate, 0.0), 1.0), 6)


def create_score_curves(counts: CountArray, group_starts: IntArray, probability_sums: FloatArray) -> ScoreCurves | None:
    """`counts` has the rows of other classes and of the scored class in each bin. With noise, some are negative."""
    auc = compute_auc(*counts)
    if auc is None:
        return None
    rates = np.cumsum(counts[:, ::-1], axis=1) / counts.sum(axis=1, keepdims=True)
    roc = np.unique(np.maximum.accumulate(np.clip(rates, 0, 1), axis=1).T.round(6), axis=0)
    group_counts = sum_segments(counts.astype(np.float64), group_starts)
    group_sums = np.array([group_counts.sum(axis=0), probability_sums, group_counts[1]])
    calibration = [
        CalibrationGroup(_round_rate(predicted / size), _round_rate(observed / size), round(size))
        for size, predicted, observed in group_sums.T.tolist()
        if size >= 1
    ]
    return ScoreCurves(auc, [[0.0, 0.0], *roc.tolist()], calibration)


def add_score_curves(summary: EvaluationSummary, all_curves: Sequence[ScoreCurves | None]) -> EvaluationSummary:
    """`all_curves` are those of the scored classes. With more than two classes, the AUC is their mean."""
    class_names = list(summary.classes)
    curves = {
        class_names[index]: class_curves
        for index, class_curves in zip(get_scored_classes(len(class_names)), all_curves, strict=True)
        if class_curves
    }
    auc = math.fsum(class_curves.auc for class_curves in curves.values()) / len(curves) if curves else None
    return copy.replace(summary, auc=auc, curves=curves)


def create_grid_curves(counts: CountArray, probabilities: FloatArray) -> ScoreCurves | None:
    """`probabilities` has one for each bin."""
    starts = find_calibration_groups(counts)
    return create_score_curves(counts, starts, sum_segments(probabilities * counts.sum(axis=0), starts))


class ScoreAggregator(ABC):
    """The operations of a horizontal evaluation over all parties. Each argument has an entry for each local party."""

    @abstractmethod
    async def compute_edges(self, sorted_values: SortedValues, bin_count: int) -> list[FloatArray]:
        """`sorted_values` have the rows of all local parties."""

    @abstractmethod
    async def decide_jointly[Result](self, decisions: list[JointDecision[Result]]) -> Result: ...

    @abstractmethod
    async def open_sum(self, summands: list[IntArray]) -> IntArray: ...

    @abstractmethod
    async def open_products(self, firsts: list[IntArray], seconds: list[IntArray], starts: IntArray) -> IntArray:
        """Return the inner product of the two sums in each segment, and nothing else of them."""


async def add_horizontal_scores(
    summary: EvaluationSummary, parts: list[Batches[ScoredRows]], aggregator: ScoreAggregator, min_count: int
) -> EvaluationSummary:
    """The AUC comes from fine bins that stay secret, and the curves from the merged bins."""
    class_count = len(summary.classes)
    if not get_scored_classes(class_count):
        return summary
    sorted_logits = ChainedBatches(parts).map_batches(ScoredRows.sort_logits).persist_batches()
    all_edges = await aggregator.compute_edges(sorted_logits, get_score_bin_count(class_count))
    all_edges = [edges if len(edges) else np.array([np.inf]) for edges in all_edges]
    histograms = [
        rows.reduce_results(partial(count_score_bins, all_edges, class_count), add_elementwise) for rows in parts
    ]
    doubled_win_counts = await aggregator.open_products(
        [np.concatenate([counts[1] for counts in part]) for part in histograms],
        [np.concatenate([2 * np.cumsum(counts[0]) - counts[0] for counts in part]) for part in histograms],
        np.cumsum([0, *map(len, all_edges)])[:-1],
    )
    bin_starts = await aggregator.decide_jointly([merge_small_score_bins(part, min_count) for part in histograms])
    total = await aggregator.open_sum(
        [np.hstack(list(map(sum_segments, part, bin_starts, strict=True))) for part in histograms]
    )
    all_counts = np.split(total, np.cumsum(list(map(len, bin_starts)))[:-1], axis=1)
    group_starts = [find_calibration_groups(counts, min_count) for counts in all_counts]
    group_edges = [
        np.append(edges[bins[groups[1:]] - 1], np.inf)
        for edges, bins, groups in zip(all_edges, bin_starts, group_starts, strict=True)
    ]
    sums = await aggregator.open_sum([sum_group_probabilities(rows, group_edges, min_count) for rows in parts])
    all_sums = split_into_shapes(sums / _PROBABILITY_UNITS, [edges.shape for edges in group_edges])
    all_curves = []
    for counts, starts, group_sums, win_count in zip(
        all_counts, group_starts, all_sums, doubled_win_counts.tolist(), strict=True
    ):
        curves = create_score_curves(counts, starts, group_sums)
        all_curves.append(curves and copy.replace(curves, auc=win_count / 2 / math.prod(counts.sum(axis=1).tolist())))
    return add_score_curves(summary, all_curves)


def get_probability_bins(probabilities: FloatArray) -> IntArray:
    return np.clip(np.rint(probabilities * GRID_SIZE), 0, GRID_SIZE - 1).astype(np.int64)


def encode_outcomes(labels: IntArray, probabilities: FloatArray) -> IntArray:
    """Return each conjunction's class in the lowest bit, and above it the bin of the second class's probability."""
    return labels | get_probability_bins(probabilities[1]) << 1


def compute_grid_histogram(model: Model, table: Table) -> CountArray:
    """Return class by bin for a model of two classes, as joint evaluation computes it."""
    if isinstance(model, AdditiveScoreModel):
        margins = np.diff(model.compute_log_likelihoods(table) + model.compute_log_priors(), axis=0)[0]
        bins = np.clip(np.rint(np.ldexp(margins, GRID_LOGIT_BITS)) + GRID_SIZE // 2, 0, GRID_SIZE - 1).astype(np.int64)
    else:
        bins = get_probability_bins(ScoredRows.from_model(model, table).probabilities[0])
    return compute_contingency_table(table.labels.codes, bins, (2, GRID_SIZE))


def add_grid_histogram(summary: EvaluationSummary, histogram: CountArray, model_type: type[Model]) -> EvaluationSummary:
    bins = np.arange(GRID_SIZE, dtype=np.float64)
    is_additive = issubclass(model_type, AdditiveScoreModel)
    centres = compute_sigmoid(np.ldexp(bins - GRID_SIZE // 2, -GRID_LOGIT_BITS)) if is_additive else bins / GRID_SIZE
    return add_score_curves(summary, [create_grid_curves(histogram, centres)])


def add_auc(summary: EvaluationSummary, auc: float | None) -> EvaluationSummary:
    """For two classes whose histogram stays secret. The curve has only the point of the confusion matrix."""
    if auc is None:
        return summary
    point = [round(row[1] / sum(row), 6) for row in summary.confusion]
    return add_score_curves(summary, [ScoreCurves(auc, [[0.0, 0.0], point, [1.0, 1.0]], [])])
