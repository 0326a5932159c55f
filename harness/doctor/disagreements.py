"""Where a card and the simulator disagree: as lines to read, and as a file to send."""

import json
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.catalog.shipped import catalog_root
from harness.doctor.sample import Sample, SampledCase
from harness.paths import cache_dir, write_atomically
from harness.results import Result


def line_of(pair: SampledCase) -> str:
    return f"{pair.card.id}: simulator {_outcome(pair.simulator)}; NPU {_outcome(pair.card)}"


def write_file(sample: Sample, chip: str, compiler: str) -> Path:
    """It has only the shipped cases, and names neither the host nor the home folder."""
    agreeing = [pair for pair in sample.pairs if pair.agrees]
    record = {
        "pto-harness": metadata.version("pto-harness"),
        "compiler": compiler,
        "arch": sample.device.arch,
        "chip": chip,
        "machine": platform.machine(),
        "software": sample.device.software,
        "stopped": sample.stopped,
        "disagree": [
            {"id": pair.card.id, "simulator": _side(pair.simulator), "npu": _side(pair.card)}
            for pair in sample.pairs
            if not pair.agrees
        ],
        "agree_with_other_bits": [pair.card.id for pair in agreeing if not pair.same_bits],
        "agree_bit_for_bit": [pair.card.id for pair in agreeing if pair.same_bits],
    }
    text = json.dumps(record, indent=1, ensure_ascii=False)
    for folder, name in ((catalog_root(), "."), (Path.home(), "~")):
        if folder.name:  # a container's home may be /
            text = text.replace(f"{folder}/", f"{name}/")
    path = cache_dir("doctor") / "disagreements.json"
    write_atomically(path, text.encode(errors="replace"))
    return path


def _outcome(result: Result) -> str:
    if not result.findings:
        return result.status
    return f"{result.status} ({result.findings[0].message})"


def _side(result: Result) -> dict[str, Any]:
    return {
        "status": result.status,
        "level": result.level,
        "findings": msgspec.to_builtins([replace(each, map=None) for each in result.findings]),
        "outputs": result.outputs,
    }
