import pytest

from ppdm_net import InputError
from ppdm_net.config.document import parse_setting, serialize_session
from ppdm_net.runtime.plan import load_session
from tests.support.environment import PROJECT_ROOT
from tests.support.sessions import write_file

VALID_SESSION = """task = "c45"
partition = "vertical"
target = "outcome"
id = "patient"
[options]
bins = 8
[[party]]
name = "a"
[[party]]
name = "b"
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("target", "traget", 'unknown key `traget`. Did you mean "target"'),
        ("bins", "bin", 'unknown key `options.bin`. Did you mean "bins"'),
        ('"c45"', '"C4.5"', '`task` is "C4.5".*Did you mean "c45"'),
        ("bins = 8", "timeout = 5", "belongs at the top"),
        ("bins = 8", 'bins = "many"', "`options.bins`: expected an integer"),
        ("bins = 8", "support = 20", "`options.support`: .*<= 1"),
        ('id = "patient"', "", "needs `id`"),
        ('task = "c45"', "", "the key `task` is missing"),
        ("[options]", 'protocol = "masked-sum"\n[options]', "Choose from: secret-shared, blind-count"),
        ("[options]", "format = 2\n[options]", "Upgrade"),
        ("[options]\nbins = 8", "[evaluation]\nseed = 1", "either `folds` or `holdout`"),
        ('"b"', '"A"', "two parties have the `name`"),
        *(('"b"', f'"{name}"', "cannot be a party's `name`") for name in ("../b", "b/#", "+", "server", "-x", "")),
        ("= 8", "8", "not valid TOML"),
        ("= 8", r'= "C:\Users\lab.csv"', "Windows path"),
        ("[[party]]", "[party]", r"Begin each party with \[\[party"),
    ],
)
def test_an_error_names_the_file_and_the_cause(old, new, message):
    with pytest.raises(InputError, match=f"^s.toml.*{message}"):
        load_session(write_file("s.toml", VALID_SESSION.replace(old, new)))


def load_overridden_session():
    settings = dict(map(parse_setting, ["options.bins=0", "party.b.data=b.csv", 'ignore=["x"]', "reveal=true"]))
    return load_session(write_file("s.toml", VALID_SESSION), settings)


def test_settings_override_the_file():
    session = load_overridden_session()
    assert (session.options, session.party[1].data, session.ignore, session.reveal) == (
        {"bins": 0},
        "b.csv",
        ("x",),
        True,
    )


def test_a_session_round_trips():
    session = load_overridden_session()
    assert load_session(write_file("copy.toml", serialize_session(session))) == session


def test_removing_the_last_key_of_evaluation_disables_it():
    path = write_file("s.toml", VALID_SESSION.replace("[options]", "[evaluation]\nfolds = 5\n[options]"))
    assert load_session(path).evaluation.folds == 5
    assert load_session(path, {"evaluation.folds": ""}).evaluation is None


@pytest.mark.parametrize("path", sorted((PROJECT_ROOT / "configs").glob("*.toml")), ids=lambda path: path.name)
def test_each_sample_session_is_valid(path):
    assert len(load_session(path).party) in (2, 3)
