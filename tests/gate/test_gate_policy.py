import re
from datetime import date
from pathlib import Path

import pytest

from harness.errors import UsageError
from harness.gate.policy import read_policy

WAIVER = '[[waiver]]\ncase = "cases/a.py::x"\nreason = "尾块"\nexpires = {}\n'


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "policy.toml"
    path.write_bytes(text.encode(encoding))
    return read_policy(path)


def test_the_manuals_example_reads_the_same_from_windows(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/gate.md").read_text(encoding="utf-8")
    text = re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]
    policy = read(tmp_path, text)
    assert policy.waiver and policy.slowdown and policy.require.archs
    assert read(tmp_path, text.replace("\n", "\r\n"), "utf-8-sig") == policy


@pytest.mark.parametrize(
    "day", ["2030-01-31", '"2030-01-31"', '" 2030/01/31"', "2030-01-31T18:00:00Z", "20300131"]
)
def test_dates(tmp_path, day):
    assert read(tmp_path, WAIVER.format(day)).waiver[0].expires == date(2030, 1, 31)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WAIVER.format('"01/02/2030"'), "waiver 1 expires '01/02/2030': write the date as year"),
        (WAIVER.format("31.01.2030"), "line 4.*31.01.2030.*year-month-day"),
        (WAIVER.format("2030-02-30"), "line 4.*year-month-day"),
        (WAIVER.format("2030-01-31").replace("尾块", " "), r"waiver\[0\].reason"),
        (WAIVER.format("2030-01-31") + 'kinds = ["mismach"]', "did you mean 'mismatch'"),
        (WAIVER.format("2030-01-31") + 'kinds = ["not-run"]', "unknown kind"),
        (WAIVER.replace("expires", "expiry").format(1), "waiver 1: did you mean 'expires'"),
        ('[[waiver]]\ncase = "x"\nreason = "y"', "missing required field `expires`"),
        (WAIVER.format("2030-01-31") + 'arch = "A5"', "architecture 'A5': did you mean 'a5'"),
        ('[require]\narchs = ["A3"]', "did you mean 'a3'"),
        ("[require]\ndevices = { npu = 16 }", "choose from a3, a5"),
        ("[[waivers]]", "did you mean 'waiver'"),
        ("", "empty"),
        ("[waiver]", "double brackets"),
        ("[require]\nTAGS = []", "did you mean 'tags'"),
        ("[require]\nzzz = 1", "choose from archs, clean, devices, tags"),
        ('[require]\narchs = "a5"', "Expected `array`.*require.archs"),
        ("[slowdown]\npercent = nan", "slowdown.percent"),
        ("[slowdown]\npercent = 5\nruns = 1", "slowdown.runs"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=f"policy.toml.*{message}"):
        read(tmp_path, text)


def test_utf16_is_refused(tmp_path):
    with pytest.raises(UsageError, match="save it as UTF-8"):
        read(tmp_path, "[require]", "utf-16")
