"""Sites on Spark, with a standalone master and two workers. Run them with `-m spark -n0`."""

import gc
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ppdm_net
from ppdm_net.config.locations import get_absolute_location, resolve_location
from ppdm_net.config.schema import FileFormat
from ppdm_net.data.export import to_dataframe
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_table
from ppdm_net.data.spark.batches import SparkBatches
from ppdm_net.data.spark.sessions import get_session
from ppdm_net.errors import InputError
from ppdm_net.tasks.sql import export_sql
from tests.integration import test_export
from tests.integration.test_sources import TABLE_NAME, generate_rows, postgresql_url, write_source  # noqa: F401
from tests.support import memory
from tests.support.environment import TASK_NAMES, needs_mosquitto
from tests.support.federation import start_federation
from tests.support.postgresql import needs_postgresql
from tests.support.processes import get_free_port, run_cli
from tests.support.sessions import assert_same_model, write_file, write_session
from tests.support.spark import needs_spark, start_cluster
from tests.support.studies import generate_patients

pytestmark = [pytest.mark.spark, needs_spark]
WHERE = """NOT "is ""new\"\"" = true AND ward IS NOT NULL AND age > 25"""


@pytest.fixture(scope="module")
def started_cluster():
    with start_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(started_cluster, monkeypatch):
    for name, value in started_cluster.environment.items():
        monkeypatch.setenv(name, value)
    started_cluster.set_worker_count(2)
    return started_cluster


