"""Running a job as this process: signals, and the conversion of every outcome to an event."""

import asyncio
import copy
import signal
import sys
import traceback
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path

from ppdm_net.errors import DataError, PpdmError, SessionError
from ppdm_net.runtime.jobs import Failed, Finished, Job, ProgressHandler, call_on_stdin_close, read_request, write_event
from ppdm_net.runtime.roles import run_job

_GIL_SWITCH_INTERVAL = 0.001  # The network thread must not wait long for the protocol thread.


async def capture_failure(role: str, work: Awaitable[Finished], *, redacts_errors: bool = False) -> Finished | Failed:
    """With `redacts_errors`, the receiver of the event may not learn a cell or a column name."""
    try:
        return await work
    except PpdmError as error:
        if redacts_errors and isinstance(error, DataError):
            return Failed(
                role,
                error.exit_status,
                f"{error.redacted_message} Run `ppdm check` at that site for the details, or `ppdm party --dry-run`.",
                error.is_relayed,
            )
        return Failed.from_error(role, error)
    except asyncio.CancelledError:
        message = "Interrupted."
    except MemoryError:
        message = "The process ran out of memory."
    except OSError as error:
        message = f"{error.filename or 'The system'}: {error.strerror}."
    except Exception as error:  # Its text could contain a cell, so only its type and location are reported.
        frame = next(
            frame for frame in reversed(traceback.extract_tb(error.__traceback__)) if "ppdm_net" in frame.filename
        )
        location = f"{'/'.join(Path(frame.filename).parts[-2:])}, line {frame.lineno}"
        message = f"Internal error: {type(error).__name__} in {location}. Please report it."
    return Failed(role, SessionError.exit_status, message)


def run_interruptibly[Result](work: Awaitable[Result], *, stops_on_stdin_close: bool = False) -> Result:
    """Run `work` in a new event loop. SIGINT and SIGTERM cancel it."""

    async def await_work() -> Result:
        loop = asyncio.get_running_loop()
        task = asyncio.current_task()
        assert task is not None
        with suppress(NotImplementedError):  # Windows
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                loop.add_signal_handler(signal_number, task.cancel)
        if stops_on_stdin_close:
            call_on_stdin_close(lambda: loop.call_soon_threadsafe(task.cancel))
        return await work

    sys.setswitchinterval(_GIL_SWITCH_INTERVAL)
    return asyncio.run(await_work(), loop_factory=asyncio.SelectorEventLoop)


def execute_job(
    job: Job, on_progress: ProgressHandler, *, redacts_errors: bool = False, stops_on_stdin_close: bool = False
) -> Finished | Failed:
    work = capture_failure(job.role, run_job(job, on_progress), redacts_errors=redacts_errors)
    return run_interruptibly(work, stops_on_stdin_close=stops_on_stdin_close)


def execute_stdin_job(*, redacts_errors: bool) -> None:
    """Run the job of a launcher on another machine or outside this container. A "~" is this host's home."""
    job = read_request(Job)
    job = copy.replace(
        job,
        session_directory=str(Path(job.session_directory).expanduser()),
        output_directory=job.output_directory and str(Path(job.output_directory).expanduser()),
    )
    write_event(execute_job(job, write_event, redacts_errors=redacts_errors, stops_on_stdin_close=True))
