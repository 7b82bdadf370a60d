"""The cells that every source yields, before type inference."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import polars as pl

from ppdm_net.arrays import BoolArray, FloatArray
from ppdm_net.config.problems import Problem
from ppdm_net.data.batches import Batches, MemoryBatches
from ppdm_net.data.dictionary import DictionaryColumn

type RawColumn = FloatArray | DictionaryColumn | pl.Series  # Numbers, text or IDs.


def _find_cells(cells: RawColumn, value: object) -> BoolArray:
    if isinstance(cells, DictionaryColumn):
        return np.array([string == value for string in cells.distinct_strings]).take(cells.codes)
    return np.asarray(cells == value)


@dataclass(frozen=True)
class RawTable:
    """With `batches`, `columns` are only a profile of the cells, as `data.profile` describes it."""

    source: str
    header: list[str]
    columns: dict[str, RawColumn]  # Only the selected ones.
    row_count: int
    locate_row: Callable[[int], str]  # Maps a row index to text such as "line 7".
    is_point_decimal: bool = True  # False where `1.234` may mean 1234.
    is_blank_row: BoolArray | None = None  # Judged on all cells. None if `columns` decide.
    totals_row: dict[str, str] | None = None  # A last row that was excluded because it looks like totals.
    has_numeric_na: bool = False  # Whether a column that is already numbers had the cell `NA`.
    timestamp_names: frozenset[str] = frozenset()  # The columns whose numbers are days since 1970.
    problems: list[Problem] = field(default_factory=list)  # Type inference adds to them.
    condition_masks: Sequence[BoolArray] = ()  # Which rows meet each condition of `where`.
    batches: Batches[RawTable] | None = None

    def get_batches(self) -> Batches[RawTable]:
        return self.batches or MemoryBatches(self)

    def map_rows(self, transform: Callable[[RawTable], RawTable]) -> RawTable:
        return replace(self, batches=self.batches.map_batches(transform)) if self.batches else transform(self)

    def find_first_row(self, predicate: Callable[[RawTable], BoolArray]) -> int | None:
        first_index = 0
        for row_count, matches in self.get_batches().collect_results(
            lambda batch: (batch.row_count, np.flatnonzero(predicate(batch))[:1].tolist())
        ):
            if matches:
                return first_index + int(matches[0])
            first_index += row_count
        return None

    def format_cell_location(self, name: str, cell_index: int) -> str:
        """`cell_index` is an index into `columns[name]`."""
        if not self.batches:
            return self.format_location(cell_index)
        cells = self.columns[name]
        value = cells.distinct_strings[cell_index] if isinstance(cells, DictionaryColumn) else cells[cell_index]
        return self.format_location(self.find_first_row(lambda batch: _find_cells(batch.columns[name], value)) or 0)

    def select_cohort(self, is_candidate: BoolArray) -> tuple[BoolArray, tuple[int, ...]]:
        """Return which candidate rows meet all conditions, and how many each condition excludes on its own."""
        exclusion_counts = tuple(int(np.count_nonzero(is_candidate & ~mask)) for mask in self.condition_masks)
        return reduce(np.logical_and, self.condition_masks, is_candidate), exclusion_counts

    def format_location(self, row_index: int) -> str:
        return f"{self.source}, {self.locate_row(row_index)}"


def format_row_number(row_index: int, first_index: int = 0) -> str:
    return f"row {first_index + row_index + 1}"
