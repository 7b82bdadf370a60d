"""The query types and their results. A query is a message, so that the server can forward it to the parties."""

from collections.abc import Awaitable, Generator, Sequence
from typing import NamedTuple, Self, cast, override

import numpy as np

from ppdm_net.arrays import BoolArray, CountArray, FloatArray, IntArray
from ppdm_net.data.table import Table
from ppdm_net.serialization import Message
lazy from ppdm_net.queries.oracle import QueryOracle

TOLERANCE = 1e-6  # Weights, gains and probabilities that differ by less are equal, as in J48.
ROOT_SUBSET = 0  # The index of the row subset that contains every row.
REMOTE_ATTRIBUTE = -1  # As an attribute index: a column of another party.
PADDING_ITEM = -1  # Fills an itemset to the width of its array. Every row contains it.


class Query[Result](Message, frozen=True):
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[Result]:
        """Call the method of `oracle` that answers this type of query."""
        raise NotImplementedError


type QueryGenerator[Result] = Generator[Query[object], object, Result]


def issue_query[Result](query: Query[Result]) -> QueryGenerator[Result]:
    """Use as `result = yield from issue_query(query)`, which gives `result` the query's result type."""
    return cast("Result", (yield query))


class ClassCountQuery(Query[IntArray], frozen=True):
    """The number of rows of each class. Without a target, an array with only the number of rows."""

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[IntArray]:
        return oracle.count_classes(self)


class CategoryCounts(Message, frozen=True):
    counts: CountArray  # Class by category.


class NumericMoments(Message, frozen=True):
    """For each class: the number of non-missing values, their mean, and their variance with divisor n."""

    counts: CountArray
    means: FloatArray
    variances: FloatArray


type ColumnMoments = CategoryCounts | NumericMoments


class ClassMoments(Message, frozen=True):
    class_counts: IntArray
    columns: list[ColumnMoments]


class MomentsQuery(Query[ClassMoments], frozen=True):
    """The class counts, and the class-conditional statistics of each column of the party that asks."""

    includes_categories: bool = True  # Otherwise the result has only the numeric columns.
    is_by_class: bool = True  # Otherwise, and without a target, all rows are one class.

    def select_input(self, table: Table) -> Table:
        table = table.ensure_target() if self.is_by_class else table.merge_classes()
        return (
            table if self.includes_categories else table.select_columns(column.name for column in table.numeric_columns)
        )

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[ClassMoments]:
        return oracle.compute_moments(self)


class RowSubsetDefinition(NamedTuple):
    """The rows of a parent subset whose attribute has a code from `min_code` to `max_code`.

    Rows in which the attribute is missing are included too, with their weight multiplied by `missing_weight`.
    `REMOTE_ATTRIBUTE` selects the whole parent. `excluded_codes`, if there are any, replace the range of codes.
    """

    parent_index: int
    attribute_index: int
    min_code: int
    max_code: int
    missing_weight: float
    excluded_codes: tuple[int, ...] = ()

    def get_code_mask(self, cardinality: int) -> BoolArray:
        """Return whether each code is selected. The last, for a missing value, is not."""
        is_selected = np.zeros(cardinality + 1, np.bool)
        is_selected[slice(cardinality) if self.excluded_codes else slice(self.min_code, self.max_code + 1)] = True
        is_selected[list(self.excluded_codes)] = False
        return is_selected


class RowSubsetDefinitions(Message, frozen=True):
    """`RowSubsetDefinition`s in columnar form. Their indices continue from those of the earlier queries."""

    parent_indices: IntArray
    attribute_indices: IntArray
    min_codes: IntArray
    max_codes: IntArray
    missing_weights: FloatArray
    excluded_codes: list[tuple[int, ...]]

    @classmethod
    def from_list(cls, definitions: Sequence[RowSubsetDefinition] = ()) -> Self:
        fields = np.array([definition[:-1] for definition in definitions], np.float64).reshape(-1, 5)
        parent_indices, attribute_indices, min_codes, max_codes = fields[:, :4].T.astype(np.int32)
        return cls(
            parent_indices,
            attribute_indices,
            min_codes,
            max_codes,
            fields[:, 4],
            [definition.excluded_codes for definition in definitions],
        )

    @property
    def has_fractional_weights(self) -> bool:
        return bool((self.missing_weights % 1).any())

    def to_list(self) -> list[RowSubsetDefinition]:
        fields = (self.parent_indices, self.attribute_indices, self.min_codes, self.max_codes, self.missing_weights)
        return list(
            map(RowSubsetDefinition._make, zip(*(field.tolist() for field in fields), self.excluded_codes, strict=True))
        )


