"""Differentially private studies in one thread, without files or messages."""

import asyncio

import polars as pl

from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_table
from ppdm_net.privacy.private_oracle import PooledChannel
from ppdm_net.runtime.plan import build_session, resolve_plan
from ppdm_net.runtime.private_study import PrivateStudy

ALL_TASKS = ["naive-bayes", "logistic-regression", "c45", "apriori", "describe"]


def to_table(columns, target="class"):
    return read_table(pl.DataFrame(columns), ReadOptions(target=target))


def create_plan(task, epsilon, settings=None):
    document = {"task": task, "partition": "horizontal", "target": "class", "party": [{"name": name} for name in "abc"]}
    return resolve_plan(build_session(document, {"privacy.epsilon": epsilon, **(settings or {})}))


def train_privately(plan, tables):
    async def run_study():
        study = PrivateStudy(plan, PooledChannel())
        await study.learn_schema(list(tables), len(tables))
        for _ in range(plan.session.evaluation.repeats if plan.session.evaluation else 0):
            study.assign_folds()
            await study.evaluate_folds()
        return await study.train_final_model()

    return asyncio.run(run_study())
