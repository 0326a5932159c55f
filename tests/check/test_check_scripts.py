"""`pto-harness check SCRIPT.py`. Most scripts share one run of the command."""

import re
import textwrap

import pytest
from planted import copy_templates
from projects import Project

PRELUDE = """\
import os, sys, time
import torch, torch_npu
from kernels.rows import add

def rows(count=8): return torch.arange(count * 64.0).reshape(count, 64).npu()
def empty(count=8): return torch.empty(count, 64, device="npu")
"""
LAUNCH = """
def launch(x, y, count=8, kernel=None):
    (kernel or add()).compile()[1, torch.npu.current_stream().npu_stream](x, y, count)  # launch
"""

SHORT_BURST = """
    from ptodsl import pto

    @pto.jit(kernel_kind="vector", target="a5", mode="explicit")
    def short_burst(x: pto.ptr(pto.i32, "gm"), y: pto.ptr(pto.i32, "gm"), size: pto.i32):
        ub = pto.castptr(pto.i64(0), pto.ptr(pto.i32, "ub"))
        with pto.vecscope():
            lanes = pto.pset_b32("PAT_ALL")
            pto.vsts(pto.vdup(pto.i32(0), lanes), ub, pto.const(0), lanes)
        pto.pipe_barrier(pto.Pipe.ALL)
        pto.mte_gm_ub(x, ub, 0, size, nburst=(1, size, size))  # load
        pto.pipe_barrier(pto.Pipe.ALL)
        pto.mte_ub_gm(ub, y, 256, nburst=(1, 256, 256))  # store

    def burst(count):
        x = torch.ones(64, dtype=torch.int32, device="npu:0")
        y = torch.empty_like(x)
        short_burst.compile()[1, None](x.data_ptr(), y.data_ptr(), 4 * count)  # burst
        return y
"""

STORES_NOTHING = """
    from ptodsl import pto

    @pto.jit(kernel_kind="vector", target="a5", mode="explicit")
    def only_loads(x: pto.ptr(pto.f32, "gm")):
        pto.mte_gm_ub(x, pto.castptr(pto.i64(0), pto.ptr(pto.f32, "ub")), 0, 32, nburst=(1, 32, 32))

    x = rows()
    only_loads.compile()[1, None](x.data_ptr())
"""

