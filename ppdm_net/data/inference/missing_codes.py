"""Detecting numbers that stand for a missing value."""

import numpy as np
import polars as pl

from ppdm_net.arrays import FloatArray
from ppdm_net.data.inference.numbers import format_number

_MISSING_VALUE_CODES = frozenset([-9999, -999, -99, -9, -1, 99, 999, 9999])
_SAMPLE_SIZE = 1000


def _is_far_from_others(code: float, values: FloatArray) -> bool:
    others = values[~np.isnan(values) & (values != code)]
    if len(np.unique(others[:_SAMPLE_SIZE])) < 3:
        return False
    is_only_negative = code < 0 < others.min() or code < -1 < others.min()
    return bool(is_only_negative or np.abs(others - code).min() > 2 * np.ptp(others))


def find_missing_value_codes(values: FloatArray, minimum: float, maximum: float) -> list[str]:
    """Return the extremes that are customary codes, such as -99, and far from all other values."""
    sample = values[:: 1 + len(values) // _SAMPLE_SIZE]
    codes = (code for code in sorted({minimum, maximum} & _MISSING_VALUE_CODES) if _is_far_from_others(code, sample))
    return [format_number(code) for code in codes if _is_far_from_others(code, values)]


def remove_missing_codes(values: FloatArray, na_values: list[str]) -> FloatArray:
    """Replace the numbers among `na_values` with NaN."""
    if not na_values:
        return values
    codes = pl.Series(na_values, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
    return np.where(np.isin(values, codes.to_numpy()), np.nan, values) if len(codes) else values
