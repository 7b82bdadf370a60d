"""Inputs whose shape is costly: many itemsets, deep trees, folds and many classes."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from harness import PPDM, Harness, ResultRow, compare_measurements

from ppdm_net.config.schema import Partition
from ppdm_net.protocols.registry import get_supported_protocols
from ppdm_net.reporting.formatting import format_bytes
from ppdm_net.runtime.report import Report, load_report
from ppdm_net.tasks.registry import get_task_types

_RUN_LENGTH = 30  # Consecutive values of x with one label.


def _generate_random_bits(harness: Harness, column_count: int) -> Path:
    """Return a CSV file of 2,000 rows, in which a set bit is an item and a clear one is blank."""
    path = harness.work_directory / f"items-{column_count}.csv"
    generator = np.random.default_rng(column_count)
    cells = pl.Series([None, "yes"])
    columns = {f"c{index}": cells.gather(generator.integers(0, 2, 2000)) for index in range(column_count)}
    pl.DataFrame(columns | {"class": np.array(["p", "q"])[generator.integers(0, 2, 2000)]}).write_csv(path)
    return path


def _generate_alternating_labels(harness: Harness, depth: int) -> Path:
    """Return a CSV file whose tree is a chain of about `depth` splits on x. The other columns have no gain."""
    path = harness.work_directory / f"alternating-{depth}.csv"
    indices = np.arange(depth * _RUN_LENGTH)
    labels = np.array(["even", "odd"])[indices // _RUN_LENGTH % 2]
    columns = {"x": indices / 2, "y": np.array(["a", "b"])[indices % 2], "z": np.array(["a", "b", "c"])[indices % 3]}
    pl.DataFrame(columns | {"class": labels}).write_csv(path)
    return path


def _run_session(harness: Harness, session_path: Path, *settings: str) -> Report:
    """Run once, for a case that counts rounds or bytes."""
    output_directory = harness.work_directory / "out"
    shutil.rmtree(output_directory, ignore_errors=True)
    command = [PPDM, "run", session_path, "--out", output_directory, *(f"--set={setting}" for setting in settings)]
    subprocess.run(command, check=True, capture_output=True)
    return load_report(output_directory)


def measure_dense_itemsets(harness: Harness) -> Iterator[ResultRow]:
    session_path = harness.split_table(_generate_random_bits(harness, 30), "vertical")
    settings = ("task=apriori", "options.support=0.05")
    own = harness.measure_session(session_path, *settings)
    pooled = harness.measure_session(session_path, *settings, options=("--pooled",))
    yield compare_measurements("vertical Apriori, 2,000 × 30 bits at 5%", own, "`--pooled`", pooled, "0.25×")


def measure_wide_itemsets(harness: Harness) -> Iterator[ResultRow]:
    data_path = _generate_random_bits(harness, 200)
    own, horizontal = (
        harness.measure_session(harness.split_table(data_path, partition), "task=apriori")
        for partition in ("vertical", "horizontal")
    )
    yield compare_measurements("vertical Apriori, 2,000 × 200 bits", own, "horizontal", horizontal, "0.25×")


def measure_deep_trees(harness: Harness) -> Iterator[ResultRow]:
    for partition in Partition:
        shallow, deep = (
            _run_session(
                harness,
                harness.split_table(_generate_alternating_labels(harness, depth), partition),
                "task=c45",
                "options.bins=0",
            ).traffic.round_count
            for depth in (30, 60)
        )
        job = f"{partition} C4.5 of depth 60, with subtree raising"
        yield ResultRow(
            job, f"{deep} rounds", f"depth 30: {shallow} rounds", f"{deep / shallow:.2f}× rounds", "about 2×"
        )


def measure_fold_rounds(harness: Harness) -> Iterator[ResultRow]:
    data_path = harness.generate_table(3000, 10, 5)
    for partition in Partition:
        session_path = harness.split_table(data_path, partition)
        for task, task_type in get_task_types().items():
            if partition not in task_type.partitions or not task_type.is_classifier:
                continue
            few, many = (
                _run_session(
                    harness, session_path, f"task={task}", f"evaluation.folds={fold_count}"
                ).traffic.round_count
                for fold_count in (2, 10)
            )
            default_protocol = next(iter(get_supported_protocols(task_type, partition)))
            job = f"10 folds, {partition} {task}, `{default_protocol}`"
            yield ResultRow(job, f"{many} rounds", f"2 folds: {few} rounds", f"{many / few:.2f}× rounds", "1.5×")


def measure_many_classes(harness: Harness) -> Iterator[ResultRow]:
    settings = [f"party.party-{number}.predict=party-{number}.csv" for number in (1, 2, 3)]
    for row_count in (1000, 10_000):
        byte_counts = []
        for class_count in (5, 50):
            data_path = harness.generate_table(row_count, numeric_count=5, class_count=class_count)
            report = _run_session(harness, harness.split_table(data_path, "vertical"), *settings)
            byte_counts.append(sum(role.phases["prediction"].wire_sent for role in report.traffic.roles.values()))
        few, many = byte_counts
        job = f"joint Naive Bayes prediction, {row_count:,} rows, 50 classes"
        yield ResultRow(
            job, format_bytes(many), f"5 classes: {format_bytes(few)}", f"{many / few:.1f}× bytes", "about 10×"
        )


CASES = {
    "dense_itemsets": measure_dense_itemsets,
    "wide_itemsets": measure_wide_itemsets,
    "deep_trees": measure_deep_trees,
    "fold_rounds": measure_fold_rounds,
    "many_classes": measure_many_classes,
}
