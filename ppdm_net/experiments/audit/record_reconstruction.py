"""Record reconstruction: finding groups whose exact count, less the attacker's own rows, is one or two."""

from collections.abc import Iterator
from functools import singledispatch
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppdm_net.arrays import BoolArray, CountArray, FloatArray, IntArray
from ppdm_net.config.schema import DEFAULT_MIN_COUNT
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.table import Table
from ppdm_net.experiments.audit.recorded_run import RecordedRun, infer_rounding_unit
from ppdm_net.queries.kernels.regression import compute_sigmoid
from ppdm_net.tasks.apriori.model import AssociationRuleModel
from ppdm_net.tasks.c45.model import DecisionTreeModel
from ppdm_net.tasks.conditions import Condition
from ppdm_net.tasks.describe.model import CategorySummary, NumberSummary, SummaryModel
from ppdm_net.tasks.logistic_regression.model import CategoryEffect, RegressionModel
from ppdm_net.tasks.model import Model
from ppdm_net.tasks.naive_bayes.model import CategoricalLikelihood, NaiveBayesModel

_BATCH_SIZE = 256


class CountedGroups(NamedTuple):
    counts: CountArray  # As the model gives them.
    members: NDArray[np.uint8]  # Group by packed row.
    max_recovered_size: int  # A group up to this size gives its records away. 0 for a group that shows one value.


class Disclosure(NamedTuple):
    record_count: int = 0
    small_cell_count: int = 0


@singledispatch
def list_counted_groups(model: Model, table: Table) -> Iterator[CountedGroups]:
    """Yield the groups of the rows of `table` whose counts `model` gives."""
    yield from ()


def _pack_classes(model: Model, table: Table) -> NDArray[np.uint8]:
    return np.packbits(
        np.equal.outer(np.arange(len(model.classes)), table.labels.set_categories(model.classes).codes), axis=1
    )


@list_counted_groups.register
def _list_class_groups(model: NaiveBayesModel, table: Table) -> Iterator[CountedGroups]:
    """The mean and the variance of a class of two rows give both values."""
    classes = _pack_classes(model, table)
    yield CountedGroups(model.class_counts, classes, 2)
    for field, likelihood in zip(model.fields, model.columns, strict=True):
        column = table.get_column(field.name)
        if isinstance(likelihood, CategoricalLikelihood) and isinstance(column, CategoricalColumn):
            codes = column.set_categories(likelihood.categories).codes
            for code, counts in enumerate(likelihood.counts.T):
                yield CountedGroups(counts, classes & np.packbits(codes == code), 0)


@list_counted_groups.register
def _list_leaf_groups(model: DecisionTreeModel, table: Table) -> Iterator[CountedGroups]:
    classes = _pack_classes(model, table)
    for leaf_index, bitmap in zip(model.get_leaves(), model.compute_match_bitmaps(table), strict=True):
        yield CountedGroups(np.array(model.nodes[leaf_index].class_weights), classes & bitmap, 1)


def _complete_by_subtraction(counts: FloatArray) -> FloatArray:
    """Fill each NaN that is the only one of its row or column. The first row and the first column are totals."""
    counts = counts.copy()
    for _ in range(int(np.isnan(counts).sum())):
        solvable_lines = [line for line in (*counts, *counts.T) if np.isnan(line).sum() == 1]
        if not solvable_lines:
            break
        line = solvable_lines[0]
        index = int(np.isnan(line).argmax())
        line[index] = line[0] - np.nansum(line[1:]) if index else line[1:].sum()
    return counts


@list_counted_groups.register
def _list_summary_groups(model: SummaryModel, table: Table) -> Iterator[CountedGroups]:
    """The mean and the deviation of a group of two rows give both values."""
    groups = np.packbits(np.ones((1, table.row_count), np.bool), axis=1)
    if model.classes:
        groups = np.vstack([groups, _pack_classes(model, table)])
    sizes = np.array([model.row_count, *model.class_counts])
    yield CountedGroups(sizes, groups, 2)
    for field, summary in zip(model.fields, model.columns, strict=True):
        column = table.get_column(field.name)
        if isinstance(summary, CategorySummary) and isinstance(column, CategoricalColumn):
            codes, cells = column.set_categories(summary.categories).codes, summary.counts
        else:
            assert isinstance(summary, NumberSummary)
            codes, cells = (~column.is_not_null()).view(np.uint8), [summary.count]
        counts = np.array([sizes, *cells, summary.missing], np.float64)
        counts = _complete_by_subtraction(counts if model.classes else np.repeat(counts, 2, axis=1))
        for code, level_counts in enumerate(counts[1:, : len(groups)]):
            yield CountedGroups(level_counts, groups & np.packbits(codes == code), 0)


