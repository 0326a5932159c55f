"""The steps that bisect saves when it has many cases must not change its answer."""

from bisect_runs import amounts, bisect, culprits
from histories import Repo


def test_many_cases_of_one_cause_check_the_culprit_of_the_first(project, repo):
    project.cases(
        """
        from kernels import amounts

        @case(params={"n": range(24)})
        def many(n):
            return adding(kernel=add(amounts.SECOND if n % 3 else amounts.FIRST))
        """
    )
    repo.pad(20)
    first = repo.commit(amounts(first=2.0))
    repo.pad(20)
    second = repo.commit(amounts(first=2.0, second=2.0))
    repo.pad(5)
    repo.save()

    outcome, answer = bisect(project, "--good", repo[0], "--live")

    assert outcome.code == 0
    assert culprits(answer) == {f"many[n:{n}]": repo[second if n % 3 else first] for n in range(24)}


LARGE_SELECTION = """
from kernels import amounts

@case(params={"n": range(104)})
def many(n):
    return adding(kernel=add({3: amounts.FIRST, 70: amounts.SECOND}.get(n, 1.0)))
"""


def test_a_large_selection_runs_once_at_the_bad_end_and_resumes(project, repo):
    project.cases(LARGE_SELECTION)
    first = repo.commit(amounts(first=2.0))
    repo.pad(2)
    second = repo.commit(amounts(first=2.0, second=2.0))
    repo.save()
    expected = {"many[n:3]": repo[first], "many[n:70]": repo[second]}

    _, answer = bisect(project, "--good", repo[0], "--live")
    assert culprits(answer) == expected
    assert answer["launches"] == 104 + 2  # and the two that fail, at the good end

    _, answer = bisect(project, "--good", repo[0], "--live")
    assert (culprits(answer), answer["launches"]) == (expected, 0)


def test_the_bad_end_of_a_large_selection_has_its_ir_when_it_is_the_next_parent(project, repo):
    project.cases(LARGE_SELECTION)
    first, second = repo.commit(amounts(first=2.0)), repo.commit(amounts(second=2.0))
    repo.save()
    bisect(project, "--good", repo[0], "--bad", repo[first], "--live")

    _, answer = bisect(project, "--good", repo[first], "--live")

    assert culprits(answer) == {"many[n:70]": repo[second]}
    assert "pto.vadds" in str(answer["culprits"][0]["changes"])


def test_an_error_that_came_once_in_a_large_selection_is_not_kept(project, repo, tmp_path):
    once = f"""
import subprocess

@case
def sound():
    if subprocess.call(["mkdir", {str(tmp_path / "once")!r}], stderr=subprocess.DEVNULL) == 0:
        raise OSError("No space left on device")
    return adding(kernel=add(amounts.SECOND))
"""
    project.cases(LARGE_SELECTION + once)
    culprit = repo.commit(amounts(first=2.0))
    repo.save()

    _, answer = bisect(project, "--good", repo[0], "--live")

    assert (culprits(answer), answer["set_aside"]) == ({"many[n:3]": repo[culprit]}, [])


def test_a_large_selection_stops_at_once_if_the_compiler_does_not_load(project, repo, tmp_path):
    project.cases(LARGE_SELECTION)
    repo.save()
    compiler = Repo(tmp_path / "compiler")
    compiler.commit({"ptodsl/__init__.py": ""})
    compiler.commit({"ptodsl/__init__.py": "raise ImportError('half built')"})
    compiler.save()

    words = [f"--repo={compiler.folder}", "--good", compiler[0], "--live"]
    outcome, answer = bisect(project, *words)

    assert outcome.code == 125 and "the compiler does not load" in outcome.text
    assert answer["launches"] == 0
