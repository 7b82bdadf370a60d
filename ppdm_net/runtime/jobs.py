"""The job that a launcher gives a role's process, and the events that it gets back.

A job is one JSON line on standard input, and each event one line on standard output. Closing the input stops the
process, which also works through ssh and docker, and if the launcher is killed.
"""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from ppdm_net import __version__
from ppdm_net.config.problems import Problem, ProblemError, format_problems
from ppdm_net.config.schema import POOLED, Session
from ppdm_net.data.column_filter import ColumnFilter
from ppdm_net.errors import InputError, PpdmError, create_error
from ppdm_net.runtime.records import RoleRecord

_EVENT_PREFIX = b"ppdm-event "  # A login script may print to the same pipe.
_output_lock = threading.Lock()


class CredentialPaths(msgspec.Struct, frozen=True, kw_only=True):
    """None selects the default file beside the session."""

    key_file: str | None = None
    password_file: str | None = None
    ca_file: str | None = None
    certificate_file: str | None = None
    certificate_key_file: str | None = None


class Job(msgspec.Struct, frozen=True, kw_only=True):
    session: Session
    role: str
    broker: str
    session_directory: str  # The base of relative paths, and the default location of credentials.
    output_directory: str | None = None  # Gets a directory with the role's name. None uses a temporary one.
    returned_files: tuple[str, ...] = ()
    returns_predictions: bool = False
    private_key: str | None = None
    credential_paths: CredentialPaths = CredentialPaths()
    handshake_timeout: float | None = None
    writes_report: bool = False
    is_launcher_remote: bool = False  # Then the launcher's operator is not the site's.
    records_transcript: bool = False
    is_dry_run: bool = False
    column_filter: ColumnFilter = ColumnFilter()


class Progress(msgspec.Struct, frozen=True, tag=True):
    role: str
    phase: str


class Finished(msgspec.Struct, frozen=True, tag=True):
    role: str
    record: RoleRecord
    files: dict[str, bytes] = {}
    predictions: dict[str, bytes] = {}  # In Arrow IPC format, by party.


class Failed(msgspec.Struct, frozen=True, tag=True):
    role: str
    exit_status: int
    message: str
    is_relayed: bool = False
    problems: list[Problem] = []

    @classmethod
    def from_error(cls, role: str, error: PpdmError) -> Failed:
        problems = error.problems if isinstance(error, ProblemError) else []
        return cls(role, error.exit_status, str(error), error.is_relayed, problems)


def combine_failures(failures: Sequence[Failed], session: Session) -> PpdmError:
    """Return the root cause for the launcher's operator, with the problems of all sites that reported theirs."""
    causes = [failure for failure in failures if not failure.is_relayed]
    first = causes[0] if causes else min(failures, key=lambda failure: bool(failure.problems))
    lines = [
        failure.message if failure.is_relayed or failure.role == POOLED else f"{failure.role}: {failure.message}"
        for failure in [cause for cause in causes if not cause.problems][:1] or ([] if causes else [first])
    ]
    problems = {failure.role: failure.problems for failure in failures if failure.problems}
    if problems and causes:
        lines.append(format_problems({name: problems[name] for name in session.roles if name in problems}, session))
    return create_error(first.exit_status, "\n".join(lines))


type Event = Progress | Finished | Failed
type ProgressHandler = Callable[[Progress], object]


def read_request[T](request_type: type[T]) -> T:
    try:
        return msgspec.json.decode(sys.stdin.buffer.readline(), type=request_type)
    except msgspec.DecodeError:
        raise InputError(f"ppdm-net {__version__} cannot read this job. Install one version everywhere.") from None


def call_on_stdin_close(callback: Callable[[], object]) -> None:
    def wait_and_call() -> None:
        os.read(0, 1)
        callback()

    threading.Thread(target=wait_and_call, daemon=True).start()


def write_event(event: Event) -> None:
    with _output_lock, suppress(OSError):  # The launcher may have exited.
        sys.stdout.buffer.write(_EVENT_PREFIX + msgspec.json.encode(event) + b"\n")
        sys.stdout.buffer.flush()


def parse_event(line: bytes) -> Event | None:
    _, prefix, body = line.partition(_EVENT_PREFIX)
    if not prefix or not body.endswith(b"\n"):
        return None
    event: Event = msgspec.json.decode(body, type=Progress | Finished | Failed)
    return event
