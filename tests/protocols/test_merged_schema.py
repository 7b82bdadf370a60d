"""The spellings, limits and column lists of the schema that the parties agree on."""

import pytest

from ppdm_net import InputError
from tests.support import memory
from tests.support.sessions import write_session

run_modes = pytest.mark.parametrize("pooled", [False, True], ids=["private", "pooled"])


def create_table(classes):
    return {"x": list("uv") * 6, "class": list(classes) * 6}


def write_mixed_spelling_session(task):
    tables = {"a": create_table(["NO", "YES"]), "b": create_table(["No", "Yes"]), "c": create_table(["No", "Yes"])}
    return write_session(tables, tables, task=task)


@run_modes
def test_the_model_has_the_spelling_of_most_parties(pooled):
    assert memory.run_session(write_mixed_spelling_session("c45"), pooled=pooled).model("a").classes == ["No", "Yes"]


@run_modes
@pytest.mark.parametrize("task", ["naive-bayes", "c45", "apriori"])
def test_predictions_have_the_spelling_of_their_party(task, pooled):
    run = memory.run_session(write_mixed_spelling_session(task), pooled=pooled)
    assert run.predictions("a")["prediction"].to_list() == ["NO", "YES"] * 6
    assert run.predictions("b")["prediction"].to_list() == ["No", "Yes"] * 6


@run_modes
def test_label_holders_agree_on_a_spelling_and_the_receiver_keeps_its_own(pooled):
    spellings = {"a": ["NO", "YES"], "b": ["No", "Yes"], "c": ["No", "Yes"]}
    tables = {
        name: {"id": range(12), name: list("uv") * 6, "class": classes * 6} for name, classes in spellings.items()
    }
    run = memory.run_session(write_session(tables, tables, task="c45", partition="vertical"), pooled=pooled)
    assert run.model("a").classes == ["No", "Yes"]
    assert run.predictions("a")["prediction"].to_list() == ["NO", "YES"] * 6


def test_the_most_frequent_spelling_in_a_file_is_kept():
    table = {"town": ["OSLO", "Oslo", "Oslo", "Bern"], "class": list("abab")}
    model = memory.run_session(write_session({"a": table, "b": table}, ignore_case=["town"])).model()
    assert model.columns[0].categories == ["Bern", "Oslo"]


@run_modes
def test_the_class_limit_holds_for_the_union(pooled):
    tables = {name: {"x": 1, "class": [f"{name}{index}" for index in range(501)] * 3} for name in "ab"}
    with pytest.raises(InputError, match="1,002 classes over all parties; the limit is 1,000"):
        memory.run_session(write_session(tables), pooled=pooled)


@run_modes
def test_the_category_limit_holds_for_the_union(pooled):
    tables = {name: {"x": [f"{name}{index}" for index in range(50_001)], "class": "k"} for name in "ab"}
    with pytest.raises(InputError, match="100,002 categories over all parties; the limit is 100,000"):
        memory.run_session(write_session(tables, categorical=["x"]), pooled=pooled)


@run_modes
def test_the_cell_limit_holds_for_all_vertical_parties_together(pooled):
    ids = range(25_500)
    tables = {name: {"id": ids, name: [f"v{index}" for index in ids]} for name in "xy"}
    tables["x"]["class"] = [f"k{index % 1000}" for index in ids]
    with pytest.raises(InputError, match="51,000,000; the limit is 50,000,000"):
        memory.run_session(write_session(tables, partition="vertical", categorical=["x", "y"]), pooled=pooled)


def run_without_third_party(extra_columns):
    table = create_table("pq")
    tables = {"a": table | extra_columns, "b": table | extra_columns, "c": table | {"surname": "n"}}
    return memory.run_session(write_session(tables, min_parties=2, timeout=3, ignore=["surname"]), absent=["c"])


def test_an_ignored_column_may_belong_to_an_absent_party():
    assert run_without_third_party({}).model().row_count == 24


def test_a_misspelt_ignored_column_is_refused_while_a_party_is_absent():
    with pytest.raises(InputError, match='lists "surname" under `ignore`'):
        run_without_third_party({"surnames": "n"})
