"""A descriptive table in the layout of a paper's Table 1."""

import math

from ppdm_net.data.column import ColumnType
from ppdm_net.data.inference.dates import format_date
from ppdm_net.tasks.describe.model import CategorySummary, ColumnSummary, NumberSummary, SummaryModel
from ppdm_net.tasks.model import Field, FormattedTable
from ppdm_net.text import format_p_value

_INDENT = "\N{NO-BREAK SPACE}" * 2
_BLANK = "-"


def _format_count(count: float | None, total: float | None) -> str:
    if count is None:
        return _BLANK
    return f"{count:,.0f} ({100 * count / total:.1f})" if total else f"{count:,.0f}"


def _format_comparison(summary: ColumnSummary) -> list[str]:
    return [format_p_value(summary.p_value), _BLANK if summary.smd is None else f"{summary.smd:.3f}"]


def _format_category_rows(name: str, summary: CategorySummary, sizes: list[int]) -> list[list[str]]:
    """Percentages are of the known values, or of all rows where the number of missing ones is hidden."""
    totals = [size - (missing or 0) for size, missing in zip(sizes, summary.missing, strict=True)]
    rows = [[f"{name}, n (%)", *[""] * len(sizes), *_format_comparison(summary)]]
    for level, counts in zip(summary.categories, summary.counts, strict=True):
        rows.append([_INDENT + level, *map(_format_count, counts, totals, strict=True)])
    return rows


def _format_number_rows(field: Field, summary: NumberSummary) -> list[list[str]]:
    scale = summary.sd[0] or abs(summary.mean[0] or 0) or 1
    digit_count = max(1, 1 - math.floor(math.log10(scale)))

    is_rounded = None in summary.missing  # Then trailing zeros would overstate the precision of its moments.

    def format_amount(value: float | None, *, is_moment: bool = True) -> str:
        text = _BLANK if value is None else f"{value:,.{digit_count}f}"
        return text.rstrip("0").rstrip(".") if is_moment and is_rounded else text

    def format_value(value: float | None, *, is_moment: bool = False) -> str:
        is_date = field.column_type is ColumnType.DATE
        return format_date(round(value)) if is_date and value is not None else format_amount(value, is_moment=is_moment)

    means = [
        f"{format_value(mean, is_moment=True)} ({format_amount(sd)})"
        for mean, sd in zip(summary.mean, summary.sd, strict=True)
    ]
    medians = [
        _BLANK if median is None else f"{format_value(median)} [{format_value(first)}, {format_value(third)}]"
        for first, median, third in zip(summary.q1, summary.median, summary.q3, strict=True)
    ]
    comparison = [text.removesuffix("0") if is_rounded else text for text in _format_comparison(summary)]
    return [[f"{field.name}, mean (SD)", *means, *comparison], [f"{_INDENT}median [Q1, Q3]", *medians]]


def format_table_one(model: SummaryModel) -> FormattedTable:
    sizes = [model.row_count, *model.class_counts]
    header = [model.target or "", *model.group_names, *(["p", "SMD"] if model.classes else [])]
    rows = [["n", *(f"{size:,}" for size in sizes)]]
    for field, summary in zip(model.fields, model.columns, strict=True):
        if isinstance(summary, CategorySummary):
            rows += _format_category_rows(field.name, summary, sizes)
        else:
            rows += _format_number_rows(field, summary)
        if any(count != 0 for count in summary.missing):
            rows.append([f"{_INDENT}missing", *(_format_count(count, None) for count in summary.missing)])
    rows = [(row + [""] * len(header))[: len(header)] for row in rows]
    has_blank = any(_BLANK in row[1:] for row in rows)
    footer = f'"{_BLANK}" is undefined, or hidden so that no small group shows.' if has_blank else ""
    if model.count_deviation is not None:
        footer += (
            f" Every figure has noise: a count in one class has a deviation of {model.count_deviation:.3g}. Missing "
            "values include unnamed categories, and means are of values clamped to the `bounds` in model.json."
        )
    return FormattedTable(header, rows, footer.strip())
