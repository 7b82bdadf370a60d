"""The checks of `ppdm check`. Each yields lines and tables, or raises `PpdmError`."""

import copy
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ppdm_net.config.locations import resolve_location
from ppdm_net.config.problems import ProblemError, format_problems, has_errors
from ppdm_net.config.schema import SERVER, Session
from ppdm_net.data.column import CategoricalColumn, Column, ColumnType
from ppdm_net.data.inference.dates import format_date
from ppdm_net.data.inference.numbers import format_number
from ppdm_net.data.normalization import get_numeric_na_values, normalize_header, normalize_headers
from ppdm_net.data.sources.directory import is_file_set
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.net.address import MANAGED_BROKERS
from ppdm_net.net.broker_check import check_broker_access
from ppdm_net.privacy.outliers import merge_summaries, summarize_values
from ppdm_net.reporting.formatting import TextTable
from ppdm_net.runtime import credentials
from ppdm_net.runtime.credentials import CredentialLocation
from ppdm_net.runtime.jobs import Job
from ppdm_net.runtime.party_files import PartyFiles
from ppdm_net.runtime.pooled_tables import pool_tables, read_party_tables
from ppdm_net.tasks.model import get_known_fields

type Finding = str | TextTable


def find_local_parties(session: Session, session_directory: Path) -> list[str]:
    paths = {
        party.name: resolve_location(session_directory, party.model or party.data or "") for party in session.party
    }
    names = [
        party.name
        for party, path in zip(session.party, paths.values(), strict=True)
        if (party.model or party.data) and (not isinstance(path, Path) or path.is_file() or is_file_set(path))
    ]
    if not names:
        first_name = session.party_names[0]
        raise InputError(f"No party's file is on this machine; {first_name}'s would be {paths[first_name]}.")
    return names


def _format_fraction(count: int, total: int) -> str:
    return f"{count / total:.1%}" if total else ""


def _describe_column(column: Column, row_count: int, *, is_target: bool) -> list[str]:
    if isinstance(column, CategoricalColumn):
        return [
            column.name,
            "target" if is_target else column.column_type,
            _format_fraction(int(column.count_codes()[-1]), int(column.count_codes().sum())),
            f"{len(column.categories):,}",
            "",
        ]
    format_value = format_date if column.column_type is ColumnType.DATE else format_number
    summary = column.get_batches().reduce_results(
        lambda batch: summarize_values(batch.values, 1), partial(merge_summaries, 1)
    )
    value_range = (
        f"{format_value(summary.tails[0])} to {format_value(summary.tails[-1])}" if summary.value_count else ""
    )
    return [
        column.name,
        column.column_type,
        _format_fraction(row_count - summary.value_count, row_count),
        "",
        value_range,
    ]


def _describe_table(table: Table, id_keys: frozenset[str]) -> Iterator[Finding]:
    suffix = (
        f", and {table.unlabelled_row_count:,} excluded because the class is missing"
        if table.unlabelled_row_count
        else ""
    )
    yield f"{table.source}: {table.row_count:,} rows{suffix}"
    rows = [_describe_column(column, table.row_count, is_target=column is table.target) for column in table.all_columns]
    used_keys = normalize_headers(column.name for column in table.all_columns)
    for name in table.header:
        key = normalize_header(name)
        if key not in used_keys:
            rows.append([name, "ID" if key in id_keys else "ignored", "", "", ""])
    yield TextTable(["column", "read as", "missing", "categories", "range"], rows, text_column_count=2)
    na_values = get_numeric_na_values()
    for column in table.all_columns:
        for value in column.categories if isinstance(column, CategoricalColumn) else ():
            if value.lower() in na_values:
                yield f'In "{column.name}", "{value}" is a category. If it means "no value", list it under `missing`.'


def check_party_files(job: Job) -> Iterator[Finding]:
    if job.role == SERVER:
        return
    session = job.session
    files = PartyFiles.from_job(job)
    if session.uses_stored_model:
        model = files.load_stored_model()
        kind = "shard of a model" if model.shard else "model"
        yield f"{files.config.model}: this party's {kind} of {model.row_count:,} rows"
        rows = files.read_prediction_table(model.get_input_fields(), is_joint=bool(model.shard), stored_model=model)
    else:
        table = files.read_training_table()
        yield from _describe_table(table, files.read_options.id_keys)
        if has_errors(table.problems):
            raise ProblemError(table.problems, format_problems({job.role: table.problems}, session))
        if table.problems:
            yield format_problems({job.role: table.problems}, session)
        rows = files.read_prediction_table(get_known_fields(table), is_joint=session.is_vertical and not session.reveal)
    if rows:
        yield f"{files.config.predict}: {rows.row_count:,} rows to classify"


def check_private_key(job: Job, *, is_required: bool) -> Iterator[Finding]:
    path = CredentialLocation.from_job(job).key_path
    if any(role.public_key for role in job.session.roles.values()) and (is_required or path.exists()):
        credentials.load_identity(job)
        yield f"{path} belongs to this role's public key."


def check_broker(job: Job) -> Iterator[Finding]:
    if job.broker not in MANAGED_BROKERS:
        yield check_broker_access(
            credentials.load_broker_address(CredentialLocation.from_job(job)), job.session, job.role
        )


def check_combined_tables(session: Session, session_directory: Path) -> list[str]:
    if session.is_differentially_private:  # Nothing is suppressed, and no count is compared.
        session = copy.replace(session, privacy=copy.replace(session.privacy, min_count=1))
    pooled = pool_tables(session, read_party_tables(session, session_directory, allows_batches=True))
    notes = [f"{name}: {note}" for name, party_notes in pooled.suppression_notes.items() for note in party_notes]
    notes += filter(None, [format_problems(pooled.site_warnings, session)])
    return [f"The parties' files fit together, with {pooled.table.row_count:,} rows in all.", *pooled.warnings, *notes]
