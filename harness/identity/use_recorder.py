"""A recorder that also knows which module imports which."""

import builtins
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.util import resolve_name
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from harness.identity import templates
from harness.identity.reads import Read, What
from harness.identity.recorder import Caller, Recorder, is_installed, is_standard
from harness.identity.uses import EVERYONE, Uses


class UseRecorder(Recorder):
    """A module counts for those who import it. Other data may be kept anywhere, by anyone."""

    def __init__(self, sink: Callable[[Read], None], *, ignored: Sequence[Path]) -> None:
        super().__init__(sink, ignored=ignored, thorough=True)
        self.uses = Uses()
        self._imported: dict[tuple[str, tuple[str, ...]], tuple[list[Read], bool]] = {}
        self._of_no_interest: set[tuple[str, tuple[str, ...]]] = set()

    def start(self) -> None:
        super().start()
        plain_statement, plain_function = builtins.__import__, importlib.import_module

        def import_statement(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> ModuleType:
            # MLIR's bindings import thousands of times for each kernel.
            if not level and (name, tuple(fromlist or ())) in self._of_no_interest:
                return plain_statement(name, globals, locals, fromlist, level)
            relative_name, members = "." * level + name, tuple(fromlist or ())
            package = (globals or {}).get("__package__")
            try:
                return plain_statement(name, globals, locals, fromlist, level)
            finally:  # `from module import missing` depends on the module too
                self._handle(self._note_import, relative_name, package, members, False)

        def import_module(name: str, package: str | None = None) -> ModuleType:
            module = plain_function(name, package)
            self._handle(self._note_import, name, package, (), True)
            return module

        builtins.__import__, importlib.import_module = import_statement, import_module

    def use(self, user: str, *reads: Read) -> None:
        self.uses.add(user, reads)

    def _importer(self, caller: Caller, *, by_function: bool) -> str:
        """The user for a module that the caller imports. `by_function`: with `import_module`."""
        return self._user_at(caller.frame) or EVERYONE

    def _is_opaque(self, package: str) -> bool:
        """Whether this package, whose imports are not followed, can make a result unknown."""
        return False

    def _note_opaque_import(self, caller: Caller) -> None:
        pass

    def _note_import(
        self, name: str, package: str | None, members: tuple[str, ...], by_function: bool
    ) -> None:
        try:
            name = resolve_name(name, package)
        except ImportError:  # the import has said so
            return
        reads, opaque = self._imported.get((name, members)) or self._modules_named(name, members)
        if name in sys.modules:
            self._imported[name, members] = reads, opaque
            if not (reads or opaque):
                self._of_no_interest.add((name, members))
        if reads:
            self.use(self._importer(Caller.now(), by_function=by_function), *reads)
        if opaque:
            self._note_opaque_import(Caller.now())

    def _modules_named(self, name: str, members: Sequence[str]) -> tuple[list[Read], bool]:
        """The files of those that are followed, and whether any other is opaque."""
        if "*" in members:
            members = getattr(sys.modules.get(name), "__all__", ())
        parts = name.split(".")
        names = [".".join(parts[: count + 1]) for count in range(len(parts))]
        reads, opaque = [], False
        for each in (*names, *(f"{name}.{member}" for member in members)):
            if each not in sys.modules:
                continue
            attributes = getattr(sys.modules[each], "__dict__", {})
            file = str(attributes.get("__file__") or "")
            if template := templates.name_of(file):
                reads.append(Read.now(What.TEMPLATES, template))
            elif self._is_followed(file):
                reads.append(Read.now(What.FILE, file))
            elif file or "__path__" not in attributes:  # a folder alone has no code
                opaque = opaque or self._is_opaque(parts[0])
        return reads, opaque

    def _user_of(self, read: Read, caller: Caller) -> str | None:
        """None if it is only the text of a module that is running anyway."""
        if read.what in (What.FILE, What.TEMPLATES) and read.name.endswith(".py"):
            if caller.calls("updatecache"):
                return None  # `linecache` does that
            if caller.calls("_find_and_load"):
                return self._importer(caller, by_function=caller.calls("import_module"))
        return EVERYONE

    def _is_followed(self, file: str) -> bool:
        if not (file.startswith("/") and file.endswith(".py")) or is_installed(file):
            return False
        return not (file.startswith(self._ignored) or is_standard(file))

    def _user_at(self, frame: FrameType) -> str:
        """Its name as a user. Empty if it is not followed."""
        file = str(frame.f_globals.get("__file__") or frame.f_code.co_filename)
        return templates.name_of(file) or (file if self._is_followed(file) else "")

    def _modules_calling(self, caller: Caller) -> Iterator[str]:
        frame: FrameType | None = caller.frame
        while frame is not None:
            if module := self._user_at(frame):
                yield module
            frame = frame.f_back
