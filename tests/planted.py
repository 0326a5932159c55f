"""Puts faults that ptoas once had back into a copy of its tile templates."""

import importlib.util
import shutil
from pathlib import Path

# The file under TileOps/a5, what it says today, and what it says with the fault.
FAULTS = {
    # The tile's extent in elements, for the tensor's stride in bytes.
    "nd2nz": ("memory/tload.py", "src.strides[3] * elem_bytes", "dst.shape[1]"),
    "dn2nz": ("memory/tload.py", "src.strides[4] * elem_bytes", "dst.shape[0]"),
    # The accumulator's columns, for its rows.
    "acc-store": ("tstore.py", "src.shape[0] + c0_rows", "src.shape[1] + c0_rows"),
    # Right values, at many times the cost: each load ten times, behind a full barrier.
    "ten-loads": (
        "memory/tload.py",
        "    pto.mte_load(\n        gm_addr,",
        "    for _ in range(10): pto.pipe_barrier(pto.Pipe.ALL); pto.mte_load(\n        gm_addr,",
    ),
}


def copy_templates(toolchain_dir):
    """Gives the folder the installed TileOps, unless it has one."""
    target = Path(toolchain_dir, "TileOps")
    if not target.exists():
        installed = Path(importlib.util.find_spec("TileOps").origin).parent
        shutil.copytree(installed, target, ignore=shutil.ignore_patterns("__pycache__"))
    return target


def plant(fault_name, toolchain_dir):
    name, sound, faulty = FAULTS[fault_name]
    path = copy_templates(toolchain_dir) / "a5" / name
    text = path.read_text(encoding="utf-8")
    assert text.count(sound) == 1, f"{path} has changed: the place for {fault_name} is gone"
    path.write_text(text.replace(sound, faulty), encoding="utf-8")
