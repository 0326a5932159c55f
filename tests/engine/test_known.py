"""`known=` excuses only what it names."""

import pytest
from projects import Project

CASES = """
from ptodsl import pto

def misspelt_kernel():
    @pto.jit(target="a5")
    def kernel(x: pto.ptr(pto.f32, "gm"), y: pto.ptr(pto.f32, "gm"), rows: pto.i32):
        pto.aloc_tile(shape=[8, 64], dtype=pto.f32)
    return kernel

def wrong_and_overrunning(x, y, rows):
    y.copy_(x)
    y.as_strided((y.numel() + 1,), (1,))[-1] = 7

def raising(x, y, rows):
    raise RuntimeError("the op is broken")

def refused():
    return add(ptoas_flags=("--no-such-flag",))

@case(known=("mismatch", "why"))
def one_of_two_kinds():
    return adding(kernel=wrong_and_overrunning)

@case(known=(("mismatch", "out-of-bounds"), "why"))
def both_kinds():
    return adding(kernel=wrong_and_overrunning)

@case(known=(("mismatch", "out-of-bounds"), "why"))
def fewer_kinds():
    return adding(expect=2)

@case(known=("compile-error", "why"))
def refused_by_ptoas():
    return adding(kernel=refused())

@case(known=("compile-error", "why"), known_error="no template")
def refused_for_another_reason():
    return adding(kernel=refused())

@case(known=("compile-error", "why"))
def typing_mistake():
    return adding(kernel=misspelt_kernel())

@case(known=("compile-error", "why"), known_error="aloc_tile")
def named_tracing_error():
    return adding(kernel=misspelt_kernel())

@case(known=("compile-error", "why"))
def lfs_pointer():
    return adding(kernel=PtoFile("pointer.pto"))

@case(known=("crash", "why"))
def any_exception():
    return adding(kernel=raising)

@case(known=("crash", "why"), known_error="the op is broken")
def named_exception():
    return adding(kernel=raising)

@case(known=("crash", "why"), known_error="out of range")
def another_exception():
    return adding(kernel=raising)

@case(known=("crash", "why"))
def dying():
    return adding(kernel=lambda x, y, rows: ctypes.string_at(0))

@case(known=("mismatch", "race"))
def two_kinds_and_no_reason():
    return adding(expect=2)

@case(known=((), "why"))
def no_kind():
    return adding()

@case(known=("mismatch", "why"), known_error="differ")
def error_of_no_error():
    return adding(expect=2)
"""


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("known") / "project")
    project.cases(CASES)
    project.write("pointer.pto", "version https://git-lfs.github.com/spec/v1\nsize 12\n")
    return project.run("--live")


def test_only_the_named_failures_are_known(outcome):
    known = {name for name, status in outcome.statuses.items() if status == "known"}
    assert known == {
        "both_kinds",
        "fewer_kinds",
        "refused_by_ptoas",
        "named_tracing_error",
        "named_exception",
        "dying",
    }
    assert "passed" not in outcome.statuses.values()
    for name, said in {
        "one_of_two_kinds": "but it ended with out-of-bounds",
        "refused_for_another_reason": "does not say 'no template'",
        "typing_mistake": "it raised a Python exception",
        "lfs_pointer": "it raised a Python exception",
        "any_exception": "it raised a Python exception",
        "another_exception": "does not say 'out of range'",
        "two_kinds_and_no_reason": "known must be",
        "no_kind": "known must be",
        "error_of_no_error": "known_error needs known=",
    }.items():
        assert said in outcome.message(name)
