"""The files of an op's templates, and whether they are still those of the installed release."""

import base64
import hashlib
import sys
from functools import cache
from importlib import import_module, metadata

from harness.compiler import toolchain
from harness.compiler.cache import cached, digest_of


@cache
def home() -> str:
    """The files are named from this folder."""
    return f"{toolchain.package_dir('TileOps').parent}/"


@cache
def files_of(arch: str, op: str) -> list[str]:
    """All that are loaded for the op."""

    def load_afresh() -> str:
        for name in [name for name in sys.modules if name.partition(".")[0] == "TileOps"]:
            del sys.modules[name]
        import_module("TileOps").load_template(op, arch)
        modules = [module for name, module in sys.modules.items() if name.startswith("TileOps.")]
        return "\n".join(str(module.__file__).removeprefix(home()) for module in modules)

    key = digest_of(f"imports {toolchain.digest()} {arch} {op}")
    return cached(key, load_afresh).splitlines()


def are_as_released(arch: str, op: str) -> bool:
    edited = _edited()
    return not edited or edited.isdisjoint(files_of(arch, op))


@cache
def _edited() -> frozenset[str]:
    """By the digests that the wheel of ptoas lists."""
    released = {str(file): file.hash.value for file in metadata.files("ptoas") or () if file.hash}
    edited = set()
    for path in toolchain.package_dir("TileOps").rglob("*.py"):
        name, digest = str(path).removeprefix(home()), hashlib.sha256(path.read_bytes()).digest()
        if released.get(name) != base64.urlsafe_b64encode(digest).decode().rstrip("="):
            edited.add(name)
    return frozenset(edited)
