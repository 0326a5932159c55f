"""The real command on real repositories."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from bisect_runs import ADDING, amounts, bisect, culprits, finish, start
from histories import Repo, files_in, git
from npu.box import Box
from planted import FAULTS, copy_templates, plant
from projects import KERNELS, REPOSITORY, wait_until


def leftovers():
    """Checkouts that are not finished builds."""
    cache = Path(os.environ["PTO_HARNESS_CACHE"], "bisect")
    return [
        path for path in cache.glob("checkouts/*") if not (cache / "built" / path.name).exists()
    ]


def test_a_live_reference_that_follows_the_history_is_bisected_too(project, repo):
    project.cases(
        "from kernels import amounts\n@case\ndef a(): return adding(expect=amounts.FIRST)"
    )
    repo.pad(3)
    culprit = repo.commit(amounts(first=2.0))
    repo.pad(3)
    repo.save()
    outcome, answer = bisect(project, "--live", f"--good={repo[0]}")
    assert culprits(answer) == {"a": repo[culprit]}, outcome.text


def test_the_nd2nz_fault_is_found_down_to_its_operand(project, tmp_path):
    compiler, templates = Repo(tmp_path / "the compiler"), copy_templates(tmp_path / "templates")
    compiler.commit(files_in(templates, "lib/TileOps/"))
    compiler.pad(12)
    plant("nd2nz", templates.parent)
    changed = f"a5/{FAULTS['nd2nz'][0]}"
    fault = {f"lib/TileOps/{changed}": (templates / changed).read_bytes()}
    culprit = compiler.commit(fault, "Tidy [red]@strides <b> \x1b[2J")
    compiler.pad(10)
    compiler.save()
    for part in ("cases", "kernels"):
        shutil.copytree(REPOSITORY / part, project.root / part, dirs_exist_ok=True)
    words = ["cases/layouts.py::nd2nz_wide_tensor", "--live", f"--repo={compiler.folder}"]

    outcome, _ = bisect(project, *words, f"--good={compiler[0]}")
    assert outcome.code == 2
    assert "--toolchain can be lib" in outcome.text

    words += [f"--good={compiler[0]}", "--toolchain=lib"]
    outcome, answer = bisect(project, *words, device="sim:3")
    assert outcome.code == 0, outcome.text
    [found] = answer["culprits"]
    assert (found["commit"], len(found["cases"])) == (compiler[culprit], 2)
    assert found["files"] == [f"M lib/TileOps/{changed}"]
    assert answer["rounds"] <= 3
    assert answer["launches"] == 4  # two cases, and only two programs of each
    page = (project.report / "bisect.md").read_text()
    for text in (outcome.text, page):
        assert "pto.copy_gm_to_cbuf_multi_nd2nz: loop1_src_stride=16384 → 128" in text
        assert "mismatch" in text and "Simulated" in text
        assert "[red]@strides" in text and "\x1b" not in text
    assert "@strides" not in re.sub("`[^`]*`", "", page)

    _, again = bisect(project, *words)
    assert (again["culprits"], again["launches"], again["rounds"]) == ([found], 0, 1)
    assert not leftovers() and not project.processes()


def test_each_case_gets_its_culprit_and_the_working_tree_is_left_alone(project, tmp_path):
    """The project is a subfolder, its history has a merge, and its committed cases are wrong."""
    repo = Repo(tmp_path)

    def commit(files, **options):
        return repo.commit({f"project/{name}": text for name, text in files.items()}, **options)

    commit({"kernels/rows.py": KERNELS, "cases/a.py": "raise SystemExit", **amounts()})
    first = commit(amounts(first=2.0))
    commit({"kernels/rows.py": "def broken(:"})
    trunk = commit({"kernels/rows.py": KERNELS})
    second = commit(amounts(second=3.0), parents=[0])
    side = repo.commit()
    merge = commit(amounts(2.0, 3.0), parents=[trunk, side])
    repo.commit()
    repo.save()
    project.write("cases/_helper.py", "ROWS = 16")
    project.cases(
        ADDING
        + """
