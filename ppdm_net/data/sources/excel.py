"""Excel and OpenDocument workbooks."""

from dataclasses import replace
from pathlib import Path

import polars as pl
lazy import fastexcel

from ppdm_net.data.normalization import normalize_headers
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources import layout
from ppdm_net.data.sources.dataframe import convert_frame
from ppdm_net.errors import DataError


def read_excel(path: Path, options: ReadOptions) -> RawTable:
    grid = select_sheet(path, options)
    sample = grid.head(layout.SAMPLE_ROW_COUNT).rows()
    names, body_index = layout.find_header(sample, options, str(path))
    sample_body = sample[body_index:]
    body = grid[body_index:]
    totals_row = None
    if len(body) and layout.is_totals_row(body.row(-1), sample_body):
        totals_row = dict(zip(names, body.row(-1), strict=True))
        body = body[:-1]
    frame = pl.DataFrame([column.alias(name) for name, column in zip(names, body.get_columns(), strict=True) if name])
    raw_table = convert_frame(
        frame, frame.columns, options, str(path), lambda row_index: f"row {body_index + row_index + 1}"
    )
    is_blank_row = layout.find_blank_rows(frame) if options.is_for_prediction else None
    return replace(raw_table, totals_row=totals_row, is_blank_row=is_blank_row)


def select_sheet(path: Path, options: ReadOptions) -> pl.DataFrame:
    """Return the cells of the named sheet, of the only one with a known column, or of the only non-empty one."""
    try:
        workbook = fastexcel.read_excel(path)
        sheet_names = [name for name in workbook.sheet_names if options.file_format.sheet in (None, name)]
        grids = [grid for grid in (_read_cells(workbook, name) for name in sheet_names) if len(grid)]
    except fastexcel.FastExcelError as error:
        raise DataError(f"{path} cannot be read as a workbook: {str(error).splitlines()[0]}") from None
    hints = options.header_hints
    matching_grids = [
        grid
        for grid in grids
        if any(hints & normalize_headers(row) for row in grid.head(layout.SAMPLE_ROW_COUNT).rows())
    ]
    candidates = matching_grids or grids
    if len(candidates) != 1:
        quoted_names = ", ".join(f'"{name}"' for name in workbook.sheet_names)
        raise DataError(
            f"{path} has the sheets {quoted_names}. Name the one with the table in the party's `sheet` key."
        )
    return candidates[0]


def _read_cells(workbook: fastexcel.ExcelReader, sheet_name: str) -> pl.DataFrame:
    """Return every cell as text. fastexcel rounds the numbers that it converts to text, so they are read twice."""
    string_frame = pl.DataFrame(workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes="string"))
    number_frame = pl.DataFrame(workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes="float"))
    columns = []
    for strings, numbers in zip(string_frame.get_columns(), number_frame.get_columns(), strict=True):
        is_rounded = (strings.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        columns.append(numbers.cast(pl.String).zip_with(is_rounded, strings).fill_null(""))
    return pl.DataFrame(columns)
