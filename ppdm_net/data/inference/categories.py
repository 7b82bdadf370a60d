"""Text as categories."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ppdm_net.arrays import get_min_dtype
from ppdm_net.config.problems import Problem, create_problem_error
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.dictionary import DictionaryColumn
from ppdm_net.data.limits import MAX_CATEGORIES, MAX_CATEGORY_LENGTH
from ppdm_net.data.normalization import (
    R_NA,
    get_text_na_values,
    normalize_header,
    normalize_text,
    normalize_value,
    strip_zero_fraction,
)
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions

_TWO_LETTER_CODE = re.compile(r"[A-Z]{2}")
_ESCAPED_MARK = re.compile(r"'(\?|NA)")  # As `ppdm split` writes a category that would be read as missing.


def recode_strings(name: str, text: DictionaryColumn, options: ReadOptions) -> DictionaryColumn:
    """Apply the party's `recode`. An exact match precedes one in another spelling."""
    recoding = options.get_recoding(name)
    if not recoding:
        return text
    case_sensitive = normalize_header(name) in options.case_sensitive

    def get_key(string: str) -> str:
        return normalize_value(strip_zero_fraction(normalize_text(string)), case_sensitive)

    values_by_key = {get_key(old_value): new_value for old_value, new_value in recoding.items()}
    strings = [
        recoding.get(normalize_text(string), values_by_key.get(get_key(string), string))
        for string in text.distinct_strings
    ]
    return replace(text, distinct_strings=strings)


def _has_country_codes(strings: Iterable[str]) -> bool:
    na_values = get_text_na_values([R_NA])
    words = [word for word in map(normalize_text, strings) if word.lower() not in na_values]
    return bool(words) and all(map(_TWO_LETTER_CODE.fullmatch, words))


def _uses_r_na(raw_table: RawTable, options: ReadOptions) -> bool:
    return raw_table.has_numeric_na or any(
        isinstance(cells, DictionaryColumn)
        and R_NA in map(str.strip, cells.distinct_strings)
        and not _has_country_codes(cells.distinct_strings)
        and not options.get_recoding(name)
        for name, cells in raw_table.columns.items()
    )


