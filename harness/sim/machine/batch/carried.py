"""Which bytes of UB a loop hands from one iteration to the next, and which calls make them.

All this is read from one recorded iteration. It only has to be good enough for a guess.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from harness.sim.machine.batch.core import BatchCore
from harness.sim.machine.batch.memory_access import LoggedAccess
from harness.sim.machine.batch.recording import RecordedCall, as_tuple
from harness.sim.machine.core import Core
from harness.sim.machine.faults import CannotBatchError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.memory_access import MemoryAccess
from harness.sim.machine.values import Array, Data, Mask

# Each element that a call reads has a writer: the number of a call of this iteration, or this.
# Below it, `_NOBODY - 1 - N` stands for call N of the iteration before.
_NOBODY = -1


class Stage(NamedTuple):
    """Carried bytes that depend on no others, but for those of earlier stages."""

    addresses: Array
    chain: dict[int, list[Array]]  # the calls from them to them; what each load gets from the chain


class _GivenMemory(MemoryAccess):
    """Reads get what is prepared for them, and writes are only kept."""

    loaded: list[Data]
    stored: list[Data]

    def read(self, *_: Any, **options: Any) -> Data:
        return self.loaded.pop(0)

    def write(self, pointer: Pointer, data: Data, *_: Any, **options: Any) -> None:
        self.stored.append(data)

    def _touch(self, *_: Any, **options: Any) -> None:
        raise CannotBatchError  # all other accesses come here


class DetachedCore(BatchCore):
    """Ops compute on it, and nothing is checked."""

    def __init__(self, plain: Core) -> None:
        super().__init__(plain, 0, {})
        self.memory: Any = _GivenMemory(self.launch, self.work, self.reporter)

    def call(
        self, call: RecordedCall, operands: list[Any], loaded: list[Data]
    ) -> tuple[Any, list[Data]]:
        """With what its reads get. Gives its results, and what it writes."""
        self.memory.loaded, self.memory.stored = loaded, []
        self.work.op = call.op
        return as_tuple(call.run(self, *operands)), self.memory.stored

    def align(self, *_: Any, **options: Any) -> None:
        pass

    def sync(self, *_: Any, **options: Any) -> None:
        pass


def is_simple(call: RecordedCall) -> bool:
    """Whether a `DetachedCore` can make it."""
    return all(each.window and each.window.index is ... for each in call.accesses)


def stages_of(calls: dict[int, RecordedCall], size: int, core: DetachedCore) -> list[Stage]:
    """`size` is that of UB. A set of calls is an integer, with a bit for each."""
    writers = _writers(calls, size, core)
    feeding: dict[int, int] = {}  # for each call: itself, and those before it that it depends on
    inherited: dict[int, int] = {}  # the stores of the iteration before that it depends on
    carried: dict[int, list[Array]] = defaultdict(list)  # the bytes of each such store
    for number, call in calls.items():
        parents = {source for source, _ in call.sources.values()}
        feeding[number], inherited[number] = 1 << number, 0
        for load, by in zip(_loads(call), writers[number], strict=True):
            for writer in np.unique(by).tolist():
                if writer < _NOBODY:
                    inherited[number] |= 1 << _NOBODY - 1 - writer
                    carried[_NOBODY - 1 - writer].append(_bytes(load)[by == writer].reshape(-1))
                elif writer != _NOBODY:
                    parents.add(writer)
        for parent in parents:
            feeding[number] |= feeding[parent]
            inherited[number] |= inherited[parent]
    stages = []
    for stores, cycles in _in_order({store: inherited[store] for store in carried}):
        needed = 0
        for store in cycles:
            needed |= feeding[store]
        chain = [n for n in calls if needed >> n & 1 and any(inherited[n] >> s & 1 for s in cycles)]
        own = [_NOBODY, *chain, *(_NOBODY - 1 - store for store in cycles)]
        addresses = np.unique(np.concatenate([part for each in stores for part in carried[each]]))
        stages.append(Stage(addresses, {n: [np.isin(by, own) for by in writers[n]] for n in chain}))
    return stages


def _in_order(needs: dict[int, int]) -> Iterator[tuple[list[int], list[int]]]:
    """Stage by stage: the stores, and those of them that depend on themselves."""
    for middle in needs:  # Warshall's closure
        for store in needs:
            if needs[store] >> middle & 1:
                needs[store] |= needs[middle]
    while needs:
        ready = [
            store
            for store in needs
            if all(needs[other] >> store & 1 for other in needs if needs[store] >> other & 1)
        ]
        yield ready, [store for store in ready if needs[store] >> store & 1]
        needs = {store: needs[store] for store in needs if store not in ready}


def _loads(call: RecordedCall) -> list[LoggedAccess]:
    return [each for each in call.accesses if each.window and not each.writes]


def _bytes(access: LoggedAccess) -> Array:
    """Their addresses, [*shape, bytes of an element]."""
    assert access.window is not None
    addresses: Array = access.window.starts()[..., None] + np.arange(access.window.bits.itemsize)
    return addresses


def _writers(
    calls: dict[int, RecordedCall], size: int, core: DetachedCore
) -> dict[int, list[Array]]:
    """For each load of each call, the writer of each element."""
    latest = np.full(size, _NOBODY, np.int32)
    users: dict[int, list[RecordedCall]] = defaultdict(list)
    for number, call in calls.items():
        for source, _ in call.sources.values():
            users[source].append(call)
        for access in call.accesses:
            if access.window and access.writes:
                latest[_bytes(access)] = _NOBODY - 1 - number
    writers: dict[int, list[Array]] = {}
    for number, call in calls.items():
        found = writers[number] = []
        for access in call.accesses:
            if access.window and access.writes:
                latest[_bytes(access)] = number
            elif access.window:
                found.append(latest[access.window.starts()])
        if len(call.accesses) == len(found) == 1 and number in users and is_simple(call):
            # A vector load often reads on into the next tile, and that is no dependence.
            distinct = np.unique(found[0])
            for writer in distinct[distinct != _NOBODY] if len(distinct) > 1 else ():
                if not _is_used(core, number, call, users[number], found[0] == writer):
                    found[0][found[0] == writer] = _NOBODY
    return writers


def _is_used(
    core: DetachedCore, number: int, load: RecordedCall, users: list[RecordedCall], part: Array
) -> bool:
    """Makes these elements of a load undefined, and sees whether the next ops pass that on."""
    marked = Data.of(load.accesses[0].data.values, part.astype(np.uint8))
    results, _ = core.call(load, list(load.operands), [marked])
    for user in users:
        if _loads(user) or not is_simple(user):
            return True
        operands = [_defined(operand) for operand in user.operands]
        for at, (source, result) in user.sources.items():
            if source == number:
                operands[at] = results[result]
        made, stored = core.call(user, operands, [])
        for each in (*made, *stored):
            data = each.bits if isinstance(each, Mask) else each
            if isinstance(data, Data) and data.undef is not None and data.undef.any():
                return True
    return False


def _defined(operand: Any) -> Any:
    if isinstance(operand, Data):
        return Data(operand.values)
    return operand
