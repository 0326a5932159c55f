"""What PTODSL reuses changes no verdict."""

import sys

from harness.compiler import internals, ptodsl_reuse

SLOT = 0


def test_a_template_is_rewritten_again_only_after_its_inputs_change(monkeypatch):
    tracer = internals.template_tracer.value
    monkeypatch.setattr(tracer, "rewrite_jit_function", tracer.rewrite_jit_function)
    ptodsl_reuse.reuse_template_rewrites()
    rewrite, step = tracer.rewrite_jit_function, 1

    def template():
        return SLOT + step

    first = rewrite(template)
    assert first is not template
    assert rewrite(template) is first
    step = 2
    second = rewrite(template)
    assert (first(), second()) == (1, 2)
    monkeypatch.setattr(sys.modules[__name__], "SLOT", 1)
    assert rewrite(template) is not second


def test_a_type_kept_from_another_kernel_still_fails(project):
    project.cases(
        """
        from functools import cache
        from ptoas.mlir import ir
        from ptoas.mlir.dialects import arith
        from ptodsl import pto

        kept = cache(ir.IndexType.get)

        @case(params={"n": range(2)})
        def keeps(n):
            @pto.jit(target="a5", kernel_kind="vector")
            def kernel(x: pto.ptr(pto.f32, "gm")):
                arith.AddIOp(arith.ConstantOp(kept(), n), arith.ConstantOp(ir.IndexType.get(), 1))

            x = np.ones(8, "float32")
            return Launch(kernel, InOut("x", x), reference=lambda: x)
        """
    )
    statuses = project.run("--live").statuses
    assert statuses == {"keeps[n:0]": "passed", "keeps[n:1]": "compile-error"}
