"""Itemsets, association rules and the classifier as data frames and text."""

import numpy as np
import polars as pl

from ppdm_net.tasks.apriori.lattice import ItemsetLattice
from ppdm_net.tasks.rule_formatting import (
    CONJUNCTION,
    RULE_COUNT_SCHEMA,
    compute_rule_metrics,
    format_rule_lines,
    format_rules_text,
)
lazy from ppdm_net.tasks.apriori.model import AssociationRuleModel


def format_consequent(model: AssociationRuleModel, label: int) -> str:
    return f"{model.target} = {model.classes[label]}"


def _format_items(model: AssociationRuleModel) -> pl.Series:
    date_columns = model.date_columns
    return pl.Series([condition.format_text(date_columns) for condition in model.conditions], dtype=pl.String)


def _format_itemsets(item_texts: pl.Series, lattice: ItemsetLattice) -> list[pl.Series]:
    """Return the texts of each level, from length 1."""
    level_texts: list[pl.Series] = []
    for items, subsets in zip(lattice.items[1:], lattice.subsets[1:], strict=True):
        last_texts = item_texts.gather(items[:, -1])
        level_texts.append(
            level_texts[-1].gather(subsets[:, -1]) + CONJUNCTION + last_texts if level_texts else last_texts
        )
    return level_texts


def list_itemsets(model: AssociationRuleModel) -> pl.DataFrame:
    lattice = model.build_lattice()
    levels = [pl.DataFrame(schema={"items": pl.String, "count": pl.Int64, "length": pl.Int64})]
    for length, texts in enumerate(_format_itemsets(_format_items(model), lattice), 1):
        level = pl.DataFrame({"items": texts, "count": lattice.counts[length]})
        levels.append(level.with_columns(length=pl.lit(length, pl.Int64)))
    itemsets = pl.concat(levels).select(
        "items", support=pl.col("count") / model.row_count, count="count", length="length"
    )
    return itemsets.sort("count", descending=True, maintain_order=True)


def list_association_rules(model: AssociationRuleModel) -> pl.DataFrame:
    """Return every rule with one item as its consequent, by descending confidence and then support."""
    lattice = model.build_lattice()
    item_texts = _format_items(model)
    level_texts = _format_itemsets(item_texts, lattice)
    levels = [pl.DataFrame(schema=dict(RULE_COUNT_SCHEMA))]
    for length, is_confident in lattice.find_confident_rules(model.confidence):
        itemset_indices, item_positions = np.nonzero(is_confident)
        antecedent_indices = lattice.subsets[length][itemset_indices, item_positions]
        consequents = lattice.items[length][itemset_indices, item_positions]
        columns = {
            "if": level_texts[length - 2].gather(antecedent_indices),
            "then": item_texts.gather(consequents),
            "count": lattice.counts[length][itemset_indices],
            "antecedent_count": lattice.counts[length - 1][antecedent_indices],
            "consequent_count": lattice.counts[1][np.searchsorted(lattice.items[1][:, 0], consequents)],
            "length": np.full(len(itemset_indices), length - 1),
        }
        levels.append(pl.DataFrame(columns, dict(RULE_COUNT_SCHEMA)))
    rules = compute_rule_metrics(pl.concat(levels), model.row_count)
    return rules.sort("confidence", "support", descending=True, maintain_order=True)


def list_class_rules(model: AssociationRuleModel) -> pl.DataFrame:
    """Return the classifier's rules in the order in which they are tried."""
    item_texts = _format_items(model).to_list()
    rules = [
        (
            CONJUNCTION.join(item_texts[item] for item in rule.conditions),
            format_consequent(model, rule.label),
            rule.count,
            rule.antecedent_count,
            model.class_counts[rule.label],
            len(rule.conditions),
        )
        for rule in model.classifier
    ]
    return compute_rule_metrics(pl.DataFrame(rules, dict(RULE_COUNT_SCHEMA), orient="row"), model.row_count)


def format_rules_file(model: AssociationRuleModel) -> str:
    association_text = format_rules_text(list_association_rules(model))
    if not model.classes or model.hides_labels:
        return association_text
    rule_lines = [
        *format_rule_lines(list_class_rules(model)),
        f"ELSE {format_consequent(model, model.default_label or 0)}",
    ]
    numbered_lines = (f"{number}. {line}" for number, line in enumerate(rule_lines, 1))
    return "\n".join(
        [
            "# Classifier: the first rule that holds decides",
            *numbered_lines,
            "",
            "# Association rules",
            association_text,
        ]
    )
