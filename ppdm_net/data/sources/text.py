"""Opening a text file, and splitting its lines into cells."""

import codecs
import csv
import gzip
import io
from _csv import Reader
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

SEPARATORS = ",;\t|"
csv.field_size_limit(2**31 - 1)


def open_text(path: Path, encoding: str | None) -> TextIO:
    """Open a file with decompression, decoding and universal newlines."""
    binary_file = gzip.GzipFile(path) if path.suffix.lower() == ".gz" else io.BufferedReader(io.FileIO(path))
    prefix = binary_file.peek(4)[:4]
    if prefix[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        encoding = "utf-32" if prefix == codecs.BOM_UTF32_LE else "utf-16"
    return io.TextIOWrapper(binary_file, encoding or "utf-8-sig")


def parse_rows(lines: Iterable[str], separator: str) -> Reader:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def detect_separator(lines: list[str]) -> str:
    """Return the separator that gives the most rows of equal width."""

    def score_separator(separator: str) -> tuple[int, int]:
        row_counts = Counter(len(row) for row in parse_rows(lines, separator) if len(row) > 1)
        return max(((row_count, width) for width, row_count in row_counts.items()), default=(0, 0))

    return max(SEPARATORS, key=score_separator)
