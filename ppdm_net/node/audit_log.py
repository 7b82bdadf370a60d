"""A site's audit log. Each entry's hash covers the entry and the previous hash, so an edit breaks the chain."""

import hashlib
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from ppdm_net.errors import SessionError

LOG_SCHEMA = """
CREATE TABLE IF NOT EXISTS log (
    number INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT, study TEXT, analyst TEXT, event TEXT, detail TEXT,
    bytes_sent INTEGER, epsilon REAL, result_digest TEXT, hash TEXT
)
"""


class LogEntry(NamedTuple):
    number: int
    time: str
    study: str
    analyst: str
    event: str
    detail: str  # The study's text, or a reason. Never a cell.
    bytes_sent: int | None
    epsilon: float | None
    result_digest: str | None
    hash: str = ""

    def compute_hash(self, previous_hash: str) -> str:
        return hashlib.sha256(msgspec.json.encode([previous_hash, *self[:-1]])).hexdigest()


class AuditLog:
    """The caller holds the transaction, so that an entry is as durable as the change that it records."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def _get_last_number(self) -> int:
        """SQLite remembers it even if entries were deleted."""
        return int(self._connection.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()[0])

    def append_entry(
        self,
        study_id: str,
        analyst: str,
        event: str,
        detail: str = "",
        *,
        bytes_sent: int | None = None,
        epsilon: float | None = None,
        result_digest: str | None = None,
    ) -> None:
        (previous_hash,) = self._connection.execute("SELECT hash FROM log ORDER BY number DESC LIMIT 1").fetchone() or [
            ""
        ]
        timestamp = datetime.now(UTC).isoformat(timespec="seconds")
        epsilon = None if epsilon is None else float(epsilon)
        entry = LogEntry(
            self._get_last_number() + 1, timestamp, study_id, analyst, event, detail, bytes_sent, epsilon, result_digest
        )
        self._connection.execute(
            f"INSERT INTO log VALUES ({', '.join('?' * len(entry))})",
            entry._replace(hash=entry.compute_hash(previous_hash)),
        )

    def iterate_entries(self) -> Iterator[LogEntry]:
        return map(LogEntry._make, self._connection.execute("SELECT * FROM log ORDER BY number"))

    def get_spent_epsilon(self) -> float:
        return float(self._connection.execute("SELECT total(epsilon) FROM log").fetchone()[0])

    def has_charged_study(self, study_id: str) -> bool:
        return bool(self._connection.execute("SELECT 1 FROM log WHERE study = ? AND epsilon", [study_id]).fetchone())

    def verify_chain(self) -> tuple[int, str]:
        """Return the number of entries and the last hash."""
        count, last_hash = 0, ""
        for count, entry in enumerate(self.iterate_entries(), 1):
            if entry.number != count or entry.hash != entry.compute_hash(last_hash):
                raise SessionError(f"The audit log was changed: entry {count} does not match its hash, or is missing.")
            last_hash = entry.hash
        if count != self._get_last_number():
            raise SessionError(f"The audit log was changed: the entries from {count + 1} on are missing.")
        return count, last_hash
