"""What users of an a3 box meet first: kernel kinds, PyPTO's files, and older software."""

import subprocess

import pytest
from box import VENDOR

from harness.compiler import source
from harness.doctor import system

TILE = "!pto.tile_buf<vec, 8x64xf32>"
PART = "!pto.partition_tensor_view<8x64xf32>"
VECTOR = "attributes {pto.kernel_kind = #pto.kernel_kind<vector>}"
CUBE = VECTOR.replace("vector", "cube")
PARAMETERS = "%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %rows: i32"
WINDOW = """
    %{0}_all = pto.make_tensor_view %{0}, shape = [%c8, %c64], strides = [%c64, %c1]
        : !pto.tensor_view<8x64xf32>
    %{0}_part = pto.partition_view %{0}_all, offsets = [%c0, %c0], sizes = [%c8, %c64]
        : !pto.tensor_view<8x64xf32> -> {1}"""
# y = x + 1, as PyPTO writes it: with addresses, and without sync.
BODY = f"""
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c64 = arith.constant 64 : index
    %at = arith.constant 0 : i64
    %one = arith.constant 1.0 : f32
    {WINDOW.format("x", PART)}
    {WINDOW.format("y", PART)}
    %t = pto.alloc_tile addr = %at : {TILE}
    pto.tload ins(%x_part : {PART}) outs(%t : {TILE})
    pto.tadds ins(%t, %one : {TILE}, f32) outs(%t : {TILE})
    pto.tstore ins(%t : {TILE}) outs(%y_part : {PART})
"""


def function(name="add", kind=VECTOR, body=BODY, more=""):
    return f"func.func @{name}({PARAMETERS}{more}) {kind} {{ {body}\n return }}\n"


def module(*functions, arch="a2a3"):
    return f'module attributes {{pto.target_arch = "{arch}"}} {{\n{"".join(functions)}}}\n'


FILES = {
    "vector": module(function()),
    "section": module(function(kind="", body=f"pto.section.vector {{ {BODY} }}")),
    "pair": module(function("add_aic", CUBE, ""), function("add_aiv", more=", %subblock: i32")),
    "no_kind": module(function(kind="")),
}


@pytest.mark.parametrize(
    ("text", "mode", "backend", "flags"),
    [
        (module(function()), None, "emitc", "a3 --pto-level=level3 --enable-insert-sync"),
        (module(function(), arch="a5"), None, "vpto", "a5 --pto-level=level3 --enable-insert-sync"),
        (module(function()), "explicit", "emitc", "a3 --pto-level=level3"),
        (module(function()).replace("addr = %at", ""), None, "emitc", "a3 --enable-insert-sync"),
        (
            module(function(body=f"{BODY} pto.barrier <PIPE_V>")),
            None,
            "emitc",
            "a3 --pto-level=level3",
        ),
    ],
    ids=["a2a3", "a5", "mode given", "no addresses", "its own sync"],
)
def test_a_file_gets_its_back_end_and_flags(tmp_path, text, mode, backend, flags):
    (path := tmp_path / "k.pto").write_text(text)
    read = source.read(path, None, mode, "a5")
    assert (read.backend, " ".join(read.flags)) == (backend, f"--pto-arch={flags}")


def with_old_torch_npu(box):
    library = box.folder / "libascendcl.so"
    build = ["g++", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-o", library]
    subprocess.run([*build, "-x", "c", VENDOR / "cann/ascendcl.c"], check=True)


def test_a_first_run_builds_each_kernel_for_its_core_or_refuses_it(project, make_box):
    box = make_box(range(4), "a3")
    with_old_torch_npu(box)
    project.env["TILE_FWK_DEVICE_ID"] = "2"
    for name, text in FILES.items():
        project.write(f"{name}.pto", text)
    project.cases(f"""
        @case(params={{"name": {list(FILES)}}})
        def file(name): return adding(kernel=PtoFile(name + ".pto"))
        @case(params={{"kind": ["vector", "cube"]}})
        def traced(kind): return adding(kernel=add(target="a3", backend="emitc", kernel_kind=kind))
        @case
        def no_kind(): return adding(kernel=add(target="a3", backend="emitc"))

        def sees_its_limit(x, y, rows):
            from torch_npu import card, npu
            assert not hasattr(npu, "set_op_timeout_ms")
            assert 100 <= card.context.timeout < 105
            y.copy_(x + 1)

        @case(timeout=100)
        def limited(): return adding(kernel=sees_its_limit)
    """)
    outcome = project.run("--live", device="auto")
    refused = dict.fromkeys(["file[name:no_kind]", "no_kind", "traced[kind:cube]"], "compile-error")
    built = ["file[name:vector]", "file[name:section]", "file[name:pair]", "traced[kind:vector]"]
    assert outcome.statuses == refused | dict.fromkeys([*built, "limited"], "passed"), outcome.text
    assert {event["card"] for event in box.events("open", "launch")} == {2}
    for name in ("file[name:no_kind]", "no_kind"):
        [finding] = outcome.cases[name]["findings"]
        assert "has no kernel_kind" in finding["message"]
        assert 'kernel_kind="vector"' in finding["hint"]
    assert "'TADDS' does not support the given target" in outcome.message("traced[kind:cube]")
    cores = [event["cpp"].split("dav-c220")[1].split(" ")[0] for event in box.events("compile")]
    assert sorted(cores) == ["", "", "-cube", "-vec", "-vec"]


GLIBC = "ImportError: /lib64/libc.so.6: version `GLIBC_2.34' not found (required by x.so)"
GLIBCXX = "OSError: /opt/libstdc++.so.6: version `GLIBCXX_3.4.29' not found (required by x.so)"


@pytest.mark.parametrize(
    ("glibc", "error", "fault", "remedy"),
    [
        ("2.28", GLIBC, "needs glibc 2.34, and this system has 2.28", "container"),
        ("2.28", GLIBCXX, "needs glibc 2.34, and this system has 2.28", "container"),
        ("2.28", "ModuleNotFoundError: No module named 'ptoas'", "glibc 2.34", "container"),
        ("2.35", GLIBCXX, "GLIBCXX_3.4.29, which /opt/libstdc++.so.6 does not", "GCC 11"),
    ],
)
def test_an_old_system_is_recognised(monkeypatch, glibc, error, fault, remedy):
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", glibc))
    found = system.outdated_library(error)
    assert fault in found[0]
    assert remedy in found[1]
    assert system.outdated_library("SyntaxError: invalid syntax") is None
