"""The checks, in the order in which their subjects depend on each other."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from harness.devices import cann, discovery, locks
from harness.devices.spec import DeviceSpec, cores
from harness.errors import BusyError, CannotJudgeError
from harness.execute.task import Task, Workspace
from harness.fleet.jobs import DescribeToolchain, ListCases, ListMissingParts
from harness.fleet.pool import Pool
from harness.fleet.ray_head import RayHead
from harness.fleet.runner import JobError
from harness.fleet.supervisor import Duty, Supervisor, UnusableError
from harness.paths import cache_dir
from harness.results import Result
from harness.session.options import Options
from harness.session.session import duty_for, task_for

_MEND_COMPILER = "reinstall ptoas (0.80 or newer), or check the --toolchain folder"


class Check(NamedTuple):
    subject: str
    state: Literal["ok", "fault", "busy", "none"]
    text: str
    mend: str = ""


def examine(options: Options) -> Iterator[Check]:
    yield (cache := _folder("cache", lambda: cache_dir(""), "PTO_HARNESS_CACHE"))
    if cache.state == "fault":
        return
    root = Path(__file__).with_name("self_test")
    duty = duty_for(options, Workspace(root, options.toolchain))
    with Pool(1) as pool:
        compiler, tasks = _compiler(pool, duty, options)
        yield compiler
        if tasks:
            yield _private_parts(pool, duty)
            yield _device(DeviceSpec(kind="sim", index=0, arch="a5"), duty, tasks, "simulator")
        yield _ray()
        found, cards = _npus(options)
        yield found
        if found.state == "none":
            return
        software = [_cann(), _torch_npu(), _folder("locks", locks.folder, "PTO_HARNESS_LOCKS")]
        yield from software
        if not (cards and tasks) or any(check.state == "fault" for check in software):
            return
        yield (build := _build(pool, tasks, cards[0]))
    runnable = tasks if build.state == "ok" else []
    with ThreadPoolExecutor(len(cards)) as threads:
        yield from threads.map(lambda card: _device(card, duty, runnable, card.name), cards)


def _folder(subject: str, make: Callable[[], Path], variable: str) -> Check:
    mend = f"make it writable, or name another folder in {variable}"
    try:
        path = make()
    except OSError as error:
        return Check(subject, "fault", str(error), mend)
    if not os.access(path, os.W_OK):
        return Check(subject, "fault", f"{path} is not writable", mend)
    return Check(subject, "ok", str(path))


def _compiler(pool: Pool, duty: Duty, options: Options) -> tuple[Check, list[Task]]:
    workspace = duty.workspace
    try:
        version, digest = pool.submit(workspace, DescribeToolchain(), duty.deadlines).result()
        cases = pool.submit(workspace, ListCases("cases/adding.py"), duty.deadlines).result()
    except CannotJudgeError as error:
        return Check("compiler", "fault", str(error), _MEND_COMPILER), []
    except JobError as error:
        return Check("compiler", "fault", error.finding.message, _MEND_COMPILER), []
    tasks = [task_for(case, workspace, options) for case in cases]
    return Check("compiler", "ok", f"ptoas {version}, toolchain {digest[:12]}"), tasks


def _private_parts(pool: Pool, duty: Duty) -> Check:
    mend = "upgrade pto-harness, or use a ptoas that has them, such as 0.80"
    try:
        missing = pool.submit(duty.workspace, ListMissingParts(), duty.deadlines).result()
    except JobError as error:
        return Check("internals", "fault", error.finding.message, mend)
    if missing:
        return Check("internals", "fault", f"ptoas lacks {'; '.join(missing)}", mend)
    return Check("internals", "ok", "ptoas has each private part that the harness uses")


def _ray() -> Check:
    head = RayHead(1)
    try:
        head.address()
    except CannotJudgeError as error:
        mend = "Ray needs loopback, and room in /tmp and /dev/shm; one device runs without it"
        return Check("Ray", "fault", str(error), mend)
    finally:
        head.stop()
    return Check("Ray", "ok", f"{metadata.version('ray')} starts on loopback")


def _npus(options: Options) -> tuple[Check, list[DeviceSpec]]:
    if options.device.simulated:
        return Check("NPUs", "none", "--device asks for simulated devices"), []
    try:
        if not (npus := discovery.granted_npus(options.device.npus)):
            return Check("NPUs", "none", f"runs here use {cores()} simulated devices"), []
        arch = discovery.architecture(npus, options.arch)
    except CannotJudgeError as error:
        mend = "compare `npu-smi info -m` with --device, " + " and ".join(discovery.GRANTS)
        return Check("NPUs", "fault", str(error), mend), []
    grants = [name for name in discovery.GRANTS if name in os.environ]
    origin = "--device" if options.device.npus else " and ".join(grants)
    chosen = f"chosen by {origin}" if origin else "all there are: no grant is set"
    text = f"{len(npus)} {arch}, {chosen}; driver {cann.driver_version()}"
    return Check("NPUs", "ok", text), [DeviceSpec.of(npu, arch) for npu in npus]


def _cann() -> Check:
    try:
        return Check("CANN", "ok", f"{cann.version()} in {cann.home()}")
    except cann.SetupError as error:
        return Check("CANN", "fault", error.fault, error.mend)


def _torch_npu() -> Check:
    try:
        return Check("torch-npu", "ok", cann.import_runtime())
    except cann.SetupError as error:
        return Check("torch-npu", "fault", error.fault, error.mend)


def _build(pool: Pool, tasks: Sequence[Task], card: DeviceSpec) -> Check:
    for result in pool.compile(tasks, card):
        if isinstance(result, Result):
            headers = ", and set PTO_ISA_PATH to a checkout of pto-isa" * (card.arch == "a3")
            return Check("build", "fault", _failure(result), f"use a CANN that ptoas fits{headers}")
    return Check("build", "ok", f"ptoas and bisheng build a kernel for {card.arch}")


def _device(device: DeviceSpec, duty: Duty, tasks: Sequence[Task], subject: str) -> Check:
    with closing(Supervisor(device, duty)) as supervisor:
        try:
            supervisor.open()
        except BusyError as error:
            return Check(subject, "busy", f"not tested: {error}")
        except UnusableError as error:
            return Check(subject, "fault", str(error), _mend_card(device))
        for task in tasks:
            if not (result := supervisor.run(task).result).status.well:
                mend = "the canary passed, so suspect the toolchain: try another ptoas or CANN"
                return Check(
                    subject, "fault", _failure(result), _MEND_COMPILER if device.simulated else mend
                )
    passed = ["canary"] * (not device.simulated) + ["self-test"] * bool(tasks)
    where = f" (/dev/davinci{device.npu.physical})" if device.npu else ""
    return Check(subject, "ok", f"{' and '.join(passed)} passed{where}")


def _mend_card(device: DeviceSpec) -> str:
    npu = device.npu
    named = npu and npu.card is not None and f" -t health -i {npu.card} -c {npu.chip}"
    return (
        f"see `npu-smi info{named or ''}`, and ask whoever keeps the box for a reset; "
        "if every card fails, check that CANN's operator package is installed"
    )


def _failure(result: Result) -> str:
    return result.findings[0].message if result.findings else result.status
