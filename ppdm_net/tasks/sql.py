"""The parts of a SQL expression that classifies a table's rows. Users' text enters only as literals and identifiers."""

import itertools
import re
import string
from collections.abc import Iterable, Sequence
from functools import cache, partial, reduce

import numpy as np
import polars as pl
import sqlglot
from sqlglot import exp

from ppdm_net.config.loader import check_choice
from ppdm_net.data.column import ColumnType
from ppdm_net.data.limits import MAX_MAGNITUDE
from ppdm_net.data.normalization import R_NA, get_text_na_values
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.errors import InputError
from ppdm_net.tasks.conditions import Condition
from ppdm_net.tasks.model import Model

type Term = exp.Expr | float

_TABLE_ALIAS = "t"
_QUALIFIED_NAME = re.compile(r"\w+(\.\w+){1,2}")
_ASCII_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_MAX_ARGUMENT_COUNT = 100  # SQLite allows 127.
_SPACE_VARIANTS = ("\N{NO-BREAK SPACE}", "  ", "  ")  # In turn, each becomes one space.
_SPARK_VARIABLE = "${"  # Spark substitutes it in the whole statement, even within quotes.
# In the dialect that is the key, or else in DuckDB's. SQLite would cast an empty string to 0.
_NUMBER_TEMPLATES = frozendict(
    sqlite="CASE WHEN :cell GLOB '*[0-9]*' THEN CAST(:cell AS REAL) END",
    duckdb=f"CASE WHEN ABS(CAST(:cell AS DOUBLE)) <= {MAX_MAGNITUDE} THEN CAST(:cell AS DOUBLE) END",
)
_DATE_TEMPLATES = frozendict(
    sqlite="ROUND((JULIANDAY(:cell) - 2440587.5) * 86400000) / 86400000",
    spark="UNIX_DATE(CAST(:cell AS DATE)) + (HOUR(:cell) * 3600 + MINUTE(:cell) * 60 + SECOND(:cell)) / 86400",
    duckdb="EPOCH(CAST(:cell AS TIMESTAMP)) / CAST(86400 AS DOUBLE)",
)


def to_expression(term: Term) -> exp.Expr:
    """A number gets an exponent, without which some engines compute in decimals of limited precision."""
    if isinstance(term, exp.Expr):
        return term.copy() if term.parent else term
    literal = exp.Literal(this=np.format_float_scientific(abs(term), trim="0"), is_string=False)
    return exp.Paren(this=exp.Neg(this=literal)) if term < 0 else literal


def _combine_terms(node_type: type[exp.Binary], terms: Sequence[Term]) -> exp.Expr:
    """Long chains are nested, since engines limit an expression's depth."""
    if len(terms) > _MAX_ARGUMENT_COUNT:
        return _combine_terms(
            node_type,
            [_combine_terms(node_type, batch) for batch in itertools.batched(terms, _MAX_ARGUMENT_COUNT, strict=False)],
        )
    operands = map(to_expression, terms)
    result = reduce(lambda left, right: node_type(this=left, expression=right), operands)
    return exp.Paren(this=result) if len(terms) > 1 else result


def add_terms(*terms: Term) -> exp.Expr:
    return _combine_terms(exp.Add, terms)


def multiply_terms(*terms: Term) -> exp.Expr:
    return _combine_terms(exp.Mul, terms)


def join_conditions(conditions: Sequence[exp.Expr]) -> exp.Expr:
    return _combine_terms(exp.And, conditions)


def compare_terms(node_type: type[exp.Binary], left: Term, right: Term) -> exp.Expr:
    return node_type(this=to_expression(left), expression=to_expression(right))


def test_null(term: exp.Expr) -> exp.Expr:
    return compare_terms(exp.Is, term, exp.null())


