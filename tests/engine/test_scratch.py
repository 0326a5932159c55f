"""Scratch memory is guarded, starts undefined and is never compared."""

import pytest

CASES = """
from harness import Scratch
from ptodsl import pto

def through_scratch(arch, stored, **options):
    pointer = pto.ptr(pto.i32, "gm")
    options = {"backend": "vpto" if arch == "a5" else "emitc"} | options

    @pto.jit(target=arch, kernel_kind="vector", **options)
    def kernel(x: pointer, work: pointer, y: pointer, rows: pto.i32):
        a = pto.alloc_tile(shape=[8, 64], dtype=pto.i32, valid_shape=[rows, 64])
        b = pto.alloc_tile(shape=[8, 64], dtype=pto.i32, valid_shape=[rows, 64])
        middle = pto.make_tensor_view(work, shape=[rows, 64], strides=[64, 1])
        pto.tile.load(pto.make_tensor_view(x, shape=[rows, 64], strides=[64, 1]), a)
        if pto.const_expr(stored):
            pto.tile.store(a, middle)
        pto.pipe_barrier(pto.Pipe.ALL)
        pto.tile.load(middle, b)
        pto.tile.muls(b, 0, b)
        pto.tile.add(a, b, a)
        pto.tile.store(a, pto.make_tensor_view(y, shape=[rows, 64], strides=[64, 1]))

    return kernel

@case(params={"fault": ["none", "never stored", "too small", "vpto"]})
def one(arch, fault):
    x = np.arange(512, dtype="int32").reshape(8, 64)
    work = Scratch("work", (7 if fault == "too small" else 9, 64), "int32")
    options = {"backend": "vpto"} if fault == "vpto" else {}
    kernel = through_scratch(arch, fault != "never stored", **options)
    return Launch(kernel, x, work, Out("y", x.shape, x.dtype), 8, reference=lambda: x)
"""


@pytest.mark.parametrize("arch", ["a5", "a3"])
def test_scratch_memory(project, arch):
    project.cases(CASES)
    assert project.command("goldens", "update", f"--arch={arch}").code == 0
    outcome = project.run(f"--arch={arch}")
    assert outcome.statuses["one[fault:none]"] == "passed", outcome.text
    assert outcome.kinds("one[fault:never_stored]") == ["uninitialised-read"]
    assert outcome.kinds("one[fault:too_small]") == ["out-of-bounds"]
    if arch == "a3":  # a card's build would fail
        [finding] = outcome.cases["one[fault:vpto]"]["findings"]
        assert (finding["kind"], 'backend="emitc"' in finding["hint"]) == ("compile-error", True)
