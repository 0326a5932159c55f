"""What one run has used: its commit, its toolchain and every file that its workers read."""

import uuid
from pathlib import Path

import harness
from harness.compiler import toolchain
from harness.execute.task import Workspace
from harness.identity.log import ReadLog, files_in
from harness.identity.reads import Read, What, changed
from harness.paths import cache_dir, files_below, needing_cache
from harness.session.options import Options
from harness.session.provenance import GitState, git_state


def software_reads(toolchain_folder: Path | None) -> list[Read]:
    """The harness and the toolchain are watched as a whole, not file by file."""
    folders = [Path(harness.__file__).parent, *toolchain.folders(toolchain_folder)]
    return [
        *(Read.now(What.TREE, folder) for folder in folders),
        *(Read.now(What.MODULE, name) for name in ("harness", "numpy", *toolchain.PACKAGES)),
        Read.now(What.VARIABLE, "ASCEND_HOME_PATH"),
    ]


class RunIdentity:
    """Make it before the first worker starts."""

    def __init__(self, workspace: Workspace, options: Options) -> None:
        self._root, self._report = workspace.root, options.report
        self.git = git_state(self._root, self._report)
        with needing_cache():
            self.log = ReadLog(cache_dir("journals") / f"{uuid.uuid4().hex}.reads.jsonl")
            self.log.add(*software_reads(workspace.toolchain), Read.now(What.PROJECT, self._root))
            if options.ray_address:  # other hosts cannot add to the log, and get a copy of it all
                self.log.add(*(Read.now(What.SHIPPED, file) for file in self._shipped()))

    def conclude(self) -> tuple[GitState, str]:
        """The state that the results belong to, and a problem if there is no one such state."""
        reads = self.log.reads()
        end = git_state(self._root, self._report, files_in(reads))
        state = self.git.followed_by(end)
        # The other reads matter only to `--resume`: no worker has seen their changes.
        stale = changed(r for r in reads if r.what in (What.FILE, What.TREE, What.WRITTEN))
        if not stale:
            return state, ""
        problem = f"{stale[0]} changed during the run, so the results may not hold: run again"
        return GitState(state.commit, dirty=bool(state.commit)), problem

    def _shipped(self) -> list[str]:
        report = f"{self._report}/"
        return [file for file in files_below(self._root) if not file.startswith(report)]
