"""Databases, directories and globs give what the same rows give as CSV files."""

import datetime
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppdm_net
from ppdm_net.config.cohort import parse_cohort
from ppdm_net.config.locations import get_absolute_location, resolve_location
from ppdm_net.config.schema import FileFormat
from ppdm_net.data.export import serialize_csv, to_dataframe
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_header, read_table
from ppdm_net.data.sources import database
from ppdm_net.data.sources.parts import BATCH_SIZE_VARIABLE
from ppdm_net.data.sources.registry import read_raw_table
from ppdm_net.errors import InputError
from ppdm_net.tasks.registry import get_task_types
from tests.support import memory
from tests.support.postgresql import PASSWORD, needs_postgresql, start_postgresql
from tests.support.processes import run_cli
from tests.support.sessions import assert_same_model, write_file, write_session
from tests.support.studies import generate_patients

TABLE_NAME = 'my "rows"; --'
QUOTED_TABLE_NAME = '"my ""rows""; --"'
DEFINITIONS = 'age integer, sex text, weight numeric(5, 1), class text, "is ""new""" boolean, seen date, ward text'
POSTGRES = pytest.param("postgres", marks=[needs_postgresql, pytest.mark.slow])


def generate_rows(seed):
    index = pl.int_range(pl.len())
    return generate_patients(240, seed).with_columns(
        pl.col("weight").cast(pl.String).cast(pl.Decimal(5, 1)),
        pl.when(index % 11 != 0).then("age"),
        pl.when(index % 13 != 0).then(index % 3 == 0).alias('is "new"'),
        seen=pl.lit(datetime.date(2020, 1, 1)) + pl.duration(days=index * 7 % 50),
        ward=pl.when(index % 17 != 0).then(pl.format("w/{}", index % 2)),
    )


@pytest.fixture(scope="module")
def postgresql_url():
    with start_postgresql() as url:
        yield url


@pytest.fixture
def write_source(request, monkeypatch):
    """Return a function that stores a frame, and gives the party's keys."""
    monkeypatch.setenv("PGPASSWORD", PASSWORD)

    def write_database(kind, frame):
        url = request.getfixturevalue("postgresql_url") if kind == "postgres" else f"{kind}:///rows.{kind}"
        rows = frame.rows()
        if kind == "postgres":
            connection = psycopg.connect(url)
        elif kind == "sqlite":
            connection = sqlite3.connect("rows.sqlite")
            rows = [
                [str(cell) if isinstance(cell, bool | Decimal | datetime.date) else cell for cell in row]
                for row in rows
            ]
            rows = [[cell.lower() if cell in ("True", "False") else cell for cell in row] for row in rows]
        else:
            connection = duckdb.connect("rows.duckdb")
        with closing(connection):
            connection.execute(f"DROP TABLE IF EXISTS {QUOTED_TABLE_NAME}")
            connection.execute(f"CREATE TABLE {QUOTED_TABLE_NAME} ({DEFINITIONS})")
            placeholders = ", ".join(["%s" if kind == "postgres" else "?"] * frame.width)
            connection.cursor().executemany(f"INSERT INTO {QUOTED_TABLE_NAME} VALUES ({placeholders})", rows)
            connection.commit()
        return {"data": url, "table": TABLE_NAME}

    def write_rows(kind, frame):
        if kind == "hive":
            frame.to_pandas().to_parquet("lake", partition_cols=["ward"])
            write_file("lake/_SUCCESS", "done")
            write_file("lake/_temporary/part.parquet", "unfinished")
            return {"data": "lake"}
        if kind == "glob":
            for index, part in enumerate(frame.iter_slices(100)):
                write_file(f"parts/{index}.csv", part[:, ::-1] if index else part)
            return {"data": "parts/*.csv"}
        return write_database(kind, frame)

    return write_rows


def read_source(keys, **options):
    read_options = ReadOptions(target="class", file_format=FileFormat(table=keys.get("table")), **options)
    return read_table(resolve_location(Path(), keys["data"]), read_options)


def get_sorted_cells(table):
    frame = to_dataframe(table)
    return frame.select(sorted(frame.columns)).sort(pl.all()).rows()


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "hive", "glob", POSTGRES])
def test_types_and_cells_equal_those_of_a_csv_file(kind, write_source, monkeypatch):
    monkeypatch.setattr(database, "BATCH_ROW_COUNT", 1 if kind == "sqlite" else 50)
    monkeypatch.setenv(BATCH_SIZE_VARIABLE, "0.002")
    frame = generate_rows(0)
    keys = write_source(kind, frame)
    actual, expected = read_source(keys), read_source({"data": str(write_file("rows.csv", frame))})
    assert {column.name: column.column_type for column in actual.columns} == {
        column.name: column.column_type for column in expected.columns
    }
    assert get_sorted_cells(actual) == get_sorted_cells(expected)
    header = read_header(resolve_location(Path(), keys["data"]), ReadOptions(file_format=FileFormat(table=TABLE_NAME)))
    assert sorted(header) == sorted(frame.columns)


