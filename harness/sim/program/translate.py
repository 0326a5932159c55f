"""Turns the IR into Python functions: a line for each op, with Python's own control flow.

A region is written once for each `CodeMode` in which it runs. The code of the scalar pipe is a
generator, which yields while that pipe waits. A vector scope and a batch never wait.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import CodeType
from typing import Any, NamedTuple

from harness.sim.definitions import Definition, Run, Step
from harness.sim.ir import Block, Op, Value
from harness.sim.machine import runtime
from harness.sim.machine.batch.loops import Loop
from harness.sim.machine.batch.recording import record
from harness.sim.machine.batch.vector_scopes import VectorScope
from harness.sim.machine.target import Target
from harness.sim.program.block_costs import ScopeCycles, tally_of, uses_registers
from harness.sim.unsupported import UnsupportedError

_SCOPES = ("pto.vecscope", "pto.strict_vecscope")
_SECTIONS = {"pto.section.cube": "cube", "pto.section.vector": "vector"}
# Where `Undefined` starts.
_LOADS = (
    *("pto.load", "pto.ld_dev", "pto.struct_get", "llvm.load"),
    *("pto.tgetval", "pto.local_array_get", "pto.eventid_array_get"),
)
_SCALARS = ("int", "float", "encoded")
_REPLAYED = (*_SCALARS, "ptr", "vreg", "mask")
_DESCRIPTORS = ("tile", "conv", "view")  # they exist only while a kernel is compiled


class CodeMode(NamedTuple):
    vector: bool = False  # inside a vector scope
    batch: bool = False  # many iterations at once
    watched: bool = False  # it tells the listener of each op; other code has no line for that
    recorded: bool = False  # it calls ops on data through a `CallRecorder`

    @property
    def waits(self) -> bool:
        return not (self.vector or self.batch)


class Translation:
    """The code of one program. Batch code is written when it is first needed."""

    def __init__(self, module: Op, target: Target) -> None:
        self.target = target
        self.lacking: dict[str, list[Op]] = {}
        self.names: dict[str, Any] = {name: getattr(runtime, name) for name in runtime.__all__}
        self.constants: set[Value] = set()
        self.maybe_undefined: set[Value] = set()  # scalars that may be `Undefined`
        self.loads = any(op.name in _LOADS for op in module.walk())
        self.scope_cycles = ScopeCycles(target.latencies)
        self._built: dict[Op, tuple[Definition, list[Step]] | None] = {}
        self._functions: dict[tuple[Op, CodeMode], str] = {}
        self._pending: list[str] = []
        self._numbers: dict[int, int] = {}  # by id, of the objects that the code names

    def compiled(self, op: Op, mode: CodeMode) -> Run:
        name = self.function(op, mode)
        source, self._pending = "\n".join(self._pending), []
        if source and not self.lacking:
            exec(_compile(source), self.names)
        run: Run = self.names.get(name, runtime.cannot_batch)
        return run

    def function(self, op: Op, mode: CodeMode) -> str:
        """Names a function for the region of `op`: `(core, *arguments, *captures)`."""
        if (op, mode) not in self._functions:
            name = self._functions[op, mode] = f"region{len(self._functions)}"
            text = _Writer(self, mode).function(name, op)
            self._pending.append(text)
        return self._functions[op, mode]

    def name(self, thing: object) -> str:
        name = f"x{self._numbers.setdefault(id(thing), len(self._numbers))}"
        self.names[name] = thing
        return name

    def build(self, op: Op, name: str) -> tuple[Definition, list[Step]] | None:
        if op not in self._built:
            self._built[op] = None  # so that an op which is lacking raises only once
            definition = self.target.ops.find(name, op)
            if definition is None:
                raise UnsupportedError(_why_missing(op, self.target))
            steps = definition.build(op)
            if not isinstance(steps, list):
                steps = [Step(steps, definition.pipe, orders=definition.role == "sync")]
            if self.target.add_checks:
                steps = self.target.add_checks(op, definition, steps)
            self._built[op] = definition, steps
        return self._built[op]

    def is_replayable(self, scope: Op) -> bool:
        """Whether all in a vector scope follows from its operands and from vector loads."""
        for op in scope.walk():
            if op.name.startswith("scf.") or op.name in ("arith.constant", "pto.mem_bar"):
                continue
            built = self._built.get(op)
            if not (built and built[0].batch):
                return False
            if any(held.kind not in _REPLAYED for held in (*op.operands, *op.results)):
                return False
            only_computes = built[0].role in ("scalar", "load") and not built[0].pipe
            if not (uses_registers(op) or (only_computes and op.inputs)):
                return False
        return True


@lru_cache(maxsize=64)
def _compile(source: str) -> CodeType:
    """Constants are names in the source, so kernels that differ only in sizes often share it."""
    return compile(source, "<simulated kernel>", "exec")


def _why_missing(op: Op, target: Target) -> str:
    if target.level == "tile":
        spaces = [each.space.upper() for each in op.operands if each.kind in ("tile", "view")]
        if len(set(spaces)) > 1:
            return f"on {', '.join(spaces)} at the tile level"
        return "at the tile level"
    tiles = any("tile_buf" in each.text for each in (*op.operands, *op.results))
    if tiles:
        return "(a tile op that ptoas left unlowered)"
    return ""


def _name(value: Value) -> str:
    return f"v{value.number}"


def _tuple(names: Iterable[str]) -> str:
    return "".join(f"{name}, " for name in names)


def _names(values: Iterable[Value]) -> str:
    return _tuple(map(_name, values))


@dataclass
class _BlockCounts:
    """Of the block that is being written."""

    ops: list[str] = field(default_factory=list)
    scalar: int = 0  # instructions
    vector: int = 0
    unspent: int = 0  # cycles of the scalar pipe that no line has added to its time yet


class _Writer:
    """Writes one Python function."""

    def __init__(self, translation: Translation, mode: CodeMode) -> None:
        self.program = translation
        self.mode = mode
        self.lines: list[str] = []
        self.depth = 0
        self.counts = _BlockCounts()

    def function(self, name: str, op: Op) -> str:
        arguments = op.regions[0][0].arguments
        first = 1 if op.name == "scf.for" else 0  # the index of a loop is always defined
        self.may_be_undefined(arguments[first:])
        with self.nested(f"def {name}(core, {_names(arguments)}{self.captures(op)})"):
            self.line("work = core.work; runs = core.counts.blocks; scalar = core.pipes.scalar")
            if op.name in _SCOPES:
                self.line(f"work.busy += {self.program.scope_cycles.overhead(op)}")
            self.line(f"return ({_names(self.region(op.regions[0]))})")
            if self.mode.waits:
                self.line("yield")
        return "\n".join(self.lines)

    def line(self, text: str) -> None:
        self.lines.append(" " * self.depth + text)

    @contextmanager
    def nested(self, head: str) -> Iterator[None]:
        self.line(f"{head}:")
        self.depth += 1
        self.line("pass")
        yield
        self.depth -= 1

    def assign(self, targets: list[Value], sources: list[Value]) -> None:
        if targets:
            self.line(f"{_names(targets)}= {_names(sources)}")
            self.may_be_undefined(targets)

    def may_be_undefined(self, values: list[Value]) -> None:
        if self.program.loads:
            self.program.maybe_undefined.update(v for v in values if v.type.kind in _SCALARS)

    def captures(self, op: Op) -> str:
        return _names(value for value in op.captures if value not in self.program.constants)

    def plain(self, op: Op, value: Value, use: str = "an operand") -> str:
        """A scalar as a plain number: defined, and the same in the whole batch."""
        text = self.defined(op, value, use)
        may_vary = value.type.kind in _SCALARS and value not in self.program.constants
        if self.mode.batch and may_vary:
            return f"uniform({text})"
        return text

    def defined(self, op: Op, value: Value, use: str) -> str:
        if value not in self.program.maybe_undefined:
            return _name(value)
        return f"defined(core, {self.program.name(op)}, {use!r}, {_name(value)})"

    def region(self, blocks: list[Block]) -> list[Value]:
        """Writes a region, and gives the values that it ends with."""
        outer, self.counts = self.counts, _BlockCounts()
        results: list[Value] = []
        for op in blocks[0].ops:  # a branch to any other block is an op that is lacking
            if op.name in _ENDS:
                results = op.inputs
                break
            if op.regions or op.name == "func.call":
                self.spend()
            try:
                _CONTROL.get(op.name, _Writer.simple)(self, op)
            except UnsupportedError as error:  # go on, to name all that is lacking
                self.program.lacking.setdefault(f"{op.name} {error}".strip(), []).append(op)
        self.count_block(blocks[0])
        self.counts = outer
        return results

    def count(self, op: Op, steps: list[Step]) -> None:
        """Before the lines of an op. It has a name in the counts unless it only computes."""
        counts = self.counts
        on_a_pipe = any(step.pipe or step.orders for step in steps)
        if self.mode.vector and (steps[0].pipe == "V" or uses_registers(op)):
            counts.ops.append(op.name)
            counts.vector += 1
            return
        if on_a_pipe or not op.outputs:
            counts.ops.append(op.name)
            self.spend()
        elif op.outputs[0].type.kind in _DESCRIPTORS:
            return
        counts.unspent += 1
        counts.scalar += 1

    def spend(self) -> None:
        """Inside a vector scope, scalar ops run beside the others and take no time."""
        cycles, self.counts.unspent = self.counts.unspent, 0
        if not cycles or self.mode.vector:
            return
        if self.mode.batch:
            self.line(f"core.spend({cycles})")
        else:
            self.line(f"scalar.free += {cycles}")

    def count_block(self, block: Block) -> None:
        self.spend()
        counts = self.counts
        if counts.scalar or counts.vector:
            tally = tally_of(counts.ops, {"S": counts.scalar, "V": counts.vector})
            self.line(f"runs[{self.program.name(tally)}] += 1")
        if self.mode.vector and block.ops:
            self.line(f"work.busy += {self.program.scope_cycles.of_block(block)}")

    def constant(self, op: Op) -> None:
        built = self.program.build(op, op.name)
        if built:
            self.program.names[_name(op.outputs[0])] = built[1][0].run(None)
            self.program.constants.add(op.outputs[0])

    def simple(self, op: Op, name: str = "") -> None:
        built = self.program.build(op, name or op.name)
        if built is None:
            return
        definition, steps = built
        self.count(op, steps)
        if self.mode.batch and not definition.batch:
            self.line("cannot_batch()")
        inputs = op.inputs + op.captures if op.regions else op.inputs
        all_defined = self.program.maybe_undefined.isdisjoint(inputs)
        takes_undefined = definition.role == "scalar" and not all_defined
        if definition.named:
            operands = _tuple(self.named_operand(op, definition, key) for key in op.named)
        else:
            operands = self.operands(op, definition, inputs)
        if takes_undefined or definition.role == "load":
            self.may_be_undefined(op.outputs)
        # The results come from the last step that does more than order pipes.
        last = next((step for step in reversed(steps) if not step.orders), steps[-1])
        for step in steps:
            targets = self.targets(op) if step is last else ""
            self.step(op, step, operands, targets, takes_undefined)

    def operands(self, op: Op, definition: Definition, inputs: list[Value]) -> str:
        use = "the address" if any(each.kind == "ptr" for each in op.operands) else "an operand"
        varying = range(len(inputs)) if definition.varying == "all" else definition.varying
        return _tuple(
            _name(value) if index in varying else self.plain(op, value, use)
            for index, value in enumerate(inputs)
        )

    def named_operand(self, op: Op, definition: Definition, key: str) -> str:
        def text(value: Value) -> str:
            if value.type.kind not in ("tile", "view"):
                varies = definition.varying == "all" or key in definition.varying
                return _name(value) if varies else self.plain(op, value)
            # Both kinds have these methods: see ops/tile/tiles.py.
            if not definition.pipe:
                return f"{_name(value)}.latest(core)"
            aligned = definition.pipe != "S"
            return f"{_name(value)}.checked(core, {self.program.name(op)}, {aligned})"

        operand = op.named[key]
        if operand is None:
            return "None"
        if isinstance(operand, tuple):
            return f"({_tuple(map(text, operand))})"
        return text(operand)

    def step(self, op: Op, step: Step, operands: str, targets: str, takes_undefined: bool) -> None:
        name, run = self.program.name(op), self.program.name(step.run)
        if self.mode.recorded and not step.orders and (step.pipe or uses_registers(op)):
            run = self.program.name(partial(record, op, step.run))
        if step.orders:
            self.line(f"{targets}core.sync({name}, {run}, {operands})")
            self.stall("scalar")
        elif not self.runs_here(step.pipe):
            self.issue(op, step.pipe, run, operands, targets)
        else:
            if self.mode.watched:
                self.line(f"core.announce(work.pipe, {name})")
            call = f"{run}(core, {operands})"
            if takes_undefined:
                call = f"on_undefined({run}, core, {operands})"
            self.line(f"work.op = {name}; {targets}{call}")

    def runs_here(self, pipe: str) -> bool:
        """Whether an op of this pipe is called at once, and not issued."""
        return pipe in ("", "S") or (pipe == "V" and self.mode.vector)

    def targets(self, op: Op) -> str:
        if op.outputs:
            return f"{_names(op.outputs).removesuffix(', ')} = "
        return ""

    def stall(self, pipe: str) -> None:
        if self.mode.waits:
            self.line(f"while {pipe}.queue: yield {pipe}")

    def issue(self, op: Op, pipe: str, run: str, operands: str, targets: str = "") -> None:
        name = self.program.name(op)
        if targets:
            self.line(f"work.op = {name}")
            self.stall(f"core.pipes[{pipe!r}]")
        self.line(f"{targets}core.issue({pipe!r}, {name}, {run}, {operands})")

    def scope(self, op: Op) -> None:
        if self.mode.vector:
            self.assign(op.regions[0][0].arguments, op.inputs)
            self.inline(op)
        elif op.outputs:
            raise UnsupportedError("with results")
        else:
            program, mode = self.program, self.mode._replace(vector=True)
            run, operands = program.function(op, mode), _names(op.inputs) + self.captures(op)
            if mode == CodeMode(vector=True) and program.is_replayable(op):
                recorded = partial(program.compiled, op, mode._replace(recorded=True))
                run, operands = program.name(VectorScope(op, recorded).run), f"{run}, {operands}"
            self.issue(op, "V", run, operands)

    def inline(self, op: Op) -> None:
        self.assign(op.outputs, self.region(op.regions[0]))

    def section(self, op: Op) -> None:
        with self.nested(f"if core.id.kind in ('', {_SECTIONS[op.name]!r})"):
            self.inline(op)

    def call(self, op: Op) -> None:
        if "pto.simt_entry" in op.callee.attributes:
            self.simple(op, "simt.call")
            return
        call = f"{self.program.function(op.callee, self.mode)}(core, {_names(op.inputs)})"
        if self.mode.waits:
            call = f"yield from {call}"
        self.line(f"({_names(op.outputs)}) = {call}")
        self.may_be_undefined(op.outputs)

    def bridge(self, op: Op) -> None:
        """A call into C++ that ptoas generates."""
        self.simple(op, f"pto.bridge.{op.attributes['entry']}")

    def branch(self, op: Op) -> None:
        test = self.plain(op, op.inputs[0], "the condition")
        heads, regions = [f"if {test}", "else"], op.regions
        if op.name == "scf.index_switch":  # its default region comes first
            cases = [f"elif {test} == {case}" for case in op.attributes["cases"]]
            heads, regions = ["if False", *cases, "else"], [[], *regions[1:], regions[0]]
        for head, region in zip(heads, regions, strict=True):
            with self.nested(head):
                if region:
                    self.assign(op.outputs, self.region(region))

    def for_loop(self, op: Op) -> None:
        bounds = _tuple(self.defined(op, value, "a bound") for value in op.inputs[:3])
        self.line(f"work.op = {self.program.name(op)}")
        if self.mode.waits:
            self.scalar_pipe_loop(op, f"steps({bounds})")
            return
        index, *carried = op.regions[0][0].arguments
        self.assign(carried, op.inputs[3:])
        steps = "batch_steps" if self.mode.batch else "steps"
        with self.nested(f"for {_name(index)} in {steps}({bounds})"):
            self.assign(carried, self.region(op.regions[0]))
        self.assign(op.outputs, carried)

    def scalar_pipe_loop(self, op: Op, steps: str) -> None:
        """Hands a loop of the scalar pipe to `Loop`, which may run it in batches."""
        program, batch_mode = self.program, self.mode._replace(batch=True)

        def batch_body(recorded: bool) -> Run:
            return program.compiled(op, batch_mode._replace(recorded=recorded))

        loop = program.name(Loop(op, batch_body))
        body = program.function(op, self.mode)
        values = f"({_names(op.inputs[3:])}), ({self.captures(op)})"
        self.line(
            f"({_names(op.outputs)}) = yield from {loop}.run(core, {body}, {steps}, {values})"
        )
        self.may_be_undefined(op.outputs)

    def while_loop(self, op: Op) -> None:
        before, after = op.regions
        self.assign(before[0].arguments, op.inputs)
        with self.nested("while True"):
            condition, *values = self.region(before)
            self.line(f"if not {self.plain(op, condition, 'the condition')}: break")
            self.assign(after[0].arguments, values)
            self.assign(before[0].arguments, self.region(after))
        self.assign(op.outputs, values)


_ENDS = ("scf.yield", "scf.condition", "func.return", "pto.yield")
_CONTROL = {
    "arith.constant": _Writer.constant,
    "func.call": _Writer.call,
    "pto.bridge.call": _Writer.bridge,
    "pto.bridge.object.create": _Writer.bridge,
    "scf.execute_region": _Writer.inline,
    "scf.for": _Writer.for_loop,
    "scf.if": _Writer.branch,
    "scf.index_switch": _Writer.branch,
    "scf.while": _Writer.while_loop,
    **dict.fromkeys(_SCOPES, _Writer.scope),
    **dict.fromkeys(_SECTIONS, _Writer.section),
}
CONTROL_FLOW = sorted({*_ENDS, *_CONTROL} - {"arith.constant"})
