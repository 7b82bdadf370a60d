"""Partitioning one table among parties, for a trial or an experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from ppdm_net.config.cohort import list_cohort_columns
from ppdm_net.config.document import Settings, serialize_session
from ppdm_net.config.schema import (
    ALL_COLUMNS,
    COLUMN_TYPE_KEYS,
    MAX_PARTIES,
    FileFormat,
    Layout,
    Partition,
    PartyConfig,
    Session,
)
from ppdm_net.data.baskets.transactions import create_item_columns
from ppdm_net.data.column import CategoricalColumn, Column
from ppdm_net.data.export import escape_missing_marks, serialize_baskets, serialize_csv, to_dataframe
from ppdm_net.data.inference.identifiers import is_identifying
from ppdm_net.data.normalization import normalize_header, normalize_headers
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_header, read_table
from ppdm_net.data.sources.registry import Source
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.files import SESSION_FILE, stage_directory, write_file
from ppdm_net.runtime.party_files import get_read_options
from ppdm_net.runtime.plan import build_session
from ppdm_net.tasks.registry import get_task_type

_DEFAULT_ID_COLUMN = "id"
_NUMBER_OR_DATE = r"^[\d\s.,/+-]+$"


def split_source(
    source: Source,
    output_directory: Path,
    settings: Settings,
    party_count: int,
    *,
    has_one_label_holder: bool = False,
    file_format: FileFormat | None = None,
) -> Table:
    """Write the parties' files and their session file, and return the table. The target defaults to the last column."""
    file_format = file_format or FileFormat()
    keys = {key: value for key, value in settings.items() if value is not None}
    target = str(keys.get("target", ""))
    accepts_baskets = get_task_type(str(keys["task"])).accepts_baskets
    needs_default_target = "target" not in keys and not accepts_baskets
    layout = Layout.TABLE if target or not accepts_baskets or keys.get("layout") == Layout.TABLE else None
    has_baskets = not layout and not keys.keys().isdisjoint(["layout", "item"])
    header_options = ReadOptions(target=target or None, layout=layout, file_format=file_format)
    header = [] if has_baskets else read_header(source, header_options)
    if needs_default_target:
        keys["target"] = target = header[-1]
    id_name = keys.get("id", _DEFAULT_ID_COLUMN)
    if isinstance(id_name, str) and header:  # A single ID that the file lacks is generated.
        has_id = normalize_header(id_name) in normalize_headers(header) - {normalize_header(target)}
    else:
        has_id = "id" in keys
    if has_id or keys["partition"] == Partition.VERTICAL:
        keys.setdefault("id", _DEFAULT_ID_COLUMN)
    session = build_session({"party": [{"name": name} for name in _generate_party_names(party_count)]}, keys)
    options = get_read_options(session, file_format)
    filter_keys = normalize_headers(list_cohort_columns(session.where))  # The parties' files must keep those columns.
    options = replace(
        options, ignore=options.ignore - filter_keys, columns=options.columns and options.columns | filter_keys
    )
    options = replace(options, requires_target=bool(session.target), requires_unique_ids=has_id and session.is_vertical)
    table = read_table(source, options)
    if session.where and table.transactions:
        raise InputError("`ppdm split` writes baskets as lists, which have no columns for `where`.")
    session, shards = partition_table(table, session, party_count, has_one_label_holder=has_one_label_holder)
    _write_session(session, shards, output_directory)
    return table


def _get_filter_names(table: Table, session: Session) -> tuple[str, ...]:
    """Return the columns of `table` that are no features of the session."""
    options = ReadOptions.from_session(session, FileFormat())
    return tuple(column.name for column in table.columns if not options.is_input_column(column.name))


def _generate_party_names(party_count: int) -> list[str]:
    if not 2 <= party_count <= MAX_PARTIES:
        raise InputError(f"A session needs 2 to {MAX_PARTIES} parties, not {party_count}.")
    return [f"party-{number}" for number in range(1, party_count + 1)]


