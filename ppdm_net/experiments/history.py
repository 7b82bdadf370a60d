"""The SQLite database in which sweeps store their runs."""

import copy
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from ppdm_net.errors import InputError, format_suggestion
from ppdm_net.runtime.report import Report

HISTORY_FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"ppdm")
_LOCK_TIMEOUT = 30
_SCHEMA = f"""
BEGIN;
CREATE TABLE sweeps (name TEXT PRIMARY KEY, definition TEXT NOT NULL, session TEXT NOT NULL, started TEXT NOT NULL);
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, sweep TEXT NOT NULL REFERENCES sweeps, point TEXT NOT NULL, repeat INTEGER NOT NULL,
    report TEXT NOT NULL, UNIQUE (sweep, point, repeat)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {HISTORY_FORMAT};
COMMIT;
"""

type GridPoint = dict[str, object]  # The value of each key that a sweep varies.


class StoredRun(msgspec.Struct, frozen=True):
    number: int
    sweep: str
    point: GridPoint
    repeat: int
    report: Report


def _encode_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class History:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def register_sweep(self, name: str, digest: str, session_text: str) -> None:
        """Add a sweep, unless one with the same name and digest exists."""
        row = (name, digest, session_text, time.strftime("%Y-%m-%d %H:%M"))
        self._database.execute("INSERT OR IGNORE INTO sweeps VALUES (?, ?, ?, ?)", row)
        if self._database.execute("SELECT definition FROM sweeps WHERE name = ?", (name,)).fetchone()[0] != digest:
            raise InputError(f'The sweep "{name}" had another session, other data or other keys. Choose a new --name.')

    def has_run(self, sweep_name: str, point: GridPoint, repeat: int) -> bool:
        query = "SELECT 1 FROM runs WHERE sweep = ? AND point = ? AND repeat = ?"
        return bool(self._database.execute(query, (sweep_name, _encode_json(point), repeat)).fetchone())

    def add_run(self, sweep_name: str, point: GridPoint, repeat: int, report: Report) -> None:
        row = (sweep_name, _encode_json(point), repeat, _encode_json(copy.replace(report, timeline=[])))
        self._database.execute("INSERT OR IGNORE INTO runs VALUES (NULL, ?, ?, ?, ?)", row)

    def get_sweeps(self) -> dict[str, str]:
        """Return each sweep's start time by name, the oldest first."""
        return dict(self._database.execute("SELECT name, started FROM sweeps ORDER BY rowid"))

    def get_runs(self, name_or_number: str) -> list[StoredRun]:
        """Return the runs of a sweep, or the run with this number."""
        sweeps = self.get_sweeps()
        column = "sweep" if name_or_number in sweeps else "number"
        rows = self._database.execute(
            f"SELECT * FROM runs WHERE {column} = ? ORDER BY number", (name_or_number,)
        ).fetchall()
        if not rows and name_or_number not in sweeps:
            raise InputError(
                f'The history has no sweep or run "{name_or_number}".{format_suggestion(name_or_number, sweeps)}'
            )
        return [
            StoredRun(number, sweep_name, msgspec.json.decode(point), repeat, msgspec.json.decode(report, type=Report))
            for number, sweep_name, point, repeat, report in rows
        ]


@contextmanager
def open_history(path: Path, *, create: bool = False) -> Iterator[History]:
    if create:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.is_file():
        raise InputError(f"There is no history {path}. `ppdm sweep` creates one, and --db selects another.")
    try:
        with closing(sqlite3.connect(path, isolation_level=None, timeout=_LOCK_TIMEOUT)) as database:
            if create and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                database.executescript(_SCHEMA)
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise InputError(f"{path} is not a ppdm history.")
            stored_format = database.execute("PRAGMA user_version").fetchone()[0]
            if stored_format != HISTORY_FORMAT:
                raise InputError(
                    f"{path} has format {stored_format}, and this release reads {HISTORY_FORMAT}. Upgrade ppdm-net."
                )
            yield History(database)
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise InputError(f"Cannot use the history {path}: {error}.") from None
