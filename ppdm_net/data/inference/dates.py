"""Parsing dates in their common formats to days since 1970."""

import datetime

import numpy as np
import polars as pl

from ppdm_net.arrays import BoolArray, FloatArray

MILLISECONDS_PER_DAY = 86_400_000
MONTH_PATTERN = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_PATTERN = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{MONTH_PATTERN}[- ]\d{{2,4}}|{MONTH_PATTERN} \d\d?,? \d{{4}})([ T]\d\d?:.*)?$"
)
_UNAMBIGUOUS_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y")
_DAY_FIRST_FORMATS = ("%d/%m/%Y", "%d-%m-%Y")
_MONTH_FIRST_FORMATS = ("%m/%d/%Y", "%m-%d-%Y")
_TIME_FORMATS = (" %H:%M", " %H:%M:%S%.f", "T%H:%M", "T%H:%M:%S%.f", "T%H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p")
_YEAR_1000 = -354_000  # In days. An earlier result comes from a two-digit year.


def matches_date_pattern(strings: pl.Series) -> BoolArray:
    return strings.str.contains(_DATE_PATTERN).to_numpy()


def parse_dates(strings: pl.Series, date_format: str) -> FloatArray:
    """Return NaN where `date_format` does not match."""
    timestamps = strings.str.to_datetime(date_format, time_unit="ms", strict=False)
    milliseconds: FloatArray = timestamps.to_physical().cast(pl.Float64).to_numpy()
    return milliseconds / MILLISECONDS_PER_DAY


def parse_date_candidates(strings: pl.Series) -> list[FloatArray]:
    """Return each string's date if the day comes first, and if the month does."""
    time_formats = ["", *_TIME_FORMATS] if strings.str.contains(":").any() else [""]

    def fill_unparsed(days: FloatArray, date_formats: tuple[str, ...]) -> FloatArray:
        for date_format in date_formats:
            for time_format in time_formats:
                parsed = parse_dates(strings, date_format + time_format)
                days = np.where(np.isnan(days) & (parsed > _YEAR_1000), parsed, days)
        return days

    unambiguous_days = fill_unparsed(np.full(len(strings), np.nan), _UNAMBIGUOUS_FORMATS)
    return [fill_unparsed(unambiguous_days, formats) for formats in (_DAY_FIRST_FORMATS, _MONTH_FIRST_FORMATS)]


def format_date(days: float) -> str:
    timestamp = datetime.datetime(1970, 1, 1) + datetime.timedelta(milliseconds=round(days * MILLISECONDS_PER_DAY))
    return timestamp.isoformat(" ").removesuffix(" 00:00:00")