def _split_rows(table: Table, party_count: int) -> list[Table]:
    if table.row_count < party_count:
        raise InputError(f"{table.row_count} rows cannot be split among {party_count} parties.")
    return [table.select_rows(indices) for indices in np.array_split(np.arange(table.row_count), party_count)]


def _split_columns(
    table: Table, party_count: int, id_names: Sequence[str], *, has_one_label_holder: bool
) -> list[Table]:
    if len(table.columns) < party_count:
        raise InputError(f"{len(table.columns)} columns cannot be split among {party_count} parties.")
    ids = table.raw_ids or {id_names[0]: pl.int_range(1, table.row_count + 1, eager=True)}
    return [
        replace(
            table,
            columns=[table.columns[index] for index in column_indices],
            target=None if has_one_label_holder and party_index else table.target,
            raw_ids=ids,
        )
        for party_index, column_indices in enumerate(np.array_split(np.arange(len(table.columns)), party_count))
    ]


def _needs_explicit_type(column: Column, shards: list[Table]) -> bool:
    """Return whether one party's categories could be inferred to be numbers or identifiers."""
    if not isinstance(column, CategoricalColumn) or is_identifying(column):
        return False
    parts = (shard.columns_by_key.get(normalize_header(column.name)) for shard in shards)
    return bool(pl.Series(column.categories, dtype=pl.String).str.contains(_NUMBER_OR_DATE).any()) or any(
        is_identifying(part.remove_unused_categories()) for part in parts if isinstance(part, CategoricalColumn)
    )


def partition_table(
    table: Table, session: Session, party_count: int, *, has_one_label_holder: bool
) -> tuple[Session, dict[str, Table]]:
    """Return `session` with new parties, which have no `data` yet, and each party's table."""
    names = _generate_party_names(party_count)
    if session.is_vertical:
        if table.transactions:
            columns = create_item_columns(table.transactions, table.row_count, table.source)
            table = replace(table, columns=columns, transactions=None)
        shards = _split_columns(table, party_count, session.id_names, has_one_label_holder=has_one_label_holder)
    elif has_one_label_holder:
        raise InputError("--one-label-holder applies to a vertical split.")
    else:
        shards = _split_rows(table, party_count)
    retained_keys = normalize_headers([*(column.name for column in table.all_columns), *session.id_names])
    column_lists = {
        key: tuple(name for name in getattr(session, key) if normalize_header(name) in retained_keys)
        for key in COLUMN_TYPE_KEYS
    }
    ambiguous_names = (column.name for column in table.columns if _needs_explicit_type(column, shards))
    column_lists["categorical"] = tuple(dict.fromkeys([*column_lists["categorical"], *ambiguous_names]))
    parties = tuple(PartyConfig(name=name) for name in names)
    missing = (
        session.missing
        if isinstance(session.missing, tuple)
        else {
            name: values
            for name, values in session.missing.items()
            if name == ALL_COLUMNS or normalize_header(name) in retained_keys
        }
    )
    layout = Layout.TABLE if session.layout and not table.transactions else None
    session = msgspec.structs.replace(
        session,
        party=parties,
        columns=(),
        ignore=_get_filter_names(table, session),
        receiver=None,
        min_parties=None,
        missing=missing,
        layout=layout,
        item=None,
        **column_lists,
    )
    return session, dict(zip(names, shards, strict=True))


def _write_session(session: Session, shards: Mapping[str, Table], output_directory: Path) -> None:
    file_names = {name: f"{name}.{'basket' if shard.transactions else 'csv'}" for name, shard in shards.items()}
    session = session.replace_role_keys({name: {"data": file_name} for name, file_name in file_names.items()})
    with stage_directory(output_directory, [SESSION_FILE, *file_names.values()]) as staging_path:
        for name, shard in shards.items():
            text = (
                serialize_baskets(shard.transactions, shard.row_count)
                if shard.transactions
                else serialize_csv(escape_missing_marks(to_dataframe(shard)))
            )
            write_file(staging_path / file_names[name], text)
        write_file(staging_path / SESSION_FILE, serialize_session(session))
