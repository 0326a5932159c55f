"""The search against an exhaustive one, on seeded random histories."""

import random

import pytest

from harness.bisect.search import CommitGraph, Mark


def line(length):
    return CommitGraph({str(n): [str(n - 1)] for n in range(1, length + 1)}, str(length))


def branching(rng, size):
    """The parents of every commit, of which "0" is the root and the last is the tip."""
    parents, heads = {"0": []}, ["0"]
    for name in map(str, range(1, size)):
        roll = rng.random()
        if roll < 0.15:
            parents[name] = [rng.choice(list(parents))]
        else:
            count = min(len(heads), rng.choice([2, 2, 3]) if roll < 0.35 else 1)
            parents[name] = rng.sample(heads, count)
        heads = [head for head in heads if head not in parents[name]] + [name]
    return parents | {str(size): heads}


def lineages(parents):
    found = {}
    for commit, before in parents.items():
        found[commit] = {commit}.union(*(found[parent] for parent in before))
    return found


def between(parents, good, bad):
    lineage = lineages(parents)
    return CommitGraph({commit: parents[commit] for commit in lineage[bad] - lineage[good]}, bad)


def search(history, good, truths, width):
    """Gives each case's suspects, and the commits of each round. Both ends share the first."""
    marks = [{history.tip: Mark.BAD, good: Mark.GOOD} for _ in truths]
    rounds, room = [], max(width - 2, 0)
    while search_states := [
        search_state for each in marks if (search_state := history.search_state(each)).wanted
    ]:
        commits = history.choose(search_states, room)
        assert len(set(commits)) == len(commits) <= room
        assert commits or not room
        for each, truth in zip(marks, truths, strict=True):
            each.update({commit: truth(commit) for commit in commits})
        rounds.append(commits)
        room = width
    return [history.search_state(each).suspects for each in marks], rounds


def after(culprit, skipped=()):
    def truth(commit):
        mark = Mark.BAD if int(commit) >= culprit else Mark.GOOD
        return Mark.SKIP if int(commit) in skipped else mark

    return truth


@pytest.mark.parametrize(("width", "most"), [(16, 3), (4, 5), (1, 11)])
def test_rounds_for_a_thousand_commits(width, most):
    history = line(1000)
    for culprit in [1, 2, 999, 1000, *range(3, 1000, 47)]:
        found, rounds = search(history, "0", [after(culprit)], width)
        assert found == [(str(culprit),)]
        assert len(rounds) <= most


def test_three_culprits_share_the_rounds():
    found, rounds = search(line(1000), "0", [after(7), after(500), after(871)], 16)
    assert found == [("7",), ("500",), ("871",)]
    assert len(rounds) <= 4


def test_a_stretch_of_skips_is_not_walked_through():
    found, rounds = search(line(1000), "0", [after(900, range(300, 700))], 1)
    assert found == [("900",)]
    assert len(rounds) <= 16


def test_merges_cost_few_more_rounds():
    rng = random.Random(1)
    parents = branching(rng, 1000)
    history, lineage = between(parents, "0", "1000"), lineages(parents)
    for culprit in rng.sample(history.order, 15):
        marks = {c: Mark.BAD if culprit in lineage[c] else Mark.GOOD for c in parents}
        found, rounds = search(history, "0", [marks.get], 16)
        assert found == [(culprit,)]
        assert len(rounds) <= 4


def test_it_agrees_with_an_exhaustive_search():
    ranges = 0
    for seed in range(400):
        rng = random.Random(seed)
        parents = branching(rng, size := rng.randint(1, 60))
        lineage, good, bad = lineages(parents), str(rng.randrange(size) // 3), str(size)
        history = between(parents, good, bad)
        share = rng.choice([0, 0.1, 0.5])
        skipped = {commit for commit in parents if rng.random() < share} - {good, bad}

        def marks(culprit, lineage=lineage, skipped=skipped):
            marked = {c: Mark.BAD if culprit in lineage[c] else Mark.GOOD for c in lineage}
            return marked | dict.fromkeys(skipped, Mark.SKIP)

        truths = [marks(rng.choice(history.order)) for _ in range(rng.randint(1, 3))]
        found, _ = search(history, good, [truth.get for truth in truths], rng.choice([1, 3, 16]))
        for suspects, truth in zip(found, truths, strict=True):
            cleared = set().union(*(lineage[c] for c in parents if truth[c] is Mark.GOOD))
            left = [lineage[c] - cleared for c in parents if truth[c] is Mark.BAD]
            firsts = [each for each in left if [truth[c] for c in each].count(Mark.BAD) == 1]
            assert set(suspects) in firsts, seed
            assert set(suspects) >= {c for c in history.order if marks(c) == truth}, seed
            ranges += len(suspects) > 1
    assert ranges > 100


def test_a_failure_that_comes_and_goes_ends_where_a_good_commit_turns_bad():
    for seed in range(400):
        rng = random.Random(seed)
        parents = branching(rng, size := rng.randint(1, 40))
        good, bad = str(rng.randrange(size)), str(size)
        marks = {commit: rng.choice([Mark.GOOD, Mark.BAD]) for commit in parents}
        marks |= {good: Mark.GOOD, bad: Mark.BAD}
        [suspects], _ = search(between(parents, good, bad), good, [marks.get], rng.choice([1, 8]))
        [culprit] = suspects
        assert marks[culprit] is Mark.BAD, seed
        assert Mark.GOOD in map(marks.get, parents[culprit]), seed


def test_a_branch_from_before_an_old_fix_is_not_blamed():
    side = {f"s{n}": [f"s{n - 1}" if n else "old"] for n in range(300)}
    parents = side | {"merge": ["s299", "good"], "culprit": ["merge"], "tip": ["culprit"]}
    marks = dict.fromkeys([*parents, "old"], Mark.BAD) | {"merge": Mark.GOOD}
    found, rounds = search(CommitGraph(parents, "tip"), "good", [marks.get], 1)
    assert found == [("culprit",)]
    assert len(rounds) < 16


def test_a_failure_older_than_the_fork_has_no_culprit():
    found, rounds = search(line(1000), "elsewhere", [after(0)], 16)
    assert found == [()]
    assert len(rounds) <= 4
