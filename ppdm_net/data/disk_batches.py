"""Batches in a temporary file. It has mode 600 and no name, so the system removes it however the process ends."""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, override

from ppdm_net.data.batches import Batches, IndexedTransform, compose_transforms, keep_batch
from ppdm_net.errors import DataError

_ALIGNMENT = 64


class BatchFile:
    """Arrays are stored beside the pickle, and mapped on loading. So a kernel reads only the pages that it touches."""

    def __init__(self, batches: Iterable[object]) -> None:
        self._file = tempfile.TemporaryFile(prefix="ppdm-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.segments_by_batch = list(map(self._append_batch, batches))

    def _append_batch(self, batch: object) -> list[slice]:
        buffers: list[pickle.PickleBuffer] = []
        header = pickle.dumps(batch, buffer_callback=buffers.append)
        segments = []
        try:
            for data in (memoryview(header), *(buffer.raw() for buffer in buffers)):
                self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
                start = self._file.tell()
                segments.append(slice(start, start + self._file.write(data)))
            self._file.flush()
        except OSError as error:
            self._file.raw.close()  # Otherwise the finalizer would flush again.
            raise DataError(
                f"Cannot cache rows in {tempfile.gettempdir()}: {error.strerror}. Set $TMPDIR to a larger disk.",
                f"It cannot cache its rows: {error.strerror}.",
            ) from None
        return segments

    def load_batch(self, index: int) -> Any:
        """The mapping is released with the batch's last array."""
        content = memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
        header, *buffers = (content[segment] for segment in self.segments_by_batch[index])
        return pickle.loads(header, buffers=buffers)


class DiskBatches[T](Batches[T]):
    def __init__(self, file: BatchFile, transform: IndexedTransform[Any, T] = keep_batch) -> None:
        self._file = file
        self._transform = transform
        self.batch_count = len(file.segments_by_batch)

    @override
    def __iter__(self) -> Iterator[T]:
        return (self._transform(index, self._file.load_batch(index)) for index in range(self.batch_count))

    @override
    def map_with_index[U](self, transform: IndexedTransform[T, U]) -> Batches[U]:
        return DiskBatches(self._file, compose_transforms(self._transform, transform))

    @override
    def persist_batches(self) -> Batches[T]:
        return DiskBatches(BatchFile(self))
