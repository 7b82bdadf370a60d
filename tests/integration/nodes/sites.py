"""The sites' tables and policies."""

import polars as pl

from tests.support.federation import STUDY
from tests.support.processes import run_cli
from tests.support.studies import generate_patients

SITES = ["north", "south", "east", "west"]
TABLES = [generate_patients(300, seed).with_columns(mrn=pl.format("SECRET-{}", pl.int_range(300))) for seed in range(4)]


def offer_tables(federation, tables=TABLES, **keys):
    federation.offer_tables(STUDY["dataset"], tables, {"ignore": ["mrn"]}, **keys)


def set_north_policy(federation, dataset_keys=frozendict(), **keys):
    dataset = {"data": f"{STUDY['dataset']}.csv", "ignore": ["mrn"], **dataset_keys}
    federation.write_policy("north", **{"dataset": {STUDY["dataset"]: dataset}, **keys})


def run_at_north(federation, *arguments, status=0):
    return run_cli(*arguments, "--policy", federation.get_path("north", "policy.toml"), status=status)
