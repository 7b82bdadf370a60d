"""Hypothesis strategies for tables and their partitions. They shrink to few rows, few columns and few parties."""

import itertools

import polars as pl
from hypothesis import strategies as st

_CELL_DOMAINS = [["u", "v", "w", "x"], [0, 1, 2, 3, 4, 5], [-1e3, -0.25, 0.0, 0.01, 0.5, 7.75, 123.5]]


@st.composite
def labelled_tables(draw):
    """Few distinct values and repeated columns cause ties. The class depends on two columns, with exceptions."""
    row_count = draw(st.integers(12, 90))

    def draw_cells(elements):
        return draw(st.lists(elements, min_size=row_count, max_size=row_count))

    columns = []
    for _ in range(draw(st.integers(2, 6))):
        domain = draw(st.sampled_from(_CELL_DOMAINS))
        is_repeated = columns and draw(st.integers(0, 5)) == 5
        cells = draw_cells(st.sampled_from([*domain, None] if draw(st.booleans()) else domain))
        columns.append(columns[-1] if is_repeated else [domain[0], *cells[1:]])
    first_codes, last_codes = (
        pl.Series(cells, strict=False).rank("dense").fill_null(0) for cells in (columns[0], columns[-1])
    )
    labels = (first_codes // 2 + last_codes // 3 + pl.Series(draw_cells(st.sampled_from([0, 0, 0, 0, 1])))) % 3
    features = {f"c{index}": cells for index, cells in enumerate(columns)}
    return pl.DataFrame({"id": range(row_count), **features, "class": [f"k{label}" for label in labels]})


@st.composite
def index_ranges(draw, length, min_range_length=1):
    """Divide `range(length)` into two to six consecutive ranges."""
    cut_points = st.integers(1, length // min_range_length - 1).map(lambda index: index * min_range_length)
    bounds = [0, *sorted(draw(st.sets(cut_points, min_size=1, max_size=5))), length]
    return [range(start, stop) for start, stop in itertools.pairwise(bounds)]


@st.composite
def horizontal_partitions(draw):
    """Return the training tables and the prediction tables by party."""
    table = draw(labelled_tables())
    tables = {f"p{index}": table[rows] for index, rows in enumerate(draw(index_ranges(len(table), min_range_length=2)))}
    return tables, {draw(st.sampled_from(list(tables))): table}


@st.composite
def vertical_partitions(draw, allows_one_label_holder):
    """Each party has its rows in its own order, and may lack the last two."""
    table = draw(labelled_tables())
    column_ranges = draw(index_ranges(table.width - 2))
    only_holder_index = draw(st.none() | st.integers(0, len(column_ranges) - 1)) if allows_one_label_holder else None
    tables, prediction_tables = {}, {}
    for index, column_range in enumerate(column_ranges):
        names = ["id", *(f"c{column_index}" for column_index in column_range)]
        row_indices = draw(st.permutations(range(len(table) - draw(st.integers(0, 2)))))
        tables[f"p{index}"] = table[row_indices].select(
            *names, *(["class"] if only_holder_index in (None, index) else [])
        )
        prediction_tables[f"p{index}"] = table[row_indices].select(names)
    return tables, prediction_tables
