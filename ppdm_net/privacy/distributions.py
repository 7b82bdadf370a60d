"""A column's distribution from noisy histograms, without bounds from the user.

The first histogram has a cell for each power of ten. Each later one divides the heavy cells by a further decimal digit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import FloatArray, split_into_shapes
from ppdm_net.data.column import ColumnType
from ppdm_net.queries.bounded import IntervalCountQuery, get_deviation
from ppdm_net.queries.types import QueryGenerator, issue_query

_EXPONENTS = range(-20, 21)
_DETECTION_DEVIATIONS = 4.0  # A first cell with less is taken for noise, which would give absurd bounds.
_CLEAR_DEVIATIONS = 6.0
_DIVISION_DEVIATIONS = 4.0
_NOISE_DEVIATIONS = 2.5
_ROUND_VALUE_DEVIATIONS = 4.0
_MIN_CELL_FRACTION = 1 / 200  # A lighter cell is not divided.
_CONCENTRATED_FRACTION = 0.9  # A cell with this much of the column is divided by two digits.
_MAX_MANTISSA = 10**12
_MAX_ROUND_COUNT = 8
_ROWS_PER_DEVIATION = 40  # Rounds are added while each has at least this signal.


class Cell(NamedTuple):
    """The interval (`start`, `end`] times 10**`exponent`."""

    start: int
    end: int
    exponent: int
    mass: float = 0.0
    is_divisible: bool = True
    is_point: bool = False  # Whether all its mass seems to be at its upper end.

    @property
    def bounds(self) -> tuple[float, float]:
        return float(f"{self.start}e{self.exponent}"), float(f"{self.end}e{self.exponent}")

    def divide_interval(self, total_mass: float) -> list[Cell]:
        if self.end - self.start > 1:
            return [Cell(start, start + 1, self.exponent) for start in range(self.start, self.end)]
        digit_count = 2 if self.mass > _CONCENTRATED_FRACTION * total_mass else 1
        starts = range(self.start * 10**digit_count, self.end * 10**digit_count)
        return [
            Cell(start, start + 1, self.exponent - digit_count, 0.0, abs(start) < _MAX_MANTISSA) for start in starts
        ]


_FIRST_CELLS = frozendict(
    {
        ColumnType.NUMBER: [
            *(Cell(-10, -1, exponent) for exponent in reversed(_EXPONENTS)),
            Cell(-1, 0, _EXPONENTS[0], is_divisible=False, is_point=True),
            Cell(0, 1, _EXPONENTS[0], is_divisible=False),
            *(Cell(1, 10, exponent) for exponent in _EXPONENTS),
        ],
        ColumnType.DATE: [Cell(start, start + 1, 4) for start in range(-5, 5)],  # In days: the years 1833 to 2106.
    }
)


def _get_bounds(cells: Sequence[Cell]) -> FloatArray:
    return np.unique([cell.bounds for cell in cells])


@dataclass(frozen=True)
class Distribution:
    column_type: ColumnType
    cells: list[Cell]  # Ascending, and each with a positive mass.

    @cached_property
    def masses(self) -> FloatArray:
        return np.array([cell.mass for cell in self.cells])

    @cached_property
    def _bounds(self) -> FloatArray:
        """Cell by end."""
        return np.array([cell.bounds[1:] * 2 if cell.is_point else cell.bounds for cell in self.cells])

    def get_range(self, tail_fraction: float) -> tuple[float, float]:
        """Return bounds that leave out at most `tail_fraction` of the mass at each end."""
        ranks = np.cumsum(self.masses) / self.masses.sum()
        first, last = np.minimum(ranks.searchsorted([tail_fraction, 1 - tail_fraction]), len(ranks) - 1)
        return float(self._bounds[first, 0]), float(self._bounds[last, 1])

    def get_mean(self) -> float:
        return float(np.average(self._bounds.mean(axis=1), weights=self.masses))

    def get_upper_edges(self, bin_count: int) -> FloatArray:
        """Each quantile moves to the nearest end of a cell, as it does to the nearer end of a run without noise."""
        ranks = np.cumsum(self.masses)[:-1] / self.masses.sum()
        if not len(ranks):
            return np.append(self._bounds[0, 1], np.inf)
        nearest = np.abs(ranks - np.arange(1, bin_count)[:, None] / bin_count).argmin(axis=1)
        return np.append(self._bounds[np.unique(nearest), 1], np.inf)


def query_magnitudes(
    column_count: int, rho: float
) -> QueryGenerator[list[tuple[Distribution | None, set[ColumnType]]]]:
    """Return each column's first distribution if it has numbers or dates, and whether it clearly has each."""
    bounds = {column_type: _get_bounds(cells) for column_type, cells in _FIRST_CELLS.items()}
    histograms = [(index, *entry) for index in range(column_count) for entry in bounds.items()]
    counts, deviation = yield from issue_query(IntervalCountQuery(rho, histograms))
    typed_cells = [(column_type, cell) for column_type, cells in _FIRST_CELLS.items() for cell in cells]
    results: list[tuple[Distribution | None, set[ColumnType]]] = []
    for masses in counts.reshape(column_count, -1):
        column_type, _ = typed_cells[masses.argmax()]
        cells = [
            typed_cells[index][1]._replace(mass=float(masses[index]))
            for index in np.flatnonzero(masses > _DETECTION_DEVIATIONS * deviation).tolist()
            if typed_cells[index][0] is column_type
        ]
        clear_types = {
            typed_cells[index][0] for index in np.flatnonzero(masses > _CLEAR_DEVIATIONS * deviation).tolist()
        }
        results.append((Distribution(column_type, cells) if cells else None, clear_types))
    return results