SCRIPTS = {
    "sound": """
        torch.npu.set_device("npu:3")
        x, y = rows(16), empty(16)
        assert (x.device, y[2:].T.device, (x + 1).device) == (torch.device("npu:3"),) * 3
        assert type(x) is torch.Tensor and x.is_npu and x[1].data_ptr() - x.data_ptr() == 256
        stream, done = torch.npu.Stream(), torch.npu.Event()
        with torch.npu.stream(stream):
            assert torch.npu.current_stream() is stream
            launch(x[8:].data_ptr(), y.data_ptr())
            launch(x.data_ptr(), y.data_ptr() + 8 * 256, kernel=add(target="a3", backend="emitc"))
            done.record()
        assert torch.npu.current_stream() is torch.npu.default_stream()
        done.synchronize()
        torch.testing.assert_close(y.cpu(), x.cpu().roll(8, 0) + 1)
        device = os.environ["TILE_FWK_DEVICE_ID"]
        print(sys.argv[1:], os.getcwd(), torch.npu.get_device_name(), device)
        os.environ["LEFT_BY_SCRIPT"] = "1"
    """,
    "then_nothing_is_left": """
        assert "LEFT_BY_SCRIPT" not in os.environ and torch.npu.current_device() == 0
    """,
    "stores_nothing": STORES_NOTHING,
    "one_kernel_stores_nothing": STORES_NOTHING + "    launch(rows(), empty())",
    "burst": SHORT_BURST
    + """
    for count in (18, 19, 24):
        print("changed lanes:", (burst(count) != 0).sum().item())  # read
    print("PASS")
    """,
    "burst_never_fetched": SHORT_BURST + "    burst(18)",
    "burst_sliced": SHORT_BURST + "    assert burst(18)[:18].cpu().all()",
    "overrun_caught": """
        x, y = rows(16), empty(12)
        try:
            launch(x, y, 12)
        except BaseException:
            pass
        y.cpu()
        print("PASS")
        os._exit(0)
    """,
    "unwritten": """
        x = rows()
        y = torch.empty(10, 64, device="npu")  # allocation
        launch(x, y)
        y.cpu()  # read
    """,
    "undefined_input": """
        x = torch.empty(8, 64, device="npu")  # allocation
        x[:7] = 1
        y, z = empty(), empty()
        launch(x, y)
        launch(y, z)
        assert z[:7].cpu().eq(3).all()
        z.cpu()
    """,
    "definedness": """
        from harness.check.scripts.findings import ScriptFindings
        launch(rows(), empty())
        seen = []
        ScriptFindings.read_back = lambda self, origins: seen.append(origins)

        def undefined(tensor):
            tensor.cpu()
            return 0 if seen[-1] is None else int((seen[-1] != 0).sum())

        def half():
            t = torch.empty(4, 6, device="npu")
            t[:2] = 1
            return t

        lower = (torch.arange(4) >= 2).npu()[:, None]
        for count, tensor in [
            (24, half().new_empty(4, 6)), (12, half()), (12, half().T.contiguous()),
            (12, half().half() * 0), (12, half() == 5), (24, torch.cat([half(), half()])),
            (2, half().sum(1)), (6, half().sum(0)), (6, half() @ torch.ones(6, 3).npu()),
            (6, half()[[0, 3]]), (48, half().view(torch.int8)), (12, half().add_(1)),
            (0, half().zero_()), (0, half().normal_()), (0, half().copy_(torch.ones(6))),
            (0, half().masked_fill_(lower, 0)), (0, torch.where(lower, 0, half())),
            (0, torch.zeros_like(half())), (0, torch.ones(4, 6, out=half())), (0, half()[:2] * 2),
        ]:
            assert undefined(tensor) == count, (count, undefined(tensor))
        torch.equal(half(), torch.zeros(4, 6).npu())
        assert seen[-1].all()
    """,
    "torch_ops": """
        import copy, io
        from torch.nn import functional as F
        launch(rows(), empty())

        library = torch.library.Library("mine", "DEF")
        library.define("step(Tensor x, Tensor(a!) y) -> ()")
        library.impl("step", launch, "NPU")
        torch.ops.mine.step(rows(), stepped := empty())
        assert torch.equal(stepped, rows() + 1)

        def gradient(x):
            (x.requires_grad_() * x).sum().backward()
            return x.grad

        def assigned(x):
            x[1], x[:, 2] = 3, x[:, 0]
            x[x > 1] = 0
            return x

        def saved(x):
            torch.save(x, file := io.BytesIO())
            return torch.load(io.BytesIO(file.getvalue()))

        for op in [
            gradient, assigned, saved, copy.deepcopy, torch.nonzero, torch.sort, torch.unique,
            lambda x: x @ x.T, lambda x: x.bfloat16() / 3, lambda x: x[x > 0], lambda x: x[:0] + 1,
            lambda x: x.int() & 3, lambda x: x % 0.3, lambda x: F.layer_norm(x, (8,)),
            lambda x: F.conv2d(x[None], x[None, None, :2, :2]), lambda x: x.resize_(40)[:32],
            lambda x: torch.arange(5, device=x.device), lambda x: x.to(torch.float8_e4m3fn).float(),
            lambda x: x.to("cpu", non_blocking=True).pin_memory().to(x.device),
        ]:
            x = torch.randn(4, 8)
            found = op(x.npu())
            torch.testing.assert_close(found, op(x), check_device=False)
            assert found[0].is_npu if isinstance(found, tuple) else found.is_npu
    """,
    "graph": """
        x, y, graph = rows(), empty(), torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            launch(x.mul_(2) - 1, y)
            z = y.max(1).values
        assert torch.equal(x, rows())
        graph.replay()
        graph.replay()
        assert torch.equal(z, rows()[:, -1] * 4)
    """,
    "pypto_kernel": """
        import pypto

        @pypto.frontend.jit(runtime_options={"run_mode": pypto.RunMode.NPU})
        def doubled(
            x: pypto.Tensor((8, 64), pypto.DT_FP32), y: pypto.Tensor((8, 64), pypto.DT_FP32)
        ):
            pypto.set_vec_tile_shapes(8, 64)
            y[:] = x + x

        x, y = rows(), empty(16)
        doubled(x, y[8:])
        assert torch.equal(y[8:], 2 * x)
        print("computed")
        doubled(x.cpu(), x.cpu())  # on the host
    """,
    "host_pointer": "x, y = torch.ones(8, 64), empty(); launch(x.data_ptr(), y.data_ptr())",
    "freed": """
        x, y = rows() + 1, empty()
        address = x.data_ptr()
        del x  # freed
        other = rows()
        launch(address, y.data_ptr())
    """,
    "raises": "launch(rows(), empty()); assert 1 == 2, 'wrong answer'  # raises",
    "raises_in_a_thread": """
        import threading
        launch(rows(), empty())
        threading.Thread(target=lambda: 1 / 0).start()
    """,
    "loop_of_vector_ops": """
        from ptodsl import pto

        @pto.jit(kernel_kind="vector", target="a5", mode="explicit")
        def row_sum(count: pto.i32):
            tile = pto.alloc_tile(shape=[8, 64], dtype=pto.f32, addr=0, valid_shape=[count + 1, 64])
            tile.fill(1.0)
            for _ in range(0, count, 64):
                total, lanes = pto.vbr(0.0), pto.pset_b32("PAT_ALL")
                for row in range(0, count, 1):
                    pto.vsts(total, tile[row, 0:], lanes)

        row_sum.compile()[1, None](7)
        row_sum.compile()[1, None](8)
    """,
    "exits": "launch(rows(), empty()); sys.exit(3)",
    "broken": "def (",
    "vendor_op": """
        launch(rows(), empty())
        assert not hasattr(torch.npu, "no_such_thing")
        try:
            torch_npu.npu_rms_norm(rows(), rows())
        except RuntimeError:
            pass
    """,
    "vendor_module": "import torch_npu.profiler",
    "child_process": """
        import multiprocessing
        launch(rows(), empty())
        child = multiprocessing.get_context("fork").Process(target=rows)
        child.start()
        child.join()
    """,
    "address_as_integer": """
        from ptodsl import pto

        @pto.jit(kernel_kind="vector", target="a5", mode="explicit")
        def indirect(address: pto.i64):
            ub = pto.castptr(pto.i64(0), pto.ptr(pto.f32, "ub"))
            gm = pto.castptr(address, pto.ptr(pto.f32, "gm"))
            pto.mte_gm_ub(gm, ub, 0, 32, nburst=(1, 32, 32))

        x = rows()
        indirect.compile()[1, None](x.data_ptr())
    """,
}


