"""The SQL that reads a table. sqlglot quotes every name, so that none can be an expression."""

import datetime
import operator
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import polars as pl
from sqlglot import exp

from ppdm_net.config.cohort import Comparison, Constant, Junction, Predicate
from ppdm_net.config.schema import Layout
from ppdm_net.data.normalization import normalize_header
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.errors import DataError

_MAX_EXACT_INTEGER = 2**53
_COMPARISON_TYPES: Mapping[object, type[exp.Binary]] = frozendict(
    {operator.eq: exp.EQ, operator.lt: exp.LT, operator.le: exp.LTE, operator.gt: exp.GT, operator.ge: exp.GTE}
)


class StoredColumn(NamedTuple):
    expression: exp.Expr
    dtype: pl.DataType  # In which the expression's values arrive.


def parse_table_name(text: str | None, url: object) -> exp.Table:
    """The text is NAME, SCHEMA.NAME or CATALOG.SCHEMA.NAME. A name may be a path, as in Spark's parquet./data/rows."""
    if not text:
        raise DataError(f"{url} needs the key `table`, or --table.", "Its table is not named.")
    head, slash, tail = text.partition("/")
    *_, catalog, schema, name = "", "", *head.split(".", 2)
    return exp.table_(name + slash + tail, schema or None, catalog or None, quoted=True)


def _convert_constant(constant: Constant, dtype: pl.DataType) -> exp.Expr | None:
    if dtype == pl.Date:
        with suppress(ValueError):
            return exp.convert(datetime.date.strptime(constant.text, "%Y-%m-%d"))
    if not (constant.is_number and (dtype.is_integer() or dtype == pl.Float64)):
        return None
    value = float(constant.text)
    if abs(value) >= _MAX_EXACT_INTEGER:
        return None
    return exp.convert(int(value)) if value.is_integer() else exp.cast(exp.convert(repr(value)), "double")


def _convert_predicate(predicate: Predicate, columns: Mapping[str, StoredColumn]) -> exp.Expr | None:
    """Return SQL that holds wherever the predicate does, or None.

    Text is compared without letter case or padding, and a missing value need not be NULL. So only comparisons of
    numbers and dates qualify, and no negation.
    """
    if isinstance(predicate, Junction):
        converted = [_convert_predicate(operand, columns) for operand in predicate.operands]
        operands = [operand for operand in converted if operand is not None]
        if predicate.is_conjunction:
            return exp.and_(*operands) if operands else None
        return exp.or_(*operands) if len(operands) == len(converted) else None
    if not isinstance(predicate, Comparison) or normalize_header(predicate.column_name) not in columns:
        return None
    column = columns[normalize_header(predicate.column_name)]
    constants = [_convert_constant(constant, column.dtype) for constant in predicate.constants]
    if any(constant is None for constant in constants):
        return None
    if len(constants) > 1:
        return column.expression.isin(*constants)
    return _COMPARISON_TYPES[predicate.compare](this=column.expression.copy(), expression=constants[0])


def create_query(table: exp.Table, columns: Mapping[str, StoredColumn], options: ReadOptions) -> exp.Query:
    """Select `columns`, which are keyed by their names in the session, and push `where` down.

    The cohort rule counts the rows that each condition excludes, and a text column's type depends on all its cells.
    So an excluded row is still read, with NULL for each cell that neither of those needs.
    """
    key_names = {name for name in columns if options.is_id_column(name) or normalize_header(name) == options.target_key}
    testable = {normalize_header(name): column for name, column in columns.items() if not options.needs_strings(name)}
    can_count_excluded_rows = bool(key_names) and options.layout is Layout.TABLE
    condition = _convert_predicate(Junction(True, options.cohort), testable) if can_count_excluded_rows else None

    def select_cells(name: str, column: StoredColumn) -> exp.Expr:
        is_type_inferred = not options.is_text_column(name) and (
            column.dtype == pl.String or options.needs_strings(name)
        )
        if condition is None or is_type_inferred or name in key_names or normalize_header(name) in options.cohort_names:
            return column.expression
        return exp.case().when(condition, column.expression)

    expressions = (select_cells(name, column).as_(f"c{index}") for index, (name, column) in enumerate(columns.items()))
    return exp.select(*expressions).from_(table)
