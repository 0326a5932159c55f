"""PyPTO kernels in cases, with the real package."""

import os
import shutil
from importlib.util import find_spec

import pytest
from projects import REPOSITORY, Project

from harness.devices.pypto.calls import CompiledFunction, Graph, level_on

needs_pypto = pytest.mark.skipif(not find_spec("pypto"), reason="PyPTO is not installed")

KERNELS = """
import os, time
import pypto
from pypto import DT_FP32, DYNAMIC
from kernels import amounts

@pypto.frontend.jit
def plus(
    x: pypto.Tensor([DYNAMIC, 64], DT_FP32), y: pypto.Tensor([DYNAMIC, 64], DT_FP32), skipped=0
):
    pypto.set_vec_tile_shapes(8, 64)
    rows = x.shape[0] - skipped
    for step in pypto.loop((rows + 7) // 8):
        valid = [(rows - step * 8).min(8), 64]
        tile = pypto.view(x, [8, 64], [step * 8, 0], valid_shape=valid)
        pypto.assemble(tile + amounts.amount(), [step * 8, 0], y)  # plus stores

@pypto.frontend.jit(verify_options={"enable_pass_verify": True})
def ones(y: pypto.Tensor([DYNAMIC, 64], DT_FP32)):
    pypto.set_vec_tile_shapes(8, 64)
    pypto.assemble(pypto.full([8, 64], 1.0, DT_FP32), [0, 0], y)  # ones stores

@pypto.frontend.jit
def misspelt(x: pypto.Tensor([], DT_FP32), y: pypto.Tensor([], DT_FP32)):
    pypto.set_vec_tile_shapes(8, 64)
    y[:] = pypto.no_such_op(x)  # the typing mistake

@pypto.frontend.jit
def too_large(x: pypto.Tensor([], DT_FP32), y: pypto.Tensor([], DT_FP32)):
    pypto.set_vec_tile_shapes(1024, 64)
    y[:] = x + 1.0

@pypto.frontend.jit
def untiled(x: pypto.Tensor([], DT_FP32), y: pypto.Tensor([], DT_FP32)):
    y[:] = x + 1.0

@pypto.frontend.jit
def whole(x: pypto.Tensor([8, 64], DT_FP32), y: pypto.Tensor([8, 64], DT_FP32)):
    pypto.set_vec_tile_shapes(8, 64)
    y[:] = x + 1.0

@pypto.frontend.jit
def aborting(x: pypto.Tensor([], DT_FP32), y: pypto.Tensor([], DT_FP32)):
    os.abort()

@pypto.frontend.jit
def hanging(x: pypto.Tensor([], DT_FP32), y: pypto.Tensor([], DT_FP32)):
    time.sleep(1000)

@pypto.frontend.jit(host_options={"compile_stage": pypto.CompStage.EXECUTE_GRAPH})
def never_launched(x: pypto.Tensor([], DT_FP32), y: pypto.Tensor([], DT_FP32)):
    pypto.set_vec_tile_shapes(8, 64)
    y[:] = x + 1.0

def as_a_function(x, y):
    a, b = pypto.tensor(list(x.shape), DT_FP32, "a"), pypto.tensor(list(x.shape), DT_FP32, "b")
    pypto.runtime._device_init()
    with pypto.function("main", a, b) as once:
        for _ in once:
            pypto.set_vec_tile_shapes(1024, 64)
            b.move(a + 1.0)
    pypto.runtime._device_run_once_data_from_host(pypto.from_torch(x), pypto.from_torch(y))
    pypto.runtime._device_fini()
"""

AMOUNTS = """
from pathlib import Path

def amount():
    return float(Path("amount.txt").read_text())
"""

HELPERS = """
        from harness import PyptoKernel

        def launch(kernel, *more, rows=5, expect=1):
            if isinstance(kernel, str):
                kernel = PyptoKernel("kernels.theirs", kernel)
            x = np.arange(rows * 64, dtype="float32").reshape(rows, 64)
            y = Out("y", x.shape, x.dtype)
            return Launch(kernel, x, y, *more, reference=lambda: x + expect)

        def theirs():
            from kernels import theirs
            return theirs
"""


def with_kernels(project):
    project.write("kernels/theirs.py", KERNELS)
    project.write("kernels/amounts.py", AMOUNTS)
    project.write("amount.txt", "1")
    return project


def with_the_tail_cases(project):
    for name in ("cases/pypto_tail.py", "cases/_pypto.py", "kernels/pypto_tail.py"):
        project.write(name, (REPOSITORY / name).read_text())
    shutil.copytree(REPOSITORY / "goldens/pypto_tail", project.root / "goldens/pypto_tail")
    return project


