import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from ppdm_net import InputError
from ppdm_net.data.export import escape_missing_marks, serialize_csv, to_dataframe
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_table
from ppdm_net.data.sources import delimited
from ppdm_net.data.sources.dataframe import to_polars
from tests.support import memory
from tests.support.environment import WEKA_EXAMPLES, needs_weka
from tests.support.sessions import split_dataset, write_file


def read_csv_text(text):
    return read_table(write_file("table.csv", text), ReadOptions(target="class"))


def test_none_and_namibia_are_categories():
    table = read_csv_text("allergy,country,class\nNone,NA,a\nnuts,ZA,b\nNone,NA,a\n")
    assert [column.categories for column in table.columns] == [["None", "nuts"], ["NA", "ZA"]]


def test_accounting_negatives_are_numbers():
    assert read_csv_text('x,class\n5,a\n"(1,200.5)",a\n7-,a\n').columns[0].values.tolist() == [5, -1200.5, -7]


def test_an_error_in_a_later_block_has_its_line_number(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 1000)
    with pytest.raises(InputError, match='line 6002: column "x" holds "oops"'):
        read_csv_text("x,note,class\n" + '1.5,"a\nb",k\n' * 3000 + "oops,c,k\n")


@st.composite
def frames_with_formulas(draw):
    texts = st.sampled_from(["a,b", 'say "x"', "=1+1", "@cmd", "-a", "ä;ö", "NA", "None", "x|y", None])
    rows = draw(
        st.lists(st.tuples(st.none() | st.floats(-1e100, 1e100), texts, st.sampled_from(["yes", "+no"])), min_size=1)
    )
    return pl.DataFrame(
        [(1.5, "w", "yes"), *rows], {"x": pl.Float64, "=y": pl.String, "class": pl.String}, orient="row"
    )


@given(frames_with_formulas())
def test_no_exported_text_is_a_formula(frame):
    rows = csv.reader(io.StringIO(serialize_csv(frame)))
    assert [cell for row in rows for cell in row[1:] if cell.startswith(("=", "+", "-", "@"))] == []


@given(frames_with_formulas(), st.sampled_from(",;\t"))
def test_an_exported_frame_round_trips_with_any_delimiter(frame, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(csv.reader(io.StringIO(serialize_csv(escape_missing_marks(frame)))))
    assert to_dataframe(read_csv_text(text.getvalue())).rows() == frame.rows()


@pytest.mark.parametrize("category_count", [0, 2, 255, 256, 300])
def test_a_categorical_frame_column_is_read_as_its_text(category_count):
    categories = [f"word {index}" for index in range(category_count)]
    cells = [None, *reversed(categories), None]
    dtypes = (pl.Enum(categories), pl.Enum(["unused", *categories]), pl.Categorical)
    frames = [pl.DataFrame({"a": pl.Series(cells, dtype=dtype)}) for dtype in dtypes]
    for frame in [*frames, to_polars(pd.DataFrame({"a": pd.Categorical(cells, ["unused", *categories])}))]:
        column = read_table(frame, ReadOptions(is_for_prediction=True)).get_column("a")
        assert (column.to_strings().to_list(), column.categories) == (cells, sorted(categories))


@needs_weka
@pytest.mark.parametrize("path", sorted(WEKA_EXAMPLES.glob("[!R]*.arff")), ids=lambda path: path.name)
def test_each_weka_example_has_the_shape_that_its_text_declares(path):
    header, _, body = re.sub(r"(?m)^\s*%.*", "", path.read_text("utf-8").lower()).partition("@data")
    table = read_table(path, ReadOptions(is_for_prediction=True))
    expected_shape = (len([line for line in body.splitlines() if line.strip()]), header.count("@attribute"))
    assert (table.row_count, len(table.columns)) == expected_shape


@needs_weka
@pytest.mark.parametrize(
    ("pattern", "message"), [("cpu.arff*", "must .* classes"), ("ReutersCorn-test*", "over 1000 characters")]
)
def test_an_unsuitable_weka_example_names_the_cause(pattern, message):
    with pytest.raises(InputError, match=message):
        memory.run_session(split_dataset(next(WEKA_EXAMPLES.glob(pattern))))


@pytest.mark.parametrize(
    ("row_count", "column_count", "cardinality"), [(70_000, 2, 3), (70_000, 2, 9000), (300, 900, 300)]
)
def test_long_and_wide_text_keeps_every_cell(row_count, column_count, cardinality):
    words = pl.Series([None, *(f"word {code}" for code in range(cardinality))])
    codes = np.random.default_rng(1).integers(0, cardinality + 1, (column_count, row_count))
    frame = pl.DataFrame({f"c{index}": words.gather(column) for index, column in enumerate(codes)})
    frame = frame.filter(pl.col("c0").is_not_null())
    frame.write_parquet("rows.parquet")
    for source in (write_file("rows.csv", frame), Path("rows.parquet"), frame):
        assert_frame_equal(to_dataframe(read_table(source, ReadOptions())), frame)
