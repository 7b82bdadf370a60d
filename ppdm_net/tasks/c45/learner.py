"""Growing a C4.5 tree breadth first, with one query for each level."""

import numpy as np

from ppdm_net.arrays import BoolArray
from ppdm_net.data.encoding import EncodedSchema
from ppdm_net.privacy.contribution import round_counts
from ppdm_net.queries.splits.types import BestSplitQuery, SplitRules
from ppdm_net.queries.types import ROOT_SUBSET, TOLERANCE, QueryGenerator, ThresholdQuery, issue_query
from ppdm_net.tasks.base import LearnerPrivacy
from ppdm_net.tasks.c45.model import NO_INDEX, EncodedTree, TreeNode, find_argmax_with_tolerance
from ppdm_net.tasks.c45.options import C45Options
from ppdm_net.tasks.c45.pruning import TreePruner, collapse_tree
from ppdm_net.tasks.c45.tree_builder import MutableNode, TreeBuilder
from ppdm_net.tasks.feature_selection import query_class_counts, select_features

_MANY_VALUES_FRACTION = 0.3  # Of the rows. An attribute with more categories does not count towards the mean gain.

type _CutGaps = dict[MutableNode, tuple[int, int]]  # The node's occurring codes on each side of its numeric cut.


def learn_tree(schema: EncodedSchema, options: C45Options, privacy: LearnerPrivacy) -> QueryGenerator[EncodedTree]:
    class_counts = yield from query_class_counts()
    is_usable = yield from select_features(schema, int(class_counts.sum()), options.keep_attributes)
    builder = TreeBuilder(schema, privacy)
    root = MutableNode(class_counts.astype(np.float64).tolist(), subset_index=ROOT_SUBSET)
    cut_gaps = yield from _grow_tree(builder, root, options, is_usable)
    collapse_tree(root)
    remaining_gaps = {node: cut_gaps[node] for node in root.iterate_subtree() if node.children and node in cut_gaps}
    yield from _resolve_thresholds(schema, remaining_gaps)
    if options.prune:
        yield from TreePruner(builder, options.prune_confidence, options.raise_subtrees).prune_tree(root)
    return _encode_tree(builder, root)


def _grow_tree(
    builder: TreeBuilder, root: MutableNode, options: C45Options, is_usable: BoolArray
) -> QueryGenerator[_CutGaps]:
    schema = builder.schema
    row_count = round(root.weight)
    min_leaf = max(options.min_leaf or max(5, row_count // 1000), builder.privacy.min_count)
    # Parties see which nodes are split. The path to fewer rows of other classes would describe those rows.
    min_error_weight = builder.privacy.min_count - TOLERANCE if builder.privacy.min_count > 1 else TOLERANCE
    is_ordered = schema.get_ordered_flags()
    has_many_values = ~is_ordered & (schema.get_cardinalities() > _MANY_VALUES_FRACTION * row_count - TOLERANCE)
    counts_towards_mean = ~has_many_values | has_many_values[is_usable].all()
    rules = SplitRules(
        row_count, schema.class_count, min_leaf, builder.privacy.min_count, options.criterion == "gain-ratio"
    )

    def can_split(node: MutableNode) -> bool:
        return node.weight > 2 * min_leaf - TOLERANCE and node.error_weight >= min_error_weight

    cut_gaps: _CutGaps = {}
    frontier = [root] if can_split(root) else []
    is_candidate = is_usable[None]  # Frontier node by attribute.
    depth = 0
    while frontier and is_candidate.any() and depth != options.max_depth:
        node_indices, attribute_indices = np.nonzero(is_candidate)
        tables = builder.create_query(frontier, node_indices, attribute_indices)
        node_weights = np.array([node.weight for node in frontier])[node_indices]
        selection = yield from issue_query(
            BestSplitQuery(tables, schema, rules, node_weights, counts_towards_mean[attribute_indices])
        )
        is_candidate = np.zeros_like(is_candidate)
        is_candidate[node_indices, attribute_indices] = selection.is_splittable
        splits = yield from builder.create_splits(selection.splits, attribute_indices)
        next_frontier = []
        parent_indices = []
        for selected, (split, weights) in zip(selection.splits, splits, strict=True):
            node_index = int(node_indices[selected.table_index])
            node = frontier[node_index]
            builder.split_node(node, split, weights)
            if split.threshold_code is None:
                is_candidate[node_index, split.attribute_index] = False
            else:
                cut_gaps[node] = (split.threshold_code, int(selected.cut_codes[1]))
            splittable_children = list(filter(can_split, node.children))
            next_frontier += splittable_children
            parent_indices += [node_index] * len(splittable_children)
        frontier = next_frontier
        is_candidate = is_candidate[parent_indices]
        depth += 1
    return cut_gaps


def _resolve_thresholds(schema: EncodedSchema, cut_gaps: _CutGaps) -> QueryGenerator[None]:
    """Move each threshold to the middle of the gap in which its node has no rows."""
    exact_gaps = {}
    for node, (lower_code, upper_code) in cut_gaps.items():
        if not schema.attributes[node.split.attribute_index].is_exact:
            node.split = node.split._replace(threshold_code=(lower_code + upper_code - 1) // 2)
        elif upper_code > lower_code + 1:
            exact_gaps[node] = (node.split.attribute_index, lower_code, upper_code)
    if exact_gaps:
        threshold_codes = yield from issue_query(ThresholdQuery(*np.array(list(exact_gaps.values())).T))
        for node, threshold_code in zip(exact_gaps, threshold_codes.tolist(), strict=True):
            node.split = node.split._replace(threshold_code=threshold_code)


def _round_class_weights(root: MutableNode, min_count: int) -> dict[MutableNode, int]:
    """Round the leaves to multiples of `min_count`, and return their classes.

    An inner node gets the sum of its children, since its own rounded counts would narrow theirs down.
    """
    labels = {}
    for node in reversed(list(root.iterate_subtree())):
        if node.children:
            node.class_weights = np.sum([child.class_weights for child in node.children], axis=0).tolist()
        else:
            labels[node] = int(find_argmax_with_tolerance(np.array(node.class_weights) / node.weight))
            weights = round_counts(np.array(node.class_weights), min_count).astype(np.float64)
            weights[labels[node]] = max(weights.max(), min_count)
            node.class_weights = weights.tolist()
    return labels


def _encode_tree(builder: TreeBuilder, root: MutableNode) -> EncodedTree:
    node_indices: dict[MutableNode | None, int] = {None: NO_INDEX}
    condition_indices: dict[tuple[int, int, int, int], int] = {}
    row_count = round(root.weight)
    labels = _round_class_weights(root, builder.privacy.min_count) if builder.privacy.min_count > 1 else {}
    nodes: list[TreeNode] = []
    for node in root.iterate_subtree():
        node_indices[node] = len(nodes)
        condition_index = NO_INDEX
        if node.parent:
            condition_index = condition_indices.setdefault(builder.get_branch_condition(node), len(condition_indices))
        class_weights = [round(weight, 8) for weight in node.class_weights]
        nodes.append(TreeNode(node_indices[node.parent], condition_index, class_weights, labels.get(node)))
    return EncodedTree(row_count, np.array(list(condition_indices), np.int32).reshape(-1, 4), nodes)
