"""submit, datasets and cancel: the commands of an analyst."""

from pathlib import Path
from typing import Any
lazy import asyncio
lazy from collections.abc import Awaitable, Callable
lazy from functools import partial

import click

from ppdm_net.cli import options, output, roles
from ppdm_net.cli.options import PATH
from ppdm_net.cli.output import print_line
lazy from ppdm_net.files import generate_output_path
lazy from ppdm_net.node import analyst
lazy from ppdm_net.node.client import NodeClient, run_as_analyst
lazy from ppdm_net.node.study import serialize_study
lazy from ppdm_net.runtime.jobs import CredentialPaths
lazy from ppdm_net.runtime.process import run_interruptibly

_analyst_options = options.combine_decorators(
    click.option("--federation", "federation_path", type=PATH, required=True, help="The federation file."),
    click.option("--name", required=True, help="This analyst's name in it."),
    roles.connection_options,
)


def _run_action[Result](act: Callable[[NodeClient], Awaitable[Result]], connection: dict[str, Any]) -> Result:
    federation_path, name, broker = (connection.pop(key) for key in ("federation_path", "name", "broker"))
    try:
        result: Result = run_interruptibly(
            run_as_analyst(federation_path, name, CredentialPaths(**connection), broker, act)
        )
        return result
    except asyncio.CancelledError:
        raise click.Abort from None


@click.command("submit")
@click.argument("study_path", metavar="STUDY", type=PATH)
@options.settings_option
@_analyst_options
@options.create_output_option("The directory for the result. [default: runs/study-TIME]")
@click.option(
    "--wait", "approval_timeout", type=click.FloatRange(1), help="Seconds to wait for approvals. [default: no limit]"
)
def submit_study(
    study_path: Path,
    settings: tuple[str, ...],
    output_path: Path | None,
    approval_timeout: float | None,
    **connection: Any,
) -> None:
    """Send a study to the sites' nodes, follow it, and fetch its result. Ctrl-C cancels it."""
    output_path = output_path or generate_output_path("study")
    last_phases: dict[str, str] = {}

    def print_progress(role: str, phase: str) -> None:
        if last_phases.get(role) != phase:
            last_phases[role] = phase
            print_line(f"  {role}: {phase}", to_stderr=True)

    act = partial(
        analyst.submit_study,
        text=serialize_study(study_path, options.parse_settings(settings)),
        output_directory=output_path,
        approval_timeout=approval_timeout,
        on_submitted=lambda study_id: print_line(f"Study {study_id}", to_stderr=True),
        on_progress=print_progress,
    )
    output.print_study_report(_run_action(act, connection), output_path)


@click.command("datasets")
@_analyst_options
def list_datasets(**connection: Any) -> None:
    """List the datasets and columns that each site offers to this analyst."""
    for site_name, datasets in _run_action(analyst.list_datasets, connection).items():
        print_line(f"{site_name}{': no response' if datasets is None else '' if datasets else ': nothing on offer'}")
        for dataset_name, columns in (datasets or {}).items():
            print_line(f"  {dataset_name}: {', '.join(columns) or '(the site cannot read it)'}")


@click.command("cancel")
@click.argument("study_id", metavar="ID")
@_analyst_options
def cancel_study(study_id: str, **connection: Any) -> None:
    """Cancel a study at every site."""
    for role, state in _run_action(partial(analyst.cancel_study, study_id=study_id), connection).items():
        print_line(f"{role}: {state}")


COMMANDS = (submit_study, list_datasets, cancel_study)
