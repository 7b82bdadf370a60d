"""`--on ssh` with a mock client that starts each role in a local home directory. scripts/lan-trial.sh uses sshd."""

import os
import sys
from pathlib import Path

import pytest

import ppdm_net
from tests.support.environment import HEART
from tests.support.processes import get_free_port, run_cli, start_broker
from tests.support.sessions import write_file


@pytest.fixture
def session_path():
    return ppdm_net.split(HEART, task="c45", partition="vertical", parties=2, out="home")


@pytest.mark.parametrize("directory", ["~", "~/"])
@pytest.mark.slow
def test_a_tilde_is_the_home_directory_of_the_host(session_path, directory, monkeypatch):
    home = Path("home").absolute()
    write_file("bin/ssh", f'#!/bin/sh\nshift 5\ncd "{home}"\nHOME="{home}" exec sh -c "$1"\n').chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    role_keys = {"host": "mock", "folder": directory, "command": str(Path(sys.executable).with_name("ppdm"))}
    sections = ("server", "party.party-1", "party.party-2")
    settings = {f"{section}.{key}": value for section in sections for key, value in role_keys.items()}
    with start_broker("embedded", get_free_port()) as url:
        run = ppdm_net.run(session_path, out="o", on="ssh", broker=url, settings=settings)
    assert ppdm_net.load_model(home / run.report["kept_on_hosts"]).row_count == 303


def test_ssh_needs_a_broker(session_path):
    assert "needs a broker" in run_cli("run", session_path, "--on", "ssh", status=2)


def test_a_host_cannot_be_an_ssh_option(session_path):
    options = ["--broker", "mqtt://127.0.0.1:1", "--set", "server.host=-oProxyCommand=true"]
    assert "needs a `host` for server" in run_cli("run", session_path, "--on", "ssh", *options, status=2)
