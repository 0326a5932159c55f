"""What one run has used: its commit, its toolchain and every file that its workers read."""

import uuid
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from harness.compiler import toolchain
from harness.execute.task import Workspace
from harness.identity.contents import tree_digest
from harness.identity.log import ReadLog, UseLog, files_in
from harness.identity.reads import Read, What, changed, project_reads
from harness.paths import cache_dir, files_below, needing_cache
from harness.results import Provenance
from harness.session.options import Options
from harness.session.provenance import GitState, git_state

_SIMULATOR = Path(__file__).parents[1] / "sim"
# The other reads matter only to `--resume`.
_SEEN_BY_WORKERS = (
    What.FILE,
    What.INSTALLED,
    What.GENERATED,
    What.WRITTEN,
    What.TREE,
    What.HARNESS,
)


def software_reads(toolchain_folder: Path | None) -> list[Read]:
    """The harness and the toolchain are watched as a whole, not file by file."""
    variables = ["ASCEND_HOME_PATH", "PTOAS_FLAGS", *toolchain.variables()]
    return [
        Read.now(What.HARNESS),
        *(Read.now(What.TREE, folder) for folder in toolchain.folders(toolchain_folder)),
        *(Read.now(What.MODULE, name) for name in ("numpy", *toolchain.PACKAGES)),
        *(Read.now(What.VARIABLE, name) for name in variables),
    ]


class RunIdentity:
    """Make it before the first worker starts."""

    def __init__(self, workspace: Workspace, options: Options) -> None:
        self.root, self._options = workspace.root, options
        self.folder = Path.cwd()  # in which the command was typed
        self.git = self._git_state([])
        self.compiler = "", ""  # ptoas's version and the toolchain's digest, once a worker has told
        self.setting = ""  # of its kept results, once a worker has told; empty if it keeps none
        self._started = datetime.now(UTC).isoformat(timespec="seconds")
        with needing_cache():
            self.log = ReadLog(cache_dir("journals") / f"{uuid.uuid4().hex}.reads.jsonl")
            self.uses = UseLog(self.log.path.with_suffix(".uses.jsonl"))
            self.log.add(*software_reads(workspace.toolchain))
            if workspace.is_project:
                self.log.add(*project_reads(self.root), Read.now(What.COMMITTED, self.root))
            if options.ray_address:  # other hosts cannot add to the log, and get a copy of it all
                self.log.add(*(Read.now(What.NEARBY, file) for file in self._shipped()))

    def conclude(self) -> tuple[Provenance, str]:
        """What the results belong to, and a problem if that changed during the run."""
        reads = self.log.reads()
        git = self.git.followed_by(self._git_state(reads))
        stale = changed(read for read in reads if read.what in _SEEN_BY_WORKERS)
        problem = ""
        if stale:
            problem = f"{stale[0]} changed during the run, so the results may not hold: run again"
        provenance = Provenance(
            harness=metadata.version("pto-harness"),
            started=self._started,
            commit=git.commit,
            dirty=git.dirty or bool(stale and git.commit),
            compiler=self.compiler[0],
            toolchain=self.compiler[1],
            params=tuple(map(str, self._options.param)),
            simulator=tree_digest(_SIMULATOR) if self._options.report else "",
            repeat=self._options.repeat,
            compile_only=self._options.compile_only,
        )
        return provenance, problem

    def _git_state(self, reads: list[Read]) -> GitState:
        options = self._options
        return git_state(self.root, options.report, options.toolchain, files_in(reads))

    def _shipped(self) -> list[str]:
        report = f"{self._options.report}/"
        return [file for file in files_below(self.root) if not file.startswith(report)]
