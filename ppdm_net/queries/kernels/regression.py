"""The logistic loss with its derivatives, which add up over parties, and the solution of Newton's system."""

import itertools
import operator
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import FloatArray, find_segment_starts, get_min_dtype
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.table import Table
from ppdm_net.queries.regression import DesignMatrix, Objective

_BATCH_CELL_COUNT = 1 << 18  # Keeps a batch of the design matrix in the CPU cache.
_MIN_BATCH_SIZE = 1024
_MIN_EIGENVALUE = 1e-13  # Of a Hessian whose diagonal is at most 1. Less is rounding error.
_MAX_LOSS = 1.0  # Above the loss of the null model, so the learner rejects it like any larger one.


class Derivatives(NamedTuple):
    loss: float
    gradient: FloatArray
    hessian: FloatArray


def iterate_design_batches(
    table: Table, design: DesignMatrix, bounds: FloatArray | None = None
) -> Iterator[tuple[slice, FloatArray]]:
    """Yield rows, and their term by row matrix from the intercept. It is centred, but not yet scaled.

    With `bounds`, which is column by end, numbers are clamped and a missing one is its centre.
    """
    boundaries = [*find_segment_starts(design.column_indices).tolist(), len(design.codes)]
    blocks = [
        (table.columns[design.column_indices[start]], slice(start, end))
        for start, end in itertools.pairwise(boundaries)
    ]
    codes = design.codes.astype(get_min_dtype(int(design.codes.max(initial=0))))[:, None]
    batch_size = max(_MIN_BATCH_SIZE, _BATCH_CELL_COUNT // (len(codes) + 1))
    for start in range(0, table.row_count, batch_size):
        rows = slice(start, min(start + batch_size, table.row_count))
        matrix = np.empty((len(codes) + 1, rows.stop - start))
        matrix[0] = 1
        for column, terms in blocks:
            if isinstance(column, CategoricalColumn):
                matrix[1:][terms] = column.codes[rows] == codes[terms]
            else:
                values = np.subtract(column.values[rows], design.centres[terms, None], out=matrix[1:][terms])
                if bounds is not None:
                    limits = bounds[design.column_indices[terms.start]] - design.centres[terms]
                    values.clip(*limits, out=values)[np.isnan(values)] = 0
        yield rows, matrix


def compute_sigmoid(logits: FloatArray) -> FloatArray:
    odds = np.exp(-np.abs(logits))
    return np.where(logits > 0, 1, odds) / (1 + odds)


def _sum_row_terms(design: DesignMatrix, coefficients: FloatArray, table: Table) -> Derivatives:
    """The terms are not scaled."""
    loss = 0.0
    gradient = np.zeros(len(coefficients))
    hessian = np.zeros((len(coefficients), len(coefficients)))
    for rows, matrix in iterate_design_batches(table, design):
        signs = 1.0 - 2.0 * table.labels.codes[rows]
        margins = signs * (coefficients @ matrix)  # The log odds of the wrong class.
        odds = np.exp(-np.abs(margins))
        loss += float(np.log1p(odds).sum() + np.maximum(margins, 0).sum())
        gradient += matrix @ (signs * compute_sigmoid(margins))
        matrix *= np.sqrt(odds) / (1 + odds)
        hessian += matrix @ matrix.T
    return Derivatives(loss, gradient, hessian)


def compute_derivatives(table: Table, objective: Objective, *, includes_penalty: bool = True) -> Derivatives:
    """Return the part of the objective that comes from `table`, whose rows are complete."""
    scales = np.append(1, objective.design.scales)
    loss, gradient, hessian = table.get_batches().reduce_results(
        partial(_sum_row_terms, objective.design, objective.coefficients / scales),
        lambda first, second: Derivatives._make(map(operator.add, first, second, strict=True)),
    )
    penalties = objective.penalties * includes_penalty
    loss += float(penalties @ np.square(objective.coefficients)) / 2
    return Derivatives(
        min(loss / objective.row_count, _MAX_LOSS),
        (gradient / scales + penalties * objective.coefficients) / objective.row_count,
        (hessian / np.outer(scales, scales) + np.diag(penalties)) / objective.row_count,
    )


def invert_hessian(hessian: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the pseudoinverse, and a basis of the null space as columns."""
    eigenvalues, eigenvectors = np.linalg.eigh(hessian)
    is_regular = eigenvalues > _MIN_EIGENVALUE
    basis = eigenvectors[:, is_regular]
    return basis / eigenvalues[is_regular] @ basis.T, eigenvectors[:, ~is_regular]
