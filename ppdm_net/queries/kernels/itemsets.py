"""Itemset supports from a vertical bitmap index."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ppdm_net.arrays import Bitmap, IntArray, get_min_dtype, pack_bits, unpack_bits
from ppdm_net.data.encoding import EncodedTable
from ppdm_net.queries.types import PADDING_ITEM

_TILE_WORDS = 512  # Its bit count fits in uint16.
_BATCH_WORDS = 1 << 16  # Fits in the CPU cache.
_MAX_PAIR_MATRIX_SIZE = 5000
# The fixed costs of a projection, as the words and the whole bitmaps that could be intersected instead.
_PROJECTION_OVERHEAD_WORDS = 40_000
_PROJECTION_OVERHEAD_BITMAPS = 16
_NOT_INDEXED = -1
_ALL_ROWS_SLOT = 0


def _count_ordered_pairs(slots: IntArray, row_lengths: IntArray, slot_count: int) -> IntArray:
    """Return how often each slot precedes each other in a row. Rows of one length form a dense matrix."""
    counts = np.zeros(slot_count * slot_count, np.int32)
    row_starts = np.cumsum(row_lengths) - row_lengths
    for length in np.flatnonzero(np.bincount(row_lengths)).tolist():
        matrix = slots.take(np.arange(length)[:, None] + row_starts[row_lengths == length])
        for position in range(1, length):
            np.add.at(counts, (matrix[position:] + matrix[position - 1] * slot_count).ravel(), np.int32(1))
    return counts.reshape(slot_count, slot_count)


def _get_bit_values(rows: IntArray) -> NDArray[np.uint8]:
    """Return each row's bit within its byte of a bitmap."""
    return np.uint8(1) << (rows.astype(np.uint8) & np.uint8(7))


def _count_intersections(bitmaps: Bitmap, slots: IntArray) -> IntArray:
    """Adjacent itemsets that differ only in their last item share the intersection of their prefix."""
    has_new_prefix = np.ones(len(slots), np.bool)
    has_new_prefix[1:] = (slots[1:, :-1] != slots[:-1, :-1]).any(axis=1)
    prefixes = slots[has_new_prefix, :-1]
    prefix_indices = np.cumsum(has_new_prefix) - 1
    counts = np.zeros(len(slots), np.int64)
    for first_word in range(0, bitmaps.shape[1], _TILE_WORDS):
        tile = np.ascontiguousarray(bitmaps[:, first_word : first_word + _TILE_WORDS])
        batch_size = _BATCH_WORDS // tile.shape[1]
        for start in range(0, len(slots), batch_size):
            batch = slice(start, start + batch_size)
            batch_prefix_indices = prefix_indices[batch]
            first_prefix, last_prefix = int(batch_prefix_indices[0]), int(batch_prefix_indices[-1])
            prefix_bitmaps = np.bitwise_and.reduce(tile.take(prefixes[first_prefix : last_prefix + 1].T, axis=0))
            itemset_bitmaps = prefix_bitmaps.take(batch_prefix_indices - first_prefix, axis=0)
            itemset_bitmaps &= tile.take(slots[batch, -1], axis=0)
            counts[batch] += np.bitwise_count(itemset_bitmaps).sum(axis=1, dtype=np.uint16)
    return counts


