"""Skipping work never skips a change: not in the compile cache, and not in `--changed`."""

import random
import re
import shutil
import sys

import numpy as np
import pytest
from planted import copy_templates
from safetensors.numpy import save_file

HEAD = """\
import os
from pathlib import Path
import numpy as np
from harness import Launch, Out, PtoFile, case, skip

X = np.arange(8 * 64, dtype="float32").reshape(8, 64)

def giving(kernel, expected):
    return Launch(kernel, X, Out("y", X.shape, "float32"), 8, reference=lambda: expected)
"""
FILES = {
    "kernels/amounts.py": "ONE = 1.0\n",
    "kernels/options.py": "UNUSED = 2.0\n",
    "data/amount.txt": "1.0",
    "../shared/amount.txt": "1.0",
    "../shared/lib/empty": "",
    "cases/adds.py": """
import kernels.options
from kernels.rows import add

@case
def plain(): return giving(add(), X + 1)

@case
def from_a_helper():
    from kernels import amounts
    return giving(add(amounts.ONE), X + 1)
""",
    "cases/products.py": """
from kernels.products import add as times

@case
def times_two(): return giving(times(2.0), X * 2)

@case
def from_a_file(): return giving(PtoFile("kernels/add.pto"), X + 1)
""",
    "cases/readers.py": """
import kernels.amounts  # which another file has imported before
from kernels.rows import add

@case
def from_data(): return giving(add(float(Path("data/amount.txt").read_text())), X + 1)

@case
def through_a_link(): return giving(add(float(Path("lib/../amount.txt").read_text())), X + 1)

@case
def from_a_name_that_may_be_missing():
    try:
        from kernels.options import AMOUNT
    except ImportError:
        AMOUNT = 1.0
    return giving(add(AMOUNT), X + 1)

@case
def from_a_variable(): return giving(add(float(os.environ.get("AMOUNT", 1))), X + 1)

@case
def from_a_switch():
    return giving(add(2.0 if Path("data/wrong").exists() else kernels.amounts.ONE), X + 1)

@case
def switched_off():
    if not list(Path("data").glob("*.on")):
        skip("it is off")
    return giving(add(2.0), X + 1)
""",
    "cases/opaque.py": """
import safetensors.numpy
from kernels.rows import add

@case
def from_native_code():
    return giving(add(float(safetensors.numpy.load_file("../weights")["amount"][0])), X + 1)
""",
}
TADDS = "../tools/TileOps/a5/elementwise/tadds.py"
TMULS = "../tools/TileOps/a5/elementwise/tmuls.py"


def swapping(name, right, wrong):
    def edit(project):
        path = project.root / name
        data = path.read_bytes()
        assert right in data or wrong in data, f"{name} has changed"
        path.write_bytes(data.replace(*(wrong, right) if wrong in data else (right, wrong)))

    return edit


def creating(name, text=""):
    def edit(project):
        if (project.root / name).exists():
            (project.root / name).unlink()
        else:
            project.write(name, text)

    return edit


def setting(name, value):
    def edit(project):
        if project.env.pop(name, None) is None:
            project.env[name] = value

    return edit


def flipping_a_golden(project):
    [golden] = project.root.glob("goldens/adds/plain/*.safetensors")
    data = bytearray(golden.read_bytes())
    data[-2] ^= 1
    golden.write_bytes(data)


EDITS = {
    "a template": swapping(TADDS, b"pto.vadds", b"pto.vmaxs"),
    "another template": swapping(TMULS, b"pto.vmuls", b"pto.vmins"),
    "the templates' helper": swapping(
        "../tools/TileOps/a5/_elementwise.py", b"pto.vsts(", b"(lambda *_, **__: 0)("
    ),
    "the choice of templates": swapping(
        "../tools/TileOps/__init__.py", b'".a5.elementwise.tadds"', b'".a5.elementwise.tmins" '
    ),
    "a template that hides one": creating(TMULS.replace(".py", "/__init__.py")),
    "a kernel": swapping("kernels/rows.py", b"tile.adds", b"tile.mins"),
    "a kernel's file": swapping("kernels/add.pto", b"pto.tadds", b"pto.tmins"),
    "a helper": swapping("kernels/amounts.py", b"1.0", b"2.0"),
    "a helper that hides one": creating("kernels/amounts/__init__.py", "ONE = 3.0"),
    "a helper's new name": swapping("kernels/options.py", b"UNUSED", b"AMOUNT"),
    "a case": swapping("cases/products.py", b"times(2.0)", b"times(3.0)"),
    "a data file": swapping("data/amount.txt", b"1.0", b"2.0"),
    "a file that is looked for": creating("data/wrong"),
    "a file that is listed": creating("data/it.on"),
    "a file that native code reads": swapping("../weights", b"\0\0\x80\x3f", b"\0\0\0\x40"),
    "a file behind a link": swapping("../shared/amount.txt", b"1.0", b"2.0"),
    "a golden": flipping_a_golden,
    "a variable": setting("AMOUNT", "2"),
    "the level": setting("PTO_HARNESS_LEVEL", "tile"),
}


