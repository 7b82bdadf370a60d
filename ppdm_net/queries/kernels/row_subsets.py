"""The rows behind each row-subset index."""

from collections import OrderedDict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import BoolArray, FloatArray, IntArray
from ppdm_net.data.encoding import EncodedTable
from ppdm_net.queries.types import REMOTE_ATTRIBUTE, ROOT_SUBSET, RowSubsetDefinition, RowSubsetDefinitions


class RowSubset(NamedTuple):
    row_indices: IntArray
    weights: FloatArray | None  # None if all are 1.

    @property
    def total_weight(self) -> float:
        return len(self.row_indices) if self.weights is None else float(self.weights.sum())

    def select_rows(self, is_selected: BoolArray, is_missing: BoolArray | None, missing_weight: float) -> RowSubset:
        """Also select the rows in `is_missing`, with their weights multiplied by `missing_weight`."""
        weights = self.weights
        if missing_weight and is_missing is not None:
            is_selected = is_selected | is_missing
            if missing_weight < 1 and is_missing.any():
                factors = np.where(is_missing, missing_weight, 1.0)
                weights = factors if weights is None else factors * weights
        selected = is_selected.nonzero()[0]
        return RowSubset(self.row_indices.take(selected), None if weights is None else weights.take(selected))


class RowSubsetCache:
    """Computes each subset from its nearest cached ancestor, and evicts the least recently used."""

    def __init__(self, table: EncodedTable) -> None:
        self._table = table
        self.definitions: list[RowSubsetDefinition] = []  # Of the subsets from index 1.
        self._cached: OrderedDict[int, RowSubset] = OrderedDict()
        self._remaining_capacity = 12 * table.row_count + 2_000_000  # In row indices.
        # Siblings are requested consecutively, and share these codes.
        self._parent_codes_key: tuple[int, int] | None = None
        self._parent_codes: IntArray = np.zeros(0, np.uint8)

    @cached_property
    def _root(self) -> RowSubset:
        return RowSubset(np.arange(self._table.row_count, dtype=np.int32), None)

    def add_definitions(self, definitions: RowSubsetDefinitions) -> None:
        self.definitions += definitions.to_list()

    def get_subset(self, subset_index: int) -> RowSubset:
        uncached_indices = []
        while subset_index != ROOT_SUBSET and subset_index not in self._cached:
            uncached_indices.append(subset_index)
            subset_index = self.definitions[subset_index - 1].parent_index
        subset = self._root
        if subset_index != ROOT_SUBSET:
            subset = self._cached[subset_index]
            self._cached.move_to_end(subset_index)
        for index in reversed(uncached_indices):
            subset = self._filter_rows(subset, self.definitions[index - 1])
            self._cached[index] = subset
            self._remaining_capacity -= len(subset.row_indices)
            while self._remaining_capacity < 0:
                _, evicted = self._cached.popitem(last=False)
                self._remaining_capacity += len(evicted.row_indices)
        return subset

    def _filter_rows(self, parent: RowSubset, definition: RowSubsetDefinition) -> RowSubset:
        parent_index, attribute_index, min_code, max_code, missing_weight, excluded_codes = definition
        if attribute_index == REMOTE_ATTRIBUTE:
            return parent
        if self._parent_codes_key != (parent_index, attribute_index):
            self._parent_codes_key = (parent_index, attribute_index)
            self._parent_codes = self._table.codes[attribute_index].take(parent.row_indices)
        codes = self._parent_codes
        missing_code = self._table.schema.attributes[attribute_index].cardinality
        if excluded_codes:
            is_selected = definition.get_code_mask(missing_code).take(codes)
        else:
            is_selected = codes == min_code if min_code == max_code else codes <= max_code
            if 0 < min_code < max_code:
                is_selected &= codes >= min_code
        return parent.select_rows(is_selected, codes == missing_code if missing_weight else None, missing_weight)
