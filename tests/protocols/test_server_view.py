"""What the server and the other parties receive."""

import re
from collections import Counter

import numpy as np
import polars as pl
import pytest

from ppdm_net import InputError
from ppdm_net.crypto import prg
from ppdm_net.mpc.secure_aggregation import MaskedVector, UnmaskedVector, add_masked_vectors
from ppdm_net.protocols.permuted_count.messages import QueryResponse
from ppdm_net.serialization import encode_message
from tests.support import memory
from tests.support.clinic import CLINIC_ROW_COUNT, CLINIC_WORDS, contains_class_counts, write_clinic_session
from tests.support.environment import TASK_NAMES, VOTE
from tests.support.sessions import split_dataset, write_session

PRIVATE_COMBINATIONS = [
    *(("horizontal", task, "masked-sum") for task in TASK_NAMES),
    ("horizontal", "c45", "secret-shared"),
    ("vertical", "naive-bayes", "perturbed"),
    ("vertical", "c45", "secret-shared"),
    *(("vertical", task, protocol) for task in ("c45", "apriori") for protocol in ("blind-count", "ciphered-table")),
]


@pytest.mark.parametrize(("protocol", "is_visible"), [("published", True), ("masked-sum", False)])
def test_only_paper_1_shows_the_server_the_counts_of_a_party(protocol, is_visible):
    path, tables = write_clinic_session("horizontal", protocol=protocol)
    data = memory.read_received_bytes(memory.run_session(path, record=True), "server")
    assert [contains_class_counts(data, table) for table in tables.values()] == [is_visible] * 3


def test_the_total_of_naive_bayes_counts_is_masked():
    run = memory.run_session(write_clinic_session("horizontal")[0], record=True)
    total = add_masked_vectors(memory.read_messages(run, "server", MaskedVector))
    assert total.size == 8
    assert total.min() > CLINIC_ROW_COUNT


@pytest.mark.parametrize(("partition", "task", "protocol"), PRIVATE_COMBINATIONS)
def test_the_server_receives_no_id_name_or_value(partition, task, protocol):
    path, tables = write_clinic_session(partition, task=task, protocol=protocol, evaluation__folds=2)
    data = memory.read_received_bytes(memory.run_session(path, record=True), "server")
    numbers = [np.float64(value).tobytes() for value in tables["b"]["serum-level"] if value * 8 % 1]
    assert len(data) > 500
    assert [secret for secret in [*CLINIC_WORDS, *numbers] if secret in data] == []


@pytest.mark.parametrize(("partition", "task", "protocol"), PRIVATE_COMBINATIONS[4:])
def test_a_party_receives_no_name_or_value_of_another(partition, task, protocol):
    run = memory.run_session(
        write_clinic_session(partition, task=task, protocol=protocol, evaluation__folds=2)[0], record=True
    )
    assert "rhesus" in (run.folder / "a/model.json").read_text()
    assert not re.search(b"blood-group|rhesus", b"".join(path.read_bytes() for path in (run.folder / "b").iterdir()))


@pytest.mark.parametrize("task", TASK_NAMES)
def test_no_mask_is_used_twice_across_folds(task):
    run = memory.run_session(write_clinic_session("horizontal", task=task, evaluation__folds=3)[0], record=True)
    uploads = memory.read_messages(run, "server", MaskedVector, "b")
    inputs = memory.read_messages(run, "b", UnmaskedVector)
    masks = [
        (upload.values - plain.values).tobytes()[:8]
        for upload, plain in zip(uploads, inputs, strict=True)
        if upload.values.nbytes >= 8
    ]
    assert len(set(masks) - {bytes(8)}) == len(masks) >= 4


@pytest.mark.parametrize(("task", "max_use_count"), [("c45", 2), ("apriori", 4)])
def test_no_permutation_is_used_twice_across_folds(task, max_use_count, monkeypatch):
    """Each of two parties reads a keystream once. For rule coverage, each also inverts the permutation."""
    use_counts = Counter()
    initialize_keystream = prg.Keystream.__init__

    def count_keystream(self, key, stream_index=0):
        use_counts[key, stream_index] += 1
        initialize_keystream(self, key, stream_index)

    monkeypatch.setattr(prg.Keystream, "__init__", count_keystream)
    path, _ = write_clinic_session(
        "vertical", task=task, protocol="blind-count", evaluation__folds=2, evaluation__repeats=2, options__support=0.05
    )
    responses = memory.read_messages(memory.run_session(path, record=True), "server", QueryResponse)
    columns = [*response.columns for response in responses]
    uploads = [encode_message(column) for column in columns if 20 < np.bitwise_count(column.get_bitmap()).sum() < 280]
    assert len(set(uploads)) == len(uploads) > 10
    assert max(use_counts.values()) <= max_use_count


@pytest.mark.parametrize(("noise", "is_recovered"), [(0, True), (None, False)])
def test_the_default_noise_keeps_a_party_from_solving_its_means_for_the_labels(noise, is_recovered):
    """With the values 1, 2, 4 and so on, the bits of an exact sum are the labels."""
    labels = np.random.default_rng(9).integers(0, 2, 30)
    tables = {"a": {"id": range(30), "class": labels}, "b": {"id": range(30), "x": 2 ** np.arange(30)}}
    model = memory.run_session(write_session(tables, partition="vertical", options__noise=noise)).model("b")
    bits = round(model.columns[0].means[1] * model.class_counts[1]) >> np.arange(30) & 1
    assert np.array_equal(bits, labels) == is_recovered


def test_a_session_above_its_upload_limit_names_the_option_to_change():
    path = split_dataset(pl.concat([pl.read_csv(VOTE)] * 40), "apriori", "vertical", 3)
    with pytest.raises(InputError, match=r"limit of 2 MB. Raise `options.support`"):
        memory.run_session(path, {"options.max_upload_mb": 2})
