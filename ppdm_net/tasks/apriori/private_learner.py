"""Frequent itemsets under differential privacy, with one noisy query for each length."""

import math
from typing import override

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray
from ppdm_net.errors import InputError
from ppdm_net.queries.bounded import BoundedSum, LocalData
from ppdm_net.queries.types import QueryGenerator, issue_query
from ppdm_net.tasks.apriori.classifier import generate_class_rules
from ppdm_net.tasks.apriori.lattice import ItemsetLattice, ItemsetLevel, to_fraction
from ppdm_net.tasks.apriori.learner import encode_item_conditions, generate_candidates
from ppdm_net.tasks.apriori.model import EncodedRules
from ppdm_net.tasks.apriori.options import AprioriOptions
from ppdm_net.tasks.model import Model
from ppdm_net.tasks.private_input import PrivateInput, round_noisy_counts

_TARGET_DEVIATION = 0.02  # Of the minimum support. A level gets the budget for that, up to its share of the rest.
_LEVEL_SHARE = 0.3
_EXTENSION_DEVIATIONS = 0.5  # An itemset this far below the minimum support is still extended.
_MIN_SUPPORT_DEVIATIONS = 3  # Below that, a level's results would mostly be noise.
_MAX_CANDIDATES = 200_000  # Of one level. Each needs two noise samples.
_MAX_CLASS_RULES = 500


class SupportQuery(BoundedSum, frozen=True):
    """The number of rows, followed by the support of each itemset."""

    itemsets: IntArray
    max_itemset_count: int  # Of one row.

    @override
    def get_sensitivity(self) -> float:
        return math.sqrt(1 + self.max_itemset_count)

    @override
    def compute_values(self, data: LocalData) -> IntArray:
        index = data.oracle.item_index
        supports = (
            index.count_items()[self.itemsets[:, 0]]
            if self.itemsets.shape[1] == 1
            else index.count_itemsets(self.itemsets)
        )
        return np.append(data.table.row_count, supports)


class _PrivateMiner:
    def __init__(self, private_input: PrivateInput, options: AprioriOptions) -> None:
        self._input = private_input
        self._options = options
        self._remaining_rho = private_input.rho
        self.item_offsets = private_input.encoded_schema.get_item_offsets()
        self.item_attributes = np.repeat(np.arange(len(self.item_offsets) - 1), np.diff(self.item_offsets))
        self._row_count = private_input.row_count
        self._row_count_precision = 0.0

    @property
    def row_count(self) -> int:
        return max(1, round(self._row_count))

    @property
    def min_support_count(self) -> int:
        return max(
            self._input.session.privacy.min_count, math.ceil(to_fraction(self._options.support) * self.row_count)
        )

    def _count_row_itemsets(self, itemsets: IntArray) -> int:
        """A row has one item of each attribute, so it has at most one of the itemsets on the same attributes."""
        count = len(np.unique(self.item_attributes[itemsets], axis=0))
        max_length = self._input.schema.max_basket_length
        return min(count, math.comb(max_length, itemsets.shape[1])) if max_length else count

    def query_supports(self, itemsets: IntArray) -> QueryGenerator[tuple[IntArray, BoolArray]]:
        """Also return which itemsets to extend."""
        itemset_count = self._count_row_itemsets(itemsets)
        rho = self._remaining_rho
        if itemsets.shape[1] != self._options.max_length:
            rho = min(_LEVEL_SHARE * rho, (1 + itemset_count) / (_TARGET_DEVIATION * self.min_support_count) ** 2)
        self._remaining_rho -= rho
        values, deviation = yield from issue_query(SupportQuery(rho, itemsets, itemset_count))
        self._row_count_precision += deviation**-2
        self._row_count += (values[0] - self._row_count) * deviation**-2 / self._row_count_precision
        threshold = max(self.min_support_count - _EXTENSION_DEVIATIONS * deviation, _MIN_SUPPORT_DEVIATIONS * deviation)
        return round_noisy_counts(values[1:]), values[1:] >= threshold

    def mine_levels(self, lattice: ItemsetLattice, items: IntArray) -> QueryGenerator[None]:
        while len(lattice.counts) - 1 != self._options.max_length:
            batches = list(generate_candidates(lattice, self.item_attributes[items], self._options))
            last_items = np.concatenate([np.zeros(0, np.int32), *(batch_items for batch_items, _ in batches)])
            if not len(last_items):
                return
            if len(last_items) > _MAX_CANDIDATES:
                raise InputError(
                    f"With `privacy.epsilon`, a length may have {_MAX_CANDIDATES:,} candidate itemsets. Raise "
                    "`options.support`, or set `options.max_length`."
                )
            subsets = np.concatenate([batch_subsets for _, batch_subsets in batches])
            itemsets = lattice.extend_itemsets(subsets[:, -1], last_items)
            counts, is_extended = yield from self.query_supports(items[itemsets])
            if not is_extended.any():
                return
            lattice.add_level(last_items[is_extended], subsets[is_extended], counts[is_extended])


