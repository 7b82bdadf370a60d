"""The queries that differential privacy can answer: each bounds what one added or removed record can change.

A sensitivity may depend only on the query's own fields, which are public. `rho` is the query's cost in zCDP.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple, override

import numpy as np

from ppdm_net.arrays import CountArray, FloatArray, IntArray, compute_contingency_table, count_codes
from ppdm_net.data.batches import Batches
from ppdm_net.data.column import CategoricalColumn, ColumnType, NumericColumn
from ppdm_net.data.encoding import EncodedSchema, TableEncoder
from ppdm_net.data.table import Table
from ppdm_net.queries.local import LocalOracle
from ppdm_net.queries.types import Query, RowSubsetDefinition


@dataclass(frozen=True)
class LocalData:
    """One party's rows, or a batch of them. Only a query's kernel reads them."""

    table: Table
    edges: Sequence[FloatArray] = ()  # Of each numeric column.
    subset_definitions: list[RowSubsetDefinition] = field(default_factory=list)  # Shared with the batches.
    cache: dict[object, FloatArray] = field(default_factory=dict)  # For values by row that several queries need.

    @cached_property
    def oracle(self) -> LocalOracle:
        return LocalOracle(TableEncoder.from_edges(self.table, self.edges, False, np.arange), self.subset_definitions)

    @cached_property
    def _batches(self) -> Batches[LocalData]:
        create_data = partial(LocalData, edges=self.edges, subset_definitions=self.subset_definitions)
        return self.table.get_batches().map_batches(create_data)

    def sum_values(self, query: BoundedSum | BoundedArgmax) -> IntArray:
        """Only the total is rounded, so a sensitivity does not depend on the number of batches."""
        if isinstance(query, BoundedSum):
            self.subset_definitions.extend(query.get_new_subsets())
        total = self._batches.sum_results(query.compute_values)
        return round_to_integers(total.astype(np.float64)) if total.dtype.kind == "f" else total.astype(np.int64)


def round_to_integers(values: FloatArray) -> IntArray:
    integers: IntArray = np.rint(values).astype(np.int64)
    return integers


class NoisyValues(NamedTuple):
    values: FloatArray
    deviation: float  # Of the noise in each.


def get_deviation(sensitivity: float, rho: float) -> float:
    """Each of the two draws has the variance sensitivity**2 / (2 * rho) (Bun and Steinke, 2016, Proposition 1.6)."""
    return sensitivity / math.sqrt(rho)


class BoundedSum(Query[NoisyValues], frozen=True):
    """A sum over rows, which gets Gaussian noise."""

    rho: float

    def get_sensitivity(self) -> float:
        """In the L2 norm."""
        raise NotImplementedError

    def get_new_subsets(self) -> list[RowSubsetDefinition]:
        return []

    def compute_values(self, data: LocalData) -> CountArray:
        raise NotImplementedError


class BoundedArgmax(Query[IntArray], frozen=True):
    """For each segment of scores, the offset of the largest after Laplace noise. A record affects one segment."""

    rho: float
    segment_starts: IntArray
    max_score: int

    def get_sensitivity(self) -> int:
        """Bounds a record's largest change of a score minus its smallest, where 0 counts as a change too."""
        raise NotImplementedError

    def compute_values(self, data: LocalData) -> IntArray:
        raise NotImplementedError


class FrequentCategoryQuery(Query[list[list[str]]], frozen=True):
    """For each of `all_columns` at `column_indices`, the categories whose noisy count is high at some party."""

    rho: float
    delta: float
    column_indices: Sequence[int]
    max_category_count: int  # Of one record, over all those columns.
    min_count: int

    def count_categories(self, data: LocalData) -> dict[tuple[int, str], int]:
        columns = data.table.all_columns
        return {
            (position, category): count
            for position, index in enumerate(self.column_indices)
            if isinstance(column := columns[index], CategoricalColumn)
            for category, count in zip(column.categories, column.count_codes().tolist(), strict=False)
            if count
        }


class RowCountQuery(BoundedSum, frozen=True):
    @override
    def get_sensitivity(self) -> float:
        return 1

    @override
    def compute_values(self, data: LocalData) -> IntArray:
        return np.array([data.table.row_count])


def count_intervals(values: FloatArray, bounds: FloatArray) -> IntArray:
    """Return the number of values in (`bounds[i]`, `bounds[i + 1]`]."""
    return np.diff(np.sort(values).searchsorted(bounds, "right"))


class BasketLengthQuery(BoundedSum, frozen=True):
    """The histogram of the transactions' numbers of items."""

    bounds: FloatArray

    @override
    def get_sensitivity(self) -> float:
        return 1

    @override
    def compute_values(self, data: LocalData) -> IntArray:
        assert data.table.transactions is not None
        return count_intervals(np.bincount(data.table.transactions.row_indices).astype(np.float64), self.bounds)


class IntervalCountQuery(BoundedSum, frozen=True):
    """The concatenated histograms of (column index, type, bounds). A column of another type has only zeros."""

    histograms: Sequence[tuple[int, ColumnType, FloatArray]]

    @override
    def get_sensitivity(self) -> float:
        return math.sqrt(len({index for index, _, _ in self.histograms}))

    @override
    def compute_values(self, data: LocalData) -> IntArray:
        counts = []
        for index, column_type, bounds in self.histograms:
            column = data.table.columns[index]
            values = (
                column.values
                if isinstance(column, NumericColumn) and column.column_type is column_type
                else np.zeros(0)
            )
            counts.append(count_intervals(values, bounds))
        return np.concatenate(counts)


class CodeCountQuery(BoundedSum, frozen=True):
    """Class by cell: the class counts, then each attribute's codes with the missing one last."""

    schema: EncodedSchema

    @override
    def get_sensitivity(self) -> float:
        return math.sqrt(1 + len(self.schema.attributes))

    @override
    def compute_values(self, data: LocalData) -> IntArray:
        table = data.oracle.table
        labels = data.table.ensure_target().labels.codes
        class_count = max(1, self.schema.class_count)
        counts = [
            compute_contingency_table(labels, codes, (class_count, attribute.cardinality + 1))
            for codes, attribute in zip(table.codes, self.schema.attributes, strict=True)
        ]
        return np.hstack([count_codes(labels, class_count)[:, None], *counts]).astype(np.int64)

    def split_counts(self, counts: FloatArray) -> tuple[FloatArray, list[FloatArray]]:
        """Return the class counts, estimated from all attributes' totals, and each attribute's counts."""
        sizes = np.append(1, self.schema.get_cardinalities() + 1)
        parts = np.split(counts, np.cumsum(sizes)[:-1], axis=1)
        return np.average([part.sum(axis=1) for part in parts], axis=0, weights=1 / sizes), parts[1:]
