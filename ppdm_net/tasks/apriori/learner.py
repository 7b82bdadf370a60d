"""Level-wise mining of frequent itemsets."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray, get_min_dtype, split_by_cost
from ppdm_net.data.encoding import EncodedSchema
from ppdm_net.errors import InputError
from ppdm_net.privacy.contribution import round_counts
from ppdm_net.queries.types import ItemsetSupportQuery, ItemSupportQuery, QueryGenerator, issue_query
from ppdm_net.tasks.apriori.classifier import generate_class_rules, select_covering_rules
from ppdm_net.tasks.apriori.lattice import NOT_FREQUENT, ItemsetLattice, ItemsetLevel, to_fraction
from ppdm_net.tasks.apriori.model import ClassRule, EncodedRules
from ppdm_net.tasks.apriori.options import AprioriOptions
from ppdm_net.tasks.base import LearnerPrivacy
from ppdm_net.tasks.feature_selection import query_class_counts, select_features

_CANDIDATE_BATCH_SIZE = 1 << 18
# In items. A vertical protocol uploads a party's part of the candidates once for each batch that has it.
_VERTICAL_BATCH_ITEM_COUNT = 1 << 22
_MAX_CANDIDATES_PER_ITEMSET = 50  # A level may have this many candidates for each of `max_itemsets`.


class _FrequentItems(NamedTuple):
    schema_items: IntArray
    attribute_indices: IntArray
    first_hidden_class: int  # The items from this index are classes that are hidden from a party, if any are.


def learn_rules(
    schema: EncodedSchema, options: AprioriOptions, privacy: LearnerPrivacy
) -> QueryGenerator[EncodedRules]:
    """The lattice and the model number only the frequent items. `frequent_items` maps them to the schema's."""
    class_counts = yield from query_class_counts()
    row_count = int(class_counts.sum())
    is_usable = yield from select_features(schema, row_count, options.keep_attributes)
    min_count = privacy.min_count
    min_support_count = max(min_count, math.ceil(to_fraction(options.support) * row_count))
    item_offsets = schema.get_item_offsets()
    all_attribute_indices = np.repeat(np.arange(len(item_offsets) - 1), np.diff(item_offsets))
    supports = yield from issue_query(ItemSupportQuery())
    is_frequent = (supports >= min_support_count) & np.append(is_usable, True)[all_attribute_indices]
    frequent_items = np.flatnonzero(is_frequent).astype(np.int32)
    attribute_indices = all_attribute_indices[frequent_items]
    codes = frequent_items - item_offsets[attribute_indices]

    item_count = len(frequent_items)
    lattice = ItemsetLattice(row_count, item_count)
    if item_count:
        lattice.add_level(np.arange(item_count), np.zeros((item_count, 1), np.int32), supports[frequent_items])
        hidden_class_count = np.count_nonzero(attribute_indices == len(schema.attributes)) * privacy.hides_labels
        items = _FrequentItems(frequent_items, attribute_indices, item_count - int(hidden_class_count))
        yield from _mine_levels(lattice, items, min_support_count, options, privacy)
    # Supports of 100 and 99 would isolate a record. All that follows uses the rounded ones.
    max_rounded_count = row_count // min_count * min_count
    lattice.counts[1:] = [
        np.minimum(round_counts(counts, min_count), max_rounded_count) for counts in lattice.counts[1:]
    ]

    classifier: list[ClassRule] = []
    default_label = None
    if schema.class_count:
        is_class_item = attribute_indices == len(schema.attributes)
        rules = generate_class_rules(lattice, is_class_item, codes, options.confidence)
        rules.sort(key=lambda rule: rule.get_precedence(attribute_indices[rule.conditions].tolist()))
        classifier, uncovered_counts = yield from select_covering_rules(rules, frequent_items, min_count)
        default_label = int((uncovered_counts if uncovered_counts.max() >= min_count else class_counts).argmax())
    levels = [
        ItemsetLevel(items.astype(get_min_dtype(item_count)), counts.astype(get_min_dtype(row_count)))
        for items, counts in zip(lattice.items[1:], lattice.counts[1:], strict=True)
    ]
    return EncodedRules(
        row_count=row_count,
        conditions=encode_item_conditions(attribute_indices, codes),
        itemsets=levels,
        confidence=options.confidence,
        classifier=classifier,
        class_counts=round_counts(class_counts, min_count).tolist() if schema.class_count else [],
        default_label=default_label,
    )


def encode_item_conditions(attribute_indices: IntArray, codes: IntArray) -> IntArray:
    return np.column_stack([attribute_indices, codes, codes, np.zeros_like(codes)]).astype(np.int32)


def _create_limit_error(reason: str, options: AprioriOptions) -> InputError:
    return InputError(
        f"Apriori would exceed its limit of {options.max_itemsets:,} itemsets: {reason}. Raise `options.support`, "
        "set `options.max_length`, or raise `options.max_itemsets`."
    )


