"""The descriptive table, as it is stored."""

from dataclasses import replace
from functools import partial
from typing import override

import msgspec
import numpy as np
import polars as pl

from ppdm_net.arrays import CountArray
from ppdm_net.data.export import serialize_csv
from ppdm_net.data.inference.numbers import format_number
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.files import SUMMARY_FILE
from ppdm_net.queries.kernels.levels import count_levels
from ppdm_net.tasks.model import ListingView, Model, ModelListing, StoredStruct
lazy from ppdm_net.tasks.describe import formatting

ALL_ROWS = "all"

type Cells = list[float | None]  # For all rows, then for each class. None is suppressed or undefined.


class ColumnSummary(StoredStruct, frozen=True, kw_only=True, tag_field="kind"):
    missing: Cells
    p_value: float | None
    smd: float | None

    def list_statistics(self) -> list[tuple[str | None, str, Cells]]:
        """Return each level, statistic and its values."""
        raise NotImplementedError


class CategorySummary(ColumnSummary, frozen=True, kw_only=True, tag="categories"):
    categories: list[str] = msgspec.field(name="values")
    counts: list[Cells]

    @override
    def list_statistics(self) -> list[tuple[str | None, str, Cells]]:
        levels = [(level, "count", cells) for level, cells in zip(self.categories, self.counts, strict=False)]
        return [*levels, (None, "missing", self.missing)]


class NumberSummary(ColumnSummary, frozen=True, kw_only=True, tag="numbers"):
    count: Cells
    mean: Cells
    sd: Cells
    q1: Cells
    median: Cells
    q3: Cells
    bounds: tuple[float, float] | None = None  # Under differential privacy, the mean is of values clamped to them.

    @override
    def list_statistics(self) -> list[tuple[str | None, str, Cells]]:
        return [(None, name, getattr(self, name)) for name in ("count", "missing", "mean", "sd", "q1", "median", "q3")]


class SummaryModel(Model, frozen=True, kw_only=True, tag="describe"):
    class_counts: list[int]
    columns: list[CategorySummary | NumberSummary]  # One for each field.
    count_deviation: float | None = None  # Of the noise in a count within one class.

    @property
    def group_names(self) -> list[str]:
        return [ALL_ROWS, *self.classes]

    @override
    def check_is_classifier(self) -> None:
        raise InputError("A descriptive table does not classify rows. `ppdm show --csv` exports it.")

    @override
    def to_dataframe(self) -> pl.DataFrame:
        rows: list[tuple[str | None, str | None, str, str, float | None]] = [
            (self.target, name, ALL_ROWS, "count", count)
            for name, count in zip(self.classes, self.class_counts, strict=True)
        ]
        for field, summary in zip(self.fields, self.columns, strict=True):
            for level, statistic, cells in summary.list_statistics():
                rows += [
                    (field.name, level, group, statistic, cell)
                    for group, cell in zip(self.group_names, cells, strict=True)
                ]
            if self.classes:
                rows += [(field.name, None, ALL_ROWS, name, getattr(summary, name)) for name in ("p_value", "smd")]
        schema = dict.fromkeys(("column", "level", "group", "statistic"), pl.String) | {"value": pl.Float64}
        return pl.DataFrame(rows, schema, orient="row")

    @override
    def create_listing(self, view: ListingView | None) -> ModelListing:
        listing = super().create_listing(view)
        return replace(listing, text_column_count=4, format_table=partial(formatting.format_table_one, self))

    @override
    def format_result_files(self) -> dict[str, str]:
        frame = self.to_dataframe()
        values = [None if value is None else format_number(value) for value in frame["value"]]  # A count has no ".0".
        return {SUMMARY_FILE: serialize_csv(frame.with_columns(value=pl.Series(values, dtype=pl.String)))}

    @override
    def summarize_size(self) -> dict[str, int]:
        return {"columns": len(self.columns), "classes": len(self.classes)}

    @override
    def is_consistent(self) -> bool:
        lengths = {len(cells) for summary in self.columns for _, _, cells in summary.list_statistics()}
        has_all_groups = lengths <= {len(self.group_names)} and len(self.class_counts) == len(self.classes)
        return has_all_groups and len(self.columns) == len(self.fields)

    @override
    def get_counts(self) -> CountArray:
        """A hidden count is 0 here."""
        counts = [
            cells[-max(1, len(self.classes)) :]
            for summary in self.columns
            for _, statistic, cells in summary.list_statistics()
            if statistic in ("count", "missing")
        ]
        return np.nan_to_num(np.array(counts, np.float64)).ravel()

    @override
    def compute_contribution(self, table: Table) -> CountArray:
        return count_levels(table).T.ravel()