from cases._helper import ROWS

@case
def second():
    return adding(ROWS, add(amounts.SECOND))

@case
def always():
    return adding(expect=5)

@case
def never():
    return adding()
"""
    )
    assert project.command("goldens", "update").code == 0
    project.write("kernels/rows.py", KERNELS + "# staged\n")
    git(tmp_path, "add", "project/kernels/rows.py")
    hook = tmp_path / ".git/hooks/post-checkout"
    hook.write_text(f"#!/bin/sh\ntouch {project.root}/hooked\n")
    hook.chmod(0o755)
    project.env["GIT_INDEX_FILE"] = str(tmp_path / ".git/index")  # as in a hook
    before = files_in(project.root), files_in(tmp_path / ".git")

    outcome, answer = bisect(project, f"--good={repo[0]}")
    assert outcome.code == 0, outcome.text
    assert culprits(answer) == {"first": repo[first], "second": repo[second]}
    assert [(a["reason"], a["cases"]) for a in answer["set_aside"]] == [
        ("good-is-bad", ["cases/a.py::always"])
    ]
    _, answer = bisect(project, f"--good={repo[0]}", "--first-parent", "-k", "second")
    assert culprits(answer) == {"second": repo[merge]}
    assert (files_in(project.root), files_in(tmp_path / ".git")) == before
    assert not leftovers()


def test_a_build_sees_the_tags_and_leaves_the_config_alone(project, repo):
    culprit = repo.commit(amounts(first=2.0))
    repo.save()
    git(project.root, "tag", "v1", repo[0])
    before = files_in(project.root / ".git")
    build = "--build=git describe --tags && git config submodule.isa.active true"
    outcome, answer = bisect(project, "--good=v1", "--live", build)
    assert culprits(answer) == {"first": repo[culprit]}, outcome.text
    assert files_in(project.root / ".git") == before


def test_a_pto_file_under_cases_follows_the_history(project, repo):
    trace = "from kernels.rows import add; print(add().compile().mlir_text())"
    text = project.finish(project.spawn([sys.executable, "-c", trace])).text
    project.cases("@case\ndef first():\n    return adding(kernel=PtoFile('add.pto'))")
    good = repo.commit({"cases/add.pto": text})
    culprit = repo.commit({"cases/add.pto": text.replace("1.000000e+00", "4.000000e+00")})
    repo.commit()
    repo.save()
    outcome, answer = bisect(project, f"--good={repo[good]}", "--live")
    assert culprits(answer) == {"first": repo[culprit]}, outcome.text
    assert "1.0 → 4.0" in answer["culprits"][0]["changes"][0]


def test_skips_leave_the_exact_range(project, repo, tmp_path):
    repo.commit()
    hidden = [
        repo.commit({"build.sh": "echo no cmake; exit 3"}),
        repo.commit({"build.sh": "setsid sleep 600 & sleep 600", **amounts(first=2.0)}),
        repo.commit({"build.sh": None, "kernels/rows.py": "def broken(:"}),
        repo.commit({"kernels/rows.py": KERNELS}),
    ]
    repo.commit()
    repo.save()
    build = ["--live", "--build=test ! -e build.sh || . ./build.sh", "--build-timeout=5"]
    outcome, answer = bisect(project, f"--good={repo[0]}", *build)
    assert (outcome.code, answer["culprits"]) == (1, []), outcome.text
    [found] = answer["ranges"]
    assert [each["commit"] for each in found["commits"]] == [repo[each] for each in hidden]
    causes = ["exit code 3", "did not end within 5 s", "SyntaxError", ""]
    assert all(cause in c["skipped"] for cause, c in zip(causes, found["commits"], strict=True))
    assert not project.processes()

    outcome, _ = bisect(project, f"--good={repo[0]}", f"--bad={repo[hidden[0]]}", *build)
    assert outcome.code == 125
    assert "cannot be judged" in outcome.text and "no cmake" in outcome.text


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_bisect_that_is_cut_short_resumes(project, repo, tmp_path, ending):
    repo.pad(2)
    culprit = repo.commit(amounts(first=2.0))
    repo.commit()
    repo.save()
    log, gate = tmp_path / "builds", tmp_path / "gate"
    build = f"git rev-parse HEAD >> {log}; test $(wc -l < {log}) != 4 || (touch {gate}; sleep 600)"
    words = [f"--good={repo[0]}", "--live", f"--build={build}"]
    process = start(project, *words)
    wait_until(gate.exists)
    process.send_signal(ending)
    outcome, answer = finish(project, process)
    if ending == signal.SIGINT:
        assert (outcome.code, len(answer["ranges"][0]["commits"])) == (130, 2), outcome.text
        assert not leftovers()
    wait_until(lambda: not project.processes())

    outcome, answer = bisect(project, *words)
    assert culprits(answer) == {"first": repo[culprit]}, outcome.text
    assert log.read_text().split()[2:] == [repo[2], repo[culprit], repo[culprit]]
    assert answer["launches"] == 0
    assert not leftovers()


def test_hangs_flakes_and_import_errors_bisect_like_any_failure(project, repo, tmp_path):
    pytest.importorskip("torch")
    source = """
