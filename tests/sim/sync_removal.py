"""Takes sync out of a sound a3 program, and tells by a model of its own what that must cause."""

import re
from collections import defaultdict, deque

import numpy as np

from harness import sim

_FLAG = re.compile(r"pto\.(?:set|wait)_flag(\[.*\])")


def removals(text):
    """Sets of line numbers: each barrier, and each flag with all its sets and waits."""
    found = defaultdict(set)
    for number, line in enumerate(text.splitlines(), 1):
        if flag := _FLAG.search(line):
            found[flag[1]].add(number)
        elif "pto.barrier" in line:
            found[number].add(number)
    return list(found.values())


def without(text, numbers):
    lines = enumerate(text.splitlines(), 1)
    return "\n".join("" if number in numbers else line for number, line in lines)


class Recording(sim.Listener):
    """Of one core, in a program where each wait comes after its set."""

    def __init__(self):
        self.events = []  # (line, what, details)
        self.steps = []  # (pipe, the bytes that it touches by memory and mode)

    def on_sync(self, pipe, op, operands):
        named = [op.attributes.get(key, "") for key in ("pipe", "src_pipe", "dst_pipe", "event_id")]
        details = tuple(each.removeprefix("PIPE_") for each in named if each)
        if details:
            self.events.append((op.line, op.name, details))
        elif len(operands) == 1:  # a barrier inside a tile op
            self.events.append((op.line, "pto.barrier", operands))

    def on_accesses(self, pipe, regions):
        touched = defaultdict(set)
        for each in regions:
            runs = each.address + each.layout.offsets()[:, None] + np.arange(each.layout.size)
            touched[each.memory, each.space, each.mode].update(runs.reshape(-1).tolist())
        self.events.append((0, "step", len(self.steps)))
        self.steps.append((pipe.name, touched))

    def conflicts(self):
        """For each step, the earlier ones that must have ended before it starts."""
        return [
            {earlier for earlier in range(index) if _conflict(self.steps[earlier], step)}
            for index, step in enumerate(self.steps)
        ]

    def is_ordered(self, conflicts, removed):
        issued, ended, flags = defaultdict(set), defaultdict(set), defaultdict(deque)
        for line, what, details in self.events:
            if line in removed:
                continue
            if what == "step":
                pipe = self.steps[details][0]
                if not conflicts[details] <= ended[pipe] | ended["S"]:
                    return False
                issued[pipe].add(details)
            elif what == "pto.set_flag":
                flags[details].append(issued[details[0]] | ended[details[0]] | ended["S"])
            elif what == "pto.wait_flag":
                ended[details[1]] |= flags[details].popleft()
            elif details == ("ALL",):
                ended["S"].update(*issued.values())
            else:
                ended[details[0]] |= issued[details[0]]
        return True


def _conflict(first, second):
    for (memory, space, mode), touched in first[1].items():
        # A pipe keeps its own order, but for vector ops, and for stores to GM.
        if first[0] == second[0] and (first[0], space) not in (("V", "ub"), ("MTE3", "gm")):
            continue
        for (other, _, other_mode), other_touched in second[1].items():
            harmless = mode == other_mode != "writes"
            if other == memory and not harmless and not touched.isdisjoint(other_touched):
                return True
    return False
