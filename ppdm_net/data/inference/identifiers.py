"""Detecting columns that identify people or rows."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ppdm_net.data.column import CategoricalColumn, Column, ColumnType, NumericColumn
from ppdm_net.data.table import Table

_NAME_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_IDENTIFIER_WORD = re.compile(r"(?i)(row|record|patient|[up])?id|mrn|ssn|(tele)?phone|tel|mobile|fax")
_COUNTER_WORD = re.compile(r"(?i)no|nr|num|number|nummer|row|record|index|key|seq|serial|case")
_SAMPLE_SIZE = 1000
_BATCHED_SAMPLE_SIZE = 100_000
_MIN_RUNNING_COUNT = 30
_MAX_MEASUREMENT_RUN = 150  # So many consecutive integers may be ages or years, unless they start like a counter.
_MIN_PHONE_NUMBER = 10**8


def is_identifying(column: Column) -> bool:
    """Return whether a column's text is mostly distinct. Fewer values need a higher fraction, to rule out chance."""
    if not isinstance(column, CategoricalColumn):
        return False
    distinct_count = len(column.categories)
    fraction = distinct_count / max(1, int(column.count_codes()[:-1].sum()))
    return (
        (distinct_count >= 6 and fraction == 1)
        or (distinct_count >= 10 and fraction > 0.8)
        or (distinct_count >= 20 and fraction > 0.5)
    )


def has_identifier_name(name: str) -> bool:
    return any(map(_IDENTIFIER_WORD.fullmatch, _NAME_TOKEN.findall(name)))


def has_counter_name(name: str) -> bool:
    return any(map(_COUNTER_WORD.fullmatch, _NAME_TOKEN.findall(name)[-1:]))


def is_numeric_identifier(column: Column) -> bool:
    """Return whether a column's integers are a running number, or else fit its name as a key or a phone number."""
    if not isinstance(column, NumericColumn) or column.column_type is not ColumnType.NUMBER:
        return False
    is_named = has_identifier_name(column.name)
    for values in (column.values[:_SAMPLE_SIZE], column.values):  # The sample rules out most columns.
        integers = values[~np.isnan(values)]
        if (integers % 1).any():
            return False
        distinct = np.unique(integers)
        if len(distinct) < len(integers):
            return is_named and len(distinct) >= max(20, len(integers) / 5)
    if len(distinct) < 6:
        return False
    is_counter = has_counter_name(column.name)
    is_dense = np.ptp(distinct) < 1.1 * len(distinct)
    has_equal_lengths = distinct[0] >= _MIN_PHONE_NUMBER and len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
    is_many = len(distinct) >= _MIN_RUNNING_COUNT
    starts_like_counter = distinct[0] in (0, 1, 1000, 1001) or distinct[0] > datetime.MAXYEAR
    is_running = is_dense and (is_counter or (is_many and starts_like_counter) or len(distinct) > _MAX_MEASUREMENT_RUN)
    return bool(is_named or is_running or (is_many and (is_counter or has_equal_lengths)))


def _sample_candidates(table: Table) -> dict[str, NumericColumn]:
    """Return the first values of the columns that could be identifiers, judging by this batch."""
    samples = {}
    for column in table.numeric_columns:
        values = column.values[:_SAMPLE_SIZE]
        values = values[~np.isnan(values)]
        if not (values % 1).any() and (has_identifier_name(column.name) or len(np.unique(values)) == len(values)):
            samples[column.name] = replace(column, values=column.values[:_BATCHED_SAMPLE_SIZE].copy())
    return samples


def _merge_samples(first: dict[str, NumericColumn], second: dict[str, NumericColumn]) -> dict[str, NumericColumn]:
    return {
        name: replace(column, values=np.append(column.values, second[name].values)[:_BATCHED_SAMPLE_SIZE])
        for name, column in first.items()
        if name in second
    }


def find_numeric_identifiers(table: Table) -> list[str]:
    """Return their names. A table in batches is judged by its first rows."""
    columns: Iterable[NumericColumn] = table.numeric_columns
    if table.batches and columns:
        columns = table.batches.reduce_results(_sample_candidates, _merge_samples).values()
    return [column.name for column in columns if is_numeric_identifier(column)]
