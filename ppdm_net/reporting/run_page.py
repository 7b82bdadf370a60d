"""The HTML page of one run."""

from pathlib import Path

from ppdm_net.config.schema import PrivacyConfig
from ppdm_net.errors import InputError, format_suggestion
from ppdm_net.files import COMPARISON_FILE, MODEL_FILE
from ppdm_net.reporting import formatting
from ppdm_net.reporting.html_page import HtmlPage
from ppdm_net.reporting.model_listing import render_listing
from ppdm_net.runtime.report import Report, find_model_path, load_report
from ppdm_net.tasks.evaluation_summary import EvaluationSummary, load_comparison
from ppdm_net.tasks.storage import load_model
lazy from ppdm_net.reporting import plotting, result_figures, run_figures

_MAX_MODEL_LINES = 300


def _add_traffic(page: HtmlPage, report: Report) -> None:
    page.add_elements("h2", "Messages")
    counts = f"{len(report.timeline):,} of {report.traffic.message_count:,}"
    page.add_elements("p", f"{counts} messages, each from its sender; a thicker line is a larger one.")
    page.add_figure("timeline", run_figures.plot_timeline(report))
    page.add_elements("h2", "Traffic")
    page.add_elements("p", formatting.format_traffic_summary(report))
    page.add_figure("traffic", run_figures.plot_traffic(report))
    page.add_table(formatting.build_traffic_table(report.traffic.roles))


def _add_model(page: HtmlPage, party_directory: Path) -> None:
    model = load_model(party_directory)
    page.add_elements("h2", f"The model, as {party_directory.resolve().name} may read it" if model.shard else "Result")
    listing = model.create_listing(None)
    if "odds_ratio" in listing.frame.columns and len(listing.frame) > 1:
        page.add_figure("forest", result_figures.plot_forest(listing.frame[1:]))
    limit = 0 if listing.format_table else listing.default_limit or _MAX_MODEL_LINES
    body, footer = render_listing(listing, limit, prefers_table=True)
    if isinstance(body, str):
        page.add_elements("pre", body)
    else:
        page.add_table(body)
    page.add_elements("p", footer)


def _add_evaluation(page: HtmlPage, evaluation: EvaluationSummary) -> None:
    page.add_elements("h2", "Evaluation")
    page.add_elements("p", formatting.format_accuracy(evaluation))
    if evaluation.curves:
        page.add_figure("roc", result_figures.plot_roc(evaluation))
    if any(curves.calibration for curves in evaluation.curves.values()):
        page.add_figure("calibration", result_figures.plot_calibration(evaluation))
    elif evaluation.curves:
        page.add_elements("p", "The scores stay secret-shared, so the curve has one point. The AUC uses all of them.")
    page.add_table(formatting.build_class_table(evaluation))
    page.add_figure("confusion", run_figures.plot_confusion_matrix(evaluation))


def _add_disclosures(page: HtmlPage, report: Report) -> None:
    page.add_elements("h2", "What was disclosed")
    if report.is_pooled:
        page.add_elements("p", "One process read all parties' files.")
    if report.privacy:
        values = {key: report.privacy.get(key) for key in PrivacyConfig.__struct_fields__}
        settings = (f"{key} = {str(value).lower()}" for key, value in values.items() if value)
        page.add_elements("p", f"Privacy settings: {', '.join(settings)}.")
    page.add_list(report.disclosures)


def write_run_page(run_directory: Path, party_name: str | None, page_path: Path) -> None:
    """The page shows the model of `party_name`, or by default that of the first party."""
    report = load_report(run_directory)
    if party_name and party_name not in report.parties:
        raise InputError(f'The run has no party "{party_name}".{format_suggestion(party_name, report.parties)}')
    title, *lines = formatting.format_summary(report)
    page = HtmlPage(title)
    page.add_elements("p", *lines)
    party_directory = run_directory / party_name if party_name else find_model_path(run_directory)
    with plotting.apply_style():
        if party_name or (party_directory / MODEL_FILE).exists():
            _add_model(page, party_directory)
        if report.evaluation:
            _add_evaluation(page, report.evaluation)
        if party_name and (party_directory / COMPARISON_FILE).exists():
            page.add_elements("p", formatting.format_comparison(party_name, load_comparison(party_directory)))
        if report.warnings:
            page.add_elements("h2", "Notes")
            page.add_list(report.warnings)
        if report.privacy:
            _add_disclosures(page, report)
        if not report.is_pooled:
            _add_traffic(page, report)
    page.write_files(page_path)
