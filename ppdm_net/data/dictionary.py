"""Dictionary-encoded text, in which type inference sees each distinct string once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ppdm_net.arrays import BoolArray, IntArray, count_codes, find_segment_starts, get_min_dtype

_PLAIN_TEXT_NAMESPACE = "ppdm-text"
_CHUNK_SIZE = 1 << 16
_CACHE_SIZE = 1 << 12
_SAMPLE_SIZE = 1 << 11  # Fills the cache before the first chunk.


def create_text_dtype() -> pl.Categorical:
    """Return a dtype for one column of a source that has plain strings."""
    return pl.Categorical(pl.Categories.random(_PLAIN_TEXT_NAMESPACE))


def is_text_dtype(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Categorical) and dtype.categories.namespace() == _PLAIN_TEXT_NAMESPACE


@dataclass(frozen=True)
class DictionaryColumn:
    """Dictionary-encoded text. The strings always include the empty one."""

    codes: IntArray
    distinct_strings: list[str]
    is_declared_categorical: bool = False  # By the source's own schema.
    has_literal_strings: bool = False  # Whether the source marks missing values itself, as the empty string.
    row_counts: IntArray | None = None  # In a profile, which has each string once.

    @classmethod
    def from_strings(cls, strings: pl.Series) -> DictionaryColumn:
        builder = DictionaryBuilder(strings.dtype)
        for start in range(0, len(strings), _CHUNK_SIZE):
            builder.append_chunk(strings.slice(start, _CHUNK_SIZE))
        return builder.build_columns()[0]

    def count_rows(self) -> IntArray:
        """Return the number of rows with each of the strings."""
        return count_codes(self.codes, len(self.distinct_strings)) if self.row_counts is None else self.row_counts

    def find_first_row(self, is_selected_string: BoolArray) -> tuple[int, str]:
        """Return the index and the text of the first row that has a selected string."""
        row_index = int(np.argmax(is_selected_string[self.codes]))
        return row_index, self.distinct_strings[int(self.codes[row_index])]


class DictionaryBuilder:
    """Builds `DictionaryColumn`s from consecutive chunks. A chunk has its columns one after another.

    A cache of codes by 64-bit hash spares most cells the cast to `Categorical`, which takes three times as long.
    """

    def __init__(self, chunk_dtype: pl.DataType, column_count: int = 1) -> None:
        self._column_count = column_count
        self._dtype = chunk_dtype if isinstance(chunk_dtype, pl.Categorical) else create_text_dtype()
        self._empty_string = pl.Series([""], dtype=self._dtype)  # polars drops a mapping that no series references.
        self._code_chunks: list[IntArray] = []

    @cached_property
    def _cache(self) -> tuple[NDArray[np.uint64], IntArray]:
        """Each slot's hash and code. An unused slot has a hash that belongs to another."""
        return np.arange(1, _CACHE_SIZE + 1, dtype=np.uint64), np.zeros(_CACHE_SIZE, np.uint32)

    def _cast_to_codes(self, chunk: pl.Series) -> IntArray:
        codes = (chunk if chunk.dtype == self._dtype else chunk.cast(self._dtype)).to_physical()
        return (codes.fill_null(self._empty_string.to_physical()[0]) if codes.has_nulls() else codes).to_numpy()

    def _look_up_codes(self, strings: pl.Series) -> IntArray:
        cached_hashes, cached_codes = self._cache
        hashes = strings.hash().to_numpy()
        slots = hashes.view(np.int64) & (_CACHE_SIZE - 1)
        is_new = cached_hashes.take(slots) != hashes
        codes = cached_codes.take(slots)
        if is_new.any():
            new_codes = codes[is_new] = self._cast_to_codes(strings.filter(is_new))
            new_slots = slots[is_new]
            cached_hashes[new_slots] = hashes[is_new]
            is_stored = cached_hashes.take(new_slots) == hashes[is_new]
            cached_codes[new_slots[is_stored]] = new_codes[is_stored]
        return codes

    def append_chunk(self, chunk: pl.Series) -> None:
        if chunk.dtype == self._dtype or len(chunk) < 2 * _SAMPLE_SIZE:
            codes = self._cast_to_codes(chunk)
        else:
            if not self._code_chunks:
                self._look_up_codes(chunk.slice(0, _SAMPLE_SIZE))
            codes = self._look_up_codes(chunk)
        self._code_chunks.append(codes.astype(get_min_dtype(int(codes.max(initial=0)))).reshape(self._column_count, -1))

    def build_columns(self) -> list[DictionaryColumn]:
        distinct_strings = [string or "" for string in self._dtype.categories.to_series().to_list()]
        all_codes = np.hstack([np.zeros((self._column_count, 0), np.uint8), *self._code_chunks])
        if self._column_count == 1:
            return [DictionaryColumn(all_codes[0], distinct_strings)]
        columns = []
        lookup = np.zeros(len(distinct_strings), get_min_dtype(len(distinct_strings)))
        empty_code = distinct_strings.index("")
        for codes in all_codes:
            sorted_codes = np.sort(codes)
            used_codes = np.array(sorted({empty_code, *sorted_codes[find_segment_starts(sorted_codes)].tolist()}))
            lookup[used_codes] = np.arange(len(used_codes))
            columns.append(
                DictionaryColumn(
                    lookup.take(codes).astype(get_min_dtype(len(used_codes))),
                    [distinct_strings[code] for code in used_codes.tolist()],
                )
            )
        return columns
