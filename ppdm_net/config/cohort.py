"""The key `where`: a SQL condition, parsed into tests of one column against constants."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

lazy import sqlglot
lazy from sqlglot import exp

from ppdm_net.errors import InputError

_MAX_LENGTH = 100_000
_OPERATORS_BY_NODE = frozendict(
    eq=(operator.eq, operator.eq),  # With the column on the left, and on the right.
    lt=(operator.lt, operator.gt),
    lte=(operator.le, operator.ge),
    gt=(operator.gt, operator.lt),
    gte=(operator.ge, operator.le),
)
_SUPPORTED_FORMS = "Compare a column with constants by =, <>, <, <=, >, >=, BETWEEN, IN or IS NULL."


@dataclass(frozen=True)
class Constant:
    text: str
    is_number: bool = False


@dataclass(frozen=True)
class Comparison:
    """True if `compare(cell, constant)` holds for any of `constants`."""

    column_name: str
    compare: Callable[[Any, Any], Any]
    constants: tuple[Constant, ...]


@dataclass(frozen=True)
class NullTest:
    column_name: str


@dataclass(frozen=True)
class Negation:
    operand: Predicate


@dataclass(frozen=True)
class Junction:
    is_conjunction: bool
    operands: tuple[Predicate, ...]


type Predicate = Comparison | NullTest | Negation | Junction


def get_column_names(predicate: Predicate) -> Iterator[str]:
    match predicate:
        case Comparison() | NullTest():
            yield predicate.column_name
        case Negation():
            yield from get_column_names(predicate.operand)
        case Junction():
            for operand in predicate.operands:
                yield from get_column_names(operand)


def _create_unsupported_error(node: exp.Expr, hint: str = _SUPPORTED_FORMS) -> InputError:
    return InputError(f"`where` does not support {node.sql()[:80]}. {hint}")


def _get_column_name(node: exp.Expr) -> str:
    node = node.unnest()
    if not isinstance(node, exp.Column) or node.table or node.is_star:
        raise _create_unsupported_error(node)
    return node.name


def _convert_constant(node: exp.Expr) -> Constant:
    node = node.unnest()
    match node:
        case exp.Literal() | exp.Neg() if node.is_number:
            return Constant(node.sql(), is_number=True)
        case exp.Literal():
            return Constant(node.name)
        case exp.Boolean():
            return Constant("true" if node.this else "false")
        case exp.Cast() if node.this.is_string and node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
            return Constant(node.name)
        case exp.Null():
            raise _create_unsupported_error(node, "Test for a missing value with IS NULL or IS NOT NULL.")
        case exp.Column():
            raise InputError(f"`where` compares two columns. If {node.sql()} is a value, put it in 'single quotes'.")
    raise _create_unsupported_error(node)


def _convert_comparison(node: exp.Expr, key: str) -> Comparison:
    is_reversed = not isinstance(node.this.unnest(), exp.Column) and isinstance(node.expression.unnest(), exp.Column)
    column, constant = (node.expression, node.this) if is_reversed else (node.this, node.expression)
    return Comparison(_get_column_name(column), _OPERATORS_BY_NODE[key][is_reversed], (_convert_constant(constant),))


def _convert_predicate(node: exp.Expr) -> Predicate:
    node = node.unnest()
    match node:
        case exp.And() | exp.Or():
            return Junction(isinstance(node, exp.And), tuple(map(_convert_predicate, node.flatten())))
        case exp.Not():
            return Negation(_convert_predicate(node.this))
        case exp.NEQ():
            return Negation(_convert_comparison(node, "eq"))
        case exp.EQ() | exp.LT() | exp.LTE() | exp.GT() | exp.GTE():
            return _convert_comparison(node, node.key)
        case exp.In() if node.expressions:
            return Comparison(_get_column_name(node.this), operator.eq, tuple(map(_convert_constant, node.expressions)))
        case exp.Between() if not node.args.get("symmetric"):
            name = _get_column_name(node.this)
            bounds = ((operator.ge, node.args["low"]), (operator.le, node.args["high"]))
            return Junction(
                True, tuple(Comparison(name, compare, (_convert_constant(end),)) for compare, end in bounds)
            )
        case exp.Is() if isinstance(node.expression, exp.Null):
            test = NullTest(_get_column_name(node.this))
            return Negation(test) if node.args.get("negate") else test
    raise _create_unsupported_error(node)


def _flatten_conjunction(predicate: Predicate) -> Iterator[Predicate]:
    if isinstance(predicate, Junction) and predicate.is_conjunction:
        for operand in predicate.operands:
            yield from _flatten_conjunction(operand)
    else:
        yield predicate


@cache
def parse_cohort(text: str | None) -> tuple[Predicate, ...]:
    """Return the conditions that a row must all meet. A range is two conditions."""
    if text is None:
        return ()
    if len(text) > _MAX_LENGTH:
        raise InputError(f"`where` has {len(text):,} characters; the limit is {_MAX_LENGTH:,}.")
    try:
        return tuple(_flatten_conjunction(_convert_predicate(sqlglot.condition(text))))
    except sqlglot.errors.SqlglotError, RecursionError:
        raise InputError(
            "`where` is not a SQL condition, such as age >= 40 AND sex = 'Female'. "
            "Put text in 'single quotes', and a column name with spaces or signs in \"double quotes\"."
        ) from None


def list_cohort_columns(text: str | None) -> list[str]:
    return [*get_column_names(condition) for condition in parse_cohort(text)]
