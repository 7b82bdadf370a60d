"""The Naive Bayes model."""

import itertools
from collections.abc import Sequence
from typing import Self, override

import msgspec
import numpy as np
import polars as pl
lazy from sqlglot import exp

from ppdm_net.arrays import CountArray, FloatArray, IntArray
from ppdm_net.data.column import CategoricalColumn, Column, ColumnType, NumericColumn
from ppdm_net.data.encoding import BinEncoder
from ppdm_net.data.table import Table
from ppdm_net.queries.kernels.moments import compute_sufficient_statistics
from ppdm_net.tasks.conditions import Condition
from ppdm_net.tasks.model import (
    OTHER_LEVEL,
    AdditiveScoreModel,
    Field,
    Predictions,
    StoredStruct,
    get_tie_break_offsets,
)
lazy from ppdm_net.tasks.naive_bayes import sql
lazy from ppdm_net.tasks.sql import SqlBuilder

MIN_LOG_LIKELIHOOD_RATIO = -1e4  # For each column, relative to the most likely class. It also replaces log(0).
_VARIANCE_FLOOR = 1e-9  # Relative to the column's own variance, so that no column's scale affects another.
_MIN_RELATIVE_DEVIATION = 2.0**-46  # A column that varies less, relative to its mean, is constant but for rounding.
_BATCH_SIZE = 1 << 14
_DAYS_PER_YEAR = 365.2425

type _ParameterRows = dict[str, FloatArray]  # A value for each class, by the row's label.


def _normalize_log_likelihoods(log_likelihoods: FloatArray) -> FloatArray:
    log_ratios: FloatArray = log_likelihoods - log_likelihoods.max(axis=0)
    return np.maximum(log_ratios, MIN_LOG_LIKELIHOOD_RATIO)


def _compute_probabilities(counts: CountArray, smoothing: float) -> FloatArray:
    smoothed_counts = counts.astype(np.float64) + smoothing
    smoothed_counts[~smoothed_counts.any(axis=1)] = 1.0
    probabilities: FloatArray = smoothed_counts / smoothed_counts.sum(axis=1, keepdims=True)
    return probabilities


def compute_code_scores(counts: CountArray, smoothing: float) -> FloatArray:
    with np.errstate(divide="ignore"):
        return _normalize_log_likelihoods(np.log(_compute_probabilities(counts, smoothing)))


