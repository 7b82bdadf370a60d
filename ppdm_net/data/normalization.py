"""When two headers, categories or IDs are equal, and which cells are missing values."""

import re
import string
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

import polars as pl

_TEXT_NA_VALUES = frozenset({"", "?", "n/a", "#n/a", "nan", "null", "\\n", "<na>", ".", "._"}) | {
    f".{letter}"
    for letter in string.ascii_lowercase  # Stata's and SAS's extended missing values.
}
R_NA = "NA"  # Among words it is missing in this spelling only. `inference.categories` has the exception.
# Among words these are categories: sodium, no allergy, a negative test.
_NUMERIC_NA_VALUES = frozenset({"na", "n.a.", "none", "nil", "missing", "unknown", "nat", "-", "--", "–", "—"})
BOOLEAN_WORDS = frozendict(
    dict.fromkeys(["yes", "y", "true", "t", "1", "positive", "pos", "ja", "j", "oui", "sí", "si", "sim"], True)
    | dict.fromkeys(["no", "n", "false", "f", "0", "negative", "neg", "nein", "nee", "non", "não"], False)
)
# What people write for a missing value, in a cell or in a value label. It is only ever a suggestion.
MISSING_VALUE_WORD = re.compile(
    r"(?i)unk(nown)?|refused|declined|missing|unbekannt|inconnu|desconocido|no (answer|data|response)|do(n.t| not) know"
    r"|not (known|recorded|available|applicable|stated|asked|answered)|[nk]\.? ?a\.?|keine angabe|-+|-9+|999+"
)
MISSING_VALUE_HINT = "If that means no value, list it under `missing`."
_INVISIBLE_CHARACTERS = str.maketrans("", "", "\0\u200b\ufeff")
_INTEGRAL_FLOAT = re.compile(r"([+-]?\d+)\.0+")
ESCAPED_FORMULA = r"^'([=+\-@])"
ID_SEPARATOR = "\x1f"  # Between the parts of a composite ID.
_R_EXPONENT = r"(?i)^\d(\.\d+)?e\+\d\d$"


def get_text_na_values(extra_values: Iterable[str] = ()) -> frozenset[str]:
    """Return the lower-case cells that are missing values in a column of categories."""
    return _TEXT_NA_VALUES | {strip_zero_fraction(normalize_text(value)).lower() for value in extra_values}


def get_numeric_na_values(extra_values: Iterable[str] = ()) -> frozenset[str]:
    """Return the lower-case cells that are missing values in a column of numbers or dates."""
    return _TEXT_NA_VALUES | _NUMERIC_NA_VALUES | {value.strip().lower() for value in extra_values}


def normalize_text(text: str) -> str:
    """Return the display form of a cell: NFC, no padding, and no formula escape."""
    text = " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE_CHARACTERS).split())
    return text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text


def strip_zero_fraction(text: str) -> str:
    """Return `1` for `1.0`, as which programs write the integers of a column that has missing values."""
    match = _INTEGRAL_FLOAT.fullmatch(text)
    return match[1] if match else text


def normalize_value(value: str, case_sensitive: bool = False) -> str:
    """Return a key that is equal for all spellings of one category."""
    key = unicodedata.normalize("NFKC", value)
    return key if case_sensitive else key.casefold().rstrip(".") or key


@lru_cache(maxsize=1 << 16)
def normalize_header(name: str) -> str:
    """Return a key that is equal for all spellings of one column name."""
    key = unicodedata.normalize("NFKC", normalize_text(name)).casefold()
    return re.sub(r"[\s_]|(?<=[^\W\d])-(?=[^\W\d])", "", key) or key


def normalize_headers(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(normalize_header, names))


def normalize_ids(ids: pl.Series, case_sensitive: bool) -> pl.Series:
    """Return the keys by which IDs are matched: `7.0` equals `7` and `1e+05` equals `100000`, but `007` is not `7`."""
    keys = ids.fill_null("")
    if not keys.str.contains("[^0-9]").any():
        return keys
    keys = keys.str.normalize("NFKC").str.strip_chars().str.replace(r"^(-?\d+)[.,]0+$", "$1")
    has_exponent = keys.str.contains(_R_EXPONENT)
    if has_exponent.any():
        keys = keys.scatter(has_exponent.arg_true(), [f"{Decimal(key):f}" for key in keys.filter(has_exponent)])
    return keys if case_sensitive else keys.str.to_lowercase()


def localize_spellings(values: list[str], local_values: list[str]) -> list[str]:
    """Replace each of `values` with the spelling that the same category has in `local_values`, if any."""
    exact_matches = set(values) & set(local_values)
    local_by_key = {normalize_value(value): value for value in local_values if value not in exact_matches}
    return [value if value in exact_matches else local_by_key.get(normalize_value(value), value) for value in values]
