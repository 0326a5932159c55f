"""Findings name their source lines, and `explain` marks them in the IR."""

import re


def line_of(path, words):
    return next(n for n, line in enumerate(path.read_text().splitlines(), 1) if words in line)


def test_a_finding_names_the_line_of_the_kernel_and_of_the_template(project):
    project.cases(
        """
        @case
        def tail(): return adding(9)

        @case
        def from_file():
            Path("核 1.pto").write_text(add().mlir_text())
            return adding(9, kernel=PtoFile("核 1.pto"))
        """
    )
    cases = project.run("--live").cases
    line = line_of(project.root / "kernels/rows.py", "tile.load")
    source = cases["tail"]["findings"][0]["source"]
    assert re.fullmatch(rf"kernels/rows.py:{line} via TileOps/a5/\S+\.py:\d+", source)
    line = line_of(project.root / "核 1.pto", "pto.tload")
    assert cases["from_file"]["findings"][0]["source"].startswith(f"核 1.pto:{line} via TileOps/")

    shown = project.command("explain", "tail")
    assert shown.code == 1
    assert re.search(r">\s+\d+\s+pto.copy_gm_to_ubuf.*\n\s+\^ out-of-bounds", shown.text)


def test_explain_shows_the_transfers_of_the_first_wrong_element(project):
    project.cases(
        """
        @case(params={"row": [3, 11]})
        def wrong(row):
            return adding(24, expect=1 + (np.arange(24)[:, None] >= row))
        """
    )
    shown = project.command("explain", "cases/a.py::wrong[row:11]").text
    assert "Transfers that wrote y[11, 0]" in shown
    assert re.search(r"before .*copy_gm_to_ubuf: x \+ 2048", shown)
    assert re.search(r"wrote .*copy_ubuf_to_gm: UB .* -> y \+ 2048", shown)
    assert "Simulated" in shown
    several = project.command("explain", "wrong")
    assert several.code == 2
    assert "name one case" in several.text
