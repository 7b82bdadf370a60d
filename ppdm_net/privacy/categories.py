"""Suppression of rare classes, categories and basket items in one party's table."""

import itertools
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray, get_min_dtype
from ppdm_net.config.problems import Problem
from ppdm_net.config.schema import Session
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.normalization import normalize_header, normalize_headers, normalize_value
from ppdm_net.data.table import Table, Transactions
from ppdm_net.privacy.contribution import find_contributions, get_joint_threshold

_MIN_IDENTIFIER_VALUES = 10
_MIN_INFORMATIVE_VALUES = 5  # A party with fewer values says little about whether parties share them.


class ColumnDecision(NamedTuple):
    """The answer to one party about one of its columns. It does not depend on others' counts of a large group."""

    is_contributed: list[bool]  # For each of the party's categories.
    is_identifier: bool


def get_clipped_counts(column: CategoricalColumn, min_count: int) -> dict[str, int]:
    """Return min(count, k) by normalized category, in the order of the codes."""
    counts = np.minimum(column.count_codes()[:-1], min_count).tolist()
    return dict(
        zip((normalize_value(value, column.case_sensitive) for value in column.categories), counts, strict=True)
    )


def decide_contributions[K: Hashable](
    columns_by_party: Sequence[Mapping[K, Mapping[K, int]]], min_count: int
) -> list[list[ColumnDecision]]:
    """Apply the contribution rule to each party's clipped counts, by column key and category key."""
    decisions: list[dict[K, ColumnDecision]] = [{} for _ in columns_by_party]
    for column_key in {*columns for columns in columns_by_party}:
        versions = [columns.get(column_key, {}) for columns in columns_by_party]
        totals: Counter[K] = Counter()
        for counts in versions:
            totals.update(counts)
        # A column that one party alone has is a mismatch of names, which the alignment reports.
        is_common = sum(column_key in columns for columns in columns_by_party) > 1
        is_identifier = is_common and _is_identifier(versions, totals, min_count)
        for party_decisions, counts in zip(decisions, versions, strict=True):
            threshold = get_joint_threshold(min_count)
            is_contributed = [count >= min_count or totals[key] >= threshold for key, count in counts.items()]
            party_decisions[column_key] = ColumnDecision(is_contributed, is_identifier)
    return [
        [party_decisions[key] for key in columns]
        for party_decisions, columns in zip(decisions, columns_by_party, strict=True)
    ]


def _is_identifier[K](versions: Sequence[Mapping[K, int]], totals: Mapping[K, int], min_count: int) -> bool:
    """Return whether most values occur at one party each, and some party would disclose many such values."""
    has_many_exclusive_values = False
    for counts in versions:
        if len(counts) >= _MIN_INFORMATIVE_VALUES:
            exclusive_counts = [count for key, count in counts.items() if totals[key] == count]
            if 2 * len(exclusive_counts) <= len(counts):
                return False
            has_many_exclusive_values |= exclusive_counts.count(min_count) >= _MIN_IDENTIFIER_VALUES
    return has_many_exclusive_values


def get_feature_columns(table: Table) -> list[CategoricalColumn]:
    """Return the categorical features, or the items of a basket file."""
    return [
        column for column in table.all_columns if isinstance(column, CategoricalColumn) and column is not table.target
    ]


def remove_identifiers(session: Session, table: Table, decisions: Sequence[ColumnDecision]) -> Table:
    """Add an error to the table's `problems` for each."""
    declared_keys = normalize_headers(session.categorical)
    names = [
        column.name
        for column, decision in zip(get_feature_columns(table), decisions, strict=True)
        if decision.is_identifier and not table.transactions and normalize_header(column.name) not in declared_keys
    ]
    problems = [
        Problem(
            f'{table.source}: most values of column "{name}" occur at only one site, as names or keys do, and the '
            "model would show them. List it under `ignore`, or under `categorical` to use it.",
            {"ignore": [name]},
        )
        for name in names
    ]
    return table.select_columns(column.name for column in table.columns if column.name not in names).add_problems(
        problems
    )


