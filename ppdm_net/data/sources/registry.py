"""The sources by kind and by file name suffix. Any other suffix is delimited text."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import polars as pl

from ppdm_net.config.locations import DatabaseUrl, Location, SparkUrl
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.arff import read_arff
from ppdm_net.data.sources.dataframe import FRAME_SOURCE, read_dataframe
from ppdm_net.data.sources.delimited import read_delimited_header, read_delimited_parts
from ppdm_net.data.sources.directory import PartFile, is_file_set, list_part_files
from ppdm_net.data.sources.excel import read_excel
from ppdm_net.data.sources.layout import parse_column_names
from ppdm_net.data.sources.parquet import PARQUET_SUFFIXES, read_parquet_parts, scan_parquet
from ppdm_net.data.sources.parts import assemble_table
from ppdm_net.data.sources.statistical import READER_NAMES, load_statistical_file
lazy from ppdm_net.data.sources import database, spark

type Source = Location | pl.DataFrame

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARFF_SUFFIX = ".arff"
_READERS: Mapping[str, Callable[[Path, ReadOptions], RawTable]] = frozendict(
    {**dict.fromkeys(WORKBOOK_SUFFIXES, read_excel), ARFF_SUFFIX: read_arff}
)


def get_suffix(source: Source) -> str:
    return Path(source.name.lower().removesuffix(".gz")).suffix if isinstance(source, Path) else ""


def get_source_name(source: Source) -> str:
    return FRAME_SOURCE if isinstance(source, pl.DataFrame) else str(source)


def list_source_files(source: Source) -> list[Path]:
    if not isinstance(source, Path):
        return []
    return [file.path for file in list_part_files(source)] if is_file_set(source) else [source]


def load_frame(source: Source, options: ReadOptions, max_row_count: int | None = None) -> pl.DataFrame | None:
    """Return the cells of one file or table whose format has a header and types of its own, other than ARFF."""
    if isinstance(source, pl.DataFrame):
        return source[:max_row_count]
    if isinstance(source, SparkUrl):
        return spark.load_spark_frame(source, options, max_row_count)
    if isinstance(source, DatabaseUrl):
        return database.load_database_frame(source, options, max_row_count)
    if get_suffix(source) in PARQUET_SUFFIXES:
        return scan_parquet(source).slice(0, max_row_count).collect()
    return load_statistical_file(source, options)[:max_row_count] if get_suffix(source) in READER_NAMES else None


def _read_file_parts(path: Path, options: ReadOptions) -> Iterable[RawTable]:
    suffix = get_suffix(path)
    if suffix in PARQUET_SUFFIXES:
        return read_parquet_parts(path, options)
    if suffix in READER_NAMES:
        return [read_dataframe(load_statistical_file(path, options), options, str(path))]
    return [_READERS[suffix](path, options)] if suffix in _READERS else read_delimited_parts(path, options)


def _read_file_set(files: list[PartFile], options: ReadOptions) -> Iterator[RawTable]:
    for file in files:
        for part in _read_file_parts(file.path, options):
            yield file.add_partition_columns(part, options)


def read_raw_table(source: Source, options: ReadOptions) -> RawTable:
    if isinstance(source, pl.DataFrame):
        return read_dataframe(source, options)
    if isinstance(source, SparkUrl):
        return spark.read_spark_table(source, options)
    if isinstance(source, DatabaseUrl):
        name = database.get_table_name(source, options)
        return assemble_table(partial(database.read_database_parts, source), options, name)
    if is_file_set(source):
        return assemble_table(partial(_read_file_set, list_part_files(source)), options, str(source))
    return assemble_table(partial(_read_file_parts, source), options, str(source))


def read_column_names(source: Source, options: ReadOptions) -> list[str]:
    if isinstance(source, Path) and is_file_set(source):
        first_file = list_part_files(source)[0]
        header = read_column_names(first_file.path, options)
        return [*header, *first_file.get_partition_values(header, options)]
    frame = load_frame(source, options, 0)
    if frame is not None:
        return list(filter(None, parse_column_names(frame.columns, [], get_source_name(source), options)))
    assert isinstance(source, Path)
    return (
        read_raw_table(source, options).header
        if get_suffix(source) in _READERS
        else read_delimited_header(source, options)
    )
