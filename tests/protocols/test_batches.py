"""A table that stays on disk in batches gives what the same table gives in memory."""

import json
import os
import stat
import subprocess
import sys
import tempfile
import tracemalloc
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from ppdm_net.config.cohort import parse_cohort
from ppdm_net.data import read_progress
from ppdm_net.data.disk_batches import BatchFile
from ppdm_net.data.export import to_dataframe
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import inspect_table
from ppdm_net.data.sources.parts import BATCH_SIZE_VARIABLE
from ppdm_net.data.sources.registry import read_raw_table
from ppdm_net.errors import InputError
from ppdm_net.experiments.audit.recorded_run import RecordedRun
from ppdm_net.net.transcript import TRANSCRIPT_FILE
from ppdm_net.privacy import mechanisms
from ppdm_net.privacy.outliers import find_exposed_values, merge_summaries, summarize_values
from ppdm_net.runtime.jobs import Job
from ppdm_net.tasks.registry import get_task_type, get_task_types
from tests.support import memory
from tests.support.sessions import assert_same_model, write_file, write_session
from tests.support.studies import generate_patients

SMALL_BATCH_MEGABYTES = "0.001"


def generate_untidy_rows(seed):
    """Every suppression rule applies to some cell."""
    index = pl.int_range(pl.len())
    return generate_patients(300, seed).with_columns(
        pl.when(index == 250).then(48213).when(index % 11 != 0).then("weight").alias("weight"),
        pl.when(index == 299).then(pl.lit(f"rare {seed}")).when(index % 37 != 5).then("class").alias("class"),
        ward=pl.when(index == 170).then(pl.lit(f"only {seed}")).when(index % 17 != 0).then(pl.format("w{}", index % 3)),
        stage=pl.when(index == 100 + seed).then(2 * (seed == 0)).otherwise(index % 2),
        unit=pl.when(index == 200)
        .then(pl.lit("z"))
        .when(index < 5 * seed)
        .then(pl.lit("z"))
        .otherwise(pl.format("u{}", index % 2)),
    )


