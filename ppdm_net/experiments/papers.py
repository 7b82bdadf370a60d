"""The papers' experiments, each as a sweep, with the published results beside the reproduced ones."""

import asyncio
import tempfile
import timeit
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ppdm_net.config.document import Settings
from ppdm_net.config.schema import Session
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.errors import SessionError
from ppdm_net.experiments.demo import prepare_demo
from ppdm_net.experiments.history import History, StoredRun
from ppdm_net.experiments.metrics import METRICS
from ppdm_net.experiments.split import split_source
from ppdm_net.experiments.sweep import Grid, RunHandler, Sweep, run_sweep
from ppdm_net.files import SAMPLE_DATA_DIRECTORY, SESSION_FILE
from ppdm_net.reporting.formatting import TextTable
from ppdm_net.runtime.plan import load_session, resolve_plan
from ppdm_net.runtime.pooled import train_pooled_model
from ppdm_net.runtime.pooled_tables import pool_tables, read_party_tables
from ppdm_net.tasks.prediction import read_prediction_table


class _Paper1Result(NamedTuple):
    """A row of tables 10 and 11."""

    plain_milliseconds: int
    private_milliseconds: int
    accuracy_percent: float


_PAPER_1_RESULTS = frozendict(
    {
        14: _Paper1Result(70, 20, 78.57),
        25: _Paper1Result(83, 32, 80),
        50: _Paper1Result(99, 42, 82),
        100: _Paper1Result(112, 50, 83),
        200: _Paper1Result(135, 57, 84),
    }
)
_PAPER_1_PROTOCOLS = ("pooled", "published", "masked-sum")
_PAPER_2_ACCURACY_PERCENT = frozendict(heart=81.7, pima=77.2)
_PAPER_2_LEARNERS: dict[str, tuple[Settings, list[str]]] = {
    "naive-bayes": ({"options.smoothing": 0}, ["pooled", "perturbed", "published"]),
    "apriori": ({"options.support": 0.2, "options.confidence": 0.8}, ["pooled", "blind-count"]),
}
_PAPER_3_ATTRIBUTE_COUNTS = (4, 7, 10, 13, 16)
_PAPER_3_TASK_LABELS = frozendict(c45="tree", apriori="Apriori")
_PAPER_3_METRICS = ("accuracy", "rules", "training_seconds", "peak_memory")
_REPRODUCIBLE_SETTINGS = frozendict({"evaluation.seed": 1, "privacy.min_count": 1})
_VOTE_PATH = SAMPLE_DATA_DIRECTORY / "vote.csv"
_TIMING_CALL_COUNT = 200

type Section = tuple[str, TextTable]


def _format_mean(runs: list[StoredRun], metric_key: str, **point: object) -> str:
    return METRICS[metric_key].format_mean([run for run in runs if point.items() <= run.point.items()])


def _measure_classification_seconds(session: Session, directory: Path) -> float:
    """Return the time for one row."""
    table = pool_tables(session, read_party_tables(session, directory)).table
    model = asyncio.run(train_pooled_model(resolve_plan(session), table))
    rows = read_prediction_table(directory / "p1-new.csv", model.get_input_fields(), ReadOptions())
    seconds = timeit.timeit(lambda: model.classify_rows(rows), number=_TIMING_CALL_COUNT)
    return seconds / _TIMING_CALL_COUNT / rows.row_count