class SparseContingencyTables(Message, frozen=True):
    """The non-empty cells of some contingency tables, sorted by table and then by code."""

    table_indices: IntArray
    codes: IntArray
    weights: FloatArray  # Class by cell.

    def select_cells(self, mask: BoolArray) -> SparseContingencyTables:
        if mask.all():
            return self
        indices = np.flatnonzero(mask)
        return SparseContingencyTables(
            self.table_indices[indices], self.codes[indices], self.weights.take(indices, axis=1)
        )

    def renumber_tables(self, new_indices: IntArray) -> SparseContingencyTables:
        return SparseContingencyTables(new_indices[self.table_indices], self.codes, self.weights)


class ContingencyTableQuery(Query[list[SparseContingencyTables]], frozen=True):
    """For each (row subset, attribute) pair, the weight of each class at each non-missing code.

    The pairs of one subset are adjacent, in ascending order of attribute. The result may come in several chunks.
    """

    new_subsets: RowSubsetDefinitions
    subset_indices: IntArray
    attribute_indices: IntArray

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[list[SparseContingencyTables]]:
        return oracle.compute_contingency_tables(self)

    def select_tables(self, indices: IntArray) -> ContingencyTableQuery:
        """The result defines no subsets."""
        no_subsets = RowSubsetDefinitions.from_list()
        return ContingencyTableQuery(no_subsets, self.subset_indices[indices], self.attribute_indices[indices])

    def get_batch(self, batch: slice) -> ContingencyTableQuery:
        """Only the first batch defines the subsets."""
        new_subsets = RowSubsetDefinitions.from_list() if batch.start else self.new_subsets
        return ContingencyTableQuery(new_subsets, self.subset_indices[batch], self.attribute_indices[batch])


class ItemSupportQuery(Query[IntArray], frozen=True):
    """The number of rows that contain each item."""

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[IntArray]:
        return oracle.count_items(self)


class ItemsetSupportQuery(Query[IntArray], frozen=True):
    """For each row of `itemsets`, the number of rows that contain all its items."""

    itemsets: IntArray

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[IntArray]:
        return oracle.count_itemsets(self)


class CoverageQuery(Query[IntArray], frozen=True):
    """Antecedent by class: the number of uncovered rows that contain all items of the antecedent.

    First, the antecedent at `accepted_index` in the previous `CoverageQuery` covers its rows.
    """

    accepted_index: int | None
    antecedents: IntArray

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[IntArray]:
        return oracle.count_uncovered_rows(self)


class ThresholdQuery(Query[IntArray], frozen=True):
    """For the attribute's owner: the code of the largest value that does not exceed the midpoint of two codes."""

    attribute_indices: IntArray
    lower_codes: IntArray
    upper_codes: IntArray

    def select_entries(self, indices: IntArray, attribute_indices: IntArray) -> ThresholdQuery:
        return ThresholdQuery(attribute_indices, self.lower_codes[indices], self.upper_codes[indices])

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[IntArray]:
        return oracle.resolve_owner_query(self)


class TieBreakQuery(Query[IntArray], frozen=True):
    """For the attribute's owner: the one of its `tied_codes` whose category sorts last."""

    attribute_indices: IntArray
    tied_codes: list[list[int]]

    def select_entries(self, indices: IntArray, attribute_indices: IntArray) -> TieBreakQuery:
        return TieBreakQuery(attribute_indices, [self.tied_codes[index] for index in indices.tolist()])

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[IntArray]:
        return oracle.resolve_owner_query(self)


type OwnerQuery = ThresholdQuery | TieBreakQuery
