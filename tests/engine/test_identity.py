"""Nothing that a case really used can change unseen: not for the cache, --changed or --resume."""

import os
import shutil

import pytest
from histories import git
from planted import copy_templates
from projects import wait_until

from harness.paths import files_below

PAUSING = """
import json, library

def amount():
    subprocess.run(["true"], env={**os.environ})
    np.save("../project/debug.npy", [time.time()])
    return json.loads(Path("kernels/amount.json").read_text()) * float(os.environ.get("SCALE", 1))

@case(params={"n": range(3)})
def step(n):
    if n == 1 and not Path("../go").exists():
        Path("../waiting").touch()
        while not Path("../go").exists():
            time.sleep(0.02)
    return adding(kernel=add(amount() if n == 0 else 1.0))
"""


def commit(root, message="Change"):
    if not (root / ".git").exists():
        git(root, "init", "--initial-branch=main")
    git(root, "add", "-A")
    git(root, "-c", "user.name=Test", "-c", "user.email=t@example.invalid", "commit", "-m", message)
    return git(root, "rev-parse", "HEAD")


def paused(project):
    """A run that has passed one case, which read kernels/amount.json, and waits in the second."""
    project.cases(PAUSING)
    project.write("kernels/amount.json", "1")
    project.write(".gitignore", "__pycache__\n*.log\n*.npy\n")
    library = project.write("../site-packages/library.py", "")
    project.env["PYTHONPATH"] = str(library.parent.resolve())
    commit(project.root)
    process = project.start_run("--live")
    wait_until((project.root.parent / "waiting").exists)
    return process


def test_changed_sees_another_entry_of_the_same_file(project):
    text = """
        @case
        def one():
            wrong = add(2.0, name="wrong").mlir_text().strip()
            body = wrong[wrong.index("    func.func") : wrong.rindex("  }}")]
            both = add().mlir_text().replace("    func.func", body + "    func.func", 1)
            Path("two.pto").write_text(both)
            return adding(kernel=PtoFile("two.pto", entry="{}"))
    """
    project.cases(text.format("add"))
    assert project.run("--live").statuses == {"one": "passed"}
    assert project.run("--live", "--changed").cases["one"]["unchanged"]
    project.cases(text.format("wrong"))
    assert project.run("--live", "--changed").kinds("one") == ["mismatch"]


def test_resume_goes_by_what_the_cases_read(project):
    process = paused(project)
    process.kill()
    project.finish(process)
    wait_until(lambda: not project.processes())
    (project.root.parent / "go").touch()

    project.write("kernels/amount.json", "2")
    commit(project.root)
    outcome = project.run("--live", "--resume")
    assert (outcome.code, "has changed since" in outcome.text) == (2, True)

    project.write("kernels/amount.json", "1")
    commit(project.root)
    project.env["SCALE"] = "2"
    assert "$SCALE has changed" in project.run("--live", "--resume").text

    del project.env["SCALE"]
    library = project.root.parent / "site-packages/library.py"
    before = library.stat()
    library.write_text("# upgraded")
    assert "library.py has changed" in project.run("--live", "--resume").text

    library.write_text("")
    os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))
    new = project.write("kernels/new.py", "")
    assert "new.py has changed" in project.run("--live", "--resume").text

    new.unlink()
    project.env |= {"UNREAD": "1", "SHLVL": "7"}
    project.write("run.log", "no case reads this")
    outcome = project.run("--live", "--resume")
    assert outcome.code == 0
    assert outcome.run["provenance"]["dirty"]  # it has seen two commits


def test_a_checkout_during_a_run_leaves_no_pass(project):
    process = paused(project)
    project.write("kernels/amount.json", "2")
    commit(project.root)
    (project.root.parent / "go").touch()
    outcome = project.finish(process)
    assert outcome.code == 1
    assert "kernels/amount.json changed during the run" in outcome.run["problem"]
    assert outcome.run["provenance"]["dirty"]
    results = (project.report / "results.json").rename(project.root.parent / "results.json")
    assert project.command("gate", results, "--allow-sim").code == 1


def test_files_that_a_case_makes_for_itself_are_no_change(project):
    project.cases(
        """
        @case(params={"n": [1, 2]})
        def one(n):
            Path("own.txt").write_text(str(n))
            subprocess.run(["sh", "-c", f"echo {n} > tool.txt"])
            return adding(8 * int(Path("own.txt").read_text()) * int(Path("tool.txt").read_text()))
        """
    )
    project.write(".gitignore", "__pycache__\n*.txt\n")
    commit(project.root)
    outcome = project.run("--live")
    assert (outcome.code, outcome.run["provenance"]["dirty"]) == (0, False)


