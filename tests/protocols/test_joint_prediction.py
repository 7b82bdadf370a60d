"""What each role gets from joint prediction and vertical evaluation."""

import re

import numpy as np
import pytest

from ppdm_net.errors import InputError
from ppdm_net.experiments.audit.label_inference import list_class_counts
from ppdm_net.experiments.audit.recorded_run import RecordedRun
from ppdm_net.mpc.dealer import MaskedOperands, Operation
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.table_lookup import LookupIndices
from ppdm_net.net.transcript import TRANSCRIPT_FILE, read_transcript
from ppdm_net.serialization import decode_message
from tests.support import memory
from tests.support.environment import HEART, TASK_NAMES
from tests.support.processes import run_cli
from tests.support.sessions import split_dataset, write_session


def run_on_heart(task, **settings):
    path = split_dataset(HEART, task, "vertical", 3, target="disease", one_label_holder=True)
    settings |= {f"party.party-{number}.predict": f"party-{number}.csv" for number in (1, 2, 3)}
    return memory.run_session(path, settings, record=True)


def read_transcript_entries(run, role, phase):
    return [entry for entry in read_transcript(run.folder / role / TRANSCRIPT_FILE) if entry.phase == phase]


@pytest.mark.parametrize(("reveal_scores", "expected"), [(False, []), (True, ["p_no", "p_yes"])])
@pytest.mark.parametrize("task", ["naive-bayes", "c45"])
def test_probabilities_need_reveal_scores(task, reveal_scores, expected):
    assert run_on_heart(task, **{"privacy.reveal_scores": reveal_scores}).predictions().columns == [
        "id",
        "prediction",
        *expected,
    ]


@pytest.mark.parametrize("task", TASK_NAMES)
def test_the_server_sees_only_uniform_operands(task):
    entries = read_transcript_entries(run_on_heart(task), "server", "prediction")
    sums = [
        decode_message(entry.data, MaskedOperands)
        for entry in entries
        if (entry.sender, entry.message_type) == ("server", "MaskedOperands")
    ]
    operands = [  # The first operand of a selection is a permutation of the ranks.
        *request.operands[request.operation is Operation.SELECT_MINIMA :]
        for request in sums
        if request.ring is not Ring.FIELD
    ]
    bit_rates = [np.unpackbits(operand.ravel().view(np.uint8)).mean() for operand in operands if operand.nbytes > 400]
    assert bit_rates
    assert bit_rates == pytest.approx([0.5] * len(bit_rates), abs=0.05)


@pytest.mark.parametrize("task", TASK_NAMES)
def test_only_the_receiver_gets_a_result(task):
    run = run_on_heart(task, receiver="party-2")
    result_counts = [
        sum(entry.message_type == "DealerResults" for entry in read_transcript_entries(run, role, "prediction"))
        for role in ("party-2", "party-3")
    ]
    assert result_counts == [1, 0]


def test_looked_up_symbols_are_not_in_the_order_of_the_rows(pseudonym_orders):
    ids = {"id": range(300)}
    tables = {"a": ids | {"class": list("pq") * 150}, "b": ids | {"x": ["u"] * 150 + ["v"] * 150}}
    new_rows = {"a": {"id": range(300)}, "b": tables["b"]}
    run = memory.run_session(write_session(tables, new_rows, min_count=3, partition="vertical"), record=True)
    (message,) = memory.read_messages(run, "server", LookupIndices)
    assert abs(np.corrcoef(message.indices, pseudonym_orders[0] < 150)[0, 1]) < 0.4


@pytest.mark.parametrize("task", TASK_NAMES)
def test_a_party_without_the_target_gets_no_class_count(task):
    run = run_on_heart(task, **{"evaluation.folds": 3})
    recording = RecordedRun(run.folder)
    table = recording.aligned_tables["party-3"]
    assert [[*list_class_counts(model, table)] for model, _ in recording.read_received_models("party-3")] == [[]] * 4


@pytest.mark.parametrize("task", ["c45", "apriori"])
def test_the_label_holder_gets_no_count_of_a_fold(task):
    models = RecordedRun(run_on_heart(task, **{"evaluation.folds": 3}).folder).read_received_models("party-1")
    assert [model.get_counts().size > 0 for model, _ in models] == [False, False, False, True]


@pytest.mark.parametrize("task", TASK_NAMES)
def test_a_shard_without_labels_can_be_shown(task):
    output = run_cli("show", run_on_heart(task).folder / "party-3")
    assert "party-3's shard" in output
    assert not re.search(r"disease = (yes|no)|\(prior\)|: (yes|no) ", output)


def test_shards_without_labels_cannot_be_revealed_later():
    run = run_on_heart("c45")
    settings = {f"party.party-{number}.model": str(run.folder / f"party-{number}") for number in (1, 2, 3)}
    with pytest.raises(InputError, match="Train again with `reveal`"):
        memory.run_session("s/session.toml", settings | {"reveal": True})
