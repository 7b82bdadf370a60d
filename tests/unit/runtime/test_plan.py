import pytest

from ppdm_net import InputError
from ppdm_net.protocols.base import TrainingProtocol
from ppdm_net.runtime.plan import build_session, resolve_plan


def create_plan(task, partition, protocol=None, **options):
    document = {"target": "class", "id": "id", "options": options, "party": [{"name": "a"}, {"name": "b"}]}
    return resolve_plan(build_session(document, {"task": task, "partition": partition, "protocol": protocol}))


@pytest.mark.parametrize(
    ("task", "partition", "key"),
    [
        ("c45", "vertical", "noise"),
        ("apriori", "horizontal", "noise"),
        ("naive-bayes", "horizontal", "noise"),
        ("naive-bayes", "vertical", "keep_attributes"),
    ],
)
def test_a_privacy_option_without_effect_is_refused(task, partition, key):
    with pytest.raises(InputError, match=f'`options.{key}` has no effect on task "{task}".*Remove it'):
        create_plan(task, partition, **{key: 1})


def test_another_option_without_effect_gets_a_warning():
    assert create_plan("c45", "horizontal", support=0.5).get_warnings() == [
        '`options.support` has no effect on task "c45" with protocol "secret-shared".'
    ]


@pytest.mark.parametrize(
    ("task", "partition", "expected"),
    [
        *((task, "horizontal", "masked-sum") for task in ("naive-bayes", "apriori")),
        ("c45", "horizontal", "secret-shared"),
        ("naive-bayes", "vertical", "perturbed"),
        ("c45", "vertical", "secret-shared"),
        ("apriori", "vertical", "blind-count"),
    ],
)
def test_the_default_protocol_is_the_private_one(task, partition, expected):
    assert create_plan(task, partition).protocol.name == expected


def test_a_protocol_without_a_leakage_description_cannot_be_instantiated():
    class SilentProtocol(TrainingProtocol):
        create_trainer = run_server = None

    with pytest.raises(TypeError, match="describe_leakage"):
        SilentProtocol(None, None)
