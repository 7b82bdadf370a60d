"""Evaluation over a vertical partition, in which no party learns a test row's prediction.

Input: each split's model shards and test rows. Output: the metrics, at every party.
Leakage: the confusion matrix over all splits and, for each number of test rows, the sum and the sum of squares of the
splits' numbers of correct predictions. For two classes also the AUC and, with `min_count` 1, the histogram of scores.
A pure bin of that would give labels to a party that can tell which rows are in it.

1. The parties predict jointly, and convert the shared classes to one-hot vectors.
2. They multiply those by the label holder's one-hot labels, which gives shares of the split's confusion matrix.
3. They convert each score's low bits to one vector, and its high bits with the label to another. The product of those
   is the histogram.
4. After the last split they square the matrices' traces, count the histogram's ordered pairs, and open only the sums.
"""

import math
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import RingArray
from ppdm_net.config.schema import EvaluationConfig
from ppdm_net.data.table import Table
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.protocols.joint_prediction import JointPredictor
from ppdm_net.tasks.evaluation import SplitTotals, summarize_evaluation
from ppdm_net.tasks.evaluation_summary import EvaluationSummary
from ppdm_net.tasks.model import Model
from ppdm_net.tasks.score_histograms import GRID_SIZE, add_auc, add_grid_histogram

_LOW_BIT_COUNT = 5
_LOW_SIZE = 1 << _LOW_BIT_COUNT
_HIGH_SIZE = GRID_SIZE >> _LOW_BIT_COUNT


class SplitShares(NamedTuple):
    confusion: RingArray
    histogram: RingArray  # Class by bin, modulo 2**32. Empty unless there are two classes.
    test_row_count: int


async def _share_histogram(arithmetic: SharedArithmetic, ring: Ring, bins: RingArray, labels: RingArray) -> RingArray:
    """`labels` is this party's summand."""
    labels = (await arithmetic.share_sum(ring, labels.astype(ring.dtype))).astype(bins.dtype)
    low_vectors = await arithmetic.encode_one_hot(ring, bins, _LOW_SIZE)
    if ring is Ring.BITS:
        high_parts = (bins >> _LOW_BIT_COUNT) ^ (labels * _HIGH_SIZE)
    else:
        low_parts = np.arange(_LOW_SIZE, dtype=np.uint64) @ low_vectors
        high_parts = await arithmetic.truncate_bits(bins - low_parts, _LOW_BIT_COUNT) + labels * _HIGH_SIZE
    high_vectors = await arithmetic.encode_one_hot(ring, high_parts, 2 * _HIGH_SIZE)
    histogram = await arithmetic.multiply_matrices(
        Ring.INTEGERS, high_vectors.astype(np.uint32), low_vectors.T.astype(np.uint32)
    )
    return histogram.astype(np.uint32).reshape(2, GRID_SIZE)


async def share_split_results(
    arithmetic: SharedArithmetic, model: Model, test_table: Table, label_holder_index: int
) -> SplitShares:
    class_count = len(model.classes)
    matrix = np.zeros((class_count, class_count), np.uint64)
    histogram = np.zeros((2, GRID_SIZE if class_count == 2 else 0), np.uint32)
    predictor = JointPredictor(arithmetic, model, label_holder_index, shares_score_bins=class_count == 2)
    async for batch in predictor.predict_batches(test_table):
        predicted = await arithmetic.encode_one_hot(batch.ring, np.ascontiguousarray(batch.labels), class_count)
        actual = np.zeros_like(predicted)
        if arithmetic.party.index == label_holder_index:
            actual[test_table.labels.codes[batch.row_indices], np.arange(len(batch.row_indices))] = 1
        matrix += await arithmetic.multiply_matrices(
            Ring.INTEGERS, await arithmetic.share_sum(Ring.INTEGERS, actual), predicted.T
        )
        if batch.score_bins is not None:
            histogram += await _share_histogram(arithmetic, batch.ring, batch.score_bins, actual[1])
    return SplitShares(matrix, histogram, test_table.row_count)


async def _open_scores(
    arithmetic: SharedArithmetic, summary: EvaluationSummary, histogram: RingArray, model_type: type[Model]
) -> EvaluationSummary:
    histogram = await arithmetic.widen_shares(histogram)
    if arithmetic.party.session.privacy.min_count == 1:
        return add_grid_histogram(summary, await arithmetic.open_to_all(histogram), model_type)
    negatives, positives = histogram
    doubled_ranks = 2 * np.cumsum(negatives) - negatives
    product = await arithmetic.multiply_matrices(Ring.INTEGERS, positives[None], doubled_ranks[:, None])
    doubled_pair_count = 2 * math.prod(map(sum, summary.confusion))
    doubled_win_count = (await arithmetic.open_to_all(product)).item()
    return add_auc(summary, doubled_win_count / doubled_pair_count if doubled_pair_count else None)


async def open_evaluation_summary(
    arithmetic: SharedArithmetic,
    config: EvaluationConfig,
    splits: list[SplitShares],
    class_names: list[str],
    model_type: type[Model],
) -> EvaluationSummary:
    matrices = np.array([split.confusion for split in splits])
    test_row_counts = [split.test_row_count for split in splits]
    correct_counts = matrices.trace(axis1=1, axis2=2).astype(np.uint64)
    squares = await arithmetic.multiply_elements(Ring.INTEGERS, correct_counts, correct_counts)
    sizes, split_counts = np.unique(test_row_counts, return_counts=True)
    has_size = np.equal.outer(sizes, test_row_counts).astype(np.uint64)
    shares = np.concatenate([has_size @ correct_counts, has_size @ squares, matrices.sum(axis=0).ravel()])
    sums, square_sums, confusion = np.split(await arithmetic.open_to_all(shares), [len(sizes), 2 * len(sizes)])
    totals = list(
        map(SplitTotals, sizes.tolist(), split_counts.tolist(), sums.tolist(), square_sums.tolist(), strict=True)
    )
    summary = summarize_evaluation(config, confusion.reshape(matrices.shape[1:]), totals, class_names)
    histogram = np.sum([split.histogram for split in splits], axis=0, dtype=np.uint32)
    return await _open_scores(arithmetic, summary, histogram, model_type) if histogram.size else summary