@pytest.mark.parametrize("task", get_task_types())
@pytest.mark.parametrize("kind", ["duckdb", POSTGRES])
@pytest.mark.slow
def test_three_kinds_of_source_give_the_model_of_csv_files(kind, task, write_source):
    frames = {name: generate_rows(seed) for seed, name in enumerate([kind, "hive", "glob"])}
    path = write_session(frames, task=task, where="""NOT "is ""new\"\"" = true AND ward IS NOT NULL""", min_count=3)
    keys = {
        f"party.{name}.{key}": get_absolute_location(value) if key == "data" else value
        for name, frame in frames.items()
        for key, value in write_source(name, frame).items()
    }
    assert_same_model(memory.run_session(path, keys).model(), memory.run_session(path).model())


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.sampled_from(["1", "2.5", "", "low", "NA"]), min_size=1, max_size=4), min_size=1, max_size=4)
)
def test_the_division_into_files_does_not_affect_a_column(tmp_path_factory, parts):
    directory = tmp_path_factory.mktemp("parts")

    def write_cells(name, cells):
        return write_file(directory / name, "x,class\n" + "".join(f"{cell},a\n" for cell in cells))

    def read_cells(path):
        try:
            return get_sorted_cells(read_source({"data": str(path)}))
        except InputError:
            return None

    for index, cells in enumerate(parts):
        write_cells(f"parts/{index}.csv", cells)
    assert read_cells(directory / "parts") == read_cells(write_cells("all.csv", [*cells for cells in parts]))


@pytest.mark.slow
def test_the_commands_take_a_url_and_a_directory(write_source):
    frame = generate_rows(0)
    keys = write_source("sqlite", frame)
    run_cli(
        "split",
        keys["data"],
        "--table",
        TABLE_NAME,
        "--target",
        "class",
        "--task",
        "naive-bayes",
        "--partition",
        "horizontal",
        "--parties",
        "3",
        "--out",
        "split",
    )
    model = ppdm_net.run(
        "split/session.toml", data={"party-1": keys["data"]}, settings={"party.party-1.table": TABLE_NAME}, out="out"
    )
    assert model.report["rows"] == 400
    expected = serialize_csv(ppdm_net.predict(model, frame))
    run_cli("predict", "out", keys["data"], "--table", TABLE_NAME, "--out", "first.csv")
    run_cli("predict", "out", write_source("glob", frame)["data"], "--out", "second.csv")
    assert Path("first.csv").read_text() == Path("second.csv").read_text() == expected


@pytest.mark.parametrize("kind", ["duckdb", POSTGRES])
@pytest.mark.parametrize(
    ("where", "is_pushed_down"),
    [
        ("age >= 40 AND weight < 75.3 AND sex <> 'X'", True),
        ("seen BETWEEN '2020-01-08' AND '2020-02-01' AND (age IN (30, 41, 52) OR weight > 70)", True),
        ("age > 60 OR ward = 'W/1'", False),
        ("NOT age > 60 AND ward IS NULL", False),
    ],
)
def test_a_pushed_down_condition_gives_the_cohort_and_exclusion_counts_of_a_file(
    kind, where, is_pushed_down, write_source
):
    frame = generate_rows(0)
    keys = write_source(kind, frame)
    actual, expected = (
        read_source(source, cohort=parse_cohort(where))
        for source in (keys, {"data": str(write_file("rows.csv", frame))})
    )
    assert get_sorted_cells(actual) == get_sorted_cells(expected)
    assert actual.cohort_exclusion_counts == expected.cohort_exclusion_counts
    options = ReadOptions(target="class", cohort=parse_cohort(where), file_format=FileFormat(table=TABLE_NAME))
    cells = read_raw_table(resolve_location(Path(), keys["data"]), options).columns['is "new"']
    assert (cells.count_rows()[cells.distinct_strings.index("")] > frame['is "new"'].null_count()) == is_pushed_down


