"""Parsing numbers with decimal commas, thousands separators, accounting signs and units."""

import numpy as np
import polars as pl

from ppdm_net.arrays import BoolArray, FloatArray

_ACCOUNTING_NEGATIVE = r"^(?:\((\d[\d.,' ]*)\)|(\d[\d.,' ]*)-)$"  # (5) and 5- for -5.
_NUMBER_WITH_UNIT = r"^([$€£¥]?) ?([+-]?\d[\d.,' ]*?) ?([^\d\s.,+-][^\d]{0,11})?$"


def normalize_numbers(strings: pl.Series) -> pl.Series:
    strings = strings.str.normalize("NFKC").str.strip_chars().str.replace_many(["−", "’"], ["-", "'"])
    has_unsigned_number = strings.str.contains(r"^[\d.,]+$").any()
    return strings.str.replace(_ACCOUNTING_NEGATIVE, "-${1}${2}") if has_unsigned_number else strings


def format_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _parse_numbers(strings: pl.Series, decimal_separator: str, thousands_separator: str) -> FloatArray:
    grouped_digits = rf"[1-9]\d{{0,2}}((,\d\d)*[{thousands_separator} ']\d{{3}})+"
    is_valid = strings.str.contains(rf"^[+-]?({grouped_digits}|\d*)([{decimal_separator}]\d*)?([eE][+-]?\d+)?$")
    plain_strings = strings.str.replace_all(f"[{thousands_separator} ']", "").str.replace(",", ".", literal=True)
    return np.where(is_valid.to_numpy(), plain_strings.cast(pl.Float64, strict=False).to_numpy(), np.nan)


class ParsedNumbers:
    """Each string's value under either decimal separator. NaN means that it has none."""

    def __init__(self, strings: pl.Series) -> None:
        point_values = _parse_numbers(strings, ".", ",")
        comma_values = _parse_numbers(strings, ",", ".")
        self.values_by_separator = {".": point_values, ",": comma_values}
        self.is_number: BoolArray = ~(np.isnan(point_values) & np.isnan(comma_values))
        self.is_ambiguous: BoolArray = np.abs(point_values - comma_values) > 0

    def get_invalid_mask(self, decimal_separator: str) -> BoolArray:
        """Return which strings are numbers only under the other separator."""
        return self.is_number & np.isnan(self.values_by_separator[decimal_separator])

    def infer_decimal_separator(self) -> str | None:
        """Return the separator under which more strings are valid, if there is one."""
        point_errors = np.count_nonzero(self.get_invalid_mask("."))
        comma_errors = np.count_nonzero(self.get_invalid_mask(","))
        if point_errors == comma_errors:
            return None
        return "." if point_errors < comma_errors else ","


def strip_unit(strings: pl.Series, is_present: BoolArray) -> pl.Series | None:
    """Return the bare numbers if every present string is a number, and exactly one unit or currency occurs."""
    currencies, numbers, suffixes = strings.str.extract_groups(_NUMBER_WITH_UNIT).struct.unnest().get_columns()
    units = (currencies.fill_null("") + suffixes.fill_null("")).filter(is_present)
    if numbers.filter(is_present).null_count() or units.filter(units != "").n_unique() != 1:
        return None
    return numbers.fill_null("")
