"""node, requests and log: the commands of a site's operator."""

from pathlib import Path
lazy import os

import click
lazy import polars as pl

from ppdm_net.cli import roles
from ppdm_net.cli.options import PATH
from ppdm_net.cli.output import print_line, print_table, write_output
from ppdm_net.errors import InputError
lazy from ppdm_net.config.federation import load_federation
lazy from ppdm_net.config.policy import POLICY_FILE
lazy from ppdm_net.data.export import serialize_csv
lazy from ppdm_net.node import approvals, service
lazy from ppdm_net.node.audit_log import LogEntry
lazy from ppdm_net.node.messages import StudyState
lazy from ppdm_net.node.site import Site
lazy from ppdm_net.reporting.formatting import TextTable
lazy from ppdm_net.runtime.credentials import CredentialLocation
lazy from ppdm_net.runtime.jobs import CredentialPaths

_policy_option = click.option(
    "--policy", "policy_path", type=PATH, default="policy.toml", show_default=True, help="The site's policy file."
)
_request_argument = click.argument("id_prefix", metavar="ID")


@click.command("node")
@click.argument("federation_path", metavar="FEDERATION", type=PATH)
@click.option("--name", required=True, help='This site\'s name in the federation file, or "server".')
@click.option("--policy", "policy_path", type=PATH, help="[default: policy.toml beside the federation file]")
@roles.connection_options
def run_node(
    federation_path: Path, name: str, policy_path: Path | None, broker: str | None, **paths: str | None
) -> None:
    """Serve the studies that this site's policy allows, until stopped."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # A fork would lose its threads.
    if policy_path and not policy_path.exists():
        raise InputError(f"There is no policy {policy_path}.")
    broker = broker or load_federation(federation_path).broker or ""
    location = CredentialLocation(name, str(federation_path.parent), CredentialPaths(**paths), broker)
    site = Site(federation_path, policy_path or federation_path.with_name(POLICY_FILE), location)
    service.run_node(site, print_line)


@click.group("requests")
def requests_group() -> None:
    """List, read, approve and reject the studies that analysts submitted to this site."""


@requests_group.command("list")
@click.option("--pending", "is_pending_only", is_flag=True, help="Only those that await a decision.")
@_policy_option
def list_requests(policy_path: Path, is_pending_only: bool) -> None:
    """List the requests, the newest last."""
    with approvals.open_existing_store(policy_path) as store:
        studies = store.list_studies(StudyState.PENDING if is_pending_only else None)
    rows = [
        (
            study.study_id,
            study.status.state,
            study.submission.analyst,
            study.summary,
            study.status.message.partition("\n")[0][:80],
        )
        for study in studies
    ]
    print_table(TextTable(["ID", "state", "analyst", "study", "reason"], rows, text_column_count=5))


@requests_group.command("show")
@_request_argument
@_policy_option
def show_request(id_prefix: str, policy_path: Path) -> None:
    """Show a study, what would leave the site, and who would learn what."""
    with approvals.open_existing_store(policy_path) as store:
        study = approvals.find_request(store, id_prefix)
        spent_epsilon = store.log.get_spent_epsilon()
    submission = study.submission
    print_line(
        f"{study.study_id} from {submission.analyst}, with {', '.join(submission.party_names)}: {study.status.state}"
    )
    print_line("\n".join(filter(None, [study.status.message, study.local_error])))
    print_line("".join(f"\n  | {line}" for line in submission.text.splitlines()))
    if study.summary:
        print_line("\nWhat leaves this site, and who can learn what:")
        for line in approvals.describe_disclosures(study):
            print_line(click.wrap_text(line, 100, "  - ", "    "))
    if spent_epsilon:
        print_line(f"\nThis site has spent ε = {spent_epsilon:g} so far.")


def _decide_request(policy_path: Path, id_prefix: str, reason: str, *, is_approved: bool) -> None:
    with approvals.open_existing_store(policy_path) as store:
        study = approvals.decide_request(store, id_prefix, reason, is_approved=is_approved)
    print_line(f"{'Approved' if is_approved else 'Rejected'} {study.study_id}.")


@requests_group.command("approve")
@_request_argument
@_policy_option
def approve_request(id_prefix: str, policy_path: Path) -> None:
    """Let a pending study run."""
    _decide_request(policy_path, id_prefix, "", is_approved=True)


@requests_group.command("reject")
@_request_argument
@click.option("--reason", default="", help="The analyst and the log get it.")
@_policy_option
def reject_request(id_prefix: str, reason: str, policy_path: Path) -> None:
    """Refuse a study that has not started."""
    _decide_request(policy_path, id_prefix, reason[:1000], is_approved=False)


@click.command("log")
@_policy_option
@click.option("--verify", "verifies", is_flag=True, help="Check the chain of hashes, and print the last.")
@click.option("--csv", "csv_path", type=PATH, help="Write all fields to this file, or to standard output for -.")
def show_log(policy_path: Path, verifies: bool, csv_path: Path | None) -> None:
    """Print or verify this site's audit log."""
    with approvals.open_existing_store(policy_path) as store:
        entries = list(store.log.iterate_entries())
        if verifies:
            print_line(
                "The log is intact. It has {:,} entries, and the last hash is {}".format(*store.log.verify_chain())
            )
    if csv_path:
        write_output(
            csv_path,
            serialize_csv(pl.DataFrame(entries, list(LogEntry._fields), orient="row", infer_schema_length=None)),
        )
    elif not verifies:
        rows = [
            (
                *entry[1:5],
                " ".join(entry.detail.split())[:70],
                f"{entry.bytes_sent:,}" if entry.bytes_sent else "",
                f"{entry.epsilon:g}" if entry.epsilon else "",
                (entry.result_digest or "")[:12],
            )
            for entry in entries
        ]
        print_table(
            TextTable(
                ["time", "study", "analyst", "event", "detail", "bytes sent", "ε", "digest"], rows, text_column_count=5
            )
        )


COMMANDS = (run_node, requests_group, show_log)
