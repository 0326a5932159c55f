"""A template's rewritten form is reused only while a new rewrite would be the same."""

import sys

from harness.compiler import internals, template_rewrites

SLOT = 0


def test_a_template_is_rewritten_again_only_after_its_inputs_change(monkeypatch):
    tracer = internals.template_tracer.value
    monkeypatch.setattr(tracer, "rewrite_jit_function", tracer.rewrite_jit_function)
    template_rewrites.reuse()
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
