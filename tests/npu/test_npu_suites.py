"""Existing suites on the stand-in box."""

from made_suites import KERNEL, write_folder, write_module


def test_both_formats_run_on_a_card(project, make_box):
    make_box([0])
    cases = "CASES = [simple_case('right', add()), simple_case('wrong', add(), expect=2)]"
    write_module(project.root / "test/tiles", "add.py", cases)
    twice = "LaunchShift(x, y, 1.0f, stream); again<<<1, nullptr, stream>>>(y, 1.5f, y);"
    function = KERNEL[KERNEL.index("  func.func") : KERNEL.rindex("}")]
    write_folder(
        project.root / "test/twice",
        ("LaunchShift(x, y, 2.5f, stream);", twice),
        (function, function + function.replace("@shift", "@again")),
    )
    outcome = project.run("test", device="0")
    assert outcome.statuses == {"right": "passed", "wrong": "failed", "twice": "passed"}
    assert (outcome.kinds("wrong"), outcome.run["simulated"]) == (["mismatch"], False)