def line_of(comment):
    return f"kernels/theirs.py:{KERNELS[: KERNELS.index(comment)].count(chr(10)) + 1}"


def first_finding(outcome, name):
    return outcome.cases[name]["findings"][0]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """One run of many cases on one device. Each sound case follows some that are not."""
    project = with_kernels(Project(tmp_path_factory.mktemp("pypto") / "project"))
    with_the_tail_cases(project).cases(
        HELPERS
        + """
        @case
        def ptodsl_before(): return adding(kernel=add(target="a3"))

        def chain(x, y):
            import torch
            between = torch.empty_like(x)
            theirs().plus(x * 2, between)  # PyPTO is first imported here
            theirs().plus(between - x, between)
            y.copy_(between - 1)

        def overflowing(x, y):
            import torch
            roomy = torch.zeros(16, 64)
            try:
                theirs().ones(roomy[:5])
            except Exception:
                pass
            y.copy_(x + 1)

        def half_written(x, y):
            between = x.new_empty(x.shape)
            theirs().plus(x - 1, between, 2)
            theirs().plus(between, y)

        def completed_by_torch(x, y):
            between = x.new_empty(x.shape)
            theirs().plus(x - 1, between, skipped=2)
            between[3:] = x[3:]
            theirs().plus(between, y)

        def changing_its_input(x, y):
            theirs().plus(x, x)
            y.copy_(x)

        def hiding_an_error(x, y):
            try:
                theirs().misspelt(x, y)
            except Exception:
                y.copy_(x + 1)

        def verifying(x, y):
            import pypto
            try:
                pypto.verify(lambda *_: None, [], [], [])
            except Exception:
                y.copy_(x + 1)

        def transposed(x, y):
            theirs().plus(x.t().contiguous().t(), y)

        def old_form(x, y):
            theirs().as_a_function(x, y)

        FUNCTIONS = [chain, overflowing, half_written, completed_by_torch, changing_its_input,
                     hiding_an_error, verifying, transposed]

        @case(params={"kernel": FUNCTIONS})
        def called(kernel): return launch(kernel)

        @case(params={"kernel": ["misspelt", "too_large", "aborting", "never_launched"]})
        def refused(kernel): return launch(kernel, rows=1024)

        @case(params={"rows": [5, 19]})
        def direct(rows): return launch(theirs().plus, rows=rows)

        @case
        def wrong(): return launch("plus", expect=2)

        @case
        def misfit(): return launch("plus", 1, 2)

        @case(params={"x": [("int32", (5, 64)), ("float32", (5, 32)), ("float32", (1, 5, 64))]})
        def undeclared(x):
            y = Out("y", (5, 64), "float32")
            return Launch(theirs().plus, np.zeros(x[1], x[0]), y, reference=lambda: np.eye(5, 64))

        def setting_an_option(x, y):
            import pypto
            pypto.set_vec_tile_shapes(8, 64)
            theirs().untiled(x, y)

        @case(params={"kernel": [setting_an_option, "untiled"]})
        def options(kernel): return launch(kernel)

        def reading_too_far(x, y):
            import torch
            theirs().whole(x + 1, torch.empty(8, 64))

        @case
        def overread(): return launch(reading_too_far)

        @case
        def ptodsl_after(): return adding(kernel=add(2.0, target="a3"), expect=2)

        @case(params={"rows": [1024, 8]})
        def in_process(rows): return launch(old_form, rows=rows)

        def both_forms(x, y):
            theirs().as_a_function(x - 1, y)
            theirs().plus(y.clone(), y, 0)

        @case
        def in_process_and_jit(): return launch(both_forms, rows=8)
        """
    )
    project.env["HOME"] = str(project.root.parent)
    return project, project.run("--arch=a3", "--live")


@needs_pypto
def test_sound_kernels_pass_at_the_tile_level_beside_ptodsl(mixed):
    project, outcome = mixed
    passed = {name for name, status in outcome.statuses.items() if status == "passed"}
    assert passed == {
        *("ptodsl_before", "ptodsl_after", "direct[rows:5]", "direct[rows:19]"),
        *("called[kernel:chain]", "called[kernel:completed_by_torch]"),
        "options[kernel:setting_an_option]",
        *("in_process[rows:8]", "in_process_and_jit", "whole_tiles_hide_the_overflow"),
        *(f"assemble_a_tail_tile[length:{length}]" for length in (2, 9, 16)),
    }, outcome.text
    assert {outcome.cases[name]["level"] for name in passed} == {"tile"}
    assert all(outcome.cases[name]["program"] for name in passed)
    assert outcome.cases["direct[rows:5]"]["program"] == outcome.cases["direct[rows:19]"]["program"]
    assert outcome.kinds("wrong") == ["mismatch"]
    assert outcome.kinds("misfit") == ["bad-case"]
    assert not (project.root / "output").exists()
    assert not (project.root.parent / ".pypto").exists()


