"""The checks, in the order in which their subjects depend on each other."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from harness.devices import cann, discovery, locks
from harness.devices.spec import SIMULATOR, DeviceSpec, cores
from harness.doctor import disagreements, system
from harness.doctor.sample import run_sample
from harness.errors import BusyError, CannotJudgeError
from harness.execute.task import Task, Workspace
from harness.fleet.jobs import DescribeToolchain, ListCases, ListMissingParts
from harness.fleet.pool import Pool
from harness.fleet.ray_head import RayHead
from harness.fleet.runner import JobError
from harness.fleet.supervisor import Supervisor, SupervisorConfig, UnusableError
from harness.paths import cache_dir
from harness.reports.text import plural
from harness.results import Result
from harness.session.options import Options
from harness.session.tasks import supervisor_config, task_for

_COMPILER_REMEDY = "reinstall ptoas (0.80 or newer), or check the --toolchain folder"


class Check(NamedTuple):
    subject: str
    state: Literal["ok", "fault", "warn", "busy", "none"]
    text: str
    remedy: str = ""
    items: Sequence[str] = ()


def run_checks(options: Options, sample_size: int) -> Iterator[Check]:
    yield (cache := _folder("cache", lambda: cache_dir(""), "PTO_HARNESS_CACHE"))
    if cache.state == "fault":
        return
    root = Path(__file__).with_name("self_test")
    config = supervisor_config(options, Workspace(root, options.toolchain))
    with Pool(1) as pool:
        compiler, tasks = _compiler(pool, config, options)
        yield compiler
        if tasks:
            yield _private_parts(pool, config)
            yield _device(SIMULATOR, config, tasks, "simulator")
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
        sound = []
        checks = threads.map(lambda card: _device(card, config, runnable, card.name), cards)
        for card, check in zip(cards, checks, strict=True):
            yield check
            if check.state == "ok":
                sound.append(card)
    if sample_size and runnable and sound:
        yield _sample(sample_size, sound[0], options, compiler.text)


def _folder(subject: str, make: Callable[[], Path], variable: str) -> Check:
    remedy = f"make it writable, or name another folder in {variable}"
    try:
        path = make()
    except OSError as error:
        return Check(subject, "fault", str(error), remedy)
    if not os.access(path, os.W_OK):
        return Check(subject, "fault", f"{path} is not writable", remedy)
    return Check(subject, "ok", str(path))


def _compiler(pool: Pool, config: SupervisorConfig, options: Options) -> tuple[Check, list[Task]]:
    workspace = config.workspace
    try:
        version, digest = pool.submit(workspace, DescribeToolchain(), config.deadlines).result()
        cases = pool.submit(workspace, ListCases("cases/adding.py"), config.deadlines).result()
    except CannotJudgeError as error:
        return _unloadable(str(error)), []
    except JobError as error:
        return Check("compiler", "fault", error.finding.message, _COMPILER_REMEDY), []
    tasks = [task_for(case, workspace, options) for case in cases]
    return Check("compiler", "ok", f"ptoas {version}, toolchain {digest[:12]}"), tasks


def _unloadable(error: str) -> Check:
    if (outdated := system.outdated_library(error)) is not None:
        return Check("compiler", "fault", *outdated)
    return Check("compiler", "fault", error, _COMPILER_REMEDY)


def _private_parts(pool: Pool, config: SupervisorConfig) -> Check:
    remedy = "upgrade pto-harness, or use a ptoas that has them, such as 0.80"
    try:
        missing = pool.submit(config.workspace, ListMissingParts(), config.deadlines).result()
    except JobError as error:
        return Check("internals", "fault", error.finding.message, remedy)
    if missing:
        return Check("internals", "fault", f"ptoas lacks {'; '.join(missing)}", remedy)
    return Check("internals", "ok", "ptoas has each private part that the harness uses")


def _ray() -> Check:
    head = RayHead(1)
    try:
        head.address()
    except CannotJudgeError as error:
        remedy = "Ray needs loopback, and room in /tmp and /dev/shm; one device runs without it"
        return Check("Ray", "fault", str(error), remedy)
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
        remedy = "compare `npu-smi info -m` with --device, " + ", ".join(discovery.GRANTS)
        return Check("NPUs", "fault", str(error), remedy), []
    grants = [name for name in discovery.GRANTS if name in os.environ]
    origin = "--device" if options.device.npus else " and ".join(grants)
    chosen = f"chosen by {origin}" if origin else "all there are: no grant is set"
    text = f"{len(npus)} {arch}, {chosen}; driver {cann.driver_version()}"
    return Check("NPUs", "ok", text), [DeviceSpec.of(npu, arch) for npu in npus]


def _cann() -> Check:
    try:
        return Check("CANN", "ok", f"{cann.version()} in {cann.home()}")
    except cann.SetupError as error:
        return Check("CANN", "fault", error.fault, error.remedy)


def _torch_npu() -> Check:
    try:
        return Check("torch-npu", "ok", cann.import_runtime())
    except cann.SetupError as error:
        return Check("torch-npu", "fault", error.fault, error.remedy)


def _build(pool: Pool, tasks: Sequence[Task], card: DeviceSpec) -> Check:
    for result in pool.compile(tasks, card):
        if isinstance(result, Result):
            remedy = "use a CANN that ptoas fits"
            if card.arch == "a3":
                remedy += ", and set PTO_ISA_PATH to a checkout of pto-isa"
            return Check("build", "fault", _failure(result), remedy)
    return Check("build", "ok", f"ptoas and bisheng build a kernel for {card.arch}")


def _device(
    device: DeviceSpec, config: SupervisorConfig, tasks: Sequence[Task], subject: str
) -> Check:
    with closing(Supervisor(device, config)) as supervisor:
        try:
            supervisor.open()
        except BusyError as error:
            return Check(subject, "busy", f"not tested: {error}")
        except UnusableError as error:
            return Check(subject, "fault", str(error), _card_remedy(device))
        for task in tasks:
            if not (result := supervisor.run(task).result).status.acceptable:
                remedy = "the canary passed, so suspect the toolchain: try another ptoas or CANN"
                return Check(
                    subject,
                    "fault",
                    _failure(result),
                    _COMPILER_REMEDY if device.simulated else remedy,
                )
    passed = [] if device.simulated else ["canary"]
    if tasks:
        passed.append("self-test")
    where = f" (/dev/davinci{device.npu.physical})" if device.npu else ""
    return Check(subject, "ok", f"{' and '.join(passed)} passed{where}")


def _sample(size: int, card: DeviceSpec, options: Options, compiler: str) -> Check:
    try:
        sample = run_sample(size, card, options)
    except BusyError as error:
        return Check("sample", "busy", f"not run: {error}")
    except UnusableError as error:
        return Check("sample", "fault", f"{card.name}: {error}", _card_remedy(card))
    except JobError as error:
        return Check("sample", "fault", error.finding.message, _COMPILER_REMEDY)
    if not sample.pairs:
        return Check("sample", "fault", "the simulator passes no shipped case", _COMPILER_REMEDY)
    both, cases = f"{card.name} and the simulator", plural(len(sample.pairs), "case")
    lines = [disagreements.line_of(pair) for pair in sample.pairs if not pair.agrees]
    if not (lines or sample.stopped):
        return Check("sample", "ok", f"{both} agree on {cases}")
    text = f"{both} disagree on {len(lines)} of {cases}"
    if sample.stopped:
        text += f"; the rest did not run: {sample.stopped}"
    path = disagreements.write_file(sample, card.npu.name if card.npu else "", compiler)
    return Check("sample", "warn", text, f"send {path} to the maintainers of pto-harness", lines)


def _card_remedy(device: DeviceSpec) -> str:
    npu = device.npu
    options = ""
    if npu and npu.card is not None:
        options = f" -t health -i {npu.card}"
        if device.arch == "a3":  # a 950's npu-smi rejects -c
            options += f" -c {npu.chip}"
    return (
        f"see `npu-smi info{options}`, and ask whoever keeps the box for a reset; "
        "if every card fails, check that CANN's operator package is installed"
    )


def _failure(result: Result) -> str:
    return result.findings[0].message if result.findings else result.status
