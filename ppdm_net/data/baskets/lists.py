"""The layout `lists`: one transaction in each row, with its items in any order."""

import itertools
import re
import statistics
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from ppdm_net.data.baskets.transactions import ITEM_COLUMN, create_transactions, parse_items
from ppdm_net.data.column_filter import ColumnFilter
from ppdm_net.data.dictionary import DictionaryColumn
from ppdm_net.data.normalization import normalize_header, normalize_headers, normalize_text
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.directory import is_file_set
from ppdm_net.data.sources.excel import select_sheet
from ppdm_net.data.sources.layout import SAMPLE_ROW_COUNT, count_filled_cells
from ppdm_net.data.sources.registry import (
    WORKBOOK_SUFFIXES,
    Source,
    get_source_name,
    get_suffix,
    list_source_files,
    load_frame,
)
from ppdm_net.data.sources.text import detect_separator, open_text, parse_rows
from ppdm_net.data.table import Table
from ppdm_net.errors import DataError

type Row = list[str]

_BASKET_SUFFIXES = (".basket", ".baskets")
_NUMBERED_NAME = re.compile(r"(\D*?)[ _.]?(\d+)")
_PREAMBLE_LINE = re.compile(r"# |sep=.\s*$")
_LIST_SEPARATOR = re.compile(r"[,;|]")
_DECIMAL_COMMA_NUMBER = re.compile(r"[-+]?[\d.]+,\d+")
_LIST_PADDING = " \t'\"[]{}"
ITEM_NAME = re.compile(
    r"(?i)(.*[ _])?(item|product|article|artikel|produkt|sku|stock|basket)s?[ _]?(id|name|code|no|description|list)?"
    r"|description"
)


def has_basket_suffix(source: Source) -> bool:
    return get_suffix(source) in _BASKET_SUFFIXES


def _read_text_rows(path: Path, options: ReadOptions, max_count: int | None) -> list[Row]:
    with open_text(path, options.file_format.encoding) as file:
        lines = list(itertools.islice(file, max_count))
    preamble_size = len(list(itertools.takewhile(_PREAMBLE_LINE.match, lines)))
    lines[:preamble_size] = ["\n"] * preamble_size
    sample = lines[:SAMPLE_ROW_COUNT]
    separator = detect_separator(sample)
    has_fimi_layout = all(word.isdecimal() for line in sample for word in line.split())
    return list(parse_rows(lines, " " if has_fimi_layout else separator))


def read_rows(source: Source, options: ReadOptions, max_count: int | None = None) -> tuple[list[Row], bool | None]:
    """Return the cells as text, and whether the first row is a header, if the format tells."""
    if isinstance(source, Path) and is_file_set(source):
        first_path, *other_paths = list_source_files(source)
        if other_paths and max_count is None:
            raise DataError(f'{source} has several files, and the layout "lists" needs one. Use the layout "long".')
        source = first_path
    frame = load_frame(source, options, max_count)
    if frame is not None:
        columns = [
            [[str(item) for item in cell or ()] for cell in column.to_list()]
            if column.dtype.is_nested()
            else [[cell] for cell in column.cast(pl.String).fill_null("")]
            for column in frame.get_columns()
        ]
        return [frame.columns, *([*cell for cell in row] for row in zip(*columns, strict=True))], True
    assert isinstance(source, Path)
    if get_suffix(source) in WORKBOOK_SUFFIXES:
        return list(map(list, select_sheet(source, options)[:max_count].rows())), None
    return _read_text_rows(source, options, max_count), False if has_basket_suffix(source) else None


def find_numbered_columns(row: Row) -> list[int]:
    """Return the positions of names such as item1, item2 and so on, if they make up at least half of the row."""
    matches = {index: match for index, cell in enumerate(row) if (match := _NUMBERED_NAME.fullmatch(cell.strip()))}
    stem = statistics.mode([match[1] for match in matches.values()] or [""])
    numbers = {index: int(match[2]) for index, match in matches.items() if match[1] == stem}
    series = sorted(numbers.values())
    is_series = len(series) > 1 and series[0] <= 2 and series == list(range(series[0], series[0] + len(series)))
    return sorted(numbers, key=numbers.__getitem__) if is_series and 2 * len(series) >= count_filled_cells(row) else []


def _is_list(cell: str) -> bool:
    return bool(_LIST_SEPARATOR.search(cell)) and not _DECIMAL_COMMA_NUMBER.fullmatch(cell.strip())