def write(project, name, body):
    return project.write(f"{name}.py", PRELUDE + LAUNCH + textwrap.dedent(body))


def check(project, *args):
    return project.command("check", "--device=sim:1", f"--report={project.report}", *args)


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("scripts") / "project")
    for name, body in SCRIPTS.items():
        write(project, name, body)
    return project


@pytest.fixture(scope="module")
def checked(scripts):
    return check(scripts, *(f"{name}.py" for name in SCRIPTS), "--", "--size", "a b")


@pytest.fixture
def line(scripts):
    """The place of the line that ends with a comment."""

    def place(name, comment):
        lines = (scripts.root / name).read_text().splitlines()
        return f"{name}:{1 + [each.endswith(f'# {comment}') for each in lines].index(True)}"

    return place


def test_each_script_gets_its_verdict(checked):
    found = {
        name.removesuffix(".py"): (case["status"], *dict.fromkeys(checked.kinds(name)))
        for name, case in checked.cases.items()
    }
    assert found == {
        "sound": ("clean",),
        "then_nothing_is_left": ("not-run", "not-run"),
        "stores_nothing": ("not-run", "not-run"),
        "one_kernel_stores_nothing": ("clean",),
        "burst": ("failed", "uninitialised-read"),
        "burst_never_fetched": ("failed", "uninitialised-read"),
        "burst_sliced": ("clean",),
        "overrun_caught": ("failed", "out-of-bounds"),
        "unwritten": ("failed", "unwritten-output"),
        "undefined_input": ("failed", "uninitialised-read"),
        "definedness": ("clean",),
        "torch_ops": ("clean",),
        "graph": ("clean",),
        "pypto_kernel": ("failed", "out-of-bounds"),
        "host_pointer": ("failed", "out-of-bounds"),
        "freed": ("failed", "out-of-bounds"),
        "raises": ("failed", "script-failed"),
        "raises_in_a_thread": ("failed", "script-failed"),
        "loop_of_vector_ops": ("failed", "out-of-bounds"),
        "exits": ("failed", "script-failed"),
        "broken": ("failed", "script-failed"),
        "vendor_op": ("unsupported", "unsupported"),
        "vendor_module": ("unsupported", "unsupported"),
        "child_process": ("unsupported", "unsupported"),
        "address_as_integer": ("unsupported", "unsupported"),
    }, checked.text
    assert checked.code == 1


def test_a_script_runs_as_python_would_and_never_looks_like_hardware(checked, scripts):
    assert f"['--size', 'a b'] {scripts.root} Ascend950 (simulated) 0" in checked.text
    assert checked.run["simulated"]
    assert "was told a5" in checked.cases["sound.py"]["assumed"][0]
    assert checked.cases["sound.py"]["params"] == {"arch": "a3+a5"}


