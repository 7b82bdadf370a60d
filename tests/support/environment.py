"""The data sets and the reference programs that tests use."""

import os
import shutil
from pathlib import Path

import pytest

from ppdm_net.files import SAMPLE_DATA_DIRECTORY
from ppdm_net.launch.brokers import find_mosquitto

PROJECT_ROOT = Path(__file__).parents[2]
PUBLIC_DATA_DIRECTORY = Path(os.environ.get("PPDM_DATA", PROJECT_ROOT.parent / "shared" / "data"))
WEKA_JAR = Path("/usr/share/java/weka.jar")
WEKA_EXAMPLES = Path("/usr/share/doc/weka/examples")
HEART, VOTE, CREDIT = (SAMPLE_DATA_DIRECTORY / f"{name}.csv" for name in ("heart", "vote", "credit-g"))
PAPER_1_SESSION = PROJECT_ROOT / "configs/paper-1.toml"
TASK_NAMES = ["naive-bayes", "c45", "apriori"]


def create_requirement_mark(program, is_installed):
    """Skip a test whose reference program is absent, except under `.ci/run`, where that is an error."""
    assert is_installed or not os.environ.get("PPDM_REQUIRE_REFERENCES"), f"{program} is not installed"
    return pytest.mark.skipif(not is_installed, reason=f"{program} is not installed")


needs_mosquitto = create_requirement_mark("Mosquitto", find_mosquitto())
needs_weka = create_requirement_mark("Weka", WEKA_JAR.exists() and WEKA_EXAMPLES.exists() and shutil.which("java"))
needs_graphviz = create_requirement_mark("Graphviz", shutil.which("dot"))
BROKERS = ["embedded", pytest.param("mosquitto", marks=[needs_mosquitto, pytest.mark.slow])]


def get_dataset_path(file_name):
    """Find a data set among the samples, Weka's examples or $PPDM_DATA, or skip the test."""
    for directory in (SAMPLE_DATA_DIRECTORY, WEKA_EXAMPLES, PUBLIC_DATA_DIRECTORY):
        if (directory / file_name).exists():
            return directory / file_name
    return pytest.skip(f"{file_name} is not on this machine")
