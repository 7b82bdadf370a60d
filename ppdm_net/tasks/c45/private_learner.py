"""A tree of binary splits under differential privacy.

Each level takes a noisy argmax of the splits and the noisy class counts of their branches. A branch's score is
sum(y - p) over its rows, where y indicates a class and p is that class's noisy share of the node. The Gini gain is
its square over the branches' sizes, but the score itself is linear in the counts and has a low sensitivity. Where a
node is large enough to bear it, a public factor stands for that division, from the split's balance over all rows.
"""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import override

import numpy as np

from ppdm_net.arrays import BoolArray, FloatArray, IntArray, count_codes, get_segment_offsets
from ppdm_net.data.encoding import BinEncoder, EncodedSchema
from ppdm_net.queries.bounded import (
    BoundedArgmax,
    BoundedSum,
    CodeCountQuery,
    LocalData,
    get_deviation,
    round_to_integers,
)
from ppdm_net.queries.types import (
    ROOT_SUBSET,
    ContingencyTableQuery,
    QueryGenerator,
    RowSubsetDefinition,
    RowSubsetDefinitions,
    issue_query,
)
from ppdm_net.tasks.c45.model import NO_INDEX, DecisionTreeModel, TreeNode
from ppdm_net.tasks.c45.options import C45Options
from ppdm_net.tasks.conditions import Condition
from ppdm_net.tasks.model import get_fields
from ppdm_net.tasks.private_input import PrivateInput, round_noisy_counts

_SCORE_UNIT = 32  # Scores are integers in units of 1 / 32.
_FACTOR_UNIT = 16
_MAX_FACTOR_RATIO = 2.5
_FACTOR_SIGNAL = 80  # The ratio of a node's factors is at most its rows * sqrt(rho) over this.
_MAX_SCORED_CLASSES = 4  # The most frequent of each node.
_MAX_DEFAULT_DEPTH = 10
_ROOT_SIGNAL = 25  # Each doubling of rows * sqrt(rho) above it adds a level.
_ARGMAX_SHARE = 0.6
_MIN_ERROR_DEVIATIONS = 3  # A node with fewer rows outside its majority class is not split.
_MIN_SPLIT_DEVIATIONS = 2


@dataclass(eq=False)
class _Node:
    class_counts: FloatArray
    is_candidate: BoolArray  # By cell: whether a split there still divides the node.
    subset_index: int = ROOT_SUBSET
    condition: Condition | None = None
    children: list[_Node] = field(default_factory=list)


def _count_subset_classes(data: LocalData, subset_indices: IntArray) -> IntArray:
    table, subsets = data.oracle.table, data.oracle.contingency_builder.row_subsets
    labels = (table.labels.take(subsets.get_subset(index).row_indices) for index in subset_indices.tolist())
    return np.array([count_codes(subset_labels, table.schema.class_count) for subset_labels in labels])


def _count_first_branches(counts: IntArray, schema: EncodedSchema) -> IntArray:
    """The last axis has each attribute's codes. Return the rows with each category, or above each bin."""
    cardinalities = schema.get_cardinalities()
    cumulative_counts = counts.cumsum(axis=-1)
    counts_above = cumulative_counts[..., (np.cumsum(cardinalities) - 1).repeat(cardinalities)] - cumulative_counts
    return np.where(schema.get_ordered_flags().repeat(cardinalities), counts_above, counts)


class NodeCountQuery(BoundedSum, frozen=True):
    """Node by class counts. The nodes are disjoint."""

    new_subsets: RowSubsetDefinitions
    subset_indices: IntArray

    @override
    def get_sensitivity(self) -> float:
        return 1

    @override
    def get_new_subsets(self) -> list[RowSubsetDefinition]:
        return self.new_subsets.to_list()

    @override
    def compute_values(self, data: LocalData) -> IntArray:
        return _count_subset_classes(data, self.subset_indices)


class SplitScoreQuery(BoundedArgmax, frozen=True):
    """Each node's scores, as scored class by branch by candidate cell.

    A cell's first branch has that category, or the bins above that one. Its second has all other rows.
    """

    subset_indices: IntArray
    class_weights: IntArray  # Node by scored class by class: a row's term of the score.
    cell_factors: IntArray  # Node by cell: multiplies the scores. 0 for a cell that is no candidate.

    @override
    def get_sensitivity(self) -> int:
        """A row changes a score by 0, or by one of its class's weights times a factor."""
        ranges = self.class_weights.max(axis=1, initial=0) - self.class_weights.min(axis=1, initial=0)
        return int((ranges.max(axis=1) * self.cell_factors.max(axis=1)).max())

    @override
    def compute_values(self, data: LocalData) -> IntArray:
        schema = data.oracle.table.schema
        cardinalities, node_count = schema.get_cardinalities(), len(self.subset_indices)
        tables = ContingencyTableQuery(
            RowSubsetDefinitions.from_list(),
            self.subset_indices.repeat(len(cardinalities)),
            np.tile(np.arange(len(cardinalities)), node_count),
        )
        counts = data.oracle.contingency_builder.compute_dense_tables(tables).astype(np.int64)
        counts = counts.reshape(schema.class_count, node_count, -1).transpose(1, 0, 2)
        scores = self.class_weights @ _count_first_branches(counts, schema)
        totals = self.class_weights @ _count_subset_classes(data, self.subset_indices)[..., None]
        both_scores: IntArray = np.stack([scores, totals - scores], axis=2) * self.cell_factors[:, None, None]
        return both_scores[np.broadcast_to(self.cell_factors[:, None, None] > 0, both_scores.shape)]


