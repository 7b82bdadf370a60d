"""Logistic regression under differential privacy: clipped gradient steps, preconditioned by one noisy Gram matrix.

The ridge that covers the matrix's noise also makes it regular, and the steps are few. So collinear or separated
terms still give a model.
"""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import override

import numpy as np

from ppdm_net.arrays import FloatArray
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.queries.bounded import BoundedSum, LocalData
from ppdm_net.queries.kernels.regression import compute_sigmoid, iterate_design_batches
from ppdm_net.queries.regression import NUMERIC_TERM, DesignMatrix
from ppdm_net.queries.types import QueryGenerator, issue_query
from ppdm_net.tasks.logistic_regression.learner import check_binary_target
from ppdm_net.tasks.logistic_regression.model import Coefficient, NumberEffect, RegressionModel
from ppdm_net.tasks.logistic_regression.options import RegressionOptions
from ppdm_net.tasks.logistic_regression.terms import Terms, check_term_count
from ppdm_net.tasks.model import get_fields
from ppdm_net.tasks.private_input import PrivateInput

_UNIT = 1 << 20  # Of a bound on a row's norm.
_ROUNDING_MARGIN = 1 + 1e-6  # For the floating-point error of a sum.
_GRAM_SHARE = 0.2
_RIDGE_DEVIATIONS = 0.5  # Times the root of the number of terms. The noise's spectral norm is four times that.
_MIN_RIDGE = 1e-5
_MIN_LEVEL_DEVIATIONS = 2
_STEP_COUNT = 20
_STEP_SIZE = 5.0  # The loss's curvature is at most 1 / 4 after preconditioning.
_MOMENTUM = 0.5
_CLIPPING_FACTOR = 1.0  # Of a typical row's norm.


class DesignSum(BoundedSum, frozen=True):
    """A sum of one vector for each row, whose norm is at most `_UNIT`. Rounding a party's sum adds 1 to each entry."""

    design: DesignMatrix
    bounds: FloatArray  # Column by end, to which numbers are clamped. A missing one is its centre.

    def iterate_batches(self, data: LocalData) -> Iterator[tuple[slice, FloatArray]]:
        """Each term of a batch is between -1 and 1, after its division by the scale."""
        return iterate_design_batches(data.table, self.design, self.bounds)


class GramQuery(DesignSum, frozen=True):
    """The upper triangle of sum(x x^T) / `get_max_square_norm`."""

    def get_max_square_norm(self) -> int:
        return 1 + len(np.unique(self.design.column_indices))

    @override
    def get_sensitivity(self) -> float:
        return _UNIT * _ROUNDING_MARGIN + len(self.design.codes) + 1

    @override
    def compute_values(self, data: LocalData) -> FloatArray:
        scales = np.append(1, self.design.scales)
        gram = sum(
            (matrix @ matrix.T for _, matrix in self.iterate_batches(data)), np.zeros((len(scales), len(scales)))
        )
        entries: FloatArray = (gram / np.outer(scales, scales))[np.triu_indices(len(scales))]
        return entries * _UNIT / self.get_max_square_norm()


class GradientQuery(DesignSum, frozen=True):
    """The sum of each row's gradient with respect to the whitened coefficients, clipped to the norm 1."""

    whitening: FloatArray  # Also divides by the clipping norm.
    coefficients: FloatArray

    @override
    def get_sensitivity(self) -> float:
        return _UNIT * _ROUNDING_MARGIN + math.sqrt(len(self.coefficients))

    @override
    def compute_values(self, data: LocalData) -> FloatArray:
        scales = np.append(1, self.design.scales)
        whitening, coefficients = self.whitening / scales, self.coefficients / scales
        key = (whitening.tobytes(), self.design.centres.tobytes())
        if key not in data.cache:  # The norms are the same in every step.
            batch_norms = [np.linalg.norm(whitening @ matrix, axis=0) for _, matrix in self.iterate_batches(data)]
            data.cache[key] = 1 / np.concatenate([np.zeros(0), *batch_norms])
        max_residuals = data.cache[key]
        gradient = np.zeros(len(scales))
        for rows, matrix in self.iterate_batches(data):
            residuals = compute_sigmoid(coefficients @ matrix) - data.table.labels.codes[rows]
            gradient += matrix @ np.clip(residuals, -max_residuals[rows], max_residuals[rows])
        values: FloatArray = whitening @ gradient * _UNIT
        return values


