"""A provisioned federation on loopback: Mosquitto with TLS, and a process for each node."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import tomli_w

import ppdm_net
from ppdm_net.config.federation import load_federation
from ppdm_net.deploy.provision import provision_deployment
from ppdm_net.node.approvals import open_existing_store
from tests.support.processes import PPDM, get_free_port, wait_for_port, wait_until
from tests.support.sessions import write_file

STUDY = {"task": "naive-bayes", "partition": "horizontal", "target": "class", "dataset": "d", "timeout": 10}


class RunningFederation:
    def __init__(self, directory, site_names):
        self.directory = Path(directory).absolute()
        self.site_names = list(site_names)
        self.port = get_free_port()
        self.processes = {}
        self.provision_members(self.site_names, ["registry", "stranger"])

    def provision_members(self, site_names, analyst_names):
        members = {
            "party": [{"name": name} for name in site_names],
            "analyst": [{"name": name} for name in analyst_names],
        }
        path = write_file(self.directory / "federation.toml", tomli_w.dumps(members))
        return provision_deployment(
            load_federation(path), f"mqtts://127.0.0.1:{self.port}", "127.0.0.1", self.directory / "sites"
        )

    def get_path(self, role, file_name="federation.toml"):
        return self.directory / "sites" / role / file_name

    def write_policy(self, role, **keys):
        policy = {"approval": "auto", "analysts": ["registry"], "dataset": {"d": {"data": "d.csv"}}} | keys
        write_file(self.get_path(role, "new.toml"), tomli_w.dumps(policy)).replace(self.get_path(role, "policy.toml"))

    def offer_tables(self, dataset, tables, dataset_keys=frozendict(), **keys):
        """A new dataset has no earlier studies."""
        for name, table in zip(self.site_names, tables, strict=False):
            write_file(self.get_path(name, f"{dataset}.csv"), table)
            self.write_policy(name, dataset={dataset: {"data": f"{dataset}.csv", **dataset_keys}}, **keys)

    def start_role(self, role):
        command = (
            [self.get_path(role, "start.sh")]
            if role == "broker"
            else [*PPDM, "node", self.get_path(role), "--name", role]
        )
        with self.get_path(role, "output.log").open("w") as log:
            self.processes[role] = subprocess.Popen(command, stdout=log, stderr=log)
        if role == "broker":
            wait_for_port(self.port, self.processes[role])

    def wait_for_connection(self, role):
        wait_until(lambda: "is connected" in self.get_path(role, "output.log").read_text())

    def kill_role(self, role):
        process = self.processes.pop(role)
        process.kill()
        process.wait()

    def submit_study(self, analyst="registry", out=None, progress=None, wait=None, **keys):
        settings = {key.replace("__", "."): value for key, value in keys.items()}
        return ppdm_net.submit(
            STUDY,
            federation=self.get_path(analyst),
            name=analyst,
            settings=settings,
            out=out,
            progress=progress,
            wait=wait,
        )

    def open_store(self, role):
        return open_existing_store(self.get_path(role, "policy.toml"))

    def read_log(self, role):
        with self.open_store(role) as store:
            store.log.verify_chain()
            return list(store.log.iterate_entries())

    def list_studies(self, role, state=None):
        with self.open_store(role) as store:
            return store.list_studies(state)


@contextmanager
def start_federation(directory, site_names):
    federation = RunningFederation(directory, site_names)
    try:
        for name in site_names:
            federation.write_policy(name)
        for role in ("broker", "server", *site_names):
            federation.start_role(role)
        for role in ("server", *site_names):
            federation.wait_for_connection(role)
        yield federation
    finally:
        for role in list(federation.processes):
            federation.kill_role(role)
