"""One test for each mask and permutation. Each fails if its protection is removed."""

import numpy as np
import pytest

from ppdm_net.mpc.dealer import DealerRequests
from ppdm_net.mpc.secure_aggregation import (
    ClippedCounts,
    MaskedBigInteger,
    MaskedVector,
    add_big_integers,
    add_masked_vectors,
)
from ppdm_net.mpc.table_lookup import LookupIndices, MaskedTable
from ppdm_net.protocols.permuted_count.messages import QueryResponse
from ppdm_net.protocols.perturbed.unlabelled import MaskedPowers
from ppdm_net.queries.kernels import moments
from ppdm_net.serialization import CompressedArray
from tests.support import memory
from tests.support.sessions import write_session

NUMERIC_ROWS = {"x": np.arange(40.0) ** 2, "class": list("ab") * 20}
# Category k occurs k + 1 times, so ascending counts show that the codes follow the names.
GRADED_VALUES = [f"v{index:02}" for index in range(16) for _ in range(index + 1)]


def record_server_messages(path, message_type, sender=None):
    return memory.read_messages(memory.run_session(path, record=True), "server", message_type, sender)


def record_numeric_uploads():
    return [
        message.value
        for message in record_server_messages(write_session(dict.fromkeys("abc", NUMERIC_ROWS)), MaskedBigInteger)
    ]


def test_each_numeric_sum_upload_is_masked():
    assert len({*record_numeric_uploads(), *record_numeric_uploads()}) == 6


def test_the_total_of_numeric_sums_is_masked():
    assert add_big_integers(record_numeric_uploads()) != add_big_integers(record_numeric_uploads())


def test_the_low_bits_of_aggregated_sums_are_dithered(monkeypatch):
    totals = []
    convert_power_sums = moments.convert_power_sums

    def record_totals(sums_by_class):
        totals.extend([*sums[1:] for sums in sums_by_class])
        return convert_power_sums(sums_by_class)

    monkeypatch.setattr(moments, "convert_power_sums", record_totals)
    memory.run_session(write_session(dict.fromkeys("abc", NUMERIC_ROWS)))
    assert [total % 2**400 != 0 for total in totals] == [True] * 12


def test_numbers_of_a_party_without_the_label_are_masked():
    tables = {"a": {"id": range(400), "class": list("pq") * 200}, "b": {"id": range(400), "x": range(400)}}
    (message,) = record_server_messages(write_session(tables, partition="vertical", numeric=["x"]), MaskedPowers)
    is_large = np.abs(message.values.view(np.int64)) > 2**62
    assert is_large.mean(axis=1) == pytest.approx([0.5] * 3, abs=0.15)


def test_ciphered_table_rows_are_not_in_pseudonym_order(pseudonym_orders):
    tables = {"a": {"id": range(200), "class": list("pq") * 100}, "b": {"id": range(200), "x": range(200)}}
    path = write_session(
        tables, task="c45", partition="vertical", protocol="ciphered-table", options__bins=0, numeric=["x"]
    )
    (column,) = record_server_messages(path, CompressedArray, "b")
    assert sorted(column.to_array()) == list(range(200))
    assert (column.to_array() == pseudonym_orders[0]).mean() < 0.1


def assert_codes_are_permuted(counts_by_code):
    assert sorted(counts_by_code) == list(range(1, 17))
    assert list(counts_by_code) != list(range(1, 17))


def test_masked_sum_category_codes_are_permuted():
    path = write_session({name: {"x": GRADED_VALUES} for name in "ab"}, task="apriori", target=None)
    uploads = [upload for upload in record_server_messages(path, MaskedVector) if upload.values.size == 16]
    assert_codes_are_permuted(add_masked_vectors(uploads) // 2)


def write_graded_vertical_session(protocol):
    ids = {"id": range(len(GRADED_VALUES))}
    tables = {"a": ids | {"x": GRADED_VALUES}, "b": ids | {"y": "w"}}
    return write_session(tables, task="apriori", partition="vertical", protocol=protocol, target=None)


def test_blind_count_category_codes_are_permuted():
    responses = record_server_messages(write_graded_vertical_session("blind-count"), QueryResponse, "a")
    assert_codes_are_permuted(responses[0].local_counts)


def test_ciphered_table_category_codes_are_permuted():
    (column,) = record_server_messages(write_graded_vertical_session("ciphered-table"), CompressedArray, "a")
    assert_codes_are_permuted(np.bincount(column.to_array()))


def record_clipped_counts():
    """Each party has every value 3 times in class p. In class q it has only the first half of them."""
    values = [f"v{index:02}" for index in range(40) for _ in range(3)]
    table = {"x": values + values[:60], "class": ["p"] * 120 + ["q"] * 60}
    return record_server_messages(write_session(dict.fromkeys("abc", table), min_count=3), ClippedCounts)


def test_each_upload_of_clipped_counts_is_masked():
    assert [len(np.unique(message.values)) > 20 for message in record_clipped_counts()] == [True] * 3


def test_sums_of_clipped_counts_are_in_a_new_order_each_session():
    first, second = (add_masked_vectors(record_clipped_counts()).tolist() for _ in range(2))
    assert sorted(first) == sorted(second)
    assert first != second


def record_table_lookups():
    ids = {"id": range(3 * len(GRADED_VALUES))}
    tables = {"a": ids | {"class": list("pqr") * len(GRADED_VALUES)}, "b": ids | {"x": GRADED_VALUES * 3}}
    path = write_session(tables, {"a": ids, "b": tables["b"]}, min_count=3, partition="vertical")
    trained = memory.run_session(path)
    runs = [
        memory.run_session(path, {f"party.{name}.model": str(trained.folder / name) for name in "ab"}, record=True)
        for _ in range(2)
    ]
    return [
        (memory.read_messages(run, "server", MaskedTable)[0], memory.read_messages(run, "server", LookupIndices)[0])
        for run in runs
    ]


def test_each_lookup_has_new_symbols():
    first, second = (np.bincount(message.indices, minlength=17).tolist() for _, message in record_table_lookups())
    assert sorted(first) == sorted(second)
    assert first != second


def test_each_lookup_table_has_new_masks():
    first, second = (table.entries for table, _ in record_table_lookups())
    assert not np.intersect1d(first, second).size


def test_each_share_is_masked_when_a_prediction_is_opened():
    """Without pairwise masks, the fourth party would upload its share, which is zero."""
    ids = {"id": range(200)}
    tables = {"a": ids | {"class": list("pq") * 100}} | {name: ids | {name: [1, 2] * 100} for name in "bcd"}
    messages = record_server_messages(write_session(tables, tables, partition="vertical"), DealerRequests, "d")
    (request,) = messages[-1].requests
    assert request.receiver_indices == [0]
    assert len(np.unique(request.operands[0])) > 100
