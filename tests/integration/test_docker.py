import json
import shutil
import subprocess
from pathlib import Path

import pytest

import ppdm_net
from tests.support import memory
from tests.support.environment import PROJECT_ROOT, VOTE
from tests.support.processes import PPDM, start_process, wait_for_output
from tests.support.sessions import assert_same_model, split_dataset


def run_docker(*arguments):
    return subprocess.run(["docker", *arguments], capture_output=True, text=True, timeout=900)


def inspect_containers(*list_arguments):
    return json.loads(run_docker("inspect", *run_docker(*list_arguments).stdout.split()).stdout)


pytestmark = [
    pytest.mark.docker,
    pytest.mark.skipif(not shutil.which("docker") or run_docker("info").returncode != 0, reason="no Docker engine"),
]


def test_each_container_has_only_its_own_file_and_the_model_is_the_pooled_one():
    path = split_dataset(VOTE, partition="vertical", parties=4, settings={"reveal": True})
    with start_process(*PPDM, "run", path, "--on", "docker", "--out", "o", "--set", "evaluation.folds=30") as launcher:
        wait_for_output(launcher, "evaluation")
        containers = inspect_containers("ps", "-q", "--filter", "name=^ppdm-[0-9a-f]{8}-")
        assert launcher.wait(200) == 0, launcher.stdout.read()
    assert_same_model(ppdm_net.load_model("o/party-4"), memory.run_session(path, pooled=True).model())
    mounted_files = sorted(
        [Path(mount["Source"]).name for mount in container["Mounts"] if mount["Type"] == "bind"]
        for container in containers
    )
    assert mounted_files == [[], ["mosquitto.conf"], *([f"party-{number}.csv"] for number in (1, 2, 3, 4))]
    assert all(int(container["Config"]["User"].split(":")[0]) > 0 for container in containers)
    assert run_docker("inspect", containers[0]["Id"]).returncode != 0


def test_compose_runs_the_four_pc_experiment():
    for name in ("brokers", "ppdm_net", "scripts"):
        shutil.copytree(PROJECT_ROOT / name, name)
    for name in ("Dockerfile", ".dockerignore", "docker-compose.yml", "pyproject.toml", "README.md"):
        shutil.copy(PROJECT_ROOT / name, name)
    compose = ("compose", "-p", "ppdm-test")
    try:
        result = run_docker(*compose, "up", "--build")
        containers = inspect_containers(*compose, "ps", "-aq")
    finally:
        run_docker(*compose, "down", "--volumes")
    assert len(list(Path("results").glob("party-*/*/party-*/model.json"))) == 3, result.stdout + result.stderr
    assert [(item["Config"]["User"], item["State"]["ExitCode"]) for item in containers] == [("65534:65534", 0)] * 6
