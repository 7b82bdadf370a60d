"""Holdout and k-fold cross-validation: the assignment of rows to folds, and the metrics."""

import hashlib
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

from ppdm_net.arrays import CountArray, IntArray
from ppdm_net.config.schema import EvaluationConfig, Session
from ppdm_net.crypto.prg import KeystreamSequence
from ppdm_net.data.encoding import Permuter
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.tasks.evaluation_summary import ClassScores, EvaluationSummary


class SplitTotals(NamedTuple):
    """Sums over the splits with one number of test rows. They give the deviation of the accuracy over all splits."""

    test_row_count: int
    split_count: int
    correct_sum: int
    correct_square_sum: int


def assign_party_folds(session: Session, repeat_index: int, party_name: str, table: Table) -> Table:
    """Return a horizontal party's table with folds. Under a seed, a row is identified by its party and its index.

    The party's index shifts the folds, which keeps small parties from sharing them.
    """
    config = session.evaluation or EvaluationConfig()
    party_index = session.party_names.index(party_name)
    starts = [0, *itertools.accumulate(table.get_batches().collect_results(lambda batch: batch.row_count))]
    seeded_folds = None
    if config.seed is not None:
        row_names = f"{party_name} " + pl.int_range(table.row_count, eager=True).cast(pl.String)
        seeded_folds = _convert_ranks(config, _compute_seeded_ranks(config, repeat_index, row_names), party_index)

    def add_folds(batch_index: int, batch: Table) -> Table:
        start = starts[batch_index]
        if seeded_folds is not None:
            return replace(batch, fold_indices=seeded_folds[start : start + batch.row_count])
        ranks = KeystreamSequence().next_permutation(batch.row_count)
        return replace(batch, fold_indices=_convert_ranks(config, ranks, party_index, start))

    return table.map_rows_with_index(add_folds).persist_rows()


def assign_folds(config: EvaluationConfig, repeat_index: int, row_names: pl.Series, permute: Permuter) -> IntArray:
    """Return each row's fold. A seed acts on `row_names`."""
    if config.seed is None:
        return _convert_ranks(config, np.argsort(permute(len(row_names))))
    return _convert_ranks(config, _compute_seeded_ranks(config, repeat_index, row_names))


def _convert_ranks(config: EvaluationConfig, ranks: IntArray, fold_offset: int = 0, start: int = 0) -> IntArray:
    """`start` is the number of rows in earlier batches. With it, the sizes add up to those of a single batch."""
    if config.folds:
        return (ranks.astype(np.int64) + fold_offset + start) % config.folds
    holdout = config.holdout or 0
    return (ranks >= round((start + len(ranks)) * holdout) - round(start * holdout)).astype(np.int64)


def _compute_seeded_ranks(config: EvaluationConfig, repeat_index: int, row_names: pl.Series) -> IntArray:
    salt = f"{config.seed} {repeat_index} ".encode()
    digests = [hashlib.blake2b(salt + name, digest_size=8).digest() for name in row_names.cast(pl.Binary).to_list()]
    return np.argsort(np.argsort(np.frombuffer(b"".join(digests), "<u8")))


def summarize_matrices(
    config: EvaluationConfig, matrices: Iterable[CountArray], class_names: list[str]
) -> EvaluationSummary:
    """Each of `matrices` is one split's actual class by predicted class."""
    matrices = list(matrices)
    totals = [SplitTotals(int(matrix.sum()), 1, int(matrix.trace()), int(matrix.trace()) ** 2) for matrix in matrices]
    return summarize_evaluation(config, np.sum(matrices, axis=0), totals, class_names)


def summarize_evaluation(
    config: EvaluationConfig, confusion: CountArray, totals: Sequence[SplitTotals], class_names: list[str]
) -> EvaluationSummary:
    totals = [group for group in totals if group.test_row_count]
    split_count = sum(group.split_count for group in totals)
    if not split_count:
        raise InputError("No row was held out for testing. Raise `evaluation.holdout`, or use more rows.")
    accuracy_sum = sum(Fraction(group.correct_sum, group.test_row_count) for group in totals)
    square_sum = sum(Fraction(group.correct_square_sum, group.test_row_count**2) for group in totals)
    squared_deviations = square_sum - Fraction(accuracy_sum**2, split_count)
    class_scores = {}
    for index, name in enumerate(class_names):
        correct_count = int(confusion[index, index])
        actual_count = int(confusion[index].sum())
        predicted_count = int(confusion[:, index].sum())
        class_scores[name] = ClassScores(
            precision=correct_count / max(predicted_count, 1),
            recall=correct_count / max(actual_count, 1),
            f1=2 * correct_count / max(actual_count + predicted_count, 1),
            test_row_count=actual_count,
        )
    return EvaluationSummary(
        accuracy=float(np.trace(confusion) / confusion.sum()),
        accuracy_sd=math.sqrt(squared_deviations / (split_count - 1)) if split_count > 1 else None,
        method=f"{config.folds}-fold" if config.folds else f"holdout of {config.holdout:.0%}",
        repeat_count=config.repeats,
        split_count=split_count,
        classes=class_scores,
        confusion=confusion.tolist(),
        baseline_accuracy=float(confusion.sum(axis=1).max() / confusion.sum()),
    )
