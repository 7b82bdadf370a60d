"""A session's data with another number of parties, or with fewer rows or attributes."""

import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppdm_net.config.schema import PrivacyConfig, Session
from ppdm_net.data.export import escape_missing_marks, serialize_baskets, to_dataframe
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.experiments.split import partition_table
from ppdm_net.files import write_file
from ppdm_net.runtime.pooled_tables import pool_tables, read_party_tables


class DataShape(NamedTuple):
    """The field names are keys of a sweep. None retains the session's own value."""

    parties: int | None = None
    rows: int | None = None
    attributes: int | None = None


class Repartitioner:
    def __init__(self, session: Session, session_directory: Path, temporary_directory: Path) -> None:
        self._session = session
        self._session_directory = session_directory
        self._temporary_directory = temporary_directory
        self._sessions_by_shape = {DataShape(): session}

    @cached_property
    def _pooled_data(self) -> tuple[Table, bool]:
        """The pooled table, and whether only one party has the target."""
        tables = read_party_tables(self._session, self._session_directory)
        label_holder_count = sum(table.target is not None for table in tables.values())
        unsuppressed_session = copy.replace(self._session, privacy=PrivacyConfig(min_count=1))
        return pool_tables(unsuppressed_session, tables).table, label_holder_count == 1

    def validate_shape(self, shape: DataShape) -> None:
        if shape == DataShape():
            return
        table, _ = self._pooled_data
        for key, requested, available in (
            ("rows", shape.rows, table.row_count),
            ("attributes", shape.attributes, len(table.columns)),
        ):
            if requested and requested > available:
                raise InputError(f"The sweep asks for {requested:,} {key}, but the session's data has {available:,}.")

    def get_session(self, shape: DataShape) -> Session:
        """The session has the first attributes, and a sample of rows that is the same in every call."""
        if shape not in self._sessions_by_shape:
            table, has_one_label_holder = self._pooled_data
            if shape.rows:
                table = table.select_rows(np.sort(np.random.default_rng(0).permutation(table.row_count)[: shape.rows]))
            table = replace(table, columns=table.columns[: shape.attributes])
            party_count = shape.parties or len(self._session.party)
            session, shards = partition_table(
                table, self._session, party_count, has_one_label_holder=has_one_label_holder
            )
            keys = {name: {"data": str(self._write_shard(name, shard))} for name, shard in shards.items()}
            self._sessions_by_shape[shape] = session.replace_role_keys(keys)
        return self._sessions_by_shape[shape]

    def _write_shard(self, party_name: str, shard: Table) -> Path:
        """Parquet stores cells unchanged, whereas exported CSV escapes those that look like formulas."""
        suffix = "basket" if shard.transactions else "parquet"
        path = self._temporary_directory / f"{len(self._sessions_by_shape)}-{party_name}.{suffix}"
        if shard.transactions:
            write_file(path, serialize_baskets(shard.transactions, shard.row_count))
        else:
            escape_missing_marks(to_dataframe(shard)).write_parquet(path)
        return path
