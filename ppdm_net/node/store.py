"""A node's durable state, in SQLite beside its policy. The service, its studies and the commands all open it."""

import copy
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypedDict, Unpack

import msgspec

from ppdm_net.errors import DataError, InputError
from ppdm_net.node.audit_log import LOG_SCHEMA, AuditLog
from ppdm_net.node.messages import StudyState, StudyStatus, Submission
from ppdm_net.node.study import Study, parse_study

STATE_FORMAT = 1
_BUSY_TIMEOUT = 60
_SCHEMA = (
    LOG_SCHEMA,
    "CREATE TABLE IF NOT EXISTS studies (id TEXT PRIMARY KEY, state TEXT, content TEXT)",
    "CREATE INDEX IF NOT EXISTS studies_by_state ON studies (state)",
    "CREATE TABLE IF NOT EXISTS approved_selections (selection TEXT PRIMARY KEY)",
    "CREATE TABLE IF NOT EXISTS cohorts (dataset, digest, size INTEGER, hashes BLOB, PRIMARY KEY (dataset, digest))",
    "CREATE TABLE IF NOT EXISTS disclosures (study TEXT PRIMARY KEY, dataset, digest, parties)",
)


class StoredStudy(msgspec.Struct, frozen=True):
    submission: Submission
    status: StudyStatus
    summary: str = ""  # Empty if the text is no valid study.
    selection_key: str | None = None
    local_error: str = ""  # It may quote a cell, so only the site's operator sees it.

    @property
    def study_id(self) -> str:
        return self.submission.study_id

    def parse_study(self) -> Study:
        return parse_study(self.submission.text, self.submission.party_names)


def get_state_directory(policy_path: Path) -> Path:
    return policy_path.with_name(f"{policy_path.stem}-state")


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.log = AuditLog(connection)

    def find_study(self, study_id: str) -> StoredStudy | None:
        row = self.connection.execute("SELECT content FROM studies WHERE id = ?", [study_id]).fetchone()
        return msgspec.json.decode(row[0], type=StoredStudy) if row else None

    def list_studies(self, state: StudyState | None = None) -> list[StoredStudy]:
        rows = self.connection.execute(
            "SELECT content FROM studies WHERE coalesce(state = ?, 1) ORDER BY rowid", [state]
        )
        return [msgspec.json.decode(content, type=StoredStudy) for (content,) in rows]

    def save_study(self, study: StoredStudy) -> None:
        self.connection.execute(
            "INSERT INTO studies VALUES (:id, :state, :content) "
            "ON CONFLICT DO UPDATE SET state = :state, content = :content",
            {"id": study.study_id, "state": study.status.state, "content": msgspec.json.encode(study).decode()},
        )

    def change_status(self, study: StoredStudy, status: StudyStatus, **log_values: Unpack[LogValues]) -> StudyStatus:
        """Store and log it. A study that ends before any total was opened has disclosed nothing."""
        status = copy.replace(
            status, attempt=max(status.attempt, study.status.attempt), has_opened_total=study.status.has_opened_total
        )
        self.save_study(copy.replace(study, status=status))
        event = "started" if status.state is StudyState.RUNNING else status.state
        is_partial = status.has_opened_total and status.state is not StudyState.FINISHED
        detail = status.message + " Totals may have been opened." * is_partial
        self.log.append_entry(study.study_id, study.submission.analyst, event, detail, **log_values)
        if status.state is not StudyState.RUNNING and not status.has_opened_total:
            self.connection.execute("DELETE FROM disclosures WHERE study = ?", [study.study_id])
        return status

    def is_selection_approved(self, selection_key: str) -> bool:
        return bool(
            self.connection.execute("SELECT 1 FROM approved_selections WHERE selection = ?", [selection_key]).fetchone()
        )

    def approve_selection(self, selection_key: str) -> None:
        self.connection.execute("INSERT OR IGNORE INTO approved_selections VALUES (?)", [selection_key])


class LogValues(TypedDict, total=False):
    bytes_sent: int | None
    result_digest: str | None


@contextmanager
def open_store(directory: Path) -> Iterator[Store]:
    """Yield one exclusive transaction. No connection stays open, since the service forks."""
    path = directory / "node.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT, isolation_level=None)) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > STATE_FORMAT:
                raise InputError(
                    f"{path} has format {version}, and this release reads {STATE_FORMAT}. Upgrade ppdm-net."
                )
            for statement in () if version else (*_SCHEMA, f"PRAGMA user_version = {STATE_FORMAT}"):
                connection.execute(statement)
            yield Store(connection)
    except sqlite3.Error as error:
        raise DataError(f"Cannot use {path}: {error}.", "The site cannot write its audit log.") from None
