"""Progress on standard error: live on a terminal, and otherwise as plain lines."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy import rich.console
lazy import rich.progress

from ppdm_net.cli.output import print_line
from ppdm_net.text import escape_control_characters
lazy from ppdm_net.launch.supervisor import DONE_PHASE
lazy from ppdm_net.runtime.jobs import Progress, ProgressHandler

_MAX_VISIBLE_ROLES = 16


def _create_live_display(*columns: rich.progress.ProgressColumn) -> rich.progress.Progress:
    description = rich.progress.TextColumn("{task.description}", markup=False)
    return rich.progress.Progress(*columns, description, console=rich.console.Console(stderr=True), transient=True)


@contextmanager
def show_session_progress() -> Iterator[ProgressHandler]:
    start_time = time.monotonic()
    printed_phases = set()

    def print_phase(progress: Progress) -> None:
        phase = progress.phase.rstrip("0123456789/ ")  # Without the number of an evaluation's split.
        if phase not in printed_phases:
            printed_phases.add(phase)
            print_line(f"[{time.monotonic() - start_time:5.1f} s] {phase}", to_stderr=True)

    if not sys.stderr.isatty():
        yield print_phase
        return
    with _create_live_display(rich.progress.SpinnerColumn(), rich.progress.TimeElapsedColumn()) as display:
        task_ids: dict[str, rich.progress.TaskID] = {}

        def update_role(progress: Progress) -> None:
            if progress.role not in task_ids:
                task_ids[progress.role] = display.add_task("", total=1, visible=len(task_ids) < _MAX_VISIBLE_ROLES)
            description = escape_control_characters(f"{progress.role:<14} {progress.phase}")
            display.update(task_ids[progress.role], description=description, completed=progress.phase == DONE_PHASE)

        yield update_role


@contextmanager
def show_sweep_progress() -> Iterator[Callable[[int, int, str], object]]:
    if not sys.stderr.isatty():
        yield lambda completed, total, label: print_line(f"[{completed + 1}/{total}] {label}", to_stderr=True)
        return
    columns = (rich.progress.BarColumn(), rich.progress.MofNCompleteColumn(), rich.progress.TimeRemainingColumn())
    with _create_live_display(*columns) as display:
        task_id = display.add_task("")
        yield lambda completed, total, label: display.update(
            task_id, completed=completed, total=total, description=escape_control_characters(label)
        )
