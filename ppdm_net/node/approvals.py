"""What a site's operator sees of a request, and the operator's decisions."""

import copy
import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ppdm_net.errors import InputError
from ppdm_net.node.messages import StudyState, StudyStatus
from ppdm_net.node.store import Store, StoredStudy, get_state_directory, open_store
from ppdm_net.runtime.leakage import describe_session_leakage
from ppdm_net.runtime.plan import resolve_plan


@contextmanager
def open_existing_store(policy_path: Path) -> Iterator[Store]:
    directory = get_state_directory(policy_path)
    if not directory.is_dir():
        raise InputError(f"No node has run with the policy {policy_path}, so there is no {directory}.")
    with open_store(directory) as store:
        yield store


def find_request(store: Store, id_prefix: str) -> StoredStudy:
    matches = [study for study in store.list_studies() if study.study_id.startswith(id_prefix)]
    if len(matches) != 1:
        raise InputError(
            f'{len(matches) or "No"} requests have an ID that starts with "{id_prefix}". See `ppdm requests list`.'
        )
    return matches[0]


def decide_request(store: Store, id_prefix: str, reason: str, *, is_approved: bool) -> StoredStudy:
    study = find_request(store, id_prefix)
    if study.status.state not in (StudyState.PENDING, *([] if is_approved else [StudyState.APPROVED])):
        raise InputError(f"The request {study.study_id} is {study.status.state}, so it awaits no decision.")
    if is_approved and study.selection_key:
        store.approve_selection(study.selection_key)
    decision = (
        f"The site's operator ({getpass.getuser()}) {'approved' if is_approved else 'rejected'} it. {reason}".strip()
    )
    store.change_status(
        study, StudyStatus(StudyState.APPROVED if is_approved else StudyState.REFUSED, decision, exit_status=2)
    )
    return study


def describe_disclosures(stored: StoredStudy) -> list[str]:
    study = stored.parse_study()
    session = study.session
    result = "the model" if not session.is_vertical or session.reveal else "no part of the model"
    lines = [
        f"{stored.submission.analyst} gets {result}, the total number of rows, any evaluation, and each role's "
        "time and traffic. It gets none of this site's own counts, warnings or errors about cells.",
        *describe_session_leakage(resolve_plan(copy.replace(session, min_parties=None))),
    ]
    if session.min_party_count < len(session.party):
        lines.append(
            f"If sites drop out, it may run with {session.min_party_count}, provided that the policy allows that."
        )
    if stored.selection_key:
        lines.append(
            "It selects rows by `where`, or cells by `missing`. A series of similar selections can single out "
            "a person, and your approval also admits this selection in later studies."
        )
    return lines
