"""A small session for each paper and a study, on the sample data."""

import shutil
from pathlib import Path

from ppdm_net.config.document import serialize_session
from ppdm_net.experiments.split import split_source
from ppdm_net.files import SAMPLE_DATA_DIRECTORY, SESSION_FILE, write_new_file
from ppdm_net.runtime.plan import build_session

DEMO_TITLES = frozendict(
    {
        "paper-1": "Paper 1: two shops with different customers train Naive Bayes by masked sums",
        "paper-2": "Paper 2: three clinics with different tests on the same patients train Naive Bayes with noise",
        "paper-3": "Paper 3: three firms with different facts on the same borrowers have a server grow a tree",
        "study-table": "A study: three hospitals with different patients describe a cohort",
        "study-regression": "The same hospitals estimate odds ratios, and test the model",
    }
)
_STUDY_KEYS = frozendict(
    partition="horizontal",
    where="age >= 45",
    columns=["age", "gender", "chest pain", "cholesterol", "max HR", "ST by exercise"],
)
_SPLIT_DEMOS: dict[str, tuple[str, dict[str, object]]] = {
    "paper-2": ("heart.csv", {"task": "naive-bayes", "evaluation.folds": 10}),
    "paper-3": ("credit-g.csv", {"task": "c45", "options.min_leaf": 20, "options.max_depth": 3}),
    "study-table": ("heart.csv", {"task": "describe", **_STUDY_KEYS}),
    "study-regression": ("heart.csv", {"task": "logistic-regression", "evaluation.folds": 5, **_STUDY_KEYS}),
}


def prepare_demo(name: str, directory: Path) -> Path:
    """Write the parties' files, and return the path of their session file."""
    if name in _SPLIT_DEMOS:
        file_name, settings = _SPLIT_DEMOS[name]
        split_source(SAMPLE_DATA_DIRECTORY / file_name, directory, {"partition": "vertical", **settings}, party_count=3)
    else:
        shutil.copytree(SAMPLE_DATA_DIRECTORY / name, directory, copy_function=shutil.copyfile)
        parties = [{"name": party, "data": f"{party}.csv", "predict": f"{party}-new.csv"} for party in ("p1", "p2")]
        document = {"task": "naive-bayes", "partition": "horizontal", "target": "buys_computer", "party": parties}
        write_new_file(
            directory / SESSION_FILE,
            serialize_session(build_session(document, {"options.smoothing": 0, "privacy.min_count": 1})),
        )
    return directory / SESSION_FILE
