"""One table from consecutive parts, such as files or blocks: in memory if it is small, and otherwise on disk."""

import bisect
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from ppdm_net.arrays import IntArray, get_min_dtype
from ppdm_net.data.dictionary import DictionaryColumn
from ppdm_net.data.disk_batches import BatchFile, DiskBatches
from ppdm_net.data.limits import check_row_limit
from ppdm_net.data.normalization import normalize_header, normalize_headers
from ppdm_net.data.profile import create_profile
from ppdm_net.data.raw_table import RawColumn, RawTable, format_row_number
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.read_progress import report_progress
from ppdm_net.data.sources.dataframe import convert_frame
from ppdm_net.data.sources.layout import parse_column_names
from ppdm_net.errors import DataError, InputError

type BatchReader = Callable[[Mapping[str, str]], Iterable[pl.DataFrame]]  # Of `select_columns`. Yields at least once.
type PartReader = Callable[[ReadOptions], Iterable[RawTable]]

BATCH_SIZE_VARIABLE = "PPDM_BATCH_MB"
_DEFAULT_BATCH_MEGABYTES = 32
_MAX_MEMORY_BATCHES = 4
_ROW_OVERHEAD = 16  # Bytes for the indices and weights that kernels add to a row.


class MixedTypeError(Exception):
    """Columns have numbers, timestamps or text in different parts. The arguments are their names."""


def _concatenate_text(chunks: list[DictionaryColumn]) -> DictionaryColumn:
    codes_by_string: dict[str, int] = {}
    lookups: list[IntArray] = [
        np.array([codes_by_string.setdefault(string, len(codes_by_string)) for string in chunk.distinct_strings])
        for chunk in chunks
    ]
    dtype = get_min_dtype(len(codes_by_string))
    codes = np.concatenate(
        [lookup.astype(dtype).take(chunk.codes) for lookup, chunk in zip(lookups, chunks, strict=True)]
    )
    is_declared = all(chunk.is_declared_categorical for chunk in chunks)
    return DictionaryColumn(codes, list(codes_by_string), is_declared, chunks[0].has_literal_strings)


def _concatenate_column(chunks: list[RawColumn]) -> RawColumn:
    if len(chunks) == 1:
        return chunks[0]
    if numbers := [chunk for chunk in chunks if isinstance(chunk, np.ndarray)]:
        return np.concatenate(numbers)
    if ids := [chunk for chunk in chunks if isinstance(chunk, pl.Series)]:
        return pl.concat(ids if len({chunk.dtype for chunk in ids}) == 1 else [chunk.cast(pl.String) for chunk in ids])
    return _concatenate_text([chunk for chunk in chunks if isinstance(chunk, DictionaryColumn)])


def _check_same_columns(first: RawTable, other: RawTable) -> None:
    for table, counterpart in ((first, other), (other, first)):
        keys = normalize_headers(counterpart.header)
        if name := next((name for name in table.header if normalize_header(name) not in keys), None):
            raise DataError(f'{table.source} has the column "{name}", which {counterpart.source} lacks.')


def _align_parts(parts: Iterable[RawTable], source: str, part_metadata: list[RawTable]) -> Iterator[RawTable]:
    """Yield the parts with the first one's column names, and append each without its cells to `part_metadata`."""
    cell_types: dict[str, type] = {}
    row_count = 0
    for part in parts:
        row_count += part.row_count
        check_row_limit(row_count, source)
        part_metadata.append(replace(part, columns={}, is_blank_row=None))
        _check_same_columns(part_metadata[0], part)
        if part.totals_row and part.source != source:
            raise DataError(f"{part.source}: the last row looks like totals. Delete it, or move it up if it is data.")
        cells_by_key = {normalize_header(name): cells for name, cells in part.columns.items()}
        names = (name for name in part_metadata[0].header if normalize_header(name) in cells_by_key)
        columns = {name: cells_by_key[normalize_header(name)] for name in names}
        mixed_names = [
            name for name, cells in columns.items() if cell_types.setdefault(name, type(cells)) is not type(cells)
        ]
        timestamp_keys = normalize_headers(part.timestamp_names) ^ normalize_headers(part_metadata[0].timestamp_names)
        if mixed_names or timestamp_keys:
            raise MixedTypeError(*mixed_names, *timestamp_keys)
        yield replace(part, columns=columns)


