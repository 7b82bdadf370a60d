"""sweep, history and report."""

import re
from pathlib import Path

import click
lazy import msgspec
lazy import polars as pl

from ppdm_net.cli import options
from ppdm_net.cli.options import PATH
from ppdm_net.cli.output import print_line, print_table, write_output
from ppdm_net.cli.progress import show_sweep_progress
from ppdm_net.errors import InputError, SessionError
lazy from ppdm_net.data.export import serialize_csv
lazy from ppdm_net.experiments import metrics
lazy from ppdm_net.experiments.history import open_history
lazy from ppdm_net.experiments.sweep import Sweep, parse_grid, run_sweep
lazy from ppdm_net.experiments.sweep_page import write_sweep_page
lazy from ppdm_net.launch.run import LaunchOptions
lazy from ppdm_net.reporting.formatting import TextTable
lazy from ppdm_net.reporting.html_page import get_figure_directory
lazy from ppdm_net.reporting.run_page import write_run_page

_database_option = click.option(
    "--db",
    "database_path",
    type=PATH,
    default="runs/history.sqlite",
    show_default=True,
    help="The history's SQLite file.",
)


@click.command("sweep")
@options.session_arguments
@click.option(
    "--vary",
    "grid_arguments",
    multiple=True,
    required=True,
    metavar="KEY=V1,V2",
    help="parties, rows, attributes, link, protocol (pooled too), broker, or any key of the session.",
)
@click.option("--repeats", "repeat_count", type=click.IntRange(1), default=1, show_default=True)
@click.option("--name", help="The sweep's name in the history. [default: from the task and keys]")
@options.network_options
@_database_option
def run_parameter_sweep(
    session_path: Path,
    settings: tuple[str, ...],
    grid_arguments: tuple[str, ...],
    repeat_count: int,
    name: str | None,
    broker: str | None,
    links: tuple[str, ...],
    database_path: Path,
) -> None:
    """Run a session at every combination of values. The same command resumes a stopped sweep."""
    options.install_termination_handlers()
    session = options.load_session_argument(session_path, settings)
    sweep = Sweep(
        session,
        session_path.parent,
        parse_grid(grid_arguments),
        repeat_count,
        LaunchOptions(broker=broker, links=links),
    )
    name = name or sweep.default_name
    with open_history(database_path, create=True) as history:
        with show_sweep_progress() as on_run:
            errors = run_sweep(sweep, history, name, on_run)
        runs = history.get_runs(name)
    if runs:
        print_table(metrics.build_sweep_table(runs))
        print_line(f"\nThe sweep {name} has {len(runs):,} runs in {database_path}. `ppdm report` plots them.")
    if errors:
        raise SessionError("\n".join(["Some runs failed; the same command retries them.", *errors]))


@click.group("history", invoke_without_command=True)
@_database_option
@click.pass_context
def history_group(context: click.Context, database_path: Path) -> None:
    """List, compare and export the runs of sweeps."""
    context.default_map = {name: {"database_path": database_path} for name in history_group.commands}
    if not context.invoked_subcommand:
        context.invoke(list_runs, sweep_name=None, database_path=database_path)


@history_group.command("list")
@click.argument("sweep_name", metavar="[SWEEP]", required=False)
@_database_option
def list_runs(sweep_name: str | None, database_path: Path) -> None:
    """List the sweeps, or the runs of one."""
    with open_history(database_path) as history:
        if sweep_name:
            print_table(metrics.build_run_table(history.get_runs(sweep_name)))
        else:
            rows = [
                (name, start_time, str(len(history.get_runs(name))))
                for name, start_time in history.get_sweeps().items()
            ]
            print_table(TextTable(["sweep", "started", "runs"], rows, text_column_count=2))


@history_group.command("compare")
@click.argument("names", metavar="SWEEP_OR_RUN...", nargs=-1, required=True)
@_database_option
def compare_runs(names: tuple[str, ...], database_path: Path) -> None:
    """Compare sweeps, or runs by number, with their ratios to the first."""
    with open_history(database_path) as history:
        print_table(metrics.build_comparison_table({name: history.get_runs(name) for name in names}))


@history_group.command("export")
@click.argument("names", metavar="[SWEEP]...", nargs=-1)
@options.create_output_option("CSV, or whole reports for a .json. [default: standard output]")
@_database_option
def export_runs(names: tuple[str, ...], output_path: Path | None, database_path: Path) -> None:
    """Export a row for each run of these sweeps, or of all."""
    with open_history(database_path) as history:
        runs = [*history.get_runs(name) for name in names or history.get_sweeps()]
    if output_path and output_path.suffix.lower() == ".json":
        text = msgspec.json.encode(runs).decode() + "\n"
    else:
        text = serialize_csv(pl.DataFrame([metrics.flatten_run(run) for run in runs], infer_schema_length=None))
    write_output(output_path or Path("-"), text)


@click.command("report")
@click.argument("source", metavar="[RUN_DIRECTORY|SWEEP]", required=False)
@click.option(
    "--reader", "party_name", metavar="PARTY", help="The party whose model the page shows. [default: the first]"
)
@options.create_output_option("The page. [default: report.html in the run's directory, or SWEEP.html]")
@_database_option
def write_page(source: str | None, party_name: str | None, output_path: Path | None, database_path: Path) -> None:
    """Write an HTML page for a run or a sweep (by default the latest), with its figures as SVG and PNG."""
    if source and Path(source).is_dir():
        output_path = output_path or Path(source, "report.html")
        write_run_page(Path(source), party_name, output_path)
    elif source and not database_path.exists():
        raise InputError(
            f"There is no run directory {source}, and no history {database_path} with a sweep of that name."
        )
    else:
        with open_history(database_path) as history:
            name = source or next(reversed(history.get_sweeps()), "")
            output_path = output_path or database_path.with_name(re.sub(r"[^\w-]", "_", name) + ".html")
            write_sweep_page(name, history.get_runs(name), output_path)
    print_line(f"Wrote {output_path}, and its figures in {get_figure_directory(output_path)}")


COMMANDS = (run_parameter_sweep, history_group, write_page)
