"""Read a git repository. Nothing here writes to it."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from harness.bisect import working_copy
from harness.bisect.search import MAX_COMMITS, CommitGraph
from harness.errors import UsageError
from harness.git import GitError, git

_DEEPEN = "this is a shallow clone; run `git fetch --unshallow` in it"


class Commit(Struct, frozen=True, kw_only=True):
    commit: str
    subject: str
    author: str
    date: str


class Repository:
    def __init__(self, folder: Path) -> None:
        """The repository that `folder` is in. Raises `GitError` if there is none."""
        self.store = (folder / git(folder, "rev-parse", "--git-common-dir")).resolve()
        self.inside = Path(git(folder, "rev-parse", "--show-prefix"))  # `folder`, from the top
        self.top = (folder / git(folder, "rev-parse", "--show-cdup")).resolve()
        shallow = self.store / "shallow"
        self._cut_off = set(shallow.read_text().split()) if shallow.exists() else set()

    def resolve(self, option: str, revision: str) -> str:
        try:
            found = git(self.top, "rev-parse", "--verify", "--end-of-options", revision.strip())
            return git(self.top, "rev-parse", "--verify", f"{found.lstrip('^')}^{{commit}}")
        except GitError:
            hint = f": {_DEEPEN}" if self._cut_off else ""
            raise UsageError(f"{option} {revision!r} is no commit of {self.top}{hint}") from None

    def history(self, good: str, bad: str, *, first_parent: bool) -> CommitGraph:
        if good == bad:
            raise UsageError(f"--good and --bad are the same commit, {bad[:12]}")
        flags = ["--parents", f"--max-count={MAX_COMMITS + 1}"]
        if first_parent:
            flags.append("--first-parent")
        rows = [
            row.split()
            for row in git(self.top, "rev-list", *flags, bad, f"^{good}", "--").split("\n")
        ]
        parents = {row[0]: row[1:2] if first_parent else row[1:] for row in rows if row}
        if not parents:
            raise UsageError(
                f"--bad {bad[:12]} is an ancestor of --good {good[:12]}: are the two swapped?"
            )
        if len(parents) > MAX_COMMITS:
            raise UsageError(
                f"over {MAX_COMMITS:,} commits lie between --good and --bad: "
                "name a later --good, or pass --first-parent"
            )
        if not self._cut_off.isdisjoint(parents):
            raise UsageError(f"commits between --good and --bad are missing: {_DEEPEN}")
        if all(parent in parents for each in parents.values() for parent in each):
            along = " along first parents" if first_parent else ""
            raise UsageError(f"--good {good[:12]} and --bad {bad[:12]} share no history{along}")
        return CommitGraph(parents, bad)

    def describe(self, commits: Sequence[str]) -> list[Commit]:
        form = ["--no-walk=unsorted", "--encoding=UTF-8", "--format=%s%x00%an%x00%as%x00"]
        found = []
        for start in range(0, len(commits), 1000):  # a command line has its limit
            text = git(self.top, "rev-list", *form, *commits[start : start + 1000], "--")
            for record in f"{text}\n".split("\0\n")[:-1]:
                head, _, rest = record.partition("\n")
                subject, author, date = rest.split("\0")
                found.append(
                    Commit(commit=head.split()[1], subject=subject, author=author, date=date)
                )
        return found

    def changed_files(self, parent: str, commit: str) -> list[str]:
        """As in "M kernels/add.py"."""
        ends = [parent, commit] if parent else ["--root", "--no-commit-id", commit]
        words = git(self.top, "diff-tree", "-r", "-z", "--name-status", *ends, "--").split("\0")
        return [f"{status} {path}" for status, path in zip(words[::2], words[1::2], strict=False)]

    def files(self, commit: str) -> list[Path]:
        names = git(self.top, "ls-tree", "-r", "-z", "--name-only", commit).split("\0")
        return [Path(name) for name in names if name]

    def check_out(self, commit: str, folder: Path) -> list[Path]:
        """Gives the submodules whose commit has not been fetched."""
        return working_copy.check_out(self.store, self.top, commit, folder)
