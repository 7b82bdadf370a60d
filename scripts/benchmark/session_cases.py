"""The jobs that have no peer: every protocol, scaling, many parties and emulated links."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from harness import PPDM, Harness, Measurement, MissingInputError, ResultRow, compare_measurements

from ppdm_net.config.schema import Partition
from ppdm_net.protocols.registry import get_supported_protocols
from ppdm_net.reporting.formatting import format_bytes
from ppdm_net.tasks.registry import get_task_types

PIMA_PATH = Path("/usr/share/doc/weka/examples/diabetes.arff")
_UNSUPPORTED_GROWTH = {("logistic-regression", "classes"), ("logistic-regression", "columns")}  # Past its limits.
_ADULT_TARGETS = {
    ("c45", "masked-sum"): "5 s, 10 MB",
    ("apriori", "masked-sum"): "5 s, 10 MB",
    ("apriori", "blind-count"): "5 s, 15 MB",
    ("c45", "blind-count"): "20 s, 150 MB",
}


def _get_costs(measurement: Measurement) -> tuple[float, int, int]:
    return measurement.seconds, measurement.report.traffic.upload_bytes, measurement.peak_memory


def _format_costs(measurement: Measurement) -> str:
    seconds, upload_bytes, peak_memory = _get_costs(measurement)
    return f"{seconds:.3g} s, {format_bytes(upload_bytes)} uploaded, {format_bytes(peak_memory)}"


def _format_role_memory(measurement: Measurement) -> str:
    return f"largest role: {format_bytes(measurement.report.peak_memory)}"


def _compare_sizes(job: str, small: Measurement, large: Measurement, label: str, target: str = "") -> ResultRow:
    ratios = (large_cost / cost for cost, large_cost in zip(_get_costs(small), _get_costs(large), strict=True))
    ratio_text = "{:.1f}× time, {:.1f}× uploads, {:.1f}× memory".format(*ratios)
    return ResultRow(job, _format_costs(small), f"{label}: {_format_costs(large)}", ratio_text, target)


def measure_adult(harness: Harness) -> Iterator[ResultRow]:
    data_path = harness.get_public_dataset("adult.csv")
    data_paths = (data_path, harness.repeat_rows(data_path, 10))
    for partition, (task, task_type) in itertools.product(Partition, get_task_types().items()):
        for protocol in get_supported_protocols(task_type, partition):
            settings = (f"task={task}", f"protocol={protocol}", "options.l2=1")
            small, large = (
                harness.measure_session(harness.split_table(path, partition), *settings) for path in data_paths
            )
            job = f"Adult, {partition} {task}, `{protocol}`"
            yield _compare_sizes(job, small, large, "10× the rows", _ADULT_TARGETS.get((task, protocol), ""))


def measure_low_support(harness: Harness) -> Iterator[ResultRow]:
    for partition in Partition:
        session_path = harness.split_table(harness.get_public_dataset("adult.csv"), partition)
        result = harness.measure_session(session_path, "task=apriori", "options.support=0.05")
        yield ResultRow(
            f"Adult at 5% support, {partition}", _format_costs(result), "", _format_role_memory(result), "1 GB a role"
        )


def measure_scaling(harness: Harness) -> Iterator[ResultRow]:
    inputs = {
        "": (harness.generate_table(20_000, 20, 5), 2),
        "rows": (harness.generate_table(200_000, 20, 5), 2),
        "columns": (harness.generate_table(20_000, 200, 50), 2),
        "classes": (harness.generate_table(20_000, 20, 5, class_count=20), 2),
        "parties": (harness.generate_table(20_000, 20, 5), 20),
    }
    for task, task_type in get_task_types().items():
        for partition in task_type.partitions:
            settings = [f"task={task}", "options.max_depth=4", "options.max_length=2"]
            results = {
                dimension: harness.measure_session(harness.split_table(path, partition, party_count), *settings)
                for dimension, (path, party_count) in inputs.items()
                if (task, dimension) not in _UNSUPPORTED_GROWTH
            }
            baseline = results.pop("")
            for dimension, result in results.items():
                yield _compare_sizes(
                    f"20,000 × 20, {partition} {task}, 2 parties", baseline, result, f"10× the {dimension}"
                )


def measure_many_parties(harness: Harness) -> Iterator[ResultRow]:
    data_path = harness.generate_table(100_000, numeric_count=5)
    few, many = (harness.measure_session(harness.split_table(data_path, party_count=count)) for count in (3, 100))
    yield compare_measurements("Naive Bayes, 100,000 × 20, 3 parties", few, "100 parties", many, "time up to 5×")


def measure_vertical_memory(harness: Harness) -> Iterator[ResultRow]:
    row_counts = (100_000, 500_000)
    session_paths = [
        harness.split_table(harness.generate_table(count, numeric_count=10), "vertical") for count in row_counts
    ]
    for task in (name for name, task_type in get_task_types().items() if Partition.VERTICAL in task_type.partitions):
        settings = [f"task={task}", "options.max_depth=4", "options.max_length=2"]
        small, large = (harness.measure_session(path, *settings).report.peak_memory for path in session_paths)
        row_bytes = (large - small) / (row_counts[1] - row_counts[0])
        yield ResultRow(
            f"vertical {task}, 20 columns, half numeric", f"{row_bytes:,.0f} bytes a row at the largest role"
        )


def measure_party_memory(harness: Harness) -> Iterator[ResultRow]:
    session_path = harness.split_table(harness.generate_table(300), party_count=2)
    for kind, numeric_count in (("text", 0), ("half numeric", 10)):
        data_path = harness.generate_table(10**7, numeric_count=numeric_count)
        result = harness.measure_session(session_path, *(f"party.party-{number}.data={data_path}" for number in (1, 2)))
        yield ResultRow(
            f"10M × 20 at each of 2 parties, {kind}", str(result), "", _format_role_memory(result), "2 GB a party"
        )


def measure_joint_prediction(harness: Harness) -> Iterator[ResultRow]:
    session_path = harness.split_table(harness.generate_table(100_000, numeric_count=5), "vertical")
    settings = ["options.support=0.05", "options.confidence=0.6"]
    settings += [f"party.party-{number}.predict=party-{number}.csv" for number in (1, 2, 3)]
    for task in (name for name, task_type in get_task_types().items() if Partition.VERTICAL in task_type.partitions):
        report = harness.measure_session(session_path, f"task={task}", *settings).report
        phase = report.traffic.roles["party-1"].phases["prediction"]
        costs = f"{phase.compute_seconds + phase.wait_seconds:.2f} s, {format_bytes(phase.wire_sent)} from a party"
        yield ResultRow(f"joint prediction, {task}, 100,000 × 20", costs)
    if not PIMA_PATH.exists():
        raise MissingInputError("Weka's PIMA is not installed")
    result = harness.measure_session(
        harness.split_table(PIMA_PATH, "vertical"), "evaluation.folds=10", "evaluation.repeats=10"
    )
    yield ResultRow("PIMA, 10×10 cross-validation", _format_costs(result), target="5 s")


def measure_transfer(harness: Harness) -> Iterator[ResultRow]:
    session_path = harness.split_table(
        harness.generate_table(250_000, numeric_count=10), "vertical", 2, one_label_holder=True
    )
    for megabits, milliseconds in ((100, 2), (20, 50)):
        report = harness.measure_session(
            session_path, options=("--link", f"party-2={megabits}mbit,{milliseconds}ms")
        ).report
        party = report.traffic.roles["party-2"]
        phase = party.phases["training"]
        seconds = phase.compute_seconds + phase.wait_seconds
        predicted_seconds = phase.wire_sent * 8e-6 / megabits + 4e-3 * milliseconds
        yield ResultRow(
            f"{format_bytes(phase.wire_sent)} over {megabits} Mbit/s and {milliseconds} ms",
            f"{seconds:.2f} s",
            f"predicted: {predicted_seconds:.2f} s",
            f"{seconds / predicted_seconds:.2f}× time; wire {party.wire_sent / party.payload_sent:.3f}× the payload",
            "1.15×; 1.02×",
        )


def measure_startup(harness: Harness) -> Iterator[ResultRow]:
    yield ResultRow("`ppdm --help`", str(harness.measure_command(PPDM, "--help")), target="0.2 s")


CASES = {
    "adult": measure_adult,
    "low_support": measure_low_support,
    "growth": measure_scaling,
    "hundred": measure_many_parties,
    "vertical_memory": measure_vertical_memory,
    "site_memory": measure_party_memory,
    "joint": measure_joint_prediction,
    "transfer": measure_transfer,
    "start_up": measure_startup,
}