def _get_class_weights(class_counts: FloatArray) -> IntArray:
    """Of two classes, one suffices. All scores then move in the same direction, which halves the noise."""
    shares = (
        np.rint(_SCORE_UNIT * (class_counts + 1) / (class_counts + 1).sum()).clip(1, _SCORE_UNIT - 1).astype(np.int64)
    )
    scored_classes = np.argsort(-class_counts)[: 1 if len(shares) == 2 else _MAX_SCORED_CLASSES]
    weights: IntArray = _SCORE_UNIT * np.eye(len(shares), dtype=np.int64)[scored_classes] - shares[scored_classes, None]
    return weights


class _TreeGrower:
    _root_deviation: float
    _imbalances: FloatArray  # By cell: 1 for a split of all rows in halves, and more for an uneven one.

    def __init__(self, private_input: PrivateInput, options: C45Options) -> None:
        self._input = private_input
        schema = private_input.encoded_schema
        cardinalities = schema.get_cardinalities()
        self._cell_attributes = np.arange(len(cardinalities)).repeat(cardinalities)
        self._cell_codes = get_segment_offsets(cardinalities)
        is_last_bin = schema.get_ordered_flags()[self._cell_attributes] & (
            self._cell_codes == cardinalities[self._cell_attributes] - 1
        )
        self._root = _Node(np.zeros(schema.class_count), ~is_last_bin)
        signal = private_input.row_count * math.sqrt(private_input.rho) / _ROOT_SIGNAL
        self._depth = min(max(1, round(math.log2(signal))), options.max_depth or _MAX_DEFAULT_DEPTH)
        self._argmax_rho = _ARGMAX_SHARE * private_input.rho / self._depth
        self._count_rho = (1 - _ARGMAX_SHARE) * private_input.rho / (self._depth + 1)
        self._deviation = get_deviation(1, self._count_rho)
        self._min_leaf = max(
            options.min_leaf or max(5, private_input.row_count // 1000), private_input.session.privacy.min_count
        )
        self._prunes = options.prune
        self._subset_count = 1

    def _can_split(self, node: _Node) -> bool:
        error_count = node.class_counts.sum() - node.class_counts.max()
        is_large = node.class_counts.sum() >= 2 * self._min_leaf and error_count > max(
            0.5, _MIN_ERROR_DEVIATIONS * self._deviation
        )
        return bool(is_large and node.is_candidate.any())

    def _add_children(self, node: _Node, cell: int) -> list[RowSubsetDefinition]:
        """A missing value takes the second branch of `SplitScoreQuery`."""
        index, code = int(self._cell_attributes[cell]), int(self._cell_codes[cell])
        encoder = self._input.training_input.encoder.column_encoders[index]
        name, codes = encoder.column.name, self._cell_codes
        define_subset = partial(RowSubsetDefinition, node.subset_index, index)
        if isinstance(encoder, BinEncoder):
            edge = float(encoder.upper_edges[code])
            conditions = [Condition(name, up_to=edge, takes_missing=True), Condition(name, above=edge)]
            definitions = [define_subset(0, code, 1.0), define_subset(code + 1, len(encoder.upper_edges) - 1, 0.0)]
            masks = [codes < code, codes > code]
        else:
            value = encoder.get_category(code)
            conditions = [
                Condition(name, value),
                Condition(name, excluded_value=value, or_other=True, takes_missing=True),
            ]
            definitions = [define_subset(code, code, 0.0), define_subset(0, 0, 1.0, (code,))]
            masks = [np.zeros(len(codes), np.bool), codes != code]
        for condition, mask in zip(conditions, masks, strict=True):
            is_candidate = node.is_candidate & (mask | (self._cell_attributes != index))
            node.children.append(_Node(node.class_counts, is_candidate, self._subset_count, condition))
            self._subset_count += 1
        return definitions

    def _get_cell_factors(self, node: _Node) -> IntArray:
        max_ratio = np.clip(
            node.class_counts.sum() * math.sqrt(self._argmax_rho) / _FACTOR_SIGNAL, 1, _MAX_FACTOR_RATIO
        )
        return round_to_integers(_FACTOR_UNIT * np.minimum(self._imbalances, max_ratio) / max_ratio)

    def _split_nodes(self, nodes: list[_Node]) -> QueryGenerator[list[_Node]]:
        weights = np.array([_get_class_weights(node.class_counts) for node in nodes])
        is_candidate = np.array([node.is_candidate for node in nodes])
        factors = np.array([self._get_cell_factors(node) for node in nodes]) * is_candidate
        sizes = 2 * weights.shape[1] * is_candidate.sum(axis=1)
        max_score = (
            _SCORE_UNIT
            * _FACTOR_UNIT
            * math.ceil(self._root.class_counts.sum() + 50 * len(weights.T) * self._root_deviation + 1)
        )
        subset_indices = np.array([node.subset_index for node in nodes])
        offsets = yield from issue_query(
            SplitScoreQuery(self._argmax_rho, np.cumsum(sizes) - sizes, max_score, subset_indices, weights, factors)
        )
        definitions = []
        for node, offset in zip(nodes, offsets.tolist(), strict=True):
            cells = np.flatnonzero(node.is_candidate)
            definitions += self._add_children(node, int(cells[offset % len(cells)]))
        children = [*node.children for node in nodes]
        subset_indices = np.array([child.subset_index for child in children])
        counts, _ = yield from issue_query(
            NodeCountQuery(self._count_rho, RowSubsetDefinitions.from_list(definitions), subset_indices)
        )
        for node, child_counts in zip(nodes, counts.reshape(len(nodes), 2, -1), strict=True):
            child_counts += (node.class_counts - child_counts.sum(axis=0)) / 3  # Least squares over the three nodes.
            for child, class_counts in zip(node.children, np.maximum(child_counts, 0), strict=True):
                child.class_counts = class_counts
        return children

    def _prune_subtree(self, node: _Node) -> None:
        """Remove a split with a small branch, or one into leaves whose difference the noise could explain."""
        for child in node.children:
            self._prune_subtree(child)
        if not node.children:
            return
        smaller, larger = sorted(node.children, key=lambda child: child.class_counts.sum())
        node.class_counts = smaller.class_counts + larger.class_counts
        expected_counts = node.class_counts * smaller.class_counts.sum() / max(1, node.class_counts.sum())
        is_noise = np.abs(smaller.class_counts - expected_counts).max() < _MIN_SPLIT_DEVIATIONS * self._deviation
        if smaller.class_counts.sum() < self._min_leaf:
            node.children = larger.children
        elif self._prunes and is_noise and not (smaller.children or larger.children):
            node.children = []

    def grow_tree(self) -> QueryGenerator[_Node]:
        query = CodeCountQuery(self._count_rho, self._input.encoded_schema)
        all_counts, self._root_deviation = yield from issue_query(query)
        class_counts, counts_by_column = query.split_counts(all_counts)
        self._root.class_counts = np.maximum(class_counts, 0)
        cell_counts = np.concatenate([np.zeros(0), *(counts[:, :-1].sum(axis=0) for counts in counts_by_column)])
        shares = (
            _count_first_branches(round_noisy_counts(cell_counts), query.schema) / max(1, class_counts.sum())
        ).clip(0.001, 0.999)
        self._imbalances = 0.5 / np.sqrt(shares * (1 - shares))
        nodes = [self._root]
        for _ in range(self._depth):
            nodes = list(filter(self._can_split, nodes))
            if nodes:
                nodes = yield from self._split_nodes(nodes)
        self._prune_subtree(self._root)
        return self._root


def learn_private_tree(private_input: PrivateInput, options: C45Options) -> QueryGenerator[DecisionTreeModel]:
    root = yield from _TreeGrower(private_input, options).grow_tree()
    nodes: list[TreeNode] = []
    condition_indices: dict[Condition, int] = {}
    stack = [(root, NO_INDEX)]
    while stack:
        node, parent_index = stack.pop()
        condition_index = (
            condition_indices.setdefault(node.condition, len(condition_indices)) if node.condition else NO_INDEX
        )
        counts = round_noisy_counts(node.class_counts, int(node.class_counts.max() < 1))
        stack += [(child, len(nodes)) for child in reversed(node.children)]
        nodes.append(TreeNode(parent_index, condition_index, counts.astype(np.float64).tolist()))
    used_names = {condition.column for condition in condition_indices}
    fields = [field for field in get_fields(private_input.schema.table) if field.name in used_names]
    header = private_input.training_input.create_header(round(nodes[0].weight), fields)
    return DecisionTreeModel(**header, conditions=list(condition_indices), nodes=nodes)
