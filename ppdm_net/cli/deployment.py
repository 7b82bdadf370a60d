"""keygen, provision, check and broker."""

from contextlib import suppress
from pathlib import Path
lazy import asyncio

import click

from ppdm_net.cli import options, roles
from ppdm_net.cli.output import print_line, print_table
from ppdm_net.errors import InputError, PpdmError
lazy from ppdm_net.config.federation import Federation
lazy from ppdm_net.config.schema import SERVER
lazy from ppdm_net.config.validation import is_valid_role_name
lazy from ppdm_net.crypto.identity import Identity
lazy from ppdm_net.deploy import preflight
lazy from ppdm_net.deploy.provision import (
    BROKER_DIRECTORY,
    Roster,
    get_roster_file_name,
    load_roster,
    provision_deployment,
)
lazy from ppdm_net.files import write_secret
lazy from ppdm_net.launch.brokers import create_listener
lazy from ppdm_net.launch.embedded_broker import run_embedded_broker
lazy from ppdm_net.net.address import BrokerAddress
lazy from ppdm_net.runtime.jobs import Job
lazy from ppdm_net.runtime.leakage import describe_session_leakage
lazy from ppdm_net.runtime.plan import resolve_plan


@click.command("keygen")
@click.argument("name")
@options.create_output_option("The file for the private key. [default: NAME.key]")
def generate_key(name: str, output_path: Path | None) -> None:
    """Generate a role's key pair, and print the public key. NAME is a party's, or "server"."""
    if not is_valid_role_name(name):
        raise InputError(f'"{name}" cannot name a role. Use up to 48 letters, digits, "-" and "_".')
    identity = Identity()
    output_path = output_path or Path(f"{name}.key")
    write_secret(output_path, identity.private_key + "\n")
    print_line(
        f"Wrote {output_path}; it never leaves this machine. Put this line into {name}'s table of the session file:",
        to_stderr=True,
    )
    print_line(f'public_key = "{identity.public_key}"')


def _format_start_command(roster: Roster, name: str) -> str:
    if not isinstance(roster, Federation):
        return "ppdm server session.toml" if name == SERVER else f"ppdm party session.toml --name {name}"
    if name in roster.analyst_names:
        return f"ppdm submit STUDY --federation federation.toml --name {name}"
    return f"ppdm node federation.toml --name {name}"


@click.command("provision")
@options.session_arguments
@click.option("--broker", metavar="URL", help="Where the roles reach it: mqtts://HOST:8883. [default: the session's]")
@options.create_output_option(
    "Gets a directory for each role and for the broker. An existing deployment is updated.", required=True
)
@click.option("--bind", metavar="ADDRESS", help="The IP address on which the broker listens. [default: all]")
def write_deployment(
    session_path: Path, settings: tuple[str, ...], broker: str | None, output_path: Path, bind: str | None
) -> None:
    """Deploy a session or a federation: write role directories, and Mosquitto with TLS, logins and an ACL."""
    roster = load_roster(session_path, options.parse_settings(settings))
    result = provision_deployment(roster, broker, bind, output_path)
    file_name = get_roster_file_name(roster)
    if result.is_update:
        print_line(f"Updated {output_path}; existing roles keep their passwords and keys.")
        print_line(
            f"Send every site its new {file_name}. Copy {BROKER_DIRECTORY}/ to the broker's host and restart it."
        )
    else:
        print_line(f"Wrote {output_path}.\n  {BROKER_DIRECTORY}/  ./start.sh")
    for name in result.added_roles:
        print_line(f"  {name}/  {_format_start_command(roster, name)}")
    if result.added_roles:
        print_line("Each directory contains a password. Send it only to its site, over a secure channel.")
    if result.removed_roles:
        print_line(f"The broker no longer admits {', '.join(result.removed_roles)}.")
    if result.roles_with_generated_keys:
        print_line(
            f"The file had no `public_key` for {', '.join(result.roles_with_generated_keys)}, so their private keys "
            "were generated here. That suits a trial; for private data each site runs `ppdm keygen` itself."
        )


def _run_role_checks(job: Job, *, requires_key: bool) -> list[str]:
    """Print the findings, and return the error messages."""
    errors = []
    click.secho(job.role, bold=True)
    for findings in (
        preflight.check_party_files(job),
        preflight.check_private_key(job, is_required=requires_key),
        preflight.check_broker(job),
    ):
        try:
            for finding in findings:
                if isinstance(finding, str):
                    print_line(f"  {finding}")
                else:
                    print_table(finding)
        except PpdmError as error:
            print_line("  A check failed. Its error is printed at the end.")
            errors.append(f"{job.role}: {str(error).removeprefix(f'{job.role}: ')}")
    print_line()
    return errors


@click.command("check")
@options.session_arguments
@click.option("--name", help='A party, or "server". [default: every party whose file is on this machine]')
@roles.party_file_options
@roles.connection_options
def check_site(
    session_path: Path,
    settings: tuple[str, ...],
    name: str | None,
    data: str | None,
    predict: str | None,
    **connection: str | None,
) -> None:
    """Check a site's file, key and broker connection, and list what will leave it."""
    session = options.load_session_argument(session_path, settings)
    if name:
        session = roles.override_party_files(session, name, data=data, predict=predict)
    elif data or predict or connection["key_file"]:
        raise InputError("--data, --predict and --key need --name.")
    names = [name] if name else preflight.find_local_parties(session, session_path.parent)
    errors = [
        *_run_role_checks(roles.create_job(session, session_path, role, **connection), requires_key=bool(name))
        for role in names
    ]
    print_line("What leaves a site, and who can learn what:")
    for line in describe_session_leakage(resolve_plan(session)):
        print_line(click.wrap_text(line, 100, "  - ", "    "))
    if errors:
        raise InputError("\n".join(errors))
    print_line()
    if names == session.party_names and not session.uses_stored_model:
        print_line("\n".join(preflight.check_combined_tables(session, session_path.parent)))
    else:
        print_line("The sites' files are compared with each other when the session starts.")
    print_line("All checks passed.")


@click.command("broker")
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="The address to listen on; for a LAN, this machine's."
)
@click.option("--port", type=click.IntRange(0, 65535), default=1883, show_default=True)
def run_broker(host: str, port: int) -> None:
    """Serve a broker for a trial, with no TLS and no login, until Ctrl-C."""
    listener = create_listener(host, port)
    print_line(f'Serving. In the session file: broker = "{BrokerAddress(host, listener.getsockname()[1])}"')
    with suppress(KeyboardInterrupt):
        asyncio.run(run_embedded_broker(listener))


COMMANDS = (generate_key, write_deployment, check_site, run_broker)