def write_table(url, frame):
    for index, part in enumerate(frame.iter_slices(len(frame) // 2)):
        part.write_parquet(f"spark `rows`/{index}.parquet", mkdir=True)
    return {"data": url, "table": f"parquet.{Path('spark `rows`').absolute()}"}


def get_party_settings(name, keys):
    return {
        f"party.{name}.{key}": get_absolute_location(value) if key == "data" else value for key, value in keys.items()
    }


class TestConnect:
    @pytest.fixture(scope="class")
    @staticmethod
    def url(started_cluster):
        started_cluster.set_worker_count(2)
        with started_cluster.start_connect_server() as url:
            yield url
            gc.collect()  # Checkpoints are released while the server still runs.
            session = get_session(resolve_location(Path(), url))
            session.client.set_retry_policies([])
            session.stop()

    @needs_postgresql
    @pytest.mark.parametrize("task", [*TASK_NAMES, "describe", "logistic-regression"])
    def test_postgresql_parquet_and_spark_give_the_model_of_csv_files(self, task, url, write_source, monkeypatch):  # noqa: F811
        frames = {name: generate_rows(seed) for seed, name in enumerate(["postgres", "hive", "spark"])}
        path = write_session(
            frames,
            task=task,
            where=WHERE,
            min_count=3,
            options__max_depth=3,
            options__max_length=2,
            options__support=0.2,
        )
        settings = get_party_settings("spark", write_table(url, frames["spark"]))
        for name in ("postgres", "hive"):
            settings |= get_party_settings(name, write_source(name, frames[name]))
        monkeypatch.setattr(SparkBatches, "__iter__", lambda batches: pytest.fail("Rows reached the party."))
        assert_same_model(memory.run_session(path, settings).model(), memory.run_session(path).model())

    @pytest.mark.parametrize("allows_batches", [True, False])
    def test_types_and_cells_equal_those_of_a_csv_file(self, url, allows_batches):
        frame = generate_rows(0)
        file_format = FileFormat(table=write_table(url, frame)["table"])
        options = ReadOptions(target="class", allows_batches=allows_batches, file_format=file_format)
        actual, expected = (
            read_table(source, options) for source in (resolve_location(Path(), url), write_file("rows.csv", frame))
        )
        assert_frame_equal(
            pl.concat(map(to_dataframe, actual.get_batches())), to_dataframe(expected), check_row_order=False
        )

    @pytest.mark.parametrize("keys", [{}, {"privacy__epsilon": 100}])
    def test_evaluation_and_prediction_cover_every_row(self, url, keys):
        frame = generate_patients(600).drop("weight")
        path = write_session({"a": frame, "b": frame}, evaluation__folds=2, **keys)
        settings = get_party_settings("a", write_table(url, frame) | {"predict": url})
        run = memory.run_session(path, settings)
        assert json.loads((run.folder / "a/comparison.json").read_text())["tested"] == 600
        assert_frame_equal(run.predictions(), ppdm_net.predict(run, frame), check_row_order=False)

    @needs_mosquitto
    def test_a_node_offers_a_spark_table(self, url):
        tables = {name: generate_patients(300, seed) for seed, name in enumerate(["north", "south", "east"])}
        with start_federation("federation", tables) as federation:
            federation.offer_tables("d", tables.values())
            federation.write_policy("north", dataset={"d": write_table(url, tables["north"])})
            assert_same_model(
                federation.submit_study().model(), memory.run_session(write_session(tables, min_count=3)).model()
            )

    @pytest.mark.parametrize("case", test_export.MODELS[::2])
    def test_exported_sql_gives_the_classes_of_predict(self, url, case):
        model = test_export.train_model(*case)
        rows = test_export.generate_rows(2, case[1], ["unseen", " IT'S "]).with_row_index("row").cast({"row": int})
        session = get_session(resolve_location(Path(), url))
        session.createDataFrame(rows.to_arrow()).createOrReplaceTempView("new_rows")
        result = sorted(session.sql(export_sql(model, "spark", "new_rows")).collect())
        assert [row[-1] for row in result] == ppdm_net.predict(model, rows)["prediction"].to_list()

    def test_a_missing_table_is_named_only_at_its_site(self, url):
        with pytest.raises(InputError, match=r"Cannot read absent in sc://.*cannot be found") as error:
            read_table(resolve_location(Path(), url), ReadOptions(file_format=FileFormat(table="absent")))
        assert "absent" not in error.value.redacted_message


def test_a_session_survives_a_killed_worker(cluster):
    frames = {name: generate_rows(seed) for seed, name in enumerate("abc")}
    path = write_session(frames, task="c45", options__max_depth=3)
    worker_counts = []

    def kill_worker(role, phase):
        if (role, phase) == ("a", "training"):
            worker_counts.append(cluster.get_status()["coresused"])
            cluster.set_worker_count(1)

    settings = get_party_settings("a", write_table(cluster.url, frames["a"]))
    assert_same_model(
        ppdm_net.run(path, settings=settings, progress=kill_worker).model(), memory.run_session(path).model()
    )
    assert worker_counts == [2]


def run_script(script, *arguments):
    result = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, check=False
    )
    return result.stdout + result.stderr


def test_the_python_interface_takes_a_spark_frame(cluster):
    frame = generate_rows(0)
    frame.write_parquet("rows.parquet")
    path = write_session({"a": frame.filter(pl.col("age") > 30), "b": frame})
    script = """
import sys, ppdm_net, pyspark
frame = pyspark.sql.SparkSession.builder.master(sys.argv[1]).getOrCreate().read.parquet("rows.parquet")
run = ppdm_net.run(sys.argv[2], data={"a": frame.where("age > 30").repartition(3)}, out="out")
print(len(ppdm_net.predict(run, frame)), "predictions")
"""
    assert "240 predictions" in run_script(script, cluster.url, path)
    assert_same_model(ppdm_net.load_model("out"), memory.run_session(path).model())


def test_a_cluster_without_workers_is_a_clear_error(cluster):
    cluster.set_worker_count(0)
    path = write_session({"a": generate_rows(0), "b": generate_rows(1)})
    settings = [
        f"--set={key}={value}"
        for key, value in get_party_settings("a", write_table(cluster.url, generate_rows(0))).items()
    ]
    script = (
        "from ppdm_net import cli; from ppdm_net.data.spark import sessions; sessions.EXECUTOR_TIMEOUT = 3; cli.main()"
    )
    output = run_script(script, "check", path, *settings)
    assert "the cluster offered no executor for 3 s" in output and "Traceback" not in output


@pytest.mark.parametrize("scheme", ["spark", "sc"])
def test_an_unreachable_cluster_is_a_quick_error(scheme):
    path = write_session({"a": generate_rows(0), "b": generate_rows(1)})
    settings = [f"--set=party.a.data={scheme}://127.0.0.1:{get_free_port()}", "--set=party.a.table=rows"]
    assert "Connection refused" in run_cli("run", path, *settings, status=2)
