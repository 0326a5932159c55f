"""`mutate --passes`, on small kernels whose every mutant has a known fate."""

import json

import pytest
from projects import REPOSITORY, Project

from harness.catalog.listing import select
from harness.execute.task import Workspace
from harness.fleet.pool import Pool
from harness.mutate.pass_rules import Fault, Rule, sample
from harness.mutate.passes.judging import all_sites, judge, survey
from harness.session.collector import listed
from harness.session.options import Options
from harness.session.tasks import task_for

CASES = """
    from ptodsl import pto

    def launch(arch, trips):
        backend = "vpto" if arch == "a5" else "emitc"

        @pto.jit(target=arch, backend=backend, kernel_kind="vector")
        def kernel(x: pto.ptr(pto.f32, "gm"), y: pto.ptr(pto.f32, "gm"), n: pto.i32):
            xs = pto.make_tensor_view(x, shape=[16, 64], strides=[64, 1])
            ys = pto.make_tensor_view(y, shape=[8, 64], strides=[64, 1])
            a = pto.alloc_tile(shape=[8, 64], dtype=pto.f32)
            b = pto.alloc_tile(shape=[8, 64], dtype=pto.f32)
            pto.tile.load(pto.partition_view(xs, offsets=[0, 0], sizes=[8, 64]), a)
            for _ in range(n):
                pto.tile.adds(a, 1.0, a)
                pto.tile.store(a, pto.partition_view(ys, offsets=[0, 0], sizes=[8, 64]))
            for _ in range(2):
                pto.tile.load(pto.partition_view(xs, offsets=[8, 0], sizes=[8, 64]), b)
                pto.tile.add(a, b, a)
                pto.tile.add(a, b, a)
            pto.tile.store(a, pto.partition_view(ys, offsets=[0, 0], sizes=[8, 64]))

        x = np.arange(1024, dtype="float32").reshape(16, 64)
        y = Out("y", (8, 64), "float32")
        return Launch(kernel, x, y, trips, reference=lambda: x[:8] + trips + 4 * x[8:])

    @case
    def one_trip(arch):
        return launch(arch, 1)

    @case
    def no_trip(arch):
        return launch(arch, 0)

    @case
    def a_function():
        skip("it has no program")
"""
UNPAIRED, UNORDERED = "do not pair up", "not ordered"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    made = Project(tmp_path_factory.mktemp("passes") / "project")
    made.cases(CASES)
    return made


@pytest.fixture(scope="module", params=["a3", "a5"])
def surveyed(project, request):
    options, arch = Options(live=True), request.param
    cases = listed(select([str(project.root)]), "", "", options)
    tasks = [task_for(case, Workspace(project.root, None), options) for case in cases]
    with Pool(1) as pool:
        baseline = survey(pool, tasks, arch)

        def judged(fault, variant="", occurrence="every", **conditions):
            rule = Rule(fault, variant, tuple(conditions.items()), occurrence)
            return pool.lend(lambda runner: judge(runner, rule, baseline, arch)).result()

        yield arch, baseline, judged


@pytest.mark.parametrize(
    ("fault", "variant", "conditions", "kind", "departure"),
    [
        (Fault.DROPPED_FLAG, "", {"pipes": "V>MTE3"}, "race", UNORDERED),
        (Fault.DROPPED_FLAG, "", {"pipes": "V>MTE2"}, "race", UNORDERED),  # carried by the loop
        (Fault.WAIT_MOVED_IN, "to its start", {"pipes": "MTE2>V"}, "leftover-state", UNPAIRED),
        (Fault.WAIT_MOVED_OUT, "to behind it", {"pipes": "MTE2>V"}, "deadlock", UNPAIRED),
        (Fault.WAIT_MOVED_OUT, "to before it, with its set", {}, "race", UNORDERED),
        (Fault.OVERLAID_TILE, "wholly", {}, None, ""),
        (Fault.OVERLAID_TILE, "by one block", {}, None, ""),
    ],
)
def test_a_fault_is_caught_and_blamed(surveyed, fault, variant, conditions, kind, departure):
    verdict = surveyed[2](fault, variant, **conditions)
    assert (verdict.outcome, verdict.blame) == ("caught", "compiler")
    assert kind in (None, verdict.finding.kind)
    assert verdict.departure
    assert departure in verdict.departure
    if fault is Fault.WAIT_MOVED_IN:  # with one trip, the program is right
        assert verdict.case.endswith("no_trip")


def test_a_moved_slot_is_not_blamed_on_the_kernel():
    options = Options(live=True)
    cases = listed(select([str(REPOSITORY / "cases/programs.py")]), "", "", options)
    case = next(each for each in cases if each.id.endswith("multi_slot_buffers[seed:14]"))
    rule = Rule(Fault.OVERLAID_TILE, "by one block", (("memory", "ub"),), "every")
    with Pool(1) as pool:
        baseline = survey(pool, [task_for(case, Workspace(REPOSITORY, None), options)], "a3")
        verdict = pool.lend(lambda runner: judge(runner, rule, baseline, "a3")).result()
    assert (verdict.outcome, verdict.finding.kind) == ("caught", "mismatch")
    assert not verdict.blame


def test_only_a3_needs_its_vector_barriers(surveyed):
    arch, _, judged = surveyed
    verdict = judged(Fault.DROPPED_BARRIER, pipe="V")
    expected = {"a3": ("caught", True), "a5": ("not-reached", False)}[arch]
    assert (verdict.outcome, bool(verdict.runs)) == expected


def test_a_harmless_edit_survives_with_the_same_meaning(surveyed):
    verdict = surveyed[2](Fault.REUSED_EVENT, pipes="MTE2>V")
    assert (verdict.outcome, verdict.runs, verdict.departure) == ("survived", 2, "")
    added = [line for line in verdict.example.splitlines() if line.startswith("+ ")]
    assert len(added) == 2
    assert all("<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>" in line for line in added)


def test_a_rule_that_fits_no_site_runs_no_case(surveyed):
    verdict = surveyed[2](Fault.DROPPED_FLAG, depth="2")
    assert (verdict.outcome, verdict.runs) == ("not-reached", 0)


def test_a_sample_is_seeded_and_takes_the_faults_in_turn(surveyed):
    sites = list(all_sites(surveyed[1]))
    chosen = sample(sites, 12, seed=5)
    assert chosen == sample(sites[::-1], 30, seed=5)[:12] != sample(sites, 12, seed=6)
    assert [rule.fault for rule in chosen] == [*Fault, *Fault]


def test_the_command_for_a3_leaves_no_mutant_behind(project, tmp_path):
    project.env["PTO_HARNESS_CACHE"] = str(tmp_path / "cache")
    outcome = project.command("mutate", "--arch=a3", "--live", "--count=18", f"--report={tmp_path}")
    assert outcome.code == 0, outcome.text
    record = json.loads((tmp_path / "mutants.json").read_text())
    assert record["left_out"] == {"cases/a.py::a_function": "skipped"}
    assert sum(record["counts"].values()) == len(record["mutants"]) == 18
    caught = record["counts"]["caught"]
    assert 0 < caught == record["meaning_changed"] == record["blamed_on_compiler"]
    assert f"Caught: {caught} of {caught} (100.0%) that change a program's meaning" in outcome.text
    files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert sum(b"pto.wait_flag" in path.read_bytes() for path in files) == 1  # from ptoas
    assert project.run("--arch=a3", "--live").code == 0

    refused = project.command("mutate", "--arch=a3", "--templates=tadd.py")
    assert (refused.code, "--templates" in refused.text) == (2, True)
