"""A Spark standalone cluster and a Spark Connect server on loopback, from the programs that pyspark ships."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

from tests.support.environment import PROJECT_ROOT, create_requirement_mark
from tests.support.processes import get_free_port, wait_until

LOOPBACK = "127.0.0.1"
_SPECIFICATION = find_spec("pyspark")
needs_spark = create_requirement_mark("Spark", _SPECIFICATION and shutil.which("java"))


def kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class Cluster:
    """`environment` is what a driver needs."""

    def __init__(self, directory, cleanup):
        self._directory = directory
        self._cleanup = cleanup
        self._status_port = get_free_port()
        port = get_free_port()
        self.url = f"spark://{LOOPBACK}:{port}"
        self.environment = {
            "SPARK_LOCAL_IP": LOOPBACK,
            "SPARK_CONF_DIR": str(directory),
            "SPARK_LOCAL_DIRS": str(directory),
            "PYSPARK_PYTHON": sys.executable,
        }
        (directory / "spark-defaults.conf").write_text(
            f"spark.driver.host {LOOPBACK}\nspark.master.rest.enabled false\nspark.ui.enabled false\n"
            f"spark.sql.warehouse.dir {directory}/warehouse\nspark.executorEnv.PYTHONPATH {PROJECT_ROOT}\n"
        )
        self.workers = []
        self._start_class("master.Master", "--port", port, "--webui-port", self._status_port)

    def _start_program(self, name, *arguments):
        command = [Path(_SPECIFICATION.origin).with_name("bin") / name, *map(str, arguments)]
        environment = os.environ | self.environment | {"SPARK_HOME": str(Path(_SPECIFICATION.origin).parent)}
        with (self._directory / "log").open("a") as log:
            process = subprocess.Popen(command, env=environment, cwd=self._directory, stdout=log, stderr=log)
        self._cleanup.callback(kill_process_tree, process)
        return process

    def _start_class(self, name, *arguments):
        return self._start_program("spark-class", f"org.apache.spark.deploy.{name}", "--host", LOOPBACK, *arguments)

    def get_status(self):
        with suppress(OSError), urllib.request.urlopen(f"http://{LOOPBACK}:{self._status_port}/json/") as response:
            return json.load(response)
        return {}

    def set_worker_count(self, count):
        """Each worker has one core."""
        while len(self.workers) > count:
            kill_process_tree(self.workers.pop())
        wait_until(self.get_status, 120)
        while len(self.workers) < count:
            directory = tempfile.mkdtemp(dir=self._directory)
            arguments = ["--cores", 1, "--memory", "2g", "--work-dir", directory, "--webui-port", get_free_port()]
            self.workers.append(self._start_class("worker.Worker", *arguments, self.url))
        wait_until(lambda: self.get_status().get("aliveworkers") == count, 120)

    @contextmanager
    def start_connect_server(self):
        port = get_free_port()
        binding = [f"spark.connect.grpc.binding.{setting}" for setting in (f"address={LOOPBACK}", f"port={port}")]
        arguments = ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "--master", self.url]
        process = self._start_program("spark-submit", *arguments, *[*("--conf", entry) for entry in binding])
        try:
            wait_until(
                lambda: any(entry.laddr.port == port for entry in psutil.Process(process.pid).net_connections()), 120
            )
            yield f"sc://{LOOPBACK}:{port}"
        finally:
            kill_process_tree(process)


@contextmanager
def start_cluster():
    with tempfile.TemporaryDirectory() as directory, ExitStack() as cleanup:
        yield Cluster(Path(directory), cleanup)
