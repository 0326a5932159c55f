import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_results import case, tails

from harness.reports import causes, error_map
from harness.reports.parameters import separation
from harness.results import ErrorMap, Finding


def separate(fails, **params):
    grid = [dict(zip(params, row, strict=True)) for row in itertools.product(*params.values())]
    failing = [case("f", "failed", params=each) for each in grid if fails(**each)]
    return separation(failing, [case("f", params=each) for each in grid if not fails(**each)])


def test_the_smallest_case_leads_and_the_parameters_are_named():
    (cause,) = causes.of_run(tails())
    assert [each.params["rows"] for each in cause.cases] == ["3", "9", "17"]
    assert cause.patterns == [
        "fails with rows = 3, 9, 17 (not a multiple of 8) and dtype = float16; "
        "passes in 7 other cases"
    ]


@pytest.mark.parametrize(
    ("fails", "expected"),
    [
        (lambda n, t: t == "i8", "t = i8"),
        (lambda n, t: n > 3, "n = 4, 5, 6 (above 3)"),
        (lambda n, t: n % 2, "n = 1, 3, 5 (odd)"),
        (lambda n, t: n == 2, "n = 2"),
        (lambda n, t: n != 2, "n other than 2"),
        (lambda n, t: (n % 2 == 0) == (t == "i8"), ""),
        (lambda n, t: (n, t) == (2, "i8"), ""),
        (lambda n, t: True, ""),
    ],
)
def test_separation_is_offered_only_when_it_holds(fails, expected):
    assert separate(fails, n=range(1, 7), t=["i8", "f16"]) == expected


def test_a_long_scatter_explains_nothing():
    assert separate(lambda n: n * n % 7 == 2, n=range(100)) == ""


def test_one_compiler_error_is_one_cause_across_families_but_mismatches_are_not():
    def broken(name, line):
        finding = Finding(kind="compile-error", message=f"kernel.pto:{line}: no template")
        return case(name, "compile-error", findings=(finding,))

    cases = [broken("a", 3), broken("b", 41), case("c", "failed"), case("d", "failed")]
    found = causes.of_run(cases)
    assert [len(cause.cases) for cause in found] == [2, 1, 1]
    assert found[0].where == "2 cases in 2 families"


def test_families_share_a_cause_when_one_op_is_blamed_in_the_same_words():
    def blamed(name, words):
        finding = Finding(kind="uninitialised-read", message=words, op="pto.store")
        return case(name, "failed", findings=(finding,))

    cases = [
        blamed("a", "c[1, 2] from L1"),
        blamed("b", "c[7] from L1"),
        blamed("c", "c[7] from UB"),
    ]
    assert [len(cause.cases) for cause in causes.of_run(cases)] == [2, 1]


def test_many_mismatches_do_not_bury_a_hang():
    cases = [case(f"f{n // 2}", "failed") for n in range(40)]
    assert causes.of_run([*cases, case("z", "hang", kind="timeout")])[1].label == "hang"


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(1, 70), st.integers(1, 200), st.data())
def test_a_map_is_small_and_never_loses_a_wrong_element(rows, columns, data):
    row, column = data.draw(st.integers(0, rows - 1)), data.draw(st.integers(0, columns - 1))
    wrong = tuple(tuple(int((r, c) == (row, column)) for c in range(columns)) for r in range(rows))
    _, *lines = error_map.draw(ErrorMap(shape=(rows, columns), cell=(1, 1), wrong=wrong))
    assert len(lines) <= 12
    assert max(map(len, lines)) <= 68
    marked = [line for line in lines if "█" in line or "▒" in line]
    assert marked == [[line for line in lines if int(line.split()[0]) <= row][-1]]