def find_local_contributions(column: CategoricalColumn, min_count: int) -> BoolArray:
    """Apply the contribution rule to a column of a vertical partition, which has one contributor."""
    return find_contributions(column.count_codes()[:-1], False, min_count)


def find_large_class_rows(target: CategoricalColumn, min_count: int) -> BoolArray:
    return find_local_contributions(target, min_count).take(target.codes)


def suppress_classes(table: Table, is_contributed: BoolArray) -> tuple[Table, list[str]]:
    """Return the table without the rows of the other classes, and notes for the party's own operator."""
    if is_contributed.all():
        return table, []
    result = table.filter_rows(lambda batch: is_contributed.take(batch.labels.codes)).remove_unused_categories()
    return result, format_class_notes(table.row_count - result.row_count)


def format_class_notes(excluded_row_count: int) -> list[str]:
    return [f"Excluded {excluded_row_count:,} rows of rare classes."] if excluded_row_count else []


def select_replacements(
    counts: IntArray, is_contributed: BoolArray, missing_counts: IntArray, column: CategoricalColumn, min_count: int
) -> IntArray:
    """Return the code that each group's suppressed cells get. The arrays are group by category.

    It is that of a missing value, unless too few would then be missing. In that case it is the most frequent remaining
    category, so that totals do not give the suppressed count back. A tie goes to the first by name.
    """
    remaining_counts = counts * is_contributed
    codes_by_name = np.array(
        sorted(range(len(column.categories)), key=lambda code: normalize_value(column.categories[code]))
    )
    most_frequent_codes = codes_by_name[remaining_counts[:, codes_by_name].argmax(axis=1)]
    has_enough_missing = missing_counts + (counts - remaining_counts).sum(axis=1) >= min_count
    return np.where(has_enough_missing | ~remaining_counts.any(axis=1), len(column.categories), most_frequent_codes)


def _create_code_lookup(column: CategoricalColumn, is_contributed: BoolArray, min_count: int) -> IntArray:
    counts = column.count_codes()
    (replacement,) = select_replacements(counts[None, :-1], is_contributed[None], counts[-1:], column, min_count)
    lookup = np.where(np.append(is_contributed, True), np.arange(len(counts)), replacement)
    return lookup.astype(get_min_dtype(len(column.categories)))


def look_up_codes(lookups: Mapping[str, IntArray], table: Table) -> Table:
    """Replace the codes of a batch's columns. A lookup table with two axes is class by code."""

    def get_new_codes(lookup: IntArray, codes: IntArray) -> IntArray:
        return lookup.take(codes) if lookup.ndim == 1 else lookup[table.labels.codes, codes]

    columns = [
        replace(column, codes=get_new_codes(lookups[column.name], column.codes))
        if isinstance(column, CategoricalColumn) and column.name in lookups
        else column
        for column in table.columns
    ]
    return replace(table, columns=columns)


def suppress_categories(table: Table, masks: Sequence[BoolArray], min_count: int) -> tuple[Table, list[str]]:
    """`masks` tells for each of `get_feature_columns` which categories are contributed. Also return notes."""
    lookups: dict[str, IntArray] = {}
    remaining_categories: dict[str, list[str]] = {}
    descriptions = []
    for column, is_contributed in zip(get_feature_columns(table), masks, strict=True):
        if is_contributed.all():
            continue
        descriptions.append(f'{np.count_nonzero(~is_contributed):,} in "{column.name}"')
        if table.transactions:
            pair_indices = np.flatnonzero(is_contributed[column.codes])
            items = column.select_rows(pair_indices).remove_unused_categories()
            table = replace(table, transactions=Transactions(table.transactions.row_indices[pair_indices], items))
        else:
            lookups[column.name] = _create_code_lookup(column, is_contributed, min_count)
            is_used = is_contributed & (column.count_codes()[:-1] > 0)
            remaining_categories[column.name] = list(itertools.compress(column.categories, is_used))
    if lookups:
        table = table.map_rows(partial(look_up_codes, lookups)).set_categories(remaining_categories)
    return table, [f"Suppressed rare categories: {', '.join(descriptions)}."] if descriptions else []
