"""Joining a vertical partition by ID. Private and pooled runs apply the same rules."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from ppdm_net.arrays import IntArray
from ppdm_net.config.problems import Problem
from ppdm_net.data.alignment import merge_categories
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.limits import MAX_COLUMNS
from ppdm_net.data.normalization import normalize_header, normalize_value
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError


class IdSummary(NamedTuple):
    id_count: int
    has_leading_zeros: bool  # The usual cause of a poor overlap.


class DuplicateColumn(NamedTuple):
    column_index: int
    first_owner: str


@dataclass(frozen=True)
class JoinResult:
    table: Table
    row_indices: IntArray  # Of the joined rows, in the first table.
    warnings: list[str]


def summarize_ids(table: Table) -> IdSummary:
    ids_with_zero = table.id_keys.filter(table.id_keys.str.starts_with("0"))
    return IdSummary(table.row_count, bool(ids_with_zero.str.contains(r"^0\d").any()))


def check_overlap(summaries: Mapping[str, IdSummary], matched_count: int) -> list[str]:
    """Raise if no ID matched. Return a warning if leading zeros seem to have cost matches."""
    id_counts = ", ".join(f"{name} has {summary.id_count:,}" for name, summary in summaries.items())
    overlap = f"{matched_count:,} IDs are common to all parties ({id_counts})."
    padding_parties = [name for name, summary in summaries.items() if summary.has_leading_zeros]
    has_mixed_padding = 0 < len(padding_parties) < len(summaries)
    if has_mixed_padding:
        cause = f"leading zeros or a prefix: 007 at {', '.join(padding_parties)} matches neither 7 nor P007"
    else:
        cause = "that the sites use different ID schemes, prefixes or leading zeros"
    message = f"{overlap} The likely cause is {cause}."
    if not matched_count:
        raise InputError(message)
    has_unmatched_ids = matched_count < min(summary.id_count for summary in summaries.values())
    return [message] if has_mixed_padding and has_unmatched_ids else []


def get_label_keys(target: CategoricalColumn) -> pl.Series:
    """Return each row's label in the form in which the label holders compare them."""
    keys = [normalize_value(value, target.case_sensitive) for value in target.categories]
    return pl.Series(keys).gather(target.codes)


def create_label_mismatch_error(first_party: str, second_party: str) -> InputError:
    return InputError(
        f"{first_party} and {second_party} disagree on the class of some matched rows. Check that their IDs mean the "
        "same people and their classes have the same names (see `recode`), or keep the target in one party's file only."
    )


def create_missing_target_error(target: str) -> InputError:
    return InputError(f'No party has the column "{target}", the session\'s `target`.')


def find_duplicate_problems(table: Table, duplicates: Iterable[DuplicateColumn]) -> Iterator[Problem]:
    for column_index, first_owner in duplicates:
        yield Problem(
            f'{table.source} has the column "{table.columns[column_index].name}", and so has {first_owner}. '
            "If both mean the same, delete one, or the model would count it twice. If they differ, `rename` one."
        )


def find_duplicate_columns(column_keys_by_party: Mapping[str, Sequence[Hashable]]) -> dict[str, list[DuplicateColumn]]:
    """Return each party's columns that an earlier party has too. Raise if the columns are too many in all."""
    column_count = sum(map(len, column_keys_by_party.values()))
    if column_count > MAX_COLUMNS:
        raise InputError(f"The parties have {column_count:,} columns in all; the limit is {MAX_COLUMNS:,}.")
    owners: dict[Hashable, str] = {}
    return {
        party: [
            DuplicateColumn(index, owners[key])
            for index, key in enumerate(keys)
            if owners.setdefault(key, party) != party
        ]
        for party, keys in column_keys_by_party.items()
    }


def add_duplicate_problems(tables: Mapping[str, Table]) -> dict[str, Table]:
    keys = {party: [normalize_header(column.name) for column in table.columns] for party, table in tables.items()}
    return {
        party: tables[party].add_problems(find_duplicate_problems(tables[party], duplicates))
        for party, duplicates in find_duplicate_columns(keys).items()
    }


def join_tables(tables: Mapping[str, Table]) -> JoinResult:
    """Return the rows whose ID is in every table, in the order of the first."""
    matches, *other_frames = (
        table.id_keys.to_frame("id").with_row_index(f"{party} row") for party, table in tables.items()
    )
    for frame in other_frames:
        matches = matches.join(frame, on="id", maintain_order="left")
    warnings = check_overlap({party: summarize_ids(table) for party, table in tables.items()}, len(matches))
    row_indices = {party: matches[f"{party} row"].to_numpy() for party in tables}
    matched = {
        party: table.select_rows(row_indices[party]).remove_unused_categories() for party, table in tables.items()
    }
    first_party = next(iter(tables))
    target = _merge_targets({party: table.target for party, table in matched.items() if table.target})
    joined_table = replace(matched[first_party], columns=[*table.columns for table in matched.values()], target=target)
    return JoinResult(joined_table, row_indices[first_party], warnings)


def _merge_targets(targets: Mapping[str, CategoricalColumn]) -> CategoricalColumn | None:
    if not targets:
        return None
    (first_party, first_target), *other_targets = targets.items()
    for party, target in other_targets:
        if not get_label_keys(target).equals(get_label_keys(first_target)):
            raise create_label_mismatch_error(first_party, party)
    party_counts = Counter([*target.categories for target in targets.values()])
    return first_target.set_categories(merge_categories(party_counts, first_target.case_sensitive))
