"""server, party, and the hidden command through which a launcher starts a role."""

import os
import sys
from pathlib import Path
from typing import NoReturn
lazy import copy

import click

from ppdm_net.cli import options, output
from ppdm_net.cli.options import PATH
from ppdm_net.cli.output import print_line
from ppdm_net.cli.progress import show_session_progress
from ppdm_net.errors import InputError, format_suggestion
lazy from ppdm_net.config.locations import get_absolute_location
lazy from ppdm_net.config.schema import SERVER, Session
lazy from ppdm_net.files import generate_output_path
lazy from ppdm_net.net.address import EMBEDDED_BROKER, MANAGED_BROKERS
lazy from ppdm_net.reporting.formatting import build_traffic_table, format_model_size
lazy from ppdm_net.runtime.consent import ALL_SETTINGS, check_consent
lazy from ppdm_net.runtime.jobs import CredentialPaths, Failed, Job
lazy from ppdm_net.runtime.plan import resolve_plan
lazy from ppdm_net.runtime.process import execute_job, execute_stdin_job
lazy from ppdm_net.runtime.records import RoleRecord
lazy from ppdm_net.runtime.report import RoleTraffic

connection_options = options.combine_decorators(
    click.option("--broker", metavar="URL", help="[default: the session's]"),
    click.option("--key", "key_file", help="The private key. [default: NAME.key beside the session]"),
    click.option("--password-file", help="[default: $PPDM_PASSWORD, else NAME.password beside the session]"),
    click.option(
        "--ca-file", help="The CA certificate for mqtts. [default: ca.crt beside the session, else the system's]"
    ),
    click.option("--cert-file", "certificate_file", help="A TLS client certificate. [default: NAME.crt]"),
    click.option("--cert-key-file", "certificate_key_file", help="Its private key. [default: NAME.crt.key]"),
)
party_file_options = options.combine_decorators(
    click.option("--data", metavar="PATH|URL", help="This party's rows, instead of the session's `data`."),
    click.option("--predict", metavar="PATH|URL", help="Rows to classify, instead of the session's `predict`."),
)
_role_options = options.combine_decorators(
    options.session_arguments,
    options.create_output_option("The directory for the results. [default: runs/TASK-TIME]"),
    click.option(
        "--wait",
        "handshake_timeout",
        type=click.FloatRange(1),
        help="Seconds to wait for the other roles to connect. [default: `timeout`]",
    ),
    connection_options,
    options.dry_run_option,
)


def override_party_files(session: Session, name: str, **locations: Path | str | None) -> Session:
    if name not in session.roles:
        names = session.party_names
        raise InputError(
            f'Unknown party "{name}": the session lists {", ".join(names)}.{format_suggestion(name, names)}'
        )
    keys = {key: get_absolute_location(str(text)) for key, text in locations.items() if text}
    return resolve_plan(session.replace_role_keys({name: keys})).session


def create_job(
    session: Session, session_path: Path, role: str, broker: str | None = None, **credential_paths: str | None
) -> Job:
    return Job(
        session=session,
        role=role,
        broker=broker or session.broker or EMBEDDED_BROKER,
        session_directory=str(session_path.parent),
        credential_paths=CredentialPaths(**credential_paths),
    )


def _exit_immediately(exit_status: int) -> NoReturn:
    """After a failure, the protocol's thread may still be computing."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(exit_status)


def _print_record(record: RoleRecord, directory: Path) -> None:
    print_line(f"Done in {record.seconds:.1f} s, with {', '.join(record.party_names)}.")
    if record.model_size:
        suffix = f"; {record.row_count:,} rows here" if record.row_count else ""
        print_line(f"Model of {record.model_row_count:,} rows{suffix}: {format_model_size(record.model_size)}")
    if record.guarantee:
        print_line("\n".join(record.guarantee.format_lines()))
    output.print_result_table(directory)
    output.print_evaluation(record.evaluation)
    output.print_site_results(directory)
    print_line()
    output.print_table(build_traffic_table({record.role: RoleTraffic.from_phases(record.phases, record.peak_memory)}))
    output.print_warnings(record.warnings or ())


def _run_role(job: Job, output_directory: Path | None, handshake_timeout: float | None, *, is_dry_run: bool) -> None:
    if job.broker in MANAGED_BROKERS:
        raise InputError("A role on its own needs a running broker. Set `broker` in the session file, or --broker URL.")
    output_directory = output_directory or generate_output_path(job.session.task)
    job = copy.replace(
        job,
        output_directory=str(output_directory),
        handshake_timeout=handshake_timeout,
        writes_report=not is_dry_run,
        is_dry_run=is_dry_run,
    )
    with show_session_progress() as on_progress:
        result = execute_job(job, on_progress)
    if isinstance(result, Failed):
        print_line(f"Error: {result.message}", to_stderr=True)
        _exit_immediately(result.exit_status)
    if is_dry_run:
        output.print_dry_run_result(result.record.party_names, result.record.warnings or ())
        return
    _print_record(result.record, output_directory / job.role)
    print_line(
        f"\nFiles in {output_directory / job.role}: {output.format_directory_entries(output_directory / job.role)}"
    )


@click.command("server")
@_role_options
def run_server(
    session_path: Path,
    settings: tuple[str, ...],
    output_path: Path | None,
    handshake_timeout: float | None,
    is_dry_run: bool,
    **connection: str | None,
) -> None:
    """Run the third party or mining server of a deployment."""
    session = options.load_session_argument(session_path, settings)
    _run_role(
        create_job(session, session_path, SERVER, **connection), output_path, handshake_timeout, is_dry_run=is_dry_run
    )


@click.command("party")
@_role_options
@click.option("--name", required=True, help="This party's name in the session file.")
@party_file_options
@click.option("--model", type=PATH, help="This party's stored model, to classify with.")
@options.consent_options
def run_party(
    session_path: Path,
    settings: tuple[str, ...],
    output_path: Path | None,
    handshake_timeout: float | None,
    is_dry_run: bool,
    name: str,
    data: str | None,
    predict: str | None,
    model: Path | None,
    allowed_settings: tuple[str, ...],
    public_data: bool,
    **connection: str | None,
) -> None:
    """Run one party of a deployment."""
    session = options.load_session_argument(session_path, settings)
    if name == SERVER:
        raise InputError("Start the server with `ppdm server`.")
    session = override_party_files(session, name, data=data, predict=predict, model=model)
    check_consent(resolve_plan(session), [ALL_SETTINGS] if public_data else allowed_settings, name)
    _run_role(
        create_job(session, session_path, name, **connection), output_path, handshake_timeout, is_dry_run=is_dry_run
    )


@click.command("role", hidden=True)
@click.option("--remote", is_flag=True, help="The launcher is at another site, so errors quote no cell.")
def run_launched_role(remote: bool) -> None:
    """Run the job on standard input, for `ppdm run --on ssh` and `--on docker`."""
    execute_stdin_job(redacts_errors=remote)
    _exit_immediately(0)


COMMANDS = (run_server, run_party, run_launched_role)
