"""What PyPTO's compiler produces, on the simulator."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from harness.sim import Buffer
from harness.sim.graphs import collect, load_graph, run_graph

pytestmark = pytest.mark.skipif(not find_spec("pypto"), reason="PyPTO is not installed")

KERNELS = Path(__file__).with_name("pypto_kernels.py")
FLOAT_OPS = {
    "exp2": lambda a, b: 2**a,
    "expm1": lambda a, b: np.expm1(a),
    "round": lambda a, b: np.round(a, 1),
    "sign": lambda a, b: np.sign(a),
    "hypot": np.hypot,
    "copysign": np.copysign,
    "power": lambda a, b: abs(a) ** b,
    "fmod": np.fmod,
    "tril": lambda a, b: np.tril(a, 2),
    "signbit": lambda a, b: np.signbit(a),
    "where": np.minimum,
    "and": lambda a, b: (a > 0) & (b < 0),
    "sum of rows": lambda a, b: a - b.sum(1, keepdims=True),
    "max of columns": lambda a, b: a - b.max(0),
    "cumsum of rows": lambda a, b: a.cumsum(1),
    "cumsum of columns": lambda a, b: a.cumsum(0),
    "transpose": lambda a, b: (a + b).T,
    "arange": lambda a, b: a + np.arange(20),
    "argsort": lambda a, b: a.argsort(-1),
}
INTEGER_OPS = {
    "and bits": np.bitwise_and,
    "xor bits": np.bitwise_xor,
    "shift left": np.left_shift,
    "shift right by 3": lambda a, b: a >> 3,
    "gcd": np.gcd,
}


def tensors(*shapes, dtype="float32"):
    return [(shape, dtype) for shape in shapes]


def stacked(ops, dtype):
    shapes = (20, 20), (20, 20), (20 * len(ops), 20)
    return "many_ops", tensors(*shapes, dtype=dtype), [list(ops)]


CALLS = {
    "floats": stacked(FLOAT_OPS, "float32"),
    "integers": stacked(INTEGER_OPS, "int16"),
    "indexed": ("indexed", [*tensors((8, 16)), ((8, 4), "int32"), *tensors((8, 4), (8, 16))], []),
    "softmax": ("softmax_by_columns", tensors((20, 200), (20, 200)), []),
    "transposed": ("transposed_product", tensors((36, 45), (36, 20), (45, 20)), []),
    "products": (
        "two_products",
        [*tensors((20, 40), (40, 40), dtype="float16"), *tensors((20, 40))],
        [],
    ),
    "tail": ("tail", tensors((2, 8, 16), (3, 8, 16)), []),
    "too wide": ("too_wide", tensors((8, 10), (4, 16)), []),
    "between": ("through_a_tensor", [*tensors((16, 16)), ((2,), "int32"), *tensors((16, 16))], []),
    "unordered": ("written_twice", tensors((8, 16), (8, 16)), [False]),
    "submitted": ("written_twice", tensors((8, 16), (8, 16)), [True]),
    "offsets": (
        "computed_offsets",
        [*tensors((16, 2, 16)), ((3,), "int32"), *tensors((4, 32))],
        [],
    ),
    "old style": ("old_style", tensors((8, 64), (8, 64)), []),
}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    path = tmp_path_factory.mktemp("graphs") / "compiled.json"
    command = [sys.executable, KERNELS, path]
    subprocess.run(command, input=json.dumps(CALLS), text=True, check=True, cwd=path.parent)
    return json.loads(path.read_text())


def arrays_for(key):
    rng = np.random.default_rng(0)
    return [rng.uniform(-3, 3, shape).astype(dtype) for shape, dtype in CALLS[key][1]]


def run(text, arrays):
    buffers = [Buffer(f"t{number}", each, "inout") for number, each in enumerate(arrays)]
    return run_graph(load_graph(text), buffers, shapes=[each.shape for each in arrays])


def run_clean(text, arrays):
    outcome = run(text, arrays)
    assert (outcome.findings, outcome.completed) == ((), True)
    return outcome


def line_of(comment):
    [number] = [n for n, line in enumerate(KERNELS.read_text().splitlines(), 1) if comment in line]
    return f"{KERNELS}:{number}"


def edited(text, pattern, replacement):
    changed, count = re.subn(pattern, replacement, text)
    assert count
    return changed


def test_ops_on_floats(compiled):
    a, b, y = arrays = arrays_for("floats")
    run_clean(compiled["floats"], arrays)
    for (name, reference), found in zip(FLOAT_OPS.items(), y.reshape(-1, 20, 20), strict=True):
        np.testing.assert_allclose(found, reference(a, b), rtol=1e-5, atol=1e-5, err_msg=name)


def test_ops_on_integers(compiled):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-999, 999, (20, 20), "int16"), rng.integers(1, 9, (20, 20), "int16")
    y = arrays_for("integers")[2]
    run_clean(compiled["integers"], [a, b, y])
    for (name, reference), found in zip(INTEGER_OPS.items(), y.reshape(-1, 20, 20), strict=True):
        np.testing.assert_array_equal(found, reference(a, b), name)


def test_an_index_is_followed_and_a_wrong_one_is_out_of_bounds(compiled):
    x, index, gathered, scattered = arrays = arrays_for("indexed")
    index[...] = np.random.default_rng(0).integers(0, 16, index.shape)
    run_clean(compiled["indexed"], arrays)
    expected = x + x
    np.put_along_axis(expected, index, 9, 1)
    np.testing.assert_array_equal(gathered, np.take_along_axis(x, index, 1))
    np.testing.assert_array_equal(scattered, expected)
    index[3, 1] = 16
    [finding] = run(compiled["indexed"], arrays).findings
    assert finding.kind == "out-of-bounds"
    assert "the index 16 on axis 1" in finding.message


def test_a_column_that_is_stored_as_a_row_is_no_overflow(compiled):
    x, y = arrays = arrays_for("softmax")
    run_clean(compiled["softmax"], arrays)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


def test_a_transposed_f32_operand_with_a_short_tail(compiled):
    a, b, y = arrays = arrays_for("transposed")
    run_clean(compiled["transposed"], arrays)
    np.testing.assert_allclose(y, a.T @ b, atol=1e-4)


def test_cube_and_vector_tasks_pass_data_through_the_workspace(compiled):
    a, b, y = arrays = arrays_for("products")
    outcome = run_clean(compiled["products"], arrays)
    first = (a.astype("float64") @ b).astype("float16") / 2
    np.testing.assert_allclose(y, first.astype("float64") @ b, atol=0.05)
    assert outcome.cost.ops["pto.tmatmul"] == 4
    assert set(outcome.tiles) == {"t2"}


def test_tasks_of_one_root_race_without_their_edge(compiled):
    # Tasks are listed with the first ones first, and those with no edge keep their order.
    text = edited(compiled["products"], r"#succ\{\[.*?\]\}", "#succ{[]}")
    findings = run(text, arrays_for("products")).findings
    assert any(each.kind == "race" and "workspace" in each.message for each in findings)


@pytest.mark.parametrize(
    ("removed", "kind"),
    [
        (r"(set|wait)_flag\(PIPE_MTE2, PIPE_V, \w+\);", "race"),
        (r"pipe_barrier\(PIPE_V\);", "race"),
        (r"set_flag\(PIPE_V, PIPE_MTE3, \w+\);", "deadlock"),
        (r"wait_flag\(PIPE_V, PIPE_MTE3, \w+\);", "leftover-state"),
    ],
)
def test_the_sync_of_a_leaf_is_checked(compiled, removed, kind):
    findings = run(edited(compiled["tail"], removed, ""), arrays_for("tail")).findings
    assert kind in [each.kind for each in findings]
    assert all(str(KERNELS) in each.source for each in findings)


def test_a_store_past_an_axis_is_out_of_bounds_though_it_stays_in_the_buffer(compiled):
    def arrays(length):
        return [np.ones((2, length, 16), "float32"), np.zeros((3, length, 16), "float32")]

    run_clean(compiled["tail"], arrays(16))
    [finding] = run(compiled["tail"], arrays(11)).findings
    assert (finding.kind, finding.buffer) == ("out-of-bounds", "t1")
    assert "on axis 1 the tile's extent is 8, but the valid extent is 3" in finding.message
    assert finding.source == line_of("# spills")


def test_a_load_of_rows_longer_than_the_tensor_s_names_the_axis(compiled):
    [finding] = run(compiled["too wide"], arrays_for("too wide")).findings
    assert (finding.kind, finding.buffer) == ("out-of-bounds", "t0")
    assert "on axis 1 the tile's extent is 16, but the valid extent is 10" in finding.message


def test_a_loop_waits_for_the_part_of_a_tensor_that_it_reads(compiled):
    x, counts, y = arrays = arrays_for("between")
    counts[:] = 4, 2
    run_clean(compiled["between"], arrays)
    np.testing.assert_array_equal(y, np.concatenate([x[:8] * 2 + 1, x[8:] * 2 - 1]))


@pytest.mark.parametrize(
    ("filled", "words"), [(3, "nothing had written"), (0, "no earlier loop or branch has written")]
)
def test_an_intermediate_tensor_starts_undefined(compiled, filled, words):
    arrays = arrays_for("between")
    arrays[1][:] = filled, 2
    [finding] = run(compiled["between"], arrays).findings
    assert finding.kind == "uninitialised-read"
    assert words in finding.message


def test_two_writes_race_unless_the_second_loop_submits_first(compiled):
    x, y = arrays = arrays_for("unordered")
    [finding] = run(compiled["unordered"], arrays).findings
    assert finding.kind == "race"
    assert finding.source == f"{line_of('# second write')} and {line_of('# first write')}"
    assert "submit_before_loop" in finding.hint
    run_clean(compiled["submitted"], arrays)
    np.testing.assert_array_equal(y, x + 2)


def test_an_offset_that_a_task_computes_and_a_reshape_of_a_tail(compiled):
    x, rows, y = arrays = arrays_for("offsets")
    rows[:] = 4, 10, 0
    run_clean(compiled["offsets"], arrays)
    np.testing.assert_array_equal(y[:, :20], x[5:9, :, :10].reshape(4, 20) * 2 + 1)


def test_a_call_that_is_not_modelled_is_named(compiled):
    outcome = run(compiled["old style"], arrays_for("old style"))
    finding = outcome.findings[0]
    assert (finding.kind, outcome.completed) == ("unsupported", False)
    assert "Trowmaxsinglecombine" in finding.message
    assert finding.source == line_of("# not modelled")


def test_a_compile_that_left_nothing_is_unsupported(tmp_path):
    outcome = run(collect(tmp_path), [])
    assert [each.kind for each in outcome.findings] == ["unsupported"]
    assert not outcome.completed
