import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppdm_net.queries.kernels.moments import PowerSums, compute_power_sums, convert_power_sums


@given(
    st.lists(st.lists(st.integers(-(10**6), 10**6).map(lambda value: value / 64), min_size=1), min_size=1, max_size=4)
)
def test_added_power_sums_give_the_moments_of_numpy(values_by_party):
    sums = [compute_power_sums(np.array(values), is_dithered=True) for values in values_by_party]
    moments = convert_power_sums([PowerSums(*map(sum, zip(*sums, strict=True)))])
    values = np.concatenate(values_by_party)
    assert [*moments.means, *moments.variances] == pytest.approx([values.mean(), values.var()], rel=1e-9, abs=1e-6)


def test_dither_fills_only_the_low_bits():
    values = np.arange(40.0) ** 2
    for plain, dithered in zip(
        compute_power_sums(values)[1:], compute_power_sums(values, is_dithered=True)[1:], strict=True
    ):
        assert plain % 2**400 == 0 != dithered % 2**400
        assert abs(plain - dithered) < plain >> 48
