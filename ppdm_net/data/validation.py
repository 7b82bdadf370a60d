"""Checks on the content of one table."""

from collections.abc import Iterator
from functools import reduce
from typing import cast

import numpy as np
import polars as pl

from ppdm_net.arrays import BoolArray, FloatArray
from ppdm_net.config.problems import Problem, ProblemError
from ppdm_net.data.column import CategoricalColumn, NumericColumn
from ppdm_net.data.inference.conversion import ColumnConverter
from ppdm_net.data.inference.identifiers import has_identifier_name
from ppdm_net.data.inference.numbers import ParsedNumbers, normalize_numbers
from ppdm_net.data.normalization import get_text_na_values, normalize_header, normalize_headers
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.table import Table
from ppdm_net.errors import DataError, format_suggestion

_MAX_LISTED_COLUMNS = 12
_ROUNDED_ID = r"^\d[.,]\d{2,5}E\+\d\d$"  # As a spreadsheet shows a number of over eleven digits.


def describe_missing_column(source: str, header: list[str], name: str, purpose: str) -> str:
    listed = ", ".join(f'"{column_name[:40]}"' for column_name in header[:_MAX_LISTED_COLUMNS])
    ellipsis = ", …" if len(header) > _MAX_LISTED_COLUMNS else ""
    suggestion = format_suggestion(name, header)
    return f'{source} has no column "{name}", {purpose}.{suggestion} It has: {listed}{ellipsis}.'


def find_absent_columns(raw_table: RawTable, options: ReadOptions) -> Iterator[Problem]:
    required_names = [("target", options.target)] if options.target and options.requires_target else []
    required_names += [("id", name) for name in options.id_names if options.requires_unique_ids]
    for key, name in required_names:
        if normalize_header(name) not in normalize_headers(raw_table.header):
            # The target of a horizontal site gets its suggestion from the other sites' columns.
            candidates = list(filter(has_identifier_name, raw_table.header)) if key == "id" else []
            yield Problem(
                describe_missing_column(raw_table.source, raw_table.header, name, f"the session's `{key}`"),
                party_keys={"rename": {candidates[0]: name}} if len(candidates) == 1 else {},
            )


def find_blank_ids(table: Table) -> BoolArray:
    """A composite ID is blank if any of its parts is."""
    na_values = get_text_na_values()
    is_blank = np.zeros(table.row_count, np.bool)
    for ids in table.raw_ids.values():
        is_short = (ids.str.len_bytes().fill_null(0) <= max(map(len, na_values))).to_numpy()
        is_blank[is_short] |= ids.filter(is_short).fill_null("").str.to_lowercase().is_in(na_values).to_numpy()
    return is_blank


def check_blank_ids(is_blank: BoolArray, raw_table: RawTable) -> None:
    if is_blank.any():
        message = (
            f"{raw_table.format_location(int(is_blank.argmax()))}: the ID is blank. Give the row an ID, or delete it."
        )
        raise ProblemError([*raw_table.problems, Problem(message)])


def check_ids(table: Table, is_data_row: BoolArray, raw_table: RawTable) -> None:
    id_keys = table.id_keys
    check_blank_ids(find_blank_ids(table) & is_data_row, raw_table)
    for ids in table.raw_ids.values():
        if ids.str.contains("E+", literal=True).any() and (is_rounded := ids.str.contains(_ROUNDED_ID)).any():
            location = raw_table.format_location(is_rounded.arg_true()[0])
            message = f"{location}: a spreadsheet has rounded this ID. Export the ID column again, formatted as text."
            raise ProblemError([*raw_table.problems, Problem(message)])
    sorted_hashes = np.sort(id_keys.hash().to_numpy()[is_data_row])
    if np.diff(sorted_hashes).all():  # Ten times as fast as the exact test.
        return
    is_duplicate = is_data_row & ~id_keys.is_first_distinct().to_numpy()
    if is_duplicate.any():
        row_index = int(np.argmax(is_duplicate))
        first_index = int(np.argmax((id_keys == id_keys[row_index]).to_numpy()))
        message = (
            f"{raw_table.format_location(row_index)}: this row has the same ID as {raw_table.locate_row(first_index)}. "
            "IDs must be unique; letter case does not count unless the ID column is listed under `case_sensitive`."
        )
        raise ProblemError([*raw_table.problems, Problem(message)])


def check_no_repeated_header(converter: ColumnConverter, raw_table: RawTable) -> None:
    """Detect concatenated files. In a numeric column, the header was already reported as a word among numbers."""
    header_codes = [
        column.categories.index(column.name)
        for column in converter.columns
        if isinstance(column, CategoricalColumn) and column.name in column.categories
    ]
    if len(header_codes) < max(2, len(converter.columns)):
        return

    def find_header_rows(batch: RawTable) -> BoolArray:
        codes = [cast("CategoricalColumn", column).codes for column in converter.convert_batch(batch)]
        return reduce(np.logical_and, map(np.equal, codes, header_codes, strict=True))

    row_index = raw_table.find_first_row(find_header_rows)
    if row_index is not None:
        raise DataError(f"{raw_table.format_location(row_index)}: this row repeats the header. Delete it.")


def check_totals_row(converter: ColumnConverter, raw_table: RawTable) -> None:
    """An excluded totals row must have no numbers, or at least one that equals its column's sum."""
    if not raw_table.totals_row:
        return

    def sum_columns(batch: RawTable) -> FloatArray:
        columns = converter.convert_batch(batch)
        return np.array([np.nansum(column.values) if isinstance(column, NumericColumn) else 0 for column in columns])

    is_sum = []
    for column, total in zip(converter.columns, raw_table.get_batches().sum_results(sum_columns), strict=True):
        cell = raw_table.totals_row.get(column.name, "").strip()
        if cell and isinstance(column, NumericColumn):
            parsed = ParsedNumbers(normalize_numbers(pl.Series([cell])))
            if parsed.is_number.all():
                candidates = np.concatenate(list(parsed.values_by_separator.values()))
                is_sum.append(np.isclose(candidates, total, rtol=1e-3).any())
    if is_sum and not any(is_sum):
        raise DataError(
            f"{raw_table.format_location(raw_table.row_count)}: the last row looks like totals, but its numbers are "
            "not the columns' sums. Delete it, or move it up if it is data."
        )