class ItemBitmapIndex:
    """A row bitmap for each item that a query has named. An item's slot is the index of its bitmap."""

    def __init__(self, table: EncodedTable) -> None:
        self._table = table
        self._item_offsets = table.schema.get_item_offsets()
        self._item_count = int(self._item_offsets[-1])
        self._bitmaps: Bitmap = pack_bits(np.ones(table.row_count, np.bool))[None]
        self._supports: IntArray = np.array([table.row_count])  # By slot.
        self._slots = np.full(self._item_count + 1, _NOT_INDEXED)
        self._slots[PADDING_ITEM] = _ALL_ROWS_SLOT
        self._pair_counts: IntArray = np.zeros((0, 0), np.int64)
        self._uncovered_rows: Bitmap = self._bitmaps[_ALL_ROWS_SLOT]
        self._accepted_count = 0

    def count_items(self) -> IntArray:
        table = self._table
        if table.transaction_items:
            return np.bincount(table.transaction_items[1], minlength=self._item_count)
        counts = [
            np.bincount(table.get_codes(attribute_index), minlength=cardinality)[:cardinality]
            for attribute_index, cardinality in enumerate(np.diff(self._item_offsets).tolist())
            if cardinality
        ]
        return np.concatenate([np.zeros(0, np.int64), *counts])

    def _get_slots(self, items: IntArray) -> IntArray:
        slots: IntArray = self._slots.take(items.T).T  # Column-major, since numpy is slow along a short axis.
        if slots.min(initial=0) == _NOT_INDEXED:
            is_named = np.zeros(len(self._slots), np.bool)
            is_named[items.T] = True
            self._index_items(np.flatnonzero(is_named & (self._slots == _NOT_INDEXED)))
            slots = self._slots.take(items.T).T
        return slots

    def _select_entries(self, first_slot: int) -> tuple[IntArray, IntArray]:
        """Return the row indices and the slots of the transactions' items whose slot is at least `first_slot`."""
        assert self._table.transaction_items
        rows, items = self._table.transaction_items
        slots = self._slots.take(items)
        is_selected = slots >= first_slot
        return rows[is_selected], slots[is_selected]

    def _index_items(self, items: IntArray) -> None:
        first_slot, word_count = self._bitmaps.shape
        self._slots[items] = first_slot + np.arange(len(items))
        bitmaps = np.zeros((first_slot + len(items), word_count), np.uint64)
        bitmaps[:first_slot] = self._bitmaps
        if self._table.transaction_items:
            rows, byte_indices = self._select_entries(first_slot)
            byte_indices *= 8 * word_count
            byte_indices += rows >> 3
            np.add.at(bitmaps.view(np.uint8).ravel(), byte_indices, _get_bit_values(rows))
        else:
            attribute_indices = np.searchsorted(self._item_offsets, items, "right") - 1
            for item, attribute_index in zip(items.tolist(), attribute_indices.tolist(), strict=True):
                code = item - int(self._item_offsets[attribute_index])
                bitmaps[self._slots[item]] = pack_bits(self._table.get_codes(attribute_index) == code)
        self._bitmaps = bitmaps
        self._supports = np.append(self._supports, np.bitwise_count(bitmaps[first_slot:]).sum(axis=1, dtype=np.int64))

    def get_row_bitmap(self, items: IntArray) -> Bitmap:
        """Return the rows that contain all of `items`. For a matrix, return a bitmap for each of its rows."""
        slots = self._get_slots(items)
        bitmap: Bitmap = np.bitwise_and.reduce(self._bitmaps[slots.T]) & self._bitmaps[_ALL_ROWS_SLOT]
        return bitmap

    def count_itemsets(self, itemsets: IntArray) -> IntArray:
        slots = self._get_slots(itemsets)
        if self._prepare_pair_counts(slots):
            first_slots, second_slots = slots[:, 0], slots[:, 1]
            supports: IntArray = self._pair_counts[first_slots, second_slots].astype(np.int64)
            supports += self._pair_counts[second_slots, first_slots]
            return supports
        counts = np.zeros(len(slots), np.int64)
        is_pending = np.ones(len(slots), np.bool)
        for pivot_slot, indices in self._group_by_rarest_item(slots):
            projected_counts = self._count_in_projection(pivot_slot, slots.T.take(indices, axis=1).T)
            if projected_counts is not None:
                counts[indices] = projected_counts
                is_pending[indices] = False
        counts[is_pending] = _count_intersections(self._bitmaps, slots.T.compress(is_pending, axis=1).T)
        return counts

    def _group_by_rarest_item(self, slots: IntArray) -> Iterator[tuple[int, IntArray]]:
        """Yield a slot and the indices of its itemsets, if they are enough for a projection. Pairs gain nothing."""
        slot_count, word_count = self._bitmaps.shape
        min_group_size = _PROJECTION_OVERHEAD_WORDS // max(1, word_count) + _PROJECTION_OVERHEAD_BITMAPS
        if slots.shape[1] <= 2 or len(slots) < min_group_size:
            return
        slots_by_support = np.argsort(self._supports)
        ranks = np.argsort(slots_by_support).astype(get_min_dtype(slot_count)).take(slots.T).min(axis=0)
        order = np.argsort(ranks, kind="stable")
        group_sizes = np.bincount(ranks)
        group_ends = np.cumsum(group_sizes)
        for rank in np.flatnonzero(group_sizes >= min_group_size).tolist():
            yield int(slots_by_support[rank]), order[group_ends[rank] - group_sizes[rank] : group_ends[rank]]

    def _count_in_projection(self, pivot_slot: int, slots: IntArray) -> IntArray | None:
        """Count on bitmaps of only the rows that contain the pivot, as Eclat does. None if that is slower."""
        slot_count, word_count = self._bitmaps.shape
        used_slots = np.flatnonzero(np.bincount(slots.T.ravel()))
        support = int(self._supports[pivot_slot])
        if len(used_slots) * support + len(slots) * support // 64 > len(slots) * word_count:
            return None
        rows = unpack_bits(self._bitmaps[pivot_slot]).nonzero()[0]
        bits = self._bitmaps.view(np.uint8).take(used_slots, axis=0).take(rows >> 3, axis=1)
        bits &= _get_bit_values(rows)
        projection = np.zeros((len(used_slots), (support + 63) // 64), np.uint64)
        projection.view(np.uint8)[:, : (support + 7) // 8] = np.packbits(bits, axis=1)
        new_slots = np.zeros(slot_count, np.intp)
        new_slots[used_slots] = np.arange(len(used_slots))
        return _count_intersections(projection, new_slots.take(slots.T).T)

    def _prepare_pair_counts(self, slots: IntArray) -> bool:
        """Count how often each slot precedes each other in sparse transactions. False if bitmaps are faster."""
        slot_count, word_count = self._bitmaps.shape
        if not self._table.transaction_items or slots.shape[1] != 2 or slot_count > _MAX_PAIR_MATRIX_SIZE:
            return False
        if len(self._pair_counts) == slot_count:
            return True
        rows, item_slots = self._select_entries(_ALL_ROWS_SLOT)
        row_lengths = np.bincount(rows)
        if len(slots) * word_count < 2 * int(row_lengths @ row_lengths):
            return False
        self._pair_counts = _count_ordered_pairs(item_slots, row_lengths, slot_count)
        return True

    def count_uncovered_rows(self, accepted_antecedents: Sequence[IntArray], antecedents: IntArray) -> IntArray:
        """`accepted_antecedents` cover their rows. They begin with those of the previous call."""
        for items in accepted_antecedents[self._accepted_count :]:
            self._uncovered_rows = self._uncovered_rows & ~self.get_row_bitmap(items)
        self._accepted_count = len(accepted_antecedents)
        class_slots = self._get_slots(np.arange(self._item_offsets[-2], self._item_count))
        class_bitmaps = self._bitmaps[class_slots] & self._uncovered_rows
        counts = [np.bitwise_count(class_bitmaps & self.get_row_bitmap(items)).sum(axis=1) for items in antecedents]
        return np.array(counts, np.int64)
