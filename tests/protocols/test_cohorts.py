"""`where` selects the rows that SQL selects, and only conditions that hide individuals."""

import sqlite3

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppdm_net.config.cohort import parse_cohort
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_table
from ppdm_net.errors import InputError
from tests.support import memory
from tests.support.sessions import assert_same_model, split_dataset, write_file, write_session
from tests.support.studies import generate_patients, write_study

PATIENTS = generate_patients()
COMPARISONS = st.sampled_from(
    [
        *(f"n {operator} {value}" for operator in ("=", "<>", "<", "<=", ">", ">=") for value in (-1, 0.5, 2)),
        *("2 > n", "n BETWEEN -1 AND 0.5", "n NOT BETWEEN 0 AND 2", "n IN (2, -1)", "n IS NULL", "c IS NOT NULL"),
        *("c = 'a'", "c != 'it''s'", "c NOT IN ('a', 'b')", "c >= 'b'", "d < '2021-01-01'", "d = '2020-12-31'"),
    ]
)
PREDICATES = st.recursive(
    COMPARISONS,
    lambda inner: (
        inner.map("NOT ({})".format) | st.builds("({}) {} ({})".format, inner, st.sampled_from(["AND", "OR"]), inner)
    ),
    max_leaves=5,
)
GRID = [
    (number, category, date)
    for number in (-1, 0.5, 2, None)
    for category in ("a", "b", "it's", None)
    for date in ("2020-12-31", "2021-01-01", None)
]


@settings(max_examples=150)
@given(where=PREDICATES)
def test_a_condition_selects_the_rows_that_sqlite_selects(where):
    rows = [(index, *row) for index, row in enumerate(GRID)]
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (i, n, c, d)")
    database.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", rows)
    expected = [index for (index,) in database.execute(f"SELECT i FROM t WHERE {where}")]
    database.close()
    path = write_file("t.csv", pl.DataFrame(rows, {"i": int, "n": float, "c": str, "d": str}, orient="row"))
    table = read_table(path, ReadOptions(columns=frozenset("i"), cohort=parse_cohort(where)))
    assert [column.values.tolist() for column in table.columns] == [expected]


@pytest.mark.parametrize("task", ["naive-bayes", "c45", "apriori", "describe", "logistic-regression"])
@pytest.mark.parametrize("pooled", [False, True])
def test_a_cohort_gives_the_model_of_its_rows(task, pooled):
    is_selected = (pl.col("age") >= 40) & (pl.col("sex") == "Female")
    tables = {f"p{index}": PATIENTS[index::3] for index in range(3)}
    keys = {"task": task, "min_count": 3, "ignore": ["sex"]}
    actual = memory.run_session(write_session(tables, where="Age >= 40 AND sex = 'female'", **keys), pooled=pooled)
    expected = memory.run_session(
        write_session({name: table.filter(is_selected) for name, table in tables.items()}, **keys)
    )
    assert_same_model(actual.model(), expected.model())
    assert actual.report["rows"] == len(PATIENTS.filter(is_selected))


def test_a_cohort_does_not_filter_the_rows_to_predict():
    path = write_session(dict.fromkeys("abc", PATIENTS), {"a": PATIENTS}, where="age >= 40")
    assert memory.run_session(path).predictions()["prediction"].count() == len(PATIENTS)


def test_a_vertical_cohort_is_the_intersection_of_the_parties_rows():
    table = PATIENTS.with_row_index("id")
    path = write_session({"a": table.drop("sex"), "b": table.select("id", "sex")}, partition="vertical", min_count=3)
    conditions = {"party.a.where": "age < 60", "party.b.where": "sex = 'Male'"}
    assert memory.run_session(path, conditions).report["rows"] == len(table.filter(pl.col("age") < 60, sex="Male"))


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ("order,product,store\n1,tea,N\n1,jam,N\n2,tea,N\n3,jam,S\n", {"id": "order", "item": "product"}),
        ("tea,jam,store\n1,1,N\n1,0,N\n0,1,S\n", {"layout": "matrix", "ignore": ["store"]}),
    ],
)
def test_a_cohort_selects_baskets(content, keys):
    path = write_session(dict.fromkeys("ab", content), task="apriori", target=None, where="store = 'N'", **keys)
    model = memory.run_session(path).model()
    assert (model.row_count, model.itemsets[0].counts.tolist()) == (4, [2, 4])


