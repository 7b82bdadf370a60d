"""A node's child processes, and their limits. They are forked, so that a study starts without importing anything."""

import multiprocessing
import os
import signal
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from ppdm_net.launch.forking import run_until_parent_exits

_CONTEXT = multiprocessing.get_context("fork")


def _run_target[Event](target: Callable[[Callable[[Event], object]], object], pipe: Connection) -> None:
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_DFL)
    run_until_parent_exits(partial(target, pipe.send))


class ChildProcess[Event]:
    """`target` gets a function that sends an event. The service must never run polars, whose threads a fork loses."""

    def __init__(self, target: Callable[[Callable[[Event], object]], object]) -> None:
        self._pipe, write_end = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_run_target, args=(target, write_end))
        with warnings.catch_warnings(action="ignore"):  # The only other thread connects to the broker, and is idle.
            self._process.start()
        write_end.close()
        self.start_time = time.monotonic()
        self.last_event: Event | None = None

    def poll_events(self) -> bool:
        """Update `last_event`, and return whether the process is alive."""
        is_alive = self._process.is_alive()
        with suppress(EOFError, OSError):
            while self._pipe.poll():
                self.last_event = self._pipe.recv()
        return is_alive

    def get_memory_bytes(self) -> int:
        try:
            return int(Path(f"/proc/{self._process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        except OSError:
            return 0

    def stop_process(self) -> None:
        self._process.kill()
        self._process.join()
        self._process.close()
        self._pipe.close()
