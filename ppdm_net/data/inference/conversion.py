"""Giving each batch of a source the column types that were inferred from the whole source."""

from dataclasses import replace

import numpy as np

from ppdm_net.data.column import CategoricalColumn, Column, NumericColumn
from ppdm_net.data.dictionary import DictionaryColumn
from ppdm_net.data.inference.columns import infer_columns
from ppdm_net.data.inference.missing_codes import remove_missing_codes
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions


class ColumnConverter:
    """For a profile, `columns` have a row for each of its cells, and serve as lookup tables."""

    def __init__(self, raw_table: RawTable, options: ReadOptions) -> None:
        self.columns = infer_columns(raw_table, options)
        self._options = options
        self._is_profile = raw_table.batches is not None
        self._rows_by_string = {
            name: {string: index for index, string in enumerate(cells.distinct_strings)}
            for name, cells in raw_table.columns.items()
            if self._is_profile and isinstance(cells, DictionaryColumn)
        }

    def _convert_column(self, lookup: Column, batch: RawTable) -> Column:
        cells = batch.columns[lookup.name]
        if isinstance(lookup, CategoricalColumn) and not lookup.categories:
            return replace(lookup, codes=np.zeros(batch.row_count, np.uint8))
        if isinstance(cells, DictionaryColumn):
            rows_by_string = self._rows_by_string[lookup.name]
            rows = np.array([rows_by_string[string] for string in cells.distinct_strings])
            return lookup.select_rows(rows).select_rows(cells.codes)
        assert isinstance(cells, np.ndarray) and isinstance(lookup, NumericColumn)
        return replace(lookup, values=remove_missing_codes(cells, self._options.get_na_values(lookup.name)))

    def convert_batch(self, batch: RawTable) -> list[Column]:
        return [self._convert_column(column, batch) for column in self.columns] if self._is_profile else self.columns
