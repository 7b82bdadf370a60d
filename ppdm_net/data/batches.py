"""A sequence of row batches, over which a kernel is mapped and its results are combined.

A table in memory is one batch. `data.disk_batches` and `data.spark.batches` hold larger ones, and apply each transform
again in every pass. So a transform must be deterministic, unless its result is persisted at once.
"""

import functools
import itertools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, override

type IndexedTransform[T, U] = Callable[[int, T], U]


class Batches[T](ABC):
    """There is at least one batch. Iteration brings each batch to this process, in order."""

    batch_count: int

    @abstractmethod
    def __iter__(self) -> Iterator[T]: ...

    @abstractmethod
    def map_with_index[U](self, transform: IndexedTransform[T, U]) -> Batches[U]: ...

    @abstractmethod
    def persist_batches(self) -> Batches[T]:
        """Return the same batches, stored with their transforms applied."""

    def map_batches[U](self, transform: Callable[[T], U]) -> Batches[U]:
        return self.map_with_index(lambda index, batch: transform(batch))

    def collect_results[U](self, kernel: Callable[[T], U]) -> list[U]:
        return list(self.map_batches(kernel))

    def reduce_results[U](self, kernel: Callable[[T], U], combine: Callable[[U, U], U]) -> U:
        """`combine` must be associative."""
        return functools.reduce(combine, self.map_batches(kernel))

    def sum_results[U](self, kernel: Callable[[T], U]) -> U:
        total: U = self.reduce_results(kernel, operator.add)
        return total

    def get_only_batch(self) -> T:
        (batch,) = self
        return batch


class MemoryBatches[T](Batches[T]):
    """Transforms are applied at once, so a batch keeps its state between kernels."""

    def __init__(self, *batches: T) -> None:
        self._batches = batches
        self.batch_count = len(batches)

    @override
    def __iter__(self) -> Iterator[T]:
        return iter(self._batches)

    @override
    def map_with_index[U](self, transform: IndexedTransform[T, U]) -> Batches[U]:
        return MemoryBatches(*itertools.starmap(transform, enumerate(self._batches)))

    @override
    def persist_batches(self) -> Batches[T]:
        return self


class ChainedBatches[T](Batches[T]):
    def __init__(self, parts: Sequence[Batches[T]]) -> None:
        self._parts = parts
        self._starts = list(itertools.accumulate((part.batch_count for part in parts), initial=0))
        self.batch_count = self._starts.pop()

    @override
    def __iter__(self) -> Iterator[T]:
        return itertools.chain.from_iterable(self._parts)

    @override
    def map_with_index[U](self, transform: IndexedTransform[T, U]) -> Batches[U]:
        def apply_transform(start: int, index: int, batch: T) -> U:
            return transform(start + index, batch)

        pairs = zip(self._parts, self._starts, strict=True)
        return ChainedBatches([part.map_with_index(partial(apply_transform, start)) for part, start in pairs])

    @override
    def persist_batches(self) -> Batches[T]:
        return ChainedBatches([part.persist_batches() for part in self._parts])

    @override
    def reduce_results[U](self, kernel: Callable[[T], U], combine: Callable[[U, U], U]) -> U:
        return functools.reduce(combine, (part.reduce_results(kernel, combine) for part in self._parts))


def keep_batch(index: int, batch: Any) -> Any:
    return batch


def compose_transforms[T, U, V](
    first: IndexedTransform[T, U], second: IndexedTransform[U, V]
) -> IndexedTransform[T, V]:
    return lambda index, batch: second(index, first(index, batch))
