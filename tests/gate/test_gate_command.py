import json
from xml.etree import ElementTree

from click.testing import CliRunner
from made_results import case, hostile, run

from harness.cli.gate import command
from harness.reports.files import write_reports


def gate(tmp_path, now, before, *options):
    write_reports(now, tmp_path / "now")
    write_reports(before, tmp_path / "old")
    arguments = [tmp_path / "now", "--baseline", tmp_path / "old/results.json", *options]
    done = CliRunner().invoke(command, [*map(str, arguments), "--report", str(tmp_path / "gate")])
    texts = {path.name: path.read_text(encoding="utf-8") for path in (tmp_path / "gate").iterdir()}
    return done.exit_code, {**texts, "terminal": done.output}


def test_every_report_of_a_simulated_go_says_so(tmp_path):
    simulated = run(case("ok"), simulated=True)
    code, texts = gate(tmp_path, simulated, simulated, "--allow-sim")
    assert code == 0
    assert len(texts) == 5
    for text in texts.values():
        assert "Simulated, not a hardware result" in text
        assert "--allow-sim" in text


def test_a_no_go_with_no_failing_case_is_red_in_every_report(tmp_path):
    code, texts = gate(tmp_path, run(case("ok"), interrupted=True), run(case("ok")))
    assert code == 1
    assert all("Interrupted runs" in text for text in texts.values())
    assert json.loads(texts["gate.json"])["go"] is False
    assert ElementTree.fromstring(texts["junit.xml"]).find(".//failure").get("type") == "no-go"


def test_a_waived_failure_is_go_and_shown(tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('[[waiver]]\ncase = "*::x"\nreason = "tracked"\nexpires = 2999-01-01')
    broken = run(case("ok"), case("x", "failed"))
    code, texts = gate(tmp_path, broken, broken, "--policy", policy)
    assert code == 0
    assert all("tracked (until 2999-01-01)" in text for text in texts.values())
    assert ElementTree.fromstring(texts["junit.xml"]).find(".//failure") is None


def test_users_text_stays_text(tmp_path):
    code, texts = gate(tmp_path, hostile(), run(case("gone")))
    assert code == 1
    assert not any("\x1b" in text or "\x00" in text for text in texts.values())
    assert "[red]尾块[/red]" in texts["terminal"]
    assert "<img" not in texts["report.html"]
    assert "</script><img" in "".join(ElementTree.fromstring(texts["junit.xml"]).itertext())


def test_refused_input_leaves_no_earlier_go_behind(tmp_path):
    assert gate(tmp_path, run(case("ok")), run(case("ok")))[0] == 0
    code, texts = gate(tmp_path, run(case("ok")), run(case("ok")), tmp_path / "a run that died")
    assert code != 0
    assert list(texts) == ["terminal"]
