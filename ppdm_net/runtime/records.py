"""record.json: one role's account of a session."""

import msgspec

from ppdm_net.config.guarantee import PrivacyGuarantee
from ppdm_net.net.metrics import Phase, PhaseMetrics, SentMessage
from ppdm_net.tasks.evaluation_summary import EvaluationSummary

RECORD_FORMAT = 1


class InputSummary(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A party's training file. It is empty for a stored model, and for another party in a role's own report."""

    row_count: int | None = msgspec.field(default=None, name="rows")
    unlabelled_row_count: int | None = msgspec.field(default=None, name="unlabelled_rows")
    column_count: int | None = msgspec.field(default=None, name="columns")
    file_bytes: int | None = None


class PartyRecord(InputSummary, frozen=True, kw_only=True):
    evaluation: EvaluationSummary | None = None
    matched_row_count: int | None = msgspec.field(default=None, name="matched")
    model_row_count: int | None = msgspec.field(default=None, name="model_rows")
    model_size: dict[str, int] | None = msgspec.field(default=None, name="model")
    warnings: list[str] | None = msgspec.field(default=None, name="notes")
    guarantee: PrivacyGuarantee | None = None

    def get_input_summary(self) -> InputSummary:
        return InputSummary(**{name: getattr(self, name) for name in InputSummary.__struct_fields__})


class RoleRecord(PartyRecord, frozen=True, kw_only=True):
    """The server's record has none of the inherited fields."""

    format: int
    version: str
    role: str
    seconds: float
    peak_memory: int | None
    party_names: list[str] = msgspec.field(name="parties")
    phases: dict[Phase, PhaseMetrics]
    timeline: list[SentMessage]
    pooled_parties: dict[str, PartyRecord] | None = msgspec.field(default=None, name="sites")
