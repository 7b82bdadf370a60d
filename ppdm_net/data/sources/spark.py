"""A Spark table or frame. The executors convert its rows to batches, which stay with them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import polars as pl
from sqlglot import exp

from ppdm_net.config.locations import FRAME_SCHEME, SparkUrl
from ppdm_net.data.profile import create_profile
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.dataframe import convert_frame
from ppdm_net.data.sources.parts import assemble_table, get_batch_size, group_parts, select_columns
from ppdm_net.data.sources.sql import parse_table_name
from ppdm_net.errors import DataError
lazy from ppdm_net.data.spark import batches, connection, runner, sessions

_FRAME_NAME = "the Spark frame"


def _connect_to_table(url: SparkUrl, table: exp.Table, name: str) -> connection.SparkConnection:
    @cache
    def get_runner() -> runner.SparkRunner:
        session = sessions.get_session(url)
        session.conf.set("spark.sql.variable.substitute", "false")
        return runner.SparkRunner(session.sql(exp.select("*").from_(table).sql("spark")))

    def send_request(request: connection.Request[object]) -> object:
        with sessions.translate_spark_errors(), sessions.require_executors(url):
            return request(get_runner())

    return connection.SparkConnection(name, send_request)


def _connect_to_spark(url: SparkUrl, options: ReadOptions) -> tuple[connection.SparkConnection, str]:
    """Also return the source's name."""
    if not find_spec("pyspark"):
        raise DataError(f"Reading {url} needs pyspark. Install it: python -m pip install 'pyspark[connect]>=4.3'")
    if url.scheme == FRAME_SCHEME:
        return connection.connect_to_caller(Path(url.address), _FRAME_NAME), _FRAME_NAME
    name = f"{options.file_format.table} in {url}"
    return _connect_to_table(url, parse_table_name(options.file_format.table, url), name), name


def load_spark_frame(url: SparkUrl, options: ReadOptions, max_row_count: int | None) -> pl.DataFrame:
    spark, _ = _connect_to_spark(url, options)
    return spark.execute_request(lambda spark_runner: spark_runner.fetch_rows(max_row_count))


def _convert_partition(
    names: list[str], options: ReadOptions, batch_size: int, frames: Iterable[pl.DataFrame]
) -> Iterable[RawTable]:
    return group_parts((convert_frame(frame, names, options, "") for frame in frames), batch_size)


def read_spark_table(url: SparkUrl, options: ReadOptions) -> RawTable:
    """Without `allows_batches`, the rows are brought to this process."""
    spark, source = _connect_to_spark(url, options)
    no_rows = spark.execute_request(lambda spark_runner: spark_runner.fetch_rows(0))
    header, selection = select_columns(no_rows.columns, options, source)
    indices = list(map(no_rows.get_column_index, selection))
    names = list(selection.values())
    empty_table = replace(convert_frame(no_rows[:, indices], names, options, source), header=header)
    convert = partial(_convert_partition, names, options, get_batch_size())
    number, keys = spark.execute_request(lambda spark_runner: spark_runner.load_batches(indices, convert))
    if not keys:
        return empty_table
    raw_batches = batches.SparkBatches[RawTable](batches.Checkpoint(spark, number, keys))
    if options.allows_batches:
        table = create_profile(raw_batches, options)
    else:
        table = assemble_table(lambda options: (replace(batch, header=header) for batch in raw_batches), options, "")
    return replace(
        empty_table,
        columns=table.columns,
        row_count=table.row_count,
        is_blank_row=table.is_blank_row,
        batches=table.batches,
    )
