"""The suppression of a party's table before training."""

from collections.abc import Generator, Sequence
from dataclasses import replace

import numpy as np

from ppdm_net.config.schema import Session
from ppdm_net.data.column import CategoricalColumn, NumericColumn
from ppdm_net.data.normalization import normalize_header
from ppdm_net.data.table import Table
from ppdm_net.privacy import categories
from ppdm_net.privacy.categories import ColumnDecision
from ppdm_net.privacy.contribution import check_row_count
from ppdm_net.privacy.outliers import find_exposed_values, summarize_values

type ClippedColumns = dict[str, dict[str, int]]  # By normalized header and normalized category.
type Suppression = Generator[ClippedColumns, Sequence[ColumnDecision], tuple[Table, list[str]]]

SUPPRESSION_ROUND_COUNT = 2


def suppress_horizontal_table(session: Session, table: Table) -> Suppression:
    """Yield the clipped counts of the classes, then of the remaining rows' categories. Return the table and notes."""
    min_count = session.privacy.min_count

    def clip_columns(columns: list[CategoricalColumn]) -> ClippedColumns:
        return {normalize_header(column.name): categories.get_clipped_counts(column, min_count) for column in columns}

    check_row_count(table.row_count, min_count)
    decisions = yield clip_columns([table.target] if table.target else [])
    table, class_notes = categories.suppress_classes(
        table, np.array(decisions[0].is_contributed if decisions else [], np.bool)
    )
    check_row_count(table.row_count, min_count)
    decisions = yield clip_columns(categories.get_feature_columns(table))
    masks = [np.array(decision.is_contributed, np.bool) for decision in decisions]
    table, category_notes = categories.suppress_categories(table, masks, min_count)
    return categories.remove_identifiers(session, table, decisions), class_notes + category_notes


def suppress_vertical_table(table: Table, min_count: int) -> tuple[Table, list[str]]:
    """Suppress the rare categories and exposed numbers of the matched rows. Return the table and notes."""
    if min_count == 1:
        return table, []
    masks = [categories.find_local_contributions(column, min_count) for column in categories.get_feature_columns(table)]
    table, notes = categories.suppress_categories(table, masks, min_count)
    columns = list(table.columns)
    descriptions = []
    for index, column in enumerate(columns):
        if isinstance(column, NumericColumn):
            exposed = find_exposed_values(summarize_values(column.values, min_count), min_count)
            if exposed.value_count:
                columns[index] = replace(column, values=exposed.suppress_values(column.values))
                descriptions.append(f'{exposed.value_count:,} in "{column.name}"')
    if descriptions:
        notes.append(f"Suppressed outliers: {', '.join(descriptions)}.")
    return replace(table, columns=columns), notes
