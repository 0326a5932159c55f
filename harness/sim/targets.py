"""The architectures. Whatever differs between them is here, and nowhere else in the simulator."""

from dataclasses import replace
from types import MappingProxyType

from harness.sim.definitions import OpTable
from harness.sim.machine.target import Target
from harness.sim.ops import common, micro
from harness.sim.ops.micro import cube, simt, vector

A5 = Target(
    name="a5",
    backends=("vpto",),
    ops=OpTable(common, micro, vector, cube, simt),
    memory_kib=MappingProxyType(
        {
            "ub": 256,
            "l1": 512,
            "l0a": 64,
            "l0b": 64,
            "l0c": 256,
            "bt": 4,
            "fb": 4,
            "fb_relu": 2,
            # The MX scales of L0A and L0B: one byte for 32 elements.
            "l0a_mx": 4,
            "l0b_mx": 4,
        }
    ),
    block_bytes=32,
    cache_line_bytes=64,
    pipes=MappingProxyType(
        {
            "vector": ("S", "V", "MTE2", "MTE3"),
            "cube": ("S", "M", "MTE1", "MTE2", "MTE3", "FIX"),
            "": ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"),
        }
    ),
    store_pipes=frozenset({"MTE3", "FIX"}),
    unordered_in_gm=frozenset({"MTE3"}),
    unordered_in_local_memory=frozenset(),
    over_reading_pipes=frozenset({"V", "MTE1", "M", "FIX"}),
    flag_id_bits=3,
    buffer_id_bits=5,
    semaphore_id_bits=4,
    semaphore_most_sets=15,  # Ascend C's CrossCoreSetFlag
    cube_cores=36,  # PLATFORM_MAX_BLOCKDIM in hw-native-sys/simpler
    vector_cores_per_cube=2,
    initial_ctrl=1 << 48,  # the runtime sets this bit: the cube keeps infinities and NaN
)

A3 = replace(
    A5,
    name="a3",
    backends=(),  # ptoas leaves its tile ops whole, and the table has no tile op
    ops=OpTable(common),
    memory_kib=MappingProxyType(
        {"ub": 192, "l1": 512, "l0a": 64, "l0b": 64, "l0c": 128, "bt": 1, "fb": 2}
    ),
    # ptoas puts a barrier on PIPE_V between vector ops that depend on each other.
    unordered_in_local_memory=frozenset({"V"}),
    cube_cores=24,
)

TARGETS = MappingProxyType({target.name: target for target in (A3, A5)})
