"""A file as people save it gives the result of the clean file, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import unicodedata
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

import ppdm_net
from ppdm_net import InputError
from tests.support import memory
from tests.support.sessions import assert_same_model, format_arff, write_session

HEADER = ["id", "weight", "income", "town", "seen", "class"]
TOWNS = ["Zürich", "São Paulo", "Oslo"]
ROWS = [
    [
        f"p{index}",
        50.25 + index,
        None if index == 3 else 1200 + 431 * index,
        TOWNS[index % 3],
        datetime.date(2020, 1 + index % 12, 13 + index % 15),
        ["no", "yes"][index % 2],
    ]
    for index in range(24)
]
CLEAN = pl.DataFrame(ROWS, HEADER, orient="row")


def format_csv(
    delimiter=",", header=HEADER, line_end="\n", quoting=csv.QUOTE_MINIMAL, order=range(6), na_text="", **formatters
):
    """`formatters` has a function for each column that is written differently."""
    rows = [
        [na_text if cell is None else formatters.get(name, str)(cell) for name, cell in zip(HEADER, row, strict=True)]
        for row in ROWS
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    writer.writerows([row[index] for index in order] for row in [header, *rows])
    return text.getvalue()


def format_german_number(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def create_workbook():
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        CLEAN.write_excel(workbook, sheet, position="B3")
        sheet.write("B1", "Patients of 2020")
        sheet.write_row("B28", ["Total", CLEAN["weight"].sum(), CLEAN["income"].sum()])
    return buffer.getvalue()


def serialize_frame(write_frame):
    write_frame(buffer := io.BytesIO())
    return buffer.getvalue()


CSV = format_csv()
CONTENTS_BY_FILE_NAME = {
    "decimal commas.csv": format_csv(";", weight=format_german_number, income=format_german_number),
    "tabs.csv": format_csv("\t"),
    "pipes.csv": format_csv("|"),
    "CRLF and BOM.csv": "\ufeff" + format_csv(line_end="\r\n"),
    "CR.csv": format_csv(line_end="\r"),
    "quoted.csv": format_csv(quoting=csv.QUOTE_ALL),
    "padded.csv": CSV.replace(",", " , "),
    "thousands.csv": format_csv(income="{:,}".format),
    "integral floats.csv": format_csv(income="{:.1f}".format),
    "title.csv": "Export of 2024\n\n" + CSV,
    "padded title.csv": "Patients,,,,,\n,,,,,\n" + CSV,
    "empty rows.csv": CSV.replace("\np5", "\n\n,,,,,\np5") + "\n\n",
    "totals.csv": CSV + f"Total,{CLEAN['weight'].sum()},{CLEAN['income'].sum()},,,\n",
    "trailing delimiters.csv": CSV.replace("\n", ",\n"),
    "header spelling.csv": format_csv(header=["ID", " Weight", "INCOME ", "Town", "Seen", "Class"]),
    "column order.csv": format_csv(order=[5, 3, 1, 0, 4, 2]),
    "decomposed accents.csv": unicodedata.normalize("NFD", CSV),
    "German dates.csv": format_csv(seen="{:%d.%m.%Y}".format),
    "US dates.csv": format_csv(seen="{0.month}/{0.day}/{0.year}".format),
    "month names.csv": format_csv(seen="{:%d %b %Y}".format),
    **{f"missing {index}.csv": format_csv(na_text=text) for index, text in enumerate(["?", "NA", "N/A", "null", "-"])},
    "UTF-16.txt": format_csv("\t").encode("utf-16"),
    "compressed.csv.gz": gzip.compress(CSV.encode()),
    "plain.xlsx": serialize_frame(CLEAN.write_excel),
    "title and totals.xlsx": create_workbook(),
    "plain.parquet": serialize_frame(CLEAN.write_parquet),
    "comments.arff": format_arff(CLEAN).replace("REAL", "REAL % comment"),
}


def write_variant(file_name, content):
    Path(file_name).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(Path(file_name).absolute())


@pytest.fixture(params=CONTENTS_BY_FILE_NAME)
def variant_path(request):
    return write_variant(request.param, CONTENTS_BY_FILE_NAME[request.param])


def test_a_variant_gives_the_clean_model_and_predictions(variant_path):
    path = write_session({"a": CLEAN, "b": CLEAN}, id="id")
    expected = memory.run_session(path, pooled=True).model()
    assert_same_model(memory.run_session(path, {"party.b.data": variant_path}).model(), expected)
    assert ppdm_net.predict(expected, variant_path).rows() == ppdm_net.predict(expected, CLEAN).rows()


def test_a_variant_joins_like_the_clean_file(variant_path):
    other_columns = CLEAN.select("id", "class", shoe=pl.int_range(24) % 5).reverse()
    path = write_session({"a": other_columns, "b": CLEAN}, partition="vertical", reveal=True, options__noise=0)
    runs = (memory.run_session(path, {"party.b.data": variant_path}), memory.run_session(path, pooled=True))
    actual, expected = (
        ppdm_net.predict(run.model(), CLEAN.join(other_columns.drop("class"), on="id", maintain_order="left"))
        for run in runs
    )
    assert_frame_equal(actual, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("53.25", "heavy"), r'line 5: column "weight" holds "heavy", but its other 23 values are'),
        (CSV.replace("Oslo", "OSLO", 1), r'both "OSLO" and "Oslo".*`ignore_case`.*`case_sensitive`'),
        (
            format_csv(seen=lambda day: f"{day.month}/{day.day % 12 + 1}/2020"),
            "either the day or the month.*`date_format`",
        ),
        (format_csv(";", weight=round, income="{:,}".format), 'line 2: column "income" holds "1,200".*`decimal`'),
        (format_csv(weight="{} kg".format), "a number with a unit"),
        (CSV.replace("Oslo", "Oslo,Norway", 1), "line 4: this row has 7 cells"),
        (CSV.replace(",Oslo", "", 1), "line 4: this row has 5 cells"),
        (CSV.replace("income", "Weight"), "count as one name"),
        (CSV + CSV, "line 26"),
        (CSV.replace("class", "klass"), 'no column "class".*Did you mean "klass"'),
        ("", "is empty"),
        (",".join(HEADER), "no rows"),
    ],
    ids=lambda value: value[:30],
)
def test_an_ambiguous_or_malformed_file_names_the_cause(text, message):
    with pytest.raises(InputError, match=f"(?s)^b: .*b.csv.*{message}"):
        memory.run_session(write_session({"a": CLEAN, "b": text}, id="id"))


def test_a_legacy_encoding_needs_its_key():
    path = write_session({"a": CLEAN, "b": CLEAN}, id="id")
    settings = {"party.b.data": write_variant("legacy.csv", CSV.encode("cp1252"))}
    with pytest.raises(InputError, match="`encoding` key"):
        memory.run_session(path, settings)
    assert_same_model(
        memory.run_session(path, settings | {"party.b.encoding": "cp1252"}).model(), memory.run_session(path).model()
    )


@pytest.mark.parametrize(
    ("key", "expected"), [("ignore_case", sorted(TOWNS)), ("case_sensitive", [*sorted(TOWNS), "oslo"])]
)
def test_a_key_resolves_mixed_letter_case(key, expected):
    path = write_session({"a": CLEAN, "b": CSV.replace("Oslo", "oslo", 1)}, id="id", **{key: ["town"]})
    assert memory.run_session(path).model().columns[2].categories == expected


def test_parties_agree_in_any_letter_case():
    upper_case = CLEAN.with_columns(pl.col("town", "class").str.to_uppercase())
    model = memory.run_session(write_session({"a": upper_case, "b": CLEAN}, id="id")).model()
    assert model.columns[2].counts.tolist() == [[8, 8, 8]] * 2


def test_an_empty_column_takes_the_type_of_the_other_parties():
    model = memory.run_session(write_session({"a": CLEAN.with_columns(weight=None), "b": CLEAN}, id="id")).model()
    assert (model.fields[0].column_type, model.columns[0].counts.sum()) == ("number", 24)
