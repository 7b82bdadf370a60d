"""Filtering a model's listing, and rendering it as text, CSV or a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from ppdm_net.data.export import serialize_csv
from ppdm_net.errors import InputError
from ppdm_net.reporting.formatting import TextTable, format_model_size
from ppdm_net.tasks.model import Model, ModelListing
from ppdm_net.tasks.registry import get_task_title
from ppdm_net.tasks.rule_formatting import (
    DEFAULT_RULE_LIMIT,
    EMPTY_ANTECEDENT,
    NO_RULES,
    format_rule_graph,
    format_rule_lines,
)


@dataclass(frozen=True)
class ListingFilter:
    substrings: Sequence[str] = ()
    consequent_substring: str | None = None
    minimums: Mapping[str, float] = field(default_factory=dict)  # By column.
    sort_column: str | None = None


def _contains_text(column: pl.Expr, text: str) -> pl.Expr:
    return column.str.to_lowercase().str.contains(text.lower(), literal=True)


def filter_listing(listing: ModelListing, criteria: ListingFilter) -> ModelListing:
    frame = listing.frame
    for name in filter(None, [criteria.sort_column, *criteria.minimums, criteria.consequent_substring and "then"]):
        if name not in frame.columns:
            raise InputError(f"This listing has no {name} to sort or filter by.")
    row_text = pl.concat_str(pl.col(pl.String), separator="\n")
    predicates = [_contains_text(row_text, text) for text in criteria.substrings]
    predicates += [pl.col(name) >= minimum for name, minimum in criteria.minimums.items()]
    if criteria.consequent_substring:
        predicates.append(_contains_text(pl.col("then"), criteria.consequent_substring))
    frame = frame.filter(pl.lit(value=True), *predicates)
    if criteria.sort_column:
        frame = frame.sort(criteria.sort_column, descending=criteria.sort_column != "length", maintain_order=True)
    elif len(frame) == len(listing.frame):
        return listing
    return replace(
        listing, frame=frame, format_outline=None, format_table=None, format_graph=None, default_consequent=None
    )


def _limit_rows(frame: pl.DataFrame, limit: int | None) -> pl.DataFrame:
    return frame.head(limit) if limit else frame


def export_csv(listing: ModelListing, limit: int | None) -> str:
    frame = _limit_rows(listing.frame, limit)
    if listing.default_consequent and len(frame) == len(listing.frame):
        default_rule = pl.DataFrame({"if": [EMPTY_ANTECEDENT], "then": [listing.default_consequent]})
        frame = pl.concat([frame, default_rule], how="diagonal")
    return serialize_csv(frame)


def export_graph(listing: ModelListing, limit: int | None) -> str:
    if listing.format_graph:
        return listing.format_graph()
    if "if" not in listing.frame.columns:
        raise InputError("--dot draws trees and rules.")
    return format_rule_graph(_limit_rows(listing.frame, DEFAULT_RULE_LIMIT if limit is None else limit))


def format_model_title(model: Model) -> str:
    shard = f" ({model.shard.party}'s shard)" if model.shard else ""
    size = format_model_size(model.summarize_size())
    title = f"{get_task_title(model.task_name)} model of {model.row_count:,} rows{shard}: {size}"
    return "\n".join([title, *(model.privacy.format_lines() if model.privacy else ())])


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return format(value, ".2f" if 100 <= abs(value) < 1e12 else ".4g").removesuffix(".00")
    return "" if value is None else str(value)


def render_listing(
    listing: ModelListing, limit: int | None, *, prefers_table: bool = False
) -> tuple[str | TextTable, str]:
    """Return the first `limit` lines (0 for all, None for the listing's default), and a footer."""
    limit = listing.default_limit if limit is None else limit
    frame = _limit_rows(listing.frame, limit)
    omitted_count = len(listing.frame) - len(frame)
    body: str | TextTable
    if listing.format_table:
        header, rows, footer = listing.format_table()
        body = TextTable(header, rows[: limit or None])
        omitted_count = len(rows) - len(body.rows)
        if not omitted_count:
            return body, footer
    elif listing.format_outline:
        lines = list(listing.format_outline())
        body = "\n".join(lines[: limit or None])
        omitted_count = len(lines[limit:]) if limit else 0
    elif "if" in frame.columns and not prefers_table:
        body = "\n".join(format_rule_lines(frame)) or NO_RULES
    else:
        body = TextTable(
            frame.columns, [list(map(_format_cell, row)) for row in frame.iter_rows()], listing.text_column_count
        )
    if omitted_count:
        return body, f"... and {omitted_count:,} more; `ppdm show --limit 0` prints all."
    return body, f"ELSE {listing.default_consequent}" if listing.default_consequent else ""
