"""Label inference by linear programming, by a party without the target.

Each count of a class among rows that the party can identify from its own columns is a linear equation in the unknown
labels. A label is recovered if every nonnegative solution gives it the same value, and that value is right.
"""

from collections.abc import Iterator
from functools import singledispatch
from typing import NamedTuple

import numpy as np
lazy from scipy import optimize, sparse

from ppdm_net.arrays import BoolArray, FloatArray, IntArray
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.table import Table
from ppdm_net.experiments.audit.recorded_run import RecordedRun, infer_rounding_unit
from ppdm_net.tasks.apriori.model import AssociationRuleModel
from ppdm_net.tasks.c45.model import DecisionTreeModel
from ppdm_net.tasks.model import Model
from ppdm_net.tasks.naive_bayes.model import CategoricalLikelihood, NaiveBayesModel

_TOLERANCE = 1e-6


class ClassCount(NamedTuple):
    is_counted: BoolArray  # By row.
    class_index: int
    row_count: float
    error: float = 0.0  # The true count is within this of `row_count`.


@singledispatch
def list_class_counts(model: Model, table: Table) -> Iterator[ClassCount]:
    """Yield what `model` says about sets of rows that the columns of `table` define."""
    yield from ()


@list_class_counts.register
def _list_tree_counts(model: DecisionTreeModel, table: Table) -> Iterator[ClassCount]:
    """Each row with a missing value on a node's path may add up to 1 to its counts."""
    masks = {0: np.ones(table.row_count, np.bool)}
    missing_counts = {0: 0}
    for index, node in enumerate(model.nodes):
        if index and node.parent_index in masks:
            condition = model.get_condition(index)
            if condition.column and not condition.or_other:
                column = table.get_column(condition.column)
                parent_mask = masks[node.parent_index]
                masks[index] = parent_mask & condition.evaluate_rows(column)
                missing_counts[index] = missing_counts[node.parent_index] + int(
                    (parent_mask & ~column.is_not_null()).sum()
                )
        for class_index, weight in enumerate(node.class_weights if index in masks else ()):
            yield ClassCount(masks[index], class_index, weight - missing_counts[index] / 2, missing_counts[index] / 2)


@list_class_counts.register
def _list_itemset_counts(model: AssociationRuleModel, table: Table) -> Iterator[ClassCount]:
    for class_index, count in enumerate(model.class_counts):
        yield ClassCount(np.ones(table.row_count, np.bool), class_index, count)
    class_indices = {
        item: model.classes.index(condition.value or "")
        for item, condition in enumerate(model.conditions)
        if condition.column == model.target
    }
    masks = {
        item: condition.evaluate_rows(table.get_column(condition.column))
        for item, condition in enumerate(model.conditions)
        if condition.column and item not in class_indices
    }
    for level in model.itemsets[1:]:
        is_usable = np.isin(level.items[:, -1], list(class_indices)) & np.isin(level.items[:, :-1], list(masks)).all(
            axis=1
        )
        for (*items, class_item), count in zip(
            level.items[is_usable].tolist(), level.counts[is_usable].tolist(), strict=True
        ):
            yield ClassCount(np.logical_and.reduce([masks[item] for item in items]), class_indices[class_item], count)


@list_class_counts.register
def _list_category_counts(model: NaiveBayesModel, table: Table) -> Iterator[ClassCount]:
    """Counts with noise are fractional, and give no equation."""
    for class_index, count in enumerate([] if model.hides_labels else model.class_counts.tolist()):
        yield ClassCount(np.ones(table.row_count, np.bool), class_index, count)
    for field, likelihood in zip(model.fields, model.columns, strict=True):
        column = table.get_column(field.name)
        if (
            isinstance(likelihood, CategoricalLikelihood)
            and isinstance(column, CategoricalColumn)
            and not (likelihood.counts % 1).any()
        ):
            codes = column.set_categories(likelihood.categories).codes
            for (class_index, code), count in np.ndenumerate(likelihood.counts):
                yield ClassCount(codes == code, class_index, float(count))


def _find_possible_variables(
    coefficients: sparse.csr_array, lower_bounds: FloatArray, upper_bounds: FloatArray
) -> BoolArray:
    """Return which variables are positive in some solution. Each pass maximizes the sum of those not yet found."""
    is_possible = np.zeros(coefficients.shape[1], np.bool)
    constraint = optimize.LinearConstraint(coefficients, lower_bounds - _TOLERANCE**2, upper_bounds + _TOLERANCE**2)
    while not is_possible.all():
        solution = optimize.milp(-(~is_possible).astype(np.float64), constraints=constraint).x
        if solution is None:  # The equations contradict each other, so they determine nothing.
            return np.ones_like(is_possible)
        if not (solution[~is_possible] > _TOLERANCE).any():
            break
        is_possible |= solution > _TOLERANCE
    return is_possible


def _solve_labels(equations: list[ClassCount], class_count: int) -> IntArray:
    """Return each row's class, or `class_count` if it is undetermined."""
    memberships = np.array([equation.is_counted for equation in equations])
    _, first_rows, row_groups, sizes = np.unique(
        np.packbits(memberships, axis=0), axis=1, return_index=True, return_inverse=True, return_counts=True
    )
    equation_indices, group_indices = np.nonzero(memberships[:, first_rows])
    class_indices = np.array([equation.class_index for equation in equations])
    entries = (equation_indices, group_indices * class_count + class_indices[equation_indices])
    coefficients = sparse.vstack(
        [
            sparse.csr_array((np.ones(len(group_indices)), entries), (len(equations), len(sizes) * class_count)),
            sparse.kron(sparse.eye_array(len(sizes)), np.ones((1, class_count))),
        ],
        format="csr",
    )
    counts = np.array([*(equation.row_count for equation in equations), *sizes])
    errors = np.array([*(equation.error for equation in equations), *np.zeros(len(sizes))])
    is_possible = _find_possible_variables(coefficients, counts - errors, counts + errors).reshape(
        len(sizes), class_count
    )
    labels: IntArray = np.where(is_possible.sum(axis=1) == 1, is_possible.argmax(axis=1), class_count)[row_groups]
    return labels


def count_recovered_labels(run: RecordedRun, party_name: str) -> int:
    tables = run.aligned_tables
    table = tables[party_name]
    target = next((other.target for other in tables.values() if other.target), None)
    if not run.is_vertical or table.target or not target:
        return 0
    equations = []
    for model, training_rows in run.read_received_models(party_name):
        is_training_row = (
            np.isin(np.arange(table.row_count), training_rows)
            if training_rows is not None
            else np.ones(table.row_count, np.bool)
        )
        rounding_error = (infer_rounding_unit(model) - 1) / 2
        for equation in list_class_counts(model, table):
            equations.append(
                equation._replace(
                    is_counted=equation.is_counted & is_training_row, error=equation.error + rounding_error
                )
            )
    if not equations:
        return 0
    return int((_solve_labels(equations, len(target.categories)) == target.codes).sum())
