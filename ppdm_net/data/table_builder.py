"""Turning a source's cells into a `Table`: types, IDs, and the rows that count."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from ppdm_net.arrays import BoolArray, IntArray
from ppdm_net.config.problems import ProblemError, has_errors
from ppdm_net.data import validation
from ppdm_net.data.column import CategoricalColumn, Column
from ppdm_net.data.inference.conversion import ColumnConverter
from ppdm_net.data.limits import check_row_limit
from ppdm_net.data.normalization import ESCAPED_FORMULA, ID_SEPARATOR, normalize_header, normalize_ids
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.table import Table
from ppdm_net.errors import DataError


def get_id_columns(raw_table: RawTable, options: ReadOptions) -> dict[str, pl.Series]:
    """Return them in the order of the session's `id`."""
    entries = {
        normalize_header(name): (name, cells)
        for name, cells in raw_table.columns.items()
        if isinstance(cells, pl.Series)
    }
    return dict(entries[key] for key in map(normalize_header, options.id_names) if key in entries)


def attach_ids(table: Table, id_columns: dict[str, pl.Series], options: ReadOptions) -> Table:
    raw_ids = {name: ids.str.strip_chars() for name, ids in id_columns.items()}
    for name, ids in raw_ids.items():
        if ids.str.starts_with("'").any():
            raw_ids[name] = ids.str.replace(ESCAPED_FORMULA, "$1")
    parts = [normalize_ids(ids, normalize_header(name) in options.case_sensitive) for name, ids in raw_ids.items()]
    keys = reduce(lambda first, second: first + ID_SEPARATOR + second, parts) if parts else None
    return replace(table, raw_ids=raw_ids, normalized_ids=keys)


def _find_data_rows(table: Table, raw_table: RawTable) -> BoolArray:
    """Return which rows are not blank."""
    if raw_table.is_blank_row is not None:
        return ~raw_table.is_blank_row
    has_value: BoolArray = np.zeros(table.row_count, np.bool)
    for ids in table.raw_ids.values():
        has_value |= (ids.fill_null("") != "").to_numpy()
    for column in reversed(table.all_columns):
        if not has_value.all():
            has_value |= column.is_not_null()
    return has_value


class _RowSelection(NamedTuple):
    table: Table
    counts: IntArray  # The rows that are not blank, labelled and unlabelled in the cohort, then the exclusion counts.


def _select_rows(
    converter: ColumnConverter, item_columns: Sequence[Column], options: ReadOptions, raw_table: RawTable
) -> _RowSelection:
    columns = converter.convert_batch(raw_table)
    target = next((column for column in columns if normalize_header(column.name) == options.target_key), None)
    assert target is None or isinstance(target, CategoricalColumn)
    features = [*item_columns, *(column for column in columns if column is not target)]
    table = Table(raw_table.source, raw_table.row_count, features, target)
    table = attach_ids(table, get_id_columns(raw_table, options), options)
    is_data_row = _find_data_rows(table, raw_table)
    if options.requires_unique_ids and len(table.raw_ids) == len(options.id_names):
        validation.check_ids(table, is_data_row, raw_table)
    is_labelled = is_data_row & target.is_not_null() if target else is_data_row
    is_unlabelled_member, _ = raw_table.select_cohort(is_data_row & ~is_labelled)
    is_selected, exclusion_counts = raw_table.select_cohort(is_labelled)
    counts = [*map(np.count_nonzero, (is_data_row, is_labelled, is_unlabelled_member)), *exclusion_counts]
    return _RowSelection(table.filter_rows(lambda table: is_selected), np.array(counts))


def build_table(raw_table: RawTable, options: ReadOptions, item_columns: Sequence[Column] = ()) -> Table:
    """`item_columns` are features that need no type inference."""
    source, problems = raw_table.source, raw_table.problems
    check_row_limit(raw_table.row_count, source)
    problems.extend(validation.find_absent_columns(raw_table, options))
    converter = ColumnConverter(raw_table, options)
    validation.check_no_repeated_header(converter, raw_table)
    validation.check_totals_row(converter, raw_table)
    select_rows = partial(_select_rows, converter, item_columns, options)
    selections = raw_table.get_batches().map_batches(select_rows).persist_batches()
    data_row_count, labelled_row_count, unlabelled_row_count, *exclusion_counts = selections.sum_results(
        lambda selection: selection.counts
    ).tolist()
    if not labelled_row_count:
        if has_errors(problems):  # Those emptied the columns.
            raise ProblemError(problems)
        raise DataError(f"{source} has no rows{' with a class' if data_row_count else ''} below its header.")
    table = replace(
        Table.from_batches(selections.map_batches(lambda selection: selection.table)),
        source=source,
        header=raw_table.header,
        problems=tuple(problems),
        unlabelled_row_count=unlabelled_row_count,
        cohort_exclusion_counts=tuple(exclusion_counts),
    )
    return table if table.row_count == raw_table.row_count else table.remove_unused_categories()
