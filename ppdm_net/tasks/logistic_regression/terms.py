"""The terms of a regression: their names, their scaling, and the conversion of coefficients to a model's effects."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppdm_net.arrays import BoolArray, FloatArray, IntArray
from ppdm_net.data.column import CategoricalColumn, Column
from ppdm_net.errors import InputError
from ppdm_net.queries.kernels.moments import get_cardinalities, get_cell_counts
from ppdm_net.queries.regression import NUMERIC_TERM, DesignMatrix
from ppdm_net.queries.types import ColumnMoments, NumericMoments
from ppdm_net.tasks.logistic_regression.model import (
    CategoryEffect,
    Coefficient,
    Effect,
    NumberEffect,
    RegressionModel,
    format_term,
)

MAX_TERMS = 500
_MAX_LISTED_TERMS = 40


@dataclass(frozen=True)
class Terms:
    """The candidates after the intercept. A fit may use fewer, and the others then have the coefficient 0."""

    columns: list[Column]
    design: DesignMatrix
    means: FloatArray  # Of each term's values.
    reference_levels: list[str | None]  # By column.

    @classmethod
    def from_entries(
        cls, columns: list[Column], entries: list[tuple[int, int, float, float]], reference_levels: list[str | None]
    ) -> Self:
        """Each entry is a column's index, a code, a mean and a scale."""
        column_indices, codes, means, scales = np.array(entries, np.float64).reshape(-1, 4).T
        centres = np.where(codes == NUMERIC_TERM, means, 0)
        design = DesignMatrix(column_indices.astype(np.int64), codes.astype(np.int64), centres, scales)
        return cls(columns, design, means, reference_levels)

    def find_other_levels(self) -> BoolArray:
        """Return which terms have the code of a missing value."""
        missing_codes = np.array(get_cell_counts(get_cardinalities(self.columns)), np.int64)
        is_other: BoolArray = self.design.codes == missing_codes[self.design.column_indices]
        return is_other

    def get_names(self) -> list[str]:
        names = []
        for column_index, code in zip(self.design.column_indices.tolist(), self.design.codes.tolist(), strict=True):
            column = self.columns[column_index]
            level = column.categories[code] if isinstance(column, CategoricalColumn) else None
            names.append(format_term(column.name, level))
        return names

    def format_names(self, indices: IntArray) -> str:
        names = self.get_names()
        listed = ", ".join(names[index] for index in indices[:_MAX_LISTED_TERMS].tolist())
        return listed + (f" and {len(indices) - _MAX_LISTED_TERMS} more" if len(indices) > _MAX_LISTED_TERMS else "")

    def round_moments(self) -> Self:
        """Exact means of two models would show a row that only one of them dropped for a missing value."""
        is_numeric = self.design.codes == NUMERIC_TERM
        means, scales = self.means.copy(), self.design.scales.copy()
        for index, scale in enumerate(scales.tolist()):
            digit_count = -round(math.log10(scale / 4 if is_numeric[index] else means[index] / 10))
            means[index], scales[index] = round(float(means[index]), digit_count), float(f"{scale:.1e}")
        return replace(self, means=means, design=copy.replace(self.design, scales=scales))

    def create_effects(self, estimates: FloatArray, errors: Sequence[float | None]) -> list[Effect]:
        """The arguments have an entry for each term, in the units of its values."""
        effects: list[Effect] = []
        is_other = self.find_other_levels()
        for index, column in enumerate(self.columns):
            terms = np.flatnonzero((self.design.column_indices == index) & ~is_other).tolist()
            coefficients = [Coefficient(float(estimates[term]), errors[term]) for term in terms]
            if isinstance(column, CategoricalColumn):
                levels = [*filter(None, [self.reference_levels[index]])]
                levels += [column.categories[code] for code in self.design.codes[terms].tolist()]
                other_estimates = estimates[(self.design.column_indices == index) & is_other].tolist()
                other = Coefficient(other_estimates[0], None) if other_estimates else None
                effects.append(CategoryEffect(levels, coefficients, self.means[terms].tolist(), other))
            else:
                (term,) = terms
                effects.append(NumberEffect(coefficients[0], float(self.means[term]), float(self.design.scales[term])))
        return effects


def check_term_count(term_count: int) -> None:
    if term_count > MAX_TERMS:
        raise InputError(
            f"The model would have {term_count:,} terms; the limit is {MAX_TERMS}. Use fewer `columns`, or merge "
            "categories with `recode`."
        )


def create_terms(columns: list[Column], moments: Sequence[ColumnMoments]) -> Terms:
    """`moments` are those of one class with all rows. Each term gets a mean square of 1."""
    entries = []
    reference_levels: list[str | None] = [None] * len(columns)
    for index, (column, column_moments) in enumerate(zip(columns, moments, strict=True)):
        if isinstance(column_moments, NumericMoments):
            scale = math.sqrt(column_moments.variances[0]) or 1.0
            entries.append((index, NUMERIC_TERM, float(column_moments.means[0]), scale))
        elif isinstance(column, CategoricalColumn) and column_moments.counts.any():
            proportions = column_moments.counts[0] / float(column_moments.counts.sum())
            reference_code, *codes = np.flatnonzero(proportions).tolist()
            reference_levels[index] = column.categories[reference_code]
            entries += [(index, code, proportions[code], math.sqrt(proportions[code])) for code in codes]
    return Terms.from_entries(columns, entries, reference_levels)


def restore_terms(columns: list[Column], model: RegressionModel) -> Terms:
    """Return the terms of a model that was trained on these columns."""
    entries = []
    reference_levels: list[str | None] = [None] * len(columns)
    for index, (column, effect) in enumerate(zip(columns, model.effects, strict=True)):
        if isinstance(effect, NumberEffect):
            entries.append((index, NUMERIC_TERM, effect.mean, effect.scale))
        elif isinstance(column, CategoricalColumn) and effect.levels:
            reference_levels[index], *levels = effect.levels
            for level, proportion in zip(levels, effect.proportions, strict=True):
                entries.append((index, column.categories.index(level), proportion, math.sqrt(proportion)))
    return Terms.from_entries(columns, entries, reference_levels)
