"""The checks that only a training table needs, because a model would disclose or misuse a column."""

from collections.abc import Iterator

from ppdm_net.config.problems import Problem, ProblemError
from ppdm_net.data.column import CategoricalColumn, Column
from ppdm_net.data.inference.identifiers import find_numeric_identifiers, is_identifying
from ppdm_net.data.limits import MAX_CLASSES
from ppdm_net.data.normalization import normalize_header, normalize_headers
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import inspect_table
from ppdm_net.data.sources.registry import Source
from ppdm_net.data.table import Table
from ppdm_net.data.validation import describe_missing_column

_MAX_UNCHECKED_CLASSES = 20


def _describe_identifier(table: Table, column: Column, is_numeric_key: bool, options: ReadOptions) -> str | None:
    key = normalize_header(column.name)
    if isinstance(column, CategoricalColumn) and key not in options.categorical and is_identifying(column):
        return (
            f"has {len(column.categories):,} different values in {table.row_count:,} rows, as names or addresses do, "
            "and a model would show them. List it under `ignore`, or under `categorical` to use it."
        )
    if key not in options.numeric and is_numeric_key:
        return "looks like a running number or a key. List it under `ignore`, or under `numeric` to use it."
    return None


def _check_target(table: Table, options: ReadOptions) -> None:
    class_count = len(table.class_names)
    may_be_identifier = class_count > _MAX_UNCHECKED_CLASSES and options.target_key not in options.categorical
    if class_count > MAX_CLASSES or (may_be_identifier and is_identifying(table.labels)):
        message = (
            f'{table.source}: the target "{table.labels.name}" has {class_count:,} different values in '
            f"{table.row_count:,} rows. It must hold classes (at most {MAX_CLASSES:,}), not measurements or names."
        )
        raise ProblemError([*table.problems, Problem(message)])


def _find_unknown_keys(table: Table, options: ReadOptions) -> Iterator[Problem]:
    header_keys = normalize_headers(table.header)
    file_format = options.file_format
    for key, names in (("rename", file_format.rename), ("recode", file_format.recode)):
        for name in names:
            if header_keys.isdisjoint(normalize_headers([options.get_new_name(name), *([name] * (key == "recode"))])):
                yield Problem(describe_missing_column(table.source, table.header, name, f"which `{key}` lists"))


def inspect_training_table(source: Source, options: ReadOptions) -> Table:
    """Return the table with its `problems`, and without the columns that look like identifiers."""
    table = inspect_table(source, options)
    problems = list(_find_unknown_keys(table, options))
    if options.judges_single_cells:
        _check_target(table, options)
    numeric_keys = find_numeric_identifiers(table)
    names = []
    for column in table.columns:
        description = _describe_identifier(table, column, column.name in numeric_keys, options)
        if description:
            message = f'{table.source}: column "{column.name}" {description}'
            problems.append(Problem(message, {"ignore": [column.name]}, is_warning=not options.judges_single_cells))
        if not description or not options.judges_single_cells:
            names.append(column.name)
    return table.select_columns(names).add_problems(problems)
