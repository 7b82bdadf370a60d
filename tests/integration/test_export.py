"""Exported SQL and the scikit-learn estimator give the classes of `predict`."""

import datetime
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlglot
lazy import duckdb
lazy import psycopg
lazy from sklearn import metrics, model_selection, pipeline, preprocessing

import ppdm_net
from ppdm_net.errors import InputError
from ppdm_net.tasks.sql import export_sql
from tests.support import memory
from tests.support.postgresql import PASSWORD, needs_postgresql, start_postgresql
from tests.support.processes import run_cli
from tests.support.sessions import write_session
from tests.support.studies import generate_patients, write_study

TABLE_NAME = 'new "rows"; --'
QUOTED_TABLE_NAME = '"new ""rows""; --"'
SQL_TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Int64: "INTEGER",
    pl.String: "TEXT",
    pl.Date: "DATE",
    pl.Boolean: "BOOLEAN",
}
MODELS = [
    (task, class_count, min_count)
    for task in ("naive-bayes", "c45", "apriori", "logistic-regression")
    for class_count, min_count in ((2, 3), (3, 1))
    if (task, class_count) != ("logistic-regression", 3)
]


def generate_rows(seed, class_count, extra_categories=()):
    generator = np.random.default_rng(seed)
    row_count = 400
    categories = ["it's", 'say "a"', "back\\slash", "Ärzte", "New  York 50%", "'); DROP TABLE t; --", *extra_categories]
    codes = generator.choice(
        len(categories), row_count, p=np.arange(len(categories), 0, -1) ** 2 / sum(np.arange(len(categories) + 1) ** 2)
    )
    numbers, grades, days = (
        generator.normal(size=row_count).round(2),
        generator.integers(1, 4, row_count),
        generator.integers(0, 900, row_count),
    )
    scores = numbers + 2 * (codes % 2) + grades / 2 + days / 400 + generator.normal(size=row_count)
    table = pl.DataFrame(
        {
            'pat\'s "x"': numbers,
            "Kind; --": [categories[code] for code in codes],
            "grade": grades,
            "smoker": scores + generator.normal(size=row_count) > 3,
            "seen": [datetime.date(2020, 1, 1) + datetime.timedelta(int(count)) for count in days],
            "income": np.where(
                generator.random(row_count) < 0.1, -99, (scores * 9 + generator.normal(0, 30, row_count)).round()
            ),
        }
    )
    table = table.with_columns(column.set(pl.Series(generator.random(row_count) < 0.12), None) for column in table)
    labels = scores.argsort().argsort() * class_count // row_count
    return table.with_columns(pl.Series("class", ["can't", 'a "b"', "c\\"]).gather(labels))


def train_model(task, class_count, min_count):
    keys = {
        "categorical": ["grade"],
        "missing": {"income": ["-99"]},
        "options__support": 0.03,
        "options__confidence": 0.6,
    }
    path = write_study(generate_rows(1, class_count), task=task, min_count=min_count, **keys)
    return memory.run_session(path, pooled=True).model()


@pytest.fixture(scope="module")
def postgresql_url():
    with start_postgresql() as url:
        yield url


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgres", marks=[needs_postgresql, pytest.mark.slow])])
def database(request):
    if request.param == "postgres":
        connection = psycopg.connect(request.getfixturevalue("postgresql_url"), password=PASSWORD)
    else:
        connection = sqlite3.connect(":memory:") if request.param == "sqlite" else duckdb.connect()
    with closing(connection):
        yield request.param, connection


@pytest.mark.parametrize(("task", "class_count", "min_count"), MODELS)
def test_sql_gives_the_classes_of_predict(database, task, class_count, min_count):
    dialect, connection = database
    model = train_model(task, class_count, min_count)
    rows = (
        generate_rows(2, class_count, ["unseen", " IT'S ", "?"]).drop("class").with_row_index("row").cast({"row": int})
    )
    definitions = ", ".join(
        f'"{name.replace('"', '""')}" {SQL_TYPES[type(dtype)]}' for name, dtype in rows.schema.items()
    )
    connection.execute(f"CREATE TABLE {QUOTED_TABLE_NAME} ({definitions})")
    values = sqlglot.exp.values([tuple(row) for row in rows.cast({"seen": pl.String}).rows()]).sql("sqlite").strip("()")
    connection.execute(f"INSERT INTO {QUOTED_TABLE_NAME} {values}{')' * (values[-1] != ')')}")
    result = sorted(connection.execute(export_sql(model, dialect, TABLE_NAME)).fetchall())
    expected = ppdm_net.predict(model, rows)["prediction"]
    assert (len(result[0]), expected.n_unique()) == (rows.width + 1, class_count)
    assert [row[-1] for row in result] == expected.to_list()


def test_the_command_prints_a_query_for_a_qualified_table():
    run = memory.run_session(write_study(generate_patients(), task="logistic-regression"))
    query = sqlglot.parse_one(run_cli("export", run.folder, "--sql", "spark", "--table", "lake.patients"), "spark")
    assert (query.find(sqlglot.exp.Table).db, query.named_selects) == ("lake", ["*", "prediction"])
    assert 'Did you mean "postgres"?' in run_cli("export", run.folder, "--sql", "postgre", "--table", "t", status=2)


def test_a_shard_is_not_exported():
    table = generate_patients().with_row_index("id")
    model = memory.run_session(
        write_session({"a": table.drop("sex"), "b": table.select("id", "sex")}, partition="vertical")
    ).model()
    for export_model in (ppdm_net.to_sklearn, lambda model: export_sql(model, "sqlite", "t")):
        with pytest.raises(InputError, match="shard of a vertical model"):
            export_model(model)


@pytest.mark.parametrize("task", ["naive-bayes", "c45", "apriori", "logistic-regression"])
@pytest.mark.parametrize("labels", [("ill", "well"), (10, 2), (True, False)])
def test_the_estimator_works_in_metrics_and_pipelines(task, labels):
    rows = generate_patients().to_pandas()
    rows["class"] = rows["class"].map(dict(zip(["ill", "well"], labels, strict=True)))
    model = memory.run_session(write_study(rows, task=task, options__confidence=0.6), pooled=True).model()
    outcomes, estimator = rows.pop("class"), ppdm_net.to_sklearn(model)
    expected = (ppdm_net.predict(model, rows)["prediction"].str.lower() == outcomes.astype(str).str.lower()).mean()
    assert (
        estimator.score(rows, outcomes)
        == estimator.score(rows[estimator.feature_names_in_].to_numpy(), outcomes)
        == expected
    )
    assert metrics.get_scorer("roc_auc")(estimator, rows, outcomes) > 0.6
    steps = pipeline.make_pipeline(preprocessing.FunctionTransformer(pd.DataFrame.copy), estimator)
    assert model_selection.cross_val_score(steps, rows, outcomes, cv=model_selection.KFold(3)).mean() == pytest.approx(
        expected
    )
