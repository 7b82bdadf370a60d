"""The files of a directory or a glob, and the columns that Hive-style directory names add to them."""

import glob
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from ppdm_net.data.dictionary import DictionaryColumn
from ppdm_net.data.normalization import normalize_header, normalize_headers
from ppdm_net.data.raw_table import RawColumn, RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.parquet import PARQUET_SUFFIXES
from ppdm_net.errors import DataError

_TEXT_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_VERSIONED_TABLE_MARKERS = ("_delta_log", ".hoodie", "metadata/*.metadata.json")


@dataclass(frozen=True)
class PartFile:
    path: Path
    partition_values: dict[str, str]

    def get_partition_values(self, header: list[str], options: ReadOptions) -> dict[str, str]:
        """A column in the file precedes a directory's of the same name."""
        values = {options.get_new_name(name): value for name, value in self.partition_values.items()}
        return {
            name: value for name, value in values.items() if normalize_header(name) not in normalize_headers(header)
        }

    def add_partition_columns(self, part: RawTable, options: ReadOptions) -> RawTable:
        values = self.get_partition_values(part.header, options)
        columns: dict[str, RawColumn] = {
            name: pl.repeat(value, part.row_count, dtype=pl.String, eager=True).alias("")
            if options.is_id_column(name)
            else DictionaryColumn(np.full(part.row_count, bool(value), np.uint8), ["", *filter(None, [value])])
            for name, value in values.items()
            if options.includes_column(name)
        }
        return replace(part, header=[*part.header, *values], columns=part.columns | columns)


def is_file_set(path: Path) -> bool:
    return path.is_dir() or (not path.exists() and glob.has_magic(str(path.relative_to(_find_root(path)))))


def _find_root(path: Path) -> Path:
    return next(directory for directory in (path, *path.parents) if directory.is_dir())


def _parse_partitions(directory_names: tuple[str, ...]) -> dict[str, str]:
    pairs = (name.split("=", 1) for name in directory_names if "=" in name)
    return {unquote(key): "" if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def list_part_files(path: Path) -> list[PartFile]:
    """Writers keep their markers and unfinished files under names that start with `_` or `.`."""
    root = _find_root(path)
    if any(any(root.glob(marker)) for marker in _VERSIONED_TABLE_MARKERS):
        raise DataError(f"{root} is a Delta, Iceberg or Hudi table, whose files include deleted rows. Export it first.")
    matches = [root] if root == path else root.glob(str(path.relative_to(root)), recurse_symlinks=True)
    candidates: set[Path] = set()
    for match in matches:
        entries = match.rglob("*", recurse_symlinks=True) if match.is_dir() else ()
        candidates |= {entry for entry in entries if entry.name.lower().endswith(PARQUET_SUFFIXES + _TEXT_SUFFIXES)}
        candidates.add(match)
    paths = sorted(
        candidate
        for candidate in candidates
        if candidate.is_file()
        and candidate.stat().st_size
        and not any(name.startswith(("_", ".")) and "=" not in name for name in candidate.relative_to(root).parts)
    )
    if not paths:
        raise DataError(f"There is no Parquet or CSV file in {path}.", "One of its files is missing.")
    if len({candidate.name.lower().endswith(PARQUET_SUFFIXES) for candidate in paths}) > 1:
        raise DataError(f"{path} has both Parquet and other files. Select one kind, as in {root / '**' / '*.parquet'}.")
    return [PartFile(candidate, _parse_partitions(candidate.relative_to(root).parent.parts)) for candidate in paths]
