"""The input of a learner under differential privacy. It contains no row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray
from ppdm_net.config.schema import Session
from ppdm_net.data.encoding import EncodedSchema, TableEncoder
from ppdm_net.privacy.private_schema import PrivateSchema
from ppdm_net.queries.bounded import get_deviation
from ppdm_net.tasks.model import TrainingInput

_MAX_TAIL_FRACTION = 0.01
_TAIL_DEVIATIONS = 50  # Of one count.


@dataclass(frozen=True)
class PrivateInput:
    session: Session
    schema: PrivateSchema
    edges: list[FloatArray]  # Of each numeric column.
    row_count: float  # An estimate.
    rho: float  # What the learner's queries may cost together.

    @cached_property
    def training_input(self) -> TrainingInput:
        encoder = TableEncoder.from_edges(self.schema.table, self.edges, False, np.arange)
        return TrainingInput(self.session, encoder, self.schema.table.class_names)

    def get_bounds(self) -> FloatArray:
        """Return numeric column by end. Tails that are light beside the noise are left out, since they may be noise."""
        fraction = min(_MAX_TAIL_FRACTION, _TAIL_DEVIATIONS * get_deviation(1, self.rho) / self.row_count)
        return np.array([distribution.get_range(fraction) for distribution in self.schema.distributions]).reshape(-1, 2)

    @property
    def encoded_schema(self) -> EncodedSchema:
        return self.training_input.encoder.schema


def round_noisy_counts(counts: FloatArray, min_count: int = 0) -> IntArray:
    return np.maximum(np.rint(counts), min_count).astype(np.int64)
