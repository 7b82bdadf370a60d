"""A site's policy: what is on offer, the budget, approvals and limits."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import ppdm_net
from ppdm_net.errors import InputError, SessionError
from ppdm_net.node.messages import StudyState
from tests.integration.nodes.sites import SITES, offer_tables, run_at_north, set_north_policy
from tests.support.environment import needs_mosquitto
from tests.support.federation import STUDY
from tests.support.processes import run_cli, wait_until

pytestmark = [needs_mosquitto, pytest.mark.slow]


@pytest.mark.parametrize(
    ("policy", "keys", "reason"),
    [
        ({"analysts": []}, {}, 'does not list "registry"'),
        ({"tasks": ["describe"]}, {}, 'does not list "naive-bayes"'),
        ({"dataset": {}}, {}, "has no dataset"),
        ({}, {"columns": ["age", "MRN"]}, 'does not offer the column "MRN"'),
        ({}, {"where": "mrn = 'SECRET'"}, 'does not offer the column "mrn"'),
        ({}, {"target": "mrn"}, 'does not offer the column "mrn"'),
        (
            {"dataset_keys": {"columns": ["age", "class"]}},
            {"columns": ["age", "sex"]},
            'does not offer the column "sex"',
        ),
        ({"min_count": 5}, {}, "`min_count` = 5"),
        ({"min_parties": 5}, {}, "`min_parties` = 5"),
        ({}, {"party": [{"name": "north"}, {"name": "south"}]}, 'lacks "two-parties"'),
        ({}, {"protocol": "published"}, 'lacks "published"'),
        ({"epsilon_budget": 5}, {}, "every study needs `privacy.epsilon`"),
        ({"epsilon_budget": 0.5}, {"privacy__epsilon": 1}, "remains of `epsilon_budget`"),
    ],
)
def test_a_study_against_the_policy_is_refused_and_logged_before_it_starts(federation, policy, keys, reason):
    set_north_policy(federation, **policy)
    with pytest.raises(InputError, match=f"north refused the study: .*{reason}"):
        federation.submit_study(**keys)
    submission, refusal = federation.read_log("north")[-2:]
    assert (submission.event, refusal.event, refusal.bytes_sent) == ("submitted", "refused", None)
    assert reason in refusal.detail
    assert not federation.get_path("north", f"policy-state/studies/{refusal.study}").exists()


def test_the_budget_is_charged_once_for_each_study(federation):
    with federation.open_store("north") as store:
        set_north_policy(federation, epsilon_budget=store.log.get_spent_epsilon() + 12)
    for name in SITES[1:]:
        federation.write_policy(
            name, epsilon_budget=99, dataset={STUDY["dataset"]: {"data": f"{STUDY['dataset']}.csv", "ignore": ["mrn"]}}
        )
    for _ in range(2):
        assert (
            federation.submit_study(privacy__epsilon=6, where="age > 25 OR sex = 'Male'").report["privacy"]["epsilon"]
            == 6
        )
    with pytest.raises(InputError, match="exceeds the 0 that remains"):
        federation.submit_study(privacy__epsilon=6)


def test_a_misspelt_target_is_named_and_costs_no_budget(federation):
    offer_tables(federation, epsilon_budget=999)
    first_index = len(federation.read_log("north"))
    with pytest.raises(InputError, match=r'no column "clas"\. Did you mean "class"'):
        federation.submit_study(target="clas", privacy__epsilon=1)
    assert not any(entry.epsilon for entry in federation.read_log("north")[first_index:])


def test_another_layout_does_not_read_a_hidden_column(federation):
    with pytest.raises(InputError, match="offers only some columns"):
        federation.submit_study(task="apriori", layout="lists", target=None)


def test_a_misspelt_name_in_the_policy_offers_nothing(federation):
    set_north_policy(federation, {"ignore": ["mnr"]})
    with pytest.raises(InputError, match="policy names a column that the dataset lacks"):
        federation.submit_study(columns=["age"])
    offers = ppdm_net.list_datasets(federation=federation.get_path("registry"), name="registry")
    assert offers["north"] == {STUDY["dataset"]: []}


def test_the_operator_reads_a_request_and_rejects_it(federation):
    set_north_policy(federation, approval="manual")
    phases = []
    with ThreadPoolExecutor() as executor:
        future = executor.submit(federation.submit_study, progress=lambda *event: phases.append(event))
        (study,) = wait_until(lambda: federation.list_studies("north", StudyState.PENDING))
        assert f"{study.study_id}  pending" in run_at_north(federation, "requests", "list", "--pending")
        description = " ".join(run_at_north(federation, "requests", "show", study.study_id).split())
        run_at_north(federation, "requests", "reject", study.study_id, "--reason", "No ethics vote.")
        with pytest.raises(InputError, match=r"north refused the study: .* No ethics vote\."):
            future.result()
    assert all(text in description for text in ('task = "naive-bayes"', "registry gets the model", "leave under masks"))
    assert {("north", "pending"), ("south", "approved")} <= set(phases)
    assert "awaits no decision" in run_at_north(federation, "requests", "approve", study.study_id, status=2)
    assert federation.list_studies("south")[-1].status.state == "cancelled"


def test_an_analyst_sees_only_the_columns_on_offer_to_it(federation):
    output = run_cli("datasets", "--federation", federation.get_path("registry"), "--name", "registry")
    assert f"north\n  {STUDY['dataset']}: age, sex, weight, class\n" in output
    assert ppdm_net.list_datasets(federation=federation.get_path("stranger"), name="stranger") == {
        name: {} for name in SITES
    }


@pytest.mark.parametrize(
    ("limit", "message"), [({"max_seconds": 0.01}, "max_seconds"), ({"max_memory_mb": 1}, "max_memory_mb")]
)
def test_a_study_past_a_limit_is_stopped(federation, limit, message):
    set_north_policy(federation, **limit)
    with pytest.raises(SessionError, match=f"north: The study exceeded the policy's `{message}`"):
        federation.submit_study(task="c45", evaluation__folds=5)


def test_concurrent_studies_take_turns(federation):
    offer_tables(federation, max_studies=1)
    first_index = len(federation.read_log("north"))
    with ThreadPoolExecutor() as executor:
        runs = list(executor.map(lambda index: federation.submit_study(out=f"out-{index}"), range(3)))
    events = [
        entry.event for entry in federation.read_log("north")[first_index:] if entry.event in ("started", "finished")
    ]
    assert (events, {run.report["rows"] for run in runs}) == (["started", "finished"] * 3, {1200})
