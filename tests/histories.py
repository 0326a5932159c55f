"""Git repositories with made-up histories, written in one go."""

import subprocess
from pathlib import Path


def git(folder, *words, stdin=None):
    done = subprocess.run(["git", "-C", folder, *words], input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def files_in(folder, prefix=""):
    """As `Repo.commit` takes them."""
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {f"{prefix}{path.relative_to(folder)}": path.read_bytes() for path in found}


class Repo:
    """Commits are known by their numbers, from 0. After `save`, `repo[number]` is the hash."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self._stream = []
        self._hashes = []

    def commit(self, files=None, subject=None, parents=None):
        """Changes `files` in the first parent's tree; None deletes one. Gives the number."""
        number = len(self._stream)
        parents = [number - 1][:number] if parents is None else parents
        lines = [
            b"commit refs/heads/main\nmark :%d" % (number + 1),
            b"committer Test <test@example.invalid> %d +0000" % (1_800_000_000 + number),
            _data(subject or f"Change {number}"),
        ]
        lines += [b"%s :%d" % (b"merge" if n else b"from", p + 1) for n, p in enumerate(parents)]
        for name, text in (files or {"notes.txt": str(number)}).items():
            change = b"D %s" if text is None else b"M 644 inline %s"
            lines += [change % name.encode(), *([] if text is None else [_data(text)])]
        self._stream.append(b"\n".join(lines) + b"\n\n")
        return number

    def pad(self, count):
        return [self.commit() for _ in range(count)]

    def save(self):
        """The last commit is checked out."""
        self.folder.mkdir(parents=True, exist_ok=True)
        marks = self.folder / ".git" / "marks"
        git(self.folder, "init", "--initial-branch=main")
        git(self.folder, "fast-import", f"--export-marks={marks}", stdin=b"".join(self._stream))
        git(self.folder, "reset", "--hard")
        hashes = dict(line.split() for line in marks.read_text().splitlines())
        self._hashes = [hashes[f":{number + 1}"] for number in range(len(self._stream))]
        return self

    def __getitem__(self, number):
        return self._hashes[number]


def _data(text):
    raw = text if isinstance(text, bytes) else text.encode()
    return b"data %d\n%s" % (len(raw), raw)
