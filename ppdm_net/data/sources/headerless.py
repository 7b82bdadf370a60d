"""Telling a header from the first record of a file that has none."""

import re
from collections.abc import Sequence

import numpy as np

from ppdm_net.data.normalization import get_numeric_na_values, normalize_header

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?")


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def _is_series(cells: list[str], *, is_consecutive: bool) -> bool:
    """Column names may be numbers, such as positions, years or wavelengths."""
    steps = np.diff([float(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell)])
    if is_consecutive:
        return len(steps) > 0 and len(steps) == len(cells) - 1 and bool((steps == 1).all())
    return bool((steps > 0).all() or (steps < 0).all())


def is_data_row(row: Sequence[str], body: Sequence[Sequence[str]], header_hints: frozenset[str]) -> bool:
    """Return whether the cells of `row` are like those below them."""
    na_values = get_numeric_na_values()
    other_rows = [other for other in body if other != row]
    cells = [cell.strip() for cell in row]
    similar_count = new_count = 0
    for index, cell in enumerate(cells):
        column = {other[index].strip() for other in other_rows if len(other) > index}
        values = {value for value in column if value.lower() not in na_values}
        if cell.lower() in na_values or (
            values <= {cell} and not _is_value(cell)
        ):  # A matrix may mark an item by its name.
            continue
        is_numeric = 2 * sum(map(_is_value, values)) > len(values)
        if cell in values or (is_numeric and _is_value(cell)):
            similar_count += 1
        elif is_numeric or normalize_header(cell) in header_hints:
            return False
        elif 2 * len(values) <= len(other_rows):  # In a column of IDs, every cell is new.
            new_count += 1
    if new_count:
        return similar_count > 2 * new_count and not _is_series(cells, is_consecutive=False)
    return similar_count > len(cells) // 2 and not _is_series(cells, is_consecutive=True)
