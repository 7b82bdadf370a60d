import numpy as np
import pandas as pd
import pytest
from polars.testing import assert_frame_equal
from sklearn.naive_bayes import CategoricalNB, GaussianNB

import ppdm_net
from tests.support import memory
from tests.support.environment import CREDIT
from tests.support.sessions import EXACT_COUNTS, split_dataset, write_session


def predict_rows(table, new_rows):
    return memory.run_session(write_session({"a": table, "b": table}, {"a": new_rows})).predictions()


def test_probabilities_equal_those_of_scikit_learn():
    frame = pd.read_csv(CREDIT)
    labels = frame.pop("class")
    numbers = frame.select_dtypes("number")
    codes = frame.select_dtypes(exclude="number").apply(lambda column: column.factorize()[0])
    scores = GaussianNB(var_smoothing=0).fit(numbers, labels).predict_joint_log_proba(numbers)
    scores += CategoricalNB(fit_prior=False).fit(codes, labels).predict_joint_log_proba(codes)
    actual = ppdm_net.predict(
        memory.run_session(split_dataset(CREDIT, "naive-bayes", parties=3), EXACT_COUNTS).model(), frame
    )
    assert np.allclose(
        actual[["p_bad", "p_good"]], np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True), atol=1e-7
    )


@pytest.mark.parametrize(("mean", "deviation"), [(0, 1e-100), (1e9, 1), (1e15, 1e9), (-1e140, 1e135), (1e-7, 1e-12)])
def test_moments_equal_those_of_numpy_at_any_scale(mean, deviation):
    values = np.random.default_rng(3).normal(mean, deviation, 300)
    tables = {f"p{index}": {"x": part, "class": "k"} for index, part in enumerate(np.split(values, [1, 40]))}
    tables["other"] = {"x": values[:1], "class": "z"}
    (column,) = memory.run_session(write_session(tables)).model().columns
    assert np.allclose([column.means[0], column.variances[0]], [values.mean(), values.var()], rtol=1e-9, atol=0)


def test_a_column_of_large_values_does_not_affect_the_others():
    generator = np.random.default_rng(1)
    table = {"small": generator.normal(np.tile([0, 2e-3], 20), 1e-3), "class": list("ab") * 20}
    new_rows = {"small": [0.0, 2e-3], "large": [None, None]}
    expected = predict_rows(table, new_rows)
    assert expected["prediction"].to_list() == ["a", "b"]
    assert_frame_equal(predict_rows(table | {"large": generator.normal(1e9, 1, 40)}, new_rows), expected, rel_tol=1e-12)


def test_constant_columns_give_the_priors():
    predictions = predict_rows({"x": 5, "y": 0.1, "class": list("aaab")}, {"x": [5, 7], "y": [0.1, 3.0]})
    assert predictions["p_a"].to_list() == pytest.approx([0.75, 0.75])


def test_two_thousand_columns_do_not_underflow():
    generator = np.random.default_rng(2)
    labels = np.tile([0, 1], 15)
    features = {f"c{index}": np.where(generator.random(30) < 0.3 + 0.4 * labels, "y", "n") for index in range(2000)}
    assert predict_rows(features | {"class": labels}, features)["p_1"].to_list() == pytest.approx(labels)
