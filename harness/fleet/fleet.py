"""Tasks in, results out, on whatever devices a run has."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from harness.compiler import toolchain
from harness.devices.spec import DeviceRequest, DeviceSpec
from harness.errors import CannotJudgeError
from harness.execute.task import Compiled, Task
from harness.execute.verdict import not_run, only_compiled
from harness.fleet.device_handle import DeviceHandle, Observer, SupervisorLostError
from harness.fleet.pool import Pool
from harness.fleet.queued_task import QueuedTask
from harness.fleet.ray_head import RayHead, private_environment
from harness.fleet.runner import ClosedError, Runner
from harness.fleet.scheduler import Scheduler
from harness.fleet.supervisor import Supervisor, SupervisorConfig
from harness.results import DeviceEvent, DeviceInfo, Result

if TYPE_CHECKING:
    from harness.fleet.ray_actors import Host

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class FleetConfig:
    """Where a run's devices are."""

    request: DeviceRequest
    arch: str | None = None
    ray_address: str = ""
    wait: float = 0.0


class Fleet:
    """Nothing starts before the first `submit`, and everything ends with `close`.

    `specs` may be shortened before that. A single local device needs no Ray, and takes over
    `runner`, which is likely warm.
    """

    def __init__(
        self,
        fleet_config: FleetConfig,
        config: SupervisorConfig,
        observer: Observer,
        runner: Runner | None = None,
    ) -> None:
        self._fleet_config, self._config, self._observer, self._runner = (
            fleet_config,
            config,
            observer,
            runner,
        )
        self._began = time.monotonic()
        self._cleanup = ExitStack()
        self._changing = threading.RLock()
        self._closed = False
        self._head: RayHead | None = None
        self._scheduler: Scheduler | None = None
        self._hosts: dict[str, Host] = {}
        self._problem = ""
        try:
            self.specs = (
                self._join()
                if fleet_config.ray_address
                else fleet_config.request.resolve(fleet_config.arch)
            )
        except BaseException:
            self.close()
            raise

    @property
    def simulated(self) -> bool:
        return self.specs[0].simulated

    @property
    def devices(self) -> tuple[DeviceInfo, ...]:
        """Those that have opened."""
        opened = self._scheduler.devices if self._scheduler else {}
        return tuple(opened[spec.name] for spec in self.specs if spec.name in opened)

    @property
    def events(self) -> tuple[DeviceEvent, ...]:
        return tuple(self._scheduler.events) if self._scheduler else ()

    @property
    def problem(self) -> str:
        return self._problem or (self._scheduler.problem if self._scheduler else "")

    def clock(self) -> float:
        return time.monotonic() - self._began

    def warm_up(self) -> None:
        """Start Ray now, if these devices will need it."""
        with self._changing:
            if len(self.specs) > 1 and not (self._head or self._hosts or self._closed):
                _log.info("starting Ray for %d devices", len(self.specs))
                self._head = RayHead(
                    len(self.specs),
                    share_parent=self.simulated,  # a card's start is nearly all torch and CANN
                    compiler=toolchain.compiler_in(self._config.workspace.toolchain),
                )
                self._cleanup.callback(self._head.stop)

    def submit(
        self,
        tasks: Sequence[Task],
        seconds: Callable[[str], float] = lambda id: 0.0,
        *,
        compiled: bool = False,
    ) -> list[Future[Result]]:
        """No future ever raises.

        `seconds` says how long a case took before. Tasks for cards are compiled first, unless they
        are `compiled` already.
        """

        def admit(queued_tasks: list[QueuedTask]) -> None:
            if not (self.simulated or compiled):
                queued_tasks = [queued for queued, _ in self._compile(queued_tasks)]
            if queued_tasks:
                self._started().add(queued_tasks, seconds)

        return self._in_background(admit, tasks)

    def compile_only(self, tasks: Sequence[Task]) -> list[Future[Result]]:
        """No device is opened."""

        def report(queued_tasks: list[QueuedTask]) -> None:
            arch = self.specs[0].arch
            for queued, compiled in self._compile(queued_tasks):
                queued.future.set_result(only_compiled(queued.task.case, compiled, arch))

        return self._in_background(report, tasks)

    def close(self) -> None:
        """Futures that are not done by now never will be."""
        self._closed = True
        with self._changing:
            self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _in_background(
        self, work: Callable[[list[QueuedTask]], None], tasks: Sequence[Task]
    ) -> list[Future[Result]]:
        queued_tasks = [QueuedTask(task) for task in tasks]

        def attempt() -> None:
            try:
                work(queued_tasks)
            except Exception as error:
                if not self._closed:
                    self._problem = str(error) or repr(error)
                    for queued in queued_tasks:
                        if not queued.future.done():
                            queued.future.set_result(not_run(queued.task.case, self._problem))

        if queued_tasks:
            threading.Thread(target=attempt, daemon=True).start()
        return [queued.future for queued in queued_tasks]

    def _compile(self, queued_tasks: list[QueuedTask]) -> Iterator[tuple[QueuedTask, Compiled]]:
        """On CPUs, before a card is taken. The other tickets end here."""
        self._observer.note(f"compiling {len(queued_tasks):,} cases for {self.specs[0].arch}")
        tasks = [queued.task for queued in queued_tasks]
        with Pool(len(self.specs) if self.simulated else None) as pool:
            self._on_close(pool.close)
            if self._hosts:
                answers = self._compile_on_hosts(tasks)
            else:
                answers = pool.compile(tasks, self.specs[0])
            for queued, answer in zip(queued_tasks, answers, strict=True):
                if isinstance(answer, Compiled):
                    yield queued, answer
                else:
                    queued.future.set_result(answer)

    def _compile_on_hosts(self, tasks: Sequence[Task]) -> Iterable[Compiled | Result]:
        """Each host has a cache of its own."""
        devices = {spec.host: spec for spec in self.specs}
        with ThreadPoolExecutor(len(devices)) as threads:
            jobs = [
                threads.submit(self._hosts[name].compile, tasks, d) for name, d in devices.items()
            ]
        for job in jobs:
            with suppress(SupervisorLostError):
                return job.result()
        raise CannotJudgeError("every host of the cluster was lost")

    def _started(self) -> Scheduler:
        with self._changing:
            if self._closed:
                raise ClosedError
            if self._scheduler is None:
                handles = self._handles()
                for handle in handles:
                    self._cleanup.callback(handle.close)
                self._scheduler = Scheduler(
                    handles, self._observer, self.clock, self._fleet_config.wait
                )
                self._cleanup.callback(self._scheduler.close)
            return self._scheduler

    def _handles(self) -> Sequence[DeviceHandle]:
        if len(self.specs) == 1 and not self._hosts:
            return [Supervisor(self.specs[0], self._config, self._runner)]
        self._observer.note(f"starting {len(self.specs)} devices")
        if self._runner is not None:
            self._runner.close()
        self.warm_up()
        if self._head is not None:
            os.environ.update(private_environment())
        from harness.fleet import ray_actors

        shared_parent = None
        if self._head is not None:
            ray_actors.connect(self._head.address())
            shared_parent = self._head.shared_parent
            self._cleanup.callback(ray_actors.disconnect)
        return [
            ray_actors.ActorHandle(spec, self._config, self._hosts.get(spec.host), shared_parent)
            for spec in self.specs
        ]

    def _join(self) -> list[DeviceSpec]:
        """The devices of every host. Hosts without NPUs are left out if any host has some."""
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        from harness.fleet import ray_actors

        ray_actors.connect(self._fleet_config.ray_address)
        self._cleanup.callback(ray_actors.disconnect)
        specs, problems = [], []
        for host in ray_actors.hosts():
            self._hosts[host.name] = host
            try:
                specs += host.devices(self._fleet_config.request, self._fleet_config.arch)
            except Exception as error:
                problems.append(f"{host.name}: {error}")
        cards = [spec for spec in specs if not spec.simulated]
        if problems and not cards:
            raise CannotJudgeError("; ".join(problems))
        for problem in problems:
            self._observer.note(f"left out {problem}")
        if len(archs := {spec.arch for spec in cards}) > 1:
            raise CannotJudgeError(f"the cluster mixes {' and '.join(sorted(archs))}: pass --arch")
        return cards or specs

    def _on_close(self, callback: Callable[[], None]) -> None:
        with self._changing:
            if self._closed:
                raise ClosedError
            self._cleanup.callback(callback)
