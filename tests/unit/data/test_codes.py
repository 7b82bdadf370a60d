"""Codes, missing values, headers and IDs as statistical programs and spreadsheets write them."""

import re

import numpy as np
import polars as pl
import pytest

import ppdm_net
from ppdm_net.config.problems import has_errors
from ppdm_net.config.schema import FileFormat
from ppdm_net.data.export import to_dataframe
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_table
from ppdm_net.data.training_checks import inspect_training_table
from ppdm_net.errors import InputError
from tests.support import memory
from tests.support.environment import CREDIT, HEART, VOTE
from tests.support.sessions import EXACT_COUNTS, split_dataset, write_file, write_session


def read_text(text, file_format=None, **options):
    options = ReadOptions(target="class", file_format=FileFormat(**file_format or {}), **options)
    return inspect_training_table(write_file("table.csv", text), options)


def read_cells(cells, **options):
    table = read_text("x,class\n" + "".join(f"{cell},k\n" for cell in cells), **options)
    assert not has_errors(table.problems)
    return to_dataframe(table)["x"].to_list()


CATEGORICAL = {"categorical": frozenset(["x"])}


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["512.1", "512.10", "512", "512.0", "V10.1"], CATEGORICAL, None),
        (["512.10", "401.9"], CATEGORICAL, None),
        (["0117", "117", "042", "0042"], {}, None),
        (["117"] * 300 + ["0117"], {}, None),
        (["007", "012"], {}, [7, 12]),
        (["0117", "117"], {"numeric": frozenset(["x"])}, [117, 117]),
        (["1.0", "2.0", ""], CATEGORICAL, ["1", "2", None]),
        (["1.0", "1"], CATEGORICAL | {"ignore_case": frozenset(["x"])}, ["1", "1"]),
        (["1", ".a", "2", ".B", "."], {}, [1, None, 2, None, None]),
        (["1", ".a", "."], CATEGORICAL, ["1", None, None]),
        (["sick", "NA", "Na"], {}, ["sick", None, "Na"]),
        (["ZA", "NA"], {}, None),
        (["EMEA", "NA"], {"file_format": {"recode": {"x": {"NA": "America"}}}}, ["EMEA", "America"]),
        (["1", "2.0", "9"], {"file_format": {"recode": {"X": {"1": "m", "2": "f", "9": ""}}}}, ["m", "f", None]),
        (["5", "-99", "7"], {"file_format": {"recode": {"x": {"-99": ""}}}}, [5, None, 7]),
        (["x^2", "y"], {}, None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_cells_are_read_as_meant(cells, options, expected):
    assert read_cells(cells, **options) == (expected or cells)


def test_a_huge_cell_in_an_ignored_column_is_skipped():
    assert read_text(f"note,x,class\n{'a' * 200_000},1,k\n", ignore=frozenset(["note"])).row_count == 1


def test_a_row_whose_class_is_na_has_no_class():
    table = read_text("x,class\n1,sick\n2,NA\n3,well\n")
    assert (table.class_names, table.unlabelled_row_count) == (["sick", "well"], 1)


@pytest.mark.parametrize("other_cells", [("1", "NA"), ("red", "NA")])
def test_namibia_in_a_file_that_uses_na_for_missing_values_names_both_keys(other_cells):
    text = "country,y,class\nZA,{},k\nNA,{},k\n".format(*other_cells)
    (problem,) = read_text(text).problems
    assert re.search(r'line 3: column "country".*`missing`.*`categorical`', problem.message)
    assert read_text(text, missing=({"country": ("NA",)},)).columns[0].categories == ["ZA"]
    assert read_text(text, categorical=frozenset(["country"])).columns[0].categories == ["NA", "ZA"]


@pytest.mark.parametrize("values", [["NA", "ZA"], ["512.0", "512"]])
@pytest.mark.parametrize("task", ["naive-bayes", "c45"])
def test_a_file_to_predict_keeps_the_literal_categories_of_the_model(values, task):
    table = {"x": values * 10, "class": ["p", "q"] * 10}
    model = memory.run_session(write_session({"a": table, "b": table}, task=task, categorical=["x"])).model()
    predictions = [ppdm_net.predict(model, write_file("new.csv", {"x": [value]})) for value in values]
    assert [frame["prediction"].item() for frame in predictions] == ["p", "q"]
    assert predictions[0]["p_p"].item() > 0.9


def test_a_missing_value_code_applies_only_to_its_column():
    table = "x,age,class\n39,39,p\n1,0,q\n"
    model = memory.run_session(write_session({"a": table, "b": table}, missing={"x": ["39"], "*": ["0"]})).model()
    assert [column.counts.tolist() for column in model.columns] == [[0, 2], [2, 0]]
    assert model.missing == {"x": ("39",), "*": ("0",)}


@pytest.mark.parametrize(
    ("cells", "expected"), [([30, 41, 52, -99], ["-99"]), ([1, 2, 3, 99], ["99"]), ([60, 75, 90, 99], None)]
)
def test_a_number_far_from_all_others_gets_a_warning(cells, expected):
    problems = read_text("x,class\n" + "".join(f"{cell},k\n" for cell in cells)).problems
    assert [problem.session_keys["missing"]["x"] for problem in problems] == ([expected] if expected else [])


@pytest.mark.parametrize(
    "text",
    [
        "4.1,1.2,sick\n4.4,1.4,well\n4.7,1.6,sick\n",
        "50.0,1.0,1.0,0\n51.0,1.0,1.0,1\n52.0,1.0,1.0,0\n",
        *(pl.read_csv(path).write_csv(include_header=False) for path in (HEART, VOTE, CREDIT)),
    ],
    ids=lambda text: text[:20],
)
def test_a_file_without_a_header_names_the_key(text):
    with pytest.raises(InputError, match=r"no header.*`names`"):
        read_text(text)


@pytest.mark.parametrize("header", ["0,1,2,3", "2019,2020,2021,kind", "400.5,410,420.5,kind", "a,b,c,d"])
def test_a_header_may_have_numbers(header):
    table = read_table(write_file("a.csv", f"{header}\n" + "1.5,2,3,1\n2.5,1,4,0\n" * 3), ReadOptions())
    assert table.header == header.split(",")


def test_names_serve_the_training_file_and_a_file_to_predict_without_the_target():
    path = write_session({"a": "1,u,p\n2,v,q\n", "b": "x,y,class\n1,u,p\n2,v,q\n"}, {"a": "2,v\n1,u\n"})
    run = memory.run_session(path, {"party.a.names": ["x", "y", "class"], "party.b.names": ["x", "y", "class"]})
    assert (run.model().row_count, run.predictions()["prediction"].to_list()) == (4, ["q", "p"])


def test_names_of_another_length_are_refused():
    with pytest.raises(InputError, match="has 3 columns, but `names` lists 2"):
        read_text("1,u,p\n", {"names": ("x", "class")})


def count_matches(first_ids, second_ids, **keys):
    tables = {"a": first_ids | {"class": ["p", "q"]}, "b": second_ids | {"x": [1, 2]}}
    return memory.run_session(write_session(tables, partition="vertical", **keys)).report["matched"]


def test_an_id_in_the_exponent_notation_of_r_is_matched():
    assert count_matches({"id": ["100000", "12000000"]}, {"id": ["1e+05", "1.2e+07"]}) == 2


def test_an_id_that_a_spreadsheet_rounded_is_refused():
    with pytest.raises(InputError, match="line 3: a spreadsheet has rounded this ID"):
        count_matches({"id": ["1", "123456789012"]}, {"id": ["1", "1.23457E+11"]})


def test_an_escaped_id_is_matched_and_is_escaped_once_in_predictions():
    table = pl.DataFrame({"id": ["+49 171 0000", "+49 171 0001"], "x": [1, 2], "y": [3, 4], "class": ["p", "q"]})
    path = split_dataset(table, "naive-bayes", "vertical", settings=EXACT_COUNTS)
    write_file("s/party-2.csv", table.select("id", "y"))
    run = memory.run_session(path, {f"party.party-{number}.predict": f"party-{number}.csv" for number in (1, 2)})
    assert run.predictions()["id"].to_list() == table["id"].to_list()


def test_a_composite_id_matches_on_all_its_parts():
    first = {"site": ["n", "s", "n1", "n"], "number": ["1", "1", "1", "2"]}
    second = {"Number": ["1.0", "1", "11", "2"], "Site": ["S", "n", "n", "n"]}
    tables = {"a": first | {"class": list("pqpq")}, "b": second | {"x": [1, 2, 3, 4]}}
    run = memory.run_session(write_session(tables, tables, partition="vertical", id=["site", "number"]))
    assert run.report["matched"] == 3
    assert run.predictions().columns[:3] == ["site", "number", "prediction"]


def test_all_identifiers_are_listed_in_one_error_with_one_line_that_ignores_them():
    numbers = np.arange(20)
    table = {
        "record_id": numbers + 1,
        "surname": [f"Name{letter}" for letter in "abcdefghijklmnopqrst"],
        "phone": 5550100000 + 37001 * numbers,
        "pulse": 60 + numbers,
        "class": ["p", "q"] * 10,
    }
    with pytest.raises(InputError, match=r'\nignore = \["note", "record_id", "surname", "phone"\]$'):
        memory.run_session(write_session({"a": table | {"note": "x"}, "b": table}, ignore=["note"]))


def test_a_running_number_is_a_feature_only_under_numeric():
    text = "n,class\n" + "".join(f"{number},k\n" for number in range(500, 700))
    assert "running number" in read_text(text).problems[0].message
    assert read_text(text, numeric=frozenset(["n"])).problems == ()
