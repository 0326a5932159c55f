"""Import a project's case files. Only workers do this: a case file can hang or crash."""

import sys
import traceback
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from msgspec.structs import replace

from harness.catalog import suite_layout
from harness.catalog.case import Case, CaseFunction, broken, is_skip, skip
from harness.catalog.listing import CaseInfo, is_case_file
from harness.identity import case_recorder
from harness.results import Finding, Kind

_OURS = str(Path(__file__).parents[1]) + "/"


@cache
def cases_in(root: Path, file: str) -> dict[str, Case]:
    """By id. What cannot run is there too, with its `problem`."""
    with case_recorder.serving(str(root / file), root / file):
        return _load(root, file)


def _load(root: Path, file: str) -> dict[str, Case]:
    path = root / file
    try:
        if suite_layout.is_suite_file(path):
            return _by_id(_suite_cases(root, file))
        if path.is_symlink() and not path.exists():
            message = f"{file} is a link to {path.readlink()}, which leads nowhere"
            return _failing(file, message, "restore what it points to, or remove the link")
        if path.is_dir():
            message = f"{file} is a submodule that is not checked out"
            return _failing(file, message, "git submodule update --init")
        return _own_cases(root, file)
    except BaseException as error:  # also sys.exit()
        if is_skip(error):
            reason = str(error)
            return {file: Case(CaseInfo(file=file, name=""), lambda arch: skip(reason))}
        problem = finding_from(error, root, Kind.BAD_CASE, f"{file} failed to import", file)
        return {file: broken(CaseInfo(file=file, name="", problem=problem))}


@lru_cache(maxsize=1)
def cases_imported_again(root: Path, file: str) -> dict[str, Case]:
    """As another run would see them: the project's modules run once more. May raise anything."""
    loaded = _unload_project(root)
    try:
        return _own_cases(root, file)
    finally:
        _unload_project(root)
        sys.modules.update(loaded)


def _unload_project(root: Path) -> dict[str, ModuleType]:
    """Takes out every package whose code lies in the project."""
    packages = {name.partition(".")[0] for name in sys.modules}
    own = {package for package in packages if _is_in_project(package, root)}
    names = [name for name in sys.modules if name.partition(".")[0] in own]
    return {name: sys.modules.pop(name) for name in names}


def _is_in_project(package: str, root: Path) -> bool:
    if package == "harness":  # the shipped catalog lies beside it
        return False
    if not ((root / package).is_dir() or (root / f"{package}.py").is_file()):
        return package in ("cases", "kernels")
    module = sys.modules.get(package)
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    own = (str(root / package), str(root / f"{package}.py"))
    return package in ("cases", "kernels") or any(place in own for place in places)


def _own_cases(root: Path, file: str) -> dict[str, Case]:
    functions = _case_functions(_import(root, file), root)
    return _by_id([case for function in functions for case in function.cases(root, file)])


def _failing(file: str, message: str, hint: str) -> dict[str, Case]:
    problem = Finding(kind=Kind.BAD_CASE, message=message, hint=hint, source=file)
    return {file: broken(CaseInfo(file=file, name="", problem=problem))}


def finding_from(error: BaseException, root: Path, kind: Kind, context: str, place: str) -> Finding:
    """An exception as a finding, at the last line of the project that it passed, or `place`."""
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if not frame.filename.startswith((_OURS, "<frozen"))]
    report.stack = traceback.StackSummary.from_list(frames)
    lines = [(frame.filename, frame.lineno) for frame in frames]
    if isinstance(error, SyntaxError) and error.filename:
        lines.append((error.filename, error.lineno))
    for name, line in lines:
        if Path(name).is_relative_to(root) and "site-packages" not in name:
            place = f"{Path(name).relative_to(root)}:{line}"
    text = str(error).strip()
    # MLIR's first line only announces the second.
    headline = text.replace(":\n", ": ", 1).partition("\n")[0][:500]
    return Finding(
        kind=kind,
        message=f"{context}: {type(error).__name__}: {headline}".removesuffix(": "),
        detail="".join(report.format())[-8000:] if frames or text != headline else "",
        source=place,
    )


def _suite_cases(root: Path, file: str) -> Sequence[Case]:
    from harness.catalog.suites import folders, modules  # slow to import, and seldom needed

    if (path := root / file).name == suite_layout.KERNEL:
        return [folders.case(path, file)]
    return modules.cases(path, file, partial(_import, root, file, flat=True))


def _import(root: Path, file: str, *, flat: bool = False) -> ModuleType:
    """A `flat` module belongs to no package, like a script."""
    name = file.removesuffix(".py").replace(".", "_").replace("/", ".")
    name = "_suite_" + name.replace(".", "__") if flat else name
    # Another case file may have imported it, or have a path that gives the same name.
    if getattr(sys.modules.get(name), "__file__", None) == str(root / file):
        return sys.modules[name]
    loader = SourceFileLoader(name, str(root / file))  # for a name such as A.PY
    spec = spec_from_file_location(name, root / file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        # From the source: a .pyc misses an edit of the same size within one second.
        code = compile((root / file).read_bytes(), root / file, "exec", dont_inherit=True)
        exec(code, module.__dict__)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _case_functions(module: ModuleType, root: Path) -> list[CaseFunction]:
    """Those made here, and those imported from a file that is not itself a case file."""
    functions: list[CaseFunction] = list(vars(module).get("__case_functions__", []))
    for value in vars(module).values():
        function = (
            vars(value).get("__case_function__") if type(value) is type(_case_functions) else None
        )
        if function and function not in functions and not is_case_file(Path(function.home), root):
            functions.append(function)
    return functions


def _by_id(cases: Sequence[Case]) -> dict[str, Case]:
    found: dict[str, Case] = {}
    for case in cases:
        info = case.info
        if (first := found.setdefault(info.id, case)) is not case:
            problem = Finding(
                kind=Kind.BAD_CASE,
                message=f"two cases have the id {info.id}: at {first.info.place} and {info.place}",
                hint="rename one function, or make the parameters differ",
                source=info.place,
            )
            found[info.id] = broken(replace(first.info, problem=problem))
    return found
