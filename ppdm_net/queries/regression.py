"""The queries of logistic regression. Their results do not include the Hessian."""

from collections.abc import Awaitable
from typing import NamedTuple, override

import msgspec
import numpy as np

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.queries.types import Query
from ppdm_net.serialization import Message
lazy from ppdm_net.queries.oracle import QueryOracle

NUMERIC_TERM = -1  # In place of a category's code.


class DesignMatrix(Message, frozen=True):
    """The terms after the intercept, in the order of their columns. Each is (value - centre) / scale.

    The value is a number, or 1 for a category and 0 for any other.
    """

    column_indices: IntArray
    codes: IntArray
    centres: FloatArray
    scales: FloatArray

    def select_terms(self, indices: IntArray) -> DesignMatrix:
        return DesignMatrix(*(array[indices] for array in msgspec.structs.astuple(self)))

    def get_raw_transform(self) -> FloatArray:
        """Return the matrix that converts coefficients of these terms to coefficients of the values."""
        transform = np.diag(np.append(1, 1 / self.scales))
        transform[0, 1:] = -self.centres / self.scales
        return transform


class Objective(Message, frozen=True):
    """The negative log-likelihood plus sum(`penalties` * `coefficients`**2) / 2, divided by `row_count`.

    The scales of `design` must bound each diagonal entry of its Hessian by 1.
    """

    design: DesignMatrix
    coefficients: FloatArray  # From the intercept.
    penalties: FloatArray
    row_count: int


class NewtonStep(NamedTuple):
    loss: float
    step: FloatArray  # Solves H * step = -gradient, where H is regular.
    decrement: float  # step * H * step.
    null_directions: FloatArray  # Term by vector: a basis of the null space of H.


class NewtonStepQuery(Query[NewtonStep], frozen=True):
    objective: Objective

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[NewtonStep]:
        return oracle.compute_newton_step(self)


class VarianceQuery(Query[FloatArray], frozen=True):
    """For each row t of `contrasts`, t * inverse(H) * t, with the Hessian H of the last `NewtonStepQuery`."""

    contrasts: FloatArray

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[FloatArray]:
        return oracle.compute_variances(self)


class IncompleteRowCountQuery(Query[IntArray], frozen=True):
    """An array with the number of rows that were dropped for a missing value."""

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[IntArray]:
        return oracle.count_incomplete_rows(self)
