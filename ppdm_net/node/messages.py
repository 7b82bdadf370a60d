"""An analyst's requests to a node, and the responses. Each request is idempotent, so the analyst may repeat it."""

import enum
import hashlib
from enum import StrEnum

import msgspec

from ppdm_net.runtime.records import RoleRecord
from ppdm_net.serialization import Message, encode_message

MAX_STUDY_BYTES = 32_000
RESULT_CHUNK_BYTES = 48_000


class StudyState(StrEnum):
    PENDING = enum.auto()  # It awaits the operator.
    APPROVED = enum.auto()
    RUNNING = enum.auto()
    FINISHED = enum.auto()
    FAILED = enum.auto()
    REFUSED = enum.auto()
    CANCELLED = enum.auto()


class Submission(Message, frozen=True):
    """Every site gets the same one, and derives the study's ID from it."""

    analyst: str
    text: str  # TOML.
    party_names: list[str]
    timestamp: float
    nonce: bytes

    @property
    def study_id(self) -> str:
        return hashlib.sha256(encode_message(self)).hexdigest()[:20]


class StatusRequest(Message, frozen=True):
    study_id: str


class StartRequest(Message, frozen=True):
    study_id: str
    attempt: int  # From 1. Each has its own keys and topics.
    party_names: list[str]


class StopRequest(Message, frozen=True):
    """Ends the present attempt, or with `is_final` the study."""

    study_id: str
    is_final: bool


class ResultRequest(Message, frozen=True):
    study_id: str
    offset: int


class DatasetRequest(Message, frozen=True):
    pass


class StudyStatus(Message, frozen=True):
    state: StudyState
    message: str = ""  # The phase, or why the study was refused or has failed. It has no cell.
    attempt: int = 0
    exit_status: int = 1
    is_relayed: bool = False  # Whether another role caused the failure.
    is_retryable: bool = False  # Whether the failure came from a process or the network, and not from the study.
    has_opened_total: bool = False


UNKNOWN_STUDY = StudyStatus(StudyState.REFUSED, "This site has no such study of this analyst.", exit_status=2)


class ResultChunk(Message, frozen=True):
    total_size: int
    data: bytes


class DatasetList(Message, frozen=True):
    columns_by_dataset: dict[str, list[str]]


class StudyResult(msgspec.Struct, frozen=True):
    """What a role returns to the analyst."""

    record: RoleRecord
    files: dict[str, bytes]


type Request = Submission | StatusRequest | StartRequest | StopRequest | ResultRequest | DatasetRequest
type Response = StudyStatus | ResultChunk | DatasetList
