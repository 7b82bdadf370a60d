"""audit and reproduce."""

from pathlib import Path

import click

from ppdm_net.cli import options
from ppdm_net.cli.options import PATH
from ppdm_net.cli.output import print_line, print_table
from ppdm_net.cli.progress import show_sweep_progress
lazy from ppdm_net.data.reader import require_files
lazy from ppdm_net.experiments.audit.result import AUDIT_FILE, run_audit
lazy from ppdm_net.experiments.history import open_history
lazy from ppdm_net.experiments.papers import PaperExperiments
lazy from ppdm_net.experiments.sweep_page import write_sweep_page
lazy from ppdm_net.files import SAMPLE_DATA_DIRECTORY, generate_output_path
lazy from ppdm_net.reporting.html_page import is_plotting_available


@click.command("audit")
@click.argument("run_directory", metavar="DIR", type=PATH)
def audit_run(run_directory: Path) -> None:
    """Attack the transcripts of `ppdm run --record` as a semi-honest broker, server and party."""
    result = run_audit(run_directory)
    print_table(result.build_disclosure_table())
    print_line()
    print_table(result.build_score_table())
    if result.run.is_vertical:
        print_line(
            f"\nUnder {result.run.report.protocol}, the server's best attack recovers {result.cell_recovery_rate:.1%} "
            f"of the training cells; guessing recovers {result.cell_baseline_rate:.1%}."
        )
    else:
        print_line(
            f"\nUnder {result.run.report.protocol}, no message has a value for each row, so the attack on cells is "
            f"the guess ({result.cell_baseline_rate:.1%}) by construction. The attacks on counts measure the leakage."
        )
    if result.key_search_seconds:
        minutes = result.key_search_seconds / 60
        print_line(f"With one ciphertext, a search of all 8-digit keys takes about {minutes:.0f} minutes on one core.")
    print_line(f"Wrote {run_directory / AUDIT_FILE}")


@click.command("reproduce")
@click.option("--paper", "paper_numbers", type=click.IntRange(1, 3), multiple=True, help="[default: all three]")
@click.option(
    "--heart", "heart_path", type=PATH, help="Your copy of Statlog Heart. [default: the sample Cleveland set]"
)
@click.option(
    "--pima", "pima_path", type=PATH, help="Your copy of PIMA, such as Weka's diabetes.arff. [default: omitted]"
)
@click.option(
    "--repeats", "repeat_count", type=click.IntRange(1), default=3, show_default=True, help="Of each timed run."
)
@options.create_output_option(
    "The directory for the history and pages; an existing one resumes. [default: runs/papers-TIME]"
)
def reproduce_papers(
    paper_numbers: tuple[int, ...],
    heart_path: Path | None,
    pima_path: Path | None,
    repeat_count: int,
    output_path: Path | None,
) -> None:
    """Rerun the papers' experiments, and print their results beside ours."""
    options.install_termination_handlers()
    data_paths = {"heart": heart_path or SAMPLE_DATA_DIRECTORY / "heart.csv"} | (
        {"pima": pima_path} if pima_path else {}
    )
    for path in data_paths.values():
        require_files(path)
    output_path = output_path or generate_output_path("papers")
    with open_history(output_path / "history.sqlite", create=True) as history:
        with show_sweep_progress() as on_run:
            papers = PaperExperiments(history, repeat_count, on_run)
            generators = {
                1: papers.reproduce_paper_1(),
                2: papers.reproduce_paper_2(data_paths),
                3: papers.reproduce_paper_3(),
            }
            sections = [*generators[number] for number in sorted(set(paper_numbers or generators))]
        for title, table in sections:
            print_line(f"\n{title}")
            print_table(table)
        for name in history.get_sweeps() if is_plotting_available() else ():
            page_path = output_path / f"{name}.html"
            if not page_path.exists():
                write_sweep_page(name, history.get_runs(name), page_path)
    print_line(f"\nThe runs{' and their pages' if is_plotting_available() else ''} are in {output_path}")


COMMANDS = (audit_run, reproduce_papers)
