"""The launcher's child processes. This module imports little, so that the fork server starts early."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, NamedTuple

from ppdm_net.errors import InputError
lazy from ppdm_net.net.address import EMBEDDED_BROKER

EMBEDDED_BROKER_FLAG = "--embedded-broker"
_SHUTDOWN_TIMEOUT = 8.0


class ChildProcess(NamedTuple):
    process: subprocess.Popen[bytes]
    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr_file: IO[bytes]


@contextmanager
def start_process(
    command: Sequence[str], environment: Mapping[str, str], *, needs_terminal: bool = False
) -> Iterator[ChildProcess]:
    """Kill the process on exit, unless it has ended."""
    with ExitStack() as cleanup:
        stderr_file = cleanup.enter_context(tempfile.TemporaryFile())
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr_file,
                env={**os.environ, **environment},
                start_new_session=not needs_terminal,  # Ctrl-C reaches only the launcher.
            )
        except FileNotFoundError:
            raise InputError(f"{command[0]} is not installed on this machine.") from None
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        assert process.stdin is not None
        assert process.stdout is not None
        yield ChildProcess(process, process.stdin, process.stdout, stderr_file)


def stop_processes(children: Sequence[ChildProcess]) -> None:
    """Close each standard input, and wait up to `_SHUTDOWN_TIMEOUT` for the processes to exit."""
    for child in children:
        with suppress(OSError):
            child.stdin.close()
    deadline = time.monotonic() + _SHUTDOWN_TIMEOUT
    for child in children:
        try:
            child.process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            child.process.kill()
            child.process.wait()


@contextmanager
def start_fork_server(backend: str, broker: str | None, *, is_pooled: bool) -> Iterator[ChildProcess | None]:
    """Yield a fork server for one session, or None unless `backend` is local.

    It imports the libraries while the caller loads the session. It is a new interpreter, because the caller may have
    threads, as a notebook does.
    """
    if backend != "local":
        yield None
        return
    command = [sys.executable, "-P", "-m", "ppdm_net.launch.fork_server"]
    if not is_pooled and (not broker or broker == EMBEDDED_BROKER):
        command.append(EMBEDDED_BROKER_FLAG)
    environment = {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)}
    with start_process(command, environment) as child:
        try:
            yield child
        finally:
            if child.process.returncode is None:
                child.process.kill()  # First, since a thread that still reads the output would block its closing.
                child.stdin.close()
                child.stdout.close()
