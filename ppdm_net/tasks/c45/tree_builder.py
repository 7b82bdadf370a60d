"""A tree under construction, and the row subsets that its nodes stand for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.data.encoding import EncodedSchema
from ppdm_net.privacy.contribution import round_counts
from ppdm_net.queries.splits.types import SelectedSplit, Split
from ppdm_net.queries.types import (
    ROOT_SUBSET,
    TOLERANCE,
    ContingencyTableQuery,
    QueryGenerator,
    RowSubsetDefinition,
    RowSubsetDefinitions,
    TieBreakQuery,
    issue_query,
)
from ppdm_net.tasks.base import LearnerPrivacy
from ppdm_net.tasks.conditions import BranchFlag


@dataclass(eq=False, slots=True)
class MutableNode:
    class_weights: list[float]
    parent: MutableNode | None = None
    branch_index: int = 0  # The category's code, or 0 and 1 for the sides of a threshold.
    missing_weight: float = 0.0  # The fraction that it gets of the parent's rows with a missing value.
    subset_index: int | None = None  # None until a query references the node.
    split: Split = field(default_factory=lambda: Split(0, []))  # It applies if there are children.
    children: list[MutableNode] = field(default_factory=list)

    @property
    def weight(self) -> float:
        return sum(self.class_weights)

    @property
    def error_weight(self) -> float:
        return sum(self.class_weights) - max(self.class_weights)

    def iterate_subtree(self) -> Iterator[MutableNode]:
        """Yield in pre-order. A node's children are read after it is yielded, so the caller may remove them."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += reversed(node.children)


def get_largest_children(node: MutableNode) -> list[MutableNode]:
    """Return the children that tie for the largest weight."""
    min_tied_weight = max(child.weight for child in node.children) - TOLERANCE
    return [child for child in node.children if child.weight > min_tied_weight]


def get_default_fractions(split: Split) -> FloatArray:
    """Return the branches' `missing_weight` where too few values are missing to divide them."""
    return np.array([index == split.largest_index for index in split.branch_indices], np.float64)


def find_last_branches(splits: Sequence[Split], tied_indices: Sequence[list[int]]) -> QueryGenerator[list[int]]:
    """Return the last of each split's tied branches, by threshold or by category name."""
    results = [indices[-1] for indices in tied_indices]
    positions = [
        position
        for position, split in enumerate(splits)
        if split.threshold_code is None and len(tied_indices[position]) > 1
    ]
    if positions:
        attribute_indices = np.array([splits[position].attribute_index for position in positions])
        last_codes = yield from issue_query(
            TieBreakQuery(attribute_indices, [tied_indices[position] for position in positions])
        )
        for position, code in zip(positions, last_codes.tolist(), strict=True):
            results[position] = code
    return results


