"""The jobs that run kernels on a Spark frame's rows, in the process that has the Spark session.

Each batch is one row of a checkpoint: its key, and the pickled batch. A checkpoint has no lineage, so a session sees
one snapshot of the source. It is stored on two executors, so it survives the loss of one.
"""

import functools
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.sql import DataFrame

from ppdm_net import __version__

_SCHEMA = "key long, value binary"
_KEY_BITS = 20  # For a batch's index within its partition.

type KeyedBatches = Iterable[tuple[int, Any]]
type PartitionKernel = Callable[[KeyedBatches], KeyedBatches]


def _serialize_batches(batches: KeyedBatches) -> Iterator[pa.RecordBatch]:
    for key, batch in batches:
        yield pa.record_batch({"key": [key], "value": [pickle.dumps(batch)]})


def _run_kernel(kernel: PartitionKernel, records: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    cells = (entry for record in records for entry in zip(*record.columns, strict=True))
    return _serialize_batches(kernel((key.as_py(), pickle.loads(value.as_buffer())) for key, value in cells))


def _create_batches(
    convert: Callable[[Iterable[pl.DataFrame]], Iterable[object]], version: str, records: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    if version != __version__:
        raise RuntimeError(f"An executor has ppdm-net {__version__}, and the party has {version}")
    context = TaskContext.get()
    assert context is not None
    return _serialize_batches(enumerate(convert(map(pl.DataFrame, records)), context.partitionId() << _KEY_BITS))


class SparkRunner:
    """Checkpoints and streams are named by numbers, since the party may be another process."""

    def __init__(self, frame: DataFrame) -> None:
        self._frame = frame
        self._numbers = itertools.count()
        self._checkpoints: dict[int, DataFrame] = {}
        self._streams: dict[int, Iterator[Any]] = {}

    def fetch_rows(self, max_row_count: int | None) -> pl.DataFrame:
        return pl.DataFrame((self._frame if max_row_count is None else self._frame.limit(max_row_count)).toArrow())

    def _store_checkpoint(self, frame: DataFrame) -> tuple[int, list[int]]:
        """Return its number and its batches' keys."""
        number = next(self._numbers)
        checkpoint = self._checkpoints[number] = frame.localCheckpoint(False, StorageLevel.DISK_ONLY_2)
        return number, sorted(row[0] for row in checkpoint.select("key").collect())

    def load_batches(
        self, column_indices: list[int], convert: Callable[[Iterable[pl.DataFrame]], Iterable[object]]
    ) -> tuple[int, list[int]]:
        """Columns are selected by position, so that no name is parsed."""
        frame = self._frame.toDF(*map(str, range(len(self._frame.columns)))).select(*map(str, column_indices))
        return self._store_checkpoint(
            frame.mapInArrow(functools.partial(_create_batches, convert, __version__), _SCHEMA)
        )

    def _apply_kernel(self, number: int, kernel: PartitionKernel) -> DataFrame:
        return self._checkpoints[number].mapInArrow(functools.partial(_run_kernel, kernel), _SCHEMA)

    def persist_batches(self, number: int, kernel: PartitionKernel) -> tuple[int, list[int]]:
        return self._store_checkpoint(self._apply_kernel(number, kernel))

    def collect_results(self, number: int, kernel: PartitionKernel) -> list[Any]:
        return [pickle.loads(value) for _, value in sorted(self._apply_kernel(number, kernel).collect())]

    def open_stream(self, number: int, kernel: PartitionKernel) -> int:
        stream_number = next(self._numbers)
        self._streams[stream_number] = self._apply_kernel(number, kernel).toLocalIterator()
        return stream_number

    def read_stream(self, stream_number: int) -> Any:
        return pickle.loads(next(self._streams[stream_number])[1])

    def release_resources(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._checkpoints.pop(number, None)
            self._streams.pop(number, None)
