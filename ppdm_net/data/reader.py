"""The one reader behind training, prediction, `ppdm split` and `ppdm check`."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from ppdm_net.config.problems import ProblemError, has_errors
from ppdm_net.config.schema import Layout
from ppdm_net.data.baskets.layout_inference import has_lists, resolve_layout
from ppdm_net.data.baskets.lists import read_lists
from ppdm_net.data.baskets.long import read_long
from ppdm_net.data.baskets.matrix import build_matrix_table, find_matrix_hints, has_matrix_cells
from ppdm_net.data.baskets.transactions import ITEM_COLUMN
from ppdm_net.data.cohort import apply_cohort
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.registry import Source, get_source_name, list_source_files, read_column_names, read_raw_table
from ppdm_net.data.table import Table
from ppdm_net.data.table_builder import build_table
from ppdm_net.errors import DataError


def require_files(source: Source) -> None:
    for path in list_source_files(source):
        if not path.is_file():
            raise DataError(f"There is no file {path}.", "One of its files is missing.")


def inspect_table(source: Source, options: ReadOptions) -> Table:
    """Return the table with its `problems`. Raise only if the source cannot be read at all."""
    with _translate_read_errors(source, options):
        options = resolve_layout(source, options)
        if options.layout is Layout.LISTS:
            if options.cohort:
                raise DataError(f'{get_source_name(source)} has the layout "lists", which has no columns for `where`.')
            return read_lists(source, options)
        in_memory_options = replace(options, allows_batches=False)
        if options.layout is Layout.LONG:
            return read_long(source, in_memory_options)
        raw_table = read_raw_table(source, in_memory_options if options.layout is Layout.MATRIX else options)
        raw_table = apply_cohort(raw_table, options)
        if options.layout is Layout.MATRIX or (options.layout is None and _has_matrix_batch(raw_table, options)):
            if raw_table.batches:
                return inspect_table(source, in_memory_options)
            return build_matrix_table(raw_table, options)
        if options.layout is None and not options.is_for_prediction:
            raw_table.problems.extend(find_matrix_hints(raw_table, options))
        return build_table(raw_table, options)


def _has_matrix_batch(raw_table: RawTable, options: ReadOptions) -> bool:
    names = list(raw_table.columns)

    def inspect_batch(batch: RawTable) -> bool:
        return has_matrix_cells(replace(batch, columns={name: batch.columns[name] for name in names}), options)

    return any(raw_table.get_batches().collect_results(inspect_batch))


def read_table(source: Source, options: ReadOptions) -> Table:
    table = inspect_table(source, options)
    if has_errors(table.problems):
        raise ProblemError(table.problems)
    return table


def read_header(source: Source, options: ReadOptions) -> list[str]:
    with _translate_read_errors(source, options):
        if has_lists(source, options):
            return [ITEM_COLUMN]
        return read_column_names(source, options)


@contextmanager
def _translate_read_errors(source: Source, options: ReadOptions) -> Iterator[None]:
    name = "the frame" if isinstance(source, pl.DataFrame) else source
    try:
        require_files(source)
        yield
    except UnicodeError:
        raise DataError(
            f"{name} is not {options.file_format.encoding or 'UTF-8'} text. Save it as UTF-8, or set the party's "
            '`encoding` key (for `split` and `predict`, --encoding): Windows programs often write "cp1252".'
        ) from None
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise DataError(f"Cannot read {name}: {reason}.") from None
