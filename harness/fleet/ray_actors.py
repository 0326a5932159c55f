"""One Ray actor for each device, on a private cluster or on the user's."""

import dataclasses
import errno
import logging
import math
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import ray
from msgspec.structs import replace
from ray.exceptions import GetTimeoutError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness.devices.spec import DeviceRequest, DeviceSpec
from harness.errors import CannotJudgeError
from harness.execute.task import Compiled, Phase, Task, Workspace
from harness.fleet import shipping
from harness.fleet.device_handle import SupervisorLostError
from harness.fleet.log_relay import send_records
from harness.fleet.parent_handle import SharedParent
from harness.fleet.pool import Pool
from harness.fleet.runner import Runner
from harness.fleet.supervisor import AttemptReport, Supervisor, SupervisorConfig, SupervisorEvent
from harness.results import DeviceInfo, Result

_POLL_SECONDS = 3.0
_own_node: list[tuple[str, int]] = []  # where the Ray node of this process listens


def connect(address: str) -> None:
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        raise CannotJudgeError(f"cannot join Ray at {address}: {error}") from None
    own = ray.get_runtime_context().get_node_id()
    [node] = (node for node in ray.nodes() if node["NodeID"] == own)
    _own_node[:] = [(node["NodeManagerAddress"], node["NodeManagerPort"])]


def disconnect() -> None:
    ray.shutdown()


class Host:
    """A node of the user's cluster. It shares no files with us, so it gets copies."""

    def __init__(self, name: str, node: str) -> None:
        self.name = name
        self.placement = NodeAffinitySchedulingStrategy(node, soft=False)
        self._copies: dict[Workspace, Workspace] = {}
        self._shipping = threading.Lock()

    def call(self, function: Callable[..., Any], *args: object) -> Any:
        remote = ray.remote(function).options(num_cpus=0, scheduling_strategy=self.placement)
        return _get(remote.remote(*args), math.inf)

    def devices(self, request: DeviceRequest, arch: str | None) -> list[DeviceSpec]:
        found = self.call(_resolve, request, arch)
        return [dataclasses.replace(device, host=self.name) for device in found]

    def moved(self, task: Task) -> Task:
        return replace(task, workspace=self.copy_of(task.workspace))

    def compile(self, tasks: Sequence[Task], device: DeviceSpec) -> list[Compiled | Result]:
        results: list[Compiled | Result] = self.call(
            _compile, [self.moved(task) for task in tasks], device
        )
        return results

    def copy_of(self, workspace: Workspace) -> Workspace:
        with self._shipping:
            if workspace not in self._copies:
                self._copies[workspace] = self._ship(workspace)
            return self._copies[workspace]

    def _ship(self, workspace: Workspace) -> Workspace:
        root, toolchain = workspace.root, workspace.toolchain
        return Workspace(
            self.call(shipping.unpack, shipping.pack_project(root)),
            toolchain and self.call(shipping.unpack, shipping.pack_toolchain(toolchain)),
        )


def hosts() -> list[Host]:
    nodes = sorted(
        (node["NodeManagerHostname"], node["NodeID"]) for node in ray.nodes() if node["Alive"]
    )
    shared = Counter(name for name, _ in nodes)
    return [Host(name if shared[name] == 1 else f"{name}-{id[:6]}", id) for name, id in nodes]


def _resolve(request: DeviceRequest, arch: str | None) -> list[DeviceSpec]:
    return request.resolve(arch)


def _compile(tasks: Sequence[Task], device: DeviceSpec) -> list[Compiled | Result]:
    with Pool() as pool:
        return list(pool.compile(tasks, device))


class _LoggingSupervisor(Supervisor):
    def __init__(
        self, device: DeviceSpec, config: SupervisorConfig, shared_parent: SharedParent | None
    ) -> None:
        send_records()
        super().__init__(device, config, Runner(shared_parent))


_Actor = ray.remote(num_cpus=0)(_LoggingSupervisor)


class ActorHandle:
    """Ray neither restarts the actor nor picks its card: it could come back on another one."""

    def __init__(
        self,
        device: DeviceSpec,
        config: SupervisorConfig,
        host: Host | None,
        shared_parent: SharedParent | None,
    ) -> None:
        self.device = device
        self._config, self._host = config, host
        self._shared_parent = shared_parent
        self._actor: Any = None
        self._closed = False

    def open(self) -> tuple[DeviceInfo, tuple[SupervisorEvent, ...]]:
        if self._actor is None and not self._closed:
            _check_own_node()
            config, placement = self._config, None
            if self._host is not None:
                config = replace(config, workspace=self._host.copy_of(config.workspace))
                placement = self._host.placement
            placed = _Actor.options(scheduling_strategy=placement)
            self._actor = placed.remote(self.device, config, self._shared_parent)
        opened: tuple[DeviceInfo, tuple[SupervisorEvent, ...]] = self._call("open", (), 0)
        return opened

    def run(self, task: Task) -> AttemptReport:
        task = self._host.moved(task) if self._host else task
        report: AttemptReport = self._call("run", (task,), sum(map(task.deadlines.of, Phase)))
        return report

    def close(self) -> None:
        self._closed = True
        self._kill()

    def _call(self, method: str, args: tuple[object, ...], seconds: float) -> Any:
        if (actor := self._actor) is None:
            raise SupervisorLostError("its actor is gone")
        # The actor keeps the real deadlines. This one is for an actor that has itself frozen.
        limit = seconds + 4 * self._config.deadlines.start
        try:
            return _get(getattr(actor, method).remote(*args), limit)
        except SupervisorLostError:
            self._kill()
            raise

    def _kill(self) -> None:
        """Its warm parent notices, and ends the worker."""
        actor, self._actor = self._actor, None
        if actor is not None and _own_node_lives():
            ray.kill(actor)


def _get(reference: Any, limit: float) -> Any:
    deadline = time.monotonic() + limit
    while time.monotonic() < deadline:
        try:
            return ray.get(reference, timeout=_POLL_SECONDS)
        except RayTaskError as error:
            raise error.cause from None
        except GetTimeoutError:
            _check_own_node()
        except RayError as error:
            raise SupervisorLostError(
                f"Ray lost the actor or its host ({type(error).__name__})"
            ) from None
    raise SupervisorLostError(f"no answer from Ray in {limit:g} s")


def _check_own_node() -> None:
    if not _own_node_lives():
        raise SupervisorLostError("Ray has died on this host; --resume finishes the run")


def _own_node_lives() -> bool:
    """Without it Ray fails no call. It never answers, or it ends this process after a minute."""
    with socket.socket() as probe:
        probe.settimeout(_POLL_SECONDS)
        return probe.connect_ex(_own_node[0]) != errno.ECONNREFUSED
