"""The decision tree model."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Self, override

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy from sqlglot import exp

from ppdm_net.arrays import BoolArray, CountArray, FloatArray, IntArray
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.table import Table
from ppdm_net.files import RULES_FILE
from ppdm_net.queries.types import TOLERANCE
from ppdm_net.tasks.c45 import formatting
from ppdm_net.tasks.conditions import Condition, ConditionModel, EncodedModel
from ppdm_net.tasks.model import ListingView, ModelListing, Predictions, StoredStruct, TrainingInput
from ppdm_net.tasks.rule_formatting import format_rules_text
lazy from ppdm_net.tasks.c45 import sql
lazy from ppdm_net.tasks.sql import SqlBuilder

NO_INDEX = -1  # The parent and the condition of the root.

_TIE_BONUS = 1e-3


class TreeNode(StoredStruct, frozen=True):
    parent_index: int = msgspec.field(name="parent")
    condition_index: int = msgspec.field(name="condition")
    class_weights: list[float] = msgspec.field(name="counts")  # Empty if the model hides its labels.
    label: int | None = None  # For a leaf whose counts are rounded.

    @property
    def weight(self) -> float:
        return sum(self.class_weights)


class _NodeRows(NamedTuple):
    node_index: int
    row_indices: IntArray
    weights: FloatArray


def find_argmax_with_tolerance(probabilities: FloatArray) -> IntArray:
    """Return the first class within `TOLERANCE` of the most probable one."""
    labels: IntArray = (probabilities >= probabilities.max(axis=0) - TOLERANCE).argmax(axis=0)
    return labels


def _get_class_distribution(nodes: list[TreeNode], node_index: int) -> FloatArray:
    """A leaf without training rows has its parent's distribution. A stored class wins a tie of rounded counts."""
    node = nodes[node_index]
    weights = np.array((node if node.weight > TOLERANCE else nodes[node.parent_index]).class_weights, np.float64)
    if node.label is not None and node.label != weights.argmax():
        weights[node.label] *= 1 + _TIE_BONUS
    return weights / float(weights.sum())