def _add_code_scores(scores: FloatArray, code_scores: FloatArray, codes: IntArray) -> None:
    scores_by_code = np.ascontiguousarray(code_scores.T)
    scores_by_row = scores.T
    for start in range(0, len(codes), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        scores_by_row[batch] += scores_by_code.take(codes[batch], axis=0)


class CategoricalLikelihood(StoredStruct, frozen=True, tag="frequencies", tag_field="kind"):
    categories: list[str] = msgspec.field(name="values")
    counts: CountArray  # Class by category.
    other_counts: list[int] | None = None  # Under differential privacy: the missing values and all other categories.

    def _get_all_counts(self) -> CountArray:
        return np.column_stack([self.counts, self.other_counts]) if self.other_counts else self.counts

    def compute_scores(self, smoothing: float) -> FloatArray:
        """Return class by category, with a last one for a missing value."""
        return np.pad(compute_code_scores(self._get_all_counts(), smoothing), ((0, 0), (0, not self.other_counts)))

    def add_log_likelihoods(self, scores: FloatArray, column: Column, model: NaiveBayesModel) -> None:
        assert isinstance(column, CategoricalColumn)
        _add_code_scores(scores, self.compute_scores(model.smoothing), column.set_categories(self.categories).codes)

    def get_parameter_rows(self, field: Field, smoothing: float) -> _ParameterRows:
        probabilities = _compute_probabilities(self._get_all_counts(), smoothing)
        return dict(zip([*self.categories, OTHER_LEVEL], probabilities.T, strict=False))


class BinnedLikelihood(StoredStruct, frozen=True, tag="bins", tag_field="kind"):
    """For numbers under differential privacy, whose moments would need far more noise."""

    edges: list[float]
    counts: CountArray  # Class by bin.

    def list_conditions(self, name: str) -> list[Condition]:
        return [
            Condition(name, above=lower, up_to=upper) for lower, upper in itertools.pairwise([None, *self.edges, None])
        ]

    def add_log_likelihoods(self, scores: FloatArray, column: Column, model: NaiveBayesModel) -> None:
        if isinstance(column, NumericColumn):
            codes = BinEncoder(column, np.append(self.edges, np.inf), is_exact=False).encode()
            _add_code_scores(scores, np.pad(compute_code_scores(self.counts, model.smoothing), ((0, 0), (0, 1))), codes)

    def get_parameter_rows(self, field: Field, smoothing: float) -> _ParameterRows:
        date_names = frozenset(["x"] * (field.column_type is ColumnType.DATE))
        labels = [condition.format_text(date_names) for condition in self.list_conditions("x")]
        return dict(zip(labels, _compute_probabilities(self.counts, smoothing).T, strict=True))


class GaussianLikelihood(StoredStruct, frozen=True, tag="gaussians", tag_field="kind"):
    """For each class: the number of non-missing values, their mean, and their variance with divisor n."""

    counts: CountArray
    means: FloatArray
    variances: FloatArray

    def get_parameters(self, min_count: int) -> tuple[FloatArray, FloatArray] | None:
        """Return each class's mean and deviation, or None for a constant column.

        A class without a value gets the column's overall Gaussian.
        With `min_count` above 1 that weighs all classes equally, since a shard may lack the counts.
        """
        has_values = self.counts > 0
        if not has_values.any():
            return None
        weights = (has_values if min_count > 1 else self.counts).astype(np.float64)
        fractions = weights / float(weights.sum())
        offsets: FloatArray = np.where(has_values, self.means - self.means[has_values][0], 0)
        centred_means = offsets - float(fractions @ offsets)
        overall_variance = float(fractions @ (self.variances + np.square(centred_means)))
        variance_floor = _VARIANCE_FLOOR * overall_variance
        rounding_deviation = _MIN_RELATIVE_DEVIATION * float(np.abs(self.means[has_values]).max())
        if variance_floor <= 0 or overall_variance <= rounding_deviation**2:
            return None
        means: FloatArray = np.where(has_values, self.means, float(fractions @ self.means))
        # If the floor were added, a variance far below it, which a protocol may round, could decide a distant value.
        variances = np.maximum(np.where(has_values, self.variances, overall_variance), variance_floor)
        return means, np.sqrt(variances)

    def add_log_likelihoods(self, scores: FloatArray, column: Column, model: NaiveBayesModel) -> None:
        parameters = self.get_parameters(model.min_count)
        if not parameters or not isinstance(column, NumericColumn):
            return
        means, deviations = (values[:, None] for values in parameters)
        for start in range(0, len(column.values), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            with np.errstate(over="ignore", invalid="ignore"):
                z_scores = (column.values[batch] - means) / deviations
                log_likelihoods = _normalize_log_likelihoods(-0.5 * np.square(z_scores) - np.log(deviations))
            np.copyto(log_likelihoods, 0, where=np.isnan(log_likelihoods))
            scores[:, batch] += log_likelihoods

    def get_parameter_rows(self, field: Field, smoothing: float) -> _ParameterRows:
        deviations = np.sqrt(self.variances)
        if field.column_type is ColumnType.DATE:
            return {"(mean, as a year)": 1970 + self.means / _DAYS_PER_YEAR, "(deviation in days)": deviations}
        return {"(mean)": self.means, "(deviation)": deviations}


type Likelihood = CategoricalLikelihood | BinnedLikelihood | GaussianLikelihood


class NaiveBayesModel(AdditiveScoreModel, frozen=True, kw_only=True, tag="naive-bayes"):
    smoothing: float
    class_counts: CountArray
    columns: list[Likelihood]  # One for each field.

    def _get_priors(self) -> FloatArray:
        return self.class_counts.astype(np.float64) / float(self.class_counts.sum())

    @override
    def compute_log_likelihoods(self, table: Table) -> FloatArray:
        scores = np.zeros((len(self.classes), table.row_count), order="F")  # One lookup then serves all classes.
        for field, likelihood in zip(self.fields, self.columns, strict=True):
            likelihood.add_log_likelihoods(scores, table.get_column(field.name), self)
        return np.ascontiguousarray(scores)

    @override
    def hide_class_counts(self) -> Self:
        return msgspec.structs.replace(self, class_counts=np.zeros(len(self.classes), np.int64), hides_labels=True)

    @override
    def compute_log_priors(self) -> FloatArray:
        with np.errstate(divide="ignore"):
            return np.log(self._get_priors())[:, None]

    @override
    def classify_rows(self, table: Table) -> Predictions:
        scores = self.compute_log_likelihoods(table)
        scores += self.compute_log_priors()
        labels = np.empty(table.row_count, np.int64)
        tie_break_offsets = get_tie_break_offsets(len(self.classes))
        for start in range(0, table.row_count, _BATCH_SIZE):
            batch_scores = scores[:, start : start + _BATCH_SIZE]
            labels[start : start + _BATCH_SIZE] = (batch_scores + tie_break_offsets).argmax(axis=0)
            odds = np.exp(batch_scores - batch_scores.max(axis=0))
            batch_scores[:] = odds / odds.sum(axis=0)
        return Predictions(labels, scores)

    @override
    def build_sql(self, builder: SqlBuilder) -> exp.Expr:
        return sql.build_prediction(self, builder)

    @override
    def to_dataframe(self) -> pl.DataFrame:
        """Return a row for the prior, each category, and each mean and deviation, with a column for each class."""
        rows = [] if self.hides_labels else [(self.target, "(prior)", *self._get_priors())]
        for field, likelihood in zip(self.fields, self.columns, strict=True):
            parameter_rows = likelihood.get_parameter_rows(field, self.smoothing)
            rows += [(field.name, label, *values) for label, values in parameter_rows.items()]
        schema = {"column": pl.String, "value": pl.String, **{f"given {name}": pl.Float64 for name in self.classes}}
        return pl.DataFrame(rows, schema, orient="row")

    @override
    def get_known_categories(self) -> dict[str, list[str]]:
        return {shares.field.name: shares.categories for shares in self.score_shares if shares.field} | {
            field.name: likelihood.categories
            for field, likelihood in zip(self.fields, self.columns, strict=True)
            if isinstance(likelihood, CategoricalLikelihood)
        }

    @override
    def is_consistent(self) -> bool:
        arrays = [self.class_counts, *(likelihood.counts for likelihood in self.columns)]
        arrays += [shares.shares for shares in self.score_shares]
        return len(self.columns) == len(self.fields) and all(
            array.shape[:1] == (len(self.classes),) for array in arrays
        )

    @override
    def get_counts(self) -> CountArray:
        return np.concatenate([self.class_counts, *(likelihood.counts.ravel() for likelihood in self.columns)])

    @override
    def compute_contribution(self, table: Table) -> CountArray:
        return compute_sufficient_statistics(table).counts

    @override
    def merge_shards(self, revealed_shards: Sequence[Self]) -> Self:
        fields = [*shard.fields for shard in revealed_shards]
        return msgspec.structs.replace(
            self, fields=fields, columns=[*shard.columns for shard in revealed_shards], shard=None
        )
