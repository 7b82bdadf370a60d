"""Printing lines, tables and results. Every function escapes control characters."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
lazy from rich.cells import cell_len

from ppdm_net.text import escape_control_characters
lazy from ppdm_net.config.schema import SERVER
lazy from ppdm_net.files import (
    COEFFICIENTS_FILE,
    COMPARISON_FILE,
    REPORT_FILE,
    SUMMARY_FILE,
    WARNINGS_FILE,
    read_text,
    write_new_file,
)
lazy from ppdm_net.reporting import formatting, model_listing
lazy from ppdm_net.runtime.report import Report
lazy from ppdm_net.tasks.evaluation_summary import EvaluationSummary, load_comparison
lazy from ppdm_net.tasks.model import Model, ModelListing
lazy from ppdm_net.tasks.storage import load_model

_MAX_LISTED_PARTIES = 10
_MAX_RESULT_LINES = 200


def print_line(text: str = "", *, to_stderr: bool = False) -> None:
    click.echo(escape_control_characters(text), err=to_stderr)


def write_output(path: Path, text: Iterable[str]) -> None:
    """Write to a new file, or to standard output if `path` is "-"."""
    if str(path) == "-":
        for chunk in [text] if isinstance(text, str) else text:
            click.echo(escape_control_characters(chunk) if sys.stdout.isatty() else chunk, nl=False)
    else:
        write_new_file(path, text)
        print_line(f"Wrote {path}", to_stderr=True)


def _get_display_width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def print_table(table: formatting.TextTable) -> None:
    """Unlike a table from rich, this never truncates or wraps a cell."""
    rows = [table.header, *table.rows]
    widths = [max(map(_get_display_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = []
        for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - _get_display_width(cell))
            cells.append(cell + padding if index < table.text_column_count else padding + cell)
        print_line("  " + "  ".join(cells).rstrip())


def print_model(model: Model, listing: ModelListing, limit: int | None) -> None:
    print_line(f"{model_listing.format_model_title(model)}\n")
    _print_listing(listing, limit)


def _print_listing(listing: ModelListing, limit: int | None) -> None:
    body, footer = model_listing.render_listing(listing, limit)
    if isinstance(body, str):
        print_line(body)
    else:
        print_table(body)
    if footer:
        print_line(footer)


def print_result_table(party_directory: Path) -> None:
    """Print a descriptive table or a regression's coefficients. Other models are too long."""
    if any((party_directory / name).exists() for name in (SUMMARY_FILE, COEFFICIENTS_FILE)):
        print_line()
        _print_listing(load_model(party_directory).create_listing(None), _MAX_RESULT_LINES)


def print_site_results(party_directory: Path) -> None:
    """Print what only that party's operator may see."""
    if (party_directory / WARNINGS_FILE).exists():
        print_warnings([read_text(party_directory / WARNINGS_FILE, "the warnings").strip()])
    if (party_directory / COMPARISON_FILE).exists():
        print_line(formatting.format_comparison(party_directory.name, load_comparison(party_directory)))


def print_evaluation(evaluation: EvaluationSummary | None) -> None:
    if evaluation:
        print_line(f"\n{formatting.format_accuracy(evaluation)}")
        print_table(formatting.build_class_table(evaluation))


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_line(f"\nNote: {warning}")


def print_dry_run_result(party_names: Sequence[str], warnings: Iterable[str]) -> None:
    print_line(f"The files of {', '.join(party_names)} fit together. Nothing was trained or stored.")
    print_warnings(warnings)


def format_directory_entries(directory: Path) -> str:
    return " ".join(sorted(path.name for path in directory.iterdir()))


def print_report(report: Report, output_directory: Path, *, shows_traffic_table: bool = True) -> None:
    print_line("\n".join(formatting.format_summary(report)))
    print_result_table(output_directory / next(iter(report.parties)))
    print_evaluation(report.evaluation)
    for name in list(report.parties)[:_MAX_LISTED_PARTIES]:
        print_site_results(output_directory / name)
    if not report.is_pooled:
        print_line(f"\n{formatting.format_traffic_summary(report)}")
        if shows_traffic_table:  # Two columns are dropped, so that it is at most 80 characters wide.
            print_table(formatting.build_traffic_table(report.traffic.roles).drop_columns("payload", "memory"))
    print_warnings(report.warnings)
    print_line(f"\nFiles in {output_directory}\n  {REPORT_FILE}")
    for role in [*list(report.parties)[:_MAX_LISTED_PARTIES], *([] if report.is_pooled else [SERVER])]:
        print_line(f"  {role}/  {format_directory_entries(output_directory / role)}")
    if report.remote_output_directory:
        print_line(
            f"Each host stores its results and predictions in {report.remote_output_directory} under its `folder`."
        )


def print_study_report(report: Report, output_directory: Path) -> None:
    print_line("\n".join([*formatting.format_summary(report), f"Sites: {', '.join(report.parties)}"]))
    print_result_table(output_directory)
    print_evaluation(report.evaluation)
    print_warnings(report.warnings)
    print_line(f"\nFiles in {output_directory}: {format_directory_entries(output_directory)}")
