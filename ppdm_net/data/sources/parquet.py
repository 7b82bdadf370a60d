"""Parquet files."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from ppdm_net.data.dictionary import create_text_dtype
from ppdm_net.data.limits import check_row_limit
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.parts import convert_batches, get_batch_size

PARQUET_SUFFIXES = (".parquet", ".pq")
_BYTES_PER_CELL = 8
_PANDAS_INDEX_COLUMN = "__index_level_0__"


def scan_parquet(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False).drop(_PANDAS_INDEX_COLUMN, strict=False)


def read_parquet_parts(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    frame = scan_parquet(path)
    schema = frame.collect_schema()
    indices = {name: index for index, name in enumerate(schema)}

    def select_column(stored_name: str, name: str) -> pl.Expr:
        """A cast within the scan reuses the file's dictionary."""
        column = pl.nth(indices[stored_name])
        is_text = schema[stored_name] == pl.String and not options.is_id_column(name)
        return column.cast(create_text_dtype()) if is_text else column

    def read_batches(selection: Mapping[str, str]) -> Iterator[pl.DataFrame]:
        batch_size = max(1, get_batch_size() // _BYTES_PER_CELL // len(selection))
        row_count = frame.select(pl.len().cast(pl.Int64)).collect().item()
        check_row_limit(row_count, path)
        for start in range(0, row_count or 1, batch_size):
            yield frame.slice(start, batch_size).select(itertools.starmap(select_column, selection.items())).collect()

    return convert_batches(schema.names(), read_batches, options, str(path))
