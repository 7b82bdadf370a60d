"""`run(..., model=...)` classifies with the models of an earlier run."""

import pandas as pd
import pytest

import ppdm_net

TABLE = pd.DataFrame({"id": range(12), "x": list("uv") * 6, "y": 1, "class": list("pq") * 6}, index=range(50, 62))


@pytest.mark.parametrize(
    ("keys", "data", "new_rows"),
    [
        ({"partition": "horizontal"}, {"b": TABLE, "a": TABLE}, {"a": TABLE}),
        ({"partition": "vertical"}, {"b": TABLE[["id", "y"]], "a": TABLE.drop(columns="y")}, {"a": TABLE, "b": TABLE}),
        (
            {"partition": "vertical", "reveal": True},
            {"b": TABLE[["id", "y"]], "a": TABLE.drop(columns="y")},
            {"a": TABLE},
        ),
    ],
    ids=["horizontal", "vertical", "revealed"],
)
def test_the_training_dict_and_run_give_pandas_predictions(keys, data, new_rows):
    session = {"task": "c45", "target": "class", "id": "id"} | keys
    trained = ppdm_net.run(session, data=data, out="trained")
    predictions = ppdm_net.run(session, model=trained, predict=new_rows, out="used").predictions()
    assert predictions["prediction"].to_dict() == TABLE["class"].to_dict()
