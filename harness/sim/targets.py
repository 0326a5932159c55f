"""The architectures: all that the machine and the translator know of them.

A tile op also tests the name of the architecture where pto-isa implements it in two ways.
"""

from dataclasses import replace
from types import MappingProxyType

from harness.sim.definitions import OpTable
from harness.sim.machine.target import Target
from harness.sim.ops import common, latencies, micro, tile
from harness.sim.ops.micro import cube, simt, vector
from harness.sim.ops.tile import cube as tile_cube
from harness.sim.ops.tile import vector as tile_vector
from harness.sim.ops.tile.vector.overlaps import with_overlap_check

_TILE_OPS = (tile, common, tile_vector, tile_cube)
_CUBE_MEMORIES = ("l1", "l0a", "l0b", "l0c", "bt", "fb", "fb_relu", "l0a_mx", "l0b_mx")
_OUT_OF_REACH: dict[str, tuple[str, ...]] = dict.fromkeys(_CUBE_MEMORIES, ())

A5 = Target(
    name="a5",
    level="micro",
    ops=OpTable(common, micro, vector, cube, simt),
    latencies=latencies.A5,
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
    foreign_memories=MappingProxyType(
        {"vector": _OUT_OF_REACH | {"l1": ("MTE3",)}, "cube": {"ub": ("FIX", "MTE1")}, "": {}}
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
    shortest_chain=MappingProxyType({}),
    over_reading_pipes=frozenset({"V", "MTE1", "M", "FIX"}),
    bursts_have_gaps=False,
    burst_count_bits=21,
    flag_id_bits=3,
    buffer_id_bits=5,
    semaphore_id_bits=4,
    semaphore_most_sets=15,  # Ascend C's CrossCoreSetFlag
    cube_cores=36,  # PLATFORM_MAX_BLOCKDIM in hw-native-sys/simpler
    vector_cores_per_cube=2,
    initial_ctrl=1 << 48,  # the runtime sets this bit: the cube keeps infinities and NaN
)

# A kernel of tile ops may call a unit of micro-ops.
A5_TILES = replace(A5, level="tile", ops=OpTable(*_TILE_OPS, micro, vector, cube, simt))

A3 = replace(
    A5,
    name="a3",
    level="tile",  # ptoas leaves its tile ops whole
    ops=OpTable(*_TILE_OPS),
    add_checks=with_overlap_check,
    latencies=latencies.A3,
    memory_kib=MappingProxyType(
        {"ub": 192, "l1": 512, "l0a": 64, "l0b": 64, "l0c": 128, "bt": 1, "fb": 2}
    ),
    foreign_memories=MappingProxyType({"vector": _OUT_OF_REACH, "cube": {"ub": ()}, "": {}}),
    # ptoas puts a barrier between two ops of one pipe that depend on each other, but for two loads.
    # Of matrix products, only small ones need theirs: see tile/cube/products.py.
    unordered_in_local_memory=frozenset({"V", "M", "MTE1", "FIX"}),
    unordered_in_gm=frozenset({"MTE3", "FIX"}),
    shortest_chain=MappingProxyType({"V": 15 * 256 + 1}),  # it takes 16 repeats of 256 bytes
    over_reading_pipes=frozenset(),
    bursts_have_gaps=True,
    burst_count_bits=12,
    buffer_id_bits=0,  # Ascend C's asc_lock; ptoas accepts get_buf all the same
    cube_cores=24,
)

# Each architecture at the lowest level that it has, and at the tile level.
TARGETS = MappingProxyType({target.name: target for target in (A3, A5)})
TILE_TARGETS = MappingProxyType({target.name: target for target in (A3, A5_TILES)})
