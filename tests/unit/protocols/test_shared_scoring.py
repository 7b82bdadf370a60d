"""Split scoring on shares, at the limits of its fixed point."""

import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppdm_net.errors import InputError
from ppdm_net.mpc.fixed_point import CountEncoding
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.protocols.secret_shared.arithmetic import SharedSplitArithmetic, get_score_bits
from ppdm_net.queries.splits.arithmetic import PlainArithmetic
from ppdm_net.queries.splits.selection import SplitSelector
from ppdm_net.queries.splits.table_scoring import NominalTables
from ppdm_net.queries.splits.types import BestSplitQuery, SplitRules
from ppdm_net.queries.types import ContingencyTableQuery
from tests.support.mpc import run_primitive


def select_split(weights, min_leaf, uses_gain_ratio, is_shared):
    """`weights` is attribute by class by code, for one node with nominal attributes. Return the winner's index."""
    attribute_count, class_count, code_count = weights.shape
    rules = SplitRules(int(weights[0].sum()), class_count, min_leaf, uses_gain_ratio=uses_gain_ratio)
    table_indices = np.arange(attribute_count).repeat(code_count)

    async def run_selector(arithmetic, scale):
        tables = NominalTables(table_indices, table_indices, np.hstack(weights) * scale)
        selector = SplitSelector(arithmetic, rules, [tables], np.full(attribute_count, rules.row_count * scale))
        splits = await selector.select_splits(np.array([0]), np.ones(attribute_count, np.bool))
        return [split.table_index for split in splits]

    async def run_party(party, scale):
        score_bits = get_score_bits(create_query(rules, attribute_count))
        return await run_selector(SharedSplitArithmetic(SharedArithmetic(party), CountEncoding(4), score_bits), scale)

    if is_shared:
        return run_primitive(run_party, np.array([1, 0, 0], np.uint64))[0][0]
    return asyncio.run(run_selector(PlainArithmetic(), 1.0))


def create_query(rules, attribute_count):
    tables = ContingencyTableQuery(None, np.zeros(attribute_count, np.int32), np.arange(attribute_count))
    return BestSplitQuery(tables, None, rules, None, None)


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([(4, 1), (1000, 1), (4 * 10**6, 1), (2**30, 2**20)]), st.booleans())
def test_shares_select_the_plain_split_at_any_number_of_rows(seed, size, uses_gain_ratio):
    """Skewed branches give split information from a few bits up to the bound. Two attributes are tied."""
    row_count, min_leaf = size
    generator = np.random.default_rng(seed)
    probabilities = generator.dirichlet([0.2] * 4, (3, 2))[[0, 1, 1, 2]]
    weights = generator.multinomial(row_count // 2, probabilities).astype(np.uint64)
    weights[2] = weights[1, :, ::-1]
    assert select_split(weights, min_leaf, uses_gain_ratio, True) == select_split(
        weights, min_leaf, uses_gain_ratio, False
    )


@pytest.mark.parametrize("uses_gain_ratio", [False, True])
@pytest.mark.parametrize(("moved_row_count", "expected"), [(1, 0), (3, 1)])
def test_a_later_attribute_wins_only_by_more_than_the_tolerance(moved_row_count, expected, uses_gain_ratio):
    """Each moved row adds 4.9e-7 to the gain."""
    table = np.array([[700_000, 500_000], [500_000, 700_000]]) * 4 // 5 + 10_000
    better_table = table + moved_row_count * np.array([[1, -1], [-1, 1]])
    assert select_split(np.array([table, better_table], np.uint64), 2, uses_gain_ratio, True) == [expected]


def test_a_table_past_the_headroom_is_refused_with_a_sufficient_min_leaf():
    with pytest.raises(InputError, match=r"100,000,000 rows of 20 columns.*`options.min_leaf` to 8,"):
        get_score_bits(create_query(SplitRules(10**8, 2, 2, uses_gain_ratio=True), 20))
    assert get_score_bits(create_query(SplitRules(10**8, 2, 8, uses_gain_ratio=True), 20)) == 27
