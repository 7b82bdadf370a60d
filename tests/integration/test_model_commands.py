"""`ppdm show`, `ppdm predict`, `ppdm report` and `ppdm audit`."""

import json
from pathlib import Path

import polars as pl
import pytest

from tests.support import memory
from tests.support.environment import HEART, PAPER_1_SESSION, TASK_NAMES
from tests.support.html import ParsedPage
from tests.support.processes import run_cli
from tests.support.sessions import split_dataset, write_file, write_session


def train_on_heart(task):
    return memory.run_session(split_dataset(HEART, task, target="disease")).folder


def test_show_filters_and_sorts_rules():
    options = ["--then=disease = no", "--contains=THAL", "--min-lift=1.2", "--sort=lift", "--csv=rules.csv"]
    run_cli("show", train_on_heart("apriori"), *options)
    rules = pl.read_csv("rules.csv")
    assert rules["lift"].n_unique() > 1
    assert rules["lift"].is_sorted(descending=True)
    assert rules["lift"].min() >= 1.2
    assert rules["if"].str.contains("thal").all()
    assert set(rules["then"]) == {"disease = no"}


def test_the_classifier_ends_with_its_default_class():
    directory = train_on_heart("apriori")
    antecedent, consequent, *_ = pl.read_csv(run_cli("show", directory, "--classifier", "--csv=-").encode()).row(-1)
    assert antecedent == "(any row)"
    assert f"ELSE {consequent}" in run_cli("show", directory, "--classifier", "--limit", 0)


def test_the_default_limit_applies_to_the_graph_and_not_to_the_csv():
    run_cli("show", train_on_heart("apriori"), "--csv", "rules.csv", "--dot", "rules.dot")
    assert Path("rules.dot").read_text().count(" -> ") == 25 < len(pl.read_csv("rules.csv"))


def test_the_mean_of_dates_is_shown_as_a_year():
    rows = {"seen": ["2020-06-30", "2020-07-04"] * 2, "class": list("ppqq")}
    output = run_cli("show", memory.run_session(write_session({"a": rows, "b": rows})).folder)
    assert [line.split()[-1] for line in output.splitlines() if "seen" in line] == ["2020.50", "2"]


@pytest.mark.parametrize("task", TASK_NAMES)
def test_predict_retains_the_row_order(task):
    run_cli("predict", train_on_heart(task), HEART, "--out", "predictions.csv")
    assert (pl.read_csv("predictions.csv")["prediction"] == pl.read_csv(HEART)["disease"]).mean() > 0.8


def test_predict_names_a_missing_column():
    assert "which the model needs" in run_cli(
        "predict", train_on_heart("c45"), write_file("new.csv", "age\n5\n"), status=2
    )


@pytest.mark.parametrize(("text", "message"), [("{", "not a ppdm model"), ('{"format": 9}', "Upgrade")])
def test_an_invalid_model_file_is_refused(text, message):
    assert message in run_cli("show", write_file("model.json", text), status=2)


@pytest.mark.slow
def test_the_page_shows_only_what_its_party_can_read():
    run_cli("run", split_dataset(HEART, partition="vertical", parties=3), "--link=lan", "--link=party-1=wan", "--out=o")
    run_cli("report", "o", "--reader", "party-3")
    text = ParsedPage("o/report.html").text
    assert all(part in text for part in ("thal = ", "<party-1 #1>", "50 Mbit/s and 20 ms for party-1"))
    assert "chest pain" not in text


def test_the_audit_writes_the_rate_that_it_prints():
    run_cli("run", split_dataset(HEART, partition="vertical"), "--record", "--out=o")
    output = run_cli("audit", "o")
    assert f"guessing recovers {json.loads(Path('o/audit.json').read_text())['server']['cells_guessed']:.1%}" in output


def test_recording_is_refused_on_remote_hosts():
    assert "simulation on this machine" in run_cli("run", PAPER_1_SESSION, "--record", "--on", "ssh", status=2)
