"""Tables as data frames and as CSV text."""

import csv
import io
from collections.abc import Iterable

import numpy as np
import polars as pl

from ppdm_net.data.batches import Batches
from ppdm_net.data.column import CategoricalColumn, Column, ColumnType
from ppdm_net.data.inference.dates import MILLISECONDS_PER_DAY
from ppdm_net.data.table import Table, Transactions

_FORMULA = r"(?s)^\s*[=+\-@].|^[\t\r]"  # A sign alone, which may be a class name, is not a formula.
_EMBEDDED_FORMULA = r"[;\t]\s*[=+\-@]"  # It starts a cell in a spreadsheet that splits on these separators.
_NUMBER = r"^[+-]?\d*\.?\d+([eE][+-]?\d+)?$"


def _escape_formulas(strings: pl.Series) -> pl.Series:
    is_formula = (strings.str.contains(_FORMULA) & ~strings.str.contains(_NUMBER)).fill_null(False)
    return ("'" + strings).zip_with(is_formula, strings)


def serialize_csv(frame: pl.DataFrame, *, has_header: bool = True) -> str:
    """Return CSV in which no text runs as a spreadsheet formula."""
    names = _escape_formulas(pl.Series(frame.columns, dtype=pl.String))
    columns = [column.alias("") for column in frame.get_columns()]
    columns = [_escape_formulas(column) if column.dtype == pl.String else column for column in columns]
    text_columns = [names, *(column for column in columns if column.dtype == pl.String)]
    needs_quotes = any(column.str.contains(_EMBEDDED_FORMULA).any() for column in text_columns)
    escaped_frame = pl.DataFrame([column.alias(name) for name, column in zip(names, columns, strict=True)])
    return escaped_frame.write_csv(
        include_header=has_header, quote_style="non_numeric" if needs_quotes else "necessary"
    )


def serialize_csv_batches(frames: Batches[pl.DataFrame]) -> Iterable[str]:
    return frames.map_with_index(lambda index, frame: serialize_csv(frame, has_header=index == 0))


def escape_missing_marks(frame: pl.DataFrame) -> pl.DataFrame:
    """Keep the reader from taking the categories "?" and "NA" for missing values."""
    columns = frame.get_columns()
    return pl.DataFrame(
        [
            column.alias("").str.replace(r"^(\?|NA)$", "'$1").alias(column.name)
            if column.dtype == pl.String
            else column
            for column in columns
        ]
    )


def _convert_to_series(column: Column) -> pl.Series:
    if isinstance(column, CategoricalColumn):
        return column.to_strings()
    values = pl.Series(column.values, nan_to_null=True)
    is_integral = ((values % 1 == 0) & (values.abs() < 2**53)).all()
    if column.column_type is ColumnType.DATE:
        timestamps = (values * MILLISECONDS_PER_DAY).round().cast(pl.Int64).cast(pl.Datetime("ms"))
        return timestamps.cast(pl.Date) if is_integral else timestamps
    return values.cast(pl.Int64) if is_integral else values


def to_dataframe(table: Table) -> pl.DataFrame:
    """Return the IDs, the features and the target."""
    id_columns = [ids.alias(name) for name, ids in table.raw_ids.items()]
    return pl.DataFrame([*id_columns, *(_convert_to_series(column).alias(column.name) for column in table.all_columns)])


def serialize_baskets(transactions: Transactions, row_count: int) -> str:
    """A transaction without items is a missing value, since an empty line would not count."""
    items = np.array(_escape_formulas(transactions.items.to_strings()).to_list(), object)
    text = io.StringIO()
    baskets = np.split(items, transactions.row_indices.searchsorted(np.arange(1, row_count)))
    csv.writer(text, lineterminator="\n").writerows(basket if len(basket) else ["?"] for basket in baskets)
    return text.getvalue()
