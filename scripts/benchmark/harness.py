"""Measuring a command, and the inputs and peers that the cases share."""

import importlib
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil

import ppdm_net
from ppdm_net.reporting.formatting import format_bytes
from ppdm_net.runtime.report import Report, load_report

PEER_DIRECTORY = Path(__file__).absolute().parent / "peers"
PPDM = str(Path(sys.executable).with_name("ppdm"))
_PEER_ENVIRONMENTS = {  # The interpreter and the packages of each.
    "plain": (
        sys.executable,
        ["pandas", "scikit-learn", "statsmodels", "tableone", "mlxtend", "pyfim", "mpyc", "gmpy2"],
    ),
    "flower": (sys.executable, ["flwr"]),
    "diffprivlib": ("python3.13", ["diffprivlib", "scikit-learn<1.7", "scipy<1.16", "pandas"]),
    "psi": ("python3.13", ["openmined-psi"]),  # It has no build for a later Python.
}
_MAX_REPEATED_SECONDS = 20


class MissingInputError(Exception):
    pass


class ResultRow(NamedTuple):
    job: str
    measurement: str
    reference: str = ""
    ratio: str = ""
    target: str = ""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    loopback_bytes: int = 0  # Includes the TCP headers.
    peak_memory: int = 0  # Of all processes together, with shared pages counted once.
    output: str = ""
    report: Report | None = None

    def __str__(self) -> str:
        parts = [f"{self.seconds:.3g} s"]
        if self.loopback_bytes:
            parts.append(f"{format_bytes(self.loopback_bytes)} sent")
        if self.peak_memory:
            parts.append(format_bytes(self.peak_memory))
        return ", ".join(parts)

    def get_step_time(self) -> Measurement:
        """For a command whose output ends with the seconds of its main step."""
        return Measurement(float(self.output.split()[-1]), output=self.output)


def compare_measurements(job: str, own: Measurement, peer_name: str, peer: Measurement, target: str = "") -> ResultRow:
    """Every ratio is the peer's cost divided by that of ppdm-net."""
    costs = {
        "time": (own.seconds, peer.seconds),
        "bytes": (own.loopback_bytes, peer.loopback_bytes),
        "memory": (own.peak_memory, peer.peak_memory),
    }
    ratios = [f"{name} {peer_cost / cost:.3g}×" for name, (cost, peer_cost) in costs.items() if cost and peer_cost]
    return ResultRow(job, str(own), f"{peer_name}: {peer}", ", ".join(ratios), target)


def import_test_support(name: str) -> ModuleType:
    """The tests have the code that starts servers."""
    sys.path.append(str(PEER_DIRECTORY.parents[2]))
    return importlib.import_module(f"tests.support.{name}")


