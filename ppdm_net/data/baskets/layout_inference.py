"""Inferring a file's layout from its first rows. A matrix is recognized later, from all its cells."""

import itertools
import re
from collections import Counter
from dataclasses import replace

from ppdm_net.config.problems import create_problem_error
from ppdm_net.config.schema import Layout
from ppdm_net.data.baskets.lists import ListFile, find_numbered_columns, has_basket_suffix, read_rows
from ppdm_net.data.baskets.long_inference import SAMPLE_SIZE, LongLayoutInferrer, SampleColumns, has_repeats
from ppdm_net.data.normalization import R_NA, get_text_na_values
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.layout import SAMPLE_ROW_COUNT, count_filled_cells, find_header, parse_column_names
from ppdm_net.data.sources.registry import ARFF_SUFFIX, Source, get_source_name, get_suffix
from ppdm_net.errors import DataError

_NUMBER = re.compile(r"[-+.,\d]+")


def _has_list_per_row(source: Source, file: ListFile, rows: list[list[str]], options: ReadOptions) -> bool:
    """Tell lists in one cell from the items of a long file that have commas in their names."""
    id_indices = [index for index, name in enumerate(file.header) if options.is_id_column(options.get_new_name(name))]
    if id_indices:
        body = [row for row in rows[file.body_index :] if len(row) > id_indices[-1] and count_filled_cells(row)]
        return not has_repeats([tuple(row[index] for index in id_indices) for row in body])
    if count_filled_cells(file.header) <= 2:
        return True
    raise create_problem_error(
        f'{get_source_name(source)} may have a list of items in one cell of each row. If so, set `layout = "lists"`. '
        'If such a cell is one item, set `layout = "long"` with `id`, or `layout = "table"`.',
        {"layout": Layout.LISTS.value},
    )


def _has_item_lists(source: Source, file: ListFile, rows: list[list[str]], options: ReadOptions) -> bool:
    """Baskets differ in size, have no gaps, rarely repeat an item, and have one item in several positions."""
    na_values = get_text_na_values([R_NA])
    cell_rows = [[cell.strip().lower() for cell in file.get_items(row)] for row in rows[file.body_index :]]
    baskets = [items for cells in cell_rows if (items := [cell for cell in cells if cell not in na_values])]
    gap_count = sum(
        cell in na_values and next_cell not in na_values
        for cells in cell_rows
        for cell, next_cell in itertools.pairwise(cells)
    )
    repeating_count = sum(len(set(items)) < len(items) for items in baskets)
    if not baskets or 10 * gap_count > len(baskets) or 3 * repeating_count > len(baskets):
        return False
    all_items = [*items for items in baskets]
    if file.is_packed:
        has_recurring_items = len(set(all_items)) < 0.8 * len(all_items)
        return has_recurring_items and _has_list_per_row(source, file, rows, options)
    position_counts = Counter(item for _, item in {*enumerate(items) for items in baskets})
    sizes = Counter(map(len, baskets))
    if len(sizes) == 1 or 3 * sum(position_counts[item] > 1 for item in all_items) <= len(all_items):
        return False
    has_numbered_header = bool(find_numbered_columns(file.header))
    is_numeric = 2 * sum(bool(_NUMBER.fullmatch(item)) for item in all_items) > len(all_items)
    first_row = file.header or baskets[0]
    if is_numeric and not has_numbered_header and not any(map(_NUMBER.fullmatch, first_row)):
        return False  # Named measurements with similar ranges.
    if has_numbered_header or (count_filled_cells(file.header) < 2 and max(sizes.values()) < 0.9 * len(baskets)):
        return True
    raise create_problem_error(
        f'{get_source_name(source)} may have a basket in each row. If so, set `layout = "lists"`. If each column has a '
        'meaning of its own, set `layout = "table"`.',
        {"layout": Layout.LISTS.value},
    )


def _get_sample_columns(source: Source, options: ReadOptions) -> SampleColumns:
    rows, has_header = read_rows(source, options, SAMPLE_SIZE)
    name = get_source_name(source)
    names, body_index = (
        (parse_column_names(rows[0], [], name, options), 1)
        if has_header
        else find_header(rows[:SAMPLE_ROW_COUNT], options, name)
    )
    body = [row for row in rows[body_index:] if len(row) >= len(names) - 1 and count_filled_cells(row)]
    return {
        name: [row[index].strip() if index < len(row) else "" for row in body]
        for index, name in enumerate(names)
        if name and (options.includes_column(name) or options.is_id_column(name))
    }


def has_lists(source: Source, options: ReadOptions) -> bool:
    if options.layout is Layout.LISTS or (has_basket_suffix(source) and options.layout is not Layout.LONG):
        return True
    is_ruled_out = options.layout or options.requires_unique_ids or options.file_format.names
    if is_ruled_out or get_suffix(source) == ARFF_SUFFIX:
        return False
    rows, has_header = read_rows(source, options, SAMPLE_SIZE)
    file = ListFile(rows, options, has_header=has_header)
    return (file.has_list_cells or not options.item) and _has_item_lists(source, file, rows, options)


def resolve_layout(source: Source, options: ReadOptions) -> ReadOptions:
    """Return `options` with all that the layouts `lists` and `long` need. `layout` stays None for any other file."""
    if has_lists(source, options):
        return replace(options, layout=Layout.LISTS)
    if options.layout not in (None, Layout.LONG):
        return options
    if options.item and options.id_names:
        return replace(options, layout=Layout.LONG)
    if get_suffix(source) == ARFF_SUFFIX:
        if options.layout or options.item:
            raise DataError(f'{source}: the layout "long" needs `id` and `item` for an ARFF file.')
        return options
    return LongLayoutInferrer(source, _get_sample_columns(source, options), options).infer_options() or options
