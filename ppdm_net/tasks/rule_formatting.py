"""IF-THEN rules as a data frame, as text and as a Graphviz graph."""

import polars as pl

from ppdm_net.text import escape_control_characters

CONJUNCTION = " AND "
EMPTY_ANTECEDENT = "(any row)"
HIDDEN_CLASS = "?"
NO_RULES = "No rule qualifies."
DEFAULT_RULE_LIMIT = 25
RULE_COUNT_SCHEMA = frozendict(
    {
        "if": pl.String,
        "then": pl.String,
        "count": pl.Float64,
        "antecedent_count": pl.Float64,
        "consequent_count": pl.Float64,
        "length": pl.Int64,
    }
)
_MAX_FILE_RULES = 1_000_000


def compute_rule_metrics(rule_counts: pl.DataFrame, row_count: int) -> pl.DataFrame:
    """Convert a frame with `RULE_COUNT_SCHEMA` to one with support, confidence and lift."""
    confidence = pl.col("count") / pl.col("antecedent_count")
    lift = confidence * row_count / pl.col("consequent_count")
    support = pl.col("count") / row_count
    return rule_counts.select(
        "if", "then", support=support, confidence=confidence, lift=lift, count="count", length="length"
    )


def format_rule_lines(rules: pl.DataFrame) -> pl.Series:
    support, confidence = ((pl.col(name) * 100).round(1) for name in ("support", "confidence"))
    template = "IF {} THEN {}  (support {}%, confidence {}%, lift {})"
    line = pl.format(template, "if", "then", support, confidence, pl.col("lift").round(2))
    return rules.select(line.fill_null(pl.format("IF {} THEN {}", "if", "then"))).to_series()


def format_rules_text(rules: pl.DataFrame) -> str:
    if not len(rules):
        return f"# {NO_RULES}\n"
    text: str = format_rule_lines(rules.head(_MAX_FILE_RULES)).str.join("\n").item() + "\n"
    if len(rules) > _MAX_FILE_RULES:
        text += f"# {len(rules) - _MAX_FILE_RULES:,} weaker rules follow; `ppdm show --csv` exports them all.\n"
    return text


def quote_dot_label(text: str) -> str:
    escaped = escape_control_characters(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return f'"{escaped}"'


def format_rule_graph(rules: pl.DataFrame) -> str:
    """Nodes have generated IDs, because Graphviz reserves IDs that begin with a percent sign."""
    node_ids = {label: f"n{index}" for index, label in enumerate(dict.fromkeys([*rules["if"], *rules["then"]]))}
    nodes = (f"  {node_id} [label={quote_dot_label(label)}];" for label, node_id in node_ids.items())
    percentage = pl.format("{}%", (pl.col("confidence") * 100).round().cast(pl.Int64)).alias("label")
    edges = (
        f'  {node_ids[antecedent]} -> {node_ids[consequent]} [label="{label}"];'
        for antecedent, consequent, label in rules.select("if", "then", percentage.fill_null("")).iter_rows()
    )
    return "\n".join(["digraph rules {", "  rankdir=LR;", "  node [shape=box];", *nodes, *edges, "}\n"])
