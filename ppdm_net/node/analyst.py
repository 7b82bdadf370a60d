"""What an analyst can do: submit a study, cancel one, and list the datasets on offer."""

import copy
import time
from collections.abc import Callable
from pathlib import Path

from ppdm_net.config.schema import SERVER
from ppdm_net.errors import InputError
from ppdm_net.files import COMMON_RESULT_FILES, REPORT_FILE, stage_directory, write_file, write_json
from ppdm_net.node.client import NodeClient
from ppdm_net.node.coordinator import StudyCoordinator
from ppdm_net.node.messages import UNKNOWN_STUDY, DatasetList, DatasetRequest, StopRequest, StudyStatus
from ppdm_net.node.study import select_parties
from ppdm_net.runtime.plan import resolve_plan
from ppdm_net.runtime.report import LaunchSummary, Report, build_report

_QUERY_TIMEOUT = 10.0


async def submit_study(
    client: NodeClient,
    text: str,
    output_directory: Path,
    *,
    approval_timeout: float | None = None,
    on_submitted: Callable[[str], object] = lambda study_id: None,
    on_progress: Callable[[str, str], object] = lambda role, phase: None,
) -> Report:
    start_time = time.monotonic()
    coordinator = StudyCoordinator(client, text, on_progress)
    with stage_directory(output_directory, [REPORT_FILE, *COMMON_RESULT_FILES]) as staging_path:
        on_submitted(coordinator.study_id)
        results = await coordinator.run_study(approval_timeout)
        files = next(result.files for role, result in results.items() if role != SERVER)
        for name in files.keys() & COMMON_RESULT_FILES:  # A name that a site chose is never used as a path.
            write_file(staging_path / name, files[name])
        plan = resolve_plan(select_parties(coordinator.session, coordinator.party_names))
        records = {role: result.record for role, result in results.items()}
        report = build_report(plan, records, time.monotonic() - start_time, LaunchSummary("nodes"))
        report = copy.replace(report, study_id=coordinator.study_id, warnings=[*coordinator.absences, *report.warnings])
        write_json(staging_path / REPORT_FILE, report)
    return report


async def cancel_study(client: NodeClient, study_id: str) -> dict[str, str]:
    """Return the study's state at each role that has it, or that does not respond."""
    roles = [SERVER, *client.federation.party_names]
    responses = await client.call_nodes(roles, StopRequest(study_id, is_final=True), _QUERY_TIMEOUT)
    states = {
        role: status.state if isinstance(status, StudyStatus) else "no response"
        for role, status in responses.items()
        if status != UNKNOWN_STUDY
    }
    if not states:
        raise InputError(f'No site has a study "{study_id}" of {client.name}.')
    return states


async def list_datasets(client: NodeClient) -> dict[str, dict[str, list[str]] | None]:
    """Return each site's columns by dataset, or None if it does not respond."""
    responses = await client.call_nodes(client.federation.party_names, DatasetRequest(), _QUERY_TIMEOUT)
    return {
        role: listing.columns_by_dataset if isinstance(listing, DatasetList) else None
        for role, listing in responses.items()
    }
