"""The Spark session behind a `spark://` or `sc://` URL, and its errors."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import cast
from urllib.parse import urlsplit

from pyspark.sql import SparkSession
lazy from pyspark.sql.connect import session as connect
lazy from pyspark.sql.connect.client.retries import DefaultPolicy

from ppdm_net.config.locations import SparkUrl

EXECUTOR_TIMEOUT = 90.0  # Seconds without any executor, after which a job is cancelled.
_POLL_INTERVAL = 1.0
_CONNECT_TIMEOUT = 10
_MAX_RETRIES = 4  # A few seconds. By default, each call to a lost server is retried for ten minutes, also at exit.
_CONNECT_SCHEME = "sc"
_DEFAULT_PORTS = frozendict(spark=7077, sc=15002)
_MAX_REASON_LENGTH = 300
_MASTER_CONFIG = frozendict(
    {
        "spark.app.name": "ppdm-net",
        "spark.log.level": "OFF",  # A failed task's message may quote a cell.
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
)


class SparkError(Exception):
    """Its message is a sentence for the site's own operator."""


def _get_reason(error: Exception) -> str:
    """An executor's traceback ends with the cause. Other messages start with it."""
    lines = [line for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    if any("Traceback" in line for line in lines):
        return next((line for line in reversed(lines) if "Error" in line.partition(":")[0]), lines[-1]).strip()
    return lines[1].removeprefix(": ") if lines[0].startswith("An error occurred while") and lines[1:] else lines[0]


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    """pyspark, py4j and gRPC have no common base class for their errors."""
    try:
        yield
    except SparkError, MemoryError:
        raise
    except Exception as error:
        reason = _get_reason(error)[:_MAX_REASON_LENGTH].rstrip(".")
        hint = (
            " Install ppdm-net in the executors' Python, which $PYSPARK_PYTHON names." if "No module" in reason else ""
        )
        raise SparkError(f"{reason}.{hint}") from None


def _check_reachable(url: SparkUrl) -> None:
    """Spark itself would retry for minutes. A standalone cluster may list several masters."""
    errors = []
    for authority in url.address.partition("/")[0].split(","):
        address = urlsplit(f"//{authority}")
        try:
            socket.create_connection(
                (address.hostname, address.port or _DEFAULT_PORTS[url.scheme]), _CONNECT_TIMEOUT
            ).close()
        except OSError as error:
            errors.append(error.strerror or "No response")
        else:
            return
    raise SparkError(f"{errors[0]}.")


@cache
def get_session(url: SparkUrl) -> SparkSession:
    _check_reachable(url)
    if url.scheme == _CONNECT_SCHEME:
        # The common builder would switch this whole process, and its children, to Spark Connect.
        client_session = connect.SparkSession.builder.remote(str(url)).create()
        client_session.client.set_retry_policies([DefaultPolicy(max_retries=_MAX_RETRIES)])
        return cast("SparkSession", client_session)
    if not SparkSession.getActiveSession():
        SparkSession.builder.master(str(url)).config(map=dict(_MASTER_CONFIG)).getOrCreate()
    session = SparkSession.active()
    if session.conf.get("spark.master", None) != str(url):
        raise SparkError("this process already has a session of another Spark master.")
    return session


@contextmanager
def require_executors(url: SparkUrl) -> Iterator[None]:
    """A standalone cluster queues a job without limit while it has no core to offer."""
    if url.scheme == _CONNECT_SCHEME:
        yield
        return
    context = get_session(url).sparkContext
    is_finished = threading.Event()
    is_cancelled = threading.Event()

    def watch_executors() -> None:
        deadline = time.monotonic() + EXECUTOR_TIMEOUT
        while not is_finished.wait(_POLL_INTERVAL):
            if len(context.statusTracker().getExecutorInfos()) > 1:  # One is the driver.
                deadline = time.monotonic() + EXECUTOR_TIMEOUT
            elif time.monotonic() > deadline:
                is_cancelled.set()
                context.cancelAllJobs()

    threading.Thread(target=watch_executors, daemon=True).start()
    try:
        yield
    except Exception:
        if not is_cancelled.is_set():
            raise
        raise SparkError(
            f"the cluster offered no executor for {EXECUTOR_TIMEOUT:.0f} s. Start a worker or, if other applications "
            "hold all cores, set spark.cores.max for them."
        ) from None
    finally:
        is_finished.set()
