"""The public tables on which studies are compared with their references."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ppdm_net.data.export import to_dataframe
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_table
from tests.support.environment import get_dataset_path
from tests.support.sessions import write_session

STUDY_CASES = [
    pytest.param(name, party_count, marks=[pytest.mark.slow] * ((name, party_count) != ("heart.csv", 3)))
    for name in ("heart.csv", "diabetes.arff", "credit-g.csv", "adult.csv")
    for party_count in (3, 10)
]


def load_study_table(name):
    """Return a pandas frame whose last column is named `class`."""
    path = get_dataset_path(name)
    frame = pd.read_csv(path) if path.suffix == ".csv" else to_dataframe(read_table(path, ReadOptions())).to_pandas()
    return frame.rename(columns={frame.columns[-1]: "class"})


def write_study(frame, party_count=3, **keys):
    """Divide the rows of a frame or a dict of columns among parties, in turn."""
    table = pl.from_pandas(frame) if isinstance(frame, pd.DataFrame) else pl.DataFrame(frame, nan_to_null=True)
    return write_session({f"p{index}": table[index::party_count] for index in range(party_count)}, **keys)


def generate_patients(row_count=300, seed=0):
    generator = np.random.default_rng(seed)
    ages = generator.integers(20, 80, row_count)
    sexes = generator.choice(["Female", "Male"], row_count)
    logits = (ages - 50) / 15 + (sexes == "Male") - 0.5
    return pl.DataFrame(
        {
            "age": ages,
            "sex": sexes,
            "weight": generator.normal(75, 12, row_count).round(1),
            "class": np.where(generator.logistic(size=row_count) < logits, "ill", "well"),
        }
    )
