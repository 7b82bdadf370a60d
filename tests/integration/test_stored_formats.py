"""Files that the release with format 1 wrote."""

import json
import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ppdm_net
from ppdm_net.config.federation import load_federation
from ppdm_net.config.policy import load_policy
from ppdm_net.crypto.identity import Identity
from ppdm_net.experiments.history import open_history
from ppdm_net.files import SAMPLE_DATA_DIRECTORY, format_json
from ppdm_net.runtime.plan import load_session
from ppdm_net.runtime.report import load_report
from ppdm_net.tasks.storage import serialize_model
from tests.support.environment import PROJECT_ROOT, TASK_NAMES
from tests.support.processes import run_cli
from tests.support.sessions import write_file

STORED = PROJECT_ROOT / "tests/stored/format-1"
VERTICAL = STORED / "vertical"


@pytest.mark.parametrize("task", TASK_NAMES)
def test_a_horizontal_model_predicts_as_before(task):
    actual = ppdm_net.predict(STORED / f"{task}.json", SAMPLE_DATA_DIRECTORY / "paper-1/p1.csv")
    assert actual["prediction"].to_list() == pl.read_csv(STORED / "predictions.csv")[task].to_list()


@pytest.mark.parametrize("task", TASK_NAMES)
def test_vertical_shards_predict_as_before(task):
    inputs = {name: VERTICAL / f"{name}.csv" for name in ("party-1", "party-2")}
    settings = {"task": task, "privacy.reveal_scores": True}
    ppdm_net.run(VERTICAL / "session.toml", settings=settings, model=VERTICAL / task, predict=inputs, out="out")
    expected = pl.read_csv(VERTICAL / task / "party-1/predictions.csv")
    assert_frame_equal(pl.read_csv("out/party-1/predictions.csv").select(expected.columns), expected, abs_tol=1e-7)


@pytest.mark.parametrize(
    "path", [*(STORED / f"{task}.json" for task in TASK_NAMES), *sorted(VERTICAL.rglob("model.json"))]
)
def test_migrating_a_model_loses_no_field(path):
    expected = json.loads(path.read_text()) | {"format": 2}
    if "part" in expected:
        expected["part"]["label_holder"] = expected["part"]["receiver"]
    assert json.loads(serialize_model(ppdm_net.load_model(path))) == expected


@pytest.mark.parametrize("path", sorted(STORED.rglob("report.json")))
def test_loading_a_report_loses_no_field(path):
    loaded, stored = json.loads(format_json(load_report(path.parent))), json.loads(path.read_text())
    if stored["evaluation"]:
        stored["evaluation"] |= {"baseline_accuracy": None, "auc": None, "curves": {}, "count_deviation": None}
    assert loaded == stored


def test_a_private_key_matches_its_session_file():
    identity = Identity("ppdm-private-key-1:" + "A" * 43 + "=")
    assert identity.public_key == load_session(STORED / "session.toml").server.public_key


def test_a_history_opens():
    with open_history(Path(shutil.copy(STORED / "history.db", "."))) as history:
        assert [run.point for run in history.get_runs("stored")] == [{"smoothing": 0}, {"smoothing": 1}]


def test_a_sweep_resumes():
    settings = ["support=0.3", "smoothing=0", "min_leaf=3", "prune=true", "max_upload_mb=50"]
    options = [*(f"--set=options.{setting}" for setting in settings), "--db", shutil.copy(VERTICAL / "history.db", ".")]
    output = run_cli("sweep", VERTICAL / "session.toml", "--vary=bins=4,8,16", *options)
    assert re.findall(r"\[\d/3\]", output) == ["[3/3]"]
    assert "c45-bins-fe035b has 3 runs" in output


def test_na_stays_a_category_of_a_model_in_format_1():
    text = (Path(__file__).parents[1] / "stored/format-1/naive-bayes.json").read_text()
    original = ppdm_net.load_model(write_file("original.json", text))
    renamed = ppdm_net.load_model(write_file("renamed.json", text.replace('"Medium"', '"NA"')))
    rows = pl.read_csv(SAMPLE_DATA_DIRECTORY / "paper-1/p1.csv")
    renamed_rows = rows.with_columns(pl.col(pl.String).replace("Medium", "NA"))
    assert not renamed_rows.equals(rows)
    assert_frame_equal(ppdm_net.predict(renamed, renamed_rows), ppdm_net.predict(original, rows))


def test_a_node_keeps_its_log_and_its_spent_budget():
    shutil.copytree(STORED / "node", ".", dirs_exist_ok=True)
    assert load_policy(Path("policy.toml")).epsilon_budget == 10
    assert load_federation(Path("federation.toml")).party_names == ["north", "south", "east"]
    assert "It has 5 entries" in run_cli("log", "--verify")
    assert "has spent ε = 6" in run_cli("requests", "show", "")
