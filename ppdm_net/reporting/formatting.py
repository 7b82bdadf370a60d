"""A report as lines and tables, for the terminal and the HTML page."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ppdm_net.config.schema import SERVER
from ppdm_net.net.metrics import PhaseMetrics, sum_metrics
from ppdm_net.runtime.report import Report, RoleTraffic
from ppdm_net.tasks.evaluation_summary import EvaluationSummary, ModelScores, SiteComparison
from ppdm_net.tasks.registry import get_task_title

_MAX_LISTED_ROLES = 6  # Above this, the parties are aggregated.
_BYTE_UNITS = (("GB", 1e9), ("MB", 1e6), ("kB", 1e3))
_TRAFFIC_HEADER = ("role", "phase", "sent", "received", "payload", "messages", "rounds", "busy s", "wait s", "memory")


class TextTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_column_count: int = 1  # These leading columns are left-aligned, and the others right-aligned.

    def drop_columns(self, *names: str) -> TextTable:
        indices = [index for index, name in enumerate(self.header) if name not in names]
        header, *rows = ([row[index] for index in indices] for row in (self.header, *self.rows))
        return TextTable(header, rows, self.text_column_count)


def format_bytes(byte_count: float | None) -> str:
    if byte_count is None:
        return "-"
    for unit, scale in _BYTE_UNITS:
        if byte_count >= scale:
            return f"{byte_count / scale:.1f} {unit}"
    return f"{byte_count:.0f} B"


def format_model_size(model_size: Mapping[str, int]) -> str:
    return ", ".join(
        f"depth {value}" if name == "depth" else f"{value:,} {name.replace('_', ' ')}"
        for name, value in model_size.items()
    )


def format_unlabelled_rows(row_count: int) -> str:
    return f"Excluded because the class is missing: {row_count:,} rows"


def format_summary(report: Report) -> list[str]:
    """The first line is the title."""
    pooled_method = "pooled, with noise" if report.guarantee else "pooled, with no privacy"
    method = pooled_method if report.is_pooled else f"by {report.protocol}"
    title = f"{get_task_title(report.task)} on {report.partition} data of {len(report.parties)} parties, {method}: "
    if report.row_count is None:
        return [f"{title}{report.seconds:.1f} s", *_format_links(report)]
    lines = [f"{title}{'about ' * bool(report.guarantee)}{report.row_count:,} rows in {report.seconds:.1f} s"]
    row_counts = [f"{name} {party.row_count:,}" for name, party in report.parties.items() if party.row_count]
    if row_counts and (report.matched_row_count or len(row_counts) <= _MAX_LISTED_ROLES):
        suffix = f"; {report.matched_row_count:,} matched" if report.matched_row_count else ""
        lines.append(f"Rows: {', '.join(row_counts)}{suffix}")
    if report.where:
        lines.append(f"Cohort: {report.where}")
    unlabelled_row_count = sum(party.unlabelled_row_count or 0 for party in report.parties.values())
    if unlabelled_row_count:
        lines.append(format_unlabelled_rows(unlabelled_row_count))
    if report.model_size:
        lines.append(f"Model: {format_model_size(report.model_size)}")
    return [*lines, *(report.guarantee.format_lines() if report.guarantee else ()), *_format_links(report)]


def _format_links(report: Report) -> list[str]:
    roles_by_link = defaultdict(list)
    for role, link in report.links.items():
        roles_by_link[f"{link.bits_per_second / 1e6:g} Mbit/s and {link.delay * 1000:g} ms"].append(role)
    return [
        f"Link: {link_text} for {', '.join(roles) if len(roles) < len(report.traffic.roles) else 'every role'}"
        for link_text, roles in roles_by_link.items()
    ]


def format_accuracy(evaluation: EvaluationSummary) -> str:
    deviation = "" if evaluation.accuracy_sd is None else f" ± {evaluation.accuracy_sd * 100:.1f}"
    repeats = f", {evaluation.repeat_count} times" if evaluation.repeat_count > 1 else ""
    text = f"Accuracy: {evaluation.accuracy:.1%}{deviation} ({evaluation.method}{repeats})"
    if evaluation.baseline_accuracy is not None:
        text += f", against {evaluation.baseline_accuracy:.1%} for the majority class"
    if evaluation.auc is not None:
        text += f". AUC: {evaluation.auc:.3f}"
    if evaluation.count_deviation is not None:
        text += f". Each count has noise of ± {evaluation.count_deviation:.3g}"
    return text


def format_comparison(party_name: str, comparison: SiteComparison) -> str:
    def format_scores(scores: ModelScores) -> str:
        return f"accuracy {scores.accuracy:.1%}" + ("" if scores.auc is None else f", AUC {scores.auc:.3f}")

    local = format_scores(comparison.local) if comparison.local else f"no model ({comparison.local_error})"
    joint = format_scores(comparison.joint)
    return f"On {party_name}'s {comparison.test_row_count:,} test rows: {joint}. From its rows alone: {local}."


def build_class_table(evaluation: EvaluationSummary) -> TextTable:
    """Return each class's scores, beside its row of the confusion matrix."""
    rows = [
        [
            name,
            f"{scores.precision:.3f}",
            f"{scores.recall:.3f}",
            f"{scores.f1:.3f}",
            *(f"{count:,}" for count in counts),
        ]
        for (name, scores), counts in zip(evaluation.classes.items(), evaluation.confusion, strict=True)
    ]
    return TextTable(["class", "precision", "recall", "F1", *(f"as {name}" for name in evaluation.classes)], rows)


def format_traffic_summary(report: Report) -> str:
    traffic = report.traffic
    suffix = f"; the raw files are {format_bytes(traffic.raw_file_bytes)}" if traffic.raw_file_bytes else ""
    return (
        f"Traffic: {format_bytes(traffic.wire_bytes)} on the wire in {traffic.round_count:,} rounds. "
        f"The parties uploaded {format_bytes(traffic.upload_bytes)}{suffix}."
    )


def aggregate_party_traffic(roles: Mapping[str, RoleTraffic]) -> Mapping[str, RoleTraffic]:
    """Replace the parties with their sum if they are too many to list."""
    if len(roles) <= _MAX_LISTED_ROLES:
        return roles
    parties = [traffic for role, traffic in roles.items() if role != SERVER]
    phases = {
        phase: sum_metrics(party.phases[phase] for party in parties if phase in party.phases)
        for phase in {*party.phases for party in parties}
    }
    peak_memory = max(party.peak_memory or 0 for party in parties)
    return {SERVER: roles[SERVER], f"{len(parties)} parties": RoleTraffic.from_phases(phases, peak_memory)}


def _format_metrics(metrics: PhaseMetrics) -> list[str]:
    byte_counts = (metrics.wire_sent, metrics.wire_received, metrics.payload_sent + metrics.payload_received)
    counts = (f"{metrics.messages_sent:,}", f"{metrics.round_count:,}")
    return [*map(format_bytes, byte_counts), *counts, f"{metrics.compute_seconds:.2f}", f"{metrics.wait_seconds:.2f}"]


def build_traffic_table(roles: Mapping[str, RoleTraffic]) -> TextTable:
    rows = []
    for role, traffic in aggregate_party_traffic(roles).items():
        for index, (phase, metrics) in enumerate(traffic.phases.items()):
            rows.append(["" if index else role, phase, *_format_metrics(metrics), ""])
        rows.append(["", "all", *_format_metrics(traffic), format_bytes(traffic.peak_memory)])
    return TextTable(_TRAFFIC_HEADER, rows, text_column_count=2)
