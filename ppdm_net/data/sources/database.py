"""A table or view in PostgreSQL, DuckDB or SQLite. One query reads it in batches, over a read-only connection."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
lazy import adbc_driver_postgresql.dbapi
lazy import duckdb
lazy import pyarrow as pa
lazy from sqlglot import exp

from ppdm_net.config.locations import DatabaseUrl
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.parts import convert_batches
from ppdm_net.data.sources.sql import StoredColumn, create_query, parse_table_name
from ppdm_net.errors import DataError

BATCH_ROW_COUNT = 1 << 17
_CONNECT_TIMEOUT = 10
_REDACTED_MESSAGE = "Its database cannot be read."


class _Connection(NamedTuple):
    execute_query: Callable[[str], Iterator[pl.DataFrame]]  # Yields at least one batch.
    fetch_schema: Callable[[str], Any] | None = None  # Gives a query's Arrow schema, if it may have opaque types.


@contextmanager
def _translate_driver_errors(name: str, error_type: type[Exception] | tuple[type[Exception], ...]) -> Iterator[None]:
    try:
        yield
    except error_type as error:
        reason = str(error).partition("\n")[0].rpartition("[libpq] ")[2].rstrip(".")
        raise DataError(f"Cannot read {name}: {reason}.", _REDACTED_MESSAGE) from None


def _fetch_arrow_batches(reader: Any) -> Iterator[pl.DataFrame]:
    batches = map(pl.DataFrame, reader)
    first_batch = next(batches, None)
    yield pl.DataFrame(reader.schema.empty_table()) if first_batch is None else first_batch
    yield from batches


@contextmanager
def _connect_postgres(url: str, name: str) -> Iterator[_Connection]:
    """The driver gives numeric, uuid, enum and other such types as opaque values."""
    dbapi = adbc_driver_postgresql.dbapi
    url += "" if "connect_timeout=" in url else f"{'&' if '?' in url else '?'}connect_timeout={_CONNECT_TIMEOUT}"
    with (
        _translate_driver_errors(name, (dbapi.Error, OSError, ValueError)),
        closing(dbapi.connect(url)) as connection,
        connection.cursor() as cursor,
    ):
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

        yield _Connection(
            lambda query: _fetch_arrow_batches(cursor.execute(query).fetch_record_batch()),
            lambda query: cursor.execute(query).fetch_arrow_table().schema,
        )


@contextmanager
def _connect_duckdb(path: str, name: str) -> Iterator[_Connection]:
    config: dict[str, Any] = {"autoinstall_known_extensions": False}
    with (
        _translate_driver_errors(name, (duckdb.Error, OSError)),
        duckdb.connect(path, read_only=True, config=config) as connection,
    ):
        yield _Connection(lambda query: _fetch_arrow_batches(connection.sql(query).to_arrow_reader(BATCH_ROW_COUNT)))


def _fetch_sqlite_batches(connection: sqlite3.Connection, query: str) -> Iterator[pl.DataFrame]:
    """SQLite types each cell, so a column may mix numbers and text. Its Arrow driver fails on that."""
    cursor = connection.execute(query)
    names = [column[0] for column in cursor.description]
    rows = cursor.fetchmany(BATCH_ROW_COUNT)
    while True:
        yield pl.DataFrame(rows, names, orient="row", infer_schema_length=None)
        if not (rows := cursor.fetchmany(BATCH_ROW_COUNT)):
            return


@contextmanager
def _connect_sqlite(path: str, name: str) -> Iterator[_Connection]:
    with (
        _translate_driver_errors(name, sqlite3.Error),
        closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)) as connection,
    ):
        yield _Connection(partial(_fetch_sqlite_batches, connection))


_PACKAGES = frozendict(postgres="adbc-driver-postgresql pyarrow", duckdb="duckdb pyarrow")
_CONNECTORS = frozendict(postgres=_connect_postgres, duckdb=_connect_duckdb, sqlite=_connect_sqlite)


def get_table_name(url: DatabaseUrl, options: ReadOptions) -> str:
    return f"{options.file_format.table} in {url}"


class DatabaseTable:
    def __init__(self, connection: _Connection, dialect: str, table: exp.Table) -> None:
        self._connection = connection
        self._dialect = dialect
        self._table = table
        query = exp.select("*").from_(table).limit(0).sql(dialect)
        self._opaque_types: dict[str, str] = {}
        self._dtypes: dict[str, pl.DataType] = {}
        if not connection.fetch_schema:
            self._dtypes |= next(connection.execute_query(query)).schema
        for field in connection.fetch_schema(query) if connection.fetch_schema else ():
            if str(field.type).startswith(("extension", "binary")):
                self._opaque_types[field.name] = getattr(field.type, "type_name", "")
                self._dtypes[field.name] = pl.String()
            else:
                self._dtypes[field.name] = pl.Series(pa.array([], field.type)).dtype
        self.column_names = list(self._dtypes)

    def _get_column(self, name: str, *, needs_strings: bool) -> StoredColumn:
        column = exp.column(name, quoted=True)
        is_decimal = self._opaque_types.get(name) == "numeric" or self._dtypes[name].is_decimal()
        if is_decimal and not needs_strings:
            return StoredColumn(exp.cast(column, "double"), pl.Float64())
        return StoredColumn(exp.cast(column, "text") if name in self._opaque_types else column, self._dtypes[name])

    def read_batches(self, options: ReadOptions, selection: Mapping[str, str]) -> Iterator[pl.DataFrame]:
        columns = {
            name: self._get_column(stored_name, needs_strings=options.needs_strings(name))
            for stored_name, name in selection.items()
        }
        return self._connection.execute_query(create_query(self._table, columns, options).sql(self._dialect))

    def load_frame(self, max_row_count: int | None) -> pl.DataFrame:
        columns = {name: self._get_column(name, needs_strings=True) for name in self.column_names}
        query = create_query(self._table, columns, ReadOptions())
        query = query if max_row_count is None else query.limit(max_row_count)
        frame = pl.concat(self._connection.execute_query(query.sql(self._dialect)), how="vertical_relaxed")
        frame.columns = self.column_names
        return frame


@contextmanager
def open_table(url: DatabaseUrl, options: ReadOptions) -> Iterator[DatabaseTable]:
    table = parse_table_name(options.file_format.table, url)
    try:
        with _CONNECTORS[url.dialect](url.address, get_table_name(url, options)) as connection:
            yield DatabaseTable(connection, url.dialect, table)
    except ImportError:
        raise DataError(
            f"Reading {url} needs a driver. Install it: python -m pip install {_PACKAGES[url.dialect]}"
        ) from None


def read_database_parts(url: DatabaseUrl, options: ReadOptions) -> Iterator[RawTable]:
    with open_table(url, options) as table:
        yield from convert_batches(
            table.column_names, partial(table.read_batches, options), options, get_table_name(url, options)
        )


def load_database_frame(url: DatabaseUrl, options: ReadOptions, max_row_count: int | None) -> pl.DataFrame:
    with open_table(url, options) as table:
        return table.load_frame(max_row_count)
