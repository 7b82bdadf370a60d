"""A decision tree as rules, as an indented outline and as a Graphviz graph."""

import copy
from collections.abc import Iterator

import polars as pl

from ppdm_net.queries.types import TOLERANCE
from ppdm_net.tasks.conditions import Condition
from ppdm_net.tasks.rule_formatting import (
    CONJUNCTION,
    EMPTY_ANTECEDENT,
    HIDDEN_CLASS,
    RULE_COUNT_SCHEMA,
    compute_rule_metrics,
    quote_dot_label,
)
lazy from ppdm_net.tasks.c45.model import DecisionTreeModel


def _merge_ranges(path: list[Condition]) -> list[Condition]:
    """Combine the thresholds on each numeric column into one range."""
    merged: dict[str | Condition, Condition] = {}
    for condition in path:
        key = condition.column if condition.column and condition.value is None else condition
        previous = merged.get(key, condition)
        above = max((bound for bound in (previous.above, condition.above) if bound is not None), default=None)
        up_to = min((bound for bound in (previous.up_to, condition.up_to) if bound is not None), default=None)
        merged[key] = copy.replace(condition, above=above, up_to=up_to)
    return list(merged.values())


def list_tree_rules(tree: DecisionTreeModel) -> pl.DataFrame:
    """Return one rule for each leaf that has training rows."""
    children = tree.get_children()
    date_columns = tree.date_columns
    path: list[Condition] = []
    rules: list[tuple[str, str, float | None, float | None, float | None, int]] = []
    for node_index, depth in tree.traverse_nodes():
        node = tree.nodes[node_index]
        if depth:
            path[depth - 1 :] = [tree.get_condition(node_index)]
        if children[node_index]:
            continue
        tests = [condition.format_text(date_columns) for condition in _merge_ranges(path)]
        antecedent = CONJUNCTION.join(tests) or EMPTY_ANTECEDENT
        if tree.hides_labels:
            rules.append((antecedent, f"{tree.target} = {HIDDEN_CLASS}", None, None, None, len(tests)))
        elif node.weight > TOLERANCE:
            label = tree.get_label(node_index)
            consequent = f"{tree.target} = {tree.classes[label]}"
            class_weight = tree.nodes[0].class_weights[label]
            rules.append((antecedent, consequent, node.class_weights[label], node.weight, class_weight, len(tests)))
    return compute_rule_metrics(pl.DataFrame(rules, dict(RULE_COUNT_SCHEMA), orient="row"), tree.row_count)


def _format_leaf(tree: DecisionTreeModel, node_index: int) -> str:
    """Return the class, the leaf's weight and its error weight, as J48 prints them."""
    if tree.hides_labels:
        return HIDDEN_CLASS
    node = tree.nodes[node_index]
    label = tree.get_label(node_index)
    error_weight = round(node.weight - node.class_weights[label], 2)
    return f"{tree.classes[label]} ({round(node.weight, 2)}{f'/{error_weight}' if error_weight else ''})"


def format_tree_outline(tree: DecisionTreeModel) -> Iterator[str]:
    children = tree.get_children()
    date_columns = tree.date_columns
    if not children[0]:
        yield f"{EMPTY_ANTECEDENT}: {_format_leaf(tree, 0)}"
    for node_index, depth in tree.traverse_nodes(lambda index: tree.get_condition(index).value or ""):
        if depth:
            line = "|   " * (depth - 1) + tree.get_condition(node_index).format_text(date_columns)
            yield line if children[node_index] else f"{line}: {_format_leaf(tree, node_index)}"


def format_tree_graph(tree: DecisionTreeModel) -> str:
    children = tree.get_children()
    date_columns = tree.date_columns
    lines = ["digraph tree {", "  node [shape=box];"]
    for index, node in enumerate(tree.nodes):
        if children[index]:
            condition = tree.get_condition(children[index][0])
            lines.append(
                f"  n{index} [shape=ellipse, label={quote_dot_label(condition.column or f'<{condition.party}>')}];"
            )
        else:
            lines.append(f"  n{index} [label={quote_dot_label(_format_leaf(tree, index))}];")
        if index:
            edge_label = quote_dot_label(tree.get_condition(index).format_text(date_columns))
            lines.append(f"  n{node.parent_index} -> n{index} [label={edge_label}];")
    return "\n".join([*lines, "}\n"])
