"""Typed columns. Series are unnamed until they are exported, because polars reads a name such as `^a$` as a pattern."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from ppdm_net.arrays import BoolArray, FloatArray, IntArray, count_codes, get_min_dtype
from ppdm_net.data.batches import Batches, MemoryBatches
from ppdm_net.data.normalization import normalize_value


class ColumnType(StrEnum):
    NUMBER = "number"
    DATE = "date"
    CATEGORY = "category"
    EMPTY = "empty"  # Every cell could be a missing value, so the column takes the other parties' type.


@dataclass(frozen=True, eq=False)
class BatchedCells:
    """Takes the place of a column's array in a table in batches, so that code which needs the array fails."""

    table_batches: Batches[Any]  # Of tables.
    get_all_counts: Callable[[], list[IntArray]]
    column_index: int

    def get_column_batches(self) -> Batches[Any]:
        column_index = self.column_index
        return self.table_batches.map_batches(lambda batch: batch.all_columns[column_index])


@dataclass(frozen=True)
class NumericColumn:
    """NaN is a missing value. Dates are days since 1970."""

    name: str
    values: FloatArray
    column_type: ColumnType = ColumnType.NUMBER

    def select_rows(self, row_indices: IntArray) -> Self:
        return replace(self, values=self.values.take(row_indices))

    def remove_rows(self) -> Self:
        return replace(self, values=np.zeros(0))

    def get_batches(self) -> Batches[NumericColumn]:
        cells: object = self.values
        return cells.get_column_batches() if isinstance(cells, BatchedCells) else MemoryBatches(self)

    def is_not_null(self) -> BoolArray:
        return ~np.isnan(self.values)


@dataclass(frozen=True)
class CategoricalColumn:
    """`codes` are indices into the sorted `categories`. The code `len(categories)` is a missing value."""

    name: str
    codes: IntArray
    categories: list[str]
    case_sensitive: bool = False
    column_type: ColumnType = ColumnType.CATEGORY

    def select_rows(self, row_indices: IntArray) -> Self:
        return replace(self, codes=self.codes.take(row_indices))

    def remove_rows(self) -> Self:
        return replace(self, codes=np.zeros(0, get_min_dtype(len(self.categories))))

    def count_codes(self) -> IntArray:
        """Return the number of rows of each category, followed by that of missing values."""
        return self._code_counts

    @cached_property
    def _code_counts(self) -> IntArray:
        cells: object = self.codes
        if isinstance(cells, BatchedCells):
            return cells.get_all_counts()[cells.column_index]
        return count_codes(self.codes, len(self.categories) + 1)

    def map_codes(self, categories: Sequence[str]) -> IntArray:
        """Return the code that each of this column's categories has among `categories`."""
        return replace(self, codes=np.arange(len(self.categories))).set_categories(categories).codes

    def is_not_null(self) -> BoolArray:
        return self.codes < len(self.categories)

    def set_categories(self, categories: Sequence[str]) -> Self:
        """Return the same cells under `categories`. A cell whose category is not among them becomes missing."""
        categories = list(categories)
        if categories == self.categories:
            return self
        missing_code = len(categories)
        codes_by_key = {normalize_value(value, self.case_sensitive): code for code, value in enumerate(categories)}
        keys = (normalize_value(value, self.case_sensitive) for value in self.categories)
        lookup = np.array([*(codes_by_key.get(key, missing_code) for key in keys), missing_code])
        return replace(self, codes=lookup.astype(get_min_dtype(missing_code)).take(self.codes), categories=categories)

    def get_used_categories(self) -> list[str]:
        return list(itertools.compress(self.categories, self.count_codes().tolist()))

    def remove_unused_categories(self) -> Self:
        return self.set_categories(self.get_used_categories())

    def to_strings(self) -> pl.Series:
        return pl.Series([*self.categories, None], dtype=pl.String).gather(self.codes)


def create_empty_column(name: str, row_count: int, case_sensitive: bool = False) -> CategoricalColumn:
    return CategoricalColumn(name, np.zeros(row_count, np.uint8), [], case_sensitive, ColumnType.EMPTY)


type Column = NumericColumn | CategoricalColumn
