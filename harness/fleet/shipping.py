"""Copy a project or a toolchain to another host of a cluster."""

import hashlib
import io
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from harness.compiler.toolchain import packages_in
from harness.errors import CannotJudgeError
from harness.paths import cache_dir, files_below

MAX_BYTES = 1 << 30


def project_files(folder: Path) -> Iterator[Path]:
    return filter(Path.is_file, map(Path, files_below(folder)))


def pack_project(root: Path) -> bytes:
    return _pack(root, project_files(root))


def pack_toolchain(root: Path) -> bytes:
    return _pack(root, (file for name in packages_in(root) for file in project_files(root / name)))


def _pack(root: Path, files: Iterable[Path]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in files:
            if buffer.tell() + file.stat().st_size > MAX_BYTES:
                raise CannotJudgeError(f"{root} is over 1 GiB, too large to ship (at {file})")
            # With no date, the same contents give the same archive.
            archive.writestr(zipfile.ZipInfo(str(file.relative_to(root))), file.read_bytes())
    return buffer.getvalue()


def unpack(archive: bytes) -> Path:
    home = cache_dir("shipped")
    target = home / hashlib.sha256(archive).hexdigest()[:24]
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            zipfile.ZipFile(io.BytesIO(archive)).extractall(Path(scratch, "copy"))
            with suppress(OSError):  # another run was quicker
                Path(scratch, "copy").rename(target)
    return target