def test_a_site_may_have_no_row_in_the_cohort_without_suppression():
    tables = {"a": PATIENTS, "b": PATIENTS.filter(pl.col("age") < 40)}
    run = memory.run_session(write_session(tables, task="logistic-regression", where="age >= 40"))
    assert run.report["rows"] == len(PATIENTS.filter(pl.col("age") >= 40))


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("age > 90", "fewer usable rows than `privacy.min_count`"),
        ("age >= 40 AND age < 90", "ondition (2 )?of `where` excludes too few rows"),
        ("age BETWEEN 40 AND 90", "ondition (2 )?of `where` excludes too few rows"),
    ],
)
def test_a_cohort_that_isolates_a_person_is_refused(where, message, pooled):
    table = pl.concat([PATIENTS, PATIENTS[:1].with_columns(age=pl.lit(97, pl.Int64))])
    with pytest.raises(InputError, match=message):
        memory.run_session(write_study(table, min_count=3, where=where), pooled=pooled)


def test_a_vertical_condition_that_excludes_one_row_is_refused():
    table = PATIENTS.with_row_index("id").with_columns(age=pl.when(id=0).then(97).otherwise("age"))
    path = write_session({"a": table.drop("sex"), "b": table.select("id", "sex")}, partition="vertical", min_count=3)
    with pytest.raises(InputError, match="Condition 1 of `where`"):
        memory.run_session(path, {"party.a.where": "age < 90"})


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("NOT (age = 77 AND sex = 'Male')", "only by AND"),
        ("age > 70 OR sex = 'Male'", "only by AND"),
        ("age >= ", "not a SQL condition"),
        ("age > 1; DROP TABLE t", "not a SQL condition|does not support"),
        ("age IN (SELECT 1)", "does not support"),
        ("weight / age > 2", "does not support"),
        ("sex = Female", "'single quotes'"),
        ("sex = NULL", "IS NULL"),
        ("(" * 2000 + "age > 1" + ")" * 2000, "not a SQL condition"),
        ("agee > 3", 'no column "agee", which `where` names. Did you mean "age"'),
        ("age > 'old'", "holds numbers"),
        ("sex > 3", "holds text"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_condition_gets_an_error_that_names_the_cause(where, message):
    with pytest.raises(InputError, match=message):
        memory.run_session(write_study(PATIENTS, where=where))


def test_a_misspelt_value_gets_a_warning():
    notes = memory.run_session(write_study(PATIENTS, where="sex <> 'Femal'")).report["notes"]
    assert "never has the value 'Femal' here. Did you mean \"Female\"?" in notes[0]


def test_split_keeps_a_column_that_only_the_cohort_reads():
    path = split_dataset(PATIENTS, "describe", settings={"where": "sex = 'Male'", "ignore": ["sex"]})
    model = memory.run_session(path).model()
    assert ([field.name for field in model.fields], model.row_count) == (
        ["age", "weight"],
        (PATIENTS["sex"] == "Male").sum(),
    )


def test_only_the_site_with_the_few_rows_learns_which_condition_failed():
    table = pl.concat([PATIENTS[:1].with_columns(age=pl.lit(97, pl.Int64)), PATIENTS])
    events = memory.run_and_collect_events(write_study(table, min_count=3, where="age < 99 AND age < 90"))
    assert [role for role, event in events.items() if "Condition 2" in event.message] == ["p0"]


@pytest.mark.parametrize("key", ["A0005", "A9999"])
def test_a_condition_on_an_identifier_is_refused_whether_or_not_it_matches(key):
    table = PATIENTS.with_columns(mrn=pl.Series([f"A{index:04}" for index in range(len(PATIENTS))]))
    with pytest.raises(InputError, match="whose values identify people"):
        memory.run_session(write_study(table, min_count=3, ignore=["mrn"], where=f"mrn <> '{key}'"))


@pytest.mark.parametrize("where", ["smoker = 1", "smoker <> FALSE", "ward = 1"])
def test_a_number_matches_a_boolean_and_a_code_with_leading_zeros(where):
    table = PATIENTS.with_columns(
        smoker=pl.col("age") > 50, ward=pl.when(pl.col("age") > 50).then(pl.lit("01")).otherwise(pl.lit("02"))
    )
    assert memory.run_session(write_study(table, where=where)).report["rows"] == (PATIENTS["age"] > 50).sum()


def test_the_refusal_of_an_empty_cohort_names_a_misspelt_value():
    with pytest.raises(InputError, match=r"(?s)fewer usable rows.*never has the value 'Femal'"):
        memory.run_session(write_study(PATIENTS, min_count=3, where="sex = 'Femal'"))
