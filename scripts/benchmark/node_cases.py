"""Standing nodes on Mosquitto with TLS: the time from `submit` to the result, and an idle node's memory."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import psutil
from harness import Harness, ResultRow, import_test_support

from ppdm_net.reporting.formatting import format_bytes

_SITE_NAMES = ("north", "south", "east")
_RUN_COUNT = 9


def measure_nodes(harness: Harness) -> Iterator[ResultRow]:
    start_federation = import_test_support("federation").start_federation
    frame = pl.read_csv(harness.generate_table(999, 10, numeric_count=5))
    with tempfile.TemporaryDirectory() as directory, start_federation(directory, _SITE_NAMES) as federation:
        federation.offer_tables("d", frame.iter_slices(333))
        for task in ("naive-bayes", "describe", "logistic-regression", "c45"):
            durations = []
            for index in range(_RUN_COUNT):
                start_time = time.perf_counter()
                federation.submit_study(task=task, out=Path(directory, f"{task}-{index}"))
                durations.append(time.perf_counter() - start_time)
            yield ResultRow(f"submit {task}, 999 × 10", f"{statistics.median(durations):.2f} s", target="0.5 s")
        memory_bytes = psutil.Process(federation.processes["north"].pid).memory_info().rss
        yield ResultRow("an idle node", format_bytes(memory_bytes), target="100 MB")


CASES = {"nodes": measure_nodes}