@needs_pypto
def test_a_tensor_must_be_what_the_kernel_declares(mixed):
    _, outcome = mixed
    messages = [outcome.message(name) for name in outcome.cases if name.startswith("undeclared")]
    assert [each.partition("x of plus is ")[2] for each in messages] == [
        "DT_FP32, but got int32[5, 64]",
        "of shape [DYNAMIC, 64], but got float32[5, 32]",
        "of shape [DYNAMIC, 64], but got float32[1, 5, 64]",
    ]


@needs_pypto
def test_a_finding_gives_the_dtype_of_a_tensor_that_a_callable_made(mixed):
    assert "(float32[5, 64])" in mixed[1].message("overread")


@needs_pypto
@pytest.mark.parametrize(
    ("function", "kind", "comment"),
    [
        ("overflowing", "out-of-bounds", "# ones stores"),
        ("half_written", "uninitialised-read", "# plus stores"),
        ("changing_its_input", "input-modified", "# plus stores"),
        ("hiding_an_error", "compile-error", "# the typing mistake"),
    ],
)
def test_a_finding_inside_a_callable_names_the_line_of_the_kernel(mixed, function, kind, comment):
    finding = first_finding(mixed[1], f"called[kernel:{function}]")
    assert finding["kind"] == kind
    assert line_of(comment) in finding["source"]


@needs_pypto
def test_what_would_not_be_launched_never_passes(mixed):
    _, outcome = mixed
    assert outcome.statuses["called[kernel:verifying]"] == "unsupported"
    assert "verifier evaluates the graph" in outcome.message("called[kernel:verifying]")
    assert outcome.statuses["refused[kernel:never_launched]"] == "unsupported"
    assert "x is not contiguous" in outcome.message("called[kernel:transposed]")


@needs_pypto
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("refused[kernel:misspelt]", "no attribute 'no_such_op'"),
        ("refused[kernel:too_large]", "exceeds MEM_UB size"),
        ("refused[kernel:aborting]", "PyPTO died with SIGABRT"),
        ("options[kernel:untiled]", "tile shape not set"),  # the case before it had set one
        ("in_process[rows:1024]", "main does not compile"),
    ],
)
def test_a_compile_error_gives_its_cause(mixed, name, cause):
    assert mixed[1].statuses[name] == "compile-error"
    assert cause in mixed[1].message(name)


@needs_pypto
def test_the_cache_goes_by_what_is_traced(project):
    with_kernels(project).cases(HELPERS + '        @case\n        def one(): return launch("plus")')
    options = ("--arch=a3", "--live", "--changed")
    first = project.run(*options).cases["one"]
    assert first["status"] == "passed"

    # PyPTO's compiler needs g++, so this one is from the cache.
    project.write("bin/g++", "#!/bin/sh\nexit 1").chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin:{os.environ['PATH']}"
    project.write("kernels/amounts.py", AMOUNTS + "# no part of the program\n")
    again = project.run(*options).cases["one"]
    assert (again.get("unchanged"), again["program"]) == (True, first["program"])

    del project.env["PATH"]
    project.write("amount.txt", "1.0000005")  # read by a helper, while it is traced
    changed = project.run(*options).cases["one"]
    assert changed["status"] == "failed"
    assert changed["program"] != first["program"]


@needs_pypto
def test_compile_only_compiles_a_kernel_and_those_of_a_callable(project):
    with_kernels(project).cases(
        HELPERS
        + """
        def sound(x, y):
            theirs().plus(x, y)
            assert y[0, 0] == 1  # it fails where no kernel runs

        def unsound(x, y):
            theirs().plus(x, y)
            theirs().misspelt(x, y)

        @case(params={"kernel": ["plus", "misspelt", sound, unsound]})
        def one(kernel): return launch(kernel)
        """
    )
    outcome = project.run("--compile-only")
    assert list(outcome.statuses.values()) == ["skipped", "compile-error"] * 2, outcome.text
    assert (
        outcome.cases["one[kernel:sound]"]["program"]
        == outcome.cases["one[kernel:plus]"]["program"]
    )
    assert first_finding(outcome, "one[kernel:misspelt]")["source"] == line_of("# the typing")


