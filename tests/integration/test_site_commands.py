"""`ppdm keygen`, `ppdm check` and the refusals of `ppdm party`."""

import re
import stat
import subprocess
import sys
from pathlib import Path

import ppdm_net
from tests.support.consortium import create_untidy_tables, parse_suggested_settings
from tests.support.environment import HEART
from tests.support.processes import run_cli
from tests.support.sessions import split_dataset, write_file, write_session


def test_only_its_owner_can_read_a_key():
    assert 'public_key = "ed25519:' in run_cli("keygen", "clinic")
    assert stat.S_IMODE(Path("clinic.key").stat().st_mode) == 0o600


def test_a_key_is_never_overwritten():
    write_file("clinic.key", "old key")
    assert "never overwritten" in run_cli("keygen", "clinic", status=2)
    assert Path("clinic.key").read_text() == "old key"


def test_a_path_is_not_a_role_name():
    assert "cannot name a role" in run_cli("keygen", "../clinic", status=2)


def test_check_shows_how_each_column_was_read():
    lines = [line.split() for line in run_cli("check", split_dataset(HEART)).splitlines()]
    assert ["thal", "category", "0.7%", "3"] in lines
    assert ["age", "number", "0.0%", "29", "to", "71"] in lines


def test_check_lists_the_leakage_of_two_parties():
    assert "--allow two-parties" in " ".join(run_cli("check", split_dataset(HEART)).split())


def test_check_compares_the_files_only_if_it_has_all():
    path = write_session({"a": "x,class\n1,k\n", "b": "x,extra,class\n1,1,k\n"})
    assert 'has the column "extra"' in run_cli("check", path, status=2)
    assert "compared with each other when the session starts" in run_cli("check", path, "--name", "b")


def test_a_party_refuses_an_unsafe_setting_and_says_what_it_discloses():
    output = run_cli(
        "party", split_dataset(HEART), "--name=party-1", "--set=privacy.min_count=1", "--allow=two-parties", status=2
    )
    assert re.search("(?s)can show single records.*consent with --allow min-count", output)


def test_three_untidy_sites_reach_a_model_after_one_dry_run():
    path = write_session(create_untidy_tables(), min_count=3)
    result = subprocess.run(
        [sys.executable, "-m", "ppdm_net", "run", path, "--dry-run"], capture_output=True, text=True
    )
    assert result.returncode == 2
    settings = parse_suggested_settings(result.stderr)
    assert ppdm_net.run(path, settings=settings, dry_run=True).report["notes"] == []
    assert not Path("runs").exists()
    assert ppdm_net.run(path, settings=settings).model().row_count == 180
