import subprocess
import sys
from pathlib import Path

import pytest

from ppdm_net import InputError
from ppdm_net.files import generate_output_path, stage_directory, write_file, write_new_file


def leave_stale_staging_directory(destination):
    code = (
        "import os, pathlib; from ppdm_net.files import StagingDirectory\n"
        f"with StagingDirectory(pathlib.Path({destination!r})): os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", code], check=False)
    assert len(list(Path(destination).glob(".partial-*"))) == 1


def test_the_next_run_removes_the_staging_directory_of_a_killed_one():
    leave_stale_staging_directory("out")
    write_new_file(Path("out/result"), "text")
    assert [path.name for path in Path("out").iterdir()] == ["result"]


def test_a_run_without_an_output_directory_cleans_up_under_runs():
    leave_stale_staging_directory("runs/earlier")
    generate_output_path("c45")
    assert list(Path("runs").iterdir()) == []


def test_the_staging_directory_of_a_running_process_is_kept():
    with stage_directory(Path("out"), ["first"]) as staging_path:
        write_file(staging_path / "first", "text")
        write_new_file(Path("out/second"), "text")
    assert sorted(path.name for path in Path("out").iterdir()) == ["first", "second"]


def test_a_full_disk_is_reported_with_the_final_path():
    expected_error = pytest.raises(InputError, match="Cannot write out/result: No space left on device")
    with expected_error, stage_directory(Path("out"), ["result"]) as staging_path:
        (staging_path / "result").symlink_to("/dev/full")
        write_file(staging_path / "result", "text")
