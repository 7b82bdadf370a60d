"""Supervising the processes that run a session's roles, on any backend. `runtime.jobs` defines their interface."""

import math
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from ppdm_net.config.schema import POOLED, Session
from ppdm_net.errors import InputError, PpdmError, SessionError
from ppdm_net.launch.child_process import ChildProcess, start_process, stop_processes
from ppdm_net.runtime.jobs import Event, Failed, Finished, Progress, ProgressHandler, combine_failures, parse_event

DONE_PHASE = "done"
_ROOT_CAUSE_TIMEOUT = 6.0  # Seconds to wait for the other roles' errors, which may have the cause or more problems.
_POLL_INTERVAL = 0.1
_STDERR_LINE_COUNT = 3


def _create_exit_error(exit_status: int, stderr_text: str) -> PpdmError:
    return SessionError(f"The process ended with exit status {exit_status}. {stderr_text}".strip())


@dataclass(frozen=True)
class ProcessSpec:
    roles: list[str]
    command: list[str] | ChildProcess  # Or a process that has been started.
    request: bytes
    create_exit_error: Callable[[int, str], PpdmError] = _create_exit_error  # For an exit without a final event.
    needs_terminal: bool = False


def summarize_stderr(text: str) -> str:
    return " ".join(text.splitlines()[-_STDERR_LINE_COUNT:])


def _read_events(spec: ProcessSpec, child: ChildProcess, events: queue.SimpleQueue[Event]) -> None:
    with suppress(OSError, ValueError):  # The process has exited, which is reported below.
        child.stdin.write(spec.request + b"\n")
        child.stdin.flush()
    running_roles = set(spec.roles)
    with child.stdout:
        for event in filter(None, map(parse_event, child.stdout)):
            if not isinstance(event, Progress):
                running_roles.discard(event.role)
            events.put(event)
    if running_roles:
        exit_status = child.process.wait()
        with suppress(ValueError):  # The file is closed once the run is over.
            child.stderr_file.seek(0)
            stderr_text = child.stderr_file.read().decode(errors="replace")
            error = spec.create_exit_error(exit_status, summarize_stderr(stderr_text))
            events.put(Failed.from_error(spec.roles[0] if len(spec.roles) == 1 else POOLED, error))


def supervise_processes(
    specs: Sequence[ProcessSpec], session: Session, on_progress: ProgressHandler, cancelled: threading.Event
) -> dict[str, Finished]:
    """Return each role's result, or raise the root cause of a failure. No process outlives this call."""
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()
    children: list[ChildProcess] = []
    with ExitStack() as cleanup:
        try:
            for spec in specs:
                child = spec.command
                if not isinstance(child, ChildProcess):
                    child = cleanup.enter_context(start_process(child, {}, needs_terminal=spec.needs_terminal))
                children.append(child)
                threading.Thread(target=_read_events, args=(spec, child, events), daemon=True).start()
            return _collect_results(events, [*spec.roles for spec in specs], session, on_progress, cancelled)
        finally:
            stop_processes(children)


def _collect_results(
    events: queue.SimpleQueue[Event],
    roles: list[str],
    session: Session,
    on_progress: ProgressHandler,
    cancelled: threading.Event,
) -> dict[str, Finished]:
    results: dict[str, Finished] = {}
    failures: list[Failed] = []
    deadline = math.inf
    while len(results) < len(roles):
        if cancelled.is_set():
            raise SessionError("The run was cancelled.")
        if time.monotonic() > deadline or len(results) + len(failures) >= len(roles):
            raise combine_failures(failures, session)
        try:
            event = events.get(timeout=_POLL_INTERVAL)
        except queue.Empty:
            continue
        match event:
            case Progress():
                on_progress(event)
            case Finished():
                results[event.role] = event
                on_progress(Progress(event.role, DONE_PHASE))
            case Failed():
                failures.append(event)
                is_final = not event.is_relayed and (
                    event.exit_status != InputError.exit_status or event.role == POOLED
                )
                deadline = min(deadline, time.monotonic() + (0 if is_final else _ROOT_CAUSE_TIMEOUT))
    return {role: results[role] for role in roles}
