"""The words for what was assumed, for what may follow from it, and for what was not checked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod

from msgspec import UNSET
from msgspec.structs import replace

from harness.check.kernels.contents import Indexes, Seeded
from harness.check.kernels.dependence import GRID, GRID_OPS
from harness.check.kernels.plan import Plan
from harness.check.kernels.reading import Kernel
from harness.check.settings import Settings
from harness.compiler.source import Source
from harness.reports.text import listed, plural
from harness.results import Finding, Kind, Result

_WHATEVER_THE_VALUES = (Kind.UNSUPPORTED, Kind.COMPILE_ERROR, Kind.CRASH)


def of_compile(kernel: Kernel, source: Source, settings: Settings) -> list[str]:
    lines = list(kernel.assumed)
    if settings.flags is None:
        lines.append(f"ptoas {' '.join(source.flags)} --pto-backend={source.backend} (--flags)")
    return lines


def of_launch(plan: Plan, stored: Mapping[str, int]) -> Iterator[str]:
    """`stored` counts the elements that the kernel has changed."""
    settings, choice = plan.settings, plan.choice
    yield from of_compile(plan.kernel, plan.program.source, settings)
    if scalars := [n for n in choice.scalars if n in plan.used and n not in settings.scalars]:
        yield f"scalars {', '.join(_value(plan, name) for name in scalars)} (--scalar)"
    if settings.grid is None and plan.kernel.uses(*GRID_OPS):
        yield f"{_value(plan, GRID)} (--grid)"
    for buffer in plan.buffers:
        count = stored.get(buffer.name, 0)
        if buffer.name not in plan.used:
            yield f"{buffer.name}: not used"
        elif buffer.role == "out" and 0 < count < prod(buffer.shape):
            yield f"{buffer}; only {plural(count, 'element')} written"
        else:
            yield str(buffer)


def with_doubts(result: Result, plan: Plan) -> Result:
    """A fault that was shown to be the compiler's is one for any values."""
    if result.blame == "compiler":
        return result
    doubts = [_doubt(finding, plan) for finding in result.findings]
    findings = tuple(
        replace(finding, message=finding.message + doubt)
        for finding, doubt in zip(result.findings, doubts, strict=True)
    )
    if all(doubts):  # with the right values, the kernel may be right
        result = replace(result, blame=UNSET, blame_finding=None)
    return replace(result, findings=findings)


def _doubt(finding: Finding, plan: Plan) -> str:
    # Other ops take any values, but a merge needs sorted ones.
    kinds = (Indexes, Seeded) if plan.kernel.uses("mrgsort") else (Indexes,)
    indexes = [b.name for b in plan.buffers if b.has_contents and isinstance(b.contents, kinds)]
    scalars = [name for name in plan.free if name not in plan.choice.indexes]
    if finding.kind in _WHATEVER_THE_VALUES or not (scalars or indexes):
        return ""
    return f". This may come from what was assumed: {_values(plan, [*scalars, *indexes])}"


def with_tail(clean: Result, tail: Plan, findings: Sequence[Finding]) -> Result:
    """`findings` are those of a further launch, with the plan `tail`."""
    scalars = [_value(tail, name) for name in tail.free if name in tail.choice.scalars]
    if not findings:
        line = f"another launch, with a tail: {', '.join(scalars)}"
        return replace(clean, assumed=(*clean.assumed, line))
    options = " ".join(f"--scalar {each}" for each in scalars)
    reason = (
        f"a size with a tail gives {findings[0].kind}. "
        f"If the kernel must take such sizes, check it with {options}"
    )
    return replace(clean, reason="; ".join(filter(None, (clean.reason, reason))))


def nothing_stored(plan: Plan) -> Finding:
    message, hint = f"@{plan.kernel.source.entry} stores nothing to an output", ""
    if deciding := _deciding(plan):
        message += f" with {_values(plan, deciding)}"
        hint = "give values with which it does"
    return Finding(
        kind=Kind.NOT_RUN,
        message=f"{message}, so its results were not checked",
        hint=hint,
        source=plan.kernel.place,
    )


def unchecked(plan: Plan, not_compared: str) -> Iterator[str]:
    """Why a run with no finding is not a whole check."""
    if plan.unreached:
        lines = sorted({op.line for op in plan.unreached})
        place = f"{'line' if len(lines) == 1 else 'lines'} {listed(list(map(str, lines)))}"
        verb = "may not have run" if plan.survey.sampled else "did not run"
        ops = plural(len(plan.unreached), "op")
        yield f"{ops} ({place}) {verb} with {_values(plan, _deciding(plan))}"
    if plan.vpto_error:
        yield (
            "only emitc builds it, so only the tile level ran. "
            f"With --backend vpto it fails: {plan.vpto_error}"
        )
    if not_compared:
        yield f"the two levels were not compared: {not_compared}"


def _deciding(plan: Plan) -> list[str]:
    deciding = {name for names in plan.unreached.values() for name in names}
    return [name for name in (*plan.kernel.names, GRID) if name in deciding]


def _values(plan: Plan, names: Iterable[str]) -> str:
    """Each kind with the option that gives it."""
    by_option: dict[str, list[str]] = {}
    for name in names:
        option = "--scalar" if name in plan.choice.scalars else "--input"
        by_option.setdefault("--grid" if name == GRID else option, []).append(_value(plan, name))
    return "; ".join(f"{listed(values, 12)} ({option})" for option, values in by_option.items())


def _value(plan: Plan, name: str) -> str:
    if name == GRID:
        return f"a grid of {plan.choice.grid}"
    if name in plan.choice.scalars:
        return f"{name}={plan.choice.scalars[name]}"
    is_index = any(b.name == name and isinstance(b.contents, Indexes) for b in plan.buffers)
    return f"the {'indexes' if is_index else 'values'} in {name}"
