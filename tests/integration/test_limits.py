"""Input past a stated limit is refused by processes that may allocate only 1.5 GB each."""

import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.support.processes import PPDM
from tests.support.sessions import write_session

pytestmark = pytest.mark.slow


def generate_words(row_count, word_count):
    return pl.select(pl.format("w{}", pl.int_range(row_count) % word_count)).to_series()


def generate_table(row_count, class_count=2, **word_counts):
    columns = {name: generate_words(row_count, count) for name, count in word_counts.items()}
    return pl.DataFrame({**columns, "class": generate_words(row_count, class_count)})


def run_with_memory_limit(path, *settings):
    command = ["prlimit", "--data=1500000000", *PPDM, "run", path, *(f"--set={setting}" for setting in settings)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2, result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("create_table", "keys", "message"),
    [
        (lambda: generate_table(50, **{f"c{index}": 2 for index in range(20_001)}), {}, "the limit is 20,000"),
        (lambda: generate_table(400_000, x=100_001), {}, "the limit is 100,000"),
        (lambda: generate_table(9009, 1001, x=2), {}, "at most 1,000"),
        (lambda: generate_table(9).with_columns(x=pl.lit("x" * 10**6)), {}, "over 1000 characters"),
        (lambda: generate_table(300_000, 1000, x=60_000), {"categorical": ["x"]}, "the limit is 50,000,000"),
        (lambda: generate_table(300_000, x=50_000), {"task": "logistic-regression"}, "the limit is 500"),
    ],
    ids=["columns", "categories", "classes", "category-length", "cells", "terms"],
)
def test_a_table_past_a_limit_is_refused(create_table, keys, message):
    path = write_session(dict.fromkeys("ab", create_table()), min_count=3, **keys)
    assert message in run_with_memory_limit(path)


def test_a_large_column_of_names_is_refused():
    for index in range(12):
        names = pl.format(f"person {index} {{}}", pl.int_range(10**6))
        generate_table(10**6).with_columns(name=names).write_parquet(f"lake/{index}.parquet", mkdir=True)
    path = write_session(dict.fromkeys("ab", generate_table(9, name=2)))
    assert "the limit is 100,000" in run_with_memory_limit(path, f"party.a.data={Path('lake').absolute()}")


def test_too_many_rows_are_refused_from_the_metadata():
    table = pa.table({"class": np.zeros(1 << 25, np.bool)})
    with pyarrow.parquet.ParquetWriter("rows.parquet", table.schema, compression="zstd") as writer:
        for _ in range(65):
            writer.write_table(table, len(table))
    path = write_session(dict.fromkeys("ab", generate_table(9)))
    assert "has at least 2,181,038,080 rows" in run_with_memory_limit(
        path, f"party.a.data={Path('rows.parquet').absolute()}"
    )
