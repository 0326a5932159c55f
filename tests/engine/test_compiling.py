"""The compiler layer, on the real ptoas."""

import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from projects import REPOSITORY
from ptodsl import pto

from harness.compiler import toolchain
from harness.compiler.cache import cache_key, cached
from harness.compiler.lowering import compile_with, lower
from harness.compiler.process import Ptoas
from harness.compiler.source import trace
from harness.errors import CaseError
from harness.paths import cache_dir


def copying(cols=64, **options):
    @pto.jit(target="a5", **options)
    def copy(x: pto.ptr(pto.f32, "gm"), y: pto.ptr(pto.f32, "gm")):
        tile = pto.alloc_tile(shape=[8, cols], dtype=pto.f32)
        pto.tile.load(pto.make_tensor_view(x, shape=[8, cols], strides=[cols, 1]), tile)
        pto.tile.store(tile, pto.make_tensor_view(y, shape=[8, cols], strides=[cols, 1]))

    return trace(copy)


def test_sync_is_inserted_although_ptoas_alone_would_insert_none(tmp_path):
    source = copying()
    (tmp_path / "nested.pto").write_text(source.text)
    ptoas = Path(sys.executable).with_name("ptoas")
    command = [ptoas, *source.flags, "--pto-backend=vpto", "--emit-vpto", tmp_path / "nested.pto"]
    naive = subprocess.run([*command, "-o", "-"], capture_output=True, text=True, check=True).stdout
    assert "copy_gm_to_ubuf" in naive
    assert "wait_flag" not in naive
    assert "wait_flag" in lower(source).text


@pytest.mark.parametrize(
    "options", [{}, {"mode": "explicit"}, {"insert_sync": False}, {"ptoas_flags": ("--a=b",)}]
)
def test_flags_are_those_of_a_hardware_build(options, monkeypatch, tmp_path):
    from ptodsl._runtime import native_build

    @pto.jit(target="a5", **options)
    def empty(x: pto.ptr(pto.f32, "gm")):
        pass

    commands = []
    spec = empty.compile()._module_spec
    monkeypatch.setattr(native_build, "_run", commands.append)
    monkeypatch.setattr(native_build, "resolve_ptoas_binary", lambda: "ptoas")
    native_build._run_ptoas(
        tmp_path,
        tmp_path,
        target_arch=spec.target_arch,
        insert_sync=native_build._effective_insert_sync(
            mode=spec.mode, insert_sync=spec.insert_sync
        ),
        pto_level=native_build._effective_pto_level(mode=spec.mode),
        **native_build._source_ptoas_overrides(spec),
    )
    theirs = [word for word in commands[0] if word.startswith("--")]
    assert [*trace(empty).flags, "--enable-tile-op-expand"] == theirs


def test_flags_of_one_kernel_do_not_reach_the_next():
    assert "wait_flag" in lower(copying(72)).text
    assert "wait_flag" not in lower(copying(72, insert_sync=False)).text
    barriers = copying(80, insert_sync=False, ptoas_flags=("--enable-inject-barrier-all-sync",))
    assert "barrier" in lower(barriers).text
    assert "barrier" not in lower(copying(80, insert_sync=False)).text


def test_a_tile_op_that_no_template_takes_says_so():
    @pto.jit(target="a5", kernel_kind="cube")
    def load(x: pto.ptr(pto.f16, "gm")):
        tile = pto.alloc_tile(shape=[16, 16], dtype=pto.f16, memory_space="mat")
        pto.tile.load(pto.make_tensor_view(x, shape=[16, 16], strides=[16, 1]), tile)

    with pytest.raises(CaseError, match="no legal template"):
        lower(trace(load))


def test_a_damaged_cache_entry_is_compiled_again():
    source = copying(88)
    whole = lower(source)
    [entry] = cache_dir("lowered").rglob(cache_key(source, "vpto"))
    entry.write_bytes(entry.read_bytes()[:200])
    assert lower(source) == whole


def test_one_compile_serves_all_that_ask_at_once():
    made = []

    def make():
        made.append(time.sleep(0.2))
        return "program"

    with ThreadPoolExecutor(4) as threads:
        texts = list(threads.map(lambda _: cached("a" * 64, make), range(4)))
    assert (texts, len(made)) == (["program"] * 4, 1)


def test_a_compile_that_is_stuck_holds_up_no_other(monkeypatch):
    monkeypatch.setattr("harness.compiler.cache._TURN_SECONDS", 0.05)
    assert cached("b" * 64, lambda: cached("b" * 64, lambda: "one")) == "one"


def test_kernels_that_nothing_has_read_for_a_month_leave_the_cache(project, tmp_path):
    project.env["PTO_HARNESS_CACHE"] = str(cache := tmp_path / "cache")
    project.cases(
        "@case(params={'n': [1, 2]})\ndef sound(n): return adding(kernel=add(n), expect=n)"
    )
    assert project.run("--live").code == 0
    recent, *old = cache.glob("lowered/*/*")
    assert len(old) == 3  # each program, and its text for a report
    for path, days in (*((each, 31) for each in old), (recent, 29), (cache / "pruned", 2)):
        os.utime(path, (time.time() - days * 86400,) * 2)
    assert project.command("list").code == 0
    assert list(cache.glob("lowered/*/*")) == [recent]


