"""A task in one file, with no edit elsewhere."""

import re
from pathlib import Path

import pytest

import ppdm_net
from ppdm_net import InputError
from tests.support import majority_task
from tests.support.environment import HEART, PROJECT_ROOT, VOTE
from tests.support.processes import run_cli
from tests.support.sessions import split_dataset


@pytest.mark.parametrize("pooled", [True, False])
def test_a_registered_task_trains_evaluates_and_predicts(pooled):
    path = split_dataset(VOTE, "majority", parties=3, target="Class", settings={"evaluation.folds": 3})
    run = ppdm_net.run(path, out="out", pooled=pooled, predict={"party-2": VOTE})
    assert run.report["protocol"] == ("pooled" if pooled else "masked-sum")
    assert ppdm_net.rules(run.model("party-3")).rows() == [("democrat", 267), ("republican", 168)]
    assert run.report["evaluation"]["confusion"] == [[267, 0], [168, 0]]
    assert run.predictions()["prediction"].to_list() == ["democrat"] * 435


def test_the_command_line_loads_a_task_from_the_environment(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(majority_task.__file__).parent))
    monkeypatch.setenv("PPDM_PLUGINS", "majority_task")
    run_cli("split", HEART, "--task=majority", "--partition=horizontal", "--parties=2", "--out=s")
    assert "Majority class on horizontal data" in run_cli("run", "s/session.toml", "--out=out")
    assert re.search(r"yes +139", run_cli("show", "out"))


def test_a_partition_that_the_task_lacks_is_refused():
    with pytest.raises(InputError, match="no protocol trains majority on vertical data"):
        split_dataset(HEART, "majority", "vertical")


def test_the_architecture_document_shows_the_file():
    assert Path(majority_task.__file__).read_text() in (PROJECT_ROOT / "docs/architecture.md").read_text()
