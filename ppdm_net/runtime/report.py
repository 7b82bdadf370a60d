"""report.json: the records of a session's roles, combined."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from ppdm_net import __version__
from ppdm_net.config.guarantee import PrivacyGuarantee
from ppdm_net.config.schema import POOLED, SERVER, Partition
from ppdm_net.errors import InputError
from ppdm_net.files import MODEL_FILE, REPORT_FILE, read_text
from ppdm_net.net.link_profile import LinkProfile
from ppdm_net.net.metrics import Phase, PhaseMetrics, sum_metrics
from ppdm_net.runtime.leakage import describe_session_leakage
from ppdm_net.runtime.plan import SessionPlan
from ppdm_net.runtime.records import InputSummary, PartyRecord, RoleRecord
from ppdm_net.tasks.evaluation_summary import EvaluationSummary

REPORT_FORMAT = 1


class RoleTraffic(PhaseMetrics, kw_only=True):
    """The inherited fields are the totals over `phases`."""

    peak_memory: int | None
    phases: dict[Phase, PhaseMetrics]

    @classmethod
    def from_phases(cls, phases: Mapping[Phase, PhaseMetrics], peak_memory: int | None) -> RoleTraffic:
        totals = msgspec.structs.asdict(sum_metrics(phases.values()))
        return cls(
            **totals, peak_memory=peak_memory, phases={phase: phases[phase] for phase in Phase if phase in phases}
        )


class Traffic(msgspec.Struct, frozen=True):
    wire_bytes: int
    payload_bytes: int
    upload_bytes: int
    raw_file_bytes: int
    message_count: int = msgspec.field(name="messages")
    round_count: int = msgspec.field(name="rounds")
    roles: dict[str, RoleTraffic]


class TimelineEntry(msgspec.Struct, frozen=True, array_like=True, order=True):
    seconds: float  # Since the first message.
    sender: str
    receiver: str
    message_type: str
    payload_size: int
    phase: Phase


class Report(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    version: str
    task: str
    partition: Partition
    protocol: str
    options: dict[str, object]
    privacy: dict[str, object] | None = None  # None in a report from before these keys existed.
    backend: str = msgspec.field(name="on")
    links: dict[str, LinkProfile]
    is_recorded: bool = msgspec.field(name="recorded")
    remote_output_directory: str | None = msgspec.field(default=None, name="kept_on_hosts")
    row_count: int | None = msgspec.field(name="rows")  # None in the server's own report.
    matched_row_count: int | None = msgspec.field(name="matched")
    parties: dict[str, InputSummary]
    seconds: float
    training_seconds: float | None
    peak_memory: int
    model_size: dict[str, int] = msgspec.field(name="model")
    evaluation: EvaluationSummary | None
    warnings: list[str] = msgspec.field(name="notes")
    disclosures: list[str] = []  # Who learned what.
    where: str | None = None
    study_id: str | None = msgspec.field(default=None, name="study")
    traffic: Traffic
    timeline: list[TimelineEntry]

    @property
    def guarantee(self) -> PrivacyGuarantee | None:
        return msgspec.convert(self.privacy, PrivacyGuarantee) if "budget" in (self.privacy or ()) else None

    @property
    def is_pooled(self) -> bool:
        """A pooled run sends no message."""
        return not self.traffic.roles


class LaunchSummary(msgspec.Struct, frozen=True):
    backend: str
    links: dict[str, LinkProfile] = {}
    is_recorded: bool = False
    remote_output_directory: str | None = None


def _summarize_traffic(records: Mapping[str, RoleRecord], parties: Iterable[PartyRecord]) -> Traffic:
    roles = {role: RoleTraffic.from_phases(record.phases, record.peak_memory) for role, record in records.items()}
    total = sum_metrics(roles.values())
    return Traffic(
        wire_bytes=total.wire_sent + total.wire_received,
        payload_bytes=total.payload_sent + total.payload_received,
        upload_bytes=sum(traffic.wire_sent for role, traffic in roles.items() if role != SERVER),
        raw_file_bytes=sum(party.file_bytes or 0 for party in parties),
        message_count=total.messages_sent,
        round_count=max((traffic.round_count for traffic in roles.values()), default=0),
        roles=roles,
    )


def _merge_timelines(records: Mapping[str, RoleRecord]) -> list[TimelineEntry]:
    messages = [(role, message) for role, record in records.items() for message in record.timeline]
    start = min((message.timestamp for _, message in messages), default=0.0)
    return sorted(
        TimelineEntry(
            round(message.timestamp - start, 4),
            role,
            message.receiver,
            message.message_type,
            message.payload_size,
            message.phase,
        )
        for role, message in messages
    )


def build_report(plan: SessionPlan, records: Mapping[str, RoleRecord], seconds: float, launch: LaunchSummary) -> Report:
    """`records` may be those of all roles, of one role, or of a pooled run."""
    main_record = records[min(records, key=lambda role: role == SERVER)]  # A party's, if there is one.
    pooled_parties = main_record.pooled_parties
    network_records = {} if pooled_parties else records
    parties = pooled_parties or {name: records.get(name) or PartyRecord() for name in main_record.party_names}
    first_party = next(iter(pooled_parties.values())) if pooled_parties else main_record
    training = main_record.phases.get(Phase.TRAINING)
    return Report(
        format=REPORT_FORMAT,
        version=__version__,
        task=plan.task.name,
        partition=plan.session.partition,
        protocol=POOLED if pooled_parties else plan.protocol.name,
        options=plan.get_effective_options(),
        privacy=plan.session.privacy.get_effective_values() | msgspec.to_builtins(first_party.guarantee or {}),
        backend=launch.backend,
        links=launch.links,
        is_recorded=launch.is_recorded,
        remote_output_directory=launch.remote_output_directory,
        row_count=first_party.model_row_count,
        matched_row_count=first_party.matched_row_count,
        parties={name: party.get_input_summary() for name, party in parties.items()},
        seconds=seconds,
        training_seconds=training.compute_seconds + training.wait_seconds if training else None,
        peak_memory=max(record.peak_memory or 0 for record in records.values()),
        # The shard of a party without the target lacks the itemsets that contain it.
        model_size=max((party.model_size or {} for party in parties.values()), key=lambda size: sum(size.values())),
        evaluation=first_party.evaluation,
        warnings=list(dict.fromkeys([*plan.get_warnings(), *[*(party.warnings or ()) for party in parties.values()]])),
        disclosures=[] if pooled_parties else describe_session_leakage(plan),
        where=plan.session.where,
        traffic=_summarize_traffic(network_records, parties.values()),
        timeline=_merge_timelines(network_records),
    )


class _Envelope(msgspec.Struct):
    format: int


def load_report(directory: Path) -> Report:
    path = directory / REPORT_FILE
    text = read_text(path, "the report")
    try:
        if msgspec.json.decode(text, type=_Envelope).format != REPORT_FORMAT:
            raise InputError(f"{path} is not a report of format {REPORT_FORMAT}, which this release reads.")
        return msgspec.json.decode(text, type=Report)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not a ppdm report: {error}.") from None


def find_model_path(path: Path) -> Path:
    """For a run's directory, return that of its first party that has a model. Return any other path unchanged."""
    if (path / MODEL_FILE).exists() or not (path / REPORT_FILE).exists():
        return path
    directories = (path / name for name in load_report(path).parties)
    return next((directory for directory in directories if (directory / MODEL_FILE).exists()), path)
