"""Rounding and dithering must not turn a constant column into evidence."""

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import ppdm_net
from tests.support import memory
from tests.support.environment import HEART
from tests.support.sessions import write_session

pytestmark = pytest.mark.slow
BASE_VALUES = st.sampled_from([0.1, 0.3, -7.7, 1e-9, 123456.789, 1e12 / 3, 0.0])


@st.composite
def degenerate_columns(draw, labels):
    """A column that is constant, constant within each class, or either but for a few slightly different cells."""
    values_by_class = draw(st.lists(BASE_VALUES, min_size=1, max_size=3))
    values = [values_by_class[label % len(values_by_class)] for label in labels]
    relative_change = draw(st.sampled_from([2**-52, 1e-12, 1e-9, 1e-4]))
    for row_index in draw(st.sets(st.integers(0, len(labels) - 1), max_size=3)):
        values[row_index] *= 1 + relative_change
    return values


@st.composite
def degenerate_tables(draw):
    labels = [*draw(st.lists(st.integers(0, 2), min_size=4, max_size=38)), 0, 1]
    return pl.DataFrame(
        {
            "id": range(len(labels)),
            "x": draw(degenerate_columns(labels)),
            "y": draw(degenerate_columns(labels)),
            "class": [f"k{label}" for label in labels],
        }
    )


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
@settings(max_examples=40)
@given(table=degenerate_tables(), new_value=BASE_VALUES | st.just(0.2))
@example(table=pl.DataFrame({"id": range(21), "x": 0.1, "y": 0.1, "class": list("aab") * 7}), new_value=0.2)
@example(
    table=pl.DataFrame({"id": range(6), "x": 0.1, "y": [0.1 + 1e-10, *[0.1] * 4, 0.3], "class": list("aaacab")}),
    new_value=-7.7,
)
def test_degenerate_columns_give_the_pooled_predictions(partition, table, new_value):
    if partition == "horizontal":
        path = write_session({"a": table[:1], "b": table[1:4], "c": table[4:]}, id="id")
    else:
        tables = {"a": table.drop("y"), "b": table.select("id", "y")}
        keys = {"partition": "vertical", "reveal": True, "options__noise": 0}
        path = write_session(tables, **keys)
    new_rows = pl.concat([table, table.with_columns(x=new_value), table.with_columns(y=new_value)])
    actual, expected = (
        ppdm_net.predict(memory.run_session(path, pooled=pooled).model(), new_rows) for pooled in (False, True)
    )
    assert_frame_equal(actual.select("prediction"), expected.select("prediction"))


def test_a_constant_column_changes_no_prediction_on_heart():
    table = pl.read_csv(HEART)

    def predict_rows(directory, training_rows, new_rows):
        path = ppdm_net.split(
            training_rows, task="naive-bayes", partition="horizontal", parties=3, target="disease", out=directory
        )
        return ppdm_net.predict(memory.run_session(path).model(), new_rows)

    actual = predict_rows("with", table.with_columns(fee=0.1), table.with_columns(fee=0.2))
    assert_frame_equal(actual, predict_rows("without", table, table))


@pytest.mark.parametrize("value", [0.1, 1e12 / 3])
def test_a_constant_column_has_exact_moments(value):
    tables = {name: {"x": np.full(row_count, value), "class": "k"} for name, row_count in (("a", 101), ("b", 37))}
    (column,) = memory.run_session(write_session(tables | {"c": {"x": [value], "class": "z"}})).model().columns
    assert (column.means.tolist(), column.variances.tolist()) == ([value] * 2, [0] * 2)
