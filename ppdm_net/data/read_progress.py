"""Reporting the progress of a long read to whichever caller asks for it."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar

lazy from ppdm_net.data.raw_table import RawTable

REPORT_INTERVAL = 5.0  # Seconds.
_handler: ContextVar[Callable[[str], object] | None] = ContextVar("read_progress_handler", default=None)


def observe_reads(handler: Callable[[str], object] | None) -> AbstractContextManager[object]:
    """Within the block, `handler` gets text such as "2,000,000 rows"."""
    return _handler.set(handler)


def report_progress(parts: Iterable[RawTable]) -> Iterator[RawTable]:
    handler = _handler.get()
    row_count = 0
    report_time = time.monotonic()
    for part in parts:
        row_count += part.row_count
        if handler and time.monotonic() >= report_time + REPORT_INTERVAL:
            report_time = time.monotonic()
            handler(f"{row_count:,} rows")
        yield part
