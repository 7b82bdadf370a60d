"""Delimited text, read in blocks.

polars parses each block. If it rejects one, or could have misread it, the csv module parses that block again,
which is slower but more tolerant, and can name the line.
"""

import io
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched, chain, islice
from pathlib import Path
from typing import IO, TextIO

import numpy as np
import polars as pl

from ppdm_net.arrays import BoolArray
from ppdm_net.config.schema import Layout
from ppdm_net.data.dictionary import DictionaryBuilder
from ppdm_net.data.normalization import R_NA, get_numeric_na_values, normalize_header
from ppdm_net.data.raw_table import RawColumn, RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources import layout
from ppdm_net.data.sources.layout import Row, count_filled_cells
from ppdm_net.data.sources.parts import MixedTypeError, get_batch_size
from ppdm_net.data.sources.text import detect_separator, open_text, parse_rows
from ppdm_net.errors import DataError

BLOCK_SIZE = 4 << 20
_MAX_TEXT_GROUPS = 32  # The columns of a wider table are encoded several at a time, which saves calls.
_MIN_SAMPLE_LINES = 64
_WIDE_SAMPLE_LENGTH = 1 << 18  # Characters in those lines, above which they suffice as the sample.
_INTEGER = re.compile(r"[+-]?\d{1,15}")
_FLOAT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_CODE = re.compile(r"\d{3,}")
_ZERO_PADDED = re.compile(r"0\d+")
_GROUPED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")

type _Schema = dict[str, pl.DataType]  # Keyed by column index, as text.


def read_delimited_header(path: Path, options: ReadOptions) -> list[str]:
    return [name for name in _DelimitedFile(path, options).names if name]


