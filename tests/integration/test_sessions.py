"""Whole sessions through real processes and sockets."""

import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest

import ppdm_net
from ppdm_net.data.export import to_dataframe
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_table
from tests.support import memory
from tests.support.environment import (
    BROKERS,
    CREDIT,
    HEART,
    PAPER_1_SESSION,
    PROJECT_ROOT,
    TASK_NAMES,
    VOTE,
    get_dataset_path,
)
from tests.support.processes import PPDM, run_cli, start_process, wait_for_output
from tests.support.sessions import EXACT_COUNTS, assert_same_model, get_exact_settings, split_dataset, write_file


def test_the_demo_runs_all_three_papers_and_a_study():
    output = run_cli("demo", "--out", "demo")
    assert all(
        text in output for text in ("masked-sum", "perturbed", "secret-shared", "Yes,0.327", "AUC", "SMD", "odds ratio")
    )


@pytest.mark.parametrize("broker", BROKERS)
@pytest.mark.parametrize("protocol", ["masked-sum", "published"])
def test_paper_1_gives_its_posteriors(protocol, broker):
    assert f"by {protocol}" in run_cli(
        "run", PAPER_1_SESSION, f"--set=protocol={protocol}", "--broker", broker, "--out=o"
    )
    posteriors = [*pl.read_csv(f"o/{party}/predictions.csv")["p_Yes"] for party in ("p1", "p2")]
    assert np.round(posteriors, 3).tolist() == [0.673, 0.162, 0.578, 1.0]


@pytest.mark.parametrize(("name", "party_count"), [("heart", 2), ("credit-g", 10), ("adult", 3), ("mushroom", 3)])
def test_naive_bayes_has_the_counts_and_moments_of_pandas(name, party_count):
    data_path = get_dataset_path(f"{name}.csv")
    model = ppdm_net.run(
        split_dataset(data_path, "naive-bayes", parties=party_count), out="out", settings=EXACT_COUNTS
    ).model(f"party-{party_count}")
    frame = pd.read_csv(data_path, keep_default_na=False, na_values=[""])
    labels = frame.pop(frame.columns[-1])
    assert [field.name for field in model.fields] == list(frame.columns)
    for (_, cells), column in zip(frame.items(), model.columns, strict=True):
        if cells.dtype.kind in "if":
            expected = [cells.groupby(labels).mean(), cells.groupby(labels).var(ddof=0)]
            assert np.allclose([column.means, column.variances], expected, rtol=1e-9, atol=0)
        else:
            assert np.array_equal(column.counts, pd.crosstab(labels, cells).loc[model.classes, column.categories])


@pytest.mark.parametrize("task", TASK_NAMES)
@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
@pytest.mark.parametrize("name", ["heart", "credit-g", pytest.param("adult", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_the_default_protocol_gives_the_pooled_model(name, partition, task):
    settings = {"task": task, "options.support": 0.35} | get_exact_settings(task, partition)
    path = split_dataset(get_dataset_path(f"{name}.csv"), partition=partition, parties=3)
    expected = memory.run_session(path, settings, pooled=True).model()
    assert_same_model(ppdm_net.run(path, out="out", settings=settings).model(), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "file_name", "expected"), [("heart", "heart.csv", 0.82), ("pima", "diabetes.arff", 0.754)]
)
def test_paper_2_stays_within_a_point_of_pooled(name, file_name, expected):
    frame = to_dataframe(read_table(get_dataset_path(file_name), ReadOptions()))
    split_dataset(frame.rename({frame.columns[-1]: "class"}), "naive-bayes", "vertical", 3, out=f"data/{name}")
    path = shutil.copy(PROJECT_ROOT / f"configs/paper-2-{name}.toml", ".")
    pooled_accuracy = memory.run_session(path, pooled=True).report["evaluation"]["accuracy"]
    # The noise has no seed, so the test takes the median of three runs.
    accuracies = [ppdm_net.run(path, out=f"out-{index}").report["evaluation"]["accuracy"] for index in range(3)]
    assert pooled_accuracy == pytest.approx(expected, abs=0.01)
    assert np.median(accuracies) == pytest.approx(pooled_accuracy, abs=0.01)


def test_paper_3_gives_each_party_only_its_own_conditions():
    run_cli("split", VOTE, "--task", "c45", "--partition", "vertical", "--parties", 3, "--out", "data/vote")
    run_cli("run", shutil.copy(PROJECT_ROOT / "configs/paper-3.toml", "."), "--out", "out")
    assert re.search("physician-fee-freeze.*<site-2 #1>", Path("out/site-1/rules.txt").read_text())
    assert "physician-fee-freeze" not in Path("out/site-2/rules.txt").read_text()


def test_a_bad_file_names_its_party_and_leaves_no_output():
    path = split_dataset(HEART, parties=3)
    write_file("s/party-2.csv", Path("s/party-2.csv").read_text().replace("\n5", "\nfifty-", 1))
    assert re.search('party-2: .*column "age" holds "fifty-', run_cli("run", path, "--out", "out", status=2))
    assert not Path("out").exists()


@pytest.mark.parametrize("broker", BROKERS)
@pytest.mark.parametrize(
    ("victim", "signal_number", "message"),
    [
        ("launcher", signal.SIGINT, "Aborted"),
        ("launcher", signal.SIGKILL, ""),
        ("party", signal.SIGKILL, "party-2: The process died"),
    ],
)
def test_an_interrupted_run_leaves_no_process_and_no_result(victim, signal_number, message, broker):
    path = split_dataset(CREDIT, partition="vertical", settings={"evaluation.folds": 300})
    with start_process(*PPDM, "run", path, "--out", "out", "--broker", broker) as launcher:
        wait_for_output(launcher, "evaluation")
        descendants = psutil.Process(launcher.pid).children(recursive=True)
        last_party = max(descendants, key=lambda process: (process.create_time(), process.pid))
        (last_party if victim == "party" else launcher).send_signal(signal_number)
        output = launcher.communicate(timeout=60)[0]
    _, survivors = psutil.wait_procs(descendants, timeout=10)
    assert len(descendants) >= 5
    assert [process for process in survivors if process.status() != psutil.STATUS_ZOMBIE] == []
    assert launcher.returncode != 0
    assert message in output
    assert list(Path().glob("out/[!.]*")) == []


def test_a_second_run_does_not_overwrite_the_first():
    write_file("out/p1/model.json", "earlier model")
    assert "does not overwrite" in run_cli("run", PAPER_1_SESSION, "--out", "out", status=2)
    assert Path("out/p1/model.json").read_text() == "earlier model"
