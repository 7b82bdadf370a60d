"""show and predict."""

from pathlib import Path

import click

from ppdm_net.cli import options, output
from ppdm_net.cli.options import PATH
from ppdm_net.cli.output import print_line, write_output
lazy from ppdm_net.config.locations import resolve_location
lazy from ppdm_net.config.validation import parse_file_format
lazy from ppdm_net.data.export import serialize_csv_batches
lazy from ppdm_net.data.read_progress import observe_reads
lazy from ppdm_net.reporting import model_listing
lazy from ppdm_net.runtime.report import find_model_path
lazy from ppdm_net.tasks.model import ListingView
lazy from ppdm_net.tasks.prediction import predict_locally
lazy from ppdm_net.tasks.sql import export_sql
lazy from ppdm_net.tasks.storage import load_model


@click.command("show")
@click.argument("model_path", metavar="MODEL", type=PATH)
@click.option("--rules", "view", flag_value="rules", help="A tree as IF-THEN rules.")
@click.option("--itemsets", "view", flag_value="itemsets", help="Apriori's frequent itemsets.")
@click.option("--classifier", "view", flag_value="classifier", help="Apriori's class rules, in order.")
@click.option("--contains", "substrings", multiple=True, metavar="TEXT", help="Only lines that contain this.")
@click.option("--then", "consequent_substring", metavar="TEXT", help="Only rules whose consequent contains this.")
@click.option("--min-support", "support", type=click.FloatRange(0, 1))
@click.option("--min-confidence", "confidence", type=click.FloatRange(0, 1))
@click.option("--min-lift", "lift", type=click.FloatRange(0))
@click.option("--sort", "sort_column", type=click.Choice(["support", "confidence", "lift", "length"]))
@click.option("--limit", type=click.IntRange(0), help="Lines to show; 0 for all. [default: 25 for Apriori]")
@click.option("--csv", "csv_path", type=PATH, help="Write CSV to this file, or to standard output for -.")
@click.option("--dot", "graph_path", type=PATH, help="Write Graphviz to this file, or to standard output for -.")
def show_model(
    model_path: Path,
    view: str | None,
    substrings: tuple[str, ...],
    consequent_substring: str | None,
    sort_column: str | None,
    limit: int | None,
    csv_path: Path | None,
    graph_path: Path | None,
    **minimum_options: float | None,
) -> None:
    """Print or export a model. MODEL is a model.json, a party's directory or a run's."""
    model = load_model(find_model_path(model_path))
    minimums = {name: minimum for name, minimum in minimum_options.items() if minimum is not None}
    criteria = model_listing.ListingFilter(substrings, consequent_substring, minimums, sort_column)
    listing = model_listing.filter_listing(model.create_listing(ListingView(view) if view else None), criteria)
    if graph_path:
        write_output(graph_path, model_listing.export_graph(listing, limit))
    if csv_path:
        write_output(csv_path, model_listing.export_csv(listing, limit))
    if not (graph_path or csv_path):
        output.print_model(model, listing, limit)


@click.command("predict")
@click.argument("model_path", metavar="MODEL", type=PATH)
@click.argument("data", metavar="DATA")
@options.create_output_option("The CSV file to write. [default: standard output]")
@options.file_format_options
def predict_file(model_path: Path, data: str, output_path: Path | None, **file_format: object) -> None:
    """Classify the rows of a file with a stored model."""
    with observe_reads(lambda amount: print_line(f"Read {amount}", to_stderr=True)):
        predictions, warnings = predict_locally(
            load_model(find_model_path(model_path)), resolve_location(Path(), data), parse_file_format(file_format)
        )
    write_output(output_path or Path("-"), serialize_csv_batches(predictions))
    for warning in warnings:
        print_line(f"Note: {warning}", to_stderr=True)


@click.command("export")
@click.argument("model_path", metavar="MODEL", type=PATH)
@click.option("--sql", "dialect", required=True, metavar="DIALECT", help="As in sqlite, postgres, duckdb or spark.")
@click.option("--table", "table_name", required=True, metavar="NAME", help="The table whose rows it classifies.")
@options.create_output_option("The file to write. [default: standard output]")
def export_model(model_path: Path, dialect: str, table_name: str, output_path: Path | None) -> None:
    """Print a SELECT of a table's columns and the model's `prediction`."""
    write_output(output_path or Path("-"), export_sql(load_model(find_model_path(model_path)), dialect, table_name))


COMMANDS = (show_model, predict_file, export_model)
