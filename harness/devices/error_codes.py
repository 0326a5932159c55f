"""From the runtime's error text to a finding. The numbers are those of CANN's rt_error_codes.h."""

import re

from harness.results import Finding, Kind

_CODE = re.compile(r"(?:error ?code|runtime result|retcode)(?: is)?[ :=]*([125]07\d{3})\b", re.I)
_SIMULATE = "--device sim:1 names the op if the simulator can run the kernel"
_STUCK = f"look for a wait with no set, or a negative extent; {_SIMULATE}"
_FAULTED = f"look for an address outside a tensor, UB or L0, or a misaligned one; {_SIMULATE}"
_OUTSIDE_GM = f"look for a load or store outside a tensor; {_SIMULATE}"
_PEER = "another NPU or the link to it is at fault: read that NPU's log in ~/ascend/log"
_FALLOUT = "this usually follows an earlier fault: read the card's first error in ~/ascend/log"
_HARDWARE = "the card is at fault, not the kernel: show `npu-smi info` to whoever keeps the box"

_MEANINGS = (
    ((507014, 507048), Kind.TIMEOUT, "an AI core did not finish", _STUCK),
    ((507034,), Kind.TIMEOUT, "a vector core did not finish", _STUCK),
    ((507017,), Kind.TIMEOUT, "the AI CPU did not finish", _STUCK),
    ((107019, 107020, 507046, 507047), Kind.TIMEOUT, "the wait for the kernel ran out", _STUCK),
    ((507015, 507016, 507049, 507050), Kind.DEVICE_ERROR, "an AI core faulted", _FAULTED),
    ((507035, 507036), Kind.DEVICE_ERROR, "a vector core faulted", _FAULTED),
    ((507042, 507044), Kind.DEVICE_ERROR, "a core read out of range", _FAULTED),
    ((507043, 507045), Kind.DEVICE_ERROR, "a core wrote out of range", _FAULTED),
    # The runtime calls it a "suspect remote error", also where only one NPU is used.
    ((507057,), Kind.DEVICE_ERROR, "an access to global memory failed", _OUTSIDE_GM),
    ((507011,), Kind.DEVICE_ERROR, "a task on the stream failed", _FAULTED),
    ((507013,), Kind.DEVICE_ERROR, "a DMA transfer failed", _FAULTED),
    (
        (507018,),
        Kind.DEVICE_ERROR,
        "the AI CPU faulted",
        "many causes share this code, a stalled kernel among them: read ~/ascend/log",
    ),
    (
        (207001, 207018),
        Kind.DEVICE_ERROR,
        "the card is out of memory",
        "`npu-smi info` shows who else is using it",
    ),
    (
        (107001, 507033),
        Kind.DEVICE_ERROR,
        "the runtime cannot set the card up",
        "`npu-smi info` shows its health; another container may have it",
    ),
    ((107022, 107023), Kind.DEVICE_ERROR, "the card's tasks were aborted", _FALLOUT),
    ((507000, 507001, 507899, 507901), Kind.DEVICE_ERROR, "the runtime or driver failed", _FALLOUT),
    ((507010,), Kind.DEVICE_ERROR, "the card lost its heartbeat", _HARDWARE),
    ((507053, 507054), Kind.DEVICE_ERROR, "the card's memory is faulty", _HARDWARE),
    ((507055, 507056), Kind.DEVICE_ERROR, "an access to another NPU failed", _PEER),
)


def code_in(text: str) -> int | None:
    found = _CODE.search(text)
    return int(found[1]) if found else None


def decode(text: str) -> Finding:
    code, detail = code_in(text), text.strip()[:8000]
    for codes, kind, meaning, hint in _MEANINGS:
        if code in codes:
            message = f"{meaning} (device error {code})"
            return Finding(kind=kind, message=message, hint=hint, detail=detail)
    headline = detail.partition("\n")[0][:300]
    return Finding(
        kind=Kind.DEVICE_ERROR,
        message=f"device error {code}" if code else f"device error: {headline}",
        hint="the card's own account is in ~/ascend/log",
        detail=detail,
    )
