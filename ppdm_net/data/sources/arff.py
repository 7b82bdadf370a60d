"""Weka's ARFF files, with the tokens of Weka's reader."""

import datetime
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ppdm_net.data.dictionary import DictionaryColumn
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.dataframe import convert_frame
from ppdm_net.data.sources.layout import parse_column_names
from ppdm_net.data.sources.text import open_text
from ppdm_net.errors import DataError

_TOKEN = re.compile(
    r"""(?P<quote>['"])(?P<text>(?:\\.|(?!(?P=quote)).)*)(?P=quote)?|(?P<word>[{}]|[^\0-\x20,%'"{}]+)|%.*"""
)
_SPECIAL_CHARACTER = re.compile(r"""['"%{}]|[^\S\0-\x20]""")
_ESCAPE = re.compile(r"\\([0-3]?[0-7]{1,2}|.)")
_ESCAPED_CHARACTERS = frozendict(a="\a", b="\b", f="\f", n="\n", r="\r", t="\t", v="\v")
_DEFAULT_DATE_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
_DATE_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*|.")
# By letter of a Java date pattern. A longer key takes precedence.
_DATE_DIRECTIVES = frozendict(
    y="%Y", yy="%y", yyy="%Y", M="%m", MMM="%b", MMMM="%B", d="%d", D="%j", E="%a", EEEE="%A", a="%p",
    H="%H", h="%I", m="%M", s="%S", S="%f", Z="%z", X="%z", z="%Z",
)  # fmt: skip


class _QuotedText(str):
    """It is never a missing value, a brace or a keyword."""


class _Attribute(NamedTuple):
    name: str
    parse_cell: Callable[[str], object]  # Raises `KeyError` or `ValueError`.
    dtype: pl.DataType
    sparse_default: str


def _replace_escape(match: re.Match[str]) -> str:
    return chr(int(match[1], 8)) if match[1][0] in "01234567" else _ESCAPED_CHARACTERS.get(match[1], match[1])


def _split_tokens(line: str) -> list[str]:
    if not _SPECIAL_CHARACTER.search(line):
        return line.replace(",", " ").split()
    return [
        match["word"] or _QuotedText(_ESCAPE.sub(_replace_escape, match["text"]))
        for match in _TOKEN.finditer(line)
        if match["word"] or match["quote"]
    ]


def _is_symbol(token: str, symbol: str) -> bool:
    return token == symbol and not isinstance(token, _QuotedText)


def _convert_date_field(match: re.Match[str]) -> str:
    if not match[2]:
        return (match[0] if match[1] is None else match[1] or "'").replace("%", "%%")
    keys = [key for key in _DATE_DIRECTIVES if match[0].startswith(key)]
    if not keys:
        raise ValueError(f'the date pattern has the unsupported field "{match[0]}"')
    return _DATE_DIRECTIVES[max(keys, key=len)]


def _parse_date(cell: str, date_format: str) -> datetime.datetime:
    timestamp = datetime.datetime.strptime(cell, date_format)
    return timestamp.replace(tzinfo=None) - (timestamp.utcoffset() or datetime.timedelta())


def _parse_attribute(tokens: list[str]) -> _Attribute:
    if len(tokens) < 2:
        raise ValueError("@attribute needs a name and a type")
    name, kind, *arguments = tokens
    match kind.lower():
        case "{" if len(arguments) > 1 and arguments[-1] == "}":
            values = {value: str(value) for value in arguments[:-1]}
            return _Attribute(name, values.__getitem__, pl.Categorical(), _QuotedText(arguments[0]))
        case "numeric" | "real" | "integer":
            return _Attribute(name, float, pl.Float64(), "0")
        case "string":
            return _Attribute(name, str, pl.String(), "?")
        case "date":
            date_format = _DATE_FIELD.sub(_convert_date_field, arguments[0] if arguments else _DEFAULT_DATE_PATTERN)
            return _Attribute(name, partial(_parse_date, date_format=date_format), pl.Datetime("ms"), "?")
    raise ValueError(f'the type of "{name}" must be numeric, string, date or a list in braces')


def _expand_sparse_row(tokens: list[str], attributes: list[_Attribute]) -> list[str]:
    cells = [attribute.sparse_default for attribute in attributes]
    if len(tokens) % 2 or not _is_symbol(tokens[-1], "}"):
        raise ValueError("a sparse row must be pairs of index and value in braces")
    for index, cell in itertools.batched(tokens[1:-1], 2, strict=True):
        if not index.isdecimal() or int(index) >= len(cells):
            raise ValueError(f'"{index}" is not the index of an attribute')
        cells[int(index)] = cell
    return cells


def _parse_row(tokens: list[str], attributes: list[_Attribute]) -> list[object]:
    if len(tokens) > 3 and _is_symbol(tokens[-3], "{"):
        raise ValueError("instance weights are not supported. Remove them, or repeat the rows")
    cells = _expand_sparse_row(tokens, attributes) if _is_symbol(tokens[0], "{") else tokens
    if len(cells) != len(attributes):
        raise ValueError(f"this row has {len(cells)} values, but there are {len(attributes)} attributes")
    row = []
    for attribute, cell in zip(attributes, cells, strict=True):
        try:
            row.append(None if _is_symbol(cell, "?") else attribute.parse_cell(cell))
        except KeyError, ValueError:
            raise ValueError(f'"{cell[:60]}" does not fit the declaration of "{attribute.name}"') from None
    return row


def _read_rows(path: Path, lines: Iterable[str], attributes: list[_Attribute]) -> Iterator[tuple[int, list[object]]]:
    """Fill `attributes`, then yield each row with its line number."""
    is_in_data = False
    for line_number, line in enumerate(lines, 1):
        tokens = _split_tokens(line)
        keyword = tokens[0].lower() if tokens else "@relation"
        try:
            if is_in_data and tokens:
                yield line_number, _parse_row(tokens, attributes)
            elif keyword == "@attribute":
                attributes.append(_parse_attribute(tokens[1:]))
            elif keyword == "@data" and attributes:
                is_in_data = True
            elif keyword != "@relation":
                raise ValueError("an ARFF file needs @relation, @attribute or @data here")
        except ValueError as error:
            raise DataError(f"{path}, line {line_number}: {error}.") from None


def read_arff(path: Path, options: ReadOptions) -> RawTable:
    attributes: list[_Attribute] = []
    with open_text(path, options.file_format.encoding) as file:
        numbered_rows = list(_read_rows(path, file, attributes))
    names = parse_column_names([attribute.name for attribute in attributes], [], str(path), options)
    schema = {str(index): attribute.dtype for index, attribute in enumerate(attributes)}
    frame = pl.DataFrame([row for _, row in numbered_rows], schema, orient="row")
    line_numbers = [line_number for line_number, _ in numbered_rows]
    raw_table = convert_frame(frame, names, options, str(path), lambda index: f"line {line_numbers[index]}")
    for name, cells in raw_table.columns.items():
        if isinstance(cells, DictionaryColumn) and cells.is_declared_categorical:
            raw_table.columns[name] = replace(cells, has_literal_strings=True)
    return raw_table
