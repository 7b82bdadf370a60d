"""The figures of a study's result."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from ppdm_net.reporting.plotting import COLORS, create_figure
from ppdm_net.tasks.evaluation_summary import EvaluationSummary

_MAX_CURVES = 7
_MAX_TERMS = 120
_MAX_LABEL_LENGTH = 44
_ODDS_RATIO_RANGE = (1e-4, 1e4)


def plot_forest(coefficients: pl.DataFrame) -> Figure:
    """`coefficients` has the columns of coefficients.csv, without the intercept."""
    frame = coefficients.head(_MAX_TERMS)
    ratios, lower_bounds, upper_bounds = (
        np.clip(frame[name].to_numpy(), *_ODDS_RATIO_RANGE) for name in ("odds_ratio", "ci_low", "ci_high")
    )
    figure, axes = create_figure(8, 1 + 0.24 * len(frame))
    positions = np.arange(len(frame))
    axes.axvline(1, color=COLORS[0], linewidth=1)
    axes.hlines(positions, lower_bounds, upper_bounds, COLORS[5])
    axes.scatter(ratios, positions, 20, COLORS[5], marker="s", zorder=3)
    axes.set_yticks(positions, [term[:_MAX_LABEL_LENGTH] for term in frame["term"]])
    label = "odds ratio" if np.isnan(lower_bounds).all() else "odds ratio, with its 95% confidence interval"
    axes.set(xscale="log", xlabel=label, ylim=(len(frame) - 0.4, -0.6))
    format_tick = FuncFormatter(lambda value, _: f"{value:g}")
    axes.xaxis.set_major_formatter(format_tick)
    is_narrow = axes.get_xlim()[1] < 10 * axes.get_xlim()[0]
    axes.xaxis.set_minor_formatter(format_tick if is_narrow else NullFormatter())
    return figure


def _create_unit_square(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure, axes = create_figure(4.6, 4.4)
    axes.plot([0, 1], [0, 1], color=COLORS[0], linewidth=1, linestyle="--")
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return figure, axes


def plot_roc(evaluation: EvaluationSummary) -> Figure:
    figure, axes = _create_unit_square("false positive rate", "true positive rate")
    curves = list(evaluation.curves.items())[:_MAX_CURVES]
    lines = [axes.plot(*np.transpose(curve.roc))[0] for _, curve in curves]
    axes.legend(lines, [f"{name[:24]} (AUC {curve.auc:.3f})" for name, curve in curves], loc="lower right")
    return figure


def plot_calibration(evaluation: EvaluationSummary) -> Figure:
    figure, axes = _create_unit_square("predicted probability", "observed frequency")
    for curve in list(evaluation.curves.values())[:_MAX_CURVES]:
        axes.plot(*np.transpose([(group.predicted, group.observed) for group in curve.calibration]), marker="o")
    return figure
