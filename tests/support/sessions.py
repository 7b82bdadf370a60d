"""Writing sessions, and comparing their models."""

import json
import tempfile
from pathlib import Path

import polars as pl
import pytest

import ppdm_net
from ppdm_net.config.document import serialize_session
from ppdm_net.runtime.plan import build_session
from ppdm_net.tasks.storage import serialize_model

EXACT_COUNTS = {"privacy.min_count": 1}


def write_file(path, content):
    """Write text unchanged, and a frame or a dict of columns as CSV."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8", newline="")
    else:
        pl.DataFrame(content).write_csv(path)
    return path


def format_arff(table):
    """Numbers are numeric, dates are dates, and text is nominal."""

    def quote_cell(cell):
        return "?" if cell is None else f"'{cell}'"

    def get_type(column):
        if column.dtype == pl.String:
            return f"{{{','.join(map(quote_cell, sorted(column.drop_nulls().unique())))}}}"
        return "REAL" if column.dtype.is_numeric() else "DATE yyyy-MM-dd"

    attributes = [f"@attribute '{column.name}' {get_type(column)}" for column in table]
    return "\n".join(
        ["@relation r", *attributes, "@data", *(",".join(map(quote_cell, row)) for row in table.rows()), ""]
    )


def write_session(tables, prediction_tables=None, min_count=1, **keys):
    """Write each party's file and session.toml into a new directory. A key like options__bins is options.bins.

    Most tests have tables of a few rows, so suppression is off unless `min_count` is set.
    """
    directory = Path(tempfile.mkdtemp(dir=".")).relative_to(Path.cwd())
    parties = []
    for name, table in tables.items():
        parties.append({"name": name, "data": write_file(directory / f"{name}.csv", table).name})
        if prediction_tables and name in prediction_tables:
            parties[-1]["predict"] = write_file(directory / f"{name}-new.csv", prediction_tables[name]).name
    keys = {"task": "naive-bayes", "partition": "horizontal", "target": "class", "privacy__min_count": min_count} | keys
    if keys["partition"] == "vertical":
        keys.setdefault("id", "id")
    session = build_session({"party": parties}, {key.replace("__", "."): value for key, value in keys.items()})
    return write_file(directory / "session.toml", serialize_session(session))


def split_dataset(data, task="c45", partition="horizontal", parties=2, out="s", **options):
    return ppdm_net.split(data, task=task, partition=partition, parties=parties, out=out, **options)


def get_exact_settings(task, partition):
    """Return the settings under which a private session gives every party the pooled model."""
    if partition == "horizontal":
        return {}
    return {"reveal": True} | ({"options.noise": 0} if task == "naive-bayes" else {})


def _assert_close(actual, expected, path):
    if isinstance(actual, dict):
        assert actual.keys() == expected.keys(), path
        for key in actual:
            _assert_close(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(actual, list) and actual != expected:
        assert len(actual) == len(expected), path
        for actual_element, expected_element in zip(actual, expected, strict=True):
            _assert_close(actual_element, expected_element, path)
    elif isinstance(actual, float):
        assert actual == pytest.approx(expected, rel=1e-9, abs=1e-7 if "nodes" in path else 1e-12), path
    else:
        assert actual == expected, path


def assert_same_model(actual, expected):
    """Numbers may differ by a relative 1e-9, and a tree's fractional weights by an absolute 1e-7."""
    _assert_close(json.loads(serialize_model(actual)), json.loads(serialize_model(expected)), "model")
