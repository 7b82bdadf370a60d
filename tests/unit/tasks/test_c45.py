import json
import re
import subprocess

import numpy as np
import polars as pl
import pytest

import ppdm_net
from ppdm_net.config.schema import Partition
from ppdm_net.data.export import to_dataframe
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_table
from tests.support import memory
from tests.support.environment import WEKA_JAR, get_dataset_path, needs_weka
from tests.support.sessions import EXACT_COUNTS, format_arff, get_exact_settings, split_dataset, write_file

J48_SETTINGS = {"options.bins": 0, "options.min_leaf": 2} | EXACT_COUNTS
J48_FLAGS = {"": {}, "-U": {"options.prune": False}, "-S": {"options.raise_subtrees": False}}


def run_j48(path, *flags):
    command = ["java", "-cp", WEKA_JAR, "weka.classifiers.trees.J48", "-t", path, "-T", path, *filter(None, flags)]
    return subprocess.check_output(command, text=True)


def assert_equal_to_j48(table, partition, flag=""):
    data_path = write_file("table.arff", format_arff(table))
    settings = J48_SETTINGS | J48_FLAGS[flag] | get_exact_settings("c45", partition)
    run = memory.run_session(split_dataset(data_path, partition=partition, settings=settings))
    assert run.report["model"]["leaves"] == int(re.search(r"Number of Leaves\s*:\s*(\d+)", run_j48(data_path, flag))[1])
    class_names = run.model().classes
    class_numbers = re.findall(r"(?m)^ *\d+ +\d+:\S+ +(\d+):", run_j48(data_path, flag, "-p", "0"))
    expected = [class_names[int(number) - 1] for number in class_numbers]
    assert ppdm_net.predict(run.model(), data_path)["prediction"].to_list() == expected


@needs_weka
@pytest.mark.parametrize(
    ("file_name", "flag"),
    [
        *(("heart.csv", flag) for flag in J48_FLAGS),
        *((name, "") for name in ("vote.csv", "credit-g.csv", "diabetes.arff", "iris.arff")),
    ],
)
def test_the_tree_equals_that_of_j48_on_public_data(file_name, flag):
    assert_equal_to_j48(to_dataframe(read_table(get_dataset_path(file_name), ReadOptions())), "vertical", flag)


@needs_weka
@pytest.mark.parametrize(("seed", "missing_rate"), [(0, 0), (1, 0.05), (2, 0.2)])
def test_the_tree_equals_that_of_j48_on_random_data(seed, missing_rate):
    generator = np.random.default_rng(seed)
    codes = generator.integers(0, 5, (6, 700))
    labels = np.digitize(generator.normal(size=6) @ (codes % 3 - 1) + generator.normal(0, 0.6, 700), [-1, 0.5])
    columns = [
        *np.char.add("v", codes[:2].astype(str)),
        *codes[2:4],
        *(codes[4:] + generator.normal(size=(2, 700))).round(2),
        codes[2],
    ]
    features = {
        f"c{index}": pl.Series(cells).scatter(np.flatnonzero(generator.random(700) < missing_rate), None)
        for index, cells in enumerate(columns)
    }
    assert_equal_to_j48(pl.DataFrame(features | {"class": [f"k{label}" for label in labels]}), "horizontal")


@pytest.mark.parametrize(
    ("name", "partition", "protocol"),
    [
        ("adult", "vertical", "ciphered-table"),
        *(("mushroom", partition, "secret-shared") for partition in Partition),
        *(pytest.param("adult", partition, "secret-shared", marks=pytest.mark.slow) for partition in Partition),
    ],
)
def test_the_tree_equals_the_stored_result_of_j48_on_large_data(name, partition, protocol):
    data_path = get_dataset_path(f"{name}.csv")
    expected = json.loads(get_dataset_path(f"reference/{name}.json").read_text())["j48"]
    settings = J48_SETTINGS | {"protocol": protocol} | get_exact_settings("c45", partition)
    run = memory.run_session(split_dataset(data_path, partition=partition, parties=3, settings=settings))
    assert run.report["model"]["leaves"] == expected["leaves"]
    assert ppdm_net.predict(run.model(), data_path)["prediction"].to_list() == expected["predictions"]
