import pytest

from ppdm_net.errors import InputError
from ppdm_net.runtime.consent import check_consent, get_unsafe_settings
from ppdm_net.runtime.plan import build_session, resolve_plan
from tests.support.environment import TASK_NAMES

UNSAFE_SETTINGS = {
    "min-count": {"privacy.min_count": 2},
    "noise": {"options.noise": 0},
    "ciphered-table": {"task": "c45", "protocol": "ciphered-table"},
    "blind-count": {"task": "c45", "protocol": "blind-count"},
    "masked-sum": {"task": "c45", "partition": "horizontal", "protocol": "masked-sum"},
    "published": {"protocol": "published"},
    "reveal": {"reveal": True},
    "reveal-scores": {"privacy.reveal_scores": True},
    "vertical-where": {"party.b.where": "age > 40"},
    "two-parties": {"partition": "horizontal", "min_parties": 2},
    "seed": {"evaluation.folds": 2, "evaluation.seed": 1},
    "repeats": {"evaluation.folds": 2, "evaluation.repeats": 2},
    "folds": {"evaluation.folds": 11},
}


def create_plan(settings):
    document = {
        "task": "naive-bayes",
        "partition": "vertical",
        "target": "class",
        "id": "id",
        "party": [{"name": name} for name in "abc"],
    }
    return resolve_plan(build_session(document, settings))


@pytest.mark.parametrize("name", UNSAFE_SETTINGS)
def test_each_unsafe_setting_needs_its_own_consent(name):
    plan = create_plan(UNSAFE_SETTINGS[name])
    with pytest.raises(InputError, match=f"consent with --allow {name}\\."):
        check_consent(plan, UNSAFE_SETTINGS.keys() - {name})
    check_consent(plan, [name])


@pytest.mark.parametrize("task", TASK_NAMES)
@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_the_defaults_need_no_consent(task, partition):
    assert get_unsafe_settings(create_plan({"task": task, "partition": partition, "evaluation.folds": 10})) == []


@pytest.mark.parametrize("text", ["min_count", "privacy.min_count", "privacy.min_count=2"])
def test_a_session_key_names_its_setting(text):
    plan = create_plan(UNSAFE_SETTINGS["min-count"] | UNSAFE_SETTINGS["reveal"])
    with pytest.raises(InputError, match=r"consent with --allow reveal\."):
        check_consent(plan, [text])
