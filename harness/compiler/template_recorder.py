"""In the compiler's process: which files of the templates does one compile depend on?

Templates stay loaded, so it is not what the compile reads. It is what is imported for the ops that
it asks for, and for any op whose loading has changed more than its own templates.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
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
        self._asked: set[str] = set()
        self._loading = ""
        self._states = ModuleStates(ignored=None)  # from before and during that load
        self._follows_ops = False

    def follow_ops(self) -> None:
        """Without this, every file that is loaded counts for every compile."""
        if self._follows_ops:
            return
        self._follows_ops = True
        package: Any = import_module(templates.PACKAGE)
        with suppress(AttributeError, internals.MissingPartError):
            plain, registry = package.load_template, internals.template_registry()

            def load_template(op: str, target: str) -> Any:
                self._asked.add(op)
                if op in self._loaded_ops:
                    return plain(op, target)
                with self._first_load(op, registry):
                    return plain(op, target)

            package.load_template = load_template

    def take_templates(self) -> Read:
        """Those of the compile that has just ended."""
        reads = self.uses.of(EVERYONE, *self._asked)
        self._asked.clear()
        return all_templates(read for read in reads if read.what is What.TEMPLATES)

    @contextmanager
    def _first_load(self, op: str, registry: Any) -> Iterator[None]:
        before = {id(each): each for each in registry.all()}
        self._loading, self._states = op, ModuleStates(ignored=registry)
        self._states.note_new_modules()
        try:
            yield
        finally:
            after = {id(each): each for each in registry.all()}
            others = {(before | after)[each].op for each in before.keys() ^ after.keys()}
            if self._states.have_changed():
                others.add(EVERYONE)
            for other in others:
                self.use(other, *self.uses.of(op))
            self._loading = ""
            self._loaded_ops.add(op)

    def _note_import(self, name: str, members: tuple[str, ...], by_function: bool) -> None:
        super()._note_import(name, members, by_function)
        if self._loading and name.startswith((templates.PACKAGE, "SoftOps")):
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
