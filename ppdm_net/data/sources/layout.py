"""Locating the table among a file's rows: the title above it, its header, and totals below it."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from ppdm_net.arrays import BoolArray
from ppdm_net.data.limits import MAX_COLUMNS
from ppdm_net.data.normalization import normalize_header, normalize_headers, normalize_text
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.headerless import is_data_row
from ppdm_net.errors import DataError

type Row = Sequence[str]

SAMPLE_ROW_COUNT = 200
_MAX_TITLE_ROWS = 50
_TOTALS_LABEL = re.compile(
    r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|somme|suma|合计|合計|итого)\W*", re.IGNORECASE
)


def count_filled_cells(row: Row) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def find_blank_rows(frame: pl.DataFrame) -> BoolArray:
    """A row of dashes is blank too, but a dash in a single column is a missing value."""
    is_blank = np.ones(len(frame), np.bool)
    padding = " \t\xa0-" if frame.width > 1 else " \t\xa0"
    for column in frame.get_columns():
        if is_blank.any():
            is_blank &= (column.alias("").cast(pl.String).fill_null("").str.strip_chars(padding) == "").to_numpy()
    return is_blank


def _find_header_index(sample: Sequence[Row], options: ReadOptions, source: str) -> int:
    """The header is the row that names the most known columns, or else the first about as full as those below it."""
    fill_counts = [count_filled_cells(row) for row in sample]
    frequencies = Counter(count for count in fill_counts if count)
    typical_count = max(frequencies, key=lambda count: (frequencies[count], count))
    hints = options.header_hints
    hint_counts = {
        index: len(hints & normalize_headers(row))
        for index, row in enumerate(sample[:_MAX_TITLE_ROWS])
        if fill_counts[index] >= typical_count - 1
    }
    if any(hint_counts.values()):
        return max(hint_counts, key=lambda index: (hint_counts[index], fill_counts[index], -index))
    max_count = max(fill_counts[:_MAX_TITLE_ROWS])
    required_count = max_count if max_count <= 2 else max(typical_count, max_count - 1)
    return next(
        index
        for index, count in enumerate(fill_counts)
        if count and count + _has_index_column(sample[index]) >= required_count
    )


def _apply_names(sample: Sequence[Row], options: ReadOptions, source: str) -> tuple[Row, int]:
    """A file to classify may lack the target's column, and may have a header after all."""
    names = options.file_format.names
    name_keys = normalize_headers(names)
    fill_counts = [count_filled_cells(row) for row in sample]
    for index, row in enumerate(sample[:_MAX_TITLE_ROWS]):
        if 2 * len(name_keys & normalize_headers(row)) > fill_counts[index] > 0:
            return row, index + 1
    width = max(index + 1 for row in sample for index, cell in enumerate(row) if cell.strip())
    if len(names) > width and options.absent_target:
        target_key = normalize_header(options.absent_target)
        names = tuple(name for name in names if normalize_header(options.get_new_name(name)) != target_key)
    if not width <= len(names) <= max(map(len, sample)):
        raise DataError(f"{source} has {width:,} columns, but `names` lists {len(options.file_format.names):,}.")
    is_title = [count < min(2, width) for count in fill_counts]
    return names, is_title.index(False) if False in is_title else 0


def find_header(sample: Sequence[Row], options: ReadOptions, source: str) -> tuple[list[str], int]:
    """Return the columns' names, and the index of the first row of data."""
    if not any(map(count_filled_cells, sample)):
        raise DataError(f"{source} is empty.")
    if options.file_format.names:
        header, body_index = _apply_names(sample, options, source)
    else:
        body_index = _find_header_index(sample, options, source) + 1
        header = sample[body_index - 1]
        if is_data_row(header, sample[body_index:], options.header_hints):
            remedy = ' For one basket a row, set `layout = "lists"`.' if options.layout is None else ""
            raise DataError(
                f"{source} seems to have no header: its first row is like the others. Add one, or list the columns "
                f'in the party\'s `names` key, as in names = ["age", "sex", "outcome"].{remedy}'
            )
    return parse_column_names(header, sample[body_index:], source, options), body_index


def _has_index_column(header: Row) -> bool:
    """pandas and R leave the name of their index column empty."""
    return len(header) > 1 and not header[0].strip()


def parse_column_names(header: Row, body: Sequence[Row], source: str, options: ReadOptions) -> list[str]:
    """Return the display names after `rename`, with "" for a column to skip."""
    names = [options.get_new_name(normalize_text(cell)) for cell in header]
    if len(names) > MAX_COLUMNS:
        raise DataError(f"{source} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
    names_by_key: dict[str, str] = {}
    for index, name in enumerate(names):
        key = normalize_header(name)
        if name and key in names_by_key:
            raise DataError(f'{source} has the columns "{names_by_key[key]}" and "{name}", which count as one name.')
        names_by_key[key] = name
        if not name and index and any(count_filled_cells(row[index : index + 1]) for row in body):
            raise DataError(f"{source}: column {index + 1} has values but no name in the header.")
    return names


def is_totals_row(last_row: Row, body: Sequence[Row]) -> bool:
    """Return whether `last_row` has only numbers and one word like "Total", which is new to its column."""
    words = [(index, normalize_text(cell)) for index, cell in enumerate(last_row) if re.search(r"[^\W\d_eE]", cell)]
    if len(words) != 1 or not _TOTALS_LABEL.fullmatch(words[0][1]):
        return False
    column_index, word = words[0]
    other_rows = (row for row in body if list(row) != list(last_row) and len(row) > column_index)
    return all(normalize_text(row[column_index]) != word for row in other_rows)
