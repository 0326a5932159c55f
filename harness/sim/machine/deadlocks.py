"""Says why cores cannot go on."""

from harness.results import Finding, Kind
from harness.sim.machine.core import Core
from harness.sim.machine.findings import finding
from harness.sim.machine.pipes import Pipe, Post, Wait

_MOST_NAMED = 4  # stuck ops in one message


def deadlock(cores: list[Core]) -> Finding:
    pipes = [pipe for core in cores for pipe in core.pipes.values() if pipe.queue]
    waits = {pipe: pipe.queue[0] for pipe in pipes if isinstance(pipe.queue[0], Wait)}
    posts = [pipe.queue[0] for pipe in pipes if isinstance(pipe.queue[0], Post)]
    if posts and all(wait.signal.surplus >= 0 for wait in waits.values()):
        return _set_twice(posts[0], waits)
    # A wait whose signal was never issued is the cause; the others are stuck behind it.
    order = sorted(waits, key=lambda pipe: waits[pipe].signal.surplus >= 0)[:_MOST_NAMED]
    lines = [_waits_at(pipe, waits[pipe]) for pipe in order]
    if waits[order[0]].signal.surplus < 0:
        lines[0] += ", which is never set"
    else:
        lines[0] += ", whose set is stuck too"
    hint = "each wait needs one set of its own, on every path and for every trip count"
    return finding(Kind.DEADLOCK, "; ".join(lines), hint, "", *(waits[p].op for p in order))


def _set_twice(post: Post, waits: dict[Pipe, Wait]) -> Finding:
    assert post.op is not None
    lines = [f"{post.op} sets {post.signal.name} again while an earlier set is still pending"]
    lines += [_waits_at(pipe, wait) for pipe, wait in waits.items()]
    hint = "a flag holds one set: let the wait for it run first, or use another event id"
    return finding(Kind.DEADLOCK, "; ".join(lines[:_MOST_NAMED]), hint, "", post.op)


def _waits_at(pipe: Pipe, wait: Wait) -> str:
    return f"{pipe} waits at {wait.op} for {wait.signal.name}"
