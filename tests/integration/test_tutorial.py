"""Executes the code blocks of docs/tutorial.md in order.

A block with a `title` is saved under that name. An `sh` block must exit with status 0, or with the status that its
comment states. A `text` block is an excerpt of the preceding `sh` block's output, in which "…" matches any text.
"""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.documentation import parse_code_blocks
from tests.support.environment import PROJECT_ROOT

# Both commands must use the interpreter of this test, whether or not its environment is activated.
SHELL_PRELUDE = 'python() { "$TEST_PYTHON" "$@"; }\nppdm() { python -m ppdm_net "$@"; }\n'


def run_shell_block(script):
    """Return standard output and standard error."""
    status_comment = re.search(r"# exit status (\d+)", script)
    expected_status = int(status_comment[1]) if status_comment else 0
    result = subprocess.run(
        ["bash", "-euc", SHELL_PRELUDE + script],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=240,
        env=os.environ | {"TEST_PYTHON": sys.executable},
    )
    assert result.returncode == expected_status, script + result.stdout
    return result.stdout


def assert_contains_excerpt(output, excerpt):
    output = output.replace("\N{NO-BREAK SPACE}", " ")  # Table 1 indents its levels with this character.
    offset = 0
    for fragment in map(str.strip, excerpt.split("…")):
        assert fragment in output[offset:]
        offset = output.index(fragment, offset) + len(fragment)


@pytest.mark.slow
def test_the_tutorial_runs_and_prints_the_documented_output():
    output = ""
    for block in parse_code_blocks((PROJECT_ROOT / "docs/tutorial.md").read_text()):
        if block.file_name:
            Path(block.file_name).write_text(block.text)
        elif block.language == "sh":
            output = run_shell_block(block.text)
        elif block.language == "text":
            assert_contains_excerpt(output, block.text)
        else:
            assert block.language == "toml"
            tomllib.loads(block.text)
    assert "rest ECG" in Path("table-1.txt").read_text()
    assert not list(Path("table").glob("*/suppressed.txt"))
