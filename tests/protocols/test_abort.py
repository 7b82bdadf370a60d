"""A party that stops is named by every role, and reports its own error."""

from collections import Counter

import pytest

from ppdm_net.net.stream import PacketType
from tests.support import memory
from tests.support.sessions import write_session

TABLE = "x,class\n1,k\n"


def write_mismatched_session():
    return write_session({"a": TABLE, "b": TABLE, "c": TABLE, "d": "x,y,class\n1,2,k\n"}, timeout=30)


@pytest.mark.slow
def test_an_abort_is_repeated_until_it_arrives():
    abort_counts = Counter()

    def drop_first_aborts(sender, receiver, packet):
        abort_counts[sender, receiver] += packet[0] == PacketType.ABORT
        is_dropped = packet[0] == PacketType.ABORT and "d" in (sender, receiver) and abort_counts[sender, receiver] <= 4
        return [] if is_dropped and sender == "d" else [(0, packet)]

    events = memory.run_and_collect_events(write_mismatched_session(), network=memory.Network(drop_first_aborts))
    assert 'the column "y"' in events.pop("d").message
    assert {event.message.partition(".")[0] for event in events.values()} == {"d stopped the session"}


def test_a_party_s_own_error_is_not_marked_as_relayed():
    events = memory.run_and_collect_events(write_mismatched_session())
    assert [role for role, event in events.items() if not event.is_relayed] == ["d"]


def test_two_mismatched_parties_each_report_their_own_error():
    tables = {"a": TABLE, "b": TABLE, "c": "x,y,class\n1,2,k\n", "d": "x,z,class\n1,2,k\n"}
    events = memory.run_and_collect_events(write_session(tables))
    assert 'the column "y"' in events["c"].message
    assert 'the column "z"' in events["d"].message
