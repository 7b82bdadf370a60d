from functools import partial

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ppdm_net.data.batches import MemoryBatches
from ppdm_net.data.binning import compute_local_edges
from ppdm_net.data.order_statistics import sort_values
from ppdm_net.mpc.quantiles import compute_global_edges
from tests.support.mpc import run_primitive

numbers = (
    st.sampled_from([0.0, 1.0, 0.1, -2.5])
    | st.floats(-1e3, 1e3).map(lambda value: round(value, 3))
    | st.floats(-1e150, 1e150)
)


def compute_edges(values, bin_count=4, min_count=3):
    return compute_local_edges(MemoryBatches([sort_values(np.array(values, float))]), bin_count, min_count)[0]


@settings(max_examples=150)
@given(st.lists(numbers, max_size=120), st.sampled_from([2, 4, 32, 0]), st.sampled_from([2, 3, 10]))
@example(np.random.default_rng(1).normal(size=600).tolist(), 0, 3)
def test_every_bin_has_at_least_min_count_values(values, bin_count, min_count):
    edges = compute_edges(values, bin_count, min_count)
    counts = np.bincount(np.searchsorted(edges, values), minlength=len(edges)) if len(edges) else []
    assert all(count >= min_count for count in counts)


@settings(max_examples=15)
@given(st.lists(st.lists(st.integers(-50, 50).map(lambda value: value / 4), max_size=40), min_size=2, max_size=5))
def test_secure_edges_equal_local_edges(values_by_party):
    columns = [MemoryBatches([sort_values(np.array(values, float))]) for values in values_by_party]
    results, _ = run_primitive(partial(compute_global_edges, bin_count=4), columns)
    assert [edges[0].tolist() for edges in results] == [
        compute_edges([*values for values in values_by_party]).tolist()
    ] * len(columns)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
def test_edges_have_few_digits_and_ranks_near_the_quantiles(scale):
    values = np.random.default_rng(1).normal(0, scale, 400)
    edges = compute_edges(values)[:-1]
    assert [float(f"{edge:.2g}") for edge in edges] == edges.tolist()
    assert np.sort(values).searchsorted(edges, "right").tolist() == pytest.approx([100, 200, 300], abs=3)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([0] * 20 + [1] * 80, [0]), ([0] * 80 + [1] * 20, [0]), ([0] * 99 + [48213], []), ([7] * 50, [])],
)
def test_a_run_of_equal_values_gets_an_edge_only_beside_a_large_group(values, expected):
    assert compute_edges(values)[:-1].tolist() == expected