def select_case(branches: Sequence[tuple[exp.Expr, Term]], default: Term, subject: exp.Expr | None = None) -> exp.Expr:
    if not branches:
        return to_expression(default)
    ifs = [exp.If(this=to_expression(condition), true=to_expression(result)) for condition, result in branches]
    return exp.Case(this=subject, ifs=ifs, default=to_expression(default))


def replace_null(term: exp.Expr, default: Term) -> exp.Expr:
    return exp.Coalesce(this=to_expression(term), expressions=[to_expression(default)])


def select_maximum(*terms: Term) -> exp.Expr:
    """No term may be NULL."""
    if len(terms) > _MAX_ARGUMENT_COUNT:
        return select_maximum(
            *(select_maximum(*batch) for batch in itertools.batched(terms, _MAX_ARGUMENT_COUNT, strict=False))
        )
    first, *others = map(to_expression, terms)
    return exp.Greatest(this=first, expressions=others, ignore_nulls=True) if others else first


class SqlBuilder:
    """Reads a model's columns as `ppdm predict` does: in any letter case, and with the session's marks as missing."""

    def __init__(self, model: Model, dialect: str) -> None:
        check_choice("--sql", dialect, sorted(filter(None, sqlglot.dialects.DIALECT_MODULE_NAMES)))
        self._model = model
        self._dialect = dialect
        self._family = "spark" if dialect in ("spark", "databricks") else dialect
        self._fields = {field.name: field for field in model.fields}
        self._read_options = ReadOptions(missing=(model.missing,))

    def _create_identifier(self, name: str) -> exp.Identifier:
        if self._family == "spark" and _SPARK_VARIABLE in name:
            raise InputError(f'Spark would substitute a variable in the name "{name}". Rename that column.')
        return exp.Identifier(this=name, quoted=True)

    def create_string(self, text: str) -> exp.Expr:
        if self._family != "spark" or _SPARK_VARIABLE not in text:
            return exp.Literal.string(text)
        return _combine_terms(exp.DPipe, [exp.Literal.string(part) for part in re.split(r"(?<=\$)(?=\{)", text)])

    def _get_cell(self, name: str) -> exp.Expr:
        """SQLite would take an unknown name for a string, unless it is qualified."""
        return exp.Column(this=self._create_identifier(name), table=exp.to_identifier(_TABLE_ALIAS))

    def get_number(self, name: str) -> exp.Expr:
        """NULL is a missing value. A date is in days since 1970."""
        templates = _DATE_TEMPLATES if self._fields[name].column_type is ColumnType.DATE else _NUMBER_TEMPLATES
        family = self._family if self._family in templates else "duckdb"
        number = exp.Paren(
            this=exp.replace_placeholders(_parse_template(templates[family], family), cell=self._get_cell(name))
        )
        marks = pl.Series(self._read_options.get_na_values(name), dtype=pl.String).cast(pl.Float64, strict=False)
        return reduce(
            lambda value, mark: exp.Nullif(this=value, expression=to_expression(mark)),
            marks.filter(marks.is_finite()),
            number.unnest() if isinstance(number.this, exp.Case) else number,
        )

    def _get_text(self, name: str, *, keeps_case: bool) -> exp.Expr:
        text = exp.Trim(this=exp.cast(self._get_cell(name), exp.DataType.Type.TEXT, copy=False))
        return text if keeps_case else exp.Lower(this=text)

    def _test_membership(self, text: exp.Expr, values: Iterable[str]) -> exp.Expr:
        return exp.In(this=text, expressions=[self.create_string(value) for value in dict.fromkeys(values)])

    def test_category(self, name: str, *categories: str) -> exp.Expr:
        """NULL for a NULL cell. SQLite lowers only ASCII letters, and stores true as 1, which as a float is 1.0."""
        keeps_case = self._fields[name].case_sensitive
        spellings = []
        for category in categories:
            variants = [category.lower(), category, category.upper(), category.title()]
            spellings += [category] if keeps_case else [text.translate(_ASCII_LOWER_CASE) for text in variants]
            number = {"true": "1", "false": "0"}.get(category.lower(), category)
            spellings += [number, f"{number}.0"] if re.fullmatch(r"-?\d+", number) else []
        text = self._get_text(name, keeps_case=keeps_case)
        for spaces in _SPACE_VARIANTS if any(" " in category for category in categories) else ():
            text = exp.Replace(this=text, expression=exp.Literal.string(spaces), replacement=exp.Literal.string(" "))
        return self._test_membership(text, spellings)

    def test_missing_category(self, name: str) -> exp.Expr:
        literal_values = {value.lower() for value in self._fields[name].literal_values}
        marks = get_text_na_values(self._read_options.get_na_values(name)) | {R_NA.lower()}
        text = replace_null(self._get_text(name, keeps_case=False), exp.Literal.string(""))
        return self._test_membership(text, sorted(marks - literal_values))

    def look_up_category(
        self, name: str, categories: Sequence[str], values: Sequence[float], default: float
    ) -> exp.Expr:
        branches = [
            (self.test_category(name, category), value)
            for category, value in zip(categories, values, strict=True)
            if value != default
        ]
        return select_case(branches, default)

    def test_condition(self, condition: Condition) -> exp.Expr:
        """NULL or false for a missing value."""
        assert condition.column is not None
        if condition.value is not None:
            return self.test_category(condition.column, condition.value)
        bounds = ((exp.GT, condition.above), (exp.LTE, condition.up_to))
        number = partial(self.get_number, condition.column)
        tests = [compare_terms(node_type, number(), bound) for node_type, bound in bounds if bound is not None]
        return join_conditions(tests) if tests else exp.Not(this=exp.Paren(this=test_null(number())))

    def get_class(self, label: int) -> exp.Expr:
        return self.create_string(self._model.classes[label])

    def select_by_margin(self, margin: exp.Expr, tolerance: float) -> exp.Expr:
        """Choose between two classes. `margin` is the second's score minus the first's."""
        return select_case([(compare_terms(exp.GT, margin, tolerance), self.get_class(1))], self.get_class(0))

    def select_by_scores(self, scores: Sequence[exp.Expr], tie_break_step: float) -> exp.Expr:
        """Each later class loses `tie_break_step`."""
        scores = [add_terms(score, -tie_break_step * index) for index, score in enumerate(scores)]
        branches = [(score, self.get_class(index)) for index, score in enumerate(scores[:-1])]
        return select_case(branches, self.get_class(len(scores) - 1), select_maximum(*scores))

    def format_query(self, prediction: exp.Expr, table_name: str) -> str:
        parts = table_name.split(".") if _QUALIFIED_NAME.fullmatch(table_name) else [table_name]
        names = dict(zip(("this", "db", "catalog"), map(self._create_identifier, reversed(parts)), strict=False))
        table = exp.Table(**names, alias=exp.TableAlias(this=exp.to_identifier(_TABLE_ALIAS)))
        columns = exp.Column(this=exp.Star(), table=exp.to_identifier(_TABLE_ALIAS))
        query = exp.Select(expressions=[columns, exp.alias_(prediction, "prediction", copy=False)]).from_(
            table, copy=False
        )
        return query.sql(self._dialect, copy=False) + "\n"


@cache
def _parse_template(text: str, dialect: str) -> exp.Expr:
    return sqlglot.parse_one(text, dialect=dialect)


def export_sql(model: Model, dialect: str, table_name: str) -> str:
    """Return a SELECT of the table's columns and `prediction`."""
    model.check_is_classifier()
    if not table_name:
        raise InputError("--table needs the name of a table.")
    builder = SqlBuilder(model, {"postgresql": "postgres"}.get(dialect.lower(), dialect.lower()))
    try:
        return builder.format_query(model.build_sql(builder), table_name)
    except RecursionError:
        raise InputError("This tree is too deep for one SQL expression. Train with `options.max_depth`.") from None
