"""Combining the parties' tables for a pooled run, with the suppression that each party would apply."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ppdm_net.config.problems import Problem, format_problems, get_problems, has_errors
from ppdm_net.config.schema import Session
from ppdm_net.data.alignment import align_tables, concatenate_tables, get_class_warnings
from ppdm_net.data.column_lists import check_listed_columns, find_listed_columns
from ppdm_net.data.join import add_duplicate_problems, create_missing_target_error, join_tables
from ppdm_net.data.table import Table
from ppdm_net.errors import DataError, InputError
from ppdm_net.generators import run_generators_in_lockstep
from ppdm_net.privacy.categories import decide_contributions, find_local_contributions, suppress_classes
from ppdm_net.privacy.cohort import check_horizontal_cohort
from ppdm_net.privacy.contribution import (
    check_class_count,
    check_matched_count,
    check_split_sizes,
    evaluate_clipped_sums,
)
from ppdm_net.privacy.tables import Suppression, suppress_horizontal_table, suppress_vertical_table
from ppdm_net.runtime.party_files import PartyFiles
from ppdm_net.tasks.registry import get_task_type


@dataclass(frozen=True)
class PooledTable:
    table: Table
    horizontal_tables: dict[str, Table]  # Each party's rows under the common schema. Empty for a vertical partition.
    warnings: list[str]
    suppression_notes: dict[str, list[str]]  # By party.
    site_warnings: dict[str, tuple[Problem, ...]]


def read_party_tables(session: Session, session_directory: Path, *, allows_batches: bool = False) -> dict[str, Table]:
    """The tables may have `problems`, unless one cannot be read at all."""
    tables = {}
    problems = {}
    for config in session.party:
        try:
            files = PartyFiles(session, config, session_directory, allows_batches=allows_batches)
            tables[config.name] = files.read_training_table()
            problems[config.name] = tables[config.name].problems
        except DataError as error:
            problems[config.name] = tuple(get_problems(error))
    if len(tables) < len(session.party):
        raise DataError(format_problems(problems, session))
    check_listed_columns(session, [find_listed_columns(session, table) for table in tables.values()])
    return tables


def check_problems(session: Session, tables: Mapping[str, Table]) -> dict[str, tuple[Problem, ...]]:
    """Raise on any error. Return each party's warnings."""
    problems = {name: table.problems for name, table in tables.items()}
    if any(map(has_errors, problems.values())):
        raise DataError(format_problems(problems, session))
    return problems


@contextmanager
def prefix_errors(session: Session, party_name: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(format_problems({party_name: get_problems(error)}, session), error.redacted_message) from None
    except InputError as error:
        raise InputError(f"{party_name}: {error}") from None


def pool_tables(session: Session, tables: Mapping[str, Table]) -> PooledTable:
    return _join_columns(session, tables) if session.is_vertical else _concatenate_rows(session, tables)


def _join_columns(session: Session, tables: Mapping[str, Table]) -> PooledTable:
    min_count = session.privacy.min_count
    site_warnings = check_problems(session, add_duplicate_problems(tables))
    joined = join_tables(tables)
    table = joined.table
    if session.target and not table.target:
        raise create_missing_target_error(session.target)
    notes: dict[str, list[str]] = {name: [] for name in tables}
    if table.target:
        table, class_notes = suppress_classes(table, find_local_contributions(table.target, min_count))
        notes[next(name for name, party_table in tables.items() if party_table.target)] += class_notes
    check_matched_count(table.row_count, min_count)
    check_class_count(len(table.class_names))
    check_split_sizes(session, table.row_count)
    columns = []
    for name, party_table in tables.items():
        own_table = replace(table, columns=[table.get_column(column.name) for column in party_table.columns])
        own_table, own_notes = suppress_vertical_table(own_table, min_count)
        columns += own_table.columns
        notes[name] += own_notes
    return PooledTable(replace(table, columns=columns), {}, joined.warnings, notes, site_warnings)


def _suppress_horizontal_tables(session: Session, tables: Mapping[str, Table]) -> dict[str, tuple[Table, list[str]]]:
    """Drive every party's suppression in lockstep, as the server does."""
    if session.privacy.min_count == 1:
        return {name: (table, []) for name, table in tables.items()}

    def suppress_table(party_name: str, table: Table) -> Suppression:
        with prefix_errors(session, party_name):
            return (yield from suppress_horizontal_table(session, table))

    generators = [suppress_table(name, table) for name, table in tables.items()]
    results = run_generators_in_lockstep(
        generators, lambda requests: decide_contributions(requests, session.privacy.min_count)
    )
    return dict(zip(tables, results, strict=True))


def _concatenate_rows(session: Session, tables: Mapping[str, Table]) -> PooledTable:
    results = _suppress_horizontal_tables(session, tables)
    aligned_tables = align_tables({name: table for name, (table, _) in results.items()}, session)
    site_warnings = check_problems(session, aligned_tables)
    pooled_table = concatenate_tables(list(aligned_tables.values()))
    class_count = len(pooled_table.class_names)
    decisions = [check_horizontal_cohort(table, session.privacy.min_count) for table in aligned_tables.values()]
    run_generators_in_lockstep(decisions, evaluate_clipped_sums)
    if get_task_type(session.task).is_classifier:
        check_class_count(class_count)
    check_split_sizes(session, pooled_table.row_count - max(table.row_count for table in aligned_tables.values()))
    warnings = [*get_class_warnings(name, len(table.class_names), class_count) for name, (table, _) in results.items()]
    notes = {name: notes for name, (_, notes) in results.items()}
    return PooledTable(pooled_table, aligned_tables, warnings, notes, site_warnings)