def test_an_edit_to_a_toolchain_shows_even_with_the_same_size_and_time(project, tmp_path):
    project.cases("@case\ndef one():\n    return adding()")
    copy = shutil.copytree(toolchain.package_dir("TileOps"), tmp_path / "toolchain" / "TileOps")
    assert project.run("--live", "--toolchain", copy.parent).code == 0
    template = copy / "a5/elementwise/tadds.py"
    before = template.stat()
    assert "vadds" in template.read_text()
    template.write_text(template.read_text().replace("vadds", "vmuls"))
    os.utime(template, ns=(before.st_atime_ns, before.st_mtime_ns))
    outcome = project.run("--live", "--toolchain", copy.parent)
    assert outcome.kinds("one") == ["mismatch"]
    assert f"--toolchain {copy.parent}" in outcome.cases["one"]["command"]
    assert project.run("--live").code == 0


def test_a_template_that_is_edited_during_a_run_does_not_poison_the_cache(project, tmp_path):
    copy = shutil.copytree(toolchain.package_dir("TileOps"), tmp_path / "toolchain" / "TileOps")
    template = copy / "a5/elementwise/tadds.py"
    sound = template.read_text()
    project.cases(
        f"""
        @case
        def one():
            if os.environ.get("EDIT"):
                Path({str(template)!r}).write_text({sound.replace("vadds", "vmuls")!r})
            return adding(kernel=add(name="edited"))
        """
    )
    project.env["EDIT"] = "1"
    assert project.run("--live", "--toolchain", copy.parent).kinds("one") == ["mismatch"]
    template.write_text(sound)
    del project.env["EDIT"]
    assert project.run("--live", "--toolchain", copy.parent).code == 0


def test_a_toolchain_that_does_not_load_judges_nothing(project, tmp_path):
    project.cases("@case\ndef one():\n    return adding()")
    (tmp_path / "ptodsl").mkdir()
    assert "holds none of the packages" in project.run("--toolchain", tmp_path).text
    (tmp_path / "ptodsl/__init__.py").write_text("raise ImportError('half built')")
    outcome = project.run("--toolchain", tmp_path)
    assert outcome.code == 125
    assert "half built" in outcome.text


def test_compile_only_is_never_a_pass(project):
    project.cases("@case\ndef one():\n    return adding(expect=5)")
    outcome = project.run("--compile-only")
    assert outcome.code == 0
    assert outcome.statuses == {"one": "skipped"}
    assert "no kernel ran" in outcome.text


def test_changed_leaves_out_only_what_passed_and_is_the_same(project):
    text = """
        @case
        def same(): return adding()
        @case
        def failing(): return adding(expect=2)
        @case
        def program(): return adding(kernel=add(cols=64, name="{name}"))
        @case
        def inputs(): return adding({rows})
        @case
        def tolerance(): return adding(tolerance=Ulps({rows}))
    """
    project.cases(text.format(name="old", rows=8))
    project.run("--live")
    project.cases(text.format(name="new", rows=16))
    outcome = project.run("--live", "--changed")
    assert [name for name, case in outcome.cases.items() if case["unchanged"]] == ["same"]
    assert outcome.statuses["same"] == "skipped"
    assert outcome.statuses["failing"] == "failed"
    assert "left out 1 unchanged case" in outcome.text


def test_a_mixed_kernel_compiles_the_same_every_time():
    """With threads, ptoas expands both sections' templates at once, and PTODSL's tracer breaks."""
    half, single = pto.ptr(pto.f16, "gm"), pto.ptr(pto.f32, "gm")

    def view(pointer):
        shape = [1, 1, 1, 32, 32]
        whole = pto.make_tensor_view(pointer, shape=shape, strides=[1024] * 3 + [32, 1])
        return pto.partition_view(whole, offsets=[0] * 5, sizes=shape)

    @pto.jit(target="a5", mode="explicit", insert_sync=True)
    def mixed(a: half, y: single):
        with pto.section("cube"):
            nz = {"shape": [32, 32], "dtype": pto.f16, "blayout": "ColMajor", "slayout": "RowMajor"}
            staged = pto.alloc_tile(memory_space="mat", addr=0, **nz)
            pto.tile.load(view(a), staged)
            pto.tile.mov(staged, pto.alloc_tile(memory_space="left", addr=0, **nz))
        with pto.section("vector"):
            work = pto.alloc_tile(shape=[32, 32], dtype=pto.f32, addr=0)
            pto.tile.load(view(y), work)
            pto.tile.muls(work, 2.0, work)
            pto.tile.abs(work, work)
            pto.tile.store(work, view(y))

    ptoas, texts = Ptoas(), set()
    for _ in range(4):
        texts.add(compile_with(ptoas, trace(mixed), "vpto"))
        ptoas.stop()
    assert len(texts) == 1


def test_a_private_part_that_ptoas_lacks_is_named(project, tmp_path):
    copy = shutil.copytree(toolchain.package_dir("ptodsl"), tmp_path / "newer" / "ptodsl")
    build = copy / "_runtime/native_build.py"
    build.write_text(build.read_text().replace("_compile_launch_cpp", "_compile_launcher"))
    outcome = project.command("doctor", "--device=sim:1", "--toolchain", copy.parent)
    assert outcome.code == 1
    assert "_compile_launch_cpp (to build for an NPU)" in " ".join(outcome.text.split())


def test_only_one_module_uses_the_private_parts_of_ptoas():
    private = re.compile(r"\b(ptoas|ptodsl)(\.\w+)*(\.| import )_|_ZN4mlir|\._module_")
    files = (REPOSITORY / "harness").rglob("*.py")
    assert [file.name for file in files if private.search(file.read_text())] == ["internals.py"]
