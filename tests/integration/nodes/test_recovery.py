"""Nodes under restarts, dropouts and changes of membership."""

import os
import random
import signal
import threading
import time

import psutil
import pytest

from ppdm_net.errors import PpdmError, SessionError
from ppdm_net.node.messages import StudyState
from tests.support import memory
from tests.support.environment import needs_mosquitto
from tests.support.federation import start_federation
from tests.support.processes import wait_until
from tests.support.sessions import assert_same_model, write_session
from tests.support.studies import generate_patients

pytestmark = [needs_mosquitto, pytest.mark.slow]

TABLES = {name: generate_patients(400, seed) for seed, name in enumerate(["north", "south", "east", "west"])}
STUDY_COUNT = int(os.environ.get("PPDM_STUDY_COUNT", "30"))


@pytest.fixture
def federation():
    with start_federation("federation", TABLES) as federation:
        federation.offer_tables("d", TABLES.values())
        yield federation


def train_pooled_model(site_names):
    return memory.run_session(
        write_session({name: TABLES[name] for name in site_names}, min_count=3), pooled=True
    ).model()


def test_the_rest_start_again_without_a_site_that_drops_out(federation):
    def kill_west(role, phase):
        if (role, "west" in federation.processes) == ("east", True) and phase not in ("approved", "pending"):
            federation.kill_role("west")

    run = federation.submit_study(min_parties=3, timeout=2, progress=kill_west)
    assert_same_model(run.model(), train_pooled_model(["north", "south", "east"]))
    assert (list(run.report["parties"]), run.report["notes"]) == (
        ["north", "south", "east"],
        ["west did not respond within 2 s."],
    )
    assert [entry.event for entry in federation.read_log("north")][2:] == ["started", "failed", "started", "finished"]


def test_no_attempt_follows_an_opened_total_and_a_restarted_node_resumes_nothing(federation):
    def kill_west(role, phase):
        if role == "west" and phase.startswith(("evaluation", "training")) and "west" in federation.processes:
            federation.kill_role("west")

    with pytest.raises(SessionError, match=r"(?s)west did not respond.*cannot start again"):
        federation.submit_study(task="c45", min_parties=3, timeout=2, evaluation__folds=10, progress=kill_west)
    federation.start_role("west")
    federation.wait_for_connection("west")
    assert [(entry.event, entry.detail) for entry in federation.read_log("west")][3:] == [
        ("failed", "The node was stopped. Totals may have been opened.")
    ]
    assert not psutil.Process(federation.processes["west"].pid).children()


def test_members_are_added_and_revoked_without_touching_the_others(federation):
    def read_credentials():
        return [
            federation.get_path(name, f"{name}.{suffix}").read_text()
            for name in ("north", "server")
            for suffix in ("key", "password")
        ]

    credentials = read_credentials()
    result = federation.provision_members(TABLES, ["newcomer"])
    assert (result.added_roles, result.removed_roles, read_credentials()) == (
        ["newcomer"],
        ["registry", "stranger"],
        credentials,
    )
    with pytest.raises(SessionError, match="did not respond"):  # The nodes drop its packets before the broker does.
        federation.submit_study(timeout=1)
    federation.kill_role("broker")
    wait_until(lambda: "The node keeps trying" in federation.get_path("north", "output.log").read_text())
    federation.start_role("broker")
    with pytest.raises(PpdmError, match="refused the password"):
        federation.submit_study()
    federation.offer_tables("d", TABLES.values(), analysts=["newcomer"])
    assert federation.submit_study("newcomer").report["rows"] == 1600
    federation.processes["north"].send_signal(signal.SIGTERM)
    assert federation.processes["north"].wait(10) == 0


def test_random_kills_give_the_exact_result_or_a_clear_failure(federation):
    """`north` is never killed, so that its memory can be compared."""
    generator, is_done = random.Random(19), threading.Event()

    def kill_roles():
        while not is_done.wait(generator.uniform(1, 5)):
            role = generator.choice(["broker", "server", "south", "east", "west"])
            federation.kill_role(role)
            time.sleep(generator.choice([0, 0.3, 3]))
            federation.start_role(role)

    node = psutil.Process(federation.processes["north"].pid)
    reports, memory_sizes = [], []
    killer = threading.Thread(target=kill_roles)
    killer.start()
    try:
        for index in range(STUDY_COUNT):
            federation.offer_tables(f"d{index}", TABLES.values())
            epsilon = 8 if index % 4 == 3 else None
            try:
                run = federation.submit_study(dataset=f"d{index}", min_parties=3, timeout=2, privacy__epsilon=epsilon)
            except PpdmError as error:
                assert "nternal error" not in str(error)
            else:
                reports.append(run.report)
                if not epsilon:
                    assert_same_model(run.model(), train_pooled_model(run.report["parties"]))
            memory_sizes.append(node.memory_info().rss)
    finally:
        is_done.set()
        killer.join()
    print(
        f"{len(reports)} of {STUDY_COUNT} gave a result. Memory: {memory_sizes[5]:,}, then {memory_sizes[-1]:,} bytes."
    )
    assert len(reports) > STUDY_COUNT / 3
    assert memory_sizes[-1] < memory_sizes[5] + 5e6
    for name in TABLES:
        wait_until(lambda name=name: not federation.list_studies(name, StudyState.RUNNING))
        log = federation.read_log(name)
        assert "nternal error" not in federation.get_path(name, "output.log").read_text()
        for report in (report for report in reports if name in report["parties"]):
            entries = [entry for entry in log if entry.study == report["study"]]
            assert {"submitted", "started"} <= {entry.event for entry in entries}
            assert sum(entry.epsilon or 0 for entry in entries) == (report["privacy"]["epsilon"] or 0)
