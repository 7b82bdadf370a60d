"""The refusal of studies whose difference would show a person or a site."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from ppdm_net.errors import InputError
from ppdm_net.node.messages import StudyState
from tests.integration.nodes.sites import SITES, TABLES, offer_tables, set_north_policy
from tests.support.environment import needs_mosquitto
from tests.support.federation import wait_until
from tests.support.processes import run_cli

pytestmark = [needs_mosquitto, pytest.mark.slow]


def test_a_study_is_refused_after_one_row_was_added(federation):
    federation.submit_study()
    offer_tables(federation, [table.reverse() for table in TABLES])
    federation.submit_study(task="describe", columns=["age"])
    offer_tables(federation, [pl.concat([TABLES[0], TABLES[1][:1]])])
    with pytest.raises(InputError, match="north refused the study: The cohort differs from an earlier study's"):
        federation.submit_study(task="c45")
    assert (federation.read_log("north")[-1].event, federation.read_log("north")[-1].bytes_sent) == ("refused", 0)
    offer_tables(federation, [pl.concat([TABLES[0], TABLES[1][:3]])])
    assert federation.submit_study().report["rows"] == 1203


def test_a_target_that_drops_one_row_is_refused(federation):
    region = pl.when(pl.int_range(300) == 7).then(pl.lit("island")).otherwise(pl.format("r{}", pl.int_range(300) % 2))
    offer_tables(
        federation, [TABLES[0].with_columns(region=region), *(table.with_columns(region="sex") for table in TABLES[1:])]
    )
    federation.submit_study(task="describe", columns=["age"])
    with pytest.raises(InputError, match="north refused the study: The cohort differs"):
        federation.submit_study(task="describe", columns=["age"], target="region")


def test_a_study_is_not_repeated_without_one_site(federation):
    federation.submit_study()
    with pytest.raises(InputError, match="the same sites but for west"):
        federation.submit_study(task="describe", party=[{"name": name} for name in SITES[:3]])
    assert federation.read_log("north")[-1].bytes_sent == 0


@pytest.mark.parametrize("epsilon", [None, 5])
def test_neither_hiding_a_column_nor_noise_without_a_budget_admits_one_more_row(federation, epsilon):
    federation.submit_study()
    offer_tables(federation, [pl.concat([TABLES[0], TABLES[1][:1]])])
    set_north_policy(federation, {"ignore": ["mrn", "sex"]})
    with pytest.raises(InputError, match="The cohort differs"):
        federation.submit_study(columns=["age"], privacy__epsilon=epsilon)


def decide_everywhere(federation, future, *command):
    for name in SITES:
        (study,) = wait_until(lambda name=name: federation.list_studies(name, StudyState.PENDING))
        assert not future.done()
        run_cli("requests", *command, study.study_id[:8], "--policy", federation.get_path(name, "policy.toml"))
    return future.result()


def test_a_new_cohort_needs_approval_once_and_a_similar_one_is_refused(federation):
    offer_tables(
        federation,
        [table.with_columns(age=pl.int_range(300) % 50 + 30 - (pl.int_range(300) == 10) / 2) for table in TABLES],
    )
    with ThreadPoolExecutor() as executor:
        run = decide_everywhere(federation, executor.submit(federation.submit_study, where="age >= 40"), "approve")
        assert federation.submit_study(where="age >= 40", task="describe").report["rows"] == run.report["rows"]
        with pytest.raises(InputError, match="The cohort differs"):
            decide_everywhere(federation, executor.submit(federation.submit_study, where="age > 39"), "approve")
