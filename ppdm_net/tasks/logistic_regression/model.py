"""The logistic regression model. Its log odds are those of the second class."""

import math
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import override

import msgspec
import numpy as np
import polars as pl
lazy from sqlglot import exp

from ppdm_net.arrays import FloatArray
from ppdm_net.data.column import CategoricalColumn, Column, NumericColumn
from ppdm_net.data.export import serialize_csv
from ppdm_net.data.table import Table
from ppdm_net.files import COEFFICIENTS_FILE
from ppdm_net.queries.kernels.regression import compute_sigmoid
from ppdm_net.tasks.model import (
    OTHER_LEVEL,
    TIE_BREAK_STEP,
    ListingView,
    Model,
    ModelListing,
    Predictions,
    StoredStruct,
)
lazy from ppdm_net.tasks.logistic_regression import formatting, sql
lazy from ppdm_net.tasks.sql import SqlBuilder

INTERCEPT = "intercept"
_INTERVAL_HALF_WIDTH = NormalDist().inv_cdf(0.975)  # In standard errors.


def format_term(column_name: str, level: str | None) -> str:
    return column_name if level is None else f"{column_name}={level}"


class Coefficient(StoredStruct, frozen=True):
    estimate: float
    std_error: float | None


class NumberEffect(StoredStruct, frozen=True, tag="number", tag_field="kind"):
    coefficient: Coefficient
    mean: float  # Replaces a missing value.
    scale: float
    bounds: tuple[float, float] | None = None  # Under differential privacy, values are clamped to them.

    def list_coefficients(self) -> list[tuple[str | None, Coefficient]]:
        return [(None, self.coefficient)]

    def compute_logits(self, column: Column) -> FloatArray:
        values = column.values if isinstance(column, NumericColumn) else np.full(len(column.codes), np.nan)
        values = np.where(np.isnan(values), self.mean, values)
        return self.coefficient.estimate * (values.clip(*self.bounds) if self.bounds else values)


class CategoryEffect(StoredStruct, frozen=True, tag="categories", tag_field="kind"):
    levels: list[str] = msgspec.field(name="values")  # The first is the reference, which the other lists omit.
    coefficients: list[Coefficient]
    proportions: list[float]
    other: Coefficient | None = None  # Of `OTHER_LEVEL`.

    def list_coefficients(self) -> list[tuple[str | None, Coefficient]]:
        return [
            *zip(self.levels[1:], self.coefficients, strict=False),
            *([(OTHER_LEVEL, self.other)] if self.other else []),
        ]

    def get_level_logits(self) -> list[float]:
        """Return an entry for each level, then one for a missing or unknown value: by default their mean."""
        estimates = [coefficient.estimate for coefficient in self.coefficients]
        default = self.other.estimate if self.other else math.sumprod(estimates, self.proportions)
        return [*([0.0] if self.levels else []), *estimates, default]

    def compute_logits(self, column: Column) -> FloatArray:
        assert isinstance(column, CategoricalColumn)
        return np.array(self.get_level_logits(), np.float64).take(column.set_categories(self.levels).codes)


type Effect = NumberEffect | CategoryEffect


class RegressionModel(Model, frozen=True, kw_only=True, tag="logistic-regression"):
    intercept: Coefficient
    effects: list[NumberEffect | CategoryEffect]  # One for each field.
    incomplete_row_count: int = msgspec.field(name="dropped_rows")

    def list_coefficients(self) -> list[tuple[str, Coefficient]]:
        return [(INTERCEPT, self.intercept)] + [
            (format_term(field.name, level), coefficient)
            for field, effect in zip(self.fields, self.effects, strict=True)
            for level, coefficient in effect.list_coefficients()
        ]

    @override
    def classify_rows(self, table: Table) -> Predictions:
        logits = np.full(table.row_count, self.intercept.estimate)
        for field, effect in zip(self.fields, self.effects, strict=True):
            logits += effect.compute_logits(table.get_column(field.name))
        return Predictions((logits > TIE_BREAK_STEP).view(np.uint8), compute_sigmoid(np.array([-logits, logits])))

    @override
    def build_sql(self, builder: SqlBuilder) -> exp.Expr:
        return sql.build_prediction(self, builder)

    @override
    def to_dataframe(self) -> pl.DataFrame:
        names, coefficients = zip(*self.list_coefficients(), strict=True)
        estimates, errors = np.array(list(map(msgspec.structs.astuple, coefficients)), np.float64).T
        with np.errstate(over="ignore"):
            columns = {
                "estimate": estimates,
                "std_error": errors,
                "odds_ratio": np.exp(estimates),
                "ci_low": np.exp(estimates - _INTERVAL_HALF_WIDTH * errors),
                "ci_high": np.exp(estimates + _INTERVAL_HALF_WIDTH * errors),
                "p_value": np.array([math.erfc(abs(score) / math.sqrt(2)) for score in estimates / errors]),
            }
        return pl.DataFrame({"term": names, **columns}, nan_to_null=True)

    @override
    def create_listing(self, view: ListingView | None) -> ModelListing:
        return replace(
            super().create_listing(view),
            text_column_count=1,
            format_table=partial(formatting.format_coefficient_table, self),
        )

    @override
    def format_result_files(self) -> dict[str, str]:
        return {COEFFICIENTS_FILE: serialize_csv(self.to_dataframe())}

    @override
    def get_known_categories(self) -> dict[str, list[str]]:
        return {
            field.name: effect.levels
            for field, effect in zip(self.fields, self.effects, strict=True)
            if isinstance(effect, CategoryEffect)
        }

    @override
    def summarize_size(self) -> dict[str, int]:
        sizes = {"terms": len(self.list_coefficients())}
        return sizes if self.privacy else sizes | {"rows_dropped_for_missing_values": self.incomplete_row_count}

    @override
    def is_consistent(self) -> bool:
        has_all_levels = all(
            len(effect.levels[1:]) == len(effect.coefficients) == len(effect.proportions)
            for effect in self.effects
            if isinstance(effect, CategoryEffect)
        )
        return has_all_levels and len(self.effects) == len(self.fields) and len(self.classes) == 2
