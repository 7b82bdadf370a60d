"""`Batches` whose kernels run on Spark's executors. Only the results reach the party."""

import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, override

from ppdm_net.data.batches import Batches, IndexedTransform, compose_transforms, keep_batch
from ppdm_net.data.spark.connection import SparkConnection
from ppdm_net.data.spark.runner import KeyedBatches, PartitionKernel


class Checkpoint:
    def __init__(self, connection: SparkConnection, number: int, keys: list[int]) -> None:
        self.connection = connection
        self.number = number
        self.indices_by_key = {key: index for index, key in enumerate(keys)}
        weakref.finalize(self, connection.unused_numbers.append, number)


class SparkBatches[T](Batches[T]):
    def __init__(self, checkpoint: Checkpoint, transform: IndexedTransform[Any, T] = keep_batch) -> None:
        self._checkpoint = checkpoint
        self._connection = checkpoint.connection
        self._transform = transform
        self.batch_count = len(checkpoint.indices_by_key)

    def _create_kernel(self, kernel: Callable[[T], object] = lambda batch: batch) -> PartitionKernel:
        transform, indices = self._transform, self._checkpoint.indices_by_key
        return lambda batches: ((key, kernel(transform(indices[key], batch))) for key, batch in batches)

    @override
    def __iter__(self) -> Iterator[T]:
        number, kernel = self._checkpoint.number, self._create_kernel()
        stream_number = self._connection.execute_request(lambda runner: runner.open_stream(number, kernel))
        try:
            for _ in range(self.batch_count):
                yield self._connection.execute_request(lambda runner: runner.read_stream(stream_number))
        finally:
            self._connection.unused_numbers.append(stream_number)

    @override
    def map_with_index[U](self, transform: IndexedTransform[T, U]) -> Batches[U]:
        return SparkBatches(self._checkpoint, compose_transforms(self._transform, transform))

    @override
    def persist_batches(self) -> Batches[T]:
        number, kernel = self._checkpoint.number, self._create_kernel()
        result = self._connection.execute_request(lambda runner: runner.persist_batches(number, kernel))
        return SparkBatches(Checkpoint(self._connection, *result))

    def _collect_partitions(self, kernel: PartitionKernel) -> list[Any]:
        number = self._checkpoint.number
        return self._connection.execute_request(lambda runner: runner.collect_results(number, kernel))

    @override
    def collect_results[U](self, kernel: Callable[[T], U]) -> list[U]:
        return self._collect_partitions(self._create_kernel(kernel))

    @override
    def reduce_results[U](self, kernel: Callable[[T], U], combine: Callable[[U, U], U]) -> U:
        apply_kernel = self._create_kernel(kernel)

        def reduce_partition(batches: KeyedBatches) -> KeyedBatches:
            results = iter(apply_kernel(batches))
            for key, first_result in results:  # An empty partition has no result.
                yield key, functools.reduce(combine, (result for _, result in results), first_result)

        total: U = functools.reduce(combine, self._collect_partitions(reduce_partition))
        return total
