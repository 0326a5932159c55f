"""Seeded edits of results.json and of a policy give a verdict or a message, never a traceback."""

import json
import random
import re
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner
from made_results import case, run, tails

from harness.cli import gate, report
from harness.errors import UsageError
from harness.results import DeviceEvent

MANUAL = (Path(__file__).parents[2] / "docs/gate.md").read_text(encoding="utf-8")
POLICY = re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1].replace("runs = 5", "runs = 2")
SOUND = run(
    *tails()[:3],
    case("timed", times=(1.0, 2.0), tolerance="Ulps(1)", golden="a", outputs="b"),
    case("k", "known", findings=tails()[0].findings),
    events=(DeviceEvent(device="npu:0", kind="lost", time=2, message="x"),),
)
ODD = {
    int: [0, -1, 1, 7, 2**63, 10**400],
    float: [0.0, -1.0, -2.0, 5e-324, 1.7e308, -1.7e308],
    str: ["", " ", "::", "[", "\0", "²", "9" * 5000, "passed", "known", "skipped", "not-run"],
    bool: [True, False],
    list: [[], [0], [[]], [[1], []], [2**40] * 3],
    dict: [{}, None],
    type(None): [0],
}
ODD_TOML = ["[]", "{}", "[[]]", "-1", "nan", "1e999", "9" * 5000, '""', '"["', "true", "07:00:00"]
ODD_TOML += ["9999-12-31T23:59:59-23:59", "[" * 5000 + "]" * 5000, "{a=" * 5000 + "1" + "}" * 5000]
ROUNDS = 60


def places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


def invoke(command, *words):
    done = CliRunner().invoke(command.command, list(map(str, words)))
    if done.exception and not isinstance(done.exception, UsageError | SystemExit):
        raise done.exception
    assert "is not a report" not in str(done.exception)
    return isinstance(done.exception, UsageError)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "sound.json").write_bytes(msgspec.json.encode(SOUND))
    (tmp_path / "policy.toml").write_text(POLICY)
    return tmp_path / "sound.json", tmp_path / "policy.toml", tmp_path / "out"


def test_edited_results(tmp_path, files):
    sound, policy, out = files
    edited, refused = tmp_path / "edited.json", 0
    for seed in range(ROUNDS):
        rng, record = random.Random(seed), json.loads(sound.read_bytes())
        for holder, key in rng.sample(list(places(record)), rng.choice([1, 2, 3])):
            holder[key] = rng.choice(ODD.get(type(holder[key]), [0]))
        edited.write_text(json.dumps(record))
        refused += invoke(report, edited, "--report", out)
        invoke(gate, sound, "--baseline", edited, "--policy", policy)
        invoke(gate, edited, "--baseline", sound, "--policy", policy, "--report", out)
    assert 0 < refused < ROUNDS * 0.7


def test_edited_policies(files):
    sound, policy, _ = files
    lines, refused = POLICY.splitlines(), []
    for number, line in enumerate(lines):
        for value in ODD_TOML if line else ():
            key = line.partition("=")[0].strip("[] ")
            policy.write_text(
                "\n".join([*lines[:number], f"{key} = {value}", *lines[number + 1 :]])
            )
            refused.append(invoke(gate, sound, "--baseline", sound, "--policy", policy))
    assert any(refused) and not all(refused)


@pytest.mark.parametrize(
    "edit", [{"cell": [0, 1]}, {"wrong": [[], [1]]}, {"shape": [10**9, 4]}, {"shape": [-3, 4]}]
)
def test_a_map_that_does_not_fit_is_named(files, edit):
    record = json.loads(files[0].read_bytes())
    record["cases"][0]["findings"][0]["map"] |= edit
    files[0].write_text(json.dumps(record))
    error = CliRunner().invoke(report.command, [str(files[0])]).exception
    assert "a `map` of cases/a.py::tail[rows:17-dtype:float16] does not fit" in str(error)
