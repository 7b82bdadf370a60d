import re

import pytest

from ppdm_net import InputError
from tests.support import memory
from tests.support.sessions import write_session


def match_ids(first_ids, second_ids):
    def create_csv(header, ids, class_names):
        return f"{header}\n" + "".join(f"{row_id},{class_names[index % 3]}\n" for index, row_id in enumerate(ids))

    tables = {"a": create_csv("id,class", first_ids, "pqr"), "b": create_csv("id,y", second_ids, "011")}
    return memory.run_session(write_session(tables, partition="vertical")).report


@pytest.mark.parametrize(
    ("ids", "message"), [("112", "line 3: .*same ID as line 2"), (["1", "", "2"], "line 3: .*blank")]
)
def test_invalid_ids_are_refused_at_their_party(ids, message):
    with pytest.raises(InputError, match=f"^b: .*b.csv, {message}"):
        match_ids("123", ids)


def test_ids_match_in_any_spelling():
    assert match_ids(["7", "p1", "x"], ["7.0", "P1 ", "y"])["matched"] == 2


def test_ids_of_any_length_match_only_themselves():
    ids = [prefix * length + suffix for prefix in "xé" for length in range(20) for suffix in "ab"][2:]
    assert match_ids(ids, [*ids[::-2], "x" * 14 + "c", "x" * 30])["matched"] == len(ids) // 2


def test_a_partial_overlap_due_to_leading_zeros_gets_a_warning():
    (warning,) = match_ids(["007", "100", "101"], ["7", "100", "101"])["notes"]
    assert re.match("2 IDs are common.*leading zeros", warning)


def test_an_empty_overlap_due_to_leading_zeros_is_refused():
    with pytest.raises(InputError, match=r"0 IDs are common to all parties \(a has 2, b has 2\).*leading zeros"):
        match_ids(["007", "008"], ["7", "8"])


def test_labels_that_disagree_are_refused():
    tables = {"a": "id,x,class\n1,u,yes\n2,v,no\n", "b": "id,y,class\n2,u,yes\n1,v,no\n"}
    with pytest.raises(InputError, match="a and b disagree on the class"):
        memory.run_session(write_session(tables, partition="vertical"))
