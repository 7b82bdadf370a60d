"""Evaluating `where` on a source's rows, in SQL's three-valued logic."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl

from ppdm_net.arrays import BoolArray, FloatArray
from ppdm_net.config.cohort import Comparison, Constant, Junction, Negation, NullTest, Predicate
from ppdm_net.config.problems import Problem, has_errors
from ppdm_net.data.column import CategoricalColumn, Column, ColumnType, NumericColumn
from ppdm_net.data.inference.conversion import ColumnConverter
from ppdm_net.data.inference.dates import parse_date_candidates
from ppdm_net.data.inference.identifiers import find_numeric_identifiers, is_identifying
from ppdm_net.data.normalization import (
    BOOLEAN_WORDS,
    normalize_header,
    normalize_headers,
    normalize_text,
    normalize_value,
    strip_zero_fraction,
)
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.table import Table
from ppdm_net.data.validation import describe_missing_column
from ppdm_net.errors import format_suggestion

_ISO_DATE = r"^\d{4}-"


def _parse_numbers(texts: list[str]) -> FloatArray:
    return pl.Series(texts, dtype=pl.String).str.strip_chars().cast(pl.Float64, strict=False).to_numpy()


class _PredicateEvaluator:
    def __init__(self, columns: Mapping[str, Column], source: str, problems: list[Problem]) -> None:
        self._columns = columns
        self._source = source
        self._problems = problems

    def _add_problem(self, column: Column, description: str, *, is_warning: bool = False) -> None:
        message = f'{self._source}: in `where`, column "{column.name}" {description}'
        self._problems.append(Problem(message, is_warning=is_warning))

    def _compare_numbers(self, column: NumericColumn, comparison: Comparison) -> BoolArray:
        texts = [constant.text for constant in comparison.constants]
        if column.column_type is ColumnType.DATE:
            strings = pl.Series(texts)
            constants = np.where(strings.str.contains(_ISO_DATE), parse_date_candidates(strings)[0], np.nan)
            expected = "dates. Write one as '2020-12-31'"
        else:
            constants = _parse_numbers([{"true": "1", "false": "0"}.get(text, text) for text in texts])
            expected = "numbers"
        if np.isnan(constants).any():
            self._add_problem(column, f"is compared with {texts[np.isnan(constants).argmax()]}, but holds {expected}.")
        if comparison.compare is operator.eq:
            return np.isin(column.values, constants)
        matches: BoolArray = comparison.compare(column.values, constants[0])
        return matches

    def _compare_categories(
        self, column: CategoricalColumn, compare: Callable[[object, object], object], constant: Constant
    ) -> BoolArray:
        """Return an entry for each category."""
        numbers = _parse_numbers(column.categories)
        if constant.is_number and (compare is not operator.eq or not np.isnan(numbers).any()):
            if np.isnan(numbers).any():
                self._add_problem(column, f"is compared with the number {constant.text}, but holds text.")
            return np.array(compare(numbers, float(constant.text)), np.bool)
        keys = np.array([normalize_value(value, column.case_sensitive) for value in column.categories], np.str_)
        key = normalize_value(strip_zero_fraction(normalize_text(constant.text)), column.case_sensitive)
        if compare is operator.eq and key in ("true", "false", "1", "0") and set(keys) <= BOOLEAN_WORDS.keys():
            return np.array([BOOLEAN_WORDS[word] == BOOLEAN_WORDS[key] for word in keys], np.bool)
        matches = np.array(compare(keys, key), np.bool)
        if compare is operator.eq and not matches.any():
            suggestion = format_suggestion(constant.text, column.categories)
            self._add_problem(column, f"never has the value '{constant.text}' here.{suggestion}", is_warning=True)
        return matches

    def _evaluate_comparison(self, comparison: Comparison) -> pl.Series:
        column = self._columns[normalize_header(comparison.column_name)]
        if isinstance(column, NumericColumn):
            matches = self._compare_numbers(column, comparison)
        else:
            results = [self._compare_categories(column, comparison.compare, value) for value in comparison.constants]
            matches = np.append(np.any(results, axis=0), False).take(column.codes)
        return pl.Series(matches).set(pl.Series(~column.is_not_null()), None)

    def evaluate_predicate(self, predicate: Predicate) -> pl.Series:
        match predicate:
            case Comparison():
                return self._evaluate_comparison(predicate)
            case NullTest():
                return pl.Series(~self._columns[normalize_header(predicate.column_name)].is_not_null())
            case Negation():
                return ~self.evaluate_predicate(predicate.operand)
            case Junction():
                combine = operator.and_ if predicate.is_conjunction else operator.or_
                result: pl.Series = reduce(combine, map(self.evaluate_predicate, predicate.operands))
                return result


def _find_keys(table: Table, options: ReadOptions) -> frozenset[str]:
    """Return the normalized headers of the columns whose values identify people."""
    if not options.judges_single_cells:
        return frozenset()
    names = [*find_numeric_identifiers(table), *(column.name for column in table.columns if is_identifying(column))]
    return normalize_headers(names) - options.categorical - options.numeric


def _compute_masks(table: Table, options: ReadOptions, problems: list[Problem]) -> list[BoolArray]:
    evaluator = _PredicateEvaluator(table.columns_by_key, table.source, problems)
    return [evaluator.evaluate_predicate(condition).fill_null(False).to_numpy() for condition in options.cohort]


def apply_cohort(raw_table: RawTable, options: ReadOptions) -> RawTable:
    """Return the table with its `condition_masks`, and without the columns that only `where` reads."""
    if not options.cohort:
        return raw_table
    cells = {name: cells for name, cells in raw_table.columns.items() if normalize_header(name) in options.cohort_names}
    filter_cells = {name: cells.pop(name) for name in list(cells) if not options.is_input_column(name)}
    converters = [
        ColumnConverter(replace(raw_table, columns=filter_cells), options),
        ColumnConverter(replace(raw_table, columns=cells, problems=[]), options),  # The caller finds their problems.
    ]
    source = raw_table.source

    def convert_batch(batch: RawTable) -> Table:
        return Table(source, batch.row_count, [*converter.convert_batch(batch) for converter in converters])

    table = Table.from_batches(raw_table.get_batches().map_batches(convert_batch))
    raw_table = replace(
        raw_table, columns={name: cells for name, cells in raw_table.columns.items() if name not in filter_cells}
    )
    header_keys = normalize_headers(raw_table.header)
    identifying_keys = _find_keys(table, options)
    for key, name in options.cohort_names.items():
        if key not in header_keys:
            message = describe_missing_column(source, raw_table.header, name, "which `where` names")
            raw_table.problems.append(Problem(message))
        elif key in options.id_keys:
            raw_table.problems.append(Problem(f'`where` cannot select by the `id` column "{name}".'))
        elif key in identifying_keys:
            message = (
                f'`where` cannot select by "{name}", whose values identify people. Even a refusal would confirm one.'
            )
            raw_table.problems.append(Problem(message))
    if table.columns_by_key.keys() != options.cohort_names.keys():
        return raw_table
    _compute_masks(table.remove_rows(), options, raw_table.problems)
    if has_errors(raw_table.problems):
        return raw_table
    return raw_table.map_rows(
        lambda batch: replace(batch, condition_masks=_compute_masks(convert_batch(batch), options, []))
    )