def _get_loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _get_process_tree_memory(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


@dataclass(frozen=True)
class Harness:
    work_directory: Path
    data_directory: Path | None
    repeat_count: int

    def install_peers(self) -> None:
        for name, (interpreter, packages) in _PEER_ENVIRONMENTS.items():
            environment = self.work_directory / name
            if shutil.which(interpreter) and not (environment / "installed").exists():
                subprocess.run([interpreter, "-m", "venv", environment], check=True)
                subprocess.run([environment / "bin/pip", "install", "-q", *packages], check=True)
                (environment / "installed").touch()

    def _run_command(self, command: tuple[object, ...], *, samples_memory: bool) -> Measurement:
        shutil.rmtree(self.work_directory / "out", ignore_errors=True)
        log_path = self.work_directory / "log"
        initial_bytes = _get_loopback_bytes()
        start_time = time.perf_counter()
        peak_memory = 0
        with log_path.open("w") as log:
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=self.work_directory)
            while samples_memory and process.poll() is None:
                sample_time = time.perf_counter()
                peak_memory = max(peak_memory, _get_process_tree_memory(process.pid))
                time.sleep(max(0.01, 4 * (time.perf_counter() - sample_time)))
            if process.wait():
                raise RuntimeError(f"{command} failed:\n{log_path.read_text()[-3000:]}")
        seconds = time.perf_counter() - start_time
        return Measurement(seconds, _get_loopback_bytes() - initial_bytes, peak_memory, log_path.read_text())

    def measure_command(self, *command: object) -> Measurement:
        """Run once for memory, then return the median by time of up to `repeat_count` more runs."""
        first = self._run_command(command, samples_memory=True)
        if first.seconds > _MAX_REPEATED_SECONDS:
            return first
        repeat_count = self.repeat_count if first.seconds < 4 else min(3, self.repeat_count)
        runs = [self._run_command(command, samples_memory=False) for _ in range(repeat_count)]
        return replace(sorted(runs, key=lambda run: run.seconds)[len(runs) // 2], peak_memory=first.peak_memory)

    def _get_peer_command(self, script: str, environment: str) -> tuple[Path, Path]:
        if not (self.work_directory / environment / "installed").exists():
            raise MissingInputError(f"{_PEER_ENVIRONMENTS[environment][0]} is not on the PATH")
        return self.work_directory / environment / "bin/python", PEER_DIRECTORY / script

    def measure_peer(self, script: str, *arguments: object, environment: str = "plain") -> Measurement:
        return self.measure_command(*self._get_peer_command(script, environment), *arguments)

    def run_peer(self, script: str, *arguments: object, environment: str) -> str:
        return self._run_command(
            (*self._get_peer_command(script, environment), *arguments), samples_memory=False
        ).output

    def measure_step(self, *arguments: object) -> Measurement:
        return self.measure_command(sys.executable, PEER_DIRECTORY / "ppdm_step.py", *arguments).get_step_time()

    def measure_session(self, session_path: Path, *settings: str, options: tuple[str, ...] = ()) -> Measurement:
        set_options = (f"--set={setting}" for setting in settings)
        measurement = self.measure_command(PPDM, "run", session_path, "--out", "out", *options, *set_options)
        return replace(measurement, report=load_report(self.work_directory / "out"))

    def get_public_dataset(self, name: str) -> Path:
        if not self.data_directory or not (self.data_directory / name).exists():
            raise MissingInputError(f"--data has no {name}")
        return self.data_directory / name

    def generate_table(
        self, row_count: int, column_count: int = 20, numeric_count: int = 0, cardinality: int = 5, class_count: int = 2
    ) -> Path:
        """Return a CSV file whose class depends on its first columns and on noise."""
        path = self.work_directory / f"table-{row_count}-{column_count}-{numeric_count}-{cardinality}-{class_count}.csv"
        if path.exists():
            return path
        generator = np.random.default_rng(row_count + column_count)
        categories = pl.Series([f"value{code}" for code in range(cardinality)])
        scores = generator.normal(0, 1, row_count)
        columns = {}
        for index in range(column_count):
            codes = generator.integers(0, cardinality, row_count, np.uint16)
            scores += (codes % 3) * generator.normal() * 4 / (4 + index**2)
            is_numeric = index % 2 and index < 2 * numeric_count
            columns[f"c{index}"] = (
                (codes + generator.normal(0, 1, row_count)).round(2) if is_numeric else categories.gather(codes)
            )
        labels = scores.argsort().argsort() * class_count // row_count
        columns["class"] = pl.Series([f"k{label}" for label in range(class_count)]).gather(labels)
        pl.DataFrame(columns).write_csv(path.with_suffix(".part"))
        return path.with_suffix(".part").rename(path)

    def repeat_rows(self, data_path: Path, repeat_count: int) -> Path:
        path = self.work_directory / f"{data_path.stem}-times-{repeat_count}.csv"
        pl.concat([pl.read_csv(data_path, infer_schema=False)] * repeat_count).write_csv(path)
        return path

    def split_table(
        self, data_path: Path, partition: str = "horizontal", party_count: int = 3, *, one_label_holder: bool = False
    ) -> Path:
        """Return a Naive Bayes session. A case may override the task."""
        directory = self.work_directory / f"{data_path.stem}-{partition}-{party_count}-{one_label_holder}"
        if not (directory / "session.toml").exists():
            ppdm_net.split(
                data_path,
                task="naive-bayes",
                partition=partition,
                parties=party_count,
                out=directory,
                one_label_holder=one_label_holder,
            )
        return directory / "session.toml"
