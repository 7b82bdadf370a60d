"""The HTML page of a sweep."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, pstdev

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import FuncFormatter, NullLocator

from ppdm_net.errors import InputError
from ppdm_net.experiments.history import StoredRun
from ppdm_net.experiments.metrics import Metric, build_sweep_table, format_point, get_available_metrics, group_by_point
from ppdm_net.reporting.html_page import HtmlPage
lazy from ppdm_net.reporting import plotting

_MIN_LOG_RANGE_X = 30  # The ratio of the largest value to the smallest above which an axis is logarithmic.
_MIN_LOG_RANGE_Y = 100
_MAX_TICKS = 10


def _configure_numeric_axis(axes: Axes, values: list[float]) -> None:
    if max(values) > _MIN_LOG_RANGE_X * min(values) > 0:
        axes.set_xscale("log")
    ticks = sorted(set(values))
    ticks = ticks[:: len(ticks) // _MAX_TICKS + 1]
    axes.set_xticks(ticks, map(str, ticks))
    axes.xaxis.set_minor_locator(NullLocator())


def _plot_metric(runs: Sequence[StoredRun], metric: Metric) -> Figure:
    """Plot against the first key, with a line for each combination of the others."""
    figure, axes = plotting.create_figure(4.6, 3.3)
    x_key = next(iter(runs[0].point))
    x_values = [run.point[x_key] for run in runs]
    numbers = [value for value in x_values if isinstance(value, int | float) and not isinstance(value, bool)]
    is_numeric = len(numbers) == len(x_values)
    lines = defaultdict(list)
    for group in group_by_point(runs).values():
        other_keys = dict(group[0].point)
        x_value = other_keys.pop(x_key)
        values = metric.get_values(group)
        if values:
            lines[format_point(other_keys)].append(
                (x_value if is_numeric else str(x_value), fmean(values), pstdev(values))
            )
    for label, points in lines.items():
        x, y, deviations = zip(*(sorted(points) if is_numeric else points), strict=True)
        axes.errorbar(x, y, deviations, marker="o", linestyle="-" if is_numeric else "", capsize=3, label=label)
    means = [mean for points in lines.values() for _, mean, _ in points]
    if max(means) > _MIN_LOG_RANGE_Y * min(means) > 0:
        axes.set_yscale("log")
        axes.yaxis.set_minor_locator(NullLocator())
    elif metric.has_zero_baseline:
        axes.set_ylim(0, axes.get_ylim()[1] * 1.08)
    if is_numeric:
        _configure_numeric_axis(axes, numbers)
    else:
        axes.margins(x=0.2)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: metric.format_value(value)))
    axes.set(xlabel=x_key, ylabel=metric.label)
    if any(lines):
        axes.legend(fontsize=8)
    return figure


def write_sweep_page(name: str, runs: Sequence[StoredRun], page_path: Path) -> None:
    if not runs:
        raise InputError(f'The sweep "{name}" has no finished run.')
    page = HtmlPage(f"Sweep {name}")
    page.add_elements("p", f"{len(runs):,} runs. Values are means over repeats, and bars are standard deviations.")
    page.add_table(build_sweep_table(runs))
    with plotting.apply_style():
        for key, metric in get_available_metrics(runs).items() if runs[0].point else ():
            page.add_figure(key, _plot_metric(runs, metric))
    page.write_files(page_path)
