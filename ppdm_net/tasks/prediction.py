"""Reading the rows to classify, and building the frame of predictions."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from ppdm_net.arrays import IntArray
from ppdm_net.config.problems import Problem, ProblemError
from ppdm_net.config.schema import FileFormat, Layout, to_name_tuple
from ppdm_net.data.batches import Batches
from ppdm_net.data.column import CategoricalColumn, ColumnType
from ppdm_net.data.normalization import normalize_header, normalize_headers
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import inspect_table
from ppdm_net.data.sources.registry import Source
from ppdm_net.data.table import Table
from ppdm_net.data.validation import describe_missing_column
from ppdm_net.tasks.model import Field, Model, Predictions


def read_prediction_table(source: Source, fields: list[Field], options: ReadOptions) -> Table:
    """Read the columns of `fields`, with the types that they have in training."""

    def get_keys(selected_fields: Iterable[Field]) -> frozenset[str]:
        return normalize_headers(field.name for field in selected_fields)

    categorical = get_keys(field for field in fields if field.column_type is ColumnType.CATEGORY)
    case_sensitive = get_keys(field for field in fields if field.case_sensitive)
    options = replace(
        options,
        target=None,
        requires_target=False,
        is_for_prediction=True,
        columns=get_keys(fields),
        ignore=frozenset(),
        categorical=categorical,
        numeric=get_keys(field for field in fields if field.column_type is ColumnType.NUMBER),
        case_sensitive=options.case_sensitive | case_sensitive,
        ignore_case=categorical - case_sensitive,
        literal_values={normalize_header(field.name): field.literal_values for field in fields},
        layout=Layout.MATRIX if options.layout is Layout.MATRIX else Layout.TABLE,
    )
    table = inspect_table(source, options)
    problems = [problem for problem in table.problems if not problem.is_warning]
    for field in fields:
        if normalize_header(field.name) not in table.columns_by_key:
            problems.append(
                Problem(describe_missing_column(table.source, table.header, field.name, "which the model needs"))
            )
        elif table.get_column(field.name).column_type not in (field.column_type, ColumnType.EMPTY):
            problems.append(
                Problem(f'{table.source}: the model needs a {field.column_type} in each cell of "{field.name}".')
            )
    if problems:
        raise ProblemError(problems)
    return table


def get_unseen_category_warnings(model: Model, table: Table) -> list[str]:
    descriptions = []
    for name, categories in model.get_known_categories().items():
        column = table.get_column(name)
        if isinstance(column, CategoricalColumn):
            unseen_count = int(column.count_codes()[:-1][column.map_codes(categories) == len(categories)].sum())
            if unseen_count:
                descriptions.append(f'{unseen_count:,} in "{column.name}"')
    return (
        [f"Values that did not occur in training count as missing: {', '.join(descriptions)}."] if descriptions else []
    )


def scatter_predictions(
    predictions: Predictions, row_indices: IntArray, row_count: int, class_count: int
) -> Predictions:
    """Put `predictions` at `row_indices` among `row_count` rows. The other rows get none."""
    labels = np.full(row_count, class_count)
    labels[row_indices] = predictions.labels
    if predictions.probabilities is None:
        return Predictions(labels)
    probabilities = np.full((class_count, row_count), np.nan)
    probabilities[:, row_indices] = predictions.probabilities
    return Predictions(labels, probabilities)


def build_prediction_frame(class_names: list[str], table: Table, predictions: Predictions) -> pl.DataFrame:
    columns = [ids.alias(name) for name, ids in table.raw_ids.items()]
    columns.append(pl.Series("prediction", [*class_names, None], pl.String).gather(predictions.labels))
    if predictions.probabilities is not None:
        for name, probabilities in zip(class_names, predictions.probabilities, strict=True):
            columns.append(pl.Series(f"p_{name}", probabilities, nan_to_null=True))
    return pl.DataFrame(columns)


def read_model_input(model: Model, source: Source, file_format: FileFormat, *, allows_batches: bool = False) -> Table:
    model.check_is_classifier()
    options = ReadOptions(
        id_names=to_name_tuple(model.id),
        missing=(model.missing,),
        layout=model.layout,
        absent_target=model.target,
        allows_batches=allows_batches,
        file_format=file_format,
    )
    return read_prediction_table(source, model.get_input_fields(), options)


def classify_batches(model: Model, class_names: list[str], table: Table) -> Batches[pl.DataFrame]:
    return table.get_batches().map_batches(
        lambda batch: build_prediction_frame(class_names, batch, model.classify_rows(batch))
    )


def predict_locally(model: Model, source: Source, file_format: FileFormat) -> tuple[Batches[pl.DataFrame], list[str]]:
    """Return the predictions of a whole model, and warnings."""
    table = read_model_input(model, source, file_format, allows_batches=True)
    return classify_batches(model, model.classes, table), get_unseen_category_warnings(model, table)
