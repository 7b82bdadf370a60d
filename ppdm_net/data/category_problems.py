"""Finding the categories that one site spells differently from the others."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray
from ppdm_net.config.problems import Problem
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.normalization import BOOLEAN_WORDS, MISSING_VALUE_HINT, MISSING_VALUE_WORD, normalize_value
from ppdm_net.data.table import Table
from ppdm_net.errors import find_similar_name

_MIN_FREQUENT_SHARE = 0.05
_MIN_SIMILARITY = 0.7
_MAX_QUOTED_VALUES = 8
_MAX_COMPARED_CATEGORIES = 200
_SHARED_RANK = 2
USAGE_THRESHOLD = 2


class CommonCategories(NamedTuple):
    """All parties' categories of one column. A site is asked to adopt only a spelling of higher rank than its own."""

    values: list[str]
    ranks: list[int]  # 2 if several parties have it, plus 1 if it is frequent at the reference party.

    @classmethod
    def from_usage(cls, values: list[str], is_reached: BoolArray) -> Self:
        """`is_reached` tells where the sum of the parties' `get_category_usage` reaches `USAGE_THRESHOLD`."""
        return cls(values, (_SHARED_RANK * is_reached[0] + is_reached[1]).tolist())


def _find_frequent_categories(column: CategoricalColumn, row_count: int, min_count: int) -> BoolArray:
    counts = column.count_codes()[:-1]
    return counts >= max(2, min_count, _MIN_FREQUENT_SHARE * row_count)


def get_category_usage(
    column: CategoricalColumn, values: list[str], row_count: int, min_count: int, *, is_reference: bool
) -> IntArray:
    """Return two rows over `values`: 1 if the party has it, and 2 if it is frequent and the party is the reference."""
    usage = np.zeros((2, len(values)), np.int64)
    codes = column.map_codes(values)
    usage[0, codes] = 1
    usage[1, codes] = USAGE_THRESHOLD * is_reference * _find_frequent_categories(column, row_count, min_count)
    return usage


def quote_values(values: Sequence[str]) -> str:
    ellipsis = ", …" if len(values) > _MAX_QUOTED_VALUES else ""
    return ", ".join(f'"{value}"' for value in values[:_MAX_QUOTED_VALUES]) + ellipsis


def find_synonyms(values: Sequence[str], other_values: Sequence[str], preferred: Sequence[str]) -> dict[str, str]:
    """Map all `values` to the `preferred` words for yes and no, or to the `other_values` that they abbreviate."""
    keys = list(map(normalize_value, values))
    if all(key in BOOLEAN_WORDS for key in keys):
        words = {BOOLEAN_WORDS.get(normalize_value(value)): value for value in preferred}
        synonyms = [words.get(BOOLEAN_WORDS[key]) for key in keys]
    else:
        long_values = {normalize_value(value)[0]: value for value in other_values if len(value) > 2 and value.isalpha()}
        synonyms = [long_values.get(key) for key in keys]
    return dict(zip(values, filter(None, synonyms), strict=True)) if all(synonyms) else {}


def _guess_spellings(values: list[str], candidates: list[str]) -> dict[str, str]:
    """Pair by similarity or by a unique initial, and then the last two that remain."""
    guesses = {}
    remaining = candidates[:_MAX_COMPARED_CATEGORIES]
    for value in values[:_MAX_COMPARED_CATEGORIES]:
        key = normalize_value(value)
        expansions = [other for other in remaining if other.lower().startswith(key) or key.startswith(other.lower())]
        guess = expansions[0] if len(expansions) == 1 else find_similar_name(value, remaining, _MIN_SIMILARITY)
        if guess:
            guesses[value] = guess
            remaining.remove(guess)
    unpaired = [value for value in values if value not in guesses]
    return guesses | ({unpaired[0]: remaining[0]} if len(unpaired) == len(remaining) == 1 else {})


def find_category_problems(
    table: Table, column: CategoricalColumn, name: str, common: CommonCategories, min_count: int
) -> Iterator[Problem]:
    """`name` is the column's name in the session. `common` lacks the site's own values if its column has another."""
    get_key = partial(normalize_value, case_sensitive=column.case_sensitive)
    ranks = {get_key(value): rank for value, rank in zip(*common, strict=True)}
    local_ranks = {value: ranks.get(get_key(value), -1) for value in column.categories}
    local_keys = set(map(get_key, column.categories))
    other_values = [value for value in common.values if get_key(value) not in local_keys]
    prefix = f'{table.source}: column "{column.name}"'

    def get_preferred_values(min_rank: int) -> list[str]:
        return [value for value in other_values if ranks[get_key(value)] >= min_rank]

    if len(local_keys) > 1 and not column.case_sensitive:
        synonyms = find_synonyms(column.categories, other_values, get_preferred_values(max(local_ranks.values())))
        if synonyms:
            yield Problem(
                f"{prefix} holds {quote_values(list(synonyms))} where other sites have "
                f"{quote_values(list(synonyms.values()))}. `recode` them or, if they differ, list the column under "
                "`case_sensitive`.",
                party_keys={"recode": {name: synonyms}},
            )
            return
    exclusive_values = [value for value, rank in local_ranks.items() if rank < _SHARED_RANK]
    if not other_values and len(exclusive_values) == len(local_ranks):  # No other site has values in this column.
        return
    if marks := [value for value in exclusive_values if MISSING_VALUE_WORD.fullmatch(value)]:
        message = f"{prefix} has {quote_values(marks)}, which no other site has. {MISSING_VALUE_HINT}"
        yield Problem(message, {"missing": {name: marks}}, is_warning=True)
    is_frequent = dict(
        zip(column.categories, _find_frequent_categories(column, table.row_count, min_count), strict=True)
    )
    words = [value for value in exclusive_values if value not in marks]
    if frequent_words := [value for value in words if is_frequent[value]]:
        candidates = get_preferred_values(max(local_ranks[value] for value in frequent_words) + 1)
        guesses = _guess_spellings(words, candidates) or _guess_spellings(frequent_words, candidates)
        suffix = f" Other sites have {quote_values(candidates)}." if candidates else ""
        yield Problem(
            f"{prefix} often has {quote_values(frequent_words)}, which no other site has.{suffix} Where two values "
            f'mean the same, one site must `recode` its own, as in recode = {{ COLUMN = {{ OLD = "NEW" }} }}.',
            party_keys={"recode": {name: guesses}} if guesses else {},
            is_warning=True,
        )
