"""Flags and barriers. Their operands come as options."""

from harness.sim.program.pypto.issuer import Issuer
from harness.sim.program.pypto.tile_ops.registry import defines


@defines("set_flag", "wait_flag")
def flag(isa: Issuer) -> None:
    isa.flag(isa.call.name, *isa.options)


@defines("pipe_barrier")
def barrier(isa: Issuer) -> None:
    isa.barrier(*isa.options)
