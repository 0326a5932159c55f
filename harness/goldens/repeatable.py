"""Tell whether a case's inputs change by themselves, so that no golden can ever fit them."""

import random
from pathlib import Path

import numpy as np

from harness.catalog import loading
from harness.catalog.launch import Launch
from harness.goldens.digests import inputs_digest


def inputs_vary(root: Path, case_id: str, launch: Launch, arch: str) -> bool:
    """Makes them twice more. A second worker would not show it: forks share np.random's state."""
    file = case_id.partition("::")[0]
    expected = inputs_digest(launch)
    states = random.getstate(), np.random.get_state()
    try:
        # The second import shows data that a module draws once, or keeps in a cache.
        for load in (loading.cases_in, loading.cases_imported_again):
            if inputs_digest(load(root, file)[case_id].make(arch)) != expected:
                return True
    except BaseException:  # not every module can be imported twice, and that shows nothing
        return False
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
    return False
