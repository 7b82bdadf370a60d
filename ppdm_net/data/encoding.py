"""Columns as small integer codes, which is all that a learner at the server sees."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ppdm_net.arrays import BoolArray, FloatArray, IntArray, get_min_dtype
from ppdm_net.data.batches import Batches
from ppdm_net.data.binning import compute_local_edges
from ppdm_net.data.column import CategoricalColumn, NumericColumn
from ppdm_net.data.order_statistics import sort_numeric_columns
from ppdm_net.data.table import Table
from ppdm_net.serialization import Message

_MIN_CUT_DISTANCE = 1e-5  # J48 never cuts between values that are closer.
_MAX_EDGES_FOR_LINEAR_SCAN = 64
_SCAN_BATCH_SIZE = 1 << 15

type Permuter = Callable[[int], IntArray]  # Returns a permutation of the given length.


class Attribute(Message, frozen=True):
    """What the server may know of a column. Its codes are below `cardinality`, which itself codes a missing value."""

    cardinality: int
    is_ordered: bool = False
    is_exact: bool = False  # Each code is one value and not a bin.
    next_splittable_codes: IntArray | None = None  # For each code, the first that a cut may separate from it.


class EncodedSchema(Message, frozen=True):
    """The index `len(attributes)` stands for the target."""

    attributes: list[Attribute]
    class_count: int  # 0 without a target.

    def get_cardinalities(self) -> IntArray:
        return np.array([attribute.cardinality for attribute in self.attributes], np.int64)

    def get_ordered_flags(self) -> BoolArray:
        return np.array([attribute.is_ordered for attribute in self.attributes], np.bool)

    def get_item_offsets(self) -> IntArray:
        """Return the first item of each attribute and of the target, then the item count. An item is one code."""
        return np.cumsum([0, *self.get_cardinalities(), self.class_count])


@dataclass(frozen=True)
class EncodedTable:
    """For transactions, each item is an attribute of cardinality 1, and `transaction_items` replaces `codes`."""

    schema: EncodedSchema
    row_count: int
    codes: list[IntArray]
    label_codes: IntArray | None = None
    transaction_items: tuple[IntArray, IntArray] | None = None  # Row indices and items.

    @property
    def labels(self) -> IntArray:
        assert self.label_codes is not None
        return self.label_codes

    def get_codes(self, attribute_index: int) -> IntArray:
        return self.codes[attribute_index] if attribute_index < len(self.codes) else self.labels


@dataclass(frozen=True)
class BinEncoder:
    """Code k covers the values in (`upper_edges[k - 1]`, `upper_edges[k]`]."""

    column: NumericColumn
    upper_edges: FloatArray
    is_exact: bool

    def get_attribute(self) -> Attribute:
        edges = self.upper_edges
        if not self.is_exact:
            return Attribute(len(edges), is_ordered=True)
        next_codes = np.searchsorted(edges, edges + _MIN_CUT_DISTANCE, "right")
        has_close_values = not np.array_equal(next_codes, np.arange(1, len(edges) + 1))
        return Attribute(len(edges), True, True, next_codes if has_close_values else None)

    def create_encoding_function(self) -> Callable[[Any], IntArray]:
        return partial(_assign_bins, self.upper_edges)

    def encode(self) -> IntArray:
        return _assign_bins(self.upper_edges, self.column)


def _assign_bins(upper_edges: FloatArray, column: NumericColumn) -> IntArray:
    values = column.values
    edge_count = len(upper_edges)
    if edge_count > _MAX_EDGES_FOR_LINEAR_SCAN:
        return np.searchsorted(upper_edges, values).astype(get_min_dtype(edge_count))  # NaN sorts last.
    codes = np.full(len(values), edge_count, np.uint8)
    for start in range(0, len(codes), _SCAN_BATCH_SIZE):  # A scan within the cache beats a binary search.
        batch_values = values[start : start + _SCAN_BATCH_SIZE]
        batch_codes = codes[start : start + _SCAN_BATCH_SIZE]
        for edge in upper_edges:
            batch_codes -= (batch_values <= edge).view(np.uint8)
    return codes


@dataclass(frozen=True)
class CategoryEncoder:
    """Code k stands for the category at `permutation[k]`. Under a secret permutation, codes are opaque symbols."""

    column: CategoricalColumn
    permutation: IntArray

    def get_attribute(self) -> Attribute:
        return Attribute(len(self.permutation))

    def create_encoding_function(self) -> Callable[[Any], IntArray]:
        cardinality = len(self.permutation)
        lookup = np.append(np.argsort(self.permutation), cardinality).astype(get_min_dtype(cardinality))
        return lambda column: lookup.take(column.codes)

    def get_category(self, code: int) -> str:
        return self.column.categories[int(self.permutation[code])]


@dataclass(frozen=True)
class TableEncoder:
    """A table and the meaning of its codes. Only parties have one."""

    table: Table
    column_encoders: list[BinEncoder | CategoryEncoder]

    @classmethod
    def from_edges(cls, table: Table, edges: Sequence[FloatArray], is_exact: bool, permute: Permuter) -> Self:
        """`edges` has the upper bin edges of each numeric column."""
        remaining_edges = iter(edges)
        columns = [table.transactions.items] if table.transactions else table.columns
        return cls(
            table,
            [
                BinEncoder(column, next(remaining_edges), is_exact)
                if isinstance(column, NumericColumn)
                else CategoryEncoder(column, permute(len(column.categories)))
                for column in columns
            ],
        )

    @classmethod
    def from_table(cls, table: Table, bin_count: int | None, min_count: int = 1, permute: Permuter = np.arange) -> Self:
        """Bin by the table's own values. With `bin_count` None, numeric columns get no codes."""
        edges: list[FloatArray] = [np.zeros(0)] * len(table.numeric_columns)
        if edges and bin_count is not None:
            edges = compute_local_edges(sort_numeric_columns(table), bin_count, min_count)
        return cls.from_edges(table, edges, bin_count == 0 and min_count == 1, permute)

    @cached_property
    def schema(self) -> EncodedSchema:
        if self.table.transactions:
            return EncodedSchema([Attribute(1)] * len(self.table.transactions.items.categories), 0)
        return EncodedSchema([encoder.get_attribute() for encoder in self.column_encoders], len(self.table.class_names))

    def encode_batches(self) -> Batches[EncodedTable]:
        schema = self.schema
        functions = [encoder.create_encoding_function() for encoder in self.column_encoders]

        def encode_table(table: Table) -> EncodedTable:
            if table.transactions:
                items = functions[0](table.transactions.items)
                return EncodedTable(schema, table.row_count, [], None, (table.transactions.row_indices, items))
            codes = list(map(operator.call, functions, table.columns, strict=True))
            return EncodedTable(schema, table.row_count, codes, table.target.codes if table.target else None)

        return self.table.get_batches().map_batches(encode_table)