class _CategoryParser:
    """Its lists have an entry for each distinct string."""

    def __init__(self, name: str, text: DictionaryColumn, raw_table: RawTable, options: ReadOptions) -> None:
        self._name = name
        self._key = normalize_header(name)
        self._text = text
        self._raw_table = raw_table
        self._options = options
        self._case_sensitive = self._key in options.case_sensitive
        self._spellings = [normalize_text(string) for string in text.distinct_strings]
        self._literal_values = options.literal_values.get(self._key, ())

    def _describe_cell(self, problem: str, *spellings: str) -> str:
        row_index = max(self._text.find_first_row(np.array(self._spellings) == value)[0] for value in spellings)
        return f'{self._raw_table.format_cell_location(self._name, row_index)}: column "{self._name}" holds {problem}'

    def _is_na_a_category(self) -> bool:
        """Among two-letter codes, NA is Namibia."""
        options = self._options
        if options.is_for_prediction or not options.judges_single_cells or not _has_country_codes(self._spellings):
            return False
        if self._key not in self._options.categorical and _uses_r_na(self._raw_table, self._options):
            problem = (
                '"NA" among two-letter codes, and in other columns "NA" is a missing value. If it is one here too, '
                "list it under `missing`. If it is a code, list the column under `categorical`."
            )
            self._raw_table.problems.append(
                Problem(self._describe_cell(problem, R_NA), {"missing": {self._name: [R_NA]}})
            )
        return True

    def _find_present_codes(self) -> list[int]:
        user_values = self._options.get_na_values(self._name)
        na_values = get_text_na_values(user_values)
        if self._text.has_literal_strings:
            na_values -= get_text_na_values() - {"", *(value.lower() for value in user_values)}
        codes = [
            code
            for code, spelling in enumerate(self._spellings)
            if strip_zero_fraction(spelling).lower() not in na_values or spelling in self._literal_values
        ]
        is_na_explicit = self._text.has_literal_strings or R_NA in self._literal_values
        if any(self._spellings[code] == R_NA for code in codes) and not (is_na_explicit or self._is_na_a_category()):
            codes = [code for code in codes if self._spellings[code] != R_NA]
        return codes

    def _normalize_spellings(self, codes: list[int]) -> dict[int, str]:
        """Read 1.0 as 1, unless the column has two spellings of one integer."""
        spellings = {code: self._spellings[code] for code in codes}
        spellings |= {code: match[1] for code, value in spellings.items() if (match := _ESCAPED_MARK.fullmatch(value))}
        stripped = {
            code: value if value in self._literal_values else strip_zero_fraction(value)
            for code, value in spellings.items()
        }
        if self._case_sensitive and not self._options.is_for_prediction:
            return spellings
        if self._key in self._options.ignore_case or len(set(stripped.values())) == len(set(spellings.values())):
            return stripped
        message = (
            f'{self._raw_table.source}: column "{self._name}" has codes that differ only in a suffix such as ".0", and '
            "they stay apart. List it under `case_sensitive` to keep that suffix at every site, or under `ignore_case` "
            "to merge them."
        )
        self._raw_table.problems.append(Problem(message, {"case_sensitive": [self._name]}, is_warning=True))
        return spellings

    def _select_spellings(self, spellings: dict[int, str], keys: dict[int, str]) -> dict[str, str]:
        """Return the most frequent spelling of each key."""
        codes = sorted(keys, key=spellings.__getitem__)
        if len(set(keys.values())) < len(keys):
            row_counts = self._text.count_rows().tolist()
            codes.sort(key=lambda code: -row_counts[code])
        codes_by_key: dict[str, int] = {}
        conflicts = []
        for code in codes:
            selected_code = codes_by_key.setdefault(keys[code], code)
            if len(spellings[code]) > MAX_CATEGORY_LENGTH:
                problem = f"a value of over {MAX_CATEGORY_LENGTH} characters. List free text under `ignore`."
                raise create_problem_error(
                    self._describe_cell(problem, self._spellings[code]), {"ignore": [self._name]}
                )
            if normalize_value(spellings[code], True) != normalize_value(spellings[selected_code], True):
                conflicts.append(sorted([self._spellings[code], self._spellings[selected_code]]))
        if conflicts and self._key not in self._options.ignore_case:
            first, second = conflicts[0]
            problem = (
                f'both "{first}" and "{second}". If they mean the same, list "{self._name}" under `ignore_case`; '
                "if they differ, under `case_sensitive`."
            )
            self._raw_table.problems.append(
                Problem(self._describe_cell(problem, first, second), {"ignore_case": [self._name]})
            )
        return {key: spellings[code] for key, code in codes_by_key.items()}

    def parse_column(self) -> CategoricalColumn:
        spellings = self._normalize_spellings(self._find_present_codes())
        keys = {code: normalize_value(spelling, self._case_sensitive) for code, spelling in spellings.items()}
        spellings_by_key = self._select_spellings(spellings, keys)
        categories = sorted(spellings_by_key.values())
        category_codes = {category: code for code, category in enumerate(categories)}
        lookup = np.full(len(self._spellings), len(categories), get_min_dtype(len(categories)))
        lookup[list(keys)] = [category_codes[spellings_by_key[key]] for key in keys.values()]
        return CategoricalColumn(self._name, lookup.take(self._text.codes), categories, self._case_sensitive)


def parse_categories(name: str, text: DictionaryColumn, raw_table: RawTable, options: ReadOptions) -> CategoricalColumn:
    """Merge the spellings of each category, and keep the most frequent one."""
    if len(text.distinct_strings) - 1 > MAX_CATEGORIES:
        raise create_problem_error(
            f'{raw_table.source}: column "{name}" has too many different values; the limit '
            f"is {MAX_CATEGORIES:,}. If these are names or free text, list the column under `ignore`.",
            {"ignore": [name]},
        )
    return _CategoryParser(name, text, raw_table, options).parse_column()


def find_literal_values(categories: Iterable[str]) -> tuple[str, ...]:
    """Return the categories that a reader would take for a missing value or for an integer, unless it is told."""
    na_values = get_text_na_values()
    return tuple(
        value
        for value in categories
        if value == R_NA or value.lower() in na_values or strip_zero_fraction(value) != value
    )
