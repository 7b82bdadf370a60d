"""Frequent itemsets by length, each linked to its subsets. Mining and rule generation both follow these links."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Self

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray
from ppdm_net.tasks.model import StoredStruct

NOT_FREQUENT = -1
_MAX_LOOKUP_TABLE_SIZE = 1 << 24


class ItemsetLevel(StoredStruct, frozen=True):
    """The itemsets of one length. Items ascend within a row, and rows are in lexicographic order."""

    items: IntArray
    counts: IntArray


def to_fraction(threshold: float) -> Fraction:
    """Return the ratio that the user wrote, so that 7 of 25 reaches 0.28."""
    return Fraction(threshold).limit_denominator(10**9)


class ItemsetLattice:
    """The lists are indexed by itemset length, from the empty set.

    `subsets[k][i, j]` is the index, among the itemsets of length k - 1, of itemset i without its item j.
    An itemset's key is its prefix's index times `item_count`, plus its last item.
    The matrices are in column-major order, since numpy is slow along a short axis.
    """

    def __init__(self, row_count: int, item_count: int) -> None:
        self.item_count = item_count
        self.items: list[IntArray] = [np.zeros((1, 0), np.int32)]
        self.counts: list[IntArray] = [np.array([row_count], np.int64)]
        self.subsets: list[IntArray] = [np.zeros((1, 0), np.int32)]
        self._keys: list[IntArray] = [np.zeros(1, np.int64)]
        self._indices_by_key: IntArray | None = None  # For the last level, if the table is small enough.

    @classmethod
    def from_levels(cls, row_count: int, item_count: int, levels: list[ItemsetLevel]) -> Self:
        lattice = cls(row_count, item_count)
        for level in levels:
            prefix_indices: IntArray = np.zeros(len(level.items), np.int64)
            for length, items in enumerate(level.items.T[:-1], 1):
                prefix_indices = np.searchsorted(lattice._keys[length], lattice._compute_keys(prefix_indices, items))
            last_items = level.items[:, -1]
            positions = range(level.items.shape[1] - 1)
            subsets = [lattice.find_subset(prefix_indices, last_items, position) for position in positions]
            lattice.add_level(last_items, np.array([*subsets, prefix_indices], np.int32).T, level.counts)
        return lattice

    def _compute_keys(self, prefix_indices: IntArray, last_items: IntArray) -> IntArray:
        return prefix_indices * np.int64(self.item_count) + last_items

    def find_subset(self, prefix_indices: IntArray, last_items: IntArray, position: int) -> IntArray:
        """Return the index of each longest itemset with a last item added and the item at `position` removed.

        It is `NOT_FREQUENT` where that subset is absent.
        """
        keys = self._compute_keys(self.subsets[-1][:, position].take(prefix_indices), last_items)
        if self._indices_by_key is not None:
            return self._indices_by_key.take(keys)
        sorted_keys = self._keys[-1]
        indices = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
        return np.where(sorted_keys[indices] == keys, indices, NOT_FREQUENT)

    def extend_itemsets(self, prefix_indices: IntArray, last_items: IntArray) -> IntArray:
        """Return the items of each longest itemset with a last item added."""
        return np.vstack([self.items[-1].T.take(prefix_indices, axis=1), last_items], dtype=np.int32).T

    def add_level(self, last_items: IntArray, subsets: IntArray, counts: IntArray) -> None:
        prefix_indices = subsets[:, -1]
        keys = self._compute_keys(prefix_indices, last_items)
        key_count = len(self.counts[-1]) * self.item_count
        self._indices_by_key = None
        if key_count <= _MAX_LOOKUP_TABLE_SIZE:
            self._indices_by_key = np.full(key_count, NOT_FREQUENT, np.int32)
            self._indices_by_key[keys] = np.arange(len(keys))
        self.items.append(self.extend_itemsets(prefix_indices, last_items))
        self.counts.append(counts.astype(np.int64))
        self.subsets.append(np.asfortranarray(subsets))
        self._keys.append(keys)

    def find_confident_rules(self, confidence: float) -> Iterator[tuple[int, BoolArray]]:
        """For each length from 2, yield itemset by item: whether the rule with that consequent is confident."""
        threshold = to_fraction(confidence)
        for length in range(2, len(self.counts)):
            antecedent_counts = self.counts[length - 1][self.subsets[length]]
            yield (
                length,
                self.counts[length][:, None] * threshold.denominator >= antecedent_counts * threshold.numerator,
            )
