import numpy as np
import pytest

from ppdm_net import InputError
from ppdm_net.crypto.deterministic import DeterministicCipher
from ppdm_net.experiments.audit.result import run_audit
from tests.support import memory
from tests.support.environment import CREDIT, HEART, TASK_NAMES
from tests.support.sessions import EXACT_COUNTS, split_dataset, write_session


def audit_session(partition, party_count=3, one_label_holder=False, **settings):
    path = split_dataset(CREDIT, "c45", partition, party_count, one_label_holder=one_label_holder)
    return run_audit(memory.run_session(path, settings, record=True).folder).to_document()


@pytest.mark.parametrize("task", TASK_NAMES)
def test_default_horizontal_protocols_hide_the_counts_of_each_party(task):
    server = audit_session("horizontal", task=task, **{"options.support": 0.4})["server"]
    assert server["party_counts"]["of"] > 100
    assert server["party_counts"]["recovered"] < 0.02
    assert server["words_read"]["right"] == 0


@pytest.mark.parametrize("task", TASK_NAMES)
def test_default_vertical_protocols_hide_the_cells(task):
    result = audit_session("vertical", one_label_holder=True, task=task, **{"options.support": 0.4})
    assert result["server"]["cells_recovered"] < result["server"]["cells_guessed"] + 0.02
    assert result["broker"]["words_read"]["right"] == result["server"]["words_read"]["right"] == 0


def test_paper_3_discloses_every_cell():
    assert audit_session("vertical", protocol="published")["server"]["cells_recovered"] == 1


def test_paper_1_discloses_the_counts_of_each_party():
    assert (
        audit_session("horizontal", task="naive-bayes", protocol="published", **EXACT_COUNTS)["server"]["party_counts"][
            "recovered"
        ]
        == 1
    )


@pytest.mark.parametrize("task", TASK_NAMES)
def test_differencing_recovers_the_counts_of_the_only_other_party(task):
    assert (
        audit_session("horizontal", 2, task=task, **{"options.support": 0.4}, **EXACT_COUNTS)["party"]["subtracting"][
            "recovered"
        ]
        == 1
    )


@pytest.mark.parametrize(("reveal", "expected"), [(False, 0), (True, 1)])
def test_only_reveal_discloses_the_conditions_of_other_parties(reveal, expected):
    assert audit_session("vertical", reveal=reveal)["party"]["foreign_conditions"]["recovered"] == expected


def test_frequency_analysis_relabels_most_of_a_ciphered_table():
    server = audit_session("vertical", protocol="ciphered-table")["server"]
    assert server["cells_recovered"] > 0.75 > 0.55 > server["cells_guessed"]


def test_frequency_analysis_detects_columns_that_were_not_permuted(monkeypatch):
    monkeypatch.setattr(
        "ppdm_net.protocols.permuted_count.party.generate_permutation", lambda _, length: np.arange(length)
    )
    server = audit_session("vertical", one_label_holder=True, protocol="blind-count")["server"]
    assert server["cells_recovered"] > server["cells_guessed"] + 0.1


def test_the_plaintext_search_detects_names_that_were_not_encrypted(monkeypatch):
    monkeypatch.setattr(DeterministicCipher, "encrypt", lambda self, context, plaintext: plaintext)
    monkeypatch.setattr(DeterministicCipher, "decrypt", lambda self, context, ciphertext: ciphertext)
    path = write_session({"a": {"x": ["first-value"], "class": "k"}, "b": {"x": ["second-value"], "class": "z"}})
    assert run_audit(memory.run_session(path, record=True).folder).scores["server"]["words_read"].recovered_count == 2


def test_transcripts_are_stored_only_on_request():
    run = memory.run_session(split_dataset(HEART))
    assert list(run.folder.rglob("*.bin")) == []
    with pytest.raises(InputError, match="--record"):
        run_audit(run.folder)
