"""Fitting a logistic regression on the complete rows."""

import copy
import math

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.errors import DataError, InputError
from ppdm_net.queries.regression import IncompleteRowCountQuery, Objective, VarianceQuery
from ppdm_net.queries.types import ClassCountQuery, MomentsQuery, QueryGenerator, issue_query
from ppdm_net.tasks.logistic_regression.model import Coefficient, RegressionModel
from ppdm_net.tasks.logistic_regression.newton import Fit, fit_coefficients
from ppdm_net.tasks.logistic_regression.options import RegressionOptions
from ppdm_net.tasks.logistic_regression.terms import Terms, check_term_count, create_terms, restore_terms
from ppdm_net.tasks.model import TrainingInput, get_fields

_MIN_ROWS_PER_TERM = 3


def check_binary_target(training_input: TrainingInput) -> None:
    class_count = len(training_input.class_names)
    if class_count != 2:
        raise InputError(
            f"Logistic regression needs a `target` with two classes, not {class_count:,}. Merge classes with "
            "`recode`, or select two with `where`."
        )


def _check_row_counts(class_counts: IntArray, term_count: int) -> None:
    if not class_counts.all():
        raise InputError(
            "A class has no row without a missing value. List the columns that are often missing under `ignore`."
        )
    if term_count * _MIN_ROWS_PER_TERM > class_counts.sum():
        raise InputError(
            f"The model would have {term_count:,} terms, more than a third of the {class_counts.sum():,} complete "
            "rows, so it would overfit and could show them. Use fewer `columns`, or merge categories with `recode`."
        )


def _check_fit(fit: Fit, terms: Terms) -> None:
    findings = {}
    if len(fit.collinear_indices):
        findings["collinear terms"] = (
            f"These terms are collinear, as they are constant or follow from each other: "
            f"{terms.format_names(fit.collinear_indices)}."
        )
    if fit.separating_indices is not None:
        findings["separation"] = (
            f"These terms cause separation, as they predict some rows' class perfectly and have no finite estimate: "
            f"{terms.format_names(fit.separating_indices)}."
        )
    if findings:
        remedy = "List a column under `ignore`, merge categories with `recode`, or set `options.l2`."
        raise DataError("\n".join([*findings.values(), remedy]), f"The model has {' and '.join(findings)}.")
    if not fit.has_converged:
        raise InputError(
            f"The fit did not converge in {fit.iteration_count} iterations. Raise `options.max_iterations`, or set "
            "`options.l2`."
        )


def _create_objective(terms: Terms, row_count: int, l2: float, raw_coefficients: FloatArray) -> Objective:
    """The penalty is on the coefficients of the values, without the intercept."""
    design = copy.replace(terms.design, scales=np.sqrt(np.square(terms.design.scales) + 4 * l2 / row_count))
    coefficients = np.append(
        raw_coefficients[0] + raw_coefficients[1:] @ design.centres, raw_coefficients[1:] * design.scales
    )
    return Objective(design, coefficients, np.append(0, l2 / np.square(design.scales)), row_count)


def learn_regression(training_input: TrainingInput, options: RegressionOptions) -> QueryGenerator[RegressionModel]:
    """A fold takes its terms from the final model, since the difference of their moments would describe its rows.

    A model that serves only for evaluation may be collinear or separated, as its predictions are still defined.
    """
    check_binary_target(training_input)
    table = training_input.encoder.table
    class_counts = yield from issue_query(ClassCountQuery())
    final_model = training_input.final_model
    if isinstance(final_model, RegressionModel):
        terms = restore_terms(table.columns, final_model)
        initial_coefficients = np.array([coefficient.estimate for _, coefficient in final_model.list_coefficients()])
    else:
        terms = create_terms(table.columns, (yield from issue_query(MomentsQuery(is_by_class=False))).columns)
        initial_coefficients = np.zeros(len(terms.means) + 1)
    check_term_count(len(initial_coefficients))
    if not final_model:
        _check_row_counts(class_counts, len(initial_coefficients))
        initial_coefficients[0] = math.log(class_counts[1] / class_counts[0])
    row_count = max(1, int(class_counts.sum()))
    objective = _create_objective(terms, row_count, options.l2, initial_coefficients)
    fit = yield from fit_coefficients(objective, options.max_iterations)
    transform = fit.objective.design.get_raw_transform()
    estimates = np.zeros(len(initial_coefficients))
    estimates[np.append(0, fit.term_indices + 1)] = transform @ fit.objective.coefficients
    errors: list[float | None] = [None] * len(estimates)
    incomplete_row_count = 0
    if not training_input.is_for_evaluation:
        _check_fit(fit, terms)
        incomplete_row_count = (yield from issue_query(IncompleteRowCountQuery())).item()
        if not options.l2:  # A penalty biases the estimates, so intervals around them would mislead.
            errors = np.sqrt((yield from issue_query(VarianceQuery(transform))) / row_count).tolist()
    return RegressionModel(
        **training_input.create_header(row_count, get_fields(table)),
        intercept=Coefficient(float(estimates[0]), errors[0]),
        effects=terms.round_moments().create_effects(estimates[1:], errors[1:]),
        incomplete_row_count=incomplete_row_count,
    )
