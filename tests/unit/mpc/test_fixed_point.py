import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppdm_net.config.schema import MAX_PARTIES
from ppdm_net.mpc.fixed_point import decode_fixed_point, encode_fixed_point, pack_integers, unpack_integer_sums
from ppdm_net.mpc.secure_aggregation import add_big_integers


@given(st.lists(st.tuples(st.floats(0, 1e6), st.floats(0, 1e6)), min_size=1))
def test_the_sum_of_encodings_decodes_to_the_sum(pairs):
    first, second = np.array(pairs).T
    total = encode_fixed_point(first, 20) + encode_fixed_point(second, 20)
    assert decode_fixed_point(total, 20) == pytest.approx(first + second, abs=2**-19)


@given(st.lists(st.tuples(*[st.integers(-(2**100) + 1, 2**100 - 1)] * 3), min_size=1, max_size=MAX_PARTIES))
def test_packed_integers_add_without_carries_between_them(rows):
    total = add_big_integers([pack_integers(row, 100) for row in rows])
    assert unpack_integer_sums(total, 100, len(rows)) == [sum(column) for column in zip(*rows, strict=True)]
