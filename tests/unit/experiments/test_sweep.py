from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ppdm_net.data.export import to_dataframe
from ppdm_net.experiments.repartition import DataShape, Repartitioner
from ppdm_net.experiments.sweep import parse_grid
from ppdm_net.runtime.plan import load_session
from ppdm_net.runtime.pooled import pool_tables, read_party_tables
from tests.support.environment import HEART
from tests.support.sessions import EXACT_COUNTS, split_dataset


def test_grid_values_keep_their_types_and_their_own_commas():
    grid = parse_grid(["link=lan,10mbit,2ms, 1gbit", "noise=0,0.5", 'ignore=["a","b"],[]'])
    assert grid == {"link": ["lan", "10mbit,2ms", "1gbit"], "noise": [0, 0.5], "ignore": [["a", "b"], []]}


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_repartitioning_retains_every_cell(partition):
    table = pl.read_csv(HEART).with_columns(sign=pl.Series(["=a", "-b", "007"] * 101))
    path = split_dataset(table, partition=partition, target="disease")
    session = load_session(path, EXACT_COUNTS)
    repartitioned = Repartitioner(session, path.parent, Path.cwd()).get_session(DataShape(parties=5))
    actual, expected = (
        to_dataframe(pool_tables(item, read_party_tables(item, path.parent)).table) for item in (repartitioned, session)
    )
    assert len(repartitioned.party) == 5
    assert_frame_equal(actual, expected, check_row_order=False)