def _concatenate_parts(parts: list[RawTable]) -> RawTable:
    """The result has only the cells. It empties `parts`, so that each chunk is freed once it is copied."""
    blank_masks = [part.is_blank_row for part in parts if part.is_blank_row is not None]
    names = list(parts[0].columns)
    return RawTable(
        source="",
        header=[],
        columns={name: _concatenate_column([part.columns.pop(name) for part in parts]) for name in names},
        row_count=sum(part.row_count for part in parts),
        locate_row=format_row_number,
        is_blank_row=np.concatenate(blank_masks) if blank_masks else None,
    )


def _estimate_size(part: RawTable) -> int:
    arrays = (cells.codes if isinstance(cells, DictionaryColumn) else cells for cells in part.columns.values())
    sizes = (array.estimated_size() if isinstance(array, pl.Series) else array.nbytes for array in arrays)
    return _ROW_OVERHEAD * part.row_count + int(sum(sizes))


def get_batch_size() -> int:
    """Return the bytes of cells at which a batch is complete."""
    value = os.environ.get(BATCH_SIZE_VARIABLE, _DEFAULT_BATCH_MEGABYTES)
    try:
        return max(1, int(float(value) * 10**6))
    except ValueError, OverflowError:
        raise InputError(f"${BATCH_SIZE_VARIABLE} is {value}, which is not a number of megabytes.") from None


def _take_parts(parts: Iterator[RawTable], max_size: float) -> tuple[list[RawTable], bool]:
    """Return parts until their size reaches `max_size`, and whether it did."""
    selected = []
    size = 0
    for part in parts:
        selected.append(part)
        size += _estimate_size(part)
        if size >= max_size:
            return selected, True
    return selected, False


def group_parts(parts: Iterable[RawTable], batch_size: int) -> Iterator[RawTable]:
    remaining_parts = iter(parts)
    while group := _take_parts(remaining_parts, batch_size)[0]:
        yield _concatenate_parts(group)


def _assemble_parts(parts: Iterable[RawTable], options: ReadOptions, source: str) -> RawTable:
    part_metadata: list[RawTable] = []
    aligned_parts = _align_parts(report_progress(parts), source, part_metadata)
    batch_size = get_batch_size()
    memory_limit = _MAX_MEMORY_BATCHES * batch_size if options.allows_batches else math.inf
    first_parts, is_large = _take_parts(aligned_parts, memory_limit)
    if is_large:
        batches = group_parts(itertools.chain(first_parts, aligned_parts), batch_size)
        table = create_profile(DiskBatches(BatchFile(batches)), options)
    else:
        table = _concatenate_parts(first_parts)
    starts = list(itertools.accumulate((part.row_count for part in part_metadata), initial=0))

    def locate_row(row_index: int) -> str:
        index = bisect.bisect(starts, row_index, hi=len(part_metadata)) - 1
        location = part_metadata[index].locate_row(row_index - starts[index])
        return location if part_metadata[index].source == source else f"{part_metadata[index].source}, {location}"

    return replace(
        table,
        source=source,
        header=part_metadata[0].header,
        locate_row=locate_row,
        is_point_decimal=all(part.is_point_decimal for part in part_metadata),
        timestamp_names=part_metadata[0].timestamp_names,
        totals_row=part_metadata[-1].totals_row,
        has_numeric_na=any(part.has_numeric_na for part in part_metadata),
        problems=[*part.problems for part in part_metadata],
    )


def assemble_table(read_parts: PartReader, options: ReadOptions, source: str) -> RawTable:
    """If a column turns out to have text among its numbers, read all parts again with that column as text."""
    while True:
        try:
            return _assemble_parts(read_parts(options), options, source)
        except MixedTypeError as error:
            options = replace(options, text_keys=options.text_keys | normalize_headers(error.args))


def select_columns(column_names: list[str], options: ReadOptions, source: str) -> tuple[list[str], dict[str, str]]:
    """Return the header, and the name in it of each stored column that must be requested. There is at least one."""
    if not column_names:
        raise DataError(f"{source} has no columns.")
    header = parse_column_names(column_names, [], source, options)
    selection = {
        stored: name for stored, name in zip(column_names, header, strict=True) if options.includes_column(name)
    }
    return list(filter(None, header)), selection or {column_names[0]: header[0]}


def convert_batches(
    column_names: list[str], read_batches: BatchReader, options: ReadOptions, source: str
) -> Iterator[RawTable]:
    """Request only the columns that `options` selects."""
    header, selection = select_columns(column_names, options, source)
    first_index = 0
    for batch in read_batches(selection):
        locate_row = partial(format_row_number, first_index=first_index)
        yield replace(convert_frame(batch, list(selection.values()), options, source, locate_row), header=header)
        first_index += len(batch)
