import tracemalloc

import numpy as np
import polars as pl

import ppdm_net
from tests.support import memory
from tests.support.sessions import write_session


def measure_prediction_memory(branch_count):
    """Return the peak allocation for 50,000 rows, of which one in 25 takes every branch."""
    categories = np.array([f"v{index}" for index in range(branch_count)])
    table = {"x": categories.repeat(3), "class": np.tile(["p", "q"], branch_count // 2).repeat(3)}
    path = write_session({"a": table, "b": table}, task="c45", options__prune=False)
    run = memory.run_session(path, {"options.min_leaf": 2}, pooled=True)
    assert run.report["model"]["leaves"] == branch_count
    model, new_rows = run.model(), pl.DataFrame({"x": [*np.resize(categories, 48_000).tolist(), *[None] * 2000]})
    tracemalloc.start()
    ppdm_net.predict(model, new_rows)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def test_prediction_memory_does_not_grow_with_the_branch_count():
    assert measure_prediction_memory(1000) < 2 * measure_prediction_memory(10)