def read_delimited_parts(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    return _DelimitedFile(path, options).read_parts()


def _read_block(file: IO[str] | IO[bytes], block_size: int) -> bytes:
    """Read about `block_size` bytes of whole rows, as UTF-8 with line feeds.

    An empty line comes first, because polars would take some first bytes, such as "x^", for a compressed file's.
    """
    chunks = [b"\n"]
    quote_count = 0
    for chunk in chain([file.read(block_size)], iter(file.readline, file.read(0))):
        data = chunk if isinstance(chunk, bytes) else str(chunk).encode()
        chunks.append(data)
        quote_count += data.count(b'"') if b'"' in data else 0
        if len(chunks) > 2 and quote_count % 2 == 0:  # After an odd number, a quoted cell spans the line end.
            break
    block = b"".join(chunks)
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


class _DelimitedFile:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path = path
        self._options = options
        with self._open_file() as file:
            lines = list(islice(file, _MIN_SAMPLE_LINES))
            if sum(map(len, lines)) < _WIDE_SAMPLE_LENGTH:
                lines += islice(file, layout.SAMPLE_ROW_COUNT - len(lines))
            self._is_plain_utf8 = file.encoding == "utf-8-sig" and file.newlines in ("\n", "\r\n")
        self._separator = detect_separator(lines)
        self._is_point_decimal = self._separator == ","
        parser = parse_rows(lines, self._separator)
        sample = [(row, parser.line_num) for row in parser]
        self.names, body_index = layout.find_header([row for row, _ in sample], options, str(path))
        self._header_line_number = sample[body_index - 1][1] if body_index else 0
        self._sample_body = [row for row, _ in sample[body_index:]]
        self._width = len(self.names)
        self._last_named_index = max(index for index, name in enumerate(self.names) if name)
        self._selected_indices = {name: index for index, name in enumerate(self.names) if options.includes_column(name)}
        sample_dtypes = {name: self._infer_numeric_dtype(name) for name in self._selected_indices}
        self._numeric_dtypes = {name: dtype for name, dtype in sample_dtypes.items() if dtype}
        self._totals_row: Row | None = None
        self._has_numeric_na = False
        self._code_names = [name for name in self._numeric_dtypes if self._may_hold_codes(name)]

    def _open_file(self) -> TextIO:
        return open_text(self._path, self._options.file_format.encoding)

    def _get_frame_key(self, name: str) -> str:
        return str(self._selected_indices[name])

    def _get_sample_cells(self, name: str, row_count: int | None = None) -> set[str]:
        index = self._selected_indices[name]
        na_values = get_numeric_na_values(self._options.get_na_values(name))
        cells = {row[index] for row in self._sample_body[:row_count] if len(row) > index}
        return {cell for cell in map(str.strip, cells) if cell.lower() not in na_values}

    def _may_hold_codes(self, name: str) -> bool:
        """Such a column is checked for leading zeros below the sample too."""
        return not self._options.is_id_column(name) and all(map(_CODE.fullmatch, self._get_sample_cells(name)))

    def _infer_numeric_dtype(self, name: str) -> pl.DataType | None:
        """Return a dtype in which polars can parse this column without the risk of a misread."""
        if normalize_header(name) in self._options.text_keys:
            return None
        if not all(map(_FLOAT.fullmatch, self._get_sample_cells(name, 1))):  # This rules out most text at once.
            return None
        cells = self._get_sample_cells(name)
        if not cells or not all(map(_FLOAT.fullmatch, cells)) or any(map(_ZERO_PADDED.fullmatch, cells)):
            return None
        if self._options.is_id_column(name) and self._options.layout is Layout.LONG:
            return pl.Int64() if all(map(_INTEGER.fullmatch, cells)) else None
        if self._options.needs_strings(name):
            return None
        decimal_separator = self._options.file_format.decimal
        if decimal_separator == "." or (decimal_separator is None and self._is_point_decimal):
            return pl.Float64()
        if all(map(_INTEGER.fullmatch, cells)):
            return pl.Int64()
        has_decimal_point = any("." in cell and not _GROUPED_THOUSANDS.fullmatch(cell) for cell in cells)
        return pl.Float64() if has_decimal_point and decimal_separator is None else None

    def read_parts(self) -> Iterator[RawTable]:
        """A part has about as many bytes of the file as a batch has of cells."""
        batch_size = get_batch_size()
        block_size = min(BLOCK_SIZE, batch_size)
        block_count = batch_size // block_size if self._options.allows_batches else None
        blocks = self._read_blocks(block_size)
        first_index = 0
        for first_block in chain([next(blocks, None)], blocks):
            part_blocks = islice(chain([first_block] if first_block else [], blocks), block_count)
            part = self._read_part(part_blocks, first_index)
            first_index += part.row_count
            yield part
        self._sample_body.clear()  # Each part keeps this object, to locate a row.

    def _read_part(self, blocks: Iterable[bytes], first_index: int) -> RawTable:
        id_names = [name for name in self._selected_indices if self._options.is_id_column(name)]
        text_names = [
            name for name in self._selected_indices if name not in self._numeric_dtypes and name not in id_names
        ]
        groups = batched(text_names, 1 + len(text_names) // _MAX_TEXT_GROUPS, strict=False)
        builders = {names: DictionaryBuilder(pl.String(), len(names)) for names in groups}
        numbers = {name: np.zeros(0) for name in self._numeric_dtypes if name not in id_names}
        id_chunks = {name: [pl.Series(dtype=self._numeric_dtypes.get(name, pl.String))] for name in id_names}
        blank_chunks: list[BoolArray] = [np.zeros(0, np.bool)]
        dtypes = {self._get_frame_key(name): dtype for name, dtype in self._numeric_dtypes.items()}
        row_count = 0
        for frame in self._parse_blocks(blocks, dtypes):
            for name, values in numbers.items():
                values.resize(row_count + len(frame), refcheck=False)  # In place, to avoid a second copy.
                values[row_count:] = frame[self._get_frame_key(name)].to_numpy()
            chunks_by_index = frame.get_columns()
            for names, builder in builders.items():
                builder.append_chunk(pl.concat([chunks_by_index[self._selected_indices[name]] for name in names]))
            for name, chunks in id_chunks.items():
                chunks.append(frame[self._get_frame_key(name)])
            if self._options.is_for_prediction:
                blank_chunks.append(layout.find_blank_rows(frame))
            row_count += len(frame)
        columns: dict[str, RawColumn] = dict(numbers)
        for names in list(builders):
            columns |= zip(names, builders.pop(names).build_columns(), strict=True)
        columns |= {name: pl.concat(chunks) for name, chunks in id_chunks.items()}
        return RawTable(
            source=str(self._path),
            header=[name for name in self.names if name],
            columns={name: columns[name] for name in self._selected_indices},
            row_count=row_count,
            locate_row=lambda row_index: self._locate_row(first_index + row_index),
            is_point_decimal=self._is_point_decimal,
            is_blank_row=np.concatenate(blank_chunks) if self._options.is_for_prediction else None,
            totals_row=dict(zip(self.names, self._totals_row, strict=False)) if self._totals_row else None,
            has_numeric_na=self._has_numeric_na,
        )

    def _parse_blocks(self, blocks: Iterable[bytes], dtypes: _Schema) -> Iterator[pl.DataFrame]:
        """Parse in two threads, while the next block is read and the previous one is stored."""
        with ThreadPoolExecutor(2) as executor:
            yield from executor.map(partial(self._parse_block, dtypes=dtypes), blocks, buffersize=2)

    def _read_blocks(self, block_size: int) -> Iterator[bytes]:
        with self._open_file() as text_file:
            file = text_file.buffer if self._is_plain_utf8 else text_file  # polars validates UTF-8 itself.
            for _ in range(self._header_line_number):
                file.readline()
            block = _read_block(file, block_size)
            while block != b"\n":
                next_block = _read_block(file, block_size)
                yield block if next_block != b"\n" else self._remove_totals_row(block)
                block = next_block

    def _remove_totals_row(self, last_block: bytes) -> bytes:
        content_length = len(last_block.rstrip(f' \n"{self._separator}'.encode()))
        line_start = last_block.rfind(b"\n", 0, content_length) + 1
        last_line = last_block[line_start:].partition(b"\n")[0].decode()
        last_row = next(parse_rows([last_line], self._separator), [])
        if not layout.is_totals_row(last_row, self._sample_body):
            return last_block
        self._totals_row = last_row
        return last_block[:line_start]

    def _has_leading_zero(self, block: bytes) -> bool:
        data = np.frombuffer(block, np.uint8)
        is_cell_start = (data[:-2] <= ord(",")) | (data[:-2] == ord(self._separator))
        return bool((is_cell_start & (data[1:-1] == ord("0")) & (data[2:] - np.uint8(ord("0")) < 10)).any())

    def _parse_block(self, block: bytes, dtypes: _Schema) -> pl.DataFrame:
        text_schema: _Schema = {str(index): pl.String() for index in range(self._width)}
        code_names = self._code_names if self._code_names and self._has_leading_zero(block) else []
        frame = None if code_names else self._parse_with_polars(block, text_schema | dtypes)
        if frame is not None:
            return frame
        frame = self._parse_with_polars(block, text_schema)
        if frame is None:
            frame = pl.DataFrame(self._parse_with_csv_module(block.decode()), text_schema, orient="row")
        non_numeric_names = []
        for name, dtype in self._numeric_dtypes.items():
            strings = frame[self._get_frame_key(name)].str.strip_chars()
            values = strings.cast(dtype, strict=False)
            unparsed_strings = strings.filter(values.is_null()).drop_nulls().unique()
            self._has_numeric_na |= R_NA in unparsed_strings
            na_values = get_numeric_na_values(self._options.get_na_values(name))
            has_codes = name in code_names and strings.str.contains(f"^{_ZERO_PADDED.pattern}$").any()
            if has_codes or not unparsed_strings.str.to_lowercase().is_in(na_values).all():
                non_numeric_names.append(name)
            frame = frame.with_columns(values)
        if non_numeric_names:
            raise MixedTypeError(*non_numeric_names)
        return frame

    def _parse_with_polars(self, block: bytes, schema: _Schema) -> pl.DataFrame | None:
        separator = self._separator.encode()
        has_quotes = b'"' in block
        if has_quotes and (separator + b' "' in block or block.count(b'"') % 2):
            return None
        try:
            frame = pl.read_csv(block, has_header=False, skip_lines=1, separator=self._separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        if frame[:, -1].null_count():  # polars silently pads a short row.
            unquoted_block = re.sub(rb'"[^"]*"', b"", block) if has_quotes else block
            if unquoted_block.count(separator) != len(frame) * (self._width - 1):
                return None
        return frame

    def _is_data_row(self, row: Row) -> bool:
        return len(row) == self._width or count_filled_cells(row) > 0

    def _has_valid_width(self, row: Row) -> bool:
        return len(row) > self._last_named_index and not count_filled_cells(row[self._width :])

    def _parse_with_csv_module(self, block: str) -> list[list[str]]:
        rows = [row for row in parse_rows(io.StringIO(block), self._separator) if self._is_data_row(row)]
        if not all(map(self._has_valid_width, rows)):
            line_number, row = next(entry for entry in self._enumerate_rows() if not self._has_valid_width(entry[1]))
            raise DataError(
                f"{self._path}, line {line_number}: this row has {len(row)} {'cell' if len(row) == 1 else 'cells'}, "
                f"but the header has {self._width}. Look for a missing cell, an "
                f'extra "{self._separator}" or quote, or a note below the table.'
            )
        if rows and rows[-1][-1].endswith("\n") and block.count('"') % 2:
            line_number = max(line_number for line_number, _ in self._enumerate_rows())
            raise DataError(f"{self._path}, line {line_number}: a quote opens and never closes.")
        return [(row + [""] * (self._width - len(row)))[: self._width] for row in rows]

    def _enumerate_rows(self) -> Iterator[tuple[int, Row]]:
        """Yield each data row with the number of its first line."""
        with self._open_file() as file:
            parser = parse_rows(file, self._separator)
            line_number = 1
            for row in parser:
                if line_number > self._header_line_number and self._is_data_row(row):
                    yield line_number, row
                line_number = parser.line_num + 1

    def _locate_row(self, row_index: int) -> str:
        line_numbers = (line_number for line_number, _ in self._enumerate_rows())
        return f"line {next(islice(line_numbers, row_index, None), self._header_line_number + row_index + 1)}"