import os, time
def hangs(x, y, rows):
    time.sleep({sleep})
    y.copy_(x + 1)
def flakes(x, y, rows):
    with open({count!r}, "a") as file:
        file.write(".")
    y.copy_(x + 1 + ({flaky} and os.path.getsize({count!r}) % 3 == 0))
"""

    def calls(sleep=0, flaky=False):
        text = source.format(sleep=sleep, flaky=flaky, count=str(tmp_path / "count"))
        return {"kernels/calls.py": text}

    project.cases("""
from kernels import calls

@case(timeout=2)
def hangs():
    return adding(kernel=calls.hangs)

@case
def flakes():
    return adding(kernel=calls.flakes)
""")
    project.cases("import kernels.amounts", name="b")
    good = repo.commit(calls())
    flaky = repo.commit(calls(flaky=True))
    unimportable = repo.commit({"kernels/amounts.py": "import nowhere"})
    hanging = repo.commit(calls(600, flaky=True))
    repo.save()
    outcome, answer = bisect(project, f"--good={repo[good]}", "--live", "--repeat=3")
    expected = {"flakes": flaky, "cases/b.py": unimportable, "hangs": hanging}
    assert culprits(answer) == {name: repo[at] for name, at in expected.items()}, outcome.text
    odds = answer["culprits"][0]["odds"]
    assert odds["runs"] > 2 * odds["failed"] and odds["passes"] > 15
    assert 0.99 < answer["culprits"][0]["confidence"] < 1
    assert "confidence 99." in outcome.text


def test_a_bad_card_is_never_a_bad_commit(project, repo, tmp_path):
    """This one passes its canary, and gets the case wrong at every commit."""
    pytest.importorskip("torch")
    project.env |= Box(tmp_path / "box", [0, 1]).env
    source = """
def kernel(x, y, rows):
    from torch_npu import card
    y.copy_(x + {} + (card.context.card == 1))
"""
    project.cases("""
from kernels import calls

@case
def first():
    return adding(kernel=calls.kernel)
