"""ARFF files give the values that Weka reads."""

import datetime
import subprocess

import pytest

from ppdm_net.data.export import to_dataframe
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_table
from ppdm_net.errors import InputError
from tests.support import memory
from tests.support.environment import WEKA_JAR, needs_weka
from tests.support.sessions import EXACT_COUNTS, split_dataset, write_file

TEXT = r"""% A comment
@RELATION 'trial 1'
@attribute	count	INTEGER % tabs, and a comment
@attribute 'the answer' {'?', y, "a b", NA}
@attribute note string
@attribute seen date "dd/MM/yyyy"
@attribute swapped date yyyy-dd-MM
@attribute compact DATE 'yyyyMMdd'
@attribute time date
@data
1.9,'?','50\% off',01/02/2020,2020-01-02,20200201,2020-02-01T06:00:00 % trailing
2 ? 'it\'s' 03/11/2021 2021-03-11 20211103 ?

?, "a b", 'C:\data', ?, ?, ?, ?
4,NA,"tab\there",?,?,?,?
"""
DATES = [datetime.date(2020, 2, 1), datetime.date(2021, 11, 3), None, None]
EXPECTED = {
    "count": [1.9, 2, None, 4],
    "the answer": ["?", None, "a b", "NA"],
    "note": ["50% off", "it's", "C:data", "tab here"],
    **dict.fromkeys(["seen", "swapped", "compact"], DATES),
    "time": [datetime.datetime(2020, 2, 1, 6), None, None, None],
}
HEADER = "@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n"


def read_arff_text(text):
    return to_dataframe(read_table(write_file("table.arff", text), ReadOptions())).to_dict(as_series=False)


def test_tokens_dates_and_missing_values_are_read_as_declared():
    assert read_arff_text(TEXT) == EXPECTED


@needs_weka
def test_weka_rewrites_the_file_to_the_same_values():
    command = ["java", "-cp", WEKA_JAR, "weka.filters.AllFilter", "-i", write_file("original.arff", TEXT)]
    rewritten = subprocess.check_output(command, text=True)
    assert "C:data" in rewritten
    assert read_arff_text(rewritten) == EXPECTED


def test_a_sparse_row_has_zeros_and_first_values_where_it_has_no_entry():
    assert read_arff_text(HEADER + "{1 b}\n{0 2}\n{}\n") == {"x": [0, 2, 0], "y": ["b", "a", "a"]}


def test_a_quoted_question_mark_survives_a_split():
    path = write_file(
        "table.arff", "@relation r\n@attribute x {'?',y}\n@attribute class {p,q}\n@data\n" + "'?',p\ny,q\n" * 2
    )
    model = memory.run_session(split_dataset(path, "naive-bayes", settings=EXACT_COUNTS)).model()
    assert model.columns[0].categories == ["?", "y"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,a\n50%,a\n", "line 6: this row has 1 values, but there are 2"),
        (HEADER + "1,a,{2}\n", "line 5: instance weights are not supported"),
        (HEADER + "{0 1}, {2}\n", "line 5: instance weights are not supported"),
        (HEADER + "1,c\n", 'line 5: "c" does not fit the declaration of "y"'),
        (HEADER + "{7 1}\n", 'line 5: "7" is not the index'),
        (HEADER.replace("numeric", "relational"), 'line 2: the type of "x" must be'),
        (HEADER.replace("{a,b}", "{}"), 'line 3: the type of "y" must be'),
        ("x,y\n1,a\n", "line 1: an ARFF file needs"),
        (HEADER, "has no rows"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_malformed_file_names_the_line(text, message):
    with pytest.raises(InputError, match=message):
        read_arff_text(text)
