"""The contribution rule, and the minimum sizes of a session and of its evaluation splits."""

from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import BoolArray, CountArray, IntArray
from ppdm_net.config.schema import Session
from ppdm_net.errors import InputError

_SPLIT_SIZE_FACTOR = 5


def get_joint_threshold(min_count: int) -> int:
    """Return the sum of min(count, k) over the parties from which all contribute to a group.

    A party's own term is at most k, so at least k records of others remain after it subtracts its own.
    """
    return 2 * min_count


class ClippedSum(NamedTuple):
    """Asks where the sum of min(count, `max_count`) over the parties reaches `threshold`."""

    counts: IntArray
    max_count: int
    threshold: int


type JointDecision[Result] = Generator[ClippedSum, BoolArray, Result]


def evaluate_clipped_sums(requests: Sequence[ClippedSum]) -> list[BoolArray]:
    """Answer all parties' requests in one process."""
    totals = np.sum([np.minimum(request.counts, request.max_count) for request in requests], axis=0)
    return [totals >= request.threshold for request in requests]


def find_jointly_large(counts: IntArray, min_count: int) -> JointDecision[BoolArray]:
    return (yield ClippedSum(counts, min_count, get_joint_threshold(min_count)))


def find_contributions(counts: CountArray, is_jointly_large: BoolArray | bool, min_count: int) -> BoolArray:
    """Return whether a party with `counts` records of each group contributes them."""
    is_contributed: BoolArray = (counts >= min_count) | (counts == 0) | is_jointly_large
    return is_contributed


def find_safe_groups(counts: IntArray, min_count: int) -> JointDecision[BoolArray]:
    """Return whether every party may contribute all its records of each group."""
    is_contributed = find_contributions(counts, (yield from find_jointly_large(counts, min_count)), min_count)
    return ~(yield from find_flags_at_any_party(~is_contributed))


def find_flags_at_any_party(flags: BoolArray) -> JointDecision[BoolArray]:
    return (yield ClippedSum(flags.astype(np.int64), max_count=1, threshold=1))


def round_counts(counts: CountArray, min_count: int) -> IntArray:
    """Round to the nearest multiple of k. The offset keeps rounding errors from deciding a fractional weight."""
    multiples: IntArray = np.floor(counts / min_count + 0.500001).astype(np.int64)
    return multiples * min_count


def check_matched_count(row_count: int, min_count: int) -> None:
    check_row_count(row_count, min_count, "The parties have in common")


def check_row_count(row_count: int, min_count: int, subject: str = "This party has") -> None:
    if row_count < min_count and min_count > 1:
        raise InputError(
            f"{subject} fewer usable rows than `privacy.min_count` ({min_count}), so the model would show them. "
            "Rows outside `where`, or of a class with fewer records than that, are not usable."
        )


def check_class_count(class_count: int) -> None:
    """A single class would also give every label to a vertical party without the target."""
    if class_count == 1:
        raise InputError(
            "The parties' rows have only one class, apart from any below `privacy.min_count`. A classifier needs two. "
            "Check `target`, `where`, and the marks under `missing`."
        )


def check_split_sizes(session: Session, row_count: int) -> None:
    """`row_count` is that of the matched rows, or in a horizontal session that of the other parties' rows."""
    min_count = session.privacy.min_count
    evaluation = session.evaluation
    if not evaluation or min_count == 1:
        return
    fraction = 1 / evaluation.folds if evaluation.folds else min(evaluation.holdout or 0, 1 - (evaluation.holdout or 0))
    # Vertical parties learn only totals over all folds.
    required_count = min_count if session.is_vertical and evaluation.folds else _SPLIT_SIZE_FACTOR * min_count
    if round(row_count * fraction, 6) < required_count:
        scope = "rows" if session.is_vertical else "rows besides any one party's"
        remedy = "Lower `evaluation.folds`" if evaluation.folds else "Move `evaluation.holdout` towards 0.5"
        raise InputError(
            f"Each part of an evaluation split needs at least {required_count} {scope} at `privacy.min_count` = "
            f"{min_count}, or the results would show single records. {remedy}, or use more rows."
        )
