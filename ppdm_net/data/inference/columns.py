"""Choosing each column's type, and parsing its cells as that type."""

import itertools
import re
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from ppdm_net.arrays import BoolArray, FloatArray, IntArray
from ppdm_net.config.problems import Keys, Problem, ProblemError, create_problem_error
from ppdm_net.data.column import Column, ColumnType, NumericColumn, create_empty_column
from ppdm_net.data.dictionary import DictionaryColumn
from ppdm_net.data.inference import dates, numbers
from ppdm_net.data.inference.categories import parse_categories, recode_strings
from ppdm_net.data.inference.missing_codes import find_missing_value_codes, remove_missing_codes
from ppdm_net.data.limits import MAX_MAGNITUDE
from ppdm_net.data.normalization import MISSING_VALUE_HINT, get_numeric_na_values, normalize_header, normalize_text
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.errors import DataError

_DIGIT = re.compile(r"\d")
_LEADING_DIGIT = re.compile(rf"\W*({dates.MONTH_PATTERN}\s)?\d", re.IGNORECASE)
_MAX_NUMBERS_AMONG_CATEGORIES = 12
_MAX_SUGGESTED_WORDS = 10


def infer_columns(raw_table: RawTable, options: ReadOptions) -> list[Column]:
    """Return every selected column but the ID. One that cannot be read is empty, and adds to `raw_table.problems`."""
    parsed = {name: cells for name, cells in raw_table.columns.items() if isinstance(cells, np.ndarray)}
    inferrers = {
        name: _ColumnTypeInferrer(name, recode_strings(name, cells, options), raw_table, options)
        for name, cells in raw_table.columns.items()
        if isinstance(cells, DictionaryColumn)
    }
    numeric_inferrers = [inferrer for inferrer in inferrers.values() if inferrer.has_numbers]
    separators = {inferrer.parsed_numbers.infer_decimal_separator() for inferrer in numeric_inferrers} - {None}
    if numeric_inferrers and any(_has_fractions(parsed[name]) for name in parsed.keys() - raw_table.timestamp_names):
        separators.add(".")
    file_separator = separators.pop() if len(separators) == 1 else None
    columns = []
    for name, cells in raw_table.columns.items():
        try:
            if name in parsed:
                column_type = ColumnType.DATE if name in raw_table.timestamp_names else ColumnType.NUMBER
                columns.append(_validate_numbers(NumericColumn(name, parsed[name], column_type), raw_table, options))
            elif name in inferrers:
                columns.append(inferrers[name].parse_column(file_separator))
        except ProblemError as error:
            raw_table.problems.extend(error.problems)
            columns.append(
                create_empty_column(name, len(cells.codes if isinstance(cells, DictionaryColumn) else cells))
            )
    return columns


def has_categories(name: str, text: DictionaryColumn, raw_table: RawTable, options: ReadOptions) -> bool:
    inferrer = _ColumnTypeInferrer(name, recode_strings(name, text, options), raw_table, options)
    return not (inferrer.has_dates or inferrer.has_numbers)


def _has_fractions(values: FloatArray) -> bool:
    return bool((np.floor(values) < values).any())


def _validate_numbers(column: NumericColumn, raw_table: RawTable, options: ReadOptions) -> Column:
    """Apply numeric `missing` codes, and check the range. A column without values gets the type `EMPTY`."""
    values = column.values
    if column.column_type is ColumnType.NUMBER:
        values = remove_missing_codes(values, options.get_na_values(column.name))
    minimum = np.fmin.reduce(values, initial=np.inf)
    maximum = np.fmax.reduce(values, initial=-np.inf)
    if minimum > maximum:
        case_sensitive = normalize_header(column.name) in options.case_sensitive
        return create_empty_column(column.name, len(values), case_sensitive)
    if max(-minimum, maximum) > MAX_MAGNITUDE:
        row_index = int(np.argmax(np.abs(values) > MAX_MAGNITUDE))
        location = raw_table.format_cell_location(column.name, row_index)
        raise create_problem_error(
            f'{location}: column "{column.name}" holds {values[row_index]}, but numbers '
            f"must lie within ±{MAX_MAGNITUDE}. Correct or empty the cell."
        )
    if codes := find_missing_value_codes(values, float(minimum), float(maximum)):
        message = (
            f'{raw_table.source}: column "{column.name}" has {" and ".join(codes)}, far from its other numbers. '
            f"{MISSING_VALUE_HINT}"
        )
        raw_table.problems.append(Problem(message, {"missing": {column.name: codes}}, is_warning=True))
    return replace(column, values=values)


