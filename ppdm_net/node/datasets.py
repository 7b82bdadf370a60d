"""The columns of a site's datasets. These functions open the data, so the service calls them only in a child."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ppdm_net.config.cohort import list_cohort_columns
from ppdm_net.config.locations import resolve_location
from ppdm_net.config.policy import DatasetConfig, Policy
from ppdm_net.config.schema import Layout, Session
from ppdm_net.data.normalization import normalize_header, normalize_headers
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_header
from ppdm_net.data.validation import describe_missing_column
from ppdm_net.errors import DataError, InputError, PpdmError, format_suggestion
from ppdm_net.node.authorization import get_column_filter


def read_offered_columns(dataset: DatasetConfig, policy_path: Path, options: ReadOptions) -> list[str]:
    """A misspelt name under `ignore` would offer the column that it is meant to hide, so it is an error."""
    options = replace(options, layout=Layout.TABLE) if dataset.columns or dataset.ignore else options
    header = read_header(resolve_location(policy_path.parent, dataset.data), options)
    header_keys = normalize_headers(header)
    for name in (*dataset.columns, *dataset.ignore):
        if header_keys.isdisjoint(normalize_headers([name, options.get_new_name(name)])):
            raise DataError(
                describe_missing_column("The dataset", header, name, f"which {policy_path} lists"),
                "The site's policy names a column that the dataset lacks.",
            )
    return list(filter(get_column_filter(dataset).allows_column, filter(None, header)))


def list_offered_columns(policy: Policy, policy_path: Path) -> dict[str, list[str]]:
    """A dataset that cannot be read has no columns."""
    columns_by_dataset: dict[str, list[str]] = {name: [] for name in policy.dataset}
    for name, dataset in policy.dataset.items():
        with suppress(PpdmError):
            columns_by_dataset[name] = read_offered_columns(
                dataset, policy_path, ReadOptions(layout=None, file_format=dataset)
            )
    return columns_by_dataset


def check_required_columns(offered_names: list[str], session: Session, site_name: str) -> None:
    """The analyst may list the offered names anyway, so the message may quote them."""
    names = list_cohort_columns(session.get_cohort_text(site_name))
    names += [session.target] if session.target and not session.is_vertical else []
    for name in names:
        if normalize_header(name) not in normalize_headers(offered_names):
            raise InputError(f'The dataset has no column "{name}".{format_suggestion(name, offered_names)}')
