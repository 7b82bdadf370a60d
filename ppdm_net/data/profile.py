"""The profile of a source in batches: for each column, the few cells from which its type can be inferred.

A text column is represented by its distinct strings with their counts, and a numeric one by its extremes.
"""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import FloatArray
from ppdm_net.data.batches import Batches
from ppdm_net.data.dictionary import DictionaryColumn
from ppdm_net.data.inference.columns import has_categories
from ppdm_net.data.inference.missing_codes import remove_missing_codes
from ppdm_net.data.limits import MAX_CATEGORIES
from ppdm_net.data.raw_table import RawColumn, RawTable
from ppdm_net.data.read_options import ReadOptions

_EXTREME_COUNT = 3  # `find_missing_value_codes` needs three values besides a code.
_SAMPLE_SIZE = 1000


class _Summary(NamedTuple):
    table: RawTable  # Its text columns have only their flags.
    string_counts: dict[str, Counter[str]]


def _select_extremes(values: FloatArray) -> FloatArray:
    """Return the least and the greatest distinct values, and one with a fraction."""
    distinct_values = np.unique(values)
    distinct_values = distinct_values[: distinct_values.searchsorted(np.inf, "right")]
    fractional_values = distinct_values[distinct_values != np.rint(distinct_values)]
    return np.concatenate([distinct_values[:_EXTREME_COUNT], distinct_values[-_EXTREME_COUNT:], fractional_values[:1]])


def _set_strings(cells: DictionaryColumn, counts: Mapping[str, int]) -> DictionaryColumn:
    row_counts = np.array(list(counts.values()), np.int64)
    return replace(cells, codes=np.arange(len(counts)), distinct_strings=list(counts), row_counts=row_counts)


def _summarize_batch(options: ReadOptions, batch: RawTable) -> _Summary:
    columns: dict[str, RawColumn] = {}
    string_counts: dict[str, Counter[str]] = {}
    for name, cells in batch.columns.items():
        if isinstance(cells, DictionaryColumn):
            columns[name] = _set_strings(cells, {})
            string_counts[name] = Counter()
            for string, count in zip(cells.distinct_strings, cells.count_rows().tolist(), strict=True):
                string_counts[name][string] += count
        elif isinstance(cells, np.ndarray):
            columns[name] = _select_extremes(remove_missing_codes(cells, options.get_na_values(name)))
        else:
            columns[name] = cells.clear()
    return _Summary(replace(batch, columns=columns, is_blank_row=None), string_counts)


def _has_too_many_categories(name: str, cells: DictionaryColumn, summary: _Summary, options: ReadOptions) -> bool:
    """Such a column is refused whatever its other cells are, so they need not be collected."""
    counts = summary.string_counts[name]
    if len(counts) <= MAX_CATEGORIES + 1:
        return False
    sample = _set_strings(cells, dict(itertools.islice(counts.items(), _SAMPLE_SIZE)))
    return has_categories(name, sample, summary.table, options)


def _merge_summaries(options: ReadOptions, total: _Summary, other: _Summary) -> _Summary:
    """It updates `total` in place."""
    columns = total.table.columns
    for name, cells in columns.items():
        other_cells = other.table.columns[name]
        if isinstance(cells, np.ndarray) and isinstance(other_cells, np.ndarray):
            columns[name] = _select_extremes(np.append(cells, other_cells))
        elif isinstance(cells, DictionaryColumn) and isinstance(other_cells, DictionaryColumn):
            if not other_cells.is_declared_categorical:
                columns[name] = replace(cells, is_declared_categorical=False)
            if not _has_too_many_categories(name, cells, total, options):
                total.string_counts[name].update(other.string_counts[name])
    return total._replace(table=replace(total.table, row_count=total.table.row_count + other.table.row_count))


def create_profile(batches: Batches[RawTable], options: ReadOptions) -> RawTable:
    """Only the result's `columns`, `row_count` and `batches` describe the whole source."""
    summary: _Summary = batches.reduce_results(partial(_summarize_batch, options), partial(_merge_summaries, options))
    table, string_counts = summary
    columns = {
        name: _set_strings(cells, string_counts[name]) if isinstance(cells, DictionaryColumn) else cells
        for name, cells in table.columns.items()
    }
    return replace(table, columns=columns, batches=batches)
