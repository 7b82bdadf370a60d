"""The server's attacks on the training cells."""

import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ppdm_net.arrays import FloatArray
from ppdm_net.config.schema import SERVER
from ppdm_net.crypto.published import CELL_KEY_COUNT, CellCipher
from ppdm_net.data.column import Column, NumericColumn
from ppdm_net.experiments.audit.observed_columns import UNKNOWN_CODE, ObservedColumn, extract_columns
from ppdm_net.experiments.audit.recorded_run import AttackScore, RecordedRun
from ppdm_net.protocols.published.cell_encryption import EncryptedColumn, IssuedKey, format_cells

_MISSING_VALUE = np.inf  # Unlike NaN, it equals itself.
_TIMED_KEY_COUNT = 2000


def _iterate_training_columns(run: RecordedRun) -> Iterator[tuple[str, int, Column]]:
    """Yield each column with its party and index. A target that several vertical parties have counts once."""
    has_seen_target = False
    for party_name, table in run.ground_truth.items():
        for index, column in enumerate(table.columns if has_seen_target and run.is_vertical else table.all_columns):
            yield party_name, index, column
        has_seen_target |= table.target is not None


def _sort_by_frequency[T: np.generic](values: np.typing.NDArray[T]) -> np.typing.NDArray[T]:
    distinct_values, counts = np.unique(values, return_counts=True)
    sorted_values: np.typing.NDArray[T] = distinct_values[np.argsort(-counts, kind="stable")]
    return sorted_values


def _estimate_values(column: ObservedColumn, sample: FloatArray, *, is_ordered: bool) -> FloatArray:
    """Match codes to the sample's values by frequency rank. A bin gets the mode of its range of quantiles."""
    codes, missing_code = column.codes.astype(np.int64), column.missing_code
    values_by_code = np.full(missing_code + 2, _sort_by_frequency(sample)[0])  # The last is for `UNKNOWN_CODE`.
    values_by_code[missing_code] = _MISSING_VALUE
    known_codes = codes[(codes != UNKNOWN_CODE) & (codes < missing_code)]
    sample = np.sort(sample[sample != _MISSING_VALUE])
    if len(known_codes) and len(sample) and is_ordered:
        bounds = np.cumsum([0, *np.bincount(known_codes, minlength=missing_code)]) * len(sample) // len(known_codes)
        for code in np.unique(known_codes).tolist():
            start = min(int(bounds[code]), len(sample) - 1)
            values_by_code[code] = _sort_by_frequency(sample[start : max(start + 1, int(bounds[code + 1]))])[0]
    else:
        for code, value in zip(_sort_by_frequency(known_codes), _sort_by_frequency(sample), strict=False):
            values_by_code[code] = value
    estimates: FloatArray = values_by_code[codes]
    return estimates


def run_frequency_analysis(run: RecordedRun) -> AttackScore:
    """Attack each half of the rows with the schema, and with the other half as a sample of the population."""
    score = AttackScore()
    observed_columns = {name: extract_columns(run, name) for name in run.party_names}
    for party_name, index, column in _iterate_training_columns(run):
        is_numeric = isinstance(column, NumericColumn)
        cells = column.values if isinstance(column, NumericColumn) else column.codes
        truth: FloatArray = np.where(column.is_not_null(), cells, _MISSING_VALUE)
        observed = observed_columns[party_name].get(index, ObservedColumn(np.full(len(truth), UNKNOWN_CODE), 0))
        halves = np.array_split(np.random.default_rng(0).permutation(len(truth)), 2)
        for attacked_rows, sampled_rows in zip(halves, reversed(halves), strict=True):
            sample = truth[sampled_rows] if len(sampled_rows) else np.array([_MISSING_VALUE])
            estimates = _estimate_values(
                observed._replace(codes=observed.codes[attacked_rows]), sample, is_ordered=is_numeric
            )
            expected = truth[attacked_rows]
            mode = _sort_by_frequency(sample)[0]
            score += AttackScore(int((estimates == expected).sum()), len(expected), int((expected == mode).sum()))
    return score


def decrypt_with_issued_keys(run: RecordedRun) -> AttackScore | None:
    keys = {name: key for name in run.party_names for key in run.read_messages(name, SERVER, IssuedKey)}
    if not keys:
        return None
    uploads = {name: list(run.read_messages(SERVER, name, EncryptedColumn)) for name in keys}
    score = AttackScore()
    for party_name, index, column in _iterate_training_columns(run):
        ciphertexts, inverse = np.unique(uploads[party_name][index].cells, return_inverse=True)
        plaintexts = np.array(CellCipher(keys[party_name].digits).decrypt(ciphertexts), object)[inverse]
        score += AttackScore(int((plaintexts == format_cells(column).to_numpy()).sum()), len(plaintexts))
    return score


def estimate_key_search_seconds(run: RecordedRun) -> float | None:
    """Extrapolate the time of an exhaustive key search on one core from some keys on a ciphertext of this run."""
    column = next(run.read_messages(SERVER, run.party_names[0], EncryptedColumn), None)
    if not column:
        return None
    start_time = time.process_time()
    for key in range(_TIMED_KEY_COUNT):
        with suppress(ValueError):  # A wrong key gives invalid padding.
            CellCipher(f"{key:08d}").decrypt(column.name)
    return (time.process_time() - start_time) * CELL_KEY_COUNT / _TIMED_KEY_COUNT
