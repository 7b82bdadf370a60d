"""SPSS, Stata and SAS files, through pyreadstat. It applies their declared missing values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from ppdm_net.data.normalization import MISSING_VALUE_WORD, get_text_na_values, normalize_header, strip_zero_fraction
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.errors import DataError

READER_NAMES = frozendict(
    {
        ".sav": "read_sav",
        ".zsav": "read_sav",
        ".por": "read_por",
        ".dta": "read_dta",
        ".sas7bdat": "read_sas7bdat",
        ".xpt": "read_xport",
    }
)
_CATALOG_NAMES = ("{stem}.sas7bcat", "formats.sas7bcat")  # SAS stores value labels in a file of their own.


def _apply_labels(column: pl.Series, labels: Mapping[Any, str], options: ReadOptions) -> pl.Series:
    """Return categories if every value has a label. Otherwise they are quantities with a few special codes."""
    name = options.get_new_name(column.name)
    values = column.drop_nulls().unique().to_list()
    spellings = {value: strip_zero_fraction(str(value)) for value in values}
    na_values = get_text_na_values(options.get_na_values(name))
    has_all_labels = all(value in labels or spellings[value].lower() in na_values for value in values)
    is_numeric = normalize_header(name) in options.numeric or not (has_all_labels or options.is_text_column(name))
    if options.is_id_column(name):
        return column
    if is_numeric and column.dtype.is_numeric():
        missing_codes = [value for value in values if MISSING_VALUE_WORD.fullmatch(labels.get(value, ""))]
        return column.replace(missing_codes, None)
    categories = [
        None if spellings[value].lower() in na_values else labels.get(value, spellings[value]) for value in values
    ]
    return column.replace_strict(values, categories, default=None, return_dtype=pl.String).cast(pl.Categorical)


def load_statistical_file(path: Path, options: ReadOptions) -> pl.DataFrame:
    try:
        import pyreadstat
    except ImportError:
        raise DataError(
            f"Reading {path} needs pyreadstat. Install it: python -m pip install 'pyreadstat>=1.3.9'"
        ) from None
    suffix = path.suffix.lower()
    if suffix not in READER_NAMES:
        raise DataError(f"{path} must be decompressed first.")
    encoding = {"encoding": options.file_format.encoding} if options.file_format.encoding and suffix != ".por" else {}
    try:
        frame, metadata = getattr(pyreadstat, READER_NAMES[suffix])(path, output_format="polars", **encoding)
        label_sets = dict(metadata.value_labels)
        for catalog_path in (path.with_name(name.format(stem=path.stem)) for name in _CATALOG_NAMES):
            if suffix == ".sas7bdat" and catalog_path.is_file():
                label_sets = pyreadstat.read_sas7bcat(catalog_path, output_format="polars")[1].value_labels | label_sets
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise DataError(f"Cannot read {path}: {error}.") from None
    labels_by_column = {name: label_sets.get(label_set) for name, label_set in metadata.variable_to_label.items()}
    return pl.DataFrame(
        [
            _apply_labels(column, labels, options) if (labels := labels_by_column.get(column.name)) else column
            for column in frame.get_columns()
        ]
    )