""")
    good = repo.commit({"kernels/calls.py": source.format(1)})
    repo.commit()
    culprit = repo.commit({"kernels/calls.py": source.format(2)})
    repo.save()
    outcome, answer = bisect(project, f"--good={repo[good]}", "--live", device="0-1")
    assert culprits(answer) == {"first": repo[culprit]}, outcome.text
    assert not answer["simulated"] and "On hardware" in outcome.text


def test_wrong_ends_are_named(project, repo):
    sound, broken = repo.commit(), repo.commit(amounts(first=2.0))
    repo.commit()
    repo.save()
    outcome, _ = bisect(project, f"--good={repo[0]}", f"--bad={repo[sound]}", "--live")
    assert outcome.code == 1 and "--bad is good" in outcome.text
    outcome, _ = bisect(project, f"--good={repo[broken]}", "--live")
    assert outcome.code == 1 and "--good is bad" in outcome.text
    outcome, _ = bisect(project, f"--good={repo[0]}")
    assert outcome.code == 125 and "no golden" in outcome.text


def test_wrong_usage_gets_a_message(project, repo, tmp_path):
    repo.pad(4)
    repo.save()
    shallow = tmp_path / "shallow"
    git(tmp_path, "clone", "--depth=2", f"file://{project.root}", shallow)
    for words, message in [
        (["--good=v9"], "--good 'v9' is no commit"),
        (["--good=--all"], "--good '--all' is no commit"),
        (["--good=HEAD"], "the same commit"),
        (["--good=HEAD", "--bad=HEAD~2"], "swapped"),
        (["--good=HEAD~4", f"--repo={shallow}"], "git fetch --unshallow"),
        (["--good=HEAD~4", f"--repo={tmp_path / 'nowhere'}"], "cannot bisect"),
        (["--good=HEAD~1", f"--repo={shallow}", "--toolchain=/usr"], "is outside"),
    ]:
        outcome, _ = bisect(project, *words)
        assert outcome.code == 2 and message in outcome.text, outcome.text


def test_git_bisect_run_takes_the_exit_codes(project, repo):
    repo.commit()
    culprit = repo.commit(amounts(first=2.0))
    repo.commit()
    repo.save()
    git(project.root, "bisect", "start", "HEAD", repo[0])
    run = [sys.executable, "-P", "-m", "harness", "run", "--live", "--device=sim:1"]
    outcome = project.finish(project.spawn(["git", "bisect", "run", *run]))
    assert f"{repo[culprit]} is the first bad commit" in outcome.text


def test_a_submodule_bump_is_found(project, tmp_path):
    library = Repo(tmp_path / "library")
    sound, broken = (library.commit({"amounts.py": f"FIRST = {n}\n"}) for n in (1.0, 2.0))
    library.save()
    project.cases(ADDING.replace("from kernels", "from library"))
    root, who = project.root, ("-c", "user.name=Test", "-c", "user.email=t@example.invalid")
    git(root, "init", "--initial-branch=main")
    git(root, "-c", "protocol.file.allow=always", "submodule", "add", library.folder, "library")
    commits = []
    for pinned in (sound, sound, broken, broken):
        git(root / "library", "checkout", library[pinned])
        git(root, "add", "-A")
        git(root, *who, "commit", "--allow-empty", "-m", "Change")
        commits.append(git(root, "rev-parse", "HEAD"))
    build = "git -c protocol.file.allow=always submodule update --init"
    for options in ([], ["--build", build]):
        _, answer = bisect(project, "--live", f"--good={commits[0]}", *options)
        assert culprits(answer) == {"first": commits[2]}
    assert git(root / "library", "rev-parse", "HEAD") == library[broken]
    assert not git(root, "status", "--porcelain")


def test_another_entry_of_the_same_file_is_another_program(project, repo):
    project.cases(
        """
        from kernels import choice

        @case
        def first():
            wrong = add(2.0, name="wrong").mlir_text().strip()
            body = wrong[wrong.index("    func.func") : wrong.rindex("  }")]
            both = add().mlir_text().replace("    func.func", body + "    func.func", 1)
            Path("two.pto").write_text(both)
            return adding(kernel=PtoFile("two.pto", entry=choice.ENTRY))
        """
    )
    good = repo.commit({"kernels/choice.py": "ENTRY = 'add'"})
    repo.pad(2)
    culprit = repo.commit({"kernels/choice.py": "ENTRY = 'wrong'"})
    repo.pad(2)
    repo.save()
    _, answer = bisect(project, "--live", f"--good={repo[good]}")
    assert culprits(answer) == {"first": repo[culprit]}