@list_counted_groups.register
def _list_regression_groups(model: RegressionModel, table: Table) -> Iterator[CountedGroups]:
    """A level's fitted probability times its rows is its count in a class, if no other column has an effect."""
    is_complete = np.all([table.get_column(field.name).is_not_null() for field in model.fields], axis=0)
    classes = _pack_classes(model, table) & np.packbits(is_complete)
    for field, effect in zip(model.fields, model.effects, strict=True):
        column = table.get_column(field.name)
        if isinstance(effect, CategoryEffect) and isinstance(column, CategoricalColumn) and effect.levels:
            codes = column.set_categories(effect.levels).codes
            sizes = model.row_count * np.array([1 - sum(effect.proportions), *effect.proportions])
            logits = model.intercept.estimate + np.array(effect.get_level_logits()[:-1])
            for code, (size, logit) in enumerate(zip(sizes, logits, strict=True)):
                members = classes & np.packbits(codes == code)
                yield CountedGroups(np.array([size.round(4)]), (members[0] | members[1])[None], 0)
                yield CountedGroups((size * compute_sigmoid(np.array([-logit, logit]))).round(4), members, 1)


def _match_rows(condition: Condition, table: Table) -> BoolArray:
    if table.transactions:
        return np.isin(
            np.arange(table.row_count),
            table.transactions.row_indices[condition.evaluate_rows(table.transactions.items)],
        )
    return condition.evaluate_rows(next(column for column in table.all_columns if column.name == condition.column))


@list_counted_groups.register
def _list_itemset_groups(model: AssociationRuleModel, table: Table) -> Iterator[CountedGroups]:
    """Each group is the rows that have all items of an itemset but one."""
    if not model.conditions:
        return
    item_bitmaps = np.packbits([_match_rows(condition, table) for condition in model.conditions], axis=1)
    lattice = model.build_lattice()
    for length in range(2, len(lattice.counts)):
        for start in range(0, len(lattice.counts[length]), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            bitmaps = item_bitmaps[lattice.items[length][batch]]
            for position in range(length):
                differences = (
                    lattice.counts[length - 1][lattice.subsets[length][batch, position]] - lattice.counts[length][batch]
                )
                yield CountedGroups(
                    differences,
                    np.bitwise_and.reduce(np.delete(bitmaps, position, axis=1), axis=1) & ~bitmaps[:, position],
                    1,
                )


def _count_members(members: NDArray[np.uint8]) -> IntArray:
    counts: IntArray = np.bitwise_count(members).sum(axis=1, dtype=np.int64)
    return counts


class _Reconstruction:
    def __init__(self, is_foreign_row: BoolArray) -> None:
        self._foreign_rows = np.packbits(is_foreign_row)
        self._own_rows = np.packbits(~is_foreign_row)
        self.recovered_rows = np.zeros_like(self._foreign_rows)

    def attack_groups(self, groups: CountedGroups) -> int:
        """Return the number of small cells. The attack's result counts only where it is right."""
        remainders = groups.counts - _count_members(groups.members & self._own_rows)
        foreign_members = groups.members & self._foreign_rows
        is_small = (remainders == _count_members(foreign_members)) & (remainders > 0) & (remainders < DEFAULT_MIN_COUNT)
        self.recovered_rows |= np.bitwise_or.reduce(
            foreign_members[is_small & (remainders <= groups.max_recovered_size)], axis=0
        )
        return int(is_small.sum())


def attack_party_models(run: RecordedRun, party_name: str) -> Disclosure:
    """Attack the final model and, in a horizontal run, its difference from each split's."""
    final_model = run.load_readable_model(party_name)
    if not final_model or infer_rounding_unit(final_model) > 1:
        return Disclosure()
    table = run.pooled_table
    reconstruction = _Reconstruction(run.find_foreign_rows(party_name))
    small_cell_count = sum(map(reconstruction.attack_groups, list_counted_groups(final_model, table)))
    if isinstance(final_model, NaiveBayesModel) and not run.is_vertical:
        classes = _pack_classes(final_model, table)
        for split_model, is_test_row in run.read_horizontal_splits(party_name):
            assert isinstance(split_model, NaiveBayesModel)
            differences = final_model.class_counts - split_model.class_counts
            reconstruction.attack_groups(CountedGroups(differences, classes & np.packbits(is_test_row), 2))
    return Disclosure(int(np.bitwise_count(reconstruction.recovered_rows).sum()), small_cell_count)
