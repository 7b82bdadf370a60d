"""No role reports success unless every role has all its files."""

import errno
import os
from pathlib import Path

import pytest

from ppdm_net.runtime.jobs import Failed, Finished
from tests.support import memory
from tests.support.sessions import write_session

PARTY_FILES = ["model.json", "rules.txt", "record.json", "report.json"]
OUTPUT_PATHS = [
    *(f"{party}/{name}" for party in "abc" for name in PARTY_FILES),
    "a/predictions.csv",
    "server/record.json",
    "server/report.json",
]


@pytest.fixture
def session_path():
    tables = {name: {"id": range(12), name: list("uv") * 6, "class": list("pq") * 6} for name in "abc"}
    return write_session(tables, tables, task="c45", partition="vertical")


def inject_full_disk(monkeypatch, failing_path, successful_write_count=0):
    flush_file = os.fsync
    write_count = 0

    def flush_or_fail(descriptor):
        nonlocal write_count
        if Path(f"/proc/self/fd/{descriptor}").resolve().match(failing_path):
            write_count += 1
            if write_count > successful_write_count:
                raise OSError(errno.ENOSPC, "No space left on device")
        flush_file(descriptor)

    monkeypatch.setattr(os, "fsync", flush_or_fail)


def list_role_files():
    return sorted(f"{path.parent.name}/{path.name}" for path in Path().glob("*/*/*") if path.is_file())


@pytest.mark.parametrize("failing_path", OUTPUT_PATHS)
def test_a_failed_write_fails_every_role_and_names_the_file(session_path, failing_path, monkeypatch):
    inject_full_disk(monkeypatch, failing_path)
    events = memory.run_and_collect_events(session_path, writes_report=True)
    assert [type(event) for event in events.values()] == [Failed] * 4
    assert f"{failing_path}: No space left on device" in events[failing_path.partition("/")[0]].message
    assert list_role_files() == []


@pytest.mark.parametrize("role", ["server", "a", "b", "c"])
def test_a_failed_commit_fails_every_role(session_path, role, monkeypatch):
    move_path = Path.replace

    def move_or_fail(source, destination):
        if destination.name == role:
            raise OSError(errno.EIO, "Input/output error")
        return move_path(source, destination)

    monkeypatch.setattr(Path, "replace", move_or_fail)
    events = memory.run_and_collect_events(session_path, writes_report=True)
    assert [type(event) for event in events.values()] == [Failed] * 4


@pytest.mark.parametrize("failing_path", ["b/record.json", "b/report.json"])
def test_a_disk_that_fills_after_the_commit_loses_no_file(session_path, failing_path, monkeypatch):
    inject_full_disk(monkeypatch, failing_path, successful_write_count=1)
    events = memory.run_and_collect_events(session_path, writes_report=True)
    assert [type(event) for event in events.values()] == [Finished] * 4
    assert list_role_files() == sorted(OUTPUT_PATHS)