@pytest.fixture
def passing(project):
    """A project whose cases have all passed or skipped, with a cache of its own."""
    top = project.root.parent
    copy_templates(top / "tools")
    save_file({"amount": np.ones(1, "float32")}, top / "weights")
    rows = (project.root / "kernels/rows.py").read_text()
    project.write("kernels/products.py", rows.replace("tile.adds", "tile.muls"))
    for name, text in FILES.items():
        project.write(name, HEAD + text if name.startswith("cases/") else text)
    (project.root / "lib").symlink_to("../shared/lib")
    printing = "from kernels.rows import add; print(add().mlir_text())"
    traced = project.finish(project.spawn([sys.executable, "-c", printing]))
    project.write("kernels/add.pto", traced.text)
    project.env["PTO_HARNESS_CACHE"] = str(top / "cache")
    project.write("data/it.on", "")
    assert project.command("goldens", "update").code == 0
    (project.root / "data/it.on").unlink()
    assert run(project).code == 0
    return project


def run(project, *options):
    return project.run("--toolchain=../tools", *options)


def on_an_empty_cache(project):
    cache = project.env["PTO_HARNESS_CACHE"]
    project.env["PTO_HARNESS_CACHE"] = f"{cache}-empty"
    try:
        return run(project)
    finally:
        shutil.rmtree(project.env["PTO_HARNESS_CACHE"])
        project.env["PTO_HARNESS_CACHE"] = cache


def verdicts(outcome):
    return {
        name: ("passed" if case["unchanged"] else case["status"], case["program"], case["golden"])
        for name, case in outcome.cases.items()
    }


def on_a_device(outcome):
    return {name for name, case in outcome.cases.items() if case["attempts"]}


@pytest.mark.parametrize("seed", [1, 2])
def test_any_edits_give_the_verdicts_of_an_empty_cache(passing, seed):
    choose = random.Random(seed)
    names = sorted(EDITS)[seed % 2 :: 2]
    choose.shuffle(names)
    applied, before = [], verdicts(run(passing))
    for name in names:
        # An old edit is mostly undone, as a case that fails runs again anyway.
        undone = [each for each in applied if choose.random() < 0.8]
        if undone:
            for each in undone:
                EDITS[each](passing)
                applied.remove(each)
            before = verdicts(run(passing, "--changed"))
        EDITS[name](passing)
        applied.append(name)
        expected = verdicts(on_an_empty_cache(passing))
        assert verdicts(run(passing, "--changed")) == expected, applied
        assert expected != before or len(applied) > 1, f"{name} shows nothing"
        before = expected


def test_an_edit_costs_only_the_cases_that_use_it(passing):
    assert on_a_device(run(passing, "--changed")) == {"from_native_code"}

    EDITS["a helper"](passing)
    reached = on_a_device(run(passing, "--changed"))
    assert "from_a_switch" in reached
    assert reached.isdisjoint({"times_two", "from_a_file"})
    EDITS["a helper"](passing)
    run(passing, "--changed")

    EDITS["another template"](passing)
    outcome = run(passing, "-v")
    assert outcome.statuses["times_two"] == "failed"
    compiled = re.findall(r"=vpto --emit-vpto: exit code", outcome.text)
    assert len(compiled) == 1, outcome.text
    assert on_a_device(run(passing, "--changed")) == {"times_two", "from_native_code"}

    EDITS["another template"](passing)
    assert "ptoas --pto-arch" not in run(passing, "-v").text


@pytest.mark.parametrize(
    "effect",
    [
        "pto.vadds = pto.vmaxs",
        "from .. import _elementwise as e\ne.pto = type('P', (), vars(pto) | {'vsts': print})",
        "from . import tadds\ntadds.register_scalar_binary(op='pto.tadds', vector_op=pto.vmaxs,"
        " name='template_tadds_1d', dtypes=tadds._DTYPES, traversal='1d')",
    ],
)
def test_a_template_that_changes_another_reaches_no_other_kernel(passing, effect):
    """As with the command `ptoas`, which compiles one kernel."""
    (passing.root / "cases/products.py").rename(passing.root / "cases/a.py")
    shutil.rmtree(passing.env["PTO_HARNESS_CACHE"])
    template = passing.root / TMULS
    template.write_text(f"{template.read_text()}\n{effect}\n")
    outcome = run(passing, "--live", "-k", "times_two or plain")
    assert list(outcome.statuses) == ["times_two", "plain"]
    assert outcome.statuses["plain"] == "passed"
