"""A table whose names and values are easy to search for in messages."""

import numpy as np
import polars as pl

from tests.support.sessions import write_session

CLINIC_ROW_COUNT = 600
CLINIC_WORDS = [
    b"blood-group",
    b"serum-level",
    b"diagnosis",
    b"rhesus-plus",
    b"rhesus-minus",
    b"malignant",
    b"patient-0",
]


def write_clinic_session(partition, **keys):
    """Return the session file and the parties' tables."""
    generator = np.random.default_rng(5)
    is_sick = generator.random(CLINIC_ROW_COUNT) < 0.5
    table = pl.DataFrame(
        {
            "id": [f"patient-{index:05}" for index in range(CLINIC_ROW_COUNT)],
            "blood-group": np.where(
                is_sick ^ (generator.random(CLINIC_ROW_COUNT) < 0.2), "rhesus-plus", "rhesus-minus"
            ),
            "serum-level": generator.normal(is_sick, 1).round(3),
            "diagnosis": np.where(is_sick, "malignant", "harmless"),
        }
    )
    if partition == "horizontal":
        tables = {"a": table[:200], "b": table[200:400], "c": table[400:]}
    else:
        tables = {"a": table.drop("serum-level"), "b": table.drop("blood-group")}
    return write_session(tables, partition=partition, target="diagnosis", id="id", **keys), tables


def contains_class_counts(data, table):
    """Return whether `data` contains the class counts of `table` as an array of any usual type."""
    counts = table["diagnosis"].value_counts().sort("diagnosis")["count"].to_numpy()
    return any(counts.astype(dtype).tobytes() in data for dtype in ("<u4", "<i8", "<f8"))
