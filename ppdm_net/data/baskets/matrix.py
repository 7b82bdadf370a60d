"""The layout `matrix`: a row for each transaction, and a column for each item."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl

from ppdm_net.arrays import BoolArray, IntArray, get_min_dtype
from ppdm_net.config.problems import Problem
from ppdm_net.data.baskets.transactions import ITEM_COLUMN, create_item_columns, create_transactions
from ppdm_net.data.category_problems import quote_values
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.dictionary import DictionaryColumn
from ppdm_net.data.inference.categories import recode_strings
from ppdm_net.data.normalization import (
    BOOLEAN_WORDS,
    get_numeric_na_values,
    normalize_header,
    normalize_text,
    strip_zero_fraction,
)
from ppdm_net.data.raw_table import RawColumn, RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.table import Table
from ppdm_net.data.table_builder import build_table
from ppdm_net.errors import DataError

_OWN_NAME = "\0"  # Stands for a mark that is the column's name.
_MAX_MARK_SPELLINGS = 20
_BINARY_WORDS = ({"0", "1"}, {"false", "true"})


def _get_marks(name: str, cells: RawColumn, options: ReadOptions) -> list[str]:
    """Return each distinct string of a text column in lower case, with "" for a missing value."""
    assert isinstance(cells, DictionaryColumn)
    na_values = get_numeric_na_values(options.get_na_values(name))
    strings = recode_strings(name, cells, options).distinct_strings
    marks = [strip_zero_fraction(normalize_text(string).replace(",", ".")).lower() for string in strings]
    return ["" if mark in na_values else _OWN_NAME if mark == name.lower() else mark for mark in marks]


def _get_distinct_marks(name: str, cells: RawColumn, options: ReadOptions) -> set[str]:
    if not isinstance(cells, np.ndarray):
        return set(_get_marks(name, cells, options)) - {""}
    has_zero, has_one = (cells == 0).any(), (cells == 1).any()
    has_other = ((cells != 0) & (cells != 1) & ~np.isnan(cells)).any()
    return set(itertools.compress(["0", "1", "2", "3"], [has_zero, has_one, has_other, has_other]))


def _is_row_label(cells: RawColumn, row_count: int) -> bool:
    distinct_count = len(cells.distinct_strings) - 1 if isinstance(cells, DictionaryColumn) else len(np.unique(cells))
    return distinct_count == row_count > 2


def _get_item_cells(raw_table: RawTable, options: ReadOptions) -> dict[str, RawColumn]:
    """A first column of distinct values labels the transactions."""
    columns = {
        name: cells
        for name, cells in raw_table.columns.items()
        if not options.is_id_column(name) and normalize_header(name) != options.target_key
    }
    first_name = next(iter(columns), None)
    if (
        first_name
        and not (options.id_names or options.is_for_prediction)
        and _is_row_label(columns[first_name], raw_table.row_count)
    ):
        del columns[first_name]
    return columns


def has_matrix_cells(raw_table: RawTable, options: ReadOptions) -> bool:
    """Return whether all cells are 0 and 1, true and false, or one mark and blanks."""
    marks: set[str] = set()
    columns = _get_item_cells(raw_table, options)
    for name, cells in columns.items():
        marks |= _get_distinct_marks(name, cells, options)
        if len(marks) > 1 and not any(marks <= words for words in _BINARY_WORDS):
            return False
    if len(marks) == 1:  # Without blanks, the columns are constants.
        return len(columns) > 1 and any(
            len(_find_present_rows(*entry, options)) < raw_table.row_count for entry in columns.items()
        )
    return len(columns) > 1 and bool(marks)


def find_matrix_hints(raw_table: RawTable, options: ReadOptions) -> Iterator[Problem]:
    """Warn if most columns of a table look like those of a matrix."""
    columns = _get_item_cells(raw_table, options)
    other_names = [name for name, cells in columns.items() if not _is_flag_column(name, cells, options)]
    if len(columns) - len(other_names) >= max(3, 2 * len(other_names)):
        yield Problem(
            f"{raw_table.source} is read as a table, so a 0 or a no is an item too. If each column is an item that a "
            'row has or lacks, set `layout = "matrix"`'
            + (f" and check {quote_values(other_names)}" if other_names else "")
            + '. Otherwise set `layout = "table"`.',
            is_warning=True,
        )


def _is_flag_column(name: str, cells: RawColumn, options: ReadOptions) -> bool:
    if isinstance(cells, DictionaryColumn) and len(cells.distinct_strings) > _MAX_MARK_SPELLINGS:
        return False
    return _get_distinct_marks(name, cells, options) <= {*BOOLEAN_WORDS, "x", _OWN_NAME}


def _find_label_columns(
    raw_table: RawTable, rows_by_item: dict[str, IntArray], options: ReadOptions
) -> Iterator[Problem]:
    """A column such as a date is filled in every row, and with no mark that an item has."""
    full_names = [name for name, rows in rows_by_item.items() if len(rows) == raw_table.row_count]
    if not full_names:
        return
    marks = {name: _get_distinct_marks(name, raw_table.columns[name], options) for name in rows_by_item}
    item_marks = {*marks[name] for name in marks.keys() - full_names}
    for name in full_names:
        if item_marks and item_marks.isdisjoint(marks[name]):
            message = f'{raw_table.source}: column "{name}" holds no marks of an item. List it under `ignore`.'
            yield Problem(message, {"ignore": [name]})


def _find_present_rows(name: str, cells: RawColumn, options: ReadOptions) -> IntArray:
    """Any mark counts but a word for no, and any number but 0."""
    if isinstance(cells, np.ndarray):
        na_numbers = pl.Series(options.get_na_values(name), dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
        return np.flatnonzero((np.abs(cells) > 0) & ~np.isin(cells, na_numbers))
    assert isinstance(cells, DictionaryColumn)
    is_mark = np.array([bool(mark) and BOOLEAN_WORDS.get(mark, True) for mark in _get_marks(name, cells, options)])
    return np.flatnonzero(is_mark[cells.codes])


def _find_filled_rows(cells: RawColumn) -> BoolArray:
    if isinstance(cells, DictionaryColumn):
        is_filled: BoolArray = np.array([bool(string.strip()) for string in cells.distinct_strings])[cells.codes]
        return is_filled
    return ~np.isnan(cells) if isinstance(cells, np.ndarray) else (cells.fill_null("") != "").to_numpy()


def build_matrix_table(raw_table: RawTable, options: ReadOptions) -> Table:
    """A row without any item is a transaction, unless all its cells are blank."""
    needs_columns = bool(options.target) or options.requires_unique_ids or options.is_for_prediction
    rows_by_item = {
        name: rows
        for name, cells in sorted(_get_item_cells(raw_table, options).items())
        if len(rows := _find_present_rows(name, cells, options)) or needs_columns
    }
    if not rows_by_item and not needs_columns:
        raise DataError(f"{raw_table.source} has no items below its header.")
    codes = np.arange(len(rows_by_item), dtype=get_min_dtype(len(rows_by_item)))
    case_sensitive = ITEM_COLUMN in options.case_sensitive
    items = CategoricalColumn(
        ITEM_COLUMN,
        codes.repeat(np.array(list(map(len, rows_by_item.values())), np.int64)),
        list(rows_by_item),
        case_sensitive,
    )
    transactions = create_transactions(np.concatenate([np.zeros(0, np.int64), *rows_by_item.values()]), items)
    raw_table.problems.extend(_find_label_columns(raw_table, rows_by_item, options))
    is_blank_row = ~reduce(np.logical_or, map(_find_filled_rows, raw_table.columns.values()))
    if needs_columns:
        columns = {
            name: cells
            for name, cells in raw_table.columns.items()
            if options.is_id_column(name) or normalize_header(name) == options.target_key
        }
        item_columns = create_item_columns(transactions, raw_table.row_count, raw_table.source)
        return build_table(replace(raw_table, columns=columns, is_blank_row=is_blank_row), options, item_columns)
    table = Table(
        raw_table.source,
        raw_table.row_count,
        [],
        transactions=transactions,
        header=[ITEM_COLUMN, *raw_table.header],
        problems=tuple(raw_table.problems),
    )
    is_selected, exclusion_counts = raw_table.select_cohort(~is_blank_row)
    table = replace(table, cohort_exclusion_counts=exclusion_counts)
    return table if is_selected.all() else table.select_rows(np.flatnonzero(is_selected)).remove_unused_categories()
