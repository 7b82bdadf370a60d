"""How one site's columns differ from the common schema of a horizontal partition, and what would fix that."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from ppdm_net.config.problems import Problem
from ppdm_net.data.category_problems import CommonCategories, find_category_problems, find_synonyms, quote_values
from ppdm_net.data.column import CategoricalColumn, Column, ColumnType
from ppdm_net.data.inference.numbers import format_number
from ppdm_net.data.normalization import (
    BOOLEAN_WORDS,
    MISSING_VALUE_HINT,
    normalize_header,
    normalize_headers,
    normalize_value,
)
from ppdm_net.data.table import Table

_TYPE_DESCRIPTIONS = frozendict({ColumnType.NUMBER: "numbers", ColumnType.DATE: "dates", ColumnType.CATEGORY: "text"})
_MAX_CODE_COUNT = 12  # A numeric column with more values does not hold codes.
_MISSING_CODE = re.compile(r"-\d+|9+")
_MAX_RENAMED_COLUMNS = 200
_MIN_NAME_SIMILARITY = 0.6


class CommonSchema(NamedTuple):
    column_types: dict[str, ColumnType]  # In order, by the reference party's names.
    reference_party: str
    has_transactions: bool
    target: str | None  # Its name among `column_types`.


def _list_values(column: Column) -> list[str]:
    """Return the categories, or the numbers if they are few enough to be codes."""
    if isinstance(column, CategoricalColumn):
        return column.categories
    numbers = column.get_batches().reduce_results(
        lambda batch: np.unique(batch.values[batch.is_not_null()])[: _MAX_CODE_COUNT + 1], np.union1d
    )
    return list(map(format_number, numbers)) if len(numbers) <= _MAX_CODE_COUNT else []


class SchemaComparer:
    def __init__(
        self, table: Table, schema: CommonSchema, categories: Mapping[str, CommonCategories], min_count: int
    ) -> None:
        """`categories` has the columns in which the parties differ."""
        self._table = table
        self._schema = schema
        self._categories = categories
        self._min_count = min_count
        self._values_by_name: dict[str, list[str]] = {}

    def _get_values(self, column: Column) -> list[str]:
        if column.name not in self._values_by_name:
            self._values_by_name[column.name] = _list_values(column)
        return self._values_by_name[column.name]

    def _get_common_values(self, name: str) -> list[str]:
        return self._categories[name].values if name in self._categories else []

    def _describe_type_mismatch(self, column: Column, name: str) -> Problem:
        common_type = self._schema.column_types[name]
        values, common_values = self._get_values(column), self._get_common_values(name)
        examples = f" ({quote_values(common_values)})" if common_values else ""
        summary = (
            f'{self._table.source}: column "{column.name}" holds {_TYPE_DESCRIPTIONS[column.column_type]} here and '
            f"{_TYPE_DESCRIPTIONS[common_type]}{examples} at other sites."
        )
        if common_type is ColumnType.DATE:
            return Problem(f"{summary} Save it as dates, not as a spreadsheet's serial numbers, or set `date_format`.")
        message = f"{summary} Correct it, `recode` it, or list it under `categorical`."
        words = [value for value in values if not any(map(str.isdigit, value))]
        if common_type is ColumnType.NUMBER and 0 < len(words) < len(values):
            return Problem(
                f"{message} It has {quote_values(words)}. {MISSING_VALUE_HINT}",
                {"missing": {name: words}},
            )
        if values and (synonyms := find_synonyms(values, [], common_values)) and set(values).isdisjoint(common_values):
            return Problem(message, party_keys={"recode": {name: synonyms}})
        if set(values) & set(common_values):
            return Problem(message, {"categorical": [name]})
        other_codes = [value for value in values if value not in ("0", "1")]
        is_binary = len(values) - len(other_codes) == 2 and all(map(_MISSING_CODE.fullmatch, other_codes))
        if is_binary and (synonyms := find_synonyms(["0", "1"], [], common_values)):
            return Problem(message, {"missing": {name: other_codes}}, {"recode": {name: synonyms}})
        if 0 < len(values) <= _MAX_CODE_COUNT:
            message = (
                f"{summary} It has {quote_values(values)}. Look up what the numbers mean, and give one site the "
                'values of the other under its [[party]], as in recode = { COLUMN = { OLD = "NEW" } }.'
            )
        return Problem(message)

    def _compare_column(self, column: Column, name: str) -> Iterator[Problem]:
        is_target = name == self._schema.target and column is not self._table.target
        # The target may have been read as a feature.
        if is_target and set(self._get_values(column)) <= set(self._get_common_values(name)):
            return
        if column.column_type not in (self._schema.column_types[name], ColumnType.EMPTY):
            yield self._describe_type_mismatch(column, name)
        elif isinstance(column, CategoricalColumn) and name in self._categories:
            yield from find_category_problems(self._table, column, name, self._categories[name], self._min_count)

    def _score_rename(self, column: Column, name: str, *, is_at_same_position: bool, is_only_pair: bool) -> float:
        """Return the evidence that `column` is the common column `name`, or 0 for too little."""
        keys, common_keys = (
            set(map(normalize_value, values)) for values in (self._get_values(column), self._get_common_values(name))
        )
        overlap = len(keys & common_keys) / max(1, len(keys | common_keys))
        similarity = SequenceMatcher(a=normalize_header(column.name), b=normalize_header(name)).ratio()
        has_same_type = column.column_type is self._schema.column_types[name]
        return (
            2 * overlap
            + similarity * (similarity >= _MIN_NAME_SIMILARITY)
            + 0.5 * (is_at_same_position and (has_same_type or bool(keys and common_keys)))
            + 0.3 * (has_same_type and is_only_pair)
        )

    def _may_be_same(self, column: Column, name: str) -> bool:
        common_type = self._schema.column_types[name]
        values = self._get_values(column)
        if common_type is ColumnType.NUMBER and not BOOLEAN_WORDS.keys().isdisjoint(map(normalize_value, values)):
            return True
        return column.column_type is common_type or (common_type is ColumnType.CATEGORY and bool(values))

    def _guess_renames(self, extra_columns: list[Column], absent_names: list[str]) -> dict[str, str]:
        """Return the common name for each local name, where there is evidence."""
        positions = {column.name: index for index, column in enumerate(self._table.all_columns)}
        common_positions = {name: index for index, name in enumerate(self._schema.column_types)}
        renames: dict[str, str] = {}
        while True:
            columns = [column for column in extra_columns[:_MAX_RENAMED_COLUMNS] if column.name not in renames]
            names = [name for name in absent_names[:_MAX_RENAMED_COLUMNS] if name not in renames.values()]
            type_counts = Counter(
                [*(column.column_type for column in columns), *map(self._schema.column_types.get, names)]
            )
            scores = {
                (column.name, name): self._score_rename(
                    column,
                    name,
                    is_at_same_position=positions[column.name] == common_positions[name],
                    is_only_pair=type_counts[column.column_type] == 2,
                )
                for column in columns
                for name in names
            }
            if not any(scores.values()):
                return renames
            for (old_name, name), score in sorted(scores.items(), key=lambda entry: -entry[1]):
                if score and old_name not in renames and name not in renames.values():
                    renames[old_name] = name

    def find_problems(self) -> Iterator[Problem]:
        table, reference_party = self._table, self._schema.reference_party
        if bool(table.transactions) != self._schema.has_transactions:
            kind, other_kind = ("baskets", "a table") if table.transactions else ("a table", "baskets")
            yield Problem(
                f"{table.source} is read as {kind}, and the file of {reference_party} as {other_kind}. Set `layout`."
            )
            return
        names = {normalize_header(name): name for name in self._schema.column_types}
        extra_columns = []
        for column in table.all_columns:
            if name := names.get(normalize_header(column.name)):
                yield from self._compare_column(column, name)
            else:
                extra_columns.append(column)
        header_keys = normalize_headers([*table.header, *(column.name for column in table.all_columns)])
        absent_names = [name for key, name in names.items() if key not in header_keys]  # An identifier has its problem.
        renames = self._guess_renames(extra_columns, absent_names)
        absent_names = [name for name in absent_names if name not in renames.values()]
        candidate_names: set[str] = set()  # `ignore` is not suggested for what may be one column under two names.
        for column in extra_columns:
            prefix = f'{table.source} has the column "{column.name}", which {reference_party} lacks'
            if name := renames.get(column.name):
                yield Problem(
                    f'{prefix}, and lacks their "{name}". If they are the same, `rename` it.',
                    party_keys={"rename": {column.name: name}},
                )
                yield from self._compare_column(column, name)
            elif candidates := [name for name in absent_names if self._may_be_same(column, name)]:
                candidate_names.update(candidates)
                yield Problem(
                    f"{prefix}. If it is one of their {quote_values(candidates)}, add "
                    '`rename = { OLD = "NEW" }` under its [[party]]. Otherwise list it under `ignore`.'
                )
            else:
                yield Problem(
                    f"{prefix}. `rename` it to their column, or list it under `ignore`.", {"ignore": [column.name]}
                )
        for name in absent_names:
            yield Problem(
                f'{table.source} lacks the column "{name}", which {reference_party} has. Add it (it may be empty), '
                "`rename` a column to it, or list it under `ignore`.",
                {} if name == self._schema.target or name in candidate_names else {"ignore": [name]},
            )
