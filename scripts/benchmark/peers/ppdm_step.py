"""Times one step of ppdm-net, or its lower bound in polars: ppdm_step.py STEP FILE [SETTING or MODEL]..."""

import asyncio
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import polars as pl

import ppdm_net
from ppdm_net.config.document import parse_setting
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.training_checks import inspect_training_table
from ppdm_net.queries.kernels.moments import compute_sufficient_statistics
from ppdm_net.runtime.plan import build_session, resolve_plan
from ppdm_net.runtime.pooled import train_pooled_model


def aggregate_with_polars(path: Path) -> None:
    frame = pl.read_csv(path)
    for column in frame.drop("class"):
        if column.dtype.is_numeric():
            frame.group_by("class").agg(mean=pl.col(column.name).mean(), variance=pl.col(column.name).var())
        else:
            frame.group_by("class", column.name).len()


def prepare_step(step: str, path: Path, arguments: list[str]) -> Callable[[], object]:
    if step == "polars":
        return lambda: aggregate_with_polars(path)
    if step == "read":
        return lambda: compute_sufficient_statistics(inspect_training_table(path, ReadOptions(target="class")))
    if step == "polars-long":
        return lambda: pl.read_csv(path).group_by("order").agg("item")
    if step == "read-long":
        return lambda: inspect_training_table(path, ReadOptions(id_names=("order",), layout=None))
    if step == "predict":
        model, frame = ppdm_net.load_model(arguments[0]), pd.read_csv(path, dtype="category")
        return lambda: ppdm_net.predict(model, frame)
    document = {"task": step, "partition": "horizontal", "party": [{"name": "a"}, {"name": "b"}]}
    document["privacy"] = {"min_count": 1}  # The peers suppress nothing.
    plan = resolve_plan(build_session(document, dict(map(parse_setting, arguments))))
    table = inspect_training_table(path, ReadOptions(target=plan.session.target))
    plan.task.get_model_type()  # Resolves the lazy imports before the timing.

    def train_model() -> None:
        model = asyncio.run(train_pooled_model(plan, table))
        print(sum(len(level.counts) for level in getattr(model, "itemsets", [])), "itemsets")

    return train_model


run_step = prepare_step(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
start_time = time.perf_counter()
run_step()
print(time.perf_counter() - start_time)
