from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppdm_net.mpc.comparison import MAX_COMPARISON_BITS, compare_with_zero
from ppdm_net.mpc.dealer import Operation
from ppdm_net.mpc.rings import FIELD_MODULUS, Ring
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.mpc.tournament import compute_argmax
from tests.support.mpc import compute_on_shares, run_primitive

party_counts = st.integers(2, 5)


def signed_integers(bit_count):
    return st.integers(-(2 ** (bit_count - 1)), 2 ** (bit_count - 1) - 1)


@settings(max_examples=30)
@given(st.lists(st.tuples(signed_integers(32), signed_integers(32)), min_size=1), party_counts)
def test_multiplication_gives_the_product(pairs, party_count):
    actual, _ = compute_on_shares(
        lambda arithmetic, share: arithmetic.multiply_elements(Ring.INTEGERS, *share.T), pairs, party_count
    )
    assert actual == [first * second for first, second in pairs]


@settings(max_examples=30)
@given(st.lists(st.integers(0, 2**63 - 1), min_size=1), st.integers(1, 40), party_counts)
def test_truncation_is_at_most_one_too_high(values, bit_count, party_count):
    actual, _ = compute_on_shares(
        lambda arithmetic, share: arithmetic.truncate_bits(share, bit_count), values, party_count
    )
    assert {result - (value >> bit_count) for result, value in zip(actual, values, strict=True)} <= {0, 1}


@settings(max_examples=40)
@given(st.data(), st.integers(2, MAX_COMPARISON_BITS), party_counts)
def test_comparison_gives_the_sign(data, bit_count, party_count):
    values = [
        0,
        -1,
        -(2 ** (bit_count - 1)),
        2 ** (bit_count - 1) - 1,
        *data.draw(st.lists(signed_integers(bit_count))),
    ] * 8
    actual, _ = compute_on_shares(partial(compare_with_zero, bit_count=bit_count), values, party_count)
    assert actual == [value >= 0 for value in values]


@settings(max_examples=30)
@given(st.lists(st.tuples(*[st.integers(-2, 2) | signed_integers(60)] * 4), min_size=1, max_size=9), party_counts)
def test_argmax_gives_the_first_maximum(scores, party_count):
    assert compute_on_shares(compute_argmax, scores, party_count)[0] == np.argmax(scores, axis=0).tolist()


@settings(max_examples=20)
@given(st.integers(1, 9), party_counts)
def test_one_hot_encoding_of_all_indices_is_the_identity_matrix(size, party_count):
    actual, _ = compute_on_shares(
        lambda arithmetic, share: arithmetic.encode_one_hot(Ring.INTEGERS, share, size), range(size), party_count
    )
    assert actual == np.eye(size).tolist()


@settings(max_examples=20)
@given(st.data(), st.integers(12, MAX_COMPARISON_BITS), st.integers(1, 8))
def test_ignoring_low_bits_affects_only_values_near_zero(data, bit_count, ignored_bit_count):
    magnitudes = data.draw(st.lists(st.integers(2**ignored_bit_count, 2 ** (bit_count - 2))))
    values = [sign * magnitude for sign in (1, -1) for magnitude in [2**ignored_bit_count] * 20 + magnitudes]
    compare = partial(compare_with_zero, bit_count=bit_count, ignored_bit_count=ignored_bit_count)
    assert compute_on_shares(compare, values)[0] == [value > 0 for value in values]


def test_widening_keeps_integers_of_15_bits():
    values = [0, 1, 2**15 - 1] * 100

    async def widen_random_shares(arithmetic, share):
        return await arithmetic.widen_shares(arithmetic.rerandomize_share(Ring.INTEGERS, share.astype(np.uint16)))

    assert compute_on_shares(widen_random_shares, values)[0] == values


def test_concurrent_calls_share_their_rounds():
    async def count_rounds(party, _):
        arithmetic = SharedArithmetic(party)
        share = np.arange(5, dtype=np.uint64)
        initial_count = party.meter.phases[party.phase].messages_sent
        await arithmetic.run_concurrently(*(compare_with_zero(arithmetic, share, 8) for _ in range(6)))
        return party.meter.phases[party.phase].messages_sent - initial_count

    assert run_primitive(count_rounds, [None] * 3)[0] == [2, 2, 2]


def record_comparison_vectors():
    """Return what the dealer sees in step 3, for 4,000 comparisons of one positive value."""
    _, server_view = compute_on_shares(partial(compare_with_zero, bit_count=16), [1] * 4000)
    requests = {request.operation: request.operands[0] for request in server_view}
    return requests[Operation.DECOMPOSE_BITS], requests[Operation.TEST_ZERO]


def test_the_sign_bit_hides_the_result_from_the_dealer():
    _, vectors = record_comparison_vectors()
    assert (vectors == 0).any(axis=0).mean() == pytest.approx(0.5, abs=0.05)


def test_the_rotation_hides_the_first_differing_bit():
    _, vectors = record_comparison_vectors()
    assert (vectors == 0).sum(axis=1).max() < 2 * 2000 / len(vectors)


def test_the_blinding_factors_make_nonzero_entries_uniform():
    _, vectors = record_comparison_vectors()
    counts = np.bincount(vectors.ravel(), minlength=FIELD_MODULUS)[1:]
    assert counts.max() < 1.5 * counts.min()


@pytest.mark.parametrize("party_count", [2, 4])
def test_the_dealer_sees_only_masked_operands(party_count):
    _, server_view = compute_on_shares(compute_argmax, np.zeros((2, 2000)), party_count)
    operands = [request.operands[-1] for request in server_view if request.ring is Ring.INTEGERS]
    assert len(operands) >= 3
    assert [len(np.unique(operand)) for operand in operands] == [operand.size for operand in operands]
