"""Sweeps, their history, and the papers' experiments."""

import json
import signal
import sqlite3
from pathlib import Path

import polars as pl
import pytest

from tests.support.environment import HEART, PAPER_1_SESSION, VOTE
from tests.support.processes import PPDM, run_cli, start_process, wait_for_output
from tests.support.sessions import split_dataset

SWEEP_OPTIONS = ["--vary=parties=2,3", "--vary=rows=100,435", "--vary=attributes=5", "--name=grid"]


@pytest.mark.slow
def test_an_interrupted_sweep_resumes():
    command = ["sweep", PAPER_1_SESSION, "--vary=smoothing=1,2,3,4"]
    with start_process(*PPDM, *command) as sweep:
        wait_for_output(sweep, "[3/4]")
        sweep.send_signal(signal.SIGINT)
        sweep.wait(30)
    output = run_cli(*command)
    assert "[2/4]" not in output
    assert "has 4 runs" in output


@pytest.mark.slow
def test_the_history_lists_compares_exports_and_plots_a_sweep():
    path = split_dataset(VOTE, partition="vertical", settings={"evaluation.holdout": 0.3})
    run_cli("sweep", path, *SWEEP_OPTIONS)
    assert "grid " in run_cli("history")
    assert "parties=3, rows=100" in run_cli("history", "list", "grid")
    assert "×)" in run_cli("history", "compare", 1, 4)
    runs = pl.read_csv(run_cli("history", "export").encode())
    assert runs.select("parties", "rows").rows() == [(2, 100), (2, 435), (3, 100), (3, 435)]
    assert runs["wire_bytes"][3] > runs["wire_bytes"][0]
    run_cli("report", "grid")
    assert {"accuracy.svg", "wire_bytes.png"} <= {file.name for file in Path("runs/grid-figures").iterdir()}


def test_a_name_belongs_to_one_session():
    run_cli("sweep", PAPER_1_SESSION, "--vary=smoothing=1", "--name=grid")
    assert "Choose a new --name" in run_cli(
        "sweep", PAPER_1_SESSION, "--vary=smoothing=1", "--name=grid", "--set=timeout=9", status=2
    )


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("smothing=0,1", "unknown key"),
        ("rows=5,99", "has 14"),
        ("link=lan,quick", "not a link"),
        ("parties", "KEY=VALUE"),
    ],
)
def test_an_invalid_grid_is_refused_before_the_first_run(argument, message):
    output = run_cli("sweep", PAPER_1_SESSION, "--vary", argument, status=2)
    assert message in output
    assert "[1/" not in output


def test_the_database_of_another_program_is_unchanged():
    sqlite3.connect("other.db").executescript("CREATE TABLE notes (text)").connection.close()
    original = Path("other.db").read_bytes()
    assert "not a ppdm history" in run_cli("sweep", PAPER_1_SESSION, "--vary=smoothing=1", "--db=other.db", status=2)
    assert Path("other.db").read_bytes() == original


@pytest.mark.slow
def test_all_runs_of_a_sweep_share_their_folds():
    run_cli(
        "sweep",
        split_dataset(HEART, settings={"evaluation.folds": 2, "options.bins": 0}),
        "--vary",
        "link=none,lan,1gbit",
    )
    run_cli("history", "export", "--out", "runs.json")
    first, *others = (run["report"]["evaluation"] for run in json.loads(Path("runs.json").read_text()))
    assert others == [first, first]


@pytest.mark.slow
def test_paper_3_finds_fewer_rules_with_a_tree_than_with_apriori():
    output = run_cli("reproduce", "--paper", 3, "--repeats", 1, "--out", "o")
    rows = [line.replace(",", "").split() for line in output.splitlines() if line.startswith("  ") and "%" in line]
    assert [row[0] for row in rows] == ["4", "7", "10", "13", "16"]
    assert int(rows[-1][3]) < int(rows[-1][4])
