"""Differential privacy on Adult: accuracy beside diffprivlib, and time beside a session without noise."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from harness import Harness, ResultRow, compare_measurements

import ppdm_net
from ppdm_net.tasks.apriori.model import AssociationRuleModel
from ppdm_net.tasks.conditions import Condition
from ppdm_net.tasks.registry import get_task_types

_RUN_COUNT = 10
_MIN_SUPPORT = 0.2
_TARGETS = {
    ("naive-bayes", 1): "0.81, 0.885",
    ("naive-bayes", 0.1): "AUC 0.83",
    ("logistic-regression", 1): "0.84, 0.895",
    ("logistic-regression", 0.1): "AUC 0.83",
    ("c45", 1): "0.825",
    ("c45", 0.1): "",
}


def _write_adult_split(harness: Harness) -> tuple[Path, Path]:
    frame = pl.read_csv(harness.get_public_dataset("adult.csv"))
    frame = frame[np.random.default_rng(18).permutation(len(frame))]
    paths = harness.work_directory / "adult-training.csv", harness.work_directory / "adult-test.csv"
    frame[len(frame) // 5 :].write_csv(paths[0])
    frame[: len(frame) // 5].write_csv(paths[1])
    return paths


def _train_models(session_path: Path, settings: dict[str, object]) -> Iterator[object]:
    for _ in range(_RUN_COUNT):
        with tempfile.TemporaryDirectory() as directory:
            yield ppdm_net.run(session_path, settings=settings, out=Path(directory, "out")).model()


def _score_predictions(predictions: pl.DataFrame, labels: pl.Series) -> tuple[float, float]:
    is_positive = labels == labels.max()
    ranks = predictions[f"p_{labels.max()}"].rank().filter(is_positive)
    return (predictions["prediction"] == labels).mean(), (ranks.mean() - (len(ranks) + 1) / 2) / (~is_positive).sum()


def compare_accuracy(harness: Harness) -> Iterator[ResultRow]:
    training_path, test_path = _write_adult_split(harness)
    labels = pl.read_csv(test_path)["class"]
    for (task, epsilon), target in _TARGETS.items():
        models = _train_models(harness.split_table(training_path), {"task": task, "privacy.epsilon": epsilon})
        accuracy, auc = np.mean(
            [_score_predictions(ppdm_net.predict(model, test_path), labels) for model in models], axis=0
        )
        output = harness.run_peer(
            "diffprivlib_models.py", training_path, test_path, task, epsilon, _RUN_COUNT, environment="diffprivlib"
        )
        peer_accuracy, peer_auc = map(float, output.split()[-2:])
        peer = f"diffprivlib, pure ε: {peer_accuracy:.3f}, {peer_auc:.3f}"
        yield ResultRow(f"{task}, ε = {epsilon}: accuracy, AUC", f"{accuracy:.3f}, {auc:.3f}", peer, "", target)


def _get_itemsets(model: AssociationRuleModel) -> set[frozenset[Condition]]:
    return {
        frozenset(model.conditions[item] for item in items)
        for level in model.itemsets
        for items in level.items.tolist()
    }


def _mine_exactly(frame: pl.DataFrame, model: AssociationRuleModel) -> set[frozenset[Condition]]:
    """The items are all categories, and the bins between the model's edges."""
    masks = {}
    for column in frame:
        if column.dtype == pl.String:
            masks |= {
                Condition(column.name, value): column.eq_missing(value).to_numpy()
                for value in column.drop_nulls().unique()
            }
        else:
            edges = {
                *(condition.above, condition.up_to) for condition in model.conditions if condition.column == column.name
            }
            bounds = [None, *sorted(edges - {None}), None]
            for above, up_to in itertools.pairwise(bounds) if edges else ():
                condition = Condition(column.name, above=above, up_to=up_to)
                masks[condition] = column.is_between(*condition.bounds, closed="right").to_numpy()
    itemsets = {frozenset(): np.ones(len(frame), bool)}
    for condition, mask in masks.items():
        extended = (
            {itemset | {condition}: rows & mask for itemset, rows in itemsets.items()}
            if mask.mean() >= _MIN_SUPPORT
            else {}
        )
        itemsets |= {itemset: rows for itemset, rows in extended.items() if rows.mean() >= _MIN_SUPPORT}
    return itemsets.keys() - {frozenset()}


def measure_itemsets(harness: Harness) -> Iterator[ResultRow]:
    data_path = harness.get_public_dataset("adult.csv")
    frame = pl.read_csv(data_path)
    scores = []
    for model in _train_models(harness.split_table(data_path), {"task": "apriori", "privacy.epsilon": 1}):
        actual, expected = _get_itemsets(model), _mine_exactly(frame, model)
        scores.append(2 * len(actual & expected) / (len(actual) + len(expected)))
    yield ResultRow("apriori, ε = 1, 20% support: F1", f"{np.mean(scores):.3f}", "the exact itemsets", "", "0.9")


def compare_time(harness: Harness) -> Iterator[ResultRow]:
    for name, data_path in (
        ("Adult", harness.get_public_dataset("adult.csv")),
        ("1M × 20", harness.generate_table(10**6, numeric_count=10)),
    ):
        for task in get_task_types():
            settings = (f"task={task}", "options.l2=1")
            exact = harness.measure_session(harness.split_table(data_path), *settings)
            noisy = harness.measure_session(harness.split_table(data_path), *settings, "privacy.epsilon=1")
            yield compare_measurements(f"{task}, {name}, ε = 1", noisy, "without ε", exact, "time 0.5×")


CASES = {"dp_accuracy": compare_accuracy, "dp_itemsets": measure_itemsets, "dp_time": compare_time}
