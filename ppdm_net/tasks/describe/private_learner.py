"""A descriptive table under differential privacy. It has no p-values, since the usual tests ignore the noise."""

import copy
import math
from typing import override

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.queries.bounded import BoundedSum, CodeCountQuery, LocalData
from ppdm_net.queries.types import NumericMoments, QueryGenerator, issue_query
from ppdm_net.tasks.describe.learner import (
    QUARTILE_FRACTIONS,
    check_group_names,
    summarize_categories,
    summarize_numbers,
)
from ppdm_net.tasks.describe.model import CategorySummary, NumberSummary, SummaryModel
from ppdm_net.tasks.model import get_fields
from ppdm_net.tasks.private_input import PrivateInput, round_noisy_counts

_UNIT = 1 << 16  # Of a scaled value.
_COUNT_SHARE = 0.6
_MIN_GROUP_DEVIATIONS = 4  # A smaller group gets no mean or quartile.


class ClampedMomentsQuery(BoundedSum, frozen=True):
    """Numeric column by power by class: the sums of z and of 2 z**2 - 1, where the bounds map to z = -1 and 1."""

    bounds: FloatArray  # Numeric column by end.

    @override
    def get_sensitivity(self) -> float:
        return _UNIT * math.sqrt(2 * len(self.bounds))

    @override
    def compute_values(self, data: LocalData) -> IntArray:
        table = data.table.ensure_target()
        sums = []
        for column, bounds in zip(table.numeric_columns, self.bounds, strict=True):
            scaled = np.interp(column.values, bounds, [-1, 1])
            terms = np.nan_to_num(np.rint(_UNIT * np.array([scaled, 2 * np.square(scaled) - 1])))
            sums.append([np.bincount(table.labels.codes, power_terms, len(table.class_names)) for power_terms in terms])
        return np.array(sums).astype(np.int64)


def _convert_moments(sums: FloatArray, counts: FloatArray, bounds: FloatArray) -> NumericMoments:
    first_moments, second_moments = np.clip(sums / _UNIT / np.maximum(counts, 1), -1, 1)
    half_width = (bounds[1] - bounds[0]) / 2
    variances = np.maximum((second_moments + 1) / 2 - np.square(first_moments), 0) * half_width**2
    return NumericMoments(counts, bounds.mean() + half_width * first_moments, variances)


def _find_quartiles(bin_counts: FloatArray, upper_edges: FloatArray) -> FloatArray:
    """Return group by quartile: the upper edge of the bin that contains it."""
    ranks = np.maximum.accumulate(np.cumsum(bin_counts, axis=1), axis=1)
    is_reached = ranks[:, None] >= (ranks[:, -1:] * QUARTILE_FRACTIONS)[..., None]
    quartiles: FloatArray = upper_edges[is_reached.argmax(axis=2)]
    return quartiles


def learn_private_summary(private_input: PrivateInput) -> QueryGenerator[SummaryModel]:
    training_input = private_input.training_input
    check_group_names(training_input)
    table, min_count = private_input.schema.table, private_input.session.privacy.min_count
    bounds = private_input.get_bounds()
    query = CodeCountQuery(private_input.rho * (_COUNT_SHARE if len(bounds) else 1), private_input.encoded_schema)
    all_counts, deviation = yield from issue_query(query)
    class_counts, counts_by_column = query.split_counts(all_counts)
    sums = (
        (yield from issue_query(ClampedMomentsQuery(private_input.rho - query.rho, bounds))).values
        if len(bounds)
        else bounds
    )
    numeric_results = zip(sums, bounds, private_input.edges, strict=True)

    def prepend_total(counts: FloatArray) -> FloatArray:
        return np.vstack([counts.sum(axis=0), counts]) if table.target else counts

    def publish_counts(counts: FloatArray) -> FloatArray:
        rounded_counts = round_noisy_counts(prepend_total(counts))
        return np.where((rounded_counts > 0) & (rounded_counts < min_count), np.nan, rounded_counts)

    summaries: list[CategorySummary | NumberSummary] = []
    for column, counts in zip(table.columns, counts_by_column, strict=True):
        if isinstance(column, CategoricalColumn):
            summaries.append(summarize_categories(column.categories, publish_counts(counts), math.nan))
            continue
        column_sums, column_bounds, edges = next(numeric_results)
        missing_counts = np.where(counts[:, -1] > 2 * deviation, counts[:, -1], 0)
        known_counts = class_counts - missing_counts
        known_counts_shown = np.where(known_counts > max(min_count, _MIN_GROUP_DEVIATIONS * deviation), known_counts, 0)
        quartiles = _find_quartiles(prepend_total(counts[:, :-1]), np.minimum(edges, column_bounds[1]))
        quartiles[prepend_total(known_counts_shown[:, None])[:, 0] == 0] = np.nan
        summary = summarize_numbers(
            publish_counts(np.column_stack([known_counts, missing_counts])),
            _convert_moments(column_sums, known_counts_shown, column_bounds),
            quartiles,
            is_exact=False,
        )
        summaries.append(copy.replace(summary, bounds=tuple(column_bounds.tolist())))
    rounded_counts = round_noisy_counts(class_counts)
    return SummaryModel(
        **training_input.create_header(int(rounded_counts.sum()), get_fields(table)),
        class_counts=rounded_counts.tolist() if table.target else [],
        columns=summaries,
        count_deviation=deviation,
    )
