import asyncio
import json
from pathlib import Path

import pandas as pd
import polars as pl
import psutil
import pytest

import ppdm_net
from ppdm_net import InputError
from tests.support.environment import CREDIT, HEART, PAPER_1_SESSION
from tests.support.sessions import assert_same_model, split_dataset


async def test_run_works_inside_a_running_event_loop():
    assert ppdm_net.run(PAPER_1_SESSION, out="o").predictions("p2")["prediction"].to_list() == ["Yes", "Yes"]


def test_the_progress_callback_gets_each_role_and_phase():
    phases = []
    ppdm_net.run(PAPER_1_SESSION, out="o", progress=lambda role, phase: phases.append((role, phase)))
    assert {("server", "training"), ("p1", "reading"), ("p2", "done")} <= set(phases)


def test_the_report_equals_its_file():
    assert ppdm_net.run(PAPER_1_SESSION, out="o").report == json.loads(Path("o/report.json").read_text())


async def test_cancellation_stops_every_process():
    path = split_dataset(CREDIT, partition="vertical", settings={"evaluation.folds": 300})
    started = asyncio.Event()
    loop = asyncio.get_running_loop()
    task = asyncio.create_task(
        ppdm_net.run_async(path, out="o", progress=lambda *_: loop.call_soon_threadsafe(started.set))
    )
    await started.wait()
    descendants = psutil.Process().children(recursive=True)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert {process.is_running() for process in descendants} == {False}


@pytest.mark.parametrize(
    ("data", "message"), [({"p3": "x.csv"}, 'no party "p3"'), ({"p1": [1, 2]}, "pandas frame or a polars frame")]
)
def test_invalid_data_raises_an_input_error(data, message):
    with pytest.raises(InputError, match=message):
        ppdm_net.run(PAPER_1_SESSION, data=data)


def test_frames_give_the_same_result_as_files():
    frame = pd.read_csv(HEART, dtype={"thal": "category", "age": "Int64"}).iloc[::-1]
    session = {"task": "naive-bayes", "partition": "horizontal", "target": "disease"}
    run = ppdm_net.run(session, data={"a": frame, "b": pl.read_csv(HEART)}, predict={"a": frame}, out="frames")
    assert_same_model(
        run.model(), ppdm_net.run(session, data={"a": HEART, "b": HEART}, out="files", pooled=True).model()
    )
    pd.testing.assert_frame_equal(run.predictions(), ppdm_net.predict(run.folder, frame))
    assert list(run.predictions().index) == list(frame.index)
