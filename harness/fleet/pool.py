"""Workers on this host's cores, for jobs that need no device: compiling, making goldens."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import LifoQueue
from typing import Self, TypeVar

from msgspec.structs import replace

from harness.devices.spec import DeviceSpec, cores
from harness.execute.task import Deadlines, Task, Workspace
from harness.fleet.blame import DISTURBANCES
from harness.fleet.jobs import Job
from harness.fleet.runner import Runner
from harness.fleet.supervisor import run_task
from harness.results import Result

T = TypeVar("T")

_MOST = 64  # a big box has hundreds of cores, and other users


class Pool:
    """Workers start as they are needed."""

    def __init__(self, size: int | None = None) -> None:
        self._runners = [Runner() for _ in range(min(size or cores(), _MOST))]
        self._idle: LifoQueue[Runner] = LifoQueue()
        for runner in self._runners:
            self._idle.put(runner)
        self._threads = ThreadPoolExecutor(len(self._runners), "pool")

    def submit(self, workspace: Workspace, job: Job[T], deadlines: Deadlines) -> Future[T]:
        """The future raises `JobError` if the job raises, hangs or crashes."""
        return self.lend(lambda runner: runner.call(workspace, job, deadlines))

    def compile(self, tasks: Sequence[Task], device: DeviceSpec) -> Iterator[Result]:
        """Fill the cache for a kind of device. What compiles comes back `skipped`, in order."""

        def build(task: Task) -> Future[Result]:
            only = replace(task, compile_only=True)
            return self.lend(lambda runner: undisturbed(runner, only, device))

        return (future.result() for future in [build(task) for task in tasks])

    def lend(self, use: Callable[[Runner], T]) -> Future[T]:
        def lent() -> T:
            runner = self._idle.get()
            try:
                return use(runner)
            finally:
                self._idle.put(runner)

        return self._threads.submit(lent)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for runner in self._runners:
            runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def undisturbed(runner: Runner, task: Task, device: DeviceSpec) -> Result:
    """A worker that someone killed says nothing of the case."""
    for _ in range(DISTURBANCES):
        if not (visit := run_task(runner, task, device)).disturbed:
            break
    return visit.result