def test_a_kernel_that_stores_nothing_is_named(checked):
    assert "no launch of only_loads stored" in checked.message("stores_nothing.py")
    assert "only_loads" in checked.cases["one_kernel_stores_nothing.py"]["reason"]
    assert not checked.cases["sound.py"]["reason"]


def test_a_short_burst_changes_24_lanes_and_the_extra_ones_are_explained(checked, line):
    case = checked.cases["burst.py"]
    assert re.findall(r"changed lanes: (\d+)", case["output"]) == ["24"] * 3
    first, second = case["findings"]
    assert "y[18] to y[23]" in first["message"] and "y[19] to y[23]" in second["message"]
    assert second["message"].startswith("launch 2 of 3, short_burst")
    assert "the rounded tail of a burst" in first["message"]
    assert first["message"].endswith(f"reads it back at {line('burst.py', 'read')}")
    places = [line("burst.py", comment) for comment in ("store", "load", "burst")]
    assert first["source"] == " and ".join(places)


def test_findings_name_the_lines_of_the_script_and_the_kernel(checked, line):
    def only(name):
        [finding] = checked.cases[name]["findings"]
        return finding

    overrun = only("overrun_caught.py")
    assert overrun["source"].startswith("kernels/rows.py:")
    assert overrun["source"].endswith(line("overrun_caught.py", "launch"))
    unwritten = only("unwritten.py")
    assert "128 of 640 elements (first [8, 0])" in unwritten["message"]
    assert unwritten["source"] == line("unwritten.py", "read")
    assert line("unwritten.py", "allocation") in unwritten["hint"]
    assert line("undefined_input.py", "allocation") in only("undefined_input.py")["detail"]
    assert f"freed at {line('freed.py', 'freed')}" in only("freed.py")["message"]
    assert "not in the memory of an NPU" in only("host_pointer.py")["message"]
    assert only("pypto_kernel.py")["source"] == line("pypto_kernel.py", "on the host")
    assert "computed" in checked.cases["pypto_kernel.py"]["output"]
    assert only("loop_of_vector_ops.py")["message"].startswith("launch 2 of 2")
    assert only("raises.py")["source"] == line("raises.py", "raises")
    assert "torch_npu.npu_rms_norm" in only("vendor_op.py")["message"]


@pytest.fixture(scope="module")
def with_options(tmp_path_factory):
    """With a compiler that multiplies where it should add."""
    project = Project(tmp_path_factory.mktemp("options") / "project")
    toolchain = project.root.with_name("toolchain")
    for template in (copy_templates(toolchain) / "a5").rglob("tadds.py"):
        template.write_text(template.read_text().replace("vadds", "vmuls"))
    bodies = {
        "endless": "x = rows(); print('begun')\nwhile True: launch(x, x); time.sleep(0.1)",
        "other": "launch(rows(), empty(), kernel=add(target='a3', backend='emitc'))",
        "tests": "launch(rows(), empty(), 0)\ndef test_one(): pass\ndef test_two(): assert 0",
        "miscompiled": "launch(rows(), empty())",
    }
    paths = [write(project, name, body) for name, body in bodies.items()]
    return check(project, *paths, "--timeout=10", "--arch=a5", f"--toolchain={toolchain}")


def test_a_script_that_launches_for_ever_hangs_and_costs_one_case(with_options):
    assert with_options.statuses == {
        "endless.py": "hang",
        "other.py": "unsupported",
        "tests.py": "failed",
        "miscompiled.py": "failed",
    }
    assert "begun" in with_options.cases["endless.py"]["output"]


def test_a_file_of_tests_runs_under_pytest(with_options):
    assert "1 failed, 1 passed" in with_options.cases["tests.py"]["output"]
    assert with_options.kinds("tests.py") == ["script-failed"]


def test_the_tile_level_finds_a_compiler_fault_that_the_script_misses(with_options):
    case = with_options.cases["miscompiled.py"]
    assert with_options.kinds("miscompiled.py") == ["mismatch"]
    assert (case["blame"], case["tile_op"]) == ("compiler", "pto.tadds")
    assert "miscompiled.py:" in case["findings"][0]["source"]


def test_run_has_no_simulated_npu(project):
    project.cases("""
        @case
        def plain():
            def kernel(x, y):
                import torch
                assert not hasattr(torch, "npu") and "harness.check.scripts" not in sys.modules
                y.copy_(x)
            x = np.ones(4, "float32")
            return Launch(kernel, x, Out("y", 4, "float32"), reference=lambda: x)
    """)
    assert project.run("--live").statuses == {"plain": "passed"}
