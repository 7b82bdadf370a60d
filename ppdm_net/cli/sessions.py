"""demo, split and run."""

from pathlib import Path
lazy import shlex

import click

from ppdm_net.cli import options
from ppdm_net.cli.options import PATH
from ppdm_net.cli.output import print_dry_run_result, print_line, print_model, print_report
from ppdm_net.cli.progress import show_session_progress
lazy from ppdm_net.config.locations import resolve_location
lazy from ppdm_net.config.validation import parse_file_format
lazy from ppdm_net.experiments.demo import DEMO_TITLES, prepare_demo
lazy from ppdm_net.experiments.split import split_source
lazy from ppdm_net.files import PREDICTIONS_FILE, RULES_FILE, SESSION_FILE, check_paths_absent, generate_output_path
lazy from ppdm_net.launch.child_process import start_fork_server
lazy from ppdm_net.launch.run import Backend, LaunchOptions, assign_stored_models, run_session
lazy from ppdm_net.reporting.formatting import format_unlabelled_rows
lazy from ppdm_net.runtime.plan import load_session
lazy from ppdm_net.tasks.storage import load_model

_DEMO_LINE_LIMIT = 12


def _format_run_command(session_path: Path) -> str:
    return shlex.join(["ppdm", "run", str(session_path)])


@click.command("demo")
@options.create_output_option("The directory for the data and results. [default: runs/demo-TIME]")
def run_demo(output_path: Path | None) -> None:
    """Run a session of each paper, and a study of three hospitals, on sample data."""
    options.install_termination_handlers()
    output_path = output_path or generate_output_path("demo")
    check_paths_absent(output_path / name for name in DEMO_TITLES)
    for name, title in DEMO_TITLES.items():
        click.secho(f"\n{title}\n", bold=True)
        session_path = prepare_demo(name, output_path / name)
        session = load_session(session_path)
        results_directory = session_path.parent / "results"
        with show_session_progress() as on_progress:
            result = run_session(
                session, session_path.parent, results_directory, LaunchOptions(), on_progress=on_progress
            )
        print_report(result.report, results_directory, shows_traffic_table=False)
        party_directory = results_directory / session.party_names[0]
        if (party_directory / PREDICTIONS_FILE).exists():
            print_line(
                f"\n{party_directory.name}'s predictions:\n{(party_directory / PREDICTIONS_FILE).read_text('utf-8')}"
            )
        elif (party_directory / RULES_FILE).exists():
            print_line(f"\nWhat {party_directory.name} can read:")
            model = load_model(party_directory)
            print_model(model, model.create_listing(None), _DEMO_LINE_LIMIT)
    print_line(
        f"\nNext: `{_format_run_command(session_path)}` repeats that session; `ppdm split` makes one from your data."
    )


@click.command("split")
@click.argument("data", metavar="DATA")
@click.option("--task", required=True, help="As in describe, logistic-regression, naive-bayes, c45 or apriori.")
@click.option("--partition", required=True, type=click.Choice(["horizontal", "vertical"]))
@click.option("--parties", "party_count", required=True, type=int, help="The number of parties.")
@click.option("--target", help="The class column. [default: the last; none for apriori]")
@click.option("--one-label-holder", is_flag=True, help="In a vertical split, give the target only to party-1.")
@options.create_output_option("The directory for the parties' files and session.toml.", required=True)
@options.settings_option
@options.file_format_options
def split_file(
    data: str,
    task: str,
    partition: str,
    party_count: int,
    target: str | None,
    one_label_holder: bool,
    output_path: Path,
    settings: tuple[str, ...],
    **file_format: object,
) -> None:
    """Divide one file among parties, and write their session file."""
    keys = {"task": task, "partition": partition, "target": target, **options.parse_settings(settings)}
    table = split_source(
        resolve_location(Path(), data),
        output_path,
        keys,
        party_count,
        has_one_label_holder=one_label_holder,
        file_format=parse_file_format(file_format),
    )
    suffix = f', with the target "{table.target.name}"' if table.target else ""
    print_line(f"Split {table.row_count:,} rows among {party_count} parties{suffix}.")
    if table.unlabelled_row_count:
        print_line(format_unlabelled_rows(table.unlabelled_row_count))
    print_line(f"Next: {_format_run_command(output_path / SESSION_FILE)}")


@click.command("run")
@options.session_arguments
@options.create_output_option("The directory for the results. [default: runs/TASK-TIME]")
@click.option("--pooled", is_flag=True, help="Run the same learner on the combined files, in one process.")
@click.option("--record", is_flag=True, help="Store each role's transcript, for `ppdm audit`. It contains the data.")
@click.option("--on", "backend", type=click.Choice(["local", "docker", "ssh"]), default="local", show_default=True)
@options.network_options
@click.option("--model", "model_directory", type=PATH, help="Classify with the models in this earlier run's directory.")
@options.consent_options
@options.dry_run_option
def run_whole_session(
    session_path: Path,
    settings: tuple[str, ...],
    output_path: Path | None,
    pooled: bool,
    record: bool,
    backend: Backend,
    broker: str | None,
    links: tuple[str, ...],
    model_directory: Path | None,
    allowed_settings: tuple[str, ...],
    public_data: bool,
    is_dry_run: bool,
) -> None:
    """Run a whole session: a process for each party, the server and the broker."""
    options.install_termination_handlers()
    with start_fork_server(backend, broker, is_pooled=pooled) as fork_server:
        session = options.load_session_argument(session_path, settings)
        if model_directory:
            session = assign_stored_models(session, model_directory)
        output_path = output_path or generate_output_path(session.task)
        launch_options = LaunchOptions(
            backend=backend,
            broker=broker,
            links=links,
            is_pooled=pooled,
            records_transcripts=record,
            is_public_data=public_data,
        )
        with show_session_progress() as on_progress:
            result = run_session(
                session,
                session_path.parent,
                output_path,
                launch_options,
                on_progress=on_progress,
                allowed_settings=allowed_settings,
                is_dry_run=is_dry_run,
                fork_server=fork_server,
            )
    if is_dry_run:
        print_dry_run_result(list(result.report.parties), result.report.warnings)
    else:
        print_report(result.report, output_path)


COMMANDS = (run_demo, split_file, run_whole_session)
