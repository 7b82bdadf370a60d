"""The layout `long`: a row for each item of each transaction."""

from dataclasses import replace

import numpy as np
import polars as pl

from ppdm_net.arrays import IntArray
from ppdm_net.data.baskets.transactions import ITEM_COLUMN, create_item_columns, create_transactions, parse_items
from ppdm_net.data.cohort import apply_cohort
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.dictionary import DictionaryColumn
from ppdm_net.data.normalization import normalize_header, normalize_headers
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.registry import Source, read_raw_table
from ppdm_net.data.table import Table, Transactions
from ppdm_net.data.table_builder import attach_ids, get_id_columns
from ppdm_net.data.validation import check_blank_ids, describe_missing_column, find_blank_ids
from ppdm_net.errors import DataError


def _number_transactions(raw_table: RawTable, options: ReadOptions) -> tuple[IntArray, Table]:
    """Return each row's transaction, and a table with their IDs. Only the first ID of a run of equal ones is parsed."""
    id_columns = get_id_columns(raw_table, options)
    is_run_start = np.zeros(raw_table.row_count, np.bool)
    is_run_start[:1] = True
    for ids in id_columns.values():
        is_run_start[1:] |= ids[1:].ne_missing(ids[:-1]).to_numpy()
    starts = np.flatnonzero(is_run_start)
    first_ids = {name: ids.gather(starts) for name, ids in id_columns.items()}
    table = Table(raw_table.source, len(starts), [])
    keys, *other_keys = first_ids.values()
    if other_keys or not keys.dtype.is_integer() or keys.has_nulls() or options.requires_unique_ids:
        table = attach_ids(table, {name: ids.cast(pl.String) for name, ids in first_ids.items()}, options)
        keys = table.id_keys
    run_lengths = np.diff(starts, append=raw_table.row_count)
    if np.diff(np.sort(keys.hash().to_numpy())).all():
        return np.arange(len(starts)).repeat(run_lengths), table
    numbers = keys.rank("dense").to_numpy() - 1
    first_runs = np.empty(int(numbers.max()) + 1, np.int64)
    first_runs[numbers] = np.arange(len(numbers))
    return numbers.repeat(run_lengths), table.select_rows(first_runs)


def _select_cohort_items(
    raw_table: RawTable, items: CategoricalColumn, row_indices: IntArray, table: Table
) -> tuple[CategoricalColumn, Table]:
    """Make the items outside the cohort missing. A condition excludes each transaction that loses an item to it."""
    has_item = items.is_not_null()
    exclusion_counts = tuple(len(np.unique(row_indices[has_item & ~mask])) for mask in raw_table.condition_masks)
    codes = np.where(raw_table.select_cohort(has_item)[0], items.codes, items.codes.dtype.type(len(items.categories)))
    return replace(items, codes=codes).remove_unused_categories(), replace(
        table, cohort_exclusion_counts=exclusion_counts
    )


def read_long(source: Source, options: ReadOptions) -> Table:
    """`options` has the `id` and the `item`."""
    assert options.item is not None
    item_key = frozenset([normalize_header(options.item)])
    options = replace(options, columns=item_key, ignore=frozenset(), categorical=item_key | options.categorical)
    raw_table = apply_cohort(read_raw_table(source, options), options)
    for key, name in [("item", options.item), *(("id", name) for name in options.id_names)]:
        if normalize_header(name or "") not in normalize_headers(raw_table.header):
            raise DataError(
                describe_missing_column(raw_table.source, raw_table.header, name or "", f"the session's `{key}`")
            )
    (name, cells), *_ = (entry for entry in raw_table.columns.items() if isinstance(entry[1], DictionaryColumn))
    assert isinstance(cells, DictionaryColumn)
    items = parse_items(name, cells, raw_table, options)
    row_indices, table = _number_transactions(raw_table, options)
    if not items.is_not_null().any():
        raise DataError(f"{raw_table.source} has no items below its header.")
    if raw_table.condition_masks:
        items, table = _select_cohort_items(raw_table, items, row_indices, table)
    has_item = np.zeros(table.row_count, np.bool)
    transactions = create_transactions(row_indices, items)
    has_item[transactions.row_indices] = True
    if (is_blank := find_blank_ids(table) & has_item).any():
        check_blank_ids(is_blank[row_indices] & items.is_not_null(), raw_table)
    if not has_item.all():
        table = table.select_rows(np.flatnonzero(has_item))
        transactions = Transactions((np.cumsum(has_item) - 1)[transactions.row_indices], transactions.items)
    table = replace(table, header=[ITEM_COLUMN, *raw_table.header], problems=tuple(raw_table.problems))
    if options.requires_unique_ids:
        return replace(table, columns=create_item_columns(transactions, table.row_count, table.source))
    return replace(table, transactions=transactions, raw_ids={}, normalized_ids=None)
