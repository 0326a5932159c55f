"""`printf` in SIMT threads, one thread after another."""

from harness.sim.ir import Op
from harness.sim.machine.values import Undefined
from harness.sim.ops.common.printing import print_scalar
from harness.sim.ops.micro.simt.threads import PerThread, Step, Threads, threaded


@threaded("pto.print")
def print_each(op: Op) -> Step:
    run = print_scalar.build(op)

    def step(threads: Threads, scalar: PerThread) -> None:
        for value, origin in zip(scalar.values.tolist(), scalar.shadow, strict=True):
            run(threads.core, Undefined(value, origin) if origin else value)

    return step