def run_in_batches(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setenv(BATCH_SIZE_VARIABLE, SMALL_BATCH_MEGABYTES)
        return memory.run_session(*arguments, **options)


CASES = [
    *(pytest.param(task, {}, marks=[pytest.mark.slow] * (task in ("c45", "apriori"))) for task in get_task_types()),
    pytest.param("c45", {"min_count": 1, "options__max_depth": 3}, marks=pytest.mark.slow),
    pytest.param("naive-bayes", {"protocol": "published"}, marks=pytest.mark.slow),
    pytest.param("describe", {"min_count": 1}, marks=pytest.mark.slow),
    pytest.param("c45", {"protocol": "masked-sum"}, marks=pytest.mark.slow),
    pytest.param("c45", {"min_count": 1, "options__bins": 0, "options__max_depth": 3}, marks=pytest.mark.slow),
]


@pytest.mark.parametrize("pooled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("task", "keys"), CASES)
def test_batches_give_the_same_model_evaluation_and_predictions(task, keys, pooled, monkeypatch):
    tables = {name: generate_untidy_rows(seed) for seed, name in enumerate("abc")}
    keys = {"min_count": 3, "where": "age >= 30"} | keys
    if is_classifier := get_task_type(task).is_classifier:
        keys |= {"evaluation__folds": 2, "evaluation__seed": 1}
    path = write_session(tables, {"a": tables["b"]} if is_classifier else {}, task=task, **keys)
    expected, actual = memory.run_session(path, pooled=pooled), run_in_batches(monkeypatch, path, pooled=pooled)
    assert_same_model(actual.model(), expected.model())
    if keys["min_count"] > 1:
        assert (actual.folder / "a/suppressed.txt").read_text() == (expected.folder / "a/suppressed.txt").read_text()
    if is_classifier:
        assert actual.report["evaluation"] == expected.report["evaluation"]
        assert_frame_equal(
            pl.read_csv(actual.folder / "a/predictions.csv"), pl.read_csv(expected.folder / "a/predictions.csv")
        )


@pytest.mark.parametrize("task", [name for name, task_type in get_task_types().items() if task_type.supports_epsilon])
@pytest.mark.slow
def test_batches_give_the_same_noisy_queries(task, monkeypatch):
    monkeypatch.setattr(mechanisms, "draw_noise", lambda noise, count: np.zeros(count, np.int64))
    tables = {name: generate_patients(2000, seed) for seed, name in enumerate("abc")}
    path = write_session(tables, task=task, privacy__epsilon=50)
    monkeypatch.setattr(sys.modules[__name__], "SMALL_BATCH_MEGABYTES", "0.005")
    assert_same_model(run_in_batches(monkeypatch, path).model(), memory.run_session(path).model())


@pytest.mark.parametrize("keys", [{}, {"privacy__epsilon": 50}])
def test_secret_folds_test_each_row_of_the_batches_once(keys, monkeypatch):
    path = write_session(
        {name: generate_patients(400, seed) for seed, name in enumerate("abc")}, evaluation__folds=3, **keys
    )
    run = run_in_batches(monkeypatch, path)
    assert json.loads((run.folder / "a/comparison.json").read_text())["tested"] == 400
    assert np.sum(run.report["evaluation"]["confusion"]) == pytest.approx(1200, abs=40 if keys else 0)


def inspect_in_batches(path, options, megabytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(BATCH_SIZE_VARIABLE, megabytes)
        try:
            table = inspect_table(path, replace(options, allows_batches=True))
        except InputError as error:
            return str(error)
    return (
        table.problems,
        table.cohort_exclusion_counts,
        pl.concat(map(to_dataframe, table.get_batches()), how="vertical_relaxed").rows(),
    )


CELL_KINDS = [
    ["1", "2.5", "3", "-99", "", "NA"],
    ["a", "A", "b", "", "x"],
    ["1,5", "2", "7"],
    ["2020-01-31", "", "1/2/2020"],
    ["4", "5", "1e200"],
]


@settings(max_examples=60)
@given(
    st.sampled_from(CELL_KINDS).flatmap(
        lambda cells: st.lists(
            st.tuples(st.sampled_from(cells), st.sampled_from(["p", "q", "", "class"])), min_size=1, max_size=12
        )
    ),
    st.sampled_from([(), ("-99",)]),
    st.sampled_from([None, "x IS NOT NULL"]),
)
def test_the_batch_size_affects_no_cell_or_problem(tmp_path_factory, rows, missing, where):
    path = write_file(
        tmp_path_factory.mktemp("rows") / "rows.csv", "x;class\n" + "".join(f"{x};{label}\n" for x, label in rows)
    )
    options = ReadOptions(target="class", missing=(missing,), cohort=parse_cohort(where))
    assert inspect_in_batches(path, options, "0.00001") == inspect_in_batches(path, options, "1")


@pytest.mark.parametrize(
    ("last_row", "expected"),
    [("Total,4950", "'p', 99"), ("Total,7", "line 102: the last row"), ("p,many", 'line 102: column "x" holds "many"')],
)
def test_the_last_batch_is_checked_against_the_whole_file(last_row, expected):
    path = write_file("rows.csv", "name,x\n" + "".join(f"p,{index}\n" for index in range(100)) + last_row)
    assert expected in str(inspect_in_batches(path, ReadOptions(), "0.0002"))


@pytest.mark.parametrize("name", ["number", "name"])
def test_identifiers_are_detected_in_batches(name, monkeypatch):
    index = pl.int_range(pl.len())
    table = generate_patients(900).with_columns(
        (index if name == "number" else pl.format("person {}", index)).alias(name)
    )
    path = write_session({"a": table, "b": table})
    with pytest.raises(InputError, match=f'column "{name}" (looks like a running|has 900 different)'):
        run_in_batches(monkeypatch, path)
    with pytest.raises(InputError, match="whose values identify people"):
        run_in_batches(monkeypatch, path, {"ignore": [name], "where": f"{name} > '5'"})


@given(
    st.lists(
        st.lists(st.sampled_from([0, 0, 0, 1, 0.1, 2.5, 900, -48213, np.nan]), max_size=12), min_size=1, max_size=4
    )
)
def test_merged_summaries_expose_the_values_of_the_whole_group(parts):
    summaries = [summarize_values(np.array(part, float), 3) for part in parts]
    merged = reduce(partial(merge_summaries, 3), summaries)
    whole = summarize_values(np.array([*part for part in parts], float), 3)
    np.testing.assert_equal(find_exposed_values(merged, 3), find_exposed_values(whole, 3))
    assert tuple(merged.inner) == pytest.approx(tuple(whole.inner), rel=1e-9, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("task", get_task_types())
def test_memory_does_not_grow_with_the_rows(task, monkeypatch):
    monkeypatch.setenv(BATCH_SIZE_VARIABLE, "0.3")
    rows = generate_patients(10_000)
    keys = {"evaluation__holdout": 0.3, "options__max_depth": 2} if get_task_type(task).is_classifier else {}
    peaks = []
    for file_count in (6, 6, 48):  # The first run imports modules.
        for index in range(file_count):
            rows.write_parquet(f"lake/{index}.parquet", mkdir=True)
        path = write_session({"a": rows, "b": rows[:100]}, task=task, **keys)
        tracemalloc.start()
        memory.run_session(path, {"party.a.data": str(Path("lake").absolute())})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 4 * 42 * len(rows)  # Half of one column of numbers.


def test_the_cache_is_private_and_does_not_outlive_a_killed_process(tmp_path):
    script = "from ppdm_net.data.disk_batches import BatchFile; file = BatchFile([b'rows']); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    ) as process:
        process.stdout.readline()
        (descriptor,) = (
            path for path in Path(f"/proc/{process.pid}/fd").iterdir() if path.readlink().is_relative_to(tmp_path)
        )
        assert stat.S_IMODE(descriptor.stat().st_mode) == 0o600
        assert b"rows" in descriptor.read_bytes()
        process.kill()
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda prefix: Path("/dev/full").open("r+b"))  # noqa: SIM115
    with pytest.raises(InputError, match=r"No space left on device. Set \$TMPDIR"):
        BatchFile([b"rows"])


def test_only_the_sites_own_operator_sees_the_progress_of_a_read(monkeypatch):
    monkeypatch.setattr(read_progress, "REPORT_INTERVAL", 0)
    path = write_session({"a": generate_patients(300), "b": generate_patients(300)})
    for is_remote in (False, True):
        monkeypatch.setattr(memory, "Job", partial(Job, is_launcher_remote=is_remote))
        events = []
        run_in_batches(monkeypatch, path, on_progress=events.append)
        assert any(event.phase.endswith(" 300 rows") for event in events) != is_remote


def test_timestamps_need_no_dictionary_and_equal_those_of_a_csv_file(monkeypatch):
    monkeypatch.setenv(BATCH_SIZE_VARIABLE, SMALL_BATCH_MEGABYTES)
    start = pl.datetime(2020, 1, 1, time_zone="Asia/Tokyo")
    frame = pl.select(seen=start + pl.duration(seconds=pl.int_range(500) * 777), x=pl.int_range(500) % 2)
    frame.write_parquet("rows.parquet")
    options = ReadOptions(allows_batches=True)
    assert len(read_raw_table(Path("rows.parquet"), options).columns["seen"]) < 10
    paths = [Path("rows.parquet"), write_file("rows.csv", frame)]
    assert inspect_in_batches(paths[0], options, SMALL_BATCH_MEGABYTES) == inspect_in_batches(paths[1], options, "1")


@pytest.mark.slow
def test_a_cohort_with_few_rows_in_each_batch_has_the_same_holdout_and_identifiers(monkeypatch):
    table = generate_patients(3000).with_columns(
        step=pl.int_range(pl.len()) % 20, patient_id=pl.int_range(pl.len()) * 7
    )
    path = write_session({"a": table, "b": table}, where="step = 3", evaluation__holdout=0.1, min_count=3)
    with pytest.raises(InputError, match='"patient_id" looks like a running number or a key'):
        run_in_batches(monkeypatch, path)
    run = run_in_batches(monkeypatch, path, {"ignore": ["patient_id", "step"], "privacy.min_count": 1})
    assert np.sum(run.report["evaluation"]["confusion"]) == 30


def test_a_transcript_has_all_rows_and_only_its_owner_can_read_it(monkeypatch):
    run = run_in_batches(monkeypatch, write_session(dict.fromkeys("ab", generate_patients(300))), record=True)
    assert RecordedRun(run.folder).pooled_table.row_count == 600
    assert stat.S_IMODE((run.folder / "a" / TRANSCRIPT_FILE).stat().st_mode) == 0o600
