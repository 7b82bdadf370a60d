"""The messages of `secret-shared` that both partitions use. No request contains a node's weight."""

from collections.abc import Sequence

from ppdm_net.arrays import BoolArray, IntArray, RingArray
from ppdm_net.mpc.fixed_point import CountEncoding
from ppdm_net.queries.splits.types import BranchWeightQuery, SplitRules
from ppdm_net.queries.types import ContingencyTableQuery
from ppdm_net.serialization import Message


class ScoringRequest(Message, frozen=True):
    """Asks for each node's best split or, with `top_count`, for one node's best attributes."""

    tables: ContingencyTableQuery
    rules: SplitRules
    count_encoding: CountEncoding
    score_bits: int
    code_ranges: IntArray  # For each table, the first and the last code that its node's conditions allow.
    counts_towards_mean: BoolArray | None = None
    top_count: int | None = None


class BranchWeightRequest(Message, frozen=True):
    query: BranchWeightQuery
    count_encoding: CountEncoding


class ResultShares(Message, frozen=True):
    """A shareholder's fresh shares of values that the server learns."""

    arrays: list[RingArray]
    table_indices: Sequence[int] = ()  # Of the winners.
    branch_indices: Sequence[list[int]] = ()
    table_groups: Sequence[list[int]] = ()  # For hidden subsets: the tables that each array covers.
