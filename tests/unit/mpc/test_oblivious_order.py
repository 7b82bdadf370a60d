"""The primitives that show the server, or the parties, something in a secret order."""

from collections import Counter
from functools import partial, reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppdm_net.crypto.prg import generate_permutation
from ppdm_net.mpc import shuffle, sorting
from ppdm_net.mpc.comparison import compare_with_zero
from ppdm_net.mpc.dealer import DealerRequests
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.mpc.shuffle import shuffle_shares
from ppdm_net.mpc.sorting import sort_shares
from ppdm_net.mpc.tournament import select_winners
from ppdm_net.queries.count_functions import ClippedMultiple
from ppdm_net.serialization import decode_message
from tests.support.mpc import compute_on_shares, run_primitive

VALUES = list(range(300))


def apply_identity(arithmetic, share):
    return arithmetic.apply_function(ClippedMultiple(1), share, 0, 0)


def read_requests(messages):
    return [*decode_message(data, DealerRequests).requests for data in messages if b"DealerRequests" in data[:20]]


def test_the_server_sees_the_arguments_of_a_function_in_a_new_order_each_time():
    async def apply_twice(arithmetic, share):
        return await apply_identity(arithmetic, await apply_identity(arithmetic, share))

    actual, server_view = compute_on_shares(apply_twice, VALUES)
    first, second = (request.operands[0].tolist() for request in server_view[:2])
    assert actual == sorted(first) == sorted(second) == VALUES
    assert VALUES != first != second


def test_each_share_of_the_arguments_of_a_function_is_masked():
    uploads = {}
    compute_on_shares(apply_identity, VALUES, uploads=uploads)
    assert [read_requests(messages)[0].operands[0].min() > 300 for messages in uploads.values()] == [True] * 3


def record_selection():
    """The first of four candidates wins in each of 500 groups. The last party has the comparisons' results."""
    uploads = {}

    async def select_first(arithmetic, share):
        async def compare_pairs(earlier, later, segment_ids):
            return np.zeros(len(segment_ids), np.uint64)

        return await select_winners(arithmetic, share[None], np.arange(0, 2000, 4), compare_pairs, slice(None))

    (actual,), server_view = compute_on_shares(select_first, [7, 1, 1, 1] * 500, uploads=uploads)
    assert actual == [7] * 500
    return server_view[0].operands, [read_requests(messages)[0].operands for messages in uploads.values()]


def test_the_server_cannot_tell_which_candidate_wins():
    (ranks, candidates), _ = record_selection()
    assert np.bincount(ranks.reshape(-1, 4).argmin(axis=1)) == pytest.approx([125] * 4, abs=60)
    assert len(np.unique(candidates)) == 2000


def test_each_share_of_the_ranks_is_masked():
    _, uploads = record_selection()
    assert [len(np.unique(ranks)) > 200 for ranks, _ in uploads] == [True] * 3


@pytest.mark.parametrize("ring", [Ring.INTEGERS, Ring.BITS])
def test_values_that_are_opened_to_the_shareholders_are_masked(ring):
    async def open_zeros(party, _):
        return await SharedArithmetic(party).open_to_shareholders(ring, np.zeros(2000, ring.dtype))

    results, server_view = run_primitive(open_zeros, [None] * 3)
    assert not np.any(results)
    assert len(np.unique(server_view[0].operands[0])) > 200


@pytest.mark.parametrize("party_count", [2, 3])
def test_a_shuffle_permutes_whole_rows(party_count):
    (first, second), _ = compute_on_shares(shuffle_shares, [VALUES, VALUES], party_count)
    assert first == second != VALUES
    assert sorted(first) == VALUES


def test_every_shareholder_adds_a_permutation_of_its_own(monkeypatch):
    permutations = []

    def record_permutation(keystream, length):
        permutations.append(tuple(generate_permutation(keystream, length).tolist()))
        return np.array(permutations[-1])

    monkeypatch.setattr(shuffle, "generate_permutation", record_permutation)
    (actual,), _ = compute_on_shares(shuffle_shares, [VALUES])
    assert list(Counter(permutations).values()) == [2, 2, 2]  # At the server, and at one party.
    assert reduce(np.take, Counter(permutations), VALUES).tolist() == actual


def test_no_role_can_follow_a_row_through_a_shuffle_by_its_mask(monkeypatch):
    masks = []
    shuffle_masks = shuffle.shuffle_masks

    async def record_masks(party, old_masks, moduli):
        new_masks = await shuffle_masks(party, old_masks, moduli)
        masks.append((old_masks[0], new_masks[0]))
        return new_masks

    monkeypatch.setattr(shuffle, "shuffle_masks", record_masks)
    uploads = {}
    compute_on_shares(shuffle_shares, [VALUES], uploads=uploads)
    old_masks, new_masks = masks[0]
    assert len({*old_masks.tolist(), *new_masks.tolist()}) == 600
    assert new_masks[:2].tobytes() not in b"".join(uploads[2])


def sort_rows(rows, party_count=3):
    async def sort_columns(arithmetic, share):
        segment_ids, payloads = await sort_shares(arithmetic, share[0], share[1], share[1:], max_key=9)
        return np.vstack([arithmetic.share_constant(segment_ids.astype(np.uint64)), payloads])

    return compute_on_shares(sort_columns, np.transpose(rows), party_count)[0]


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=1, max_size=40), st.integers(2, 3))
def test_sorting_is_stable_within_each_segment(keys, party_count):
    rows = [(*key, index) for index, key in enumerate(keys)]
    assert list(zip(*sort_rows(rows, party_count), strict=True)) == sorted(rows)


def test_the_comparisons_of_a_sort_do_not_show_the_order_of_its_input(monkeypatch):
    results = []
    open_comparison = sorting.open_comparison

    async def record_results(*arguments):
        results.append(await open_comparison(*arguments))
        return results[-1]

    monkeypatch.setattr(sorting, "open_comparison", record_results)
    sort_rows([(0, 5)] * 200)
    assert np.concatenate(results).mean() == pytest.approx(0.5, abs=0.3)


def test_each_share_of_a_comparison_vector_is_masked():
    """Unmasked, a share is 0 wherever the share of the unblinded vector is, which the server can compute."""
    uploads = {}

    async def compare_values(party, _):
        arithmetic = SharedArithmetic(party)
        arithmetic.request_shares = partial(request_zero_bits, arithmetic.request_shares)
        await compare_with_zero(arithmetic, np.zeros(100, np.uint64), 16)

    async def request_zero_bits(request_shares, *arguments):
        return 0 * await request_shares(*arguments)

    run_primitive(compare_values, [None] * 3, uploads=uploads)
    assert len(np.unique(read_requests(uploads[1])[1].operands[0])) > 60


def test_a_truncated_value_is_masked():
    _, server_view = compute_on_shares(lambda arithmetic, share: arithmetic.truncate_bits(share, 8), [5] * 100)
    assert len(np.unique(server_view[0].operands[0])) == 100
