"""All that the machine and the translator know about an architecture. targets.py has the values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from harness.sim.definitions import Definition, OpTable, Step
from harness.sim.ir import Op
from harness.sim.machine.latencies import Latencies


@dataclass(frozen=True, kw_only=True, eq=False)
class Target:
    name: str  # as in --arch
    level: Literal["micro", "tile"]  # whether `ops` are micro-ops, or whole tile ops
    ops: OpTable
    # Adds to the steps of an op the checks that many ops share.
    add_checks: Callable[[Op, Definition, list[Step]], list[Step]] | None = None

    # Memory
    memory_kib: Mapping[str, int]  # the size of each local memory
    # By kind of core: the local memories that are not its own, each with the pipes that reach it.
    foreign_memories: Mapping[str, Mapping[str, tuple[str, ...]]]
    block_bytes: int  # local addresses are aligned to it, and a burst into UB is rounded up to it
    cache_line_bytes: int  # of the scalar unit's data cache

    # Pipes, by name
    pipes: Mapping[str, tuple[str, ...]]  # by kind of core; "" if the program does not say
    store_pipes: frozenset[str]  # they write tiles to GM
    # A pipe starts its ops in order. On these pipes, an op may still touch memory before an
    # earlier op has finished, unless a barrier is between the two.
    unordered_in_gm: frozenset[str]
    unordered_in_local_memory: frozenset[str]
    shortest_chain: Mapping[str, int]  # bytes, by pipe: see chains.py
    # These read whole vectors or fractals, past their data, and drop the rest later.
    over_reading_pipes: frozenset[str]

    # Tile ops between GM and UB
    bursts_have_gaps: bool  # their instructions take the gap after a burst, not a stride
    burst_count_bits: int

    # Limits
    flag_id_bits: int  # for each directed pair of pipes
    buffer_id_bits: int  # of get_buf and rls_buf; 0 if the core lacks them
    semaphore_id_bits: int  # between cores
    semaphore_most_sets: int  # that a semaphore can hold
    cube_cores: int  # of the largest card
    vector_cores_per_cube: int

    initial_ctrl: int  # the CTRL register when a kernel starts

    latencies: Latencies
