"""A session that fails on schemas tells each site all of its problems, and tells the others none of them."""

import copy

import polars as pl
import pytest

from ppdm_net.crypto.deterministic import DeterministicCipher
from ppdm_net.errors import InputError
from tests.support import memory
from tests.support.consortium import SITE_SECRETS, create_clean_tables, create_untidy_tables, parse_suggested_settings
from tests.support.sessions import assert_same_model, write_session

run_modes = pytest.mark.parametrize("pooled", [False, True], ids=["private", "pooled"])


@run_modes
@pytest.mark.parametrize("is_dry_run", [True, False])
def test_the_lines_of_one_failed_run_give_the_model_of_clean_files(pooled, is_dry_run):
    path = write_session(create_untidy_tables(), min_count=3)
    with pytest.raises(InputError) as error:
        memory.run_session(path, pooled=pooled, is_dry_run=is_dry_run)
    run = memory.run_session(path, parse_suggested_settings(str(error.value)), pooled=pooled)
    expected = memory.run_session(write_session(create_clean_tables(), min_count=3), pooled=True).model()
    assert_same_model(copy.replace(run.model(), missing=()), expected)
    assert run.report["notes"] == []


def test_other_roles_learn_only_which_sites_have_problems():
    events = memory.run_and_collect_events(write_session(create_untidy_tables(), min_count=3), is_dry_run=True)
    for role, event in events.items():
        assert "south, east stopped the session" in event.message
        assert [
            secret for secrets in SITE_SECRETS.values() for secret in secrets if secret in event.message
        ] == SITE_SECRETS.get(role, [])


def test_no_value_of_an_identifier_or_of_an_unmatched_column_leaves_its_site(monkeypatch):
    elements = []
    encrypt = DeterministicCipher.encrypt
    monkeypatch.setattr(
        DeterministicCipher, "encrypt", lambda *arguments: elements.append(arguments[2]) or encrypt(*arguments)
    )
    table = {"x": list("uv") * 6, "class": list("pq") * 6}
    private_columns = {
        "patient": [f"Person {letter}" for letter in "ABCDEFGHIJKL"],
        "hiv": "positive",
        "class": list("pq") * 6,
    }
    memory.run_and_collect_events(write_session({"a": table | {"patient": "w"}, "b": private_columns}))
    assert set(elements) == {b"u", b"v", b"w"}


@run_modes
def test_a_frequent_category_of_one_site_gets_a_warning_there(pooled):
    tables = create_clean_tables()
    tables["east"] = tables["east"].with_columns(pl.col("race").replace("White", "Caucasian"))
    (note,) = memory.run_session(write_session(tables, min_count=3), pooled=pooled).report["notes"]
    assert parse_suggested_settings(note) == {"party.east.recode": {"race": {"Caucasian": "White"}}}


@pytest.mark.parametrize("spellings", [("White", "Caucasian"), ("White", "white person", "Whit")])
def test_only_the_later_of_equally_common_spellings_is_recoded(spellings):
    tables = {
        f"p{index}": {"race": [value, "Black"] * 5, "class": list("pq") * 5} for index, value in enumerate(spellings)
    }
    settings = parse_suggested_settings("\n\n".join(memory.run_session(write_session(tables)).report["notes"]))
    assert settings == {
        f"party.p{index}.recode": {"race": {value: "White"}} for index, value in enumerate(spellings) if index
    }


@run_modes
def test_dates_saved_as_serial_numbers_are_a_type_mismatch(pooled):
    tables = {"a": "seen,class\n43862,p\n44503,q\n", "b": "seen,class\n2020-02-01,p\n2021-11-03,q\n"}
    with pytest.raises(InputError, match=r"^a: .*holds numbers here and dates at other sites.*serial numbers"):
        memory.run_session(write_session(tables), pooled=pooled)


@run_modes
@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_one_class_overall_is_refused(pooled, partition):
    tables = {
        name: {"id": [1, 2], "x" if partition == "horizontal" else name: [1, 5], "class": "sick"} for name in "ab"
    }
    with pytest.raises(InputError, match="only one class"):
        memory.run_session(write_session(tables, partition=partition, id="id"), pooled=pooled)


@run_modes
def test_vertical_sites_get_all_their_problems_at_once(pooled):
    ids = {"id": range(12)}
    tables = {
        "a": ids | {"age": [1, 2] * 6, "sex": "m", "income": [*range(11), "many"], "class": list("pq") * 6},
        "b": ids | {"Age": [1, 2] * 6, "SEX": "m", "phone": range(5550000, 5550012)},
    }
    path = write_session(
        {name: pl.DataFrame(table, strict=False) for name, table in tables.items()}, partition="vertical"
    )
    with pytest.raises(InputError, match=r'(?s)^a: .*"many".*\nb: .*"phone".*\nb: .*"Age".*\nb: .*"SEX"'):
        memory.run_session(path, pooled=pooled)


def test_a_misspelt_rename_is_an_error():
    path = write_session(create_clean_tables())
    with pytest.raises(InputError, match=r'no column "ag", which `rename` lists. Did you mean "age"'):
        memory.run_session(path, {"party.north.rename": {"ag": "years"}})


def test_a_dry_run_sends_no_counts_and_stores_no_model():
    phases = set()
    path = write_session(create_clean_tables(), task="c45", min_count=3)
    run = memory.run_session(path, is_dry_run=True, on_progress=lambda event: phases.add(event.phase))
    assert phases == {"reading", "roll call", "schema"}
    assert [path.name for path in run.folder.iterdir()] == ["report.json"]


def get_suggested_settings(tables):
    with pytest.raises(InputError) as error:
        memory.run_session(write_session(tables), is_dry_run=True)
    return parse_suggested_settings(str(error.value))


def test_suggested_keys_name_a_column_as_the_suggested_rename_does():
    values, classes = [200 + index % 9 for index in range(40)], list("pq") * 20
    tables = {"a": {"cholesterol": values, "class": classes}, "b": {"chol": [-999, *values[1:]], "class": classes}}
    assert get_suggested_settings(tables) == {
        "missing": {"cholesterol": ["-999"]},
        "party.b.rename": {"chol": "cholesterol"},
    }


def test_columns_that_may_be_the_same_are_not_suggested_for_ignore():
    values, classes = [0.5 + index % 15 for index in range(40)], list("pq") * 20
    tables = {
        "a": {"sbp": values, "cholesterol": values, "x": "u", "class": classes},
        "b": {"class": classes, "x": "u", "seen": "2020-01-02", "tc": values, "systolic": values},
    }
    assert get_suggested_settings(tables) == {"ignore": ["seen"]}


def create_coded_tables(words, codes):
    return {
        name: {"x": values * 6, "class": list("pq") * 3 * len(values)}
        for name, values in zip("abc", [words, words, codes], strict=True)
    }


def test_zeros_and_ones_are_recoded_as_the_words_of_other_sites():
    assert get_suggested_settings(create_coded_tables(["no", "yes"], [0, 1, 9])) == {
        "missing": {"x": ["9"]},
        "party.c.recode": {"x": {"0": "no", "1": "yes"}},
    }


def test_codes_of_unknown_meaning_get_no_guess():
    with pytest.raises(InputError, match=r'It has "1", "2"\. Look up .*\}\.$'):
        memory.run_session(write_session(create_coded_tables(["Male", "Female"], [1, 2])), is_dry_run=True)
