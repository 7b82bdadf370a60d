"""C4.5 under secret sharing, beside MPyC's ID3 and beside its own smaller jobs."""

from collections.abc import Iterator

import polars as pl
from harness import Harness, Measurement, ResultRow, compare_measurements

_NOMINAL_COLUMNS = ["workclass", "education", "marital-status", "occupation", "relationship", "race", "sex"]


def _format_costs(measurement: Measurement) -> str:
    return f"{measurement}, {measurement.report.traffic.round_count} rounds"


def _compare_jobs(job: str, large: Measurement, small: Measurement, target: str) -> ResultRow:
    ratios = (
        f"{large.seconds / small.seconds:.1f}× time, {large.loopback_bytes / small.loopback_bytes:.1f}× bytes, "
        f"{large.report.traffic.round_count / small.report.traffic.round_count:.2f}× rounds"
    )
    return ResultRow(job, _format_costs(large), _format_costs(small), ratios, target)


def compare_mpyc_id3(harness: Harness) -> Iterator[ResultRow]:
    data_path = harness.work_directory / "adult-nominal.csv"
    pl.read_csv(harness.get_public_dataset("adult.csv")).select(*_NOMINAL_COLUMNS, "class").write_csv(data_path)
    own = harness.measure_session(harness.split_table(data_path), "task=c45")
    peer = harness.measure_peer("mpyc_id3.py", data_path, "-M3", "--no-log")
    job = f"Adult's 7 nominal columns, {own.report.model_size['nodes']} nodes"
    yield compare_measurements(job, own, f"MPyC's ID3, {peer.output.strip()}", peer, "30×, bytes 30×")


def measure_trees(harness: Harness) -> Iterator[ResultRow]:
    data_path = harness.get_public_dataset("adult.csv")
    baselines = {}
    for partition, target in (("horizontal", "5 s, 80 MB, 500 rounds"), ("vertical", "8 s, 160 MB, 600 rounds")):
        session_path = harness.split_table(data_path, partition)
        baselines[partition] = harness.measure_session(session_path, "task=c45")
        yield ResultRow(f"C4.5, Adult, {partition}", _format_costs(baselines[partition]), target=target)
        folds = harness.measure_session(session_path, "task=c45", "evaluation.folds=10")
        yield _compare_jobs("the same with 10 folds", folds, baselines[partition], "1.5× rounds")
    tenfold = harness.measure_session(harness.split_table(harness.repeat_rows(data_path, 10), "vertical"), "task=c45")
    yield _compare_jobs("vertical, 10× the rows", tenfold, baselines["vertical"], "6× time")
    many_parties = harness.measure_session(harness.split_table(data_path, party_count=20), "task=c45")
    yield _compare_jobs("horizontal, 20 parties", many_parties, baselines["horizontal"], "4× bytes")
    wide_area = harness.measure_session(harness.split_table(data_path), "task=c45", options=("--link", "wan"))
    yield ResultRow("horizontal, `--link wan`", f"{wide_area.seconds:.3g} s", target="60 s")


CASES = {"mpyc_id3": compare_mpyc_id3, "trees": measure_trees}