class ListFile:
    """Finds the header, and the cells that hold items, from the first rows."""

    def __init__(self, rows: list[Row], options: ReadOptions, *, has_header: bool | None) -> None:
        self._options = options
        sample = rows[:SAMPLE_ROW_COUNT]
        self._packed_index = self._find_packed_column(
            [row for row in sample[bool(has_header) :] if count_filled_cells(row)], sample[0] if sample else []
        )
        self.has_list_cells = self.is_packed
        self._skipped_indices: set[int] = set()
        self.header: Row = []
        self.body_index = 1 if has_header else self._find_body(sample, may_have_header=has_header is None)
        if self.body_index:
            self.header = sample[self.body_index - 1]
            self._apply_header()

    def _is_item_name(self, name: str) -> bool:
        item = self._options.item
        return normalize_header(name) == normalize_header(item) if item else bool(ITEM_NAME.fullmatch(name.strip()))

    def _find_packed_column(self, rows: list[Row], first_row: Row) -> int | None:
        """Return the column whose cells are whole lists, if it is named so or the only one besides an ID."""
        widths = Counter(len(row) for row in rows)
        width = max(widths, key=widths.__getitem__, default=0)
        has_lists = [
            4 * sum(_is_list(row[index]) for row in rows if len(row) > index) >= len(rows) for index in range(width)
        ]
        if width > 2:
            has_lists = [
                is_list and self._is_item_name(name) for is_list, name in zip(has_lists, first_row, strict=False)
            ]
        return has_lists.index(True) if widths[width] >= len(rows) - 1 and has_lists.count(True) == 1 else None

    @property
    def is_packed(self) -> bool:
        return self._packed_index is not None

    def get_items(self, row: Row) -> list[str]:
        if self._packed_index is None:
            return (
                [cell for index, cell in enumerate(row) if index not in self._skipped_indices]
                if self._skipped_indices
                else row
            )
        text = row[self._packed_index] if len(row) > self._packed_index else ""
        return [item.strip(_LIST_PADDING) for item in _LIST_SEPARATOR.split(text)]

    def _find_body(self, sample: list[Row], *, may_have_header: bool) -> int:
        """A header is as wide as any row, and none of its cells occurs again. A title is followed by an empty row."""
        if sample and sample[0][:2] == ["", "0"] and find_numbered_columns(sample[0]):  # As pandas writes a frame.
            return 1
        item_counts = Counter(item.strip() for row in sample for item in set(self.get_items(row)))
        item_counts[""] = 0
        max_width = max(map(count_filled_cells, sample), default=0)
        filled_indices = [index for index, row in enumerate(sample) if count_filled_cells(row)]
        is_new = {
            index: max(item_counts[item.strip()] for item in self.get_items(sample[index])) <= 1
            for index in filled_indices
        }
        are_new_rows_rare = 5 * sum(is_new.values()) <= len(is_new)
        leading_indices = list(itertools.takewhile(is_new.__getitem__, filled_indices))
        for index in leading_indices if may_have_header else ():
            row = sample[index]
            is_named = not self._options.header_hints.isdisjoint(normalize_headers(row))
            is_item_name = self.is_packed and any(ITEM_NAME.fullmatch(cell.strip()) for cell in row)
            is_wide = count_filled_cells(row) >= max(2, max_width - 1)
            if is_named or is_item_name or (is_wide and (find_numbered_columns(row) or are_new_rows_rare)):
                return index + 1
        title_ends = [
            index + 2 for index in leading_indices if index + 1 not in is_new and count_filled_cells(sample[index]) == 1
        ]
        return max(title_ends, default=0) if len(leading_indices) < len(filled_indices) else 0

    def _apply_header(self) -> None:
        options = self._options
        names = [options.get_new_name(normalize_text(cell)) for cell in self.header]
        if options.item and normalize_header(options.item) in normalize_headers(names):
            self._packed_index = list(map(normalize_header, names)).index(normalize_header(options.item))
        self._skipped_indices = {
            index
            for index, name in enumerate(names)
            if options.is_id_column(name) or normalize_header(name) in options.ignore
        }
        if numbered_indices := find_numbered_columns(self.header):
            label_indices = {0, *(index for index, name in enumerate(names) if name)}
            self._skipped_indices |= label_indices.difference(numbered_indices)
        elif any(names) and not names[0]:  # The index column of pandas or R.
            self._skipped_indices.add(0)


def read_lists(source: Source, options: ReadOptions) -> Table:
    name = get_source_name(source)
    if options.target or options.requires_unique_ids:
        raise DataError(f"{name} holds baskets, which suit horizontal apriori sessions without a `target`.")
    if options.column_filter != ColumnFilter():
        message = 'The policy offers only some columns, and the layout "lists" has none to select.'
        raise DataError(message, message)
    rows, has_header = read_rows(source, options)
    file = ListFile(rows, options, has_header=has_header)
    row_numbers: list[int] = []
    item_counts: list[int] = []
    cells: list[str] = []
    for row_number, row in enumerate(rows[file.body_index :], file.body_index + 1):
        if count_filled_cells(items := file.get_items(row)):
            row_numbers.append(row_number)
            item_counts.append(len(items))
            cells += items
    if not row_numbers:
        raise DataError(f"{name} is empty.")
    row_indices = np.repeat(np.arange(len(row_numbers)), item_counts)
    raw_table = RawTable(name, [], {}, len(cells), lambda index: f"line {row_numbers[row_indices[index]]}")
    strings = DictionaryColumn.from_strings(pl.Series(cells, dtype=pl.String))
    transactions = create_transactions(row_indices, parse_items(ITEM_COLUMN, strings, raw_table, options))
    header = [ITEM_COLUMN, *map(options.get_new_name, file.header)]
    return Table(
        name, len(row_numbers), [], transactions=transactions, header=header, problems=tuple(raw_table.problems)
    )
