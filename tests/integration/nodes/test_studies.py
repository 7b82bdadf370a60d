"""What an analyst gets from standing nodes, and what their logs record."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import ppdm_net
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_header
from ppdm_net.errors import InputError, PpdmError
from ppdm_net.node.messages import StudyState
from ppdm_net.node.study import serialize_study
from tests.integration.nodes.sites import SITES, TABLES, offer_tables, run_at_north, set_north_policy
from tests.support import memory
from tests.support.environment import needs_mosquitto
from tests.support.federation import STUDY
from tests.support.processes import run_cli, wait_until
from tests.support.sessions import assert_same_model, write_file, write_session

pytestmark = [needs_mosquitto, pytest.mark.slow]


@pytest.mark.parametrize("task", ["describe", "logistic-regression", "c45", "apriori"])
def test_an_analyst_gets_the_pooled_result_and_no_figure_of_one_site(federation, task):
    run = federation.submit_study(task=task)
    path = write_session(dict(zip(SITES, TABLES, strict=True)), task=task, min_count=3)
    assert_same_model(run.model(), memory.run_session(path, {"ignore": ["mrn"]}, pooled=True).model())
    assert (run.report["rows"], run.report["parties"]) == (1200, {name: {} for name in SITES})
    events = [entry for entry in federation.read_log("north") if entry.study == run.report["study"]]
    assert [entry.event for entry in events] == ["submitted", "approved", "started", "finished"]
    assert events[-1].bytes_sent > 1000 and len(events[-1].result_digest) == 64


@pytest.mark.parametrize("reveal", [False, True])
def test_a_vertical_study_returns_a_model_only_if_all_parties_may_read_it(federation, reveal):
    table = TABLES[0].with_row_index("id")
    offer_tables(
        federation,
        [table.select("id", "mrn", "age", "class"), table.select("id", "mrn", "sex", "weight")],
        allow=["reveal"],
    )
    parties = [{"name": "north"}, {"name": "south"}]
    run = federation.submit_study(
        task="c45", partition="vertical", id="id", party=parties, reveal=reveal, evaluation__folds=2
    )
    assert run.report["evaluation"]["auc"] > 0.6
    assert sorted(path.name for path in run.folder.iterdir()) == (
        ["model.json", "report.json", "rules.txt"] if reveal else ["report.json"]
    )


def test_a_table_that_resembles_baskets_serves_a_study_with_a_target(federation):
    rows = [[*"abcde"[index % 3 :][: 2 + index % 2], ""][:3] for index in range(60)]
    table = "class,first,second\n" + "".join(",".join(row) + "\n" for row in rows)
    federation.offer_tables(STUDY["dataset"], [table] * 4)
    with pytest.raises(InputError, match="may have a basket"):
        read_header(federation.get_path("north", f"{STUDY['dataset']}.csv"), ReadOptions(layout=None))
    assert federation.submit_study().report["rows"] == 240


def test_a_dataset_may_be_a_database_table(federation):
    with closing(sqlite3.connect(federation.get_path("north", "rows.sqlite"))) as connection:
        TABLES[0].to_pandas().to_sql("patients", connection, index=False)
    set_north_policy(federation, {"data": "sqlite:///rows.sqlite", "table": "patients"})
    run = federation.submit_study()
    assert (run.report["rows"], len(run.model().get_input_fields())) == (1200, 3)


def test_a_study_that_is_interrupted_logs_what_was_sent(federation):
    def interrupt_study(role, phase):
        if role == "north" and phase.startswith(("evaluation", "training")):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        federation.submit_study(task="c45", evaluation__folds=5, progress=interrupt_study)
    entry = federation.read_log("north")[-1]
    assert entry.bytes_sent > 1000 and "Totals may have been opened" in entry.detail


def test_only_its_analyst_cancels_a_study(federation):
    set_north_policy(federation, approval="manual")
    with ThreadPoolExecutor() as executor:
        future = executor.submit(federation.submit_study)
        (study,) = wait_until(lambda: federation.list_studies("north", StudyState.PENDING))
        with pytest.raises(InputError, match="No site has a study"):
            ppdm_net.cancel_study(study.study_id, federation=federation.get_path("stranger"), name="stranger")
        assert "north: cancelled" in run_cli(
            "cancel", study.study_id, "--federation", federation.get_path("registry"), "--name", "registry"
        )
        with pytest.raises(PpdmError, match="The analyst cancelled it"):
            future.result()


def test_the_others_go_on_without_a_site_that_does_not_approve(federation):
    set_north_policy(federation, approval="manual")
    report = federation.submit_study(min_parties=3, wait=1).report
    assert (list(report["parties"]), report["notes"]) == (SITES[1:], ["north has not approved the study in time."])


def test_an_error_about_a_cell_stays_at_its_site(federation):
    offer_tables(
        federation,
        [TABLES[0].with_columns(age=pl.when(pl.int_range(300) == 7).then(pl.lit("SECRET")).otherwise("age"))],
    )
    with pytest.raises(InputError, match=r"north: .*`ppdm requests show`") as error:
        federation.submit_study()
    assert "SECRET" not in str(error.value) + str(federation.read_log("north")[-4:])
    assert '"SECRET"' in run_at_north(federation, "requests", "show", federation.list_studies("north")[-1].study_id)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE log SET analyst = 'other' WHERE number = 2",
        "DELETE FROM log WHERE number = 2",
        "DELETE FROM log WHERE number > 3",
    ],
)
def test_an_edited_log_fails_verification(federation, statement):
    federation.submit_study()
    shutil.copytree(federation.get_path("north", "policy-state"), "policy-state")
    assert "The log is intact" in run_cli("log", "--verify", "--csv", "log.csv")
    assert pl.read_csv("log.csv", infer_schema=False)["event"][-1] == "finished"
    with closing(sqlite3.connect("policy-state/node.sqlite")) as connection, connection:
        connection.execute(statement)
    assert "The audit log was changed" in run_cli("log", "--verify", status=1)


def test_the_command_prints_the_table_and_its_directory_serves_other_commands(federation):
    write_file("study.toml", serialize_study(STUDY | {"task": "logistic-regression"}))
    output = run_cli(
        "submit", "study.toml", "--federation", federation.get_path("registry"), "--name", "registry", "--out", "out"
    )
    assert all(text in output for text in ("north: approved", "odds ratio", "Sites: north, south, east, west"))
    assert "sex=Male" in run_cli("show", "out")
    run_cli("report", "out")
    assert Path("out/report-figures/forest.svg").exists()
