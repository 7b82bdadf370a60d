"""A table of typed columns, in memory or in batches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from ppdm_net.arrays import BoolArray, IntArray, add_elementwise
from ppdm_net.config.problems import Problem
from ppdm_net.data.batches import Batches, IndexedTransform, MemoryBatches
from ppdm_net.data.column import BatchedCells, CategoricalColumn, Column, NumericColumn
from ppdm_net.data.normalization import normalize_header


@dataclass(frozen=True)
class Transactions:
    """One (row, item) pair for each item of each transaction, sorted by row."""

    row_indices: IntArray
    items: CategoricalColumn

    def select_rows(self, sorted_row_indices: IntArray) -> Transactions:
        pair_indices = np.flatnonzero(np.isin(self.row_indices, sorted_row_indices))
        new_row_indices = np.searchsorted(sorted_row_indices, self.row_indices[pair_indices])
        return Transactions(new_row_indices, self.items.select_rows(pair_indices))


@dataclass(frozen=True)
class Table:
    """With `batches`, the columns have no cells. Such a table is changed by `map_rows` and `filter_rows`."""

    source: str  # Names the table in error messages.
    row_count: int
    columns: list[Column]  # The features.
    target: CategoricalColumn | None = None
    transactions: Transactions | None = None  # A basket file has these and no columns.
    raw_ids: dict[str, pl.Series] = field(default_factory=dict)  # By column, as typed, for output.
    normalized_ids: pl.Series | None = None  # For matching.
    header: list[str] = field(default_factory=list)  # Includes the columns that were not read.
    unlabelled_row_count: int = 0  # Rows that were dropped because their target is missing.
    incomplete_row_count: int = 0  # Rows that were dropped because the task needs every feature.
    cohort_exclusion_counts: tuple[int, ...] = ()  # The rows that each condition of `where` excludes on its own.
    # Until the sites have compared their schemas, a column with an error is left out, or is `EMPTY`.
    problems: tuple[Problem, ...] = ()
    fold_indices: IntArray | None = None  # Of a horizontal party's rows.
    batches: Batches[Table] | None = None

    @staticmethod
    def from_batches(batches: Batches[Table]) -> Table:
        if isinstance(batches, MemoryBatches):
            table: Table = batches.get_only_batch()
            return table
        schema, row_count = batches.reduce_results(
            lambda batch: (batch.remove_rows(), batch.row_count), lambda first, second: (first[0], first[1] + second[1])
        )
        return schema.attach_batches(batches, row_count)

    def attach_batches(self, batches: Batches[Table], row_count: int) -> Self:
        get_counts = cache(lambda: batches.reduce_results(_count_all_codes, add_elementwise))
        columns: list[Column] = []
        for index, column in enumerate(self.all_columns):
            cells: Any = BatchedCells(batches, get_counts, index)
            is_numeric = isinstance(column, NumericColumn)
            columns.append(replace(column, **{"values" if is_numeric else "codes": cells}))
        return replace(self.replace_all_columns(columns), batches=batches, row_count=row_count)

    def get_batches(self) -> Batches[Table]:
        return self.batches or MemoryBatches[Table](self)

    def sum_batches[Result](self, kernel: Callable[[Table], Result]) -> Result:
        return self.get_batches().sum_results(kernel)

    def map_rows_with_index(self, transform: IndexedTransform[Table, Table]) -> Table:
        """`transform` gets each batch with its index. It must keep the rows, and also accept a table without any."""
        if not self.batches:
            return transform(0, self)
        return transform(0, self.remove_rows()).attach_batches(self.batches.map_with_index(transform), self.row_count)

    def map_rows(self, transform: Callable[[Table], Table]) -> Table:
        return self.map_rows_with_index(lambda index, batch: transform(batch))

    def filter_rows(self, predicate: Callable[[Table], BoolArray]) -> Self:
        if not self.batches:
            is_selected = predicate(self)
            return self if is_selected.all() else self.select_rows(np.flatnonzero(is_selected))
        row_count = self.sum_batches(lambda batch: int(np.count_nonzero(predicate(batch))))
        if row_count == self.row_count:
            return self
        return self.attach_batches(self.batches.map_batches(lambda batch: batch.filter_rows(predicate)), row_count)

    def persist_rows(self) -> Self:
        return self.attach_batches(self.batches.persist_batches(), self.row_count) if self.batches else self

    def get_fold_indices(self) -> IntArray:
        assert self.fold_indices is not None and not self.batches
        return self.fold_indices

    def select_fold(self, fold_index: int) -> Self:
        return self.filter_rows(lambda batch: batch.get_fold_indices() == fold_index)

    def exclude_fold(self, fold_index: int) -> Self:
        return self.filter_rows(lambda batch: batch.get_fold_indices() != fold_index)

    @property
    def labels(self) -> CategoricalColumn:
        assert self.target is not None
        return self.target

    @property
    def class_names(self) -> list[str]:
        return self.target.categories if self.target else []

    @property
    def id_keys(self) -> pl.Series:
        assert self.normalized_ids is not None
        return self.normalized_ids

    @property
    def numeric_columns(self) -> list[NumericColumn]:
        return [column for column in self.columns if isinstance(column, NumericColumn)]

    @property
    def all_columns(self) -> list[Column]:
        """The features, followed by the target or the transactions' items."""
        last_column = self.transactions.items if self.transactions else self.target
        return [*self.columns, last_column] if last_column else list(self.columns)

    @cached_property
    def columns_by_key(self) -> dict[str, Column]:
        return {normalize_header(column.name): column for column in self.columns}

    def add_problems(self, problems: Iterable[Problem]) -> Self:
        return replace(self, problems=(*self.problems, *problems))

    def get_column(self, name: str) -> Column:
        return self.columns_by_key[normalize_header(name)]

    def replace_all_columns(self, all_columns: list[Column]) -> Self:
        """Return a copy whose `all_columns` are the given ones."""
        if not (self.transactions or self.target):
            return replace(self, columns=all_columns)
        *features, last_column = all_columns
        assert isinstance(last_column, CategoricalColumn)
        if self.transactions:
            return replace(self, transactions=Transactions(self.transactions.row_indices, last_column))
        return replace(self, columns=features, target=last_column)

    def select_rows(self, row_indices: IntArray) -> Self:
        """For a table of transactions, `row_indices` must ascend."""
        return replace(
            self,
            row_count=len(row_indices),
            columns=[column.select_rows(row_indices) for column in self.columns],
            target=self.target and self.target.select_rows(row_indices),
            transactions=self.transactions and self.transactions.select_rows(row_indices),
            raw_ids={name: ids.gather(row_indices) for name, ids in self.raw_ids.items()},
            normalized_ids=None if self.normalized_ids is None else self.normalized_ids.gather(row_indices),
            fold_indices=None if self.fold_indices is None else self.fold_indices.take(row_indices),
        )

    def remove_rows(self) -> Self:
        table = self.replace_all_columns([column.remove_rows() for column in self.all_columns])
        no_rows = np.zeros(0, np.int64)
        transactions = table.transactions and replace(table.transactions, row_indices=no_rows)
        return replace(table, transactions=transactions, batches=None).select_rows(no_rows)

    def select_columns(self, names: Iterable[str]) -> Table:
        """Keep the features with these names, and the target."""
        selected_names = frozenset(names)
        if all(column.name in selected_names for column in self.columns):
            return self
        return self.map_rows(
            lambda batch: replace(batch, columns=[column for column in batch.columns if column.name in selected_names])
        )

    def merge_classes(self) -> Table:
        """Return the table with one class for all rows, whether or not it has a target."""
        return self.map_rows(
            lambda batch: replace(batch, target=CategoricalColumn("", np.zeros(batch.row_count, np.uint8), [""]))
        )

    def ensure_target(self) -> Table:
        return self if self.target else self.merge_classes()

    def set_categories(self, categories_by_name: Mapping[str, Sequence[str]]) -> Table:
        def convert_batch(batch: Table) -> Table:
            return batch.replace_all_columns(
                [
                    column.set_categories(categories_by_name.get(column.name, column.categories))
                    if isinstance(column, CategoricalColumn)
                    else column
                    for column in batch.all_columns
                ]
            )

        return self.map_rows(convert_batch)

    def remove_unused_categories(self) -> Table:
        columns = (column for column in self.all_columns if isinstance(column, CategoricalColumn))
        return self.set_categories({column.name: column.get_used_categories() for column in columns})


def _count_all_codes(table: Table) -> list[IntArray]:
    return [
        column.count_codes() if isinstance(column, CategoricalColumn) else np.zeros(0, np.int64)
        for column in table.all_columns
    ]
