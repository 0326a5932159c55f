"""The tile level as users meet it, and the two levels side by side."""

CASES = """
def for_a3(**options):
    return add(target="a3", backend="emitc", kernel_kind="vector", **options)

@case
def sound(): return adding(800, for_a3())

@case
def without_sync(): return adding(kernel=for_a3(insert_sync=False))

@case
def rejected_by_pto_isa(): return adding(kernel=for_a3(cols=4))

@case
def for_a5(): return adding()
"""


def test_a3_kernels_run_and_their_findings_name_their_lines(project):
    project.cases(CASES)
    outcome = project.run("--live", "--arch=a3")
    assert "1 simulated a3 device, at the tile level" in outcome.text
    assert {name: (case["status"], case["level"]) for name, case in outcome.cases.items()} == {
        "sound": ("passed", "tile"),
        "without_sync": ("failed", "tile"),
        "rejected_by_pto_isa": ("compile-error", ""),
        "for_a5": ("unsupported", ""),
    }
    assert "pass --arch a5" in outcome.cases["for_a5"]["findings"][0]["hint"]
    lines = (project.root / "kernels/rows.py").read_text().splitlines()
    places = outcome.cases["without_sync"]["findings"][0]["source"].split(" and ")
    named = [lines[int(place.removeprefix("kernels/rows.py:")) - 1] for place in places]
    assert [line.strip().partition("(")[0] for line in named] == ["pto.tile.adds", "pto.tile.load"]
    explained = project.command("explain", "without_sync", "--live", "--arch=a3")
    assert explained.code == 1
    assert "^ race: pto.tadds" in explained.text
    assert "at the tile level" in explained.text
