"""Users' text stays text in graphs, figures, spreadsheets and suggested commands."""

import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import polars as pl
import pytest

import ppdm_net
from tests.support import memory
from tests.support.environment import HEART, needs_graphviz
from tests.support.processes import run_cli
from tests.support.sessions import write_file, write_session


def train_on_column(task, column_name, values, classes, **keys):
    table = {column_name: values * 6, "class": classes * 6}
    return memory.run_session(write_session({"a": table, "b": table}, task=task, **keys))


@needs_graphviz
@pytest.mark.parametrize("task", ["c45", "apriori"])
@pytest.mark.parametrize("column_name", ["% fat", 'a"];x', "\\N <b>&amp;"])
def test_graphviz_draws_a_column_name_as_it_is(task, column_name):
    run_cli("show", train_on_column(task, column_name, ["u", "v"], ["p", "q"]).folder, "--dot", "model.dot")
    svg = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg", "model.dot"]))
    assert f"{column_name} = u" in [element.text for element in svg.findall(".//{*}text")]


@pytest.mark.parametrize("task", ["naive-bayes", "c45", "apriori"])
@pytest.mark.parametrize("create_source", [pl.DataFrame, pd.DataFrame, lambda table: write_file("t.csv", table)])
def test_names_that_polars_reads_as_patterns_are_plain_names(task, create_source):
    table = {"^id$": range(12), "^a$": list("uv") * 6, "*": [1.5, 2.5] * 6, "^class$": ["^p$", "*"] * 6}
    keys = {"task": task, "target": "^class$", "settings": {"id": "^id$", "reveal": True}}
    path = ppdm_net.split(create_source(table), partition="vertical", parties=2, out="s", **keys)
    run = memory.run_session(path, {"party.party-1.predict": str(write_file("new.csv", table).absolute())})
    assert run.predictions()["prediction"].to_list() == table["^class$"]
    assert list(ppdm_net.predict(run.model(), create_source(table))["prediction"]) == table["^class$"]


def test_a_control_character_in_a_class_leaves_the_svg_well_formed():
    run = train_on_column("c45", "x", ["u", "v"], ["p\x01", "q"], evaluation__folds=2)
    run_cli("report", run.folder)
    assert ElementTree.parse(run.folder / "report-figures/confusion.svg").getroot().tag.endswith("svg")


def test_the_suggested_command_quotes_its_path():
    output = run_cli("split", HEART, "--task", "c45", "--partition", "horizontal", "--parties", 2, "--out", "my data")
    assert shlex.split(output.partition("Next: ")[2]) == ["ppdm", "run", "my data/session.toml"]


def test_a_formula_after_another_separator_is_quoted():
    run = train_on_column("c45", "x", ["u", "v"], ["x;=2+2", "q"])
    run_cli("predict", run.folder, next(Path().glob("*/a.csv")), "--out", "predictions.csv")
    assert Path("predictions.csv").read_text().splitlines()[1].startswith('"x;=2+2",')


def test_no_prediction_runs_as_a_formula():
    table = {"x": list("uv") * 6, "class": ["=cmd()", "@sum"] * 6}
    run = memory.run_session(write_session({"a": table, "b": table}, {"a": "id,x\n=A1,u\n"}, id="id"))
    assert (run.folder / "a/predictions.csv").read_text().splitlines()[1].startswith("'=A1,'=cmd(),")
    assert run.predictions().row(0)[:2] == ("=A1", "=cmd()")