def _denoise_counts(counts: FloatArray, total: float, deviation: float) -> FloatArray:
    """Return counts that are not negative and add up to `total`: the large ones if those suffice, else the nearest."""
    if counts[-1] > max(total - _ROUND_VALUE_DEVIATIONS * deviation, total / 2):  # The cell is one round value.
        return np.append(np.zeros(len(counts) - 1), total)
    large_counts = np.where(counts > (_NOISE_DEVIATIONS + math.log10(len(counts) / 9)) * deviation, counts, 0)
    tolerance = _NOISE_DEVIATIONS * deviation * math.sqrt(1 + np.count_nonzero(large_counts))
    if large_counts.sum() > max(total - tolerance, total / 2):
        return large_counts * (total / float(large_counts.sum()))
    offset = ((np.cumsum(np.sort(counts)[::-1]) - total) / np.arange(1, len(counts) + 1)).max()
    projection: FloatArray = np.maximum(counts - offset, 0)
    return projection


def _divide_cells(distributions: dict[int, Distribution], rho: float) -> QueryGenerator[None]:
    """Divide the heavy cells of all columns by one query. The keys are the columns' indices."""
    min_mass = _DIVISION_DEVIATIONS * get_deviation(math.sqrt(len(distributions)), rho)
    parts_by_column = {}
    for index, distribution in distributions.items():
        total = float(distribution.masses.sum())
        parts = {
            cell: cell.divide_interval(total)
            for cell in distribution.cells
            if cell.is_divisible and cell.mass > max(min_mass, _MIN_CELL_FRACTION * total)
        }
        if parts:
            parts_by_column[index] = parts
    histograms = [
        (index, distributions[index].column_type, _get_bounds([*cells for cells in parts.values()]))
        for index, parts in parts_by_column.items()
    ]
    if not histograms:
        return
    counts, deviation = yield from issue_query(IntervalCountQuery(rho, histograms))
    counts_by_column = split_into_shapes(counts, [(len(bounds) - 1,) for _, _, bounds in histograms])
    for (index, column_type, bounds), column_counts in zip(histograms, counts_by_column, strict=True):
        cells = []
        for cell in distributions[index].cells:
            if children := parts_by_column[index].get(cell):
                first = int(bounds.searchsorted(cell.bounds[0]))
                masses = _denoise_counts(column_counts[first : first + len(children)], cell.mass, deviation)
                children[-1] = children[-1]._replace(is_point=not masses[:-1].any())
                cells += [
                    child._replace(mass=mass) for child, mass in zip(children, masses.tolist(), strict=True) if mass
                ]
            else:
                cells.append(cell)
        distributions[index] = Distribution(column_type, cells)


def refine_distributions(distributions: dict[int, Distribution], row_count: float, rho: float) -> QueryGenerator[None]:
    signal = row_count / (_ROWS_PER_DEVIATION * get_deviation(math.sqrt(len(distributions)), rho))
    round_count = min(max(2, int(math.log2(1 + signal**2) + 0.5)), _MAX_ROUND_COUNT)
    for _ in range(round_count):
        yield from _divide_cells(distributions, rho / round_count)
