"""Reading PostgreSQL, and training on Parquet directories and on Spark."""

import os
import timeit
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from harness import Harness, Measurement, ResultRow, compare_measurements, import_test_support
lazy import adbc_driver_postgresql.dbapi

from ppdm_net.config.locations import resolve_location
from ppdm_net.config.schema import FileFormat
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_table
from ppdm_net.reporting.formatting import format_bytes


def compare_postgresql(harness: Harness) -> Iterator[ResultRow]:
    support = import_test_support("postgresql")
    os.environ["PGPASSWORD"] = support.PASSWORD
    options = ReadOptions(target="class", file_format=FileFormat(table="rows"))
    with support.start_postgresql() as url, adbc_driver_postgresql.dbapi.connect(url, autocommit=True) as connection:
        with connection.cursor() as cursor:
            cursor.adbc_ingest("rows", pl.read_csv(harness.generate_table(10**6, numeric_count=10)).to_arrow())
            own, driver = (
                Measurement(sorted(timeit.repeat(read_rows, number=1, repeat=5))[2])
                for read_rows in (
                    lambda: read_table(resolve_location(Path(), url), options),
                    lambda: cursor.execute("SELECT * FROM rows").fetch_arrow_table(),
                )
            )
        yield compare_measurements(
            "reading PostgreSQL, 1M × 20, half numeric", own, "ADBC's fetch", driver, "time 0.67×"
        )


def _write_directories(harness: Harness, file_count: int) -> list[str]:
    """Deal copies of 1M rows to three parties. Return the session's settings."""
    root = harness.work_directory / f"lake-{file_count}"
    if not root.exists():
        frame = pl.read_csv(harness.generate_table(10**6))
        for index in range(file_count):
            frame.write_parquet(root / f"party-{index % 3 + 1}" / f"{index}.parquet", mkdir=True)
    return [f"party.{path.name}.data={path}" for path in sorted(root.iterdir())]


def measure_directories(harness: Harness) -> Iterator[ResultRow]:
    session_path = harness.split_table(harness.generate_table(1000))
    for task in ("naive-bayes", "c45"):
        small, large = (
            harness.measure_session(session_path, f"task={task}", *_write_directories(harness, file_count))
            for file_count in (5, 50)
        )
        yield compare_measurements(f"{task}, 5M × 20 in Parquet files", small, "50M rows", large, "time up to 12×")
        yield ResultRow(f"{task}, the largest role at 50M rows", format_bytes(large.report.peak_memory), target="1 GB")


def measure_spark(harness: Harness) -> Iterator[ResultRow]:
    """One party's directory is read by Spark. Its time includes the start of the driver and the executors."""
    session_path = harness.split_table(harness.generate_table(1000))
    directory = _write_directories(harness, 50)[0].partition("=")[2]
    with import_test_support("spark").start_cluster() as cluster:
        os.environ.update(cluster.environment)
        settings = [f"party.party-1.data={cluster.url}", f"party.party-1.table=parquet.{directory}"]
        measurements = []
        for worker_count in (1, 2):
            cluster.set_worker_count(worker_count)
            measurements.append(harness.measure_session(session_path, *settings))
    job = f"naive-bayes, {len(list(Path(directory).iterdir()))}M × 20 on two Spark workers"
    yield compare_measurements(job, measurements[1], "one worker", measurements[0])


CASES = {"postgresql": compare_postgresql, "directories": measure_directories, "spark": measure_spark}
