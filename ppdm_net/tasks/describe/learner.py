"""Computing a descriptive table from level counts, moments and quartiles."""

import copy
import math

import numpy as np

from ppdm_net.arrays import FloatArray
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.errors import DataError, InputError
from ppdm_net.queries.summaries import QuantileQuery
from ppdm_net.queries.types import MomentsQuery, NumericMoments, QueryGenerator, issue_query
from ppdm_net.tasks.describe.model import ALL_ROWS, CategorySummary, Cells, NumberSummary, SummaryModel
from ppdm_net.tasks.describe.suppression import query_level_counts
from ppdm_net.tasks.feature_selection import query_class_counts
from ppdm_net.tasks.model import TrainingInput, get_fields
lazy from ppdm_net.tasks.describe import comparisons

QUARTILE_FRACTIONS = np.array([0.25, 0.5, 0.75])
_MAX_CLASSES = 100


def check_group_names(training_input: TrainingInput) -> None:
    class_names = training_input.class_names
    if len(class_names) > _MAX_CLASSES:
        raise InputError(f"The `target` has {len(class_names):,} classes; a descriptive table takes {_MAX_CLASSES}.")
    if ALL_ROWS in class_names:
        raise DataError(f'A class is named "{ALL_ROWS}", as the group of all rows is. Rename it with `recode`.')


def to_cells(values: FloatArray) -> Cells:
    return [None if math.isnan(value) else value for value in values.tolist()]


def summarize_categories(categories: list[str], counts: FloatArray, p_value: float) -> CategorySummary:
    """`counts` is group by level."""
    smd = comparisons.compute_count_smd(counts[1:, :-1]) if len(counts) > 1 else math.nan
    p_value_cell, smd_cell = to_cells(np.array([p_value, smd]))
    return CategorySummary(
        missing=to_cells(counts[:, -1]),
        p_value=p_value_cell,
        smd=smd_cell,
        categories=categories,
        counts=[to_cells(level_counts) for level_counts in counts.T[:-1]],
    )


def _prepend_overall_moments(moments: NumericMoments) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return counts, means, and variances with the divisor n - 1."""
    counts = moments.counts.astype(np.float64)
    weights = counts / max(counts.sum(), 1)
    origin = moments.means[counts.argmax()]  # Keeps the mean of a constant column exact.
    mean = origin + weights @ (moments.means - origin)
    variance = weights @ (moments.variances + np.square(moments.means - mean))
    counts = np.append(counts.sum(), counts)
    variances = np.append(variance, moments.variances) * counts / np.where(counts > 1, counts - 1, np.nan)
    return counts, np.where(counts > 0, np.append(mean, moments.means), np.nan), variances


def _round_to_step(value: float | None, min_step: float) -> float | None:
    return round(value, -math.ceil(math.log10(min_step))) if value and min_step > 0 else value


def _round_moments(summary: NumberSummary, moments: NumericMoments, min_count: int) -> NumberSummary:
    """Exact means would give hidden counts back, as their denominators or as the weights of the overall mean.

    Each group's step is at least a tenth of its standard error. The overall step also exceeds the effect of k rows.
    """
    counts, means, variances = (array[: len(summary.mean)] for array in _prepend_overall_moments(moments))
    steps = np.sqrt(variances / np.maximum(counts, 1)) / 10
    is_known = counts[1:] > 1
    if is_known.any():
        spread = np.ptp(means[1:][is_known]) + np.ptp(np.sqrt(variances[1:][is_known]))
        steps[0] = max(steps[0], min_count * spread / counts[0])
    return copy.replace(
        summary,
        mean=list(map(_round_to_step, summary.mean, steps, strict=True)),
        sd=list(map(_round_to_step, summary.sd, steps, strict=True)),
        p_value=summary.p_value and float(f"{summary.p_value:.2g}"),
        smd=summary.smd and round(summary.smd, 2),
    )


def summarize_numbers(
    level_counts: FloatArray, moments: NumericMoments, quartiles: FloatArray, *, is_exact: bool = True
) -> NumberSummary:
    """`level_counts` is group by level, and `quartiles` group by quartile. Only exact moments get a p-value."""
    counts, means, variances = (array[: len(level_counts)] for array in _prepend_overall_moments(moments))
    p_value = comparisons.compute_mean_p_value(counts[1:], means[1:], variances[1:]) if is_exact else math.nan
    p_value_cell, smd_cell = to_cells(np.array([p_value, comparisons.compute_mean_smd(means[1:], variances[1:])]))
    first_quartiles, medians, third_quartiles = map(to_cells, quartiles.T)
    return NumberSummary(
        missing=to_cells(level_counts[:, 1]),
        p_value=p_value_cell,
        smd=smd_cell,
        count=to_cells(level_counts[:, 0]),
        mean=to_cells(means),
        sd=to_cells(np.sqrt(variances)),
        q1=first_quartiles,
        median=medians,
        q3=third_quartiles,
    )


def learn_summary(training_input: TrainingInput) -> QueryGenerator[SummaryModel]:
    check_group_names(training_input)
    table = training_input.encoder.table
    min_count = training_input.session.privacy.min_count
    class_counts = yield from query_class_counts()
    level_counts = yield from query_level_counts(table, min_count)
    moments = yield from issue_query(MomentsQuery(includes_categories=False))
    quartiles = yield from issue_query(QuantileQuery(QUARTILE_FRACTIONS, min_count))
    numeric_results = zip(moments.columns, quartiles, strict=True)
    summaries: list[CategorySummary | NumberSummary] = []
    for column, counts in zip(table.columns, level_counts, strict=True):
        if isinstance(column, CategoricalColumn):
            summaries.append(
                summarize_categories(column.categories, counts, comparisons.compute_count_p_value(counts[1:, :-1]))
            )
        else:
            column_moments, column_quartiles = next(numeric_results)
            assert isinstance(column_moments, NumericMoments)
            summary = summarize_numbers(counts, column_moments, column_quartiles)
            summaries.append(_round_moments(summary, column_moments, min_count) if np.isnan(counts).any() else summary)
    return SummaryModel(
        **training_input.create_header(int(class_counts.sum()), get_fields(table)),
        class_counts=class_counts.tolist() if table.target else [],
        columns=summaries,
    )
