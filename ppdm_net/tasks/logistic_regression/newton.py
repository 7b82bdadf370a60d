"""Newton's method with step halving, and the detection of collinear and separating terms."""

import copy
import math
from dataclasses import dataclass, field

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.queries.regression import NewtonStepQuery, Objective
from ppdm_net.queries.types import QueryGenerator, issue_query

# Decrements are in units of the log-likelihood, so a step moves each coefficient by at most their root in errors.
_CONVERGED_DECREMENT = 1e-10
_SEPARATED_DECREMENT = 1e-7  # Near an optimum, steps with such a decrement shrink quadratically.
_LOSS_TOLERANCE = 1e-12
_MIN_RELATIVE_WEIGHT = 1e-3  # A term with less of a direction's largest component is no part of it.


@dataclass
class Fit:
    """Indices refer to the terms after the intercept of the design that was asked for."""

    objective: Objective  # Without the redundant terms.
    term_indices: IntArray  # Those of `objective`.
    collinear_indices: IntArray = field(default_factory=lambda: np.zeros(0, np.int64))
    separating_indices: IntArray | None = None
    iteration_count: int = 0
    has_converged: bool = False

    def find_weighted_terms(self, directions: FloatArray) -> IntArray:
        weights = np.linalg.norm(directions[1:], axis=1)
        return self.term_indices[weights > _MIN_RELATIVE_WEIGHT * weights.max(initial=0)]

    def move_coefficients(self, step: FloatArray) -> None:
        self.objective = copy.replace(self.objective, coefficients=self.objective.coefficients + step)

    def remove_redundant_terms(self, null_directions: FloatArray) -> None:
        """Remove one term for each direction, by Gaussian elimination. Prefer late terms."""
        directions = np.linalg.qr(null_directions).Q
        self.collinear_indices = np.union1d(self.collinear_indices, self.find_weighted_terms(directions))
        is_retained = np.ones(len(directions), np.bool)
        for _ in range(directions.shape[1]):
            weights = np.linalg.norm(directions[1:], axis=1)
            pivot = 1 + int(np.flatnonzero(weights > weights.max() / 3)[-1])
            is_retained[pivot] = False
            unit_row = directions[pivot] / np.linalg.norm(directions[pivot])
            directions = directions - np.outer(directions @ unit_row, unit_row)
        objective, retained_terms = self.objective, np.flatnonzero(is_retained[1:])
        self.term_indices = self.term_indices[retained_terms]
        self.objective = Objective(
            objective.design.select_terms(retained_terms),
            np.zeros(len(retained_terms) + 1),
            objective.penalties[is_retained],
            objective.row_count,
        )


def fit_coefficients(objective: Objective, max_iterations: int) -> QueryGenerator[Fit]:
    fit = Fit(objective, np.arange(len(objective.design.codes)))
    last_loss = math.inf
    last_step: FloatArray | None = None
    while fit.iteration_count < max_iterations:
        result = yield from issue_query(NewtonStepQuery(fit.objective))
        fit.iteration_count += 1
        if last_step is not None and result.loss > last_loss + _LOSS_TOLERANCE:
            last_step = last_step / 2
            fit.move_coefficients(-last_step)
            continue
        if result.null_directions.size and last_step is None:
            fit.remove_redundant_terms(result.null_directions)
            continue
        if result.null_directions.size:  # The rows that determined these directions have lost all weight.
            fit.separating_indices = fit.find_weighted_terms(np.linalg.qr(result.null_directions).Q)
            break
        decrement = result.decrement * objective.row_count
        is_shrinking = last_step is None or np.linalg.norm(result.step) < np.linalg.norm(last_step) / 2
        if decrement < _SEPARATED_DECREMENT and not is_shrinking and not objective.penalties.any():
            fit.separating_indices = fit.find_weighted_terms(result.step[:, None])
            break
        fit.move_coefficients(result.step)
        if decrement < _CONVERGED_DECREMENT:
            fit.has_converged = True
            break
        last_loss, last_step = result.loss, result.step
    return fit
