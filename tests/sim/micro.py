"""Writes small kernels in micro-ops, as ptoas leaves them."""

from contextlib import contextmanager, nullcontext

from support import load, module

from harness.sim.targets import A5

GM, UB = "!pto.ptr<i32, gm>", "!pto.ptr<i32, ub>"
VREG, MASK = "!pto.vreg<64xi32>", "!pto.mask<b32>"


class Kernel:
    """Its parameters are int32 buffers. Addresses, lengths and strides count elements.

    An operand is a number, or the name of an i64 value.
    """

    def __init__(self, *parameters, kind="vector"):
        self.parameters, self.kind, self.lines = parameters, kind, []

    def text(self):
        parameters = ", ".join(f"%{name}: {GM}" for name in self.parameters)
        return module(parameters, "\n".join(self.lines), self.kind)

    def load(self, target=A5):
        return load(self.text(), target=target)

    def line(self, text):
        self.lines.append(text)

    def value(self, text):
        self.line(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def int(self, value, held="i64"):
        if not isinstance(value, str):
            return self.value(f"arith.constant {value} : {held}")
        if held == "i64":
            return value
        cast = "index_cast" if held == "index" else "trunci"
        return self.value(f"arith.{cast} {value} : i64 to {held}")

    def arith(self, name, left, right):
        return self.value(f"arith.{name} {self.int(left)}, {self.int(right)} : i64")

    def bytes(self, elements):
        return self.arith("muli", elements, 4)

    def ub(self, at):
        return self.value(f"pto.castptr {self.bytes(at)} : i64 -> {UB}")

    def gm(self, name, at):
        return self.value(f"pto.addptr %{name}, {self.int(at, 'index')} : {GM}, index -> {GM}")

    def copy_in(self, name, at, to, length, rows=1, strides=(64, 64), pad=None):
        if pad is not None:
            self.line(f"pto.set_mov_pad_val {self.int(pad, 'i32')} : i32")
        zero, padded = self.int(0), self.value(f"arith.constant {str(pad is not None).lower()}")
        fields = [zero, self.int(rows), self.bytes(length), zero, zero, padded, zero]
        operands = [self.gm(name, at), self.ub(to), *fields, *map(self.bytes, strides)]
        types = [GM, UB, *["i64"] * 5, "i1", *["i64"] * 3]
        self.line(f"pto.copy_gm_to_ubuf {', '.join(operands)} : {', '.join(types)}")

    def copy_out(self, source, name, at, length, rows=1, strides=(64, 64)):
        fields = [self.int(0), self.int(rows), self.bytes(length), self.int(0)]
        operands = [self.ub(source), self.gm(name, at), *fields, *map(self.bytes, strides)]
        self.line(f"pto.copy_ubuf_to_gm {', '.join(operands)} : {UB}, {GM}{', i64' * 6}")

    def add(self, left, right, to, lanes=64, scope=True):
        """Adds two vectors in UB; or with `(value,)` for `right`, adds that i32."""
        zero, count = self.int(0, "index"), self.int(lanes, "i32")
        with self.nested("pto.vecscope") if scope else nullcontext():
            mask = f"%m{len(self.lines)}"
            self.line(f"{mask}, {mask}_ = pto.plt_b32 {count} : i32 -> {MASK}, i32")
            a = self.value(f"pto.vlds {self.ub(left)}[{zero}] : {UB}, index -> {VREG}")
            if isinstance(right, tuple):
                total = f"pto.vadds {a}, {right[0]}, {mask} : {VREG}, i32, {MASK} -> {VREG}"
            else:
                b = self.value(f"pto.vlds {self.ub(right)}[{zero}] : {UB}, index -> {VREG}")
                total = f"pto.vadd {a}, {b}, {mask} : {VREG}, {VREG}, {MASK} -> {VREG}"
            total, target = self.value(total), self.ub(to)
            self.line(f"pto.vsts {total}, {target}[{zero}], {mask} : {VREG}, {UB}, index, {MASK}")

    def _place(self, name, at):
        return (self.ub(at), UB) if name == "ub" else (self.gm(name, at), GM)

    def get(self, name, at, op="load"):
        """A scalar load, from "ub" or a buffer."""
        (pointer, held), zero = self._place(name, at), self.int(0, "index")
        value = self.value(f'"pto.{op}"({pointer}, {zero}) : ({held}, index) -> i32')
        return self.value(f"arith.extsi {value} : i32 to i64")

    def put(self, name, at, value):
        (pointer, held), zero = self._place(name, at), self.int(0, "index")
        value = self.int(value, "i32")
        self.line(f'"pto.store"({pointer}, {zero}, {value}) : ({held}, index, i32) -> ()')

    def put_past_cache(self, name, at, value):
        operands = f"{self.int(value, 'i32')}, {self.gm(name, at)}, {self.int(0, 'index')}"
        self.line(f'"pto.st_dev"({operands}) : (i32, {GM}, index) -> ()')

    def flush(self, name, at=None, target="OUT"):
        """One line of the data cache, or all."""
        lines = "ENTIRE_DATA_CACHE" if at is None else "SINGLE_CACHE_LINE"
        self.line(f'pto.dcci {self.gm(name, at or 0)} "{lines}", "CACHELINE_{target}" : {GM}')

    def _flag(self, verb, source, target, number):
        pipes = f"<PIPE_{source}>, <PIPE_{target}>"
        if isinstance(number, str):
            self.line(f"pto.{verb}_flag_dyn[{pipes}, {self.int(number, 'index')}]")
        else:
            self.line(f"pto.{verb}_flag[{pipes}, <EVENT_ID{number}>]")

    def set(self, source, target, number=0):
        self._flag("set", source, target, number)

    def wait(self, source, target, number=0):
        self._flag("wait", source, target, number)

    def order(self, source, target, number=0):
        self.set(source, target, number)
        self.wait(source, target, number)

    def barrier(self, pipe="ALL"):
        self.line(f"pto.barrier <PIPE_{pipe}>")

    @contextmanager
    def holding(self, pipe, number, mode=0):
        self.line(f'pto.get_buf "PIPE_{pipe}", {number}, {mode}')
        yield
        self.line(f'pto.rls_buf "PIPE_{pipe}", {number}, {mode}')

    @contextmanager
    def nested(self, head):
        self.line(f"{head} {{")
        yield
        self.line("}")

    @contextmanager
    def loop(self, count, step=1):
        bounds = f"{self.int(0)} to {self.int(count)} step {self.int(step)}"
        index = f"%i{len(self.lines)}"
        with self.nested(f"scf.for {index} = {bounds} : i64"):
            yield index

    def when(self, predicate, left, right):
        return self.nested(f"scf.if {self.arith(f'cmpi {predicate},', left, right)}")
