"""The calls of ops in one run of some code, and which of them hands a register to which."""

from collections.abc import Callable, Container
from typing import Any, NamedTuple

from harness.sim.definitions import Run
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Data, Mask

Source = tuple[int, int]  # the number of a call, and of one of its results


class RecordedCall(NamedTuple):
    op: Op
    run: Run
    operands: tuple[Any, ...]
    results: tuple[Any, ...]
    accesses: list[Any]
    sources: dict[int, Source]  # by position, the operands that depend on memory


class CallRecorder:
    """It numbers all calls. It keeps those that touch memory or depend on it, or else `wanted`."""

    def __init__(
        self, new_accesses: Callable[[], list[Any]], wanted: Container[int] | None = None
    ) -> None:
        self.calls: dict[int, RecordedCall] = {}
        self._new_accesses = new_accesses
        self._wanted = wanted
        self._count = 0
        self._made: dict[int, Source] = {}  # by the id of a register, which `calls` keeps alive

    def call(self, op: Op, run: Run, core: Core, operands: tuple[Any, ...]) -> Any:
        returned = run(core, *operands)
        accesses, number, made = self._new_accesses(), self._count, self._made
        self._count += 1
        if self._wanted is not None:
            if number in self._wanted:
                self.calls[number] = RecordedCall(op, run, operands, (), accesses, {})
            return returned
        sources = {at: made[id(each)] for at, each in enumerate(operands) if id(each) in made}
        if not (accesses or sources):
            return returned
        is_operand = any(returned is operands[at] for at in sources)
        if is_operand and not any(type(operands[at]) is Mask for at in sources):
            return returned  # it is that operand with any data, and `vcmp` must see so
        results = tuple(map(_own_object, as_tuple(returned)))
        for index, result in enumerate(results):
            if isinstance(result, Data | Mask):
                made[id(result)] = number, index
        self.calls[number] = RecordedCall(op, run, operands, results, accesses, sources)
        if type(returned) is tuple:
            return results
        return results[0]


def record(op: Op, run: Run, core: Core, *operands: Any) -> Any:
    """Code that is translated for recording calls its ops through this."""
    return core.launch.batching.recorder.call(op, run, core, operands)


def as_tuple(returned: Any) -> tuple[Any, ...]:
    if type(returned) is tuple:
        return returned
    return (returned,)


def rows_of(register: Data | Mask, rows: Any) -> Data | Mask:
    """An index into its batch axis. Without that axis, it stands for all rows."""
    if isinstance(register, Mask):
        if register.bits.values.ndim == 1:
            return register
        return Mask(register.bits[rows])
    if register.values.ndim == 1:
        return Data(register.values, register.undef)  # two rows are two registers for `vcmp`
    return register[rows]


def _own_object(result: Any) -> Any:
    """A mask from data may make an op return an operand. The two must not share an id."""
    if type(result) is Data:
        return Data(result.values, result.undef)
    if type(result) is Mask:
        return Mask(result.bits)
    return result
