"""The metrics by which runs are compared, and tables of them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from ppdm_net.experiments.history import GridPoint, StoredRun
from ppdm_net.reporting.formatting import TextTable, format_bytes
from ppdm_net.runtime.report import Report


@dataclass(frozen=True)
class Metric:
    label: str
    get_value: Callable[[Report], float | None]
    format_value: Callable[[float], str] = "{:,.0f}".format
    has_zero_baseline: bool = True  # Whether a linear axis starts at 0.

    def get_values(self, runs: Sequence[StoredRun]) -> list[float]:
        values = (self.get_value(run.report) for run in runs)
        return [value for value in values if value is not None]

    def format_mean(self, runs: Sequence[StoredRun]) -> str:
        values = self.get_values(runs)
        return self.format_value(fmean(values)) if values else "-"


def _create_size_metric(name: str) -> Metric:
    return Metric(name, lambda report: report.model_size.get(name))


def _get_accuracy(report: Report) -> float | None:
    return report.evaluation.accuracy if report.evaluation else None


METRICS: Mapping[str, Metric] = frozendict(
    seconds=Metric("time", lambda report: report.seconds, "{:.2f} s".format),
    training_seconds=Metric(
        "training", lambda report: report.training_seconds, lambda seconds: f"{seconds * 1000:,.1f} ms"
    ),
    wire_bytes=Metric("on the wire", lambda report: report.traffic.wire_bytes, format_bytes),
    upload_bytes=Metric("uploads", lambda report: report.traffic.upload_bytes, format_bytes),
    rounds=Metric("rounds", lambda report: report.traffic.round_count),
    peak_memory=Metric("memory", lambda report: report.peak_memory, format_bytes),
    accuracy=Metric("accuracy", _get_accuracy, "{:.1%}".format, has_zero_baseline=False),
    auc=Metric(
        "AUC",
        lambda report: report.evaluation.auc if report.evaluation else None,
        "{:.3f}".format,
        has_zero_baseline=False,
    ),
    **{name: _create_size_metric(name) for name in ("leaves", "itemsets", "rules")},
)


def get_available_metrics(runs: Sequence[StoredRun]) -> dict[str, Metric]:
    return {key: metric for key, metric in METRICS.items() if any(metric.get_values(runs))}


def format_point(point: GridPoint) -> str:
    return ", ".join(f"{key}={value}" for key, value in point.items())


def group_by_point(runs: Sequence[StoredRun]) -> dict[str, list[StoredRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[format_point(run.point)].append(run)
    return dict(groups)


def build_sweep_table(runs: Sequence[StoredRun]) -> TextTable:
    """Return a row for each point, with the means of its repeats. `runs` must not be empty."""
    metrics = get_available_metrics(runs).values()
    rows = [
        [*map(str, group[0].point.values()), str(len(group)), *(metric.format_mean(group) for metric in metrics)]
        for group in group_by_point(runs).values()
    ]
    return TextTable([*runs[0].point, "runs", *(metric.label for metric in metrics)], rows, len(runs[0].point))


def build_run_table(runs: Sequence[StoredRun]) -> TextTable:
    metrics = get_available_metrics(runs).values()
    rows = [
        [str(run.number), format_point(run.point), *(metric.format_mean([run]) for metric in metrics)] for run in runs
    ]
    return TextTable(["run", "point", *(metric.label for metric in metrics)], rows, text_column_count=2)


def build_comparison_table(runs_by_name: Mapping[str, list[StoredRun]]) -> TextTable:
    """Return a column for each name, with ratios to the first. Sweeps are compared at each point that all have."""
    groupings = [group_by_point(runs) for runs in runs_by_name.values()]
    common_points = {
        point: [grouping[point] for grouping in groupings]
        for point in groupings[0]
        if all(point in grouping for grouping in groupings)
    }
    rows = []
    for point, groups in (common_points or {"all runs": list(runs_by_name.values())}).items():
        for metric in get_available_metrics([*group for group in groups]).values():
            baseline, *means = (fmean(metric.get_values(group) or [0]) for group in groups)
            ratios = ["", *(f" ({mean / baseline:.2f}×)" if baseline and mean else "" for mean in means)]
            cells = (metric.format_mean(group) + ratio for group, ratio in zip(groups, ratios, strict=True))
            rows.append([point, metric.label, *cells])
    return TextTable(["point", "metric", *runs_by_name], rows, text_column_count=2)


def flatten_run(run: StoredRun) -> dict[str, object]:
    report = run.report
    return {
        "run": run.number,
        "sweep": run.sweep,
        "repeat": run.repeat,
        "task": report.task,
        "partition": str(report.partition),
        "protocol": report.protocol,
        "rows": report.row_count,
        **{key: str(value) for key, value in run.point.items()},
        **{key: metric.get_value(report) for key, metric in METRICS.items()},
    }
