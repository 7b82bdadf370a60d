"""The class weights that a subtree would have if it replaced its parent.

A branch's rows depend on the fractions of missing values above it, and those on the weights. So one query assumes
the default fractions through as many levels as had them before, and only subtrees with other fractions need another.
"""

import numpy as np

from ppdm_net.arrays import FloatArray
from ppdm_net.queries.splits.types import BranchWeightQuery
from ppdm_net.queries.types import QueryGenerator, issue_query
from ppdm_net.tasks.c45.tree_builder import MutableNode, TreeBuilder, get_default_fractions, get_largest_children

_MIN_PREFETCH_HEIGHT = 8  # Lower subtrees are often pruned, which would waste the work.

type _NodePair = tuple[MutableNode, MutableNode]  # A copy, and its original.


def redistribute_rows(
    builder: TreeBuilder, largest_branches: dict[MutableNode, MutableNode]
) -> QueryGenerator[dict[MutableNode, MutableNode]]:
    """Return, for each node, a copy of its largest branch that holds all of the node's rows."""
    raised_subtrees = {node: _create_root_copy(node) for node in largest_branches}
    frontier = [(raised_subtrees[node], branch) for node, branch in largest_branches.items()]
    while frontier:
        copies = _copy_splits(frontier)
        splits = [node_copy.split for node_copy in copies]
        tables = builder.create_query(
            copies, np.arange(len(copies)), np.array([split.attribute_index for split in splits])
        )
        query = BranchWeightQuery(tables, splits, builder.schema.class_count)
        branch_weights = np.split((yield from issue_query(query)), query.get_branch_offsets()[1:-1])
        weights_by_subset = dict(zip(tables.subset_indices.tolist(), branch_weights, strict=True))
        frontier = _apply_weights(builder, frontier, weights_by_subset)
    return raised_subtrees


class SubsetPrefetcher:
    """Defines the row subsets of later raised subtrees in advance, for a protocol that takes a round for each level.

    With a subtree of height h, it defines those of the next h ancestors, whose levels then share rounds. The heights
    at which that happens double, so a path of d nodes takes O(d) rounds instead of d * d / 2. No weights are queried.
    """

    def __init__(self, builder: TreeBuilder) -> None:
        self._builder = builder
        self._prefetched_nodes: set[MutableNode] = set()

    def prefetch_ancestors(self, node: MutableNode, largest_branch: MutableNode) -> None:
        if node in self._prefetched_nodes:
            self._prefetched_nodes.remove(node)  # After a raise, it may be pruned again with other rows.
            return
        height = _get_height(largest_branch)
        if height < _MIN_PREFETCH_HEIGHT:
            return
        for _ in range(height):
            parent = node.parent
            if parent is None or get_largest_children(parent) != [node]:  # Going on would disclose an exact tie.
                return
            self._builder.define_subsets(_copy_splits([(_create_root_copy(parent), node)]))
            self._prefetched_nodes.add(parent)
            node = parent


def _get_height(root: MutableNode) -> int:
    height = 0
    level = root.children
    while level:
        height += 1
        level = [child for node in level for child in node.children]
    return height


def _create_root_copy(node: MutableNode) -> MutableNode:
    return MutableNode(node.class_weights, subset_index=node.subset_index)


def _copy_splits(frontier: list[_NodePair]) -> list[MutableNode]:
    """Give the copies provisional children. Return the inner nodes, with parents before their children."""
    pairs = list(frontier)
    for node_copy, original in pairs:
        node_copy.split = original.split
        fractions = get_default_fractions(original.split).tolist()
        if fractions == [child.missing_weight for child in original.children]:
            node_copy.children = [
                MutableNode([], node_copy, child.branch_index, child.missing_weight) for child in original.children
            ]
            pairs += [pair for pair in zip(node_copy.children, original.children, strict=True) if pair[1].children]
    return [node_copy for node_copy, _ in pairs]


def _apply_weights(
    builder: TreeBuilder, frontier: list[_NodePair], weights_by_subset: dict[int | None, FloatArray]
) -> list[_NodePair]:
    """Split the copies whose rows were as assumed. Return the topmost of the others."""
    pairs = list(frontier)
    next_frontier = []
    for node_copy, original in pairs:
        if node_copy.subset_index is None:
            next_frontier.append((node_copy, original))
            continue
        provisional_children = node_copy.children
        builder.split_node(node_copy, original.split, weights_by_subset[node_copy.subset_index])
        for child, provisional in zip(node_copy.children, provisional_children, strict=False):
            if child.missing_weight == provisional.missing_weight:
                child.subset_index = provisional.subset_index
                child.children = provisional.children
        pairs += [pair for pair in zip(node_copy.children, original.children, strict=True) if pair[1].children]
    return next_frontier
