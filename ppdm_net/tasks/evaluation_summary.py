"""The `evaluation` of a report."""

from pathlib import Path

import msgspec

from ppdm_net.errors import InputError
from ppdm_net.files import COMPARISON_FILE, read_text


class ClassScores(msgspec.Struct, frozen=True):
    precision: float
    recall: float
    f1: float
    test_row_count: int = msgspec.field(name="tested")


class CalibrationGroup(msgspec.Struct, frozen=True):
    predicted: float  # The mean probability.
    observed: float
    row_count: int = msgspec.field(name="rows")


class ScoreCurves(msgspec.Struct, frozen=True):
    """One class against all others."""

    auc: float
    roc: list[list[float]]  # The false and the true positive rate.
    calibration: list[CalibrationGroup]


class EvaluationSummary(msgspec.Struct, frozen=True):
    """A report of an earlier release lacks the fields that have defaults."""

    accuracy: float
    accuracy_sd: float | None  # Over the splits.
    method: str
    repeat_count: int = msgspec.field(name="repeats")
    split_count: int = msgspec.field(name="splits")
    classes: dict[str, ClassScores]
    confusion: list[list[int]]  # Actual by predicted class.
    baseline_accuracy: float | None = None  # Of always predicting the most frequent class.
    auc: float | None = None
    curves: dict[str, ScoreCurves] = {}
    count_deviation: float | None = None  # Of the noise in each count, under differential privacy.


class ModelScores(msgspec.Struct, frozen=True):
    accuracy: float
    auc: float | None


class SiteComparison(msgspec.Struct, frozen=True):
    """comparison.json: the joint model and a model of one party's own rows, both on that party's test rows."""

    test_row_count: int = msgspec.field(name="tested")
    joint: ModelScores
    local: ModelScores | None
    local_error: str | None = None  # Why the party's rows alone give no model.


def load_comparison(party_directory: Path) -> SiteComparison:
    path = party_directory / COMPARISON_FILE
    try:
        return msgspec.json.decode(read_text(path, "the comparison"), type=SiteComparison)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not a ppdm comparison: {error}.") from None
