"""In the compiler's process: which files of the templates does one compile depend on?

Templates stay loaded, so it is not what the compile reads. It is what is imported for the ops that
it asks for. If one op's templates change those of another, the process must end.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from harness.compiler import internals
from harness.compiler.module_states import ModuleStates
from harness.identity import templates
from harness.identity.reads import Read, What, all_templates
from harness.identity.recorder import Caller
from harness.identity.use_recorder import UseRecorder
from harness.identity.uses import EVERYONE

_LOADER = "__init__.py"


class TemplateRecorder(UseRecorder):
    """`sink` gets all other reads."""

    def __init__(self, sink: Callable[[Read], None], *, ignored: Sequence[Path]) -> None:
        super().__init__(sink, ignored=ignored)
        self._loaded_ops: set[str] = set()
        self._asked: set[str] = set()  # by this compile
        self._loading = ""
        self._states: ModuleStates | None = None
        self._spoilt = False

    def follow_ops(self) -> None:
        """Without this, every file that is loaded counts for every compile."""
        if self._states is not None:
            return
        package: Any = import_module(templates.PACKAGE)
        with suppress(AttributeError, internals.MissingPartError):
            plain, registry = package.load_template, internals.template_registry()

            def load_template(op: str, target: str) -> Any:
                self._asked.add(op)
                if op in self._loaded_ops:
                    return plain(op, target)
                before = registry.all()
                try:
                    return self._load(op, partial(plain, op, target))
                finally:
                    for other in _ops_that_differ(before, registry.all()) - {op}:
                        self._load(other, partial(plain, other, target))
                        # Some ops share a module.
                        self._spoilt |= not self.uses.of(op) <= self.uses.of(other)

            package.load_template = load_template
            self._states = ModuleStates(ignored=registry)
            self._states.note_new_modules()

    def end_compile(self) -> tuple[Read, bool]:
        """The templates that it used, and whether it has spoilt this process for others."""
        reads = self.uses.of(EVERYONE, *self._asked)
        if self._asked and self._states is not None:
            self._spoilt |= self._states.have_changed()
            self._states.note_new_modules()
        self._asked.clear()
        return all_templates(read for read in reads if read.what is What.TEMPLATES), self._spoilt

    def _load(self, op: str, load: Callable[[], Any]) -> Any:
        self._loading = op
        try:
            return load()
        finally:
            self._loading = ""
            self._loaded_ops.add(op)

    def _note_import(
        self, name: str, package: str | None, members: tuple[str, ...], by_function: bool
    ) -> None:
        super()._note_import(name, package, members, by_function)
        if self._loading and self._states is not None:
            self._states.note_new_modules()

    def _note(self, read: Read) -> None:
        if read.what is not What.TEMPLATES:
            super()._note(read)
        if read.name.endswith(".py") and read.what in (What.FILE, What.TEMPLATES):
            user = self._user_of(read, Caller.now())
            if user is not None:
                self.use(user, read)

    def _importer(self, caller: Caller, *, by_function: bool) -> str:
        importer = super()._importer(caller, by_function=by_function)
        if self._loading and by_function and importer == _LOADER:
            return self._loading
        return importer


def _ops_that_differ(before: Sequence[Any], after: Sequence[Any]) -> set[str]:
    """Between two lists of registered templates."""
    old, new = ({id(each): each.op for each in listed} for listed in (before, after))
    return {op for _, op in old.items() ^ new.items()}
