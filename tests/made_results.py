"""Small runs for the tests of the reports and the gate."""

from harness.results import (
    Attempt,
    DeviceInfo,
    ErrorMap,
    Finding,
    Provenance,
    Result,
    Run,
    Status,
)

HOSTILE = (
    "</script><img src=x onerror=alert(1)> [/bold] [red]尾块[/red] :smile: ]]> {{7*7}} "
    "``` @team *a* \x1b[2J\x00\x9b\u202e"
)
TAIL_ROW = ErrorMap(
    shape=(3, 4), cell=(1, 1), wrong=((0,) * 4, (0,) * 4, (0, 1, 1, 1)), tile=(2, 2), after=5
)


def case(name, status="passed", *, kind=None, times=(None,), params=None, **fields):
    status = Status(status)
    params = {key: str(value) for key, value in (params or {}).items()}
    suffix = "-".join(f"{key}:{value}" for key, value in params.items())
    fields.setdefault("id", f"cases/a.py::{name}" + (f"[{suffix}]" if params else ""))
    device = fields.setdefault("device", "npu:0")
    if not status.acceptable:
        fields.setdefault("findings", (Finding(kind=kind or "mismatch", message="y is wrong"),))
        fields.setdefault("command", f"pto-harness run '{fields['id']}'")
    attempts = tuple(
        Attempt(device=device, status=status, start=0.0, seconds=0.5, kernel_seconds=time)
        for time in times
    )
    return Result(status=status, params=params, **{"attempts": attempts, **fields})


def run(*cases, simulated=False, arch="a5", host="box", events=(), **fields):
    own = {name: fields.pop(name) for name in ("interrupted", "problem") if name in fields}
    about = {"commit": "c" * 40, "compiler": "0.80", "toolchain": "t" * 32, **fields}
    names = sorted({each.device for each in cases} | {"npu:0"})
    return Run(
        format=1,
        simulated=simulated,
        provenance=Provenance(harness="0.1.0", started="2030-01-01T00:00:00Z", arch=arch, **about),
        seconds=1.0,
        cases=cases,
        devices=tuple(DeviceInfo(name=n, simulated=simulated, arch=arch, host=host) for n in names),
        events=events,
        **own,
    )


def tails():
    """A family whose float16 cases fail off the tile's edge, largest first."""
    finding = Finding(
        kind="mismatch",
        message="y[2, 1] is 0.0, expected 1.5",
        hint="only the tail row is wrong",
        detail="index expected actual",
        buffer="y",
        source="kernels/tail.py:12",
        map=TAIL_ROW,
    )
    return [
        case("tail", "failed", params={"rows": rows, "dtype": dtype}, findings=(finding,))
        if rows % 8 and dtype == "float16"
        else case("tail", params={"rows": rows, "dtype": dtype}, tags=("sound",))
        for rows in (17, 16, 9, 8, 3)
        for dtype in ("float16", "float32")
    ]


def hostile():
    text = dict.fromkeys(("kind", "message", "hint", "detail", "buffer", "op", "source"), HOSTILE)
    fields = dict.fromkeys(("device", "reason", "output", "command", "tolerance"), HOSTILE)
    findings = (Finding(**text, map=TAIL_ROW),)
    return run(
        case(HOSTILE, "failed", params={HOSTILE: HOSTILE}, findings=findings, **fields),
        case(HOSTILE, params={HOSTILE: 1}, tags=(HOSTILE,), golden_origin=f"recorded {HOSTILE}"),
        problem=HOSTILE,
        host=HOSTILE,
        keyword=HOSTILE,
        compiler=HOSTILE,
    )