def _query_hidden_class_supports(lattice: ItemsetLattice, items: _FrequentItems) -> QueryGenerator[IntArray]:
    """Return longest itemset by hidden class. Asking only for candidates would show which classes an itemset has."""
    class_items = np.arange(items.first_hidden_class, lattice.item_count)
    prefix_indices = np.flatnonzero(lattice.items[-1][:, -1] < items.first_hidden_class)
    supports = np.zeros((len(lattice.counts[-1]), len(class_items)), np.int64)
    if len(prefix_indices):
        itemsets = lattice.extend_itemsets(
            prefix_indices.repeat(len(class_items)), np.tile(class_items, len(prefix_indices))
        )
        counts = yield from issue_query(ItemsetSupportQuery(items.schema_items.take(itemsets)))
        supports[prefix_indices] = counts.reshape(len(prefix_indices), -1)
    return supports


def _mine_levels(
    lattice: ItemsetLattice,
    items: _FrequentItems,
    min_support_count: int,
    options: AprioriOptions,
    privacy: LearnerPrivacy,
) -> QueryGenerator[None]:
    """Add the levels from length 2.

    An itemset is a generator if its count is below that of each subset. A candidate with a subset that is not a
    generator has the minimum of its subsets' counts, so it needs no query. On dense data that avoids most queries.
    But a party that sees the queries could tell equal supports from those that differ by one, so it gets them all.
    """
    is_generator: BoolArray = lattice.counts[1] < lattice.counts[0]
    itemset_count = lattice.item_count
    has_hidden_classes = items.first_hidden_class < lattice.item_count
    while options.max_length is None or len(lattice.counts) <= options.max_length:
        batches = []
        class_supports = (yield from _query_hidden_class_supports(lattice, items)) if has_hidden_classes else None
        batch_size = _VERTICAL_BATCH_ITEM_COUNT // len(lattice.counts) if privacy.is_vertical else _CANDIDATE_BATCH_SIZE
        for last_items, subsets in generate_candidates(lattice, items.attribute_indices, options, batch_size):
            upper_bounds = lattice.counts[-1].take(subsets.T).min(axis=0)
            counts = upper_bounds.copy()
            is_queried = is_generator.take(subsets.T).all(axis=0) | privacy.are_queries_visible
            if class_supports is not None:
                has_class = last_items >= items.first_hidden_class
                class_indices = last_items[has_class] - items.first_hidden_class
                counts[has_class] = class_supports[subsets[has_class, -1], class_indices]
                is_queried &= ~has_class
            query_indices = np.flatnonzero(is_queried)
            if len(query_indices):
                itemsets = lattice.extend_itemsets(subsets[:, -1].take(query_indices), last_items.take(query_indices))
                counts[query_indices] = yield from issue_query(
                    ItemsetSupportQuery(items.schema_items.take(itemsets.T).T)
                )
            selected = np.flatnonzero(counts >= min_support_count)
            itemset_count += len(selected)
            if itemset_count > options.max_itemsets:
                raise _create_limit_error(f"there are already more at length {len(lattice.counts)}", options)
            if len(selected):
                fields = (last_items, subsets.T, counts, counts < upper_bounds)
                batches.append([field.take(selected, axis=-1) for field in fields])
        if not batches:
            return
        level_items, level_subsets, level_counts, is_generator = map(np.hstack, zip(*batches, strict=True))
        lattice.add_level(level_items, level_subsets.T, level_counts)


def generate_candidates(
    lattice: ItemsetLattice,
    attribute_indices: IntArray,
    options: AprioriOptions,
    batch_size: int = _CANDIDATE_BATCH_SIZE,
) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield batches of last items and their itemsets' subsets: each longest itemset joined with later siblings."""
    prefix_indices = lattice.subsets[-1][:, -1]
    last_items = lattice.items[-1][:, -1]
    attribute_keys = prefix_indices * np.int64(attribute_indices[-1] + 1) + attribute_indices[last_items]
    first_partners = np.searchsorted(attribute_keys, attribute_keys, "right")  # No row has two codes of one attribute.
    partner_counts = np.searchsorted(prefix_indices, prefix_indices, "right") - first_partners
    candidate_count = int(partner_counts.sum())
    if candidate_count > _MAX_CANDIDATES_PER_ITEMSET * options.max_itemsets:
        raise _create_limit_error(f"length {len(lattice.counts)} has {candidate_count:,} candidates", options)
    for batch in split_by_cost(partner_counts, batch_size):
        counts = partner_counts[batch]
        if counts.any():
            output_offsets = np.cumsum(counts) - counts
            partner_indices = np.arange(counts.sum()) + np.repeat(first_partners[batch] - output_offsets, counts)
            itemset_indices = np.repeat(np.arange(batch.start, batch.stop), counts)
            yield _prune_candidates(lattice, itemset_indices, partner_indices)


def _prune_candidates(
    lattice: ItemsetLattice, itemset_indices: IntArray, partner_indices: IntArray
) -> tuple[IntArray, IntArray]:
    """Return the last items and the subsets of the joined pairs whose other subsets are frequent too."""
    last_items = lattice.items[-1][:, -1].take(partner_indices)
    subsets = [partner_indices, itemset_indices]
    for position in reversed(range(lattice.items[-1].shape[1] - 1)):
        subsets.insert(0, lattice.find_subset(subsets[-1], last_items, position))
        viable_indices = np.flatnonzero(subsets[0] != NOT_FREQUENT)
        if len(viable_indices) < len(last_items):
            last_items = last_items.take(viable_indices)
            subsets = [indices.take(viable_indices) for indices in subsets]
    return last_items, np.array(subsets, np.int32).T
