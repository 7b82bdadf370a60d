"""The associative classifier: class association rules, selected by database coverage as in CBA."""

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray
from ppdm_net.queries.types import PADDING_ITEM, CoverageQuery, QueryGenerator, issue_query
from ppdm_net.tasks.apriori.lattice import ItemsetLattice
from ppdm_net.tasks.apriori.model import ClassRule

_MAX_RULE_BATCH_SIZE = 32


def generate_class_rules(
    lattice: ItemsetLattice, is_class_item: BoolArray, codes: IntArray, confidence: float
) -> list[ClassRule]:
    """Return the confident rules for a class, except those for which a more general rule is at least as confident."""
    rules = []
    best_confidences = np.zeros(lattice.item_count)  # Of each itemset's rule or a more general one.
    for length, is_confident in lattice.find_confident_rules(confidence):
        items, subsets, counts = lattice.items[length], lattice.subsets[length], lattice.counts[length]
        antecedent_counts = lattice.counts[length - 1][subsets[:, -1]]
        general_confidences = best_confidences[subsets[:, :-1]].max(axis=1)
        best_confidences = np.maximum(general_confidences, counts / antecedent_counts)
        is_rule = is_class_item[items[:, -1]] & is_confident[:, -1] & (best_confidences > general_confidences)
        for index in np.flatnonzero(is_rule).tolist():
            *antecedent, class_item = items[index].tolist()
            rules.append(
                ClassRule(antecedent, int(codes[class_item]), int(counts[index]), int(antecedent_counts[index]))
            )
    return rules


def select_covering_rules(
    rules: list[ClassRule], frequent_items: IntArray, min_count: int
) -> QueryGenerator[tuple[list[ClassRule], IntArray]]:
    """Select each rule that is correct for `min_count` uncovered rows. Also return the class counts that remain.

    A selected rule invalidates the counts of the rules after it, so the batch grows only while none is selected.
    """
    selected_rules = []
    pending_rules = rules[::-1]
    accepted_index = None
    batch_size = 1
    while pending_rules:
        batch = [pending_rules.pop() for _ in range(min(batch_size, len(pending_rules)))]
        antecedents = np.full((len(batch), max(len(rule.conditions) for rule in batch)), PADDING_ITEM, np.int32)
        for antecedent, rule in zip(antecedents, batch, strict=True):
            antecedent[: len(rule.conditions)] = frequent_items[rule.conditions]
        counts = yield from issue_query(CoverageQuery(accepted_index, antecedents))
        useful_indices = [index for index, rule in enumerate(batch) if counts[index, rule.label] >= min_count]
        if useful_indices:
            accepted_index = useful_indices[0]
            selected_rules.append(batch[accepted_index])
            pending_rules += [batch[index] for index in reversed(useful_indices[1:])]
            batch_size = max(1, batch_size // 2)
        else:
            accepted_index = None
            batch_size = min(2 * batch_size, _MAX_RULE_BATCH_SIZE)
    uncovered_counts = yield from issue_query(CoverageQuery(accepted_index, np.full((1, 1), PADDING_ITEM, np.int32)))
    return selected_rules, uncovered_counts[0]