@dataclass(frozen=True)
class PaperExperiments:
    history: History
    repeat_count: int
    on_run: RunHandler

    def _run_sweep(self, name: str, sweep: Sweep) -> list[StoredRun]:
        errors = run_sweep(
            sweep, self.history, name, lambda done, total, label: self.on_run(done, total, f"{name}: {label}")
        )
        if errors:
            raise SessionError(f"{name} failed at {errors[0]}")
        return self.history.get_runs(name)

    def _split_and_sweep(
        self, name: str, data_path: Path, party_count: int, settings: Settings, grid: Grid, repeat_count: int
    ) -> list[StoredRun]:
        with tempfile.TemporaryDirectory() as directory:
            split_source(data_path, Path(directory), settings, party_count)
            session = load_session(Path(directory, SESSION_FILE))
            return self._run_sweep(name, Sweep(session, Path(directory), grid, repeat_count))

    def reproduce_paper_1(self) -> Iterator[Section]:
        """The paper's larger data sets are unpublished, so samples of Vote replace them: categorical, two classes."""
        evaluation = {"evaluation.holdout": 0.5, "evaluation.repeats": 10, **_REPRODUCIBLE_SETTINGS}
        grid = {"protocol": _PAPER_1_PROTOCOLS}
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = Path(temporary_directory, "paper-1")
            session = load_session(prepare_demo("paper-1", directory), evaluation)
            runs = self._run_sweep("paper-1-own-rows", Sweep(session, directory, grid, self.repeat_count))
            classification_seconds = _measure_classification_seconds(session, directory)
        settings = {"task": "naive-bayes", "partition": "horizontal", "options.smoothing": 0, **evaluation}
        sample_grid: Grid = {"rows": list(_PAPER_1_RESULTS)[1:], **grid}
        runs += self._split_and_sweep("paper-1-vote", _VOTE_PATH, 2, settings, sample_grid, self.repeat_count)
        time_rows, accuracy_rows = [], []
        for row_count, published in _PAPER_1_RESULTS.items():
            sample_runs = [run for run in runs if run.report.row_count == row_count]
            times, accuracies = (
                [_format_mean(sample_runs, key, protocol=protocol) for protocol in _PAPER_1_PROTOCOLS]
                for key in ("training_seconds", "accuracy")
            )
            published_times = (f"{published.plain_milliseconds} ms", f"{published.private_milliseconds} ms")
            time_rows.append([str(row_count), *published_times, *times])
            accuracy_rows.append([str(row_count), f"{published.accuracy_percent:.1f}%", *accuracies])
        yield (
            "Paper 1, table 10: time to compute the model (above 14 tuples, on samples of Vote)",
            TextTable(["tuples", "paper: plain", "paper: private", *_PAPER_1_PROTOCOLS], time_rows),
        )
        yield (
            "Paper 1: time to classify a tuple",
            TextTable(["paper", "ours"], [["12 ms", f"{classification_seconds * 1000:.2f} ms"]]),
        )
        yield (
            "Paper 1, table 11: accuracy, half held out",
            TextTable(["tuples", "paper", *_PAPER_1_PROTOCOLS], accuracy_rows),
        )

    def reproduce_paper_2(self, data_paths: Mapping[str, Path]) -> Iterator[Section]:
        evaluation = {"evaluation.folds": 10, "evaluation.repeats": 10, **_REPRODUCIBLE_SETTINGS}
        rows = []
        for name, path in data_paths.items():
            with tempfile.TemporaryDirectory() as directory:
                split_source(path, Path(directory), {"task": "naive-bayes", "partition": "vertical", **evaluation}, 3)
                for task_name, (settings, protocols) in _PAPER_2_LEARNERS.items():
                    session = load_session(Path(directory, SESSION_FILE), {"task": task_name, **settings})
                    sweep = Sweep(session, Path(directory), {"protocol": protocols})
                    runs = self._run_sweep(f"paper-2-{name}-{task_name}", sweep)
                    label = f"{path.name}, {runs[0].report.row_count} rows"
                    published = f"{_PAPER_2_ACCURACY_PERCENT[name]}%"
                    for protocol in protocols:
                        rows.append(
                            [label, task_name, protocol, published, _format_mean(runs, "accuracy", protocol=protocol)]
                        )
        yield (
            "Paper 2: accuracy, ours by 10×10 cross-validation",
            TextTable(["data", "task", "protocol", "paper", "ours"], rows),
        )

    def reproduce_paper_3(self) -> Iterator[Section]:
        """The paper names no data set, and gives its results only as charts."""
        settings = {
            "task": "c45",
            "partition": "vertical",
            "protocol": "ciphered-table",
            "options.criterion": "gain",
            "options.min_leaf": 2,
            "evaluation.folds": 10,
            **_REPRODUCIBLE_SETTINGS,
        }
        grid: Grid = {"attributes": _PAPER_3_ATTRIBUTE_COUNTS, "task": list(_PAPER_3_TASK_LABELS)}
        runs = self._split_and_sweep("paper-3", _VOTE_PATH, 3, settings, grid, self.repeat_count)
        columns = [(key, task_name) for key in _PAPER_3_METRICS for task_name in _PAPER_3_TASK_LABELS]
        header = [
            "attributes",
            *(f"{METRICS[key].label}: {_PAPER_3_TASK_LABELS[task_name]}" for key, task_name in columns),
        ]
        rows = [
            [str(count), *(_format_mean(runs, key, attributes=count, task=task_name) for key, task_name in columns)]
            for count in _PAPER_3_ATTRIBUTE_COUNTS
        ]
        yield "Paper 3, figures 5 to 8, on Vote. The paper finds the tree ahead in all four", TextTable(header, rows)