def _make_counts_monotone(lattice: ItemsetLattice) -> None:
    """Average the least count of each itemset's subsets and the largest of its supersets, itself included."""
    lower_counts, upper_counts = (
        [counts.copy() for counts in lattice.counts],
        [counts.copy() for counts in lattice.counts],
    )
    for length in range(1, len(lattice.counts)):
        lower_counts[length] = np.minimum(
            lower_counts[length], lower_counts[length - 1][lattice.subsets[length]].min(axis=1)
        )
    for length in range(len(lattice.counts) - 1, 1, -1):
        np.maximum.at(upper_counts[length - 1], lattice.subsets[length], upper_counts[length][:, None])
    for length in range(1, len(lattice.counts)):
        lattice.counts[length] = np.minimum((lower_counts[length] + upper_counts[length]) // 2, lattice.counts[0])


def learn_private_rules(private_input: PrivateInput, options: AprioriOptions) -> QueryGenerator[Model]:
    """The classifier has the best class rules, without the test of coverage, which would need a query for each."""
    miner = _PrivateMiner(private_input, options)
    class_count = private_input.encoded_schema.class_count
    all_items = np.arange(len(miner.item_attributes), dtype=np.int32)
    supports, is_extended = yield from miner.query_supports(all_items[:, None])
    items = all_items[is_extended]
    candidates = ItemsetLattice(miner.row_count, len(items))
    if len(items):
        candidates.add_level(np.arange(len(items)), np.zeros((len(items), 1), np.int32), supports[items])
        yield from miner.mine_levels(candidates, items)
    candidates.counts[0] = np.array([miner.row_count])
    _make_counts_monotone(candidates)
    masks = [counts >= miner.min_support_count for counts in candidates.counts[1:]]
    is_frequent = masks[0] if masks else np.zeros(0, np.bool)
    new_indices, items = np.cumsum(is_frequent) - 1, items[is_frequent]
    levels = [
        ItemsetLevel(new_indices[level_items[mask]], counts[mask])
        for level_items, counts, mask in zip(candidates.items[1:], candidates.counts[1:], masks, strict=True)
        if mask.any()
    ]
    attribute_indices = miner.item_attributes[items]
    codes = items - miner.item_offsets[attribute_indices]
    class_counts = supports[len(supports) - class_count :]
    lattice = ItemsetLattice.from_levels(miner.row_count, len(items), levels)
    rules = generate_class_rules(lattice, attribute_indices == len(miner.item_offsets) - 2, codes, options.confidence)
    rules.sort(key=lambda rule: rule.get_precedence(attribute_indices[rule.conditions].tolist()))
    encoded_model = EncodedRules(
        row_count=miner.row_count,
        conditions=encode_item_conditions(attribute_indices, codes),
        itemsets=levels,
        confidence=options.confidence,
        classifier=rules[:_MAX_CLASS_RULES],
        class_counts=class_counts.tolist(),
        default_label=int(class_counts.argmax()) if class_count else None,
    )
    return encoded_model.decode(private_input.training_input).canonicalize_order()
