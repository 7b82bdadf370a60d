"""Running all attacks, and the result as audit.json and as tables."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppdm_net.config.schema import BROKER, SERVER
from ppdm_net.experiments.audit import cell_recovery, count_recovery, plaintext_search
from ppdm_net.experiments.audit.hessian_reading import attack_first_hessian
from ppdm_net.experiments.audit.label_inference import count_recovered_labels
from ppdm_net.experiments.audit.record_reconstruction import attack_party_models
from ppdm_net.experiments.audit.recorded_run import AttackScore, RecordedRun
from ppdm_net.experiments.audit.server_records import count_server_records
from ppdm_net.files import write_json
from ppdm_net.net.transcript import BROKER_TRANSCRIPT_FILE
from ppdm_net.reporting.formatting import TextTable

AUDIT_FILE = "audit.json"
AUDIT_FORMAT = 1
_ANY_PARTY = "party"
_LABELS_AND_UNITS = frozendict(  # By key in audit.json.
    words_read=("reads names and values", "words"),
    frequency_matching=("matches frequencies", "cells"),
    issued_key=("decrypts with the 8-digit key", "cells"),
    party_counts=("reads each party's counts", "counts"),
    subtracting=("subtracts its own counts", "others' counts"),
    foreign_conditions=("reads the others' part of the model", "parts"),
    counts_of_one=("sees a count of one", "counts"),
)


class RoleDisclosure(NamedTuple):
    """The field names are keys of audit.json."""

    records_recovered: int = 0
    labels_recovered: int = 0
    small_cells: int = 0
    rare_names: int = 0


@dataclass(frozen=True)
class AuditResult:
    run: RecordedRun
    disclosures: dict[str, RoleDisclosure]  # By role.
    scores: dict[str, dict[str, AttackScore]]  # By attacker and attack.
    cell_recovery_rate: float  # Of the server's best attack.
    cell_baseline_rate: float
    key_search_seconds: float | None

    def to_document(self) -> dict[str, object]:
        """The section `party` has the maximum of each disclosure over the parties."""
        party_maxima = np.max([self.disclosures[name] for name in self.run.party_names], axis=0).tolist()
        disclosures = self.disclosures | {_ANY_PARTY: RoleDisclosure(*party_maxima)}
        sections: dict[str, dict[str, object]] = {
            role: disclosure._asdict() for role, disclosure in disclosures.items()
        }
        for attacker, scores in self.scores.items():
            for attack, score in scores.items():
                sections[attacker][attack] = {
                    "recovered": score.recovery_rate,
                    "guessed": score.baseline_rate,
                    "right": score.recovered_count,
                    "of": score.total_count,
                }
        sections[_ANY_PARTY]["name"] = self.run.party_names[0]
        sections[SERVER] |= {
            "cells_recovered": self.cell_recovery_rate,
            "cells_guessed": self.cell_baseline_rate,
            "key_search_seconds": self.key_search_seconds,
        }
        report = self.run.report
        return sections | {
            "format": AUDIT_FORMAT,
            "task": report.task,
            "partition": report.partition,
            "protocol": report.protocol,
        }

    def build_disclosure_table(self) -> TextTable:
        rows = [[role, *(f"{count:,}" for count in disclosure)] for role, disclosure in self.disclosures.items()]
        return TextTable(["role", *(name.replace("_", " ") for name in RoleDisclosure._fields)], rows)

    def build_score_table(self) -> TextTable:
        rows = []
        for attacker, scores in self.scores.items():
            for attack, score in scores.items():
                label, unit = _LABELS_AND_UNITS[attack]
                counts = f"{score.recovered_count:,} of {score.total_count:,} {unit}"
                baseline = f"{score.baseline_rate:.1%}" if score.baseline_count else "-"
                rows.append([attacker, label, counts, f"{score.recovery_rate:.1%}", baseline])
        return TextTable(["attacker", "attack", "recovered", "rate", "guessing"], rows, text_column_count=2)


def _attack_as_party(run: RecordedRun, party_name: str) -> RoleDisclosure:
    record_count, small_cell_count = attack_party_models(run, party_name)
    rare_name_count = plaintext_search.search_rare_names(run, party_name).recovered_count
    return RoleDisclosure(record_count, count_recovered_labels(run, party_name), small_cell_count, rare_name_count)


def run_audit(run_directory: Path) -> AuditResult:
    """Also write `AUDIT_FILE` into `run_directory`."""
    run = RecordedRun(run_directory)
    packets = (
        entry.data for role in [SERVER, *run.party_names] for entry in run.read_entries(role, BROKER_TRANSCRIPT_FILE)
    )
    frequency_score = cell_recovery.run_frequency_analysis(run)
    server_scores = {
        "words_read": plaintext_search.search_plaintext(run, (entry.data for entry in run.read_entries(SERVER))),
        "frequency_matching": frequency_score,
    }
    cell_rates = [frequency_score.recovery_rate, frequency_score.baseline_rate]
    decryption_score = cell_recovery.decrypt_with_issued_keys(run)
    if decryption_score:
        server_scores["issued_key"] = replace(decryption_score, baseline_count=frequency_score.baseline_count)
        cell_rates.append(decryption_score.recovery_rate)
    if run.is_vertical:
        party_scores = {"foreign_conditions": plaintext_search.count_readable_remote_parts(run)}
    else:
        server_scores["party_counts"] = count_recovery.read_party_counts(run)
        party_scores = {"subtracting": count_recovery.run_differencing_attack(run)}
    server_counts = count_recovery.read_server_counts(run)
    hessian_attack = attack_first_hessian(run)
    scores = {
        BROKER: {"words_read": plaintext_search.search_plaintext(run, packets)},
        SERVER: server_scores | {"counts_of_one": count_recovery.score_singletons(server_counts)},
        _ANY_PARTY: party_scores | {"counts_of_one": count_recovery.count_party_singletons(run)},
    }
    disclosures = {
        BROKER: RoleDisclosure(),  # It can decode no message, which `words_read` tests.
        SERVER: RoleDisclosure(
            count_server_records(run) + hessian_attack.record_count,
            small_cells=sum(counts.small_count for counts in server_counts) + hessian_attack.small_cell_count,
        ),
        **{name: _attack_as_party(run, name) for name in run.party_names},
    }
    key_search_seconds = cell_recovery.estimate_key_search_seconds(run)
    result = AuditResult(run, disclosures, scores, max(cell_rates), frequency_score.baseline_rate, key_search_seconds)
    write_json(run_directory / AUDIT_FILE, result.to_document())
    return result
