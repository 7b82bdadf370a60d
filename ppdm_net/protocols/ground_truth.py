"""The values that roles add to their own transcripts, so that the audit can score its attacks. None is ever sent."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from ppdm_net.arrays import CountArray, FloatArray, IntArray, find_segment_starts
from ppdm_net.config.schema import DEFAULT_MIN_COUNT
from ppdm_net.data.column import CategoricalColumn, Column, NumericColumn
from ppdm_net.data.table import Table, Transactions
from ppdm_net.queries.types import ContingencyTableQuery, SparseContingencyTables
from ppdm_net.serialization import Message


class GroundTruthTable(Message, frozen=True):
    """A party's training rows, in the order in which the server could know them."""

    names: list[str]
    cells: list[CountArray]  # Numbers or codes. The target comes last.
    categories: list[list[str] | None]
    has_target: bool
    row_count: int
    item_row_indices: IntArray | None  # For transactions, whose items are the only column.

    @classmethod
    def from_table(cls, table: Table) -> Self:
        columns = table.all_columns
        return cls(
            [column.name for column in columns],
            [column.values if isinstance(column, NumericColumn) else column.codes for column in columns],
            [None if isinstance(column, NumericColumn) else column.categories for column in columns],
            table.target is not None,
            table.row_count,
            table.transactions.row_indices if table.transactions else None,
        )

    def to_table(self) -> Table:
        columns: list[Column] = [
            NumericColumn(name, cells.astype(float))
            if categories is None
            else CategoricalColumn(name, cells.astype(int), categories, case_sensitive=True)
            for name, cells, categories in zip(self.names, self.cells, self.categories, strict=True)
        ]
        last_column = columns.pop() if self.has_target or self.item_row_indices is not None else None
        assert not isinstance(last_column, NumericColumn)
        if last_column and self.item_row_indices is not None:
            return Table(
                "The recorded table", self.row_count, [], transactions=Transactions(self.item_row_indices, last_column)
            )
        return Table("The recorded table", self.row_count, columns, last_column)


class InputTable(GroundTruthTable, frozen=True):
    """A party's rows before any suppression."""


class ReceivedModel(Message, frozen=True):
    """A split's or the final model, as a party decoded it from the server's messages."""

    serialized_model: bytes
    training_rows: IntArray | None


class SmallCounts(Message, frozen=True):
    """How many counts that the server saw were positive, exactly one, and below `DEFAULT_MIN_COUNT`."""

    positive_count: int
    singleton_count: int
    small_count: int

    @classmethod
    def from_arrays(cls, arrays: Iterable[CountArray]) -> Self:
        counts = np.concatenate([np.zeros(0), *(array[array > 0] for array in arrays)])
        return cls(len(counts), int((counts == 1).sum()), int((counts < DEFAULT_MIN_COUNT).sum()))


class NodeClassCounts(Message, frozen=True):
    """The class counts of the row subsets that one query showed the server."""

    new_parent_indices: IntArray
    subset_indices: IntArray
    counts: FloatArray  # Subset by class.
    attribute_indices: list[list[int]]  # For each subset, those whose table the server saw.

    @classmethod
    def from_tables(cls, query: ContingencyTableQuery, chunks: list[SparseContingencyTables]) -> Self:
        class_count = max((len(chunk.weights) for chunk in chunks), default=0)
        table_counts = np.zeros((len(query.subset_indices), class_count))
        for chunk in chunks:
            np.add.at(table_counts, chunk.table_indices, chunk.weights.T)
        starts = find_segment_starts(query.subset_indices)
        seen_attributes = np.where(table_counts.any(axis=1), query.attribute_indices, -1)
        return cls(
            query.new_subsets.parent_indices,
            query.subset_indices[starts],
            np.maximum.reduceat(table_counts, starts),
            [indices[indices >= 0].tolist() for indices in np.split(seen_attributes, starts[1:])],
        )