def test_dirty_means_that_the_commit_lacks_something_used(project):
    def dirty(*options):
        outcome = project.run("--live", *options)
        assert outcome.code == 0, outcome.text
        return outcome.run["provenance"]["dirty"]

    top = project.root.parent
    project.report = top.with_name(f"{top.name}-report")
    project.env["PYTHONPATH"] = str(top)
    project.cases("import beside\n@case\ndef one(): return adding()")
    (top / "beside.py").write_text("")
    (top / ".gitignore").write_text("project/\n__pycache__\n")
    commit(top)
    assert dirty()
    (top / ".gitignore").write_text("__pycache__\n")
    commit(top)
    (top / "unused.py").write_text("")
    assert not dirty()
    (top / "beside.py").write_text("# edited")
    assert dirty()
    commit(top)
    outside = top.with_name(f"{top.name}-data")
    outside.mkdir()
    (outside / "amount.txt").write_text("8")
    (project.root / "data").symlink_to(outside)
    project.cases("@case\ndef one(): return adding(int(Path('data/amount.txt').read_text()))")
    tools = copy_templates(top / "lib")
    commit(top)
    assert not dirty("--toolchain", tools.parent)
    with (tools / "__init__.py").open("a") as template:
        template.write("# edited")
    assert dirty("--toolchain", tools.parent)
    git(top, "config", "status.showUntrackedFiles", "no")
    new = project.write("new.txt", "")
    assert dirty()
    new.unlink()
    git(top, "update-index", "--assume-unchanged", "project/kernels/rows.py")
    assert dirty()


@pytest.mark.parametrize(
    "wrong",
    [
        "helper.WRONG",
        "dict(os.environ).get('WRONG')",
        "importlib.util.find_spec('kernels.local')",
        "(HERE / 'wrong').exists()",
        "(HERE / 'TileOps/.wrong').exists()",
    ],
)
def test_the_cache_sees_what_a_template_reads_outside_its_package(project, tmp_path, wrong):
    tools = copy_templates(tmp_path / "tools").parent
    template = tmp_path / "tools/TileOps/a5/elementwise/tadds.py"
    head = (
        "\nimport importlib.util, os, pathlib, helper\nfrom ptodsl import pto\n"
        "HERE = pathlib.Path(__file__).parents[3]\n"
        f"OP = pto.vmuls if {wrong} else pto.vadds"
    )
    text = template.read_text().replace("pto.vadds", "OP")
    template.write_text(text.replace("\nfrom ptodsl", f"{head}\nfrom ptodsl", 1))
    helper = project.write("helper.py", "WRONG = 0\n")
    # The case imports it first, and what it does to it must not reach the compiler.
    project.cases("import helper\nhelper.WRONG = 1\n@case\ndef one(): return adding()")
    assert project.run("--live", "--toolchain", tools).statuses == {"one": "passed"}
    before = helper.stat()
    assert "ptoas --pto-arch" not in project.run("--live", "-v", "--toolchain", tools).text
    if "helper" in wrong:
        helper.write_text("WRONG = 1\n")
        os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif "environ" in wrong:
        project.env["WRONG"] = "1"
    elif "local" in wrong:
        project.write("kernels/local.py", "")
    elif ".wrong" in wrong:
        (tools / "TileOps/.wrong").touch()
    else:
        tools = shutil.copytree(tools, tmp_path / "copy")
        (tools / "wrong").touch()
    assert project.run("--live", "--changed", "--toolchain", tools).kinds("one") == ["mismatch"]


@pytest.mark.parametrize(
    ("name", "said"), [("TileOps", "has no __init__.py"), ("tileops", "must be named TileOps")]
)
def test_a_toolchain_is_never_half_ignored(project, tmp_path, name, said):
    project.cases("@case\ndef one(): return adding()")
    for file in ("SoftOps/__init__.py", f"{name}/a5/tadd.py"):
        (tmp_path / "tools" / file).parent.mkdir(parents=True)
        (tmp_path / "tools" / file).touch()
    outcome = project.run("--live", "--toolchain", tmp_path / "tools")
    assert (outcome.code, said in outcome.text) == (2, True)


@pytest.mark.parametrize("front", ["run", "pytest"])
def test_a_submodule_that_is_not_checked_out_fails(project, front):
    project.cases("@case\ndef one(): return adding()")
    head = commit(project.root)
    git(project.root, "update-index", "--add", "--cacheinfo", f"160000,{head},cases/more")
    for name in ("more", "only_empty"):
        (project.root / "cases" / name).mkdir()
    outcome = getattr(project, front)("--live")
    assert outcome.statuses == {"one": "passed", "cases/more": "failed"}
    assert "submodule that is not checked out" in outcome.message("cases/more")


def test_links_to_a_folder_above_are_not_followed(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/a.py").touch()
    for name in ("up", "up again"):
        (tmp_path / "kernels" / name).symlink_to(tmp_path)
    assert list(files_below(tmp_path)) == [f"{tmp_path}/kernels/a.py"]
