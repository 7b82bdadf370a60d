"""SPSS, Stata and SAS files, as pandas and pyreadstat write them."""

import datetime
import sys
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest

from ppdm_net.data.export import to_dataframe
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_table
from ppdm_net.errors import InputError
from tests.support.sessions import write_file

FRAME = pd.DataFrame(
    {"sex": [1.0, 2.0, 9.0, 1.0], "age": [30.0, 999.0, 50.5, 60.0], "town": ["Oslo", "", "Bern", "Oslo"]}
)
LABELS = {"sex": {1: "Male", 2: "Female", 9: "Refused"}, "age": {999: "Not asked"}}
EXPECTED = {
    "sex": ["Male", "Female", None, "Male"],
    "age": [30, None, 50.5, 60],
    "town": ["Oslo", None, "Bern", "Oslo"],
}


def read_columns(file_name, **options):
    return to_dataframe(read_table(Path(file_name), ReadOptions(**options))).to_dict(as_series=False)


@pytest.mark.parametrize("file_name", ["a.sav", "a.zsav"])
def test_spss_labels_and_declared_missing_values_are_applied(file_name):
    pyreadstat.write_sav(
        FRAME, file_name, variable_value_labels=LABELS, missing_ranges={"sex": [9]}, compress=file_name == "a.zsav"
    )
    assert read_columns(file_name) == EXPECTED


def test_a_labelled_column_under_numeric_keeps_its_codes():
    pyreadstat.write_sav(FRAME, "a.sav", variable_value_labels=LABELS)
    assert read_columns("a.sav", numeric=frozenset(["sex"]))["sex"] == [1, 2, None, 1]


def test_a_missing_value_code_applies_before_its_label():
    pyreadstat.write_sav(FRAME, "a.sav", variable_value_labels=LABELS)
    assert read_columns("a.sav", missing=({"sex": ("9",)},)) == EXPECTED


def test_stata_labels_and_dates_are_applied():
    frame = pd.DataFrame(EXPECTED).astype({"sex": "category"}).assign(seen=pd.Timestamp("2020-02-01"))
    frame.to_stata("a.dta", write_index=False, convert_dates={"seen": "td"})
    assert read_columns("a.dta") == EXPECTED | {"seen": [datetime.date(2020, 2, 1)] * 4}


def test_stata_extended_missing_values_are_missing():
    pyreadstat.write_dta(
        pd.DataFrame({"x": [1.0, "a", 3.0], "y": [1.0, 2.0, 3.0]}), "a.dta", missing_user_values={"x": ["a"]}
    )
    assert read_columns("a.dta")["x"] == [1, None, 3]


@pytest.mark.parametrize(
    ("file_name", "write_frame"), [("a.xpt", pyreadstat.write_xport), ("a.sas7bdat", pyreadstat.write_sas7bdat)]
)
def test_a_sas_file_is_read(file_name, write_frame):
    write_frame(pd.DataFrame(EXPECTED), file_name)
    assert read_columns(file_name) == EXPECTED


def test_a_damaged_file_gets_an_error():
    with pytest.raises(InputError, match=r"Cannot read a\.sav"):
        read_columns(write_file("a.sav", "x,y\n"))


def test_a_missing_library_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match="python -m pip install 'pyreadstat>="):
        read_columns(write_file("a.dta", "x"))