class _ColumnTypeInferrer:
    """Infers the type of a text column. Every mask here is over its distinct strings, not its rows."""

    def __init__(self, name: str, text: DictionaryColumn, raw_table: RawTable, options: ReadOptions) -> None:
        self._name = name
        self._text = text
        self._raw_table = raw_table
        self._options = options
        self._date_format = options.file_format.date_format
        self._must_be_numeric = normalize_header(name) in options.numeric
        self._must_be_text = options.is_text_column(name) or (
            text.is_declared_categorical and not self._must_be_numeric
        )

    @cached_property
    def _strings(self) -> pl.Series:
        return numbers.normalize_numbers(pl.Series(self._text.distinct_strings, dtype=pl.String))

    @cached_property
    def _is_present(self) -> BoolArray:
        na_values = get_numeric_na_values(self._options.get_na_values(self._name))
        return np.array([string.strip().lower() not in na_values for string in self._text.distinct_strings], np.bool)

    @cached_property
    def _has_digits(self) -> bool:
        """Whether a string could be a number or a date. Most text fails this cheap test, and skips all the others."""
        find_digit = _DIGIT.search if self._date_format else _LEADING_DIGIT.match
        return any(map(find_digit, self._text.distinct_strings))

    @cached_property
    def _row_counts(self) -> IntArray:
        return self._text.count_rows()

    def _count_rows(self, mask: BoolArray) -> int:
        return int(self._row_counts[mask & self._is_present].sum())

    @cached_property
    def parsed_numbers(self) -> numbers.ParsedNumbers:
        without_unit = numbers.strip_unit(self._strings, self._is_present) if self._must_be_numeric else None
        return numbers.ParsedNumbers(self._strings if without_unit is None else without_unit)

    @cached_property
    def has_dates(self) -> bool:
        if self._must_be_text or not self._has_digits:
            return False
        is_date = dates.matches_date_pattern(self._strings)
        if self._date_format:
            is_date = is_date | ~np.isnan(dates.parse_dates(self._strings, self._date_format))
        return bool(is_date.any()) and self._count_rows(is_date) > self._count_rows(~is_date)

    @cached_property
    def has_numbers(self) -> bool:
        """Words among numbers are errors if they are rare or the numbers many. `2, 3, 4, more` are categories."""
        if self._must_be_text or self.has_dates:
            return False
        if self._must_be_numeric or not self._has_digits:
            return self._must_be_numeric
        is_number = self.parsed_numbers.is_number & self._is_present
        number_count = self._count_rows(is_number)
        word_count = self._count_rows(~is_number)
        are_words_rare = word_count <= max(1, 0.1 * (number_count + word_count))
        are_numbers_many = int(is_number.sum()) > _MAX_NUMBERS_AMONG_CATEGORIES
        return number_count >= max(word_count, 1) and (are_words_rare or are_numbers_many)

    def parse_column(self, file_separator: str | None) -> Column:
        """`file_separator` is the decimal separator that the file's other columns prove, if any."""
        if self.has_dates:
            return self._expand_values(self._parse_dates(), ColumnType.DATE)
        if self.has_numbers and self._has_padded_codes:
            self._raw_table.problems.append(
                Problem(
                    f'{self._raw_table.source}: column "{self._name}" has codes that differ only in leading zeros, so '
                    "it is read as categories. If they are quantities, list it under `numeric`.",
                    {"categorical": [self._name]},
                    is_warning=True,
                )
            )
        elif self.has_numbers:
            return self._expand_values(self._parse_numbers(file_separator), ColumnType.NUMBER)
        if self._must_be_text:
            return parse_categories(self._name, self._text, self._raw_table, self._options)
        may_have_unit = self._has_digits and self._is_present.sum() > 4
        if may_have_unit and numbers.strip_unit(self._strings, self._is_present) is not None:
            raise self._create_cell_error(
                self._is_present,
                f'a number with a unit. List "{self._name}" under `numeric` to drop the unit, or under `categorical`.',
                {"numeric": [self._name]},
            )
        column = parse_categories(self._name, self._text, self._raw_table, self._options)
        return column if self._is_present.any() else replace(column, column_type=ColumnType.EMPTY)

    def _expand_values(self, distinct_values: FloatArray, column_type: ColumnType) -> Column:
        values = np.where(self._is_present, distinct_values, np.nan).take(self._text.codes)
        return _validate_numbers(NumericColumn(self._name, values, column_type), self._raw_table, self._options)

    def _create_cell_error(self, mask: BoolArray, problem: str, session_keys: Keys = frozendict()) -> DataError:
        row_index, string = self._text.find_first_row(mask)
        location = self._raw_table.format_cell_location(self._name, row_index)
        return create_problem_error(
            f'{location}: column "{self._name}" holds "{normalize_text(string)[:60]}", {problem}', session_keys
        )

    def _check_no_words(self) -> None:
        is_word = self._is_present & ~self.parsed_numbers.is_number
        if not is_word.any():
            return
        number_count = self._count_rows(self.parsed_numbers.is_number)
        word_count = self._count_rows(is_word)
        if not number_count:
            raise self._create_cell_error(is_word, "where a number is needed.")
        other_words = f"one of {word_count:,} cells that are not numbers, " if word_count > 1 else ""
        raise self._create_cell_error(
            is_word,
            f"{other_words}but its other {number_count:,} values are numbers. Correct the cell, add the word to "
            f'`missing`, or list "{self._name}" under `categorical` in the session file.',
            self._suggest_missing_words(is_word),
        )

    def _suggest_missing_words(self, is_word: BoolArray) -> Keys:
        """Words with digits, such as V10.1 or <0.5, are codes or bounds."""
        words = sorted({normalize_text(string) for string in itertools.compress(self._text.distinct_strings, is_word)})
        are_marks = len(words) <= _MAX_SUGGESTED_WORDS and not any(map(_DIGIT.search, words))
        return {"missing": {self._name: words}} if are_marks else {}

    @cached_property
    def _has_padded_codes(self) -> bool:
        """Whether two integers differ only in their leading zeros, as 0117 and 117 do."""
        integers = self._strings.filter(self._strings.str.contains(r"^\d+$").to_numpy() & self._is_present).unique()
        return not self._must_be_numeric and integers.str.strip_chars_start("0").is_duplicated().any()

    def _parse_numbers(self, file_separator: str | None) -> FloatArray:
        self._check_no_words()
        parsed = self.parsed_numbers
        separator = self._options.file_format.decimal or parsed.infer_decimal_separator() or file_separator
        if separator is None and self._raw_table.is_point_decimal and not self._strings.str.contains(",").any():
            separator = "."
        if separator is None and parsed.is_ambiguous.any():
            raise self._create_cell_error(
                parsed.is_ambiguous,
                'which may have a decimal or a thousands separator. Set the party\'s `decimal` key to "." or ",".',
            )
        separator = separator or "."
        is_invalid = parsed.get_invalid_mask(separator) & self._is_present
        if is_invalid.any():
            raise self._create_cell_error(
                is_invalid, f'which does not match the column\'s decimal separator "{separator}". Correct the cell.'
            )
        return parsed.values_by_separator[separator]

    def _parse_dates(self) -> FloatArray:
        remedy = 'Set the party\'s `date_format` key, such as "%d/%m/%Y"'
        candidates = dates.parse_date_candidates(self._strings)
        if self._date_format:
            explicit_days = dates.parse_dates(self._strings, self._date_format)
            candidates = [np.where(np.isnan(explicit_days), days, explicit_days) for days in candidates]
        failure_masks = [self._is_present & np.isnan(days) for days in candidates]
        valid_candidates = [days for days, mask in zip(candidates, failure_masks, strict=True) if not mask.any()]
        if not valid_candidates:
            raise self._create_cell_error(
                min(failure_masks, key=self._count_rows),
                f"which is not a date with a four-digit year like the others. {remedy}, or correct the cell.",
            )
        is_ambiguous = self._is_present & (valid_candidates[0] != valid_candidates[-1])
        if is_ambiguous.any():
            raise self._create_cell_error(is_ambiguous, f"where either the day or the month may come first. {remedy}.")
        return valid_candidates[0]