class DecisionTreeModel(ConditionModel, frozen=True, kw_only=True, tag="c45"):
    are_conjunctions_disjoint = True
    nodes: list[TreeNode]  # Parents precede their children.

    def get_children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.nodes]
        for index, node in enumerate(self.nodes[1:], 1):
            children[node.parent_index].append(index)
        return children

    def get_leaves(self) -> list[int]:
        return [index for index, child_indices in enumerate(self.get_children()) if not child_indices]

    def get_condition(self, node_index: int) -> Condition:
        return self.conditions[self.nodes[node_index].condition_index]

    def get_class_distribution(self, node_index: int) -> FloatArray:
        return _get_class_distribution(self.nodes, node_index)

    def get_label(self, node_index: int) -> int:
        return int(find_argmax_with_tolerance(self.get_class_distribution(node_index)))

    def traverse_nodes(self, sort_key: Callable[[int], int | str] | None = None) -> Iterator[tuple[int, int]]:
        """Yield each node's index and depth in pre-order, with siblings sorted by `sort_key` of their index."""
        children = self.get_children()
        stack = [(0, 0)]
        while stack:
            node_index, depth = stack.pop()
            yield node_index, depth
            child_indices = sorted(children[node_index], key=sort_key) if sort_key else children[node_index]
            stack += [(child_index, depth + 1) for child_index in reversed(child_indices)]

    @override
    def renumber_conditions(self, conditions: list[Condition], new_indices: IntArray) -> Self:
        new_condition_indices = {NO_INDEX: NO_INDEX, **dict(enumerate(new_indices.tolist()))}
        condition_indices = [new_condition_indices[node.condition_index] for node in self.nodes]
        order = [node_index for node_index, _ in self.traverse_nodes(condition_indices.__getitem__)]
        new_node_indices = {NO_INDEX: NO_INDEX, **{old_index: new_index for new_index, old_index in enumerate(order)}}
        nodes = [
            TreeNode(
                new_node_indices[self.nodes[index].parent_index],
                condition_indices[index],
                self.nodes[index].class_weights,
                self.nodes[index].label,
            )
            for index in order
        ]
        return msgspec.structs.replace(self, conditions=conditions, nodes=nodes)

    def _select_branches(self, table: Table, child_indices: list[int], row_indices: IntArray) -> IntArray:
        """A row takes every branch if the column is another party's, or if no branch takes its value."""
        conditions = [self.get_condition(index) for index in child_indices]
        if conditions[0].column is None:
            return np.full(len(row_indices), len(conditions))
        column = table.get_column(conditions[0].column).select_rows(row_indices)
        if isinstance(column, CategoricalColumn) and conditions[0].value is not None:
            branches = column.set_categories([condition.value or "" for condition in conditions]).codes
        else:
            branches = np.where(column.is_not_null(), conditions[1].evaluate_rows(column).view(np.uint8), np.uint8(2))
        for index, condition in enumerate(conditions):
            if condition.or_other or condition.takes_missing:
                is_taken = (branches == len(conditions)) & (condition.takes_missing or column.is_not_null())
                branches = np.where(is_taken, branches.dtype.type(index), branches)
        return branches

    def _split_rows(self, parent: _NodeRows, child_indices: list[int], branches: IntArray) -> Iterator[_NodeRows]:
        """A row that takes every branch is weighted by the branches' training weights."""
        boundaries = np.cumsum(np.bincount(branches, minlength=len(child_indices) + 1))
        *groups, shared = np.split(np.argsort(branches, kind="stable"), boundaries[:-1])
        for child_index, group in zip(child_indices, groups, strict=True):
            if len(group) or len(shared):
                fraction = 1.0  # The owner of a remote condition applies the factor.
                if self.get_condition(child_index).is_readable:
                    fraction = self.nodes[child_index].weight / self.nodes[parent.node_index].weight
                row_indices = np.concatenate([parent.row_indices[group], parent.row_indices[shared]])
                weights = np.concatenate([parent.weights[group], parent.weights[shared] * fraction])
                yield _NodeRows(child_index, row_indices, weights)

    def _route_rows(self, table: Table) -> Iterator[_NodeRows]:
        """Yield the rows at each leaf. Only one path is in memory at a time."""
        children = self.get_children()
        stack = [iter([_NodeRows(0, np.arange(table.row_count), np.ones(table.row_count))])]
        while stack:
            node_rows = next(stack[-1], None)
            if node_rows is None:
                stack.pop()
                continue
            child_indices = children[node_rows.node_index]
            if child_indices:
                branches = self._select_branches(table, child_indices, node_rows.row_indices)
                stack.append(self._split_rows(node_rows, child_indices, branches))
            else:
                yield node_rows

    @override
    def classify_rows(self, table: Table) -> Predictions:
        probabilities = np.zeros((len(self.classes), table.row_count))
        for leaf_index, row_indices, weights in self._route_rows(table):
            for class_probabilities, probability in zip(
                probabilities, self.get_class_distribution(leaf_index), strict=True
            ):
                class_probabilities[row_indices] += probability * weights
        return Predictions(find_argmax_with_tolerance(probabilities), probabilities)

    @override
    def count_conjunctions(self) -> int:
        return len(self.get_leaves())

    @override
    def compute_match_bitmaps(self, table: Table) -> NDArray[np.uint8]:
        bitmaps = np.full((len(self.nodes), (table.row_count + 7) // 8), 255, np.uint8)
        for child_indices, branches in self._select_local_branches(table):
            for branch_index, child_index in enumerate(child_indices):
                bitmaps[child_index] = np.packbits(branches == branch_index)
        for index, node in enumerate(self.nodes[1:], 1):
            bitmaps[index] &= bitmaps[node.parent_index]
        return bitmaps[self.get_leaves()]

    def _select_local_branches(self, table: Table) -> Iterator[tuple[list[int], IntArray]]:
        """Yield the children and every row's branch, for each split that this party can read."""
        all_rows = np.arange(table.row_count)
        for child_indices in self.get_children():
            if child_indices and self.get_condition(child_indices[0]).is_readable:
                yield child_indices, self._select_branches(table, child_indices, all_rows)

    @override
    def get_outcomes(self) -> Predictions:
        probabilities = np.transpose([self.get_class_distribution(index) for index in self.get_leaves()])
        return Predictions(find_argmax_with_tolerance(probabilities), probabilities)

    @override
    def find_divided_rows(self, table: Table) -> BoolArray | None:
        if self.min_count > 1:  # A missing value follows the largest branch.
            return None
        is_divided = np.zeros(table.row_count, np.bool)
        for child_indices, branches in self._select_local_branches(table):
            is_divided |= branches == len(child_indices)
        return is_divided

    @override
    def compute_row_weights(self, table: Table) -> FloatArray:
        weights = np.zeros((len(self.nodes), table.row_count))
        for leaf_index, row_indices, leaf_weights in self._route_rows(table):
            weights[leaf_index, row_indices] = leaf_weights
        return weights[self.get_leaves()]

    @override
    def get_known_categories(self) -> dict[str, list[str]]:
        categories: dict[str, list[str]] = {}
        for condition in self.conditions:
            if condition.column and condition.value is not None:
                categories.setdefault(condition.column, []).append(condition.value)
        merged_columns = {condition.column for condition in self.conditions if condition.or_other}
        return {name: sorted(set(values)) for name, values in categories.items() if name not in merged_columns}

    @override
    def is_consistent(self) -> bool:
        is_linked = all(
            0 <= node.parent_index < index and 0 <= node.condition_index < len(self.conditions)
            for index, node in enumerate(self.nodes[1:], 1)
        )
        has_all_classes = {len(node.class_weights) for node in self.nodes} == {
            0 if self.hides_labels else len(self.classes)
        }
        has_valid_labels = all(0 <= (node.label or 0) < len(self.classes) for node in self.nodes)
        return super().is_consistent() and is_linked and has_all_classes and has_valid_labels

    @override
    def summarize_size(self) -> dict[str, int]:
        leaves = self.get_leaves()
        return {
            "leaves": len(leaves),
            "nodes": len(self.nodes),
            "depth": max(depth for _, depth in self.traverse_nodes()),
            "rules": sum(self.hides_labels or self.nodes[index].weight > TOLERANCE for index in leaves),
        }

    @override
    def build_sql(self, builder: SqlBuilder) -> exp.Expr:
        return sql.build_prediction(self, builder)

    @override
    def to_dataframe(self) -> pl.DataFrame:
        return formatting.list_tree_rules(self)

    @override
    def create_listing(self, view: ListingView | None) -> ModelListing:
        listing = super().create_listing(view)
        if view:
            return listing
        return copy.replace(
            listing,
            format_outline=partial(formatting.format_tree_outline, self),
            format_graph=partial(formatting.format_tree_graph, self),
        )

    @override
    def format_result_files(self) -> dict[str, str]:
        return {RULES_FILE: format_rules_text(self.to_dataframe())}

    @override
    def get_counts(self) -> CountArray:
        return np.ravel([self.nodes[index].class_weights for index in self.get_leaves()])

    @override
    def compute_contribution(self, table: Table) -> CountArray:
        counts = np.zeros((len(self.nodes), len(self.classes)))
        for leaf_index, row_indices, weights in self._route_rows(table):
            counts[leaf_index] = np.bincount(table.labels.codes[row_indices], weights, len(self.classes))
        return counts[self.get_leaves()].ravel()

    @override
    def extract_revealed_fields(self) -> Self:
        return msgspec.structs.replace(self, nodes=[])


class EncodedTree(EncodedModel, frozen=True):
    nodes: list[TreeNode]

    @override
    def get_labels(self) -> list[int]:
        return [node.label for node in self.nodes if node.label is not None]

    @override
    def get_scores(self) -> FloatArray:
        leaves = [index for index, node in enumerate(self.nodes) if node.label is not None]
        return np.transpose([_get_class_distribution(self.nodes, index) for index in leaves])

    @override
    def hide_labels(self, is_local: BoolArray, is_target: BoolArray, *, keeps_counts: bool) -> Self:
        return msgspec.structs.replace(
            self, nodes=[TreeNode(node.parent_index, node.condition_index, []) for node in self.nodes]
        )

    @override
    def decode(self, training_input: TrainingInput) -> DecisionTreeModel:
        header, conditions = self.decode_conditions(training_input)
        return DecisionTreeModel(**header, conditions=conditions, nodes=self.nodes)
