"""A party's connection to the `SparkRunner` of its rows: in its own process, or in that of the Python caller."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any, cast

from pyspark import cloudpickle
from pyspark.sql import DataFrame

from ppdm_net.config.locations import FRAME_SCHEME, SparkUrl
from ppdm_net.data.spark.runner import SparkRunner
from ppdm_net.data.spark.sessions import SparkError, translate_spark_errors
from ppdm_net.errors import DataError

_REDACTED_MESSAGE = "Its Spark job failed."

type Request[Result] = Callable[[SparkRunner], Result]


class SparkConnection:
    def __init__(self, name: str, send_request: Callable[[Request[Any]], Any]) -> None:
        self._name = name
        self._send_request = send_request
        self.unused_numbers: list[int] = []  # A finalizer may run during a request, so the next one releases them.

    def execute_request[Result](self, request: Request[Result]) -> Result:
        numbers = [self.unused_numbers.pop() for _ in range(len(self.unused_numbers))]

        def release_and_execute(runner: SparkRunner) -> Result:
            runner.release_resources(numbers)
            return request(runner)

        try:
            return cast("Result", self._send_request(release_and_execute))
        except SparkError as error:
            raise DataError(f"Cannot read {self._name}: {error}", _REDACTED_MESSAGE) from None


def _serve_party(frame: DataFrame, pipe: Connection) -> None:
    runner = SparkRunner(frame)
    with pipe, suppress(EOFError, OSError):
        while True:
            request = pipe.recv()
            try:
                with translate_spark_errors():
                    response = request(runner)
            except SparkError as error:
                response = error
            pipe.send(response)


@contextmanager
def serve_frame(frame: DataFrame) -> Iterator[SparkUrl]:
    """A frame cannot leave its session's process. Yield the address of a socket that only this user can open."""
    is_closed = threading.Event()
    with tempfile.TemporaryDirectory() as directory, Listener(f"{directory}/frame") as listener:

        def accept_parties() -> None:
            while (pipe := listener.accept()) and not is_closed.is_set():
                threading.Thread(target=_serve_party, args=(frame, pipe), daemon=True).start()
            pipe.close()

        thread = threading.Thread(target=accept_parties, daemon=True)
        thread.start()
        try:
            yield SparkUrl(FRAME_SCHEME, listener.address)
        finally:
            is_closed.set()
            Client(listener.address).close()
            thread.join()


def _send_to_caller(pipe: Connection, request: Request[Any]) -> Any:
    try:
        pipe.send_bytes(cloudpickle.dumps(request))
        response = pipe.recv()
    except EOFError, OSError:
        raise SparkError("the Python process that has it does not respond.") from None
    if isinstance(response, SparkError):
        raise response
    return response


def connect_to_caller(path: Path, name: str) -> SparkConnection:
    if path.stat().st_uid != os.getuid():  # The responses are pickles.
        raise DataError(f"Cannot read {name}: it belongs to another user.", _REDACTED_MESSAGE)
    return SparkConnection(name, partial(_send_to_caller, Client(str(path))))