def test_a_vertical_party_reads_a_directory():
    frame = generate_patients().with_row_index("id")
    path = write_session(
        {"a": frame.select("id", "age", "class"), "b": frame.select("id", "sex")},
        partition="vertical",
        id="id",
        task="c45",
        reveal=True,
    )
    frame.select("id", "sex").write_parquet("lake", partition_by="sex")
    actual = memory.run_session(path, {"party.b.data": str(Path("lake").absolute())})
    assert_same_model(actual.model(), memory.run_session(path).model())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": "x"}, "no Parquet or CSV file"),
        ({"a.csv": "x,class\n1,a\n", "b.csv": "y,class\n1,a\n"}, r'a\.csv has the column "x", which .*b\.csv lacks'),
        ({"a.csv": "x,class\n1,a\n", "b.parquet": "x"}, "both Parquet and other files"),
        ({"a.parquet": "x"}, "Cannot read"),
        ({"a.parquet": "x", "_delta_log/0.json": "{}"}, "include deleted rows"),
        (
            {"a.csv": "x,class\n1,a\n2,a\n3,a\n", "b.csv": "x,class\n4,a\nfive,a\n"},
            r'b\.csv, line 3: column "x" holds "five"',
        ),
    ],
)
def test_a_directory_that_is_no_table_gets_an_error_that_names_the_cause(files, message):
    for name, text in files.items():
        write_file(f"lake/{name}", text)
    with pytest.raises(InputError, match=message):
        read_source({"data": "lake"})


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", POSTGRES])
def test_a_missing_table_is_named_only_at_its_site(kind, write_source):
    keys = write_source(kind, generate_rows(0))
    with pytest.raises(InputError, match=r"Cannot read absent in .*(not exist|no such table)") as error:
        read_source(keys | {"table": "absent"})
    assert "absent" not in error.value.redacted_message
    with pytest.raises(InputError, match="needs the key `table`"):
        read_source({"data": keys["data"]})


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_a_missing_database_is_not_created(kind):
    with pytest.raises(InputError, match="Cannot read"):
        read_source({"data": f"{kind}:///absent", "table": "rows"})
    assert not Path("absent").exists()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:SECRET@localhost/db",
        "postgres://localhost/db?password=SECRET",
        "mysql://me:SECRET@localhost",
        "sc://localhost/;token=SECRET",
    ],
)
def test_a_url_with_a_password_is_refused_and_not_printed(url):
    path = write_session({"a": generate_patients(), "b": generate_patients()})
    output = run_cli("run", path, "--set", f"party.a.data={url}", status=2)
    assert "URL must" in output and "SECRET" not in output


@needs_postgresql
@pytest.mark.slow
class TestPostgresql:
    @pytest.fixture
    def create_view(self, postgresql_url, write_source):
        keys = write_source("postgres", generate_rows(0))
        with psycopg.connect(postgresql_url, autocommit=True) as connection:

            def create_view(query):
                connection.execute(f"CREATE VIEW test_view AS {query}")
                return keys | {"table": "public.test_view"}

            yield create_view
            connection.execute("DROP VIEW IF EXISTS test_view")

    def test_a_wrong_password_is_not_printed(self, postgresql_url, monkeypatch):
        monkeypatch.setenv("PGPASSWORD", "SECRET")
        with pytest.raises(InputError, match="password authentication failed") as error:
            read_source({"data": postgresql_url, "table": "rows"})
        assert "SECRET" not in str(error.value)

    def test_a_connection_that_is_lost_during_the_read_is_an_error(self, create_view):
        keys = create_view(
            "SELECT repeat('x', 99) AS class, CASE WHEN n = 400000 THEN pg_terminate_backend(pg_backend_pid()) END "
            "AS x FROM generate_series(1, 800000) AS n"
        )
        with pytest.raises(InputError, match="Cannot read"):
            read_source(keys)

    def test_an_ignored_column_is_not_requested_and_other_types_become_text(self, create_view):
        keys = create_view(f"SELECT class, md5(sex)::uuid AS key, 1 / (age - age) AS failing FROM {QUOTED_TABLE_NAME}")
        (column,) = read_source(keys, ignore=frozenset(["failing"])).columns
        assert [len(category) for category in column.categories] == [36, 36]

    def test_the_connection_cannot_write(self, create_view, postgresql_url):
        with psycopg.connect(postgresql_url, autocommit=True) as connection:
            connection.execute("CREATE SEQUENCE numbers")
        with pytest.raises(InputError, match="read-only transaction"):
            read_source(create_view("SELECT nextval('numbers') AS class"))

    def test_a_read_may_take_longer_than_the_timeout(self, create_view):
        keys = create_view(f"SELECT {QUOTED_TABLE_NAME}.* FROM {QUOTED_TABLE_NAME}, pg_sleep(5)")
        path = write_session({name: generate_rows(0) for name in "abc"}, timeout=2)
        run = ppdm_net.run(path, settings={f"party.a.{key}": value for key, value in keys.items()})
        assert run.report["rows"] == 720


def test_excluded_rows_still_decide_the_type_of_a_text_column():
    with duckdb.connect("rows.duckdb") as connection:
        connection.execute(
            "CREATE TABLE rows AS SELECT n % 2 AS class, n % 4 AS age, "
            "if(n % 4 > 1, '25', 'V') || n % 3 AS code FROM range(99) AS t(n)"
        )
    table = read_source({"data": "duckdb:///rows.duckdb", "table": "rows"}, cohort=parse_cohort("age > 1"))
    assert table.get_column("code").categories == ["250", "251", "252"]
