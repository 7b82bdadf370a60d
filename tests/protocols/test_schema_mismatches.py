"""Files that are each valid, and would together give a wrong model."""

import pytest

from ppdm_net import InputError
from tests.support import memory
from tests.support.environment import TASK_NAMES
from tests.support.sessions import assert_same_model, write_session

run_modes = pytest.mark.parametrize("pooled", [False, True], ids=["private", "pooled"])
TABLE = "x,y,class\n1,2,p\n1,2,q\n"


def create_table(answers, classes=("sick", "well")):
    return {"smoker": list(answers) * 4, "class": list(classes) * 4}


def assert_only_one_party_sees(events, party_name, secret):
    assert secret in events.pop(party_name).message
    for event in events.values():
        assert f"{party_name} stopped" in event.message
        assert secret not in event.message


@run_modes
@pytest.mark.parametrize(
    ("first", "second"),
    [(["Yes", "No"], ["Y", "N"]), (["TRUE", "FALSE"], ["ja", "nein"]), (["Daily", "Rarely"], ["d", "r"])],
)
def test_synonyms_are_refused_unless_the_column_is_case_sensitive(first, second, pooled):
    path = write_session({"a": create_table(first), "b": create_table(second)})
    with pytest.raises(InputError, match=r'column "smoker" holds .* where other .*`case_sensitive`'):
        memory.run_session(path, pooled=pooled)
    model = memory.run_session(path, {"case_sensitive": ["smoker"]}, pooled=pooled).model()
    assert model.columns[0].categories == sorted(first + second)


def test_the_server_does_not_learn_the_synonyms():
    events = memory.run_and_collect_events(
        write_session({"a": create_table(["Daily", "Rarely"]), "b": create_table("DR")})
    )
    assert "b stopped" in events["server"].message
    assert "Daily" not in events["server"].message


@run_modes
def test_disjoint_classes_get_a_warning(pooled):
    path = write_session({"a": create_table(["Oslo", "Bern"]), "b": create_table(["Ottawa", "Bonn"], ["ill", "fine"])})
    warnings = memory.run_session(path, pooled=pooled).report["notes"]
    assert [warning.partition(".")[0] for warning in warnings if "has only" in warning] == [
        f"{name} has only 2 of the 4 classes" for name in "ab"
    ]


@pytest.mark.parametrize("task", TASK_NAMES)
def test_parties_with_different_categories_and_classes_give_the_pooled_model(task):
    tables = {
        "a": {"x": list("aaabbb") * 3, "class": list("ppqqqq") * 3},
        "b": {"x": list("cccb") * 3, "class": list("rrrq") * 3},
    }
    path = write_session(tables, task=task, options__min_leaf=1)
    model = memory.run_session(path).model("b")
    assert model.classes == ["p", "q", "r"]
    assert_same_model(model, memory.run_session(path, pooled=True).model())


def write_duplicate_column_session():
    return write_session(
        {"a": "id,Age,class\n1,30,p\n2,9,q\n", "b": "id,x\n1,2\n2,2\n", "c": "id,y,age\n1,5,30\n2,5,9\n"},
        partition="vertical",
    )


@run_modes
def test_a_column_at_two_vertical_parties_is_refused(pooled):
    with pytest.raises(InputError, match='the column "age", and so has a'):
        memory.run_session(write_duplicate_column_session(), pooled=pooled)


def test_only_the_later_party_sees_the_name_of_a_duplicate_column():
    assert_only_one_party_sees(memory.run_and_collect_events(write_duplicate_column_session()), "c", '"age"')


@pytest.mark.parametrize(("table", "column_name"), [("x,y,secret,class\n1,2,3,k\n", "secret"), ("x,class\n1,k\n", "y")])
def test_only_its_party_sees_the_name_of_an_extra_or_missing_column(table, column_name):
    events = memory.run_and_collect_events(write_session({"a": TABLE, "b": TABLE, "c": table}))
    assert_only_one_party_sees(events, "c", f'"{column_name}"')


def test_only_its_party_sees_the_path_of_a_missing_file():
    events = memory.run_and_collect_events(write_session({"a": TABLE, "b": TABLE}), {"party.b.data": "ward-7.csv"})
    assert_only_one_party_sees(events, "b", "ward-7")


@pytest.mark.parametrize("keys", [{"columns": ["x"]}, {"ignore": ["y"]}])
def test_an_excluded_column_is_not_read(keys):
    model = memory.run_session(write_session({"a": "x,class\n1,k\n", "b": TABLE}, **keys)).model()
    assert [field.name for field in model.fields] == ["x"]