@needs_pypto
def test_a_script_with_cpu_tensors_is_checked_too(project):
    with_kernels(project).write(
        "script.py",
        """
        import torch
        from kernels.theirs import plus

        x, y = torch.ones(17, 64), torch.empty(17, 64)
        plus(x[:8], y[:8])
        plus(x[:8], x[:16], 0)  # one address and two shapes: sound
        plus(x[:16], x[1:])
        plus(x, y, 1)
        """,
    )
    outcome = project.command("check", "script.py", f"--report={project.report}")
    race, unwritten = outcome.cases["script.py"]["findings"]
    assert (race["kind"], race["launch"]) == ("race", 3)
    assert (unwritten["kind"], unwritten["source"]) == ("unwritten-output", "script.py:9")
    assert "64 of 1,088 elements (first [16, 0])" in unwritten["message"]
    assert "allocation at script.py:5" in unwritten["hint"]


def test_on_a5_it_says_what_to_do():
    function = CompiledFunction("plus", (), "kernels/theirs.py:7", "digest", "")
    outcome = Graph(function, ()).run([], "a5")
    [finding] = outcome.findings
    assert (level_on("a3"), level_on("a5")) == ("tile", "")
    assert (outcome.completed, finding.kind, finding.hint) == (
        False,
        "unsupported",
        "pass --arch a3",
    )


@needs_pypto
def test_a_compile_inside_a_callable_falls_under_the_compile_timeout(project):
    with_kernels(project).cases(
        HELPERS
        + """
        @case(params={"kernel": [lambda x, y: theirs().hanging(x, y), lambda x, y: y.copy_(x + 1)]})
        def one(kernel): return launch(kernel)
        """
    )
    outcome = project.run("--arch=a3", "--live", "--compile-timeout=1")
    assert list(outcome.statuses.values()) == ["compile-error", "passed"], outcome.text
    assert "no end after 1 s in the compile phase" in outcome.text
    assert not project.processes()


@needs_pypto
def test_the_founding_overflow_is_caught_with_its_axis_and_extents(mixed):
    project, outcome = mixed
    assert outcome.statuses["assemble_past_the_tail[length:2]"] == "known"
    finding = first_finding(outcome, "assemble_past_the_tail[length:2]")
    assert (finding["kind"], finding["buffer"]) == ("out-of-bounds", "y")
    assert "axis 2 the tile's extent is 8, but the valid extent is 2" in finding["message"]
    path, _, line = finding["source"].partition(":")
    assert "assemble(total" in (project.root / path).read_text().splitlines()[int(line) - 1]


def test_without_pypto_the_cases_are_skipped_and_their_goldens_hold(project):
    with_the_tail_cases(project).cases(
        """
        sys.modules["pypto"] = None  # as if it were not installed

        @case
        def afterwards():
            assert "torch" not in sys.modules
            # PyPTO aborts if it can bind to what ptoas's library exports.
            assert "ptoas" in sys.modules
            assert not hasattr(ctypes.CDLL(None), "mlirContextCreate")
            return adding(kernel=add(target="a3"))
        """,
        name="z",
    )
    outcome = project.run("--arch=a3", "--live")
    assert (outcome.code, outcome.statuses["afterwards"]) == (0, "passed"), outcome.text
    reason = outcome.cases["assemble_a_tail_tile[length:2]"]["reason"]
    assert reason == "it needs PyPTO, which is not installed"
    assert project.command("goldens", "verify", "--arch=a3", "-k", "not afterwards").code == 0


@needs_pypto
def test_changed_runs_every_case_of_an_edited_kernel(project):
    kernel = project.write("kernels/tail.py", (REPOSITORY / "kernels/pypto_tail.py").read_text())
    project.write(
        "cases/a.py",
        """
        import numpy as np
        from harness import Launch, Out, PyptoKernel, case

        @case(params={"length": [2, 16]})
        def doubled(length):
            x = np.ones((1, 128, length, 64), "float16")
            y = Out("y", x.shape, x.dtype)
            return Launch(PyptoKernel("kernels.tail", "double"), x, y, reference=lambda: x + x)
        """,
    )
    project.command("goldens", "update", "--arch=a3")
    assert project.run("--arch=a3").code == 0
    assert not project.run("--arch=a3", "--changed").run["devices"]
    kernel.write_text(kernel.read_text().replace("(tile + tile,", "(tile * tile,"))
    assert set(project.run("--arch=a3", "--changed").statuses.values()) == {"failed"}
