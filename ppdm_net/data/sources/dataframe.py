"""polars and pandas data frames. pandas is neither imported nor required."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from ppdm_net.arrays import FloatArray, count_codes, get_min_dtype
from ppdm_net.config.schema import Layout
from ppdm_net.data.dictionary import DictionaryColumn, is_text_dtype
from ppdm_net.data.inference.dates import MILLISECONDS_PER_DAY
from ppdm_net.data.raw_table import RawColumn, RawTable, format_row_number
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.layout import parse_column_names
from ppdm_net.errors import DataError, InputError

FRAME_SOURCE = "The frame"
_SAMPLE_SIZE = 1000


def _is_pandas_frame(frame: object) -> bool:
    return hasattr(frame, "iloc") and hasattr(frame, "columns")


def to_polars(frame: Any) -> pl.DataFrame:
    """Convert a polars or pandas frame, without pyarrow. A named pandas index becomes a column."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not _is_pandas_frame(frame):
        raise InputError(f"Expected a path, a pandas frame or a polars frame, not {type(frame).__name__}.")
    if any(frame.index.names):
        frame = frame.reset_index()
    parse_column_names([str(name) for name in frame.columns], [], FRAME_SOURCE, ReadOptions())
    return pl.DataFrame([_convert_pandas_column(column).alias(str(name)) for name, column in frame.items()])


def match_frame_type(result: pl.DataFrame, input_frame: Any) -> Any:
    """Return `result` as pandas with the index of `input_frame` if that is pandas, and otherwise unchanged."""
    if not _is_pandas_frame(input_frame):
        return result
    frame_type = type(input_frame)

    def convert_column(column: pl.Series) -> Any:
        """pandas converts strings one by one, so it gets only the distinct ones where those are few."""
        if column.dtype != pl.String or 2 * column.head(_SAMPLE_SIZE).n_unique() > _SAMPLE_SIZE:
            return column.to_numpy()
        strings = column.unique().sort(nulls_last=True)
        codes = column.cast(pl.Enum(strings.drop_nulls())).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return frame_type({column.name: strings.to_numpy()})[column.name].array.take(codes)

    columns = {column.name: convert_column(column.alias("")) for column in result.get_columns()}
    return frame_type(columns, index=input_frame.index)


def _convert_pandas_column(column: Any) -> pl.Series:
    if type(column.dtype).__module__.startswith("numpy") and column.dtype.kind in "iufM":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    if column.dtype.name in ("str", "string") and column.dtype.storage == "pyarrow":
        return pl.Series(column.array.__arrow_array__())
    is_categorical = column.dtype.name == "category"
    codes, values = (column.array.codes, column.array.categories) if is_categorical else column.factorize()
    strings = [*map(str, values)]
    dtype = pl.Enum(list(dict.fromkeys(strings))) if is_categorical else pl.String
    return pl.Series([*strings, None], dtype=dtype).gather(codes)  # The missing code, -1, selects None.


def read_dataframe(frame: pl.DataFrame, options: ReadOptions, source: str = FRAME_SOURCE) -> RawTable:
    return convert_frame(frame, parse_column_names(frame.columns, [], source, options), options, source)


def convert_frame(
    frame: pl.DataFrame,
    names: list[str],
    options: ReadOptions,
    source: str,
    locate_row: Callable[[int], str] = format_row_number,
) -> RawTable:
    columns = {
        name: _convert_column(column.alias(""), name, options, source)
        for name, column in zip(names, frame.get_columns(), strict=True)
        if options.includes_column(name)
    }
    is_blank_row = np.zeros(len(frame), np.bool) if options.is_for_prediction else None  # Every row gets a prediction.
    timestamp_names = frozenset(
        name
        for name, dtype in zip(names, frame.dtypes, strict=True)
        if isinstance(dtype, pl.Datetime) and isinstance(columns.get(name), np.ndarray)
    )
    header = list(filter(None, names))
    return RawTable(
        source, header, columns, len(frame), locate_row, is_blank_row=is_blank_row, timestamp_names=timestamp_names
    )


def _convert_column(column: pl.Series, name: str, options: ReadOptions, source: str) -> RawColumn:
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object, pl.Duration):
        raise DataError(f'{source}: column "{name}" has the type {dtype}. List it under `ignore`.')
    if dtype.is_numeric() and not options.needs_strings(name):
        shortest_form = column.cast(pl.String) if dtype == pl.Float32 else column  # 0.1, not 0.10000000149.
        return shortest_form.cast(pl.Float64).to_numpy()
    if is_text_dtype(dtype):
        return DictionaryColumn.from_strings(column)
    is_id = options.is_id_column(name)
    if is_id and dtype.is_integer() and options.layout is Layout.LONG:
        return column
    if isinstance(dtype, pl.Enum) and not is_id:
        return _convert_enum(column, dtype.categories)
    if isinstance(dtype, pl.Categorical) and not is_id:
        return _convert_categorical(column)
    is_plain = options.layout is Layout.TABLE and not (options.needs_strings(name) or options.get_na_values(name))
    if isinstance(dtype, pl.Datetime) and is_plain:  # As text, each timestamp would be another distinct string.
        days: FloatArray = column.dt.epoch("ms").cast(pl.Float64).to_numpy() / MILLISECONDS_PER_DAY
        return days
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    strings = (column.fill_nan(None) if dtype.is_float() else column).cast(pl.String)
    return strings if is_id else DictionaryColumn.from_strings(strings)


def _convert_enum(column: pl.Series, categories: pl.Series) -> DictionaryColumn:
    """The column's codes are dense already, unless a category is unused."""
    category_count = len(categories)
    codes = column.to_physical().fill_null(category_count).to_numpy()
    if not count_codes(codes, category_count + 1)[:-1].all():
        return _convert_categorical(column)
    return DictionaryColumn(codes, [*categories, ""], is_declared_categorical=True)


def _convert_categorical(column: pl.Series) -> DictionaryColumn:
    """Renumber the column's codes densely, since polars may share a mapping among columns."""
    categories = column.unique().drop_nulls()
    used_codes = categories.to_physical().to_numpy()
    null_code = int(used_codes.max(initial=0)) + 1
    lookup = np.zeros(null_code + 1, get_min_dtype(len(used_codes)))
    lookup[used_codes] = np.arange(1, len(used_codes) + 1)
    codes = lookup.take(column.to_physical().fill_null(null_code).to_numpy())
    return DictionaryColumn(codes, ["", *categories.cast(pl.String)], is_declared_categorical=True)
