"""Choosing cases, and the exit codes when nothing is chosen or the command is wrong."""

import pytest

from harness.catalog.listing import CaseInfo, matcher
from harness.devices.spec import DeviceRequest, parse_devices
from harness.errors import UsageError

CASES = """
@case(params={"rows": [8, 16], "expect": [1, 2]}, tags=["grid"])
def family(rows, expect):
    return adding(rows, expect=expect)

@case(tags="lonely")
def single():
    return adding()

@case
def absent():
    launch = adding()
    launch.reference = lambda: skip("no such library")
    return launch
"""


@pytest.fixture
def project(project):
    project.cases(CASES)
    return project


@pytest.mark.parametrize("front", ["run", "pytest"])
def test_keywords_and_tags_select_the_same_cases(project, front):
    outcome = getattr(project, front)("--live", "-k", "EXPECT:1 or single", "-m", "not lonely")
    assert outcome.statuses == dict.fromkeys(
        ["family[rows:8-expect:1]", "family[rows:16-expect:1]"], "passed"
    )
    assert outcome.code == 0


@pytest.mark.parametrize("front", ["run", "pytest"])
@pytest.mark.parametrize("keyword", ["nothing_has_this_name", "absent"])
def test_a_run_that_judged_nothing_is_never_green(project, front, keyword):
    assert getattr(project, front)("--live", "-k", keyword).code == 125


@pytest.mark.parametrize("front", ["run", "pytest"])
def test_a_malformed_device_is_wrong_usage(project, front):
    outcome = getattr(project, front)(device="sim:two")
    assert outcome.code == 2
    assert "--device 'sim:two'" in outcome.text


@pytest.mark.parametrize("front", ["run", "pytest"])
def test_npus_that_are_not_there_never_give_way_to_the_simulator(project, front):
    outcome = getattr(project, front)("--live", device="250")
    assert outcome.code == 125
    assert not any(case["status"] == "passed" for case in outcome.run["cases"])


@pytest.mark.parametrize("front", ["run", "pytest"])
def test_a_cache_that_cannot_be_written_is_named(project, front):
    project.env["PTO_HARNESS_CACHE"] = str(project.root / "conftest.py" / "cache")
    outcome = getattr(project, front)()
    assert outcome.code == 125
    assert "name another folder in PTO_HARNESS_CACHE" in outcome.text


def test_a_failing_plain_test_is_not_hidden_by_skipped_cases(project):
    project.write("test_plain.py", "def test_absent():\n    assert False\n")
    assert project.pytest("--live", "-k", "absent").code == 1


def test_paths_name_functions_and_cases(project):
    listed = project.command("list", "cases/a.py::family", "cases/a.py::single")
    assert len(listed.text.splitlines()) == 5
    misspelt = project.run("cases/a.py::single", "cases/a.py::famly")
    assert misspelt.code == 2
    assert "cases/a.py has no case famly" in misspelt.text


def test_pytest_stops_at_the_first_failure_and_reruns_the_last_failed(project):
    first = project.pytest("--live", "-x")
    assert first.code == 1
    assert "1 failed, 1 passed" in first.text
    project.pytest("--live")
    again = project.pytest("--live", "--lf")
    assert set(again.statuses) == {"family[rows:8-expect:2]", "family[rows:16-expect:2]"}


def test_a_case_that_conftest_skips_never_reaches_a_device(project):
    project.write(
        "conftest.py",
        """
        import pytest
        pytest_plugins = ["harness.plugin"]

        def pytest_collection_modifyitems(items):
            for item in items:
                if "expect:2" in item.name:
                    item.add_marker(pytest.mark.skip("wedges cards"))
        """,
    )
    project.write("test_plain.py", "def test_plain():\n    assert 1 + 1 == 2\n")
    outcome = project.pytest("--live")
    assert outcome.code == 0
    assert "4 passed, 3 skipped" in outcome.text
    assert not any("expect:2" in name for name in outcome.statuses)


def test_a_folder_without_cases_says_how_to_start(project, tmp_path):
    (tmp_path / "empty").mkdir()
    outcome = project.run(tmp_path / "empty")
    assert outcome.code == 125
    assert "pto-harness init" in outcome.text


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("auto", DeviceRequest()),
        (" SIM : 16 ", DeviceRequest(simulated=16)),
        ("0-3", DeviceRequest(npus=(0, 1, 2, 3))),
        ("4, 0,2-3", DeviceRequest(npus=(0, 2, 3, 4))),
        ("npu:3", DeviceRequest(npus=(3,))),
    ],
)
def test_device_lists(text, wanted):
    assert parse_devices(text) == wanted


@pytest.mark.parametrize("text", ["", "7-0", "0,", "sim:0", "sim:9999", "0-99999999", "1 2", "gpu"])
def test_malformed_device_lists(text):
    with pytest.raises(UsageError, match="--device"):
        parse_devices(text)


def test_a_malformed_expression_names_its_column():
    with pytest.raises(UsageError, match="column 3"):
        matcher("a b", "")


def test_a_file_that_failed_to_load_matches_every_expression():
    assert matcher("other", "tag")(CaseInfo(file="cases/a.py", name=""))


def test_a_run_that_is_killed_leaves_no_earlier_report(project):
    project.run("--live", "-k", "single")
    stale = project.report / "junit.xml"
    assert stale.exists()
    project.cases("@case\ndef slow(): time.sleep(60)")
    process = project.start_run()
    assert "Running" in process.stdout.readline()
    process.kill()
    assert project.finish(process).run is None
    assert not stale.exists()


def test_list_shows_an_error_as_text(project):
    project.cases("raise ValueError(chr(27) + ']0;title')")
    listed = project.command("list")
    assert listed.code == 1 and r"ValueError: \x1b]0;title" in listed.text


def test_ordinary_tests_beside_cases_keep_their_garbage_collector(project):
    project.cases("@case\ndef sound(): return adding()")
    project.write(
        "a_test.py",
        """
        import gc, weakref

        def cycle(): pass
        cycle.itself, alive = cycle, weakref.ref(cycle)

        def test_it():
            del globals()["cycle"]
            gc.collect()
            assert alive() is None
        """,
    )
    assert "2 passed" in project.pytest("--live", "a_test.py", "cases").text


def test_a_git_that_does_not_work_costs_only_the_commit(project):
    project.cases("@case\ndef sound(): return adding()")
    project.env["GIT_CONFIG_GLOBAL"] = str(project.write("config", "[not closed"))
    outcome = project.run("--live")
    assert (outcome.code, outcome.run["provenance"]["commit"]) == (0, "")
