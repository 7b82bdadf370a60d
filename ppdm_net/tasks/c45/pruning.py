"""C4.5's collapsing, and its error-based pruning with subtree raising."""

import math
from statistics import NormalDist

from ppdm_net.queries.types import TOLERANCE, QueryGenerator
from ppdm_net.tasks.c45.raising import SubsetPrefetcher, redistribute_rows
from ppdm_net.tasks.c45.tree_builder import MutableNode, TreeBuilder, find_last_branches, get_largest_children

_PRUNING_SLACK = 0.1 + TOLERANCE  # The simpler tree wins unless it has this many more estimated errors.
_COLLAPSE_SLACK = 0.001


def collapse_tree(root: MutableNode) -> None:
    """Remove the splits that do not reduce the training error."""
    subtree_errors: dict[MutableNode, float] = {}
    for node in reversed(list(root.iterate_subtree())):
        subtree_errors[node] = (
            sum(subtree_errors[child] for child in node.children) if node.children else node.error_weight
        )
    for node in root.iterate_subtree():
        if node.children and subtree_errors[node] >= node.error_weight - _COLLAPSE_SLACK:
            node.children = []


def _find_largest_branches(nodes: list[MutableNode]) -> QueryGenerator[dict[MutableNode, MutableNode]]:
    """Return each node's largest branch, unless it is a leaf. A tie goes to the last by threshold or category name."""
    tied_children: dict[MutableNode, dict[int, MutableNode]] = {}
    for node in nodes:
        children = {child.branch_index: child for child in get_largest_children(node)}
        if any(child.children for child in children.values()):
            tied_children[node] = children
    last_indices = yield from find_last_branches(
        [node.split for node in tied_children], [list(children) for children in tied_children.values()]
    )
    branches = {node: tied_children[node][index] for node, index in zip(tied_children, last_indices, strict=True)}
    return {node: branch for node, branch in branches.items() if branch.children}


class TreePruner:
    def __init__(self, builder: TreeBuilder, confidence: float, raises_subtrees: bool) -> None:
        self._builder = builder
        self._confidence = confidence
        self._raises_subtrees = raises_subtrees
        self._z_score = NormalDist().inv_cdf(1 - confidence)
        self._subtree_errors: dict[MutableNode, float] = {}  # Estimates for the subtrees that are already pruned.
        # At `min_count` 1 vertical parties open the rows of each subset, so none may be defined without need.
        is_prefetching = builder.privacy.is_vertical and builder.privacy.min_count > 1
        self._prefetcher = SubsetPrefetcher(builder) if is_prefetching else None

    def _compute_error_bound(self, weight: float, error_weight: float) -> float:
        """Return the upper confidence limit on the errors among rows of total `weight`."""
        if error_weight < 1:
            zero_error_bound: float = weight * (1 - self._confidence ** (1 / weight))
            if not error_weight:
                return zero_error_bound
            one_error_bound = max(self._compute_error_bound(weight, 1), 1)
            return zero_error_bound + error_weight * (one_error_bound - zero_error_bound)
        if error_weight + 0.5 >= weight:
            return weight
        rate = (error_weight + 0.5) / weight
        z_squared = self._z_score * self._z_score
        margin = self._z_score * math.sqrt(rate * (1 - rate) / weight + z_squared / (4 * weight * weight))
        return weight * (rate + z_squared / (2 * weight) + margin) / (1 + z_squared / weight)

    def _estimate_leaf_errors(self, node: MutableNode) -> float:
        weight = node.weight
        return self._compute_error_bound(weight, node.error_weight) if weight > TOLERANCE else 0.0

    def prune_tree(self, root: MutableNode) -> QueryGenerator[None]:
        """Prune bottom up. All nodes whose children are finished share their queries."""
        pending_nodes = [node for node in root.iterate_subtree() if node.children]
        while pending_nodes:
            pending_set = set(pending_nodes)
            ready_nodes = [node for node in pending_nodes if pending_set.isdisjoint(node.children)]
            largest_branches = yield from _find_largest_branches(ready_nodes if self._raises_subtrees else [])
            if self._prefetcher:
                for node, branch in largest_branches.items():
                    self._prefetcher.prefetch_ancestors(node, branch)
            raised_subtrees = yield from redistribute_rows(self._builder, largest_branches)
            ready_set = set(ready_nodes)
            pending_nodes = [node for node in pending_nodes if node not in ready_set]
            for node in ready_nodes:
                was_raised = self._prune_node(node, raised_subtrees.get(node))
                if was_raised:
                    pending_nodes += [descendant for descendant in node.iterate_subtree() if descendant.children]

    def _prune_node(self, node: MutableNode, raised_subtree: MutableNode | None) -> bool:
        """Make `node` a leaf, keep it, or replace it with `raised_subtree`. Return whether it was replaced."""
        leaf_errors = self._estimate_leaf_errors(node)
        subtree_errors = sum(
            self._subtree_errors[child] if child.children else self._estimate_leaf_errors(child)
            for child in node.children
        )
        raised_errors = math.inf
        if raised_subtree:
            leaves = (descendant for descendant in raised_subtree.iterate_subtree() if not descendant.children)
            raised_errors = sum(map(self._estimate_leaf_errors, leaves))
        if leaf_errors < min(subtree_errors, raised_errors) + _PRUNING_SLACK:
            node.children = []
        elif raised_subtree and raised_errors < subtree_errors + _PRUNING_SLACK:
            node.split = raised_subtree.split
            node.children = raised_subtree.children
            for child in node.children:
                child.parent = node
            return True
        self._subtree_errors[node] = subtree_errors
        return False
