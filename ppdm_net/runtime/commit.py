"""The two-phase commit of a session's results.

1. Each role writes and flushes all its files in a staging directory, and waits at a barrier.
2. Each role moves them into place, and waits at a second barrier. Only then may it report success.

So a role that succeeds knows that every role has its files. A failure before the first barrier leaves none.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from ppdm_net.errors import DataError
from ppdm_net.files import RECORD_FILE, REPORT_FILE, StagingDirectory, format_json, write_file
from ppdm_net.runtime.records import RoleRecord
from ppdm_net.runtime.report import Report


class ResultStore:
    def __init__(
        self,
        role: str,
        staging: StagingDirectory,
        output_directory: Path,
        create_report: Callable[[RoleRecord], Report] | None,
    ) -> None:
        self._role = role
        self._staging = staging
        self._output_directory = output_directory
        self._create_report = create_report
        self._owns_top_level_report = False
        self.is_committed = False
        self.directory = staging.path / role  # Where the role's files are at present.
        self.directory.mkdir()

    def _stage_record(self, record: RoleRecord) -> None:
        role_directory = self._staging.path / self._role
        write_file(role_directory / RECORD_FILE, format_json(record))
        if self._create_report:
            report = format_json(self._create_report(record))
            write_file(role_directory / REPORT_FILE, report)
            if self._owns_top_level_report:
                write_file(self._staging.path / REPORT_FILE, report)

    def _copy_report_to_top_level(self) -> None:
        """Several roles may share an output directory. The first one's report becomes the directory's."""
        path = self._output_directory / REPORT_FILE
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            self._owns_top_level_report = True
            write_file(path, (self.directory / REPORT_FILE).read_bytes())

    async def commit_results(self, record: RoleRecord, wait_at_barrier: Callable[[], Awaitable[None]]) -> None:
        self._stage_record(record)
        await wait_at_barrier()
        self._staging.commit()
        self.directory = self._output_directory / self._role
        self.is_committed = True
        if self._create_report:
            self._copy_report_to_top_level()
        await wait_at_barrier()

    def update_record(self, record: RoleRecord) -> None:
        """Add the traffic of the commit itself. If this write fails, the committed record remains."""
        with suppress(DataError):
            self._stage_record(record)
            self._staging.commit_with_overwrite()