def _create_candidate_terms(private_input: PrivateInput) -> tuple[Terms, FloatArray]:
    """Return the terms and each column's bounds. One term of a column stands for its other and missing categories."""
    columns = private_input.schema.table.columns
    entries: list[tuple[int, int, float, float]] = []
    reference_levels: list[str | None] = [None] * len(columns)
    bounds = np.zeros((len(columns), 2))
    numeric_summaries = zip(private_input.schema.distributions, private_input.get_bounds(), strict=True)
    for index, column in enumerate(columns):
        if isinstance(column, CategoricalColumn):
            reference_levels[index] = column.categories[0]
            entries += [(index, code, 0.0, 1.0) for code in range(1, len(column.categories) + 1)]
        else:
            distribution, bounds[index] = next(numeric_summaries)
            mean = float(np.clip(distribution.get_mean(), *bounds[index]))
            entries.append((index, NUMERIC_TERM, mean, float(np.abs(bounds[index] - mean).max()) or 1.0))
    return Terms.from_entries(columns, entries, reference_levels), bounds


def _descend_gradient(
    create_query: Callable[[FloatArray, FloatArray], GradientQuery],
    gram: FloatArray,
    ridge: float,
    penalties: FloatArray,
    row_count: float,
) -> QueryGenerator[FloatArray]:
    """Return the mean of the later half of the iterates. `gram`, `ridge` and `penalties` are per row."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram + 4 * np.diag(penalties))
    eigenvalues = np.maximum(eigenvalues, 0)
    whitening = (eigenvectors / np.sqrt(eigenvalues + ridge)).T
    clipping_norm = _CLIPPING_FACTOR * math.sqrt(max(1.0, (eigenvalues / (eigenvalues + ridge)).sum()))
    coefficients, velocity = np.zeros((2, len(gram)))
    iterates = []
    for _ in range(_STEP_COUNT):
        values, _ = yield from issue_query(create_query(whitening / clipping_norm, coefficients))
        gradient = values * clipping_norm / _UNIT / row_count + whitening @ (penalties * coefficients)
        velocity = _MOMENTUM * velocity - _STEP_SIZE * whitening.T @ gradient
        coefficients = coefficients + velocity
        iterates.append(coefficients)
    mean_coefficients: FloatArray = np.mean(iterates[_STEP_COUNT // 2 :], axis=0)
    return mean_coefficients


def learn_private_regression(
    private_input: PrivateInput, options: RegressionOptions
) -> QueryGenerator[RegressionModel]:
    check_binary_target(private_input.training_input)
    row_count = max(private_input.row_count, 1.0)
    terms, bounds = _create_candidate_terms(private_input)
    size = len(terms.means) + 1
    check_term_count(size)
    gram_query = GramQuery(_GRAM_SHARE * private_input.rho, terms.design, bounds)
    values, deviation = yield from issue_query(gram_query)
    factor = gram_query.get_max_square_norm() / _UNIT / row_count
    gram = np.zeros((size, size))
    gram[np.triu_indices(size)] = gram.T[np.triu_indices(size)] = values * factor
    proportions = ((gram[0] + gram.diagonal()) / 2)[1:]  # Of a category, both are its share of the rows.
    is_other = terms.find_other_levels()
    indices = np.flatnonzero(
        ~is_other | (proportions > max(_MIN_LEVEL_DEVIATIONS * deviation * factor, 0.5 / row_count))
    )
    is_numeric = terms.design.codes == NUMERIC_TERM
    means = np.where(is_numeric, terms.means, proportions.clip(0, 1))
    terms = replace(terms, design=terms.design.select_terms(indices), means=means[indices])
    rows = np.append(0, indices + 1)
    create_query = partial(GradientQuery, (private_input.rho - gram_query.rho) / _STEP_COUNT, terms.design, bounds)
    ridge = max(_RIDGE_DEVIATIONS * deviation * factor * math.sqrt(len(rows)), _MIN_RIDGE)
    penalties = np.append(0, options.l2 / np.square(terms.design.scales)) / row_count
    coefficients = yield from _descend_gradient(create_query, gram[np.ix_(rows, rows)], ridge, penalties, row_count)
    is_constant = (terms.design.codes == NUMERIC_TERM) & (np.ptp(bounds, axis=1)[terms.design.column_indices] == 0)
    coefficients[1:][is_constant] = 0
    estimates = terms.design.get_raw_transform() @ coefficients
    effects = [
        copy.replace(effect, bounds=tuple(column_bounds)) if isinstance(effect, NumberEffect) else effect
        for effect, column_bounds in zip(
            terms.create_effects(estimates[1:], [None] * len(indices)), bounds.tolist(), strict=True
        )
    ]
    return RegressionModel(
        **private_input.training_input.create_header(round(row_count), get_fields(private_input.schema.table)),
        intercept=Coefficient(float(estimates[0]), None),
        effects=effects,
        incomplete_row_count=0,
    )
