"""Writes kernels of vector micro-ops, and states what they should leave in their registers.

A kernel runs once for each of ROUNDS rows of data, so that batches take part too.
"""

from typing import NamedTuple

import numpy as np
from support import kinds, module, out, program, run
from tile_kernels import ROUNDS, assert_same
from tile_programs import DTYPES, values

SLOT = 1024  # bytes of UB for each buffer
ELEMENTS = {"f8e4m3": "f8E4M3FN", "f8e5m2": "f8E5M2"}
STORED = DTYPES | dict.fromkeys(["!pto.hif8", "!pto.f4E2M1x2", "!pto.f4E1M2x2"], "uint8")
ALIGN = "!pto.align"


class Value(NamedTuple):
    name: str
    type: str


def size(element):
    return np.dtype(STORED[element]).itemsize


def vreg(element):
    return f"!pto.vreg<{256 // size(element)}x{ELEMENTS.get(element, element)}>"


def mask(element):
    return f"!pto.mask<b{min(8 * size(element), 32)}>"


def pointer(element, space="ub"):
    return f"!pto.ptr<{ELEMENTS.get(element, element)}, {space}>"


class Scope:
    """One vector scope, with the buffers that it reads and writes."""

    def __init__(self):
        self.rng = np.random.RandomState(1)
        self.lines, self.inputs, self.outputs = [], {}, {}
        self.slots = 0
        self.scoped = True  # or ptoas finds the scopes, around ops that must be outside them

    def op(self, name, *operands, to=(), **attributes):
        """`to` is the type of the result, or a list of types."""
        types = [to] if isinstance(to, str) else to
        results = [Value(f"%v{len(self.lines)}_{n}", each) for n, each in enumerate(types)]
        named = ", ".join(f'{key} = "{text}"' for key, text in attributes.items())
        self.lines.append(
            f"{', '.join(each.name for each in results)} {'=' * bool(results)} "
            f'"pto.{name}"({", ".join(each.name for each in operands)}) {{{named}}} : '
            f"({', '.join(each.type for each in operands)}) -> ({', '.join(types)})"
        )
        return results[0] if isinstance(to, str) else results

    def constant(self, number, held="index"):
        self.lines.append(f"%v{len(self.lines)} = arith.constant {number} : {held}")
        return Value(f"%v{len(self.lines) - 1}", held)

    def random(self, element, count=None, **limits):
        return values(self.rng, element, (ROUNDS, count or 256 // size(element)), **limits)

    def blank(self, element, skip=0):
        """A pointer `skip` bytes into a part of UB that nothing has written."""
        self.slots += 1
        address = self.constant((self.slots - 1) * SLOT + skip, "i64")
        return self.op("castptr", address, to=pointer(element))

    def source(self, element, array, skip=0):
        self.inputs[self.slots] = np.ascontiguousarray(array).view(np.uint8)
        return self.blank(element, skip)

    def target(self, element, expected, before=None, skip=0):
        self.outputs[self.slots] = expected
        return self.blank(element, skip) if before is None else self.source(element, before, skip)

    def load(self, element, array=None):
        """Bytes past the end of `array` are undefined."""
        base = self.blank(element) if array is None else self.source(element, array)
        return self.op("vlds", base, self.constant(0), to=vreg(element))

    def first(self, element, count=256):
        held = mask(element)
        return self.op(f"plt_{held[10:-1]}", self.constant(count, "i32"), to=[held, "i32"])[0]

    def predicate(self, element, flags):
        """One bool for each lane. The bits between the lanes, which must not count, are set."""
        bits = np.ones((ROUNDS, 256), bool)
        bits[:, :: size(element)] = flags
        base = self.source("ui8", np.packbits(bits, axis=-1, bitorder="little"))
        return self.op("plds", base, self.constant(0), to=mask(element), dist="NORM")

    def some(self, element):
        """Random lanes, as bools and as a mask."""
        flags = self.rng.rand(ROUNDS, 256 // size(element)) < 0.6
        return flags, self.predicate(element, flags)

    def expect(self, register, expected):
        """The register starts with these elements."""
        if register.type != vreg("ui8"):
            register = self.op("vbitcast", register, to=vreg("ui8"))
        self.op("vsts", register, self.target("ui8", expected), self.constant(0), self.first("ui8"))

    def expect_bits(self, predicate, flags):
        """The predicate has these bools, evenly spread over its 256 bits, and zeros between."""
        bits = np.zeros((ROUNDS, 256), bool)
        bits[:, :: 256 // np.shape(flags)[-1]] = flags
        base = self.target("ui8", np.packbits(bits, axis=-1, bitorder="little"))
        self.op("psts", predicate, base, self.constant(0), dist="NORM")

    def text(self):
        buffers = [f"%x{slot}" for slot in self.inputs] + [f"%y{slot}" for slot in self.outputs]
        body = [
            "%zero = arith.constant 0 : index",
            "%one = arith.constant 1 : index",
            f"%rounds = arith.constant {ROUNDS} : index",
            "%none = arith.constant 0 : i64",
            "%once = arith.constant 1 : i64",
            "scf.for %round = %zero to %rounds step %one {",
            *(_copy(f"x{slot}", slot, array) for slot, array in self.inputs.items()),
            "pto.barrier <PIPE_ALL>",
            *(["pto.vecscope {", *self.lines, "}"] if self.scoped else self.lines),
            "pto.barrier <PIPE_ALL>",
            *(_copy(f"y{slot}", slot, array) for slot, array in self.outputs.items()),
            "pto.barrier <PIPE_ALL>",
            "}",
        ]
        return module(", ".join(f"{b}: {pointer('ui8', 'gm')}" for b in buffers), "\n".join(body))

    def run(self, loaded=None, **options):
        results = [out(each.shape, each.dtype, f"y{n}") for n, each in self.outputs.items()]
        outcome = run(loaded or program(self.text()), *self.inputs.values(), *results, **options)
        return outcome, [each.data for each in results]

    def check(self):
        for fast in (False, True):
            outcome, results = self.run(batching=fast)
            assert outcome.findings == ()
            for actual, expected in zip(results, self.outputs.values(), strict=True):
                assert_same(actual, expected)
        return outcome

    def kinds(self):
        return kinds(self.run()[0])


def _copy(name, slot, array):
    """Between this round's row of a buffer and its slot."""
    length, gm, ub = array[0].nbytes, pointer("ui8", "gm"), pointer("ui8")
    if name[0] == "x":
        move = f"mte_gm_ub %{name}_gm, %{name}_ub, %none, %{name}_n"
        types = f"{gm}, {ub}, i64"
    else:
        move, types = f"mte_ub_gm %{name}_ub, %{name}_gm, %{name}_n", f"{ub}, {gm}"
    return f"""
        %{name}_n = arith.constant {length} : i64
        %{name}_step = arith.constant {length} : index
        %{name}_slot = arith.constant {slot * SLOT} : i64
        %{name}_at = arith.muli %round, %{name}_step : index
        %{name}_gm = pto.addptr %{name}, %{name}_at : {gm}, index -> {gm}
        %{name}_ub = pto.castptr %{name}_slot : i64 -> {ub}
        pto.{move} nburst(%once, %none, %none) : {types}, i64, i64, i64, i64"""