class TreeBuilder:
    """Splits nodes, and assigns a node its row-subset index when a query first references it."""

    def __init__(self, schema: EncodedSchema, privacy: LearnerPrivacy) -> None:
        self.schema = schema
        self.privacy = privacy
        self._subset_indices: dict[RowSubsetDefinition, int] = {}
        self._pending_definitions: list[RowSubsetDefinition] = []

    def get_branch_condition(self, node: MutableNode) -> tuple[int, int, int, BranchFlag]:
        """Return the attribute index, minimum code, maximum code and flags that lead from the parent to `node`."""
        assert node.parent is not None
        attribute_index, branch_indices, threshold_code, largest_index = node.parent.split
        cardinality = self.schema.attributes[attribute_index].cardinality
        flags = BranchFlag(0)
        if node.branch_index == largest_index:
            if threshold_code is None and len(branch_indices) < cardinality:
                flags |= BranchFlag.OR_OTHER
            if self.privacy.is_vertical:
                flags |= BranchFlag.TAKES_MISSING
        if threshold_code is None:
            return attribute_index, node.branch_index, node.branch_index, flags
        if node.branch_index == 0:
            return attribute_index, 0, threshold_code, flags
        return attribute_index, threshold_code + 1, cardinality - 1, flags

    def _get_subset_index(self, node: MutableNode) -> int:
        if node.subset_index is None:
            parent = node.parent
            assert parent is not None
            assert parent.subset_index is not None
            attribute_index, min_code, max_code, flags = self.get_branch_condition(node)
            siblings = (child for child in parent.children if child is not node) if BranchFlag.OR_OTHER in flags else ()
            excluded_codes = tuple(sibling.branch_index for sibling in siblings)
            definition = RowSubsetDefinition(
                parent.subset_index, attribute_index, min_code, max_code, node.missing_weight, excluded_codes
            )
            if definition not in self._subset_indices:
                self._subset_indices[definition] = ROOT_SUBSET + 1 + len(self._subset_indices)
                self._pending_definitions.append(definition)
            node.subset_index = self._subset_indices[definition]
        return node.subset_index

    def define_subsets(self, nodes: list[MutableNode]) -> IntArray:
        """Return the nodes' subset indices. The next query defines the new ones. Parents must precede children."""
        return np.array([self._get_subset_index(node) for node in nodes], np.int32)

    def create_query(
        self, nodes: list[MutableNode], node_indices: IntArray, attribute_indices: IntArray
    ) -> ContingencyTableQuery:
        subset_indices = self.define_subsets(nodes)
        new_subsets = RowSubsetDefinitions.from_list(self._pending_definitions)
        self._pending_definitions = []
        return ContingencyTableQuery(new_subsets, subset_indices[node_indices], attribute_indices.astype(np.int32))

    def create_splits(
        self, selected_splits: list[SelectedSplit], attribute_indices: IntArray
    ) -> QueryGenerator[list[tuple[Split, FloatArray]]]:
        """Return each split with its branch by class weights. Small branches merge into the largest."""
        splits = [
            Split(
                int(attribute_indices[selected.table_index]),
                selected.branch_indices,
                int(selected.cut_codes[0]) if len(selected.cut_codes) else None,
            )
            for selected in selected_splits
        ]
        all_weights = [selected.branch_weights.astype(np.float64) for selected in selected_splits]
        if self.privacy.min_count == 1:
            return list(map(self._add_empty_branches, splits, all_weights, strict=True))
        tied_indices = []
        for split, weights in zip(splits, all_weights, strict=True):
            totals = weights[:-1].sum(axis=1)
            tied_indices.append(np.compress(totals > totals.max() - TOLERANCE, split.branch_indices).tolist())
        largest_indices = yield from find_last_branches(splits, tied_indices)
        results = []
        for split, weights, largest_index in zip(splits, all_weights, largest_indices, strict=True):
            weights[split.branch_indices.index(largest_index)] += weights[-1]
            results.append((split._replace(largest_index=largest_index), weights[:-1]))
        return results

    def _add_empty_branches(self, split: Split, weights: FloatArray) -> tuple[Split, FloatArray]:
        if split.threshold_code is not None:
            return split, weights[:-1]
        cardinality = self.schema.attributes[split.attribute_index].cardinality
        all_weights = np.zeros((cardinality, self.schema.class_count))
        all_weights[split.branch_indices] = weights[:-1]
        return split._replace(branch_indices=list(range(cardinality))), all_weights

    def _get_missing_fractions(
        self, split: Split, branch_totals: FloatArray, unknown_weights: FloatArray
    ) -> FloatArray:
        """Return the fraction that each branch gets of the rows with a missing value."""
        min_count = self.privacy.min_count
        if split.largest_index is None:
            has_unknown = unknown_weights.max() > TOLERANCE / 10  # Less is rounding error.
            return branch_totals / branch_totals.sum() if has_unknown else np.zeros(len(branch_totals))
        # A vertical party could identify a row that it sees in several branches.
        if self.privacy.is_vertical or unknown_weights.sum() <= min_count - TOLERANCE:
            return get_default_fractions(split)
        rounded_totals = round_counts(branch_totals, min_count)  # Parties see the fractions.
        return rounded_totals / float(rounded_totals.sum())

    def split_node(self, node: MutableNode, split: Split, branch_weights: FloatArray) -> None:
        """Create the children. `branch_weights` is branch by class, without missing values."""
        unknown_weights = np.maximum(node.class_weights - branch_weights.sum(axis=0), 0)
        fractions = self._get_missing_fractions(split, branch_weights.sum(axis=1), unknown_weights)
        unknown_weights[unknown_weights <= TOLERANCE / 10] = 0
        child_weights = branch_weights + fractions[:, None] * unknown_weights
        missing_weights = np.where(fractions > TOLERANCE, fractions, 0).tolist()
        node.split = split
        node.children = [
            MutableNode(class_weights, node, branch_index, missing_weight)
            for class_weights, branch_index, missing_weight in zip(
                child_weights.tolist(), split.branch_indices, missing_weights, strict=True
            )
        ]
