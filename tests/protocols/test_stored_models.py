import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ppdm_net
from ppdm_net import InputError
from tests.support import memory
from tests.support.environment import HEART, TASK_NAMES
from tests.support.sessions import split_dataset


def train_vertical_model(task):
    path = split_dataset(HEART, task, "vertical", target="disease", one_label_holder=True)
    settings = {"receiver": "party-2"} | {f"party.party-{number}.predict": f"party-{number}.csv" for number in (1, 2)}
    return path, settings, memory.run_session(path, settings)


@pytest.mark.parametrize("task", TASK_NAMES)
def test_stored_shards_classify_for_the_receiver_without_training_data(task):
    path, settings, training_run = train_vertical_model(task)
    for name in ("party-1", "party-2"):
        settings |= {f"party.{name}.data": "absent.csv", f"party.{name}.model": str(training_run.folder / name)}
    run = memory.run_session(path, settings)
    assert_frame_equal(run.predictions("party-2"), training_run.predictions("party-2"))
    assert (run.predictions()["prediction"] == pl.read_csv(HEART)["disease"]).mean() > 0.75
    assert not (run.folder / "party-1/predictions.csv").exists()


def test_a_shard_does_not_classify_alone():
    *_, run = train_vertical_model("c45")
    with pytest.raises(InputError, match="shard of a vertical model"):
        ppdm_net.predict(run.model(), HEART)
