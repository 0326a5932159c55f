"""From what a case function returns, a launch or a list of them, to the case's last launch."""

import copy
from collections.abc import Sequence
from typing import Any

from harness.catalog.launch import Launch, outputs_among, require_an_element, tolerances_for

MAX_LAUNCHES = 1000  # of one case


def last_launch(returned: object) -> Launch:
    """It stands for the whole case: it has the `earlier` ones, and the outputs of them all."""
    launches = _launches(returned)
    for number, launch in enumerate(launches[:-1], 1):
        _check_earlier(launch, f"launch {number} of {len(launches)}")
    last = copy.copy(launches[-1])  # the case may use one object again
    last.earlier = tuple(launches[:-1])
    last.outputs = outputs_among([out for each in launches for out in each.outputs.values()])
    require_an_element(last.outputs)
    names = list(last.outputs)
    for name in last.tolerance if isinstance(last.tolerance, dict) else ():
        if name not in names:
            raise ValueError(f"a tolerance is given for {name!r}, but the outputs are {names}")
    last.tolerances = tolerances_for(names, last.tolerance)
    return last


def _launches(returned: object) -> Sequence[Launch]:
    launches: Sequence[Any] = returned if isinstance(returned, list | tuple) else [returned]
    for each in launches:
        if not isinstance(each, Launch):
            raise TypeError(
                f"a case must return a Launch or a list of them, not {type(each).__name__}"
            )
    if not 1 <= len(launches) <= MAX_LAUNCHES:
        raise ValueError(f"a case has 1 to {MAX_LAUNCHES:,} launches, not {len(launches):,}")
    return launches


def _check_earlier(launch: Launch, which: str) -> None:
    for option in ("reference", "tolerance", "known_output", "generated"):
        if getattr(launch, option) is not None:
            raise ValueError(
                f"{which} has {option}=, but only the last launch may. There it covers all launches"
            )
