"""Runs ppdm-net and its peers on the same inputs, and prints the ratios. docs/performance.md has the method."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import node_cases
import noise_cases
import peer_cases
import session_cases
import shape_cases
import source_cases
import tree_cases
from harness import Harness, MissingInputError

from ppdm_net.files import PACKAGE_DIRECTORY

CASES = peer_cases.CASES | tree_cases.CASES | noise_cases.CASES | node_cases.CASES | session_cases.CASES
CASES |= source_cases.CASES | shape_cases.CASES
_CASES_WITHOUT_PEERS = {*session_cases.CASES, *node_cases.CASES, *source_cases.CASES, *shape_cases.CASES, "dp_time"}
_DEFAULT_WORK_DIRECTORY = Path(tempfile.gettempdir(), "ppdm-benchmark")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--data", type=Path, help="A directory with adult.csv, mushroom.csv and groceries.basket.")
@click.option("--work", type=Path, default=_DEFAULT_WORK_DIRECTORY, help="Caches the peers and the inputs.")
@click.option("--repeats", type=click.IntRange(1), default=5, help="Timed runs of a short job, besides one for memory.")
@click.option("--isolated", is_flag=True, hidden=True)
def main(names: tuple[str, ...], data: Path | None, work: Path, repeats: int, isolated: bool) -> None:
    """Run the named cases, or all. It needs Linux, iproute2 and, for J48, Debian's weka."""
    harness = Harness(work.absolute(), data and data.absolute(), repeats)
    if not isolated:  # Restart in a network namespace, whose loopback counter then has only one job's bytes.
        harness.work_directory.mkdir(parents=True, exist_ok=True)
        if not names or set(names) - _CASES_WITHOUT_PEERS:
            harness.install_peers()
        compileall.compile_dir(PACKAGE_DIRECTORY, quiet=1)  # As pip does for the peers.
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        os.execvp("unshare", [*unshare, sys.executable, *sys.argv, "--isolated"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    print("| job | ppdm-net | compared with | ratio | target |\n|---|---|---|---|---|")
    for name in names or CASES:
        try:
            for row in CASES[name](harness):
                print(f"| {' | '.join(row)} |", flush=True)
        except MissingInputError as error:
            print(f"| {name} | skipped: {error} | | | |", flush=True)


main()
