"""Whether a site's policy allows a study. Nothing here reads the data."""

import copy
import time

import msgspec

from ppdm_net.config.cohort import list_cohort_columns
from ppdm_net.config.policy import DatasetConfig, Policy
from ppdm_net.config.schema import SERVER, Session
from ppdm_net.data.column_filter import ColumnFilter
from ppdm_net.data.normalization import normalize_headers
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.errors import InputError
from ppdm_net.node.messages import Submission
from ppdm_net.node.study import Study
from ppdm_net.runtime.consent import find_refused_settings
from ppdm_net.runtime.plan import resolve_plan

_MAX_CLOCK_SKEW = 600
MAX_REQUEST_AGE = 14 * 86_400
_ROUNDING_TOLERANCE = 1e-9


def get_column_filter(dataset: DatasetConfig) -> ColumnFilter:
    """The policy may call a renamed column by either name."""
    options = ReadOptions(file_format=dataset)
    columns, ignored_names = (
        normalize_headers([*names, *map(options.get_new_name, names)]) for names in (dataset.columns, dataset.ignore)
    )
    return ColumnFilter(columns or None, ignored_names)


def check_age(submission: Submission) -> None:
    if not -_MAX_CLOCK_SKEW <= time.time() - submission.timestamp <= MAX_REQUEST_AGE:
        raise InputError(
            f"The request is older than {MAX_REQUEST_AGE // 86_400} days, or the analyst's clock is ahead."
        )


def check_budget(policy: Policy, session: Session, spent_epsilon: float) -> None:
    if policy.epsilon_budget is None:
        return
    remaining_epsilon = max(0, policy.epsilon_budget - spent_epsilon)
    if not session.privacy.epsilon:
        raise InputError("The policy has an `epsilon_budget`, so every study needs `privacy.epsilon`.")
    if session.privacy.epsilon > remaining_epsilon + _ROUNDING_TOLERANCE:
        raise InputError(f"`privacy.epsilon` exceeds the {remaining_epsilon:g} that remains of `epsilon_budget`.")


def is_bounded_by_budget(policy: Policy, session: Session) -> bool:
    """Without a budget, repeats would average the noise out, so a noisy study is treated like an exact one."""
    return session.is_differentially_private and policy.epsilon_budget is not None


def _check_columns(dataset: DatasetConfig, session: Session, site_name: str) -> None:
    column_filter = get_column_filter(dataset)
    names = list_cohort_columns(session.get_cohort_text(site_name))
    names += session.id_names
    if not session.is_vertical:  # Otherwise these may be another site's, and this site does not read its own.
        names += [
            *filter(None, [session.target, session.item]),
            *(name for key, name in session.listed_columns if key != "ignore"),
        ]
    for name in names:
        if not column_filter.allows_column(name):
            raise InputError(f'The policy does not offer the column "{name}".')


def check_study(policy: Policy, analyst: str, study: Study, site_name: str) -> None:
    """Raise `InputError` with a reason that the analyst may read. `study` has the parties that would take part."""
    session = study.session
    if analyst not in policy.analysts:
        raise InputError(f'The policy does not list "{analyst}" under `analysts`.')
    if policy.tasks is not None and session.task not in policy.tasks:
        raise InputError(f'The policy does not list "{session.task}" under `tasks`.')
    if len(session.party) < (policy.min_parties or 0):
        raise InputError(
            f"The policy has `min_parties` = {policy.min_parties}, and {len(session.party)} would take part."
        )
    if site_name == SERVER:
        return
    if site_name not in session.party_names:
        raise InputError("The study does not include this site.")
    if study.dataset not in policy.dataset:
        raise InputError(f'The policy has no dataset "{study.dataset}".')
    _check_columns(policy.dataset[study.dataset], session, site_name)
    if session.privacy.min_count < policy.min_count:
        raise InputError(
            f"The policy has `min_count` = {policy.min_count}, and the study asks for {session.privacy.min_count}."
        )
    allowed_settings = [*policy.allow, "min-count", *(["two-parties"] if policy.min_parties else [])]
    for setting in find_refused_settings(
        resolve_plan(copy.replace(session, min_parties=None)), allowed_settings, site_name
    ):
        raise InputError(
            f'With {setting.description}, {setting.disclosure}. The policy lacks "{setting.name}" under `allow`.'
        )


def get_selection_key(study: Study, site_name: str) -> str | None:
    """Identify how a study selects rows or cells, if it does. Marks under `missing` can single out a value too."""
    if site_name == SERVER:
        return None
    session = study.session
    where = session.get_cohort_text(site_name)
    if not (where or session.missing):
        return None
    return msgspec.json.encode([study.dataset, where and where.strip(), session.missing]).decode()
