"""Attacks on counts: reading a party's, differencing, and finding counts of one."""

import numpy as np

from ppdm_net.arrays import CountArray
from ppdm_net.config.schema import SERVER
from ppdm_net.experiments.audit.recorded_run import AttackScore, RecordedRun
from ppdm_net.mpc.secure_aggregation import MaskedVector, UnmaskedVector
from ppdm_net.protocols.ground_truth import SmallCounts
from ppdm_net.protocols.published.plain_sum import PlainStatistics
from ppdm_net.queries.kernels.moments import compute_sufficient_statistics

_TOLERANCE = 1e-3


def _score_positive_counts(estimates: CountArray, truth: CountArray, baseline: CountArray) -> AttackScore:
    is_positive = truth > 0
    recovered_count, baseline_count = (
        int(np.isclose(values[is_positive], truth[is_positive], rtol=0, atol=_TOLERANCE).sum())
        for values in (estimates, baseline)
    )
    return AttackScore(recovered_count, int(is_positive.sum()), baseline_count)


def read_party_counts(run: RecordedRun) -> AttackScore:
    """The server reads each party's horizontal uploads as if they were unmasked. The baseline is a count of one."""
    score = AttackScore()
    for name, table in run.ground_truth.items():
        pairs: list[tuple[CountArray, CountArray]] = [
            (upload.counts, compute_sufficient_statistics(table).counts)
            for upload in run.read_messages(SERVER, name, PlainStatistics)
        ]
        inputs = run.read_messages(name, name, UnmaskedVector)
        for upload, unmasked in zip(run.read_messages(SERVER, name, MaskedVector), inputs, strict=True):
            pairs.append((upload.values.astype(np.float64), unmasked.values.astype(np.float64)))
        for estimates, truth in pairs:
            score += _score_positive_counts(estimates, truth, np.ones(truth.shape))
    return score


def run_differencing_attack(run: RecordedRun) -> AttackScore:
    """The first party subtracts its counts from the model's, and divides the rest among the others by row count.

    The baseline divides the model's counts in the same way, without the subtraction.
    """
    model = run.first_party_model
    own_counts, *other_counts = (model.compute_contribution(table) for table in run.ground_truth.values())
    own_row_count, *other_row_counts = (party.row_count or 0 for party in run.report.parties.values())
    totals = model.get_counts()[: len(own_counts)].astype(np.float64)
    remainder = totals - own_counts.astype(np.float64)
    score = AttackScore()
    for truth, row_count in zip(other_counts, other_row_counts, strict=True):
        estimates = remainder if len(other_counts) == 1 else np.rint(remainder * row_count / sum(other_row_counts))
        baseline = np.rint(totals * row_count / (own_row_count + sum(other_row_counts)))
        score += _score_positive_counts(estimates, truth, baseline)
    return score


def score_singletons(records: list[SmallCounts]) -> AttackScore:
    return sum((AttackScore(record.singleton_count, record.positive_count) for record in records), AttackScore())


def count_party_singletons(run: RecordedRun) -> AttackScore:
    return score_singletons([SmallCounts.from_arrays([run.first_party_model.get_counts()])])


def read_server_counts(run: RecordedRun) -> list[SmallCounts]:
    uploads = [*run.read_messages(SERVER, name, PlainStatistics) for name in run.party_names]
    return [
        *run.read_messages(SERVER, SERVER, SmallCounts),
        SmallCounts.from_arrays(upload.counts for upload in uploads),
    ]
