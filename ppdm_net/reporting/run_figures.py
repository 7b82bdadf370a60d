"""The figures of one run."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from ppdm_net.config.schema import SERVER
from ppdm_net.net.metrics import Phase
from ppdm_net.reporting.formatting import aggregate_party_traffic, format_bytes
from ppdm_net.reporting.plotting import COLORS, create_figure
from ppdm_net.runtime.report import Report
from ppdm_net.tasks.evaluation_summary import EvaluationSummary

_PHASE_COLORS = frozendict(zip(Phase, COLORS, strict=True))
_MAX_TIMELINE_PARTIES = 11
_MAX_CLASSES = 30
_MAX_LABEL_LENGTH = 24


def plot_timeline(report: Report) -> Figure:
    roles = list(report.parties)[:_MAX_TIMELINE_PARTIES]
    roles.insert((len(roles) + 1) // 2, SERVER)
    figure, axes = create_figure(9, 1.5 + 0.45 * len(roles))
    entries = [entry for entry in report.timeline if entry.sender in roles and entry.receiver in roles]
    phases = [phase for phase in Phase if any(entry.phase is phase for entry in entries)]
    for phase in phases:
        times, senders, receivers, sizes = np.transpose(
            [
                (entry.seconds, roles.index(entry.sender), roles.index(entry.receiver), entry.payload_size)
                for entry in entries
                if entry.phase is phase
            ]
        )
        color = _PHASE_COLORS[phase]
        axes.vlines(times, senders, receivers, color, linewidth=np.clip(np.log10(sizes) * 0.5, 0.4, 4), alpha=0.7)
        for marker, mask in (("v", receivers > senders), ("^", receivers < senders)):
            axes.scatter(times[mask], receivers[mask], 18, color, marker=marker, zorder=3)
    axes.set_yticks(range(len(roles)), roles)
    axes.set(xlabel="seconds from the first message", ylim=(len(roles) - 0.6, -0.4))
    axes.grid(axis="y", color="#e0e0e0")
    handles = [Line2D([], [], color=_PHASE_COLORS[phase], linewidth=3) for phase in phases]
    figure.legend(handles, phases, loc="outside upper center", ncols=len(phases))
    return figure


def plot_traffic(report: Report) -> Figure:
    roles = aggregate_party_traffic(report.traffic.roles)
    figure, axes = create_figure(9, 1.5 + 0.4 * len(roles))
    offsets = np.zeros(len(roles))
    for phase, color in _PHASE_COLORS.items():
        sent_bytes = [role.phases[phase].wire_sent if phase in role.phases else 0 for role in roles.values()]
        if any(sent_bytes):
            axes.barh(list(roles), sent_bytes, left=offsets, color=color, label=phase)
            offsets += sent_bytes
    axes.invert_yaxis()
    axes.set_xlabel("bytes sent")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_bytes(value)))
    figure.legend(loc="outside upper center", ncols=7)
    return figure


def plot_confusion_matrix(evaluation: EvaluationSummary) -> Figure:
    names = [name[:_MAX_LABEL_LENGTH] for name in evaluation.classes][:_MAX_CLASSES]
    counts = np.array(evaluation.confusion)[: len(names), : len(names)]
    figure, axes = create_figure(2.8 + 0.5 * len(names), 2.2 + 0.5 * len(names))
    axes.imshow(counts, cmap="Blues", vmin=0)
    for (actual, predicted), count in np.ndenumerate(counts):
        color = "white" if count > counts.max() / 2 else "black"
        axes.text(predicted, actual, f"{count:,}", ha="center", va="center", color=color)
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="actual")
    return figure
