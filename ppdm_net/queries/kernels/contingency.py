"""Contingency tables of row subsets, by histogram for small attributes and by sorting for large ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from ppdm_net.arrays import (
    FloatArray,
    IntArray,
    compute_contingency_table,
    find_segment_starts,
    get_min_dtype,
    get_segment_ids,
    get_segment_offsets,
    split_by_cost,
    sum_segments,
)
from ppdm_net.data.encoding import EncodedTable
from ppdm_net.queries.kernels.row_subsets import RowSubsetCache
from ppdm_net.queries.types import ContingencyTableQuery, SparseContingencyTables

_MAX_HISTOGRAM_CARDINALITY = 256
_MAX_HISTOGRAM_CELLS = 1 << 21  # For one batch of subsets.
_GATHER_BATCH_SIZE = 1 << 17  # Cells gathered at a time, so that they stay in the CPU cache.
_NOT_REQUESTED = -1


class ContingencyTableBuilder:
    """One histogram holds all small attributes of a subset. It has a slot for each of their codes, and for missing."""

    def __init__(self, table: EncodedTable) -> None:
        self.row_subsets = RowSubsetCache(table)
        self._table = table
        self._class_count = table.schema.class_count
        self._cardinalities = table.schema.get_cardinalities()
        self._is_small = self._cardinalities <= _MAX_HISTOGRAM_CARDINALITY
        self._small_attribute_ranks = np.cumsum(self._is_small) - 1
        slot_counts = np.where(self._is_small, self._cardinalities + 1, 0)
        self._slot_count = int(slot_counts.sum())
        self._first_slots = np.cumsum(slot_counts) - slot_counts
        self._slot_attributes = np.repeat(np.arange(len(slot_counts)), slot_counts)
        self._slot_codes = np.arange(self._slot_count) - self._first_slots[self._slot_attributes]
        self._is_value_slot = self._slot_codes < self._cardinalities[self._slot_attributes]
        self._histogram_cells = self._compute_histogram_cells()

    def _compute_histogram_cells(self) -> IntArray:
        """Row by small attribute: the histogram cell, class * slot count + slot, to which the row adds."""
        table = self._table
        dtype = get_min_dtype(self._slot_count * self._class_count)
        small_attributes = np.flatnonzero(self._is_small)
        first_slots = self._first_slots[small_attributes].astype(dtype)
        cells = np.empty((table.row_count, len(small_attributes)), dtype)
        if not cells.size or table.label_codes is None:  # A vertical party without the target needs only subsets.
            return cells
        batch_size = max(256, _GATHER_BATCH_SIZE // len(small_attributes))
        for start in range(0, table.row_count, batch_size):
            batch = slice(start, start + batch_size)
            cells[batch] = np.array([table.codes[index][batch] for index in small_attributes]).T
            cells[batch] += first_slots
            cells[batch] += table.labels[batch, None].astype(dtype) * dtype.type(self._slot_count)
        return cells

    def compute_tables(self, query: ContingencyTableQuery) -> list[SparseContingencyTables]:
        self.row_subsets.add_definitions(query.new_subsets)
        chunks = []
        for table_indices, histograms in self.compute_histograms(query):
            chunks.append(self._sparsify_histograms(query, table_indices, histograms))
        return [*chunks, *self.compute_large_tables(query)]

    def compute_histograms(self, query: ContingencyTableQuery) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield the indices of a batch of small tables, and their subsets' histograms as class by subset by slot."""
        small_indices = np.flatnonzero(self._is_small[query.attribute_indices])
        boundaries = np.append(find_segment_starts(query.subset_indices[small_indices]), len(small_indices))
        histogram_size = self._slot_count * self._class_count
        for batch in split_by_cost(np.full(len(boundaries) - 1, histogram_size), _MAX_HISTOGRAM_CELLS):
            histograms = np.zeros((batch.stop - batch.start, histogram_size))
            starts = boundaries[batch].tolist()
            ends = boundaries[batch.start + 1 : batch.stop + 1].tolist()
            for histogram, start, end in zip(histograms, starts, ends, strict=True):
                first_index = small_indices[start]
                only_attribute = int(query.attribute_indices[first_index]) if end - start == 1 else None
                self._fill_histogram(histogram, int(query.subset_indices[first_index]), only_attribute)
            by_class = histograms.reshape(len(histograms), self._class_count, self._slot_count).transpose(1, 0, 2)
            yield small_indices[starts[0] : ends[-1]], by_class

    def _fill_histogram(self, histogram: FloatArray, subset_index: int, only_attribute: int | None) -> None:
        row_indices, weights = self.row_subsets.get_subset(subset_index)
        all_cells = self._histogram_cells
        width = all_cells.shape[1] if only_attribute is None else 1
        batch_size = max(_GATHER_BATCH_SIZE, len(histogram)) // width + 1
        for start in range(0, len(row_indices), batch_size):
            batch_rows = row_indices[start : start + batch_size]
            if only_attribute is None:
                cells = all_cells.take(batch_rows, axis=0).ravel()
            else:
                cells = all_cells[batch_rows, self._small_attribute_ranks[only_attribute]]
            batch_weights = None if weights is None else weights[start : start + batch_size].repeat(width)
            histogram += np.bincount(cells, batch_weights, len(histogram))

    def _sparsify_histograms(
        self, query: ContingencyTableQuery, table_indices: IntArray, histograms: FloatArray
    ) -> SparseContingencyTables:
        subset_starts = find_segment_starts(query.subset_indices[table_indices])
        subset_ranks = get_segment_ids(subset_starts, len(table_indices))
        tables_by_attribute = np.full((len(subset_starts), len(self._is_small)), _NOT_REQUESTED, np.int32)
        tables_by_attribute[subset_ranks, query.attribute_indices[table_indices]] = table_indices
        tables_by_slot = tables_by_attribute.take(self._slot_attributes, axis=1)
        weights = histograms.reshape(self._class_count, -1)
        is_requested = (tables_by_slot != _NOT_REQUESTED) & self._is_value_slot
        cells = np.flatnonzero(is_requested.ravel() & (weights.sum(axis=0) > 0))
        codes = self._slot_codes[cells % self._slot_count]
        return SparseContingencyTables(tables_by_slot.take(cells), codes, weights.take(cells, axis=1))

    def compute_large_tables(self, query: ContingencyTableQuery) -> Iterator[SparseContingencyTables]:
        is_large = ~self._is_small[query.attribute_indices]
        for attribute_index in np.unique(query.attribute_indices[is_large]).tolist():
            table_indices = np.flatnonzero(query.attribute_indices == attribute_index)
            tables = self._compute_by_sorting(query.subset_indices[table_indices], attribute_index)
            yield tables.renumber_tables(table_indices)

    def _compute_by_sorting(self, subset_indices: IntArray, attribute_index: int) -> SparseContingencyTables:
        subsets = [self.row_subsets.get_subset(index) for index in subset_indices.tolist()]
        row_indices = np.concatenate([subset.row_indices for subset in subsets])
        cardinality = int(self._cardinalities[attribute_index])
        table_indices = np.repeat(np.arange(len(subsets)), [len(subset.row_indices) for subset in subsets])
        keys: IntArray = table_indices * (cardinality + 1) + self._table.codes[attribute_index].take(row_indices)
        labels = self._table.labels.take(row_indices)
        weights = None
        if any(subset.weights is not None for subset in subsets):
            order = np.argsort(keys)
            weight_chunks = [np.ones(len(rows)) if weights is None else weights for rows, weights in subsets]
            weights = np.concatenate(weight_chunks)[order]
            keys = keys[order]
            labels = labels[order]
        else:  # Sorting packed (key, label) pairs is faster than argsort.
            label_bits = (self._class_count - 1).bit_length()
            packed = np.sort((keys << label_bits) | labels)
            keys = packed >> label_bits
            labels = packed & ((1 << label_bits) - 1)
        starts = find_segment_starts(keys)
        shape = (self._class_count, len(starts))
        class_weights = compute_contingency_table(labels, get_segment_ids(starts, len(keys)), shape, weights)
        cell_tables, codes = np.divmod(keys[starts], cardinality + 1)
        tables = SparseContingencyTables(cell_tables, codes, class_weights.astype(np.float64))
        return tables.select_cells(codes < cardinality)

    def compute_dense_tables(self, query: ContingencyTableQuery) -> FloatArray:
        """Return class by cell weights, with every code of every table in order, as secure aggregation needs."""
        self.row_subsets.add_definitions(query.new_subsets)
        cardinalities = self._cardinalities[query.attribute_indices]
        offsets = np.cumsum(cardinalities) - cardinalities
        dense = np.zeros((self._class_count, int(cardinalities.sum())))
        for table_indices, histograms in self.compute_histograms(query):
            subset_starts = find_segment_starts(query.subset_indices[table_indices])
            subset_ranks = get_segment_ids(subset_starts, len(table_indices))
            first_slots = subset_ranks * self._slot_count + self._first_slots[query.attribute_indices[table_indices]]
            sizes = cardinalities[table_indices]
            codes = get_segment_offsets(sizes)
            slots = np.repeat(first_slots, sizes) + codes
            dense[:, np.repeat(offsets[table_indices], sizes) + codes] = histograms.reshape(self._class_count, -1)[
                :, slots
            ]
        for tables in self.compute_large_tables(query):
            dense[:, offsets[tables.table_indices] + tables.codes] = tables.weights
        return dense


def merge_sparse_tables(chunks: Sequence[SparseContingencyTables]) -> list[SparseContingencyTables]:
    """Add the cells that have the same table and code. Return at most one chunk."""
    if not chunks:
        return []
    table_indices = np.concatenate([chunk.table_indices for chunk in chunks]).astype(np.int64)
    keys = table_indices << 32 | np.concatenate([chunk.codes for chunk in chunks])
    order = np.argsort(keys, kind="stable")
    starts = find_segment_starts(keys[order])
    weights = sum_segments(np.hstack([chunk.weights for chunk in chunks]).take(order, axis=1), starts)
    cell_tables, codes = np.divmod(keys[order[starts]], 1 << 32)
    return [SparseContingencyTables(cell_tables, codes, weights)]
