"""Workers on this host's cores, for jobs that need no device: compiling, making goldens."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import LifoQueue
from typing import Self, TypeVar

from msgspec.structs import replace

from harness.devices.spec import DeviceSpec, cores
from harness.errors import CannotJudgeError
from harness.execute.task import Compiled, Deadlines, Task, Workspace
from harness.execute.verdict import not_run
from harness.fleet.jobs import CompileCase, Job, SimulateCase
from harness.fleet.retries import DISTURBANCES
from harness.fleet.runner import JobError, Runner
from harness.fleet.supervisor import lost_result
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

    def compile(self, tasks: Sequence[Task], device: DeviceSpec) -> Iterator[Compiled | Result]:
        """Fill the cache for a kind of device. The answers come in order."""
        jobs = [self.lend(partial(call_for_case, CompileCase(t, device), t)) for t in tasks]
        return (job.result() for job in jobs)

    def simulate(self, task: Task, arch: str) -> Future[Result]:
        return self.lend(partial(call_for_case, SimulateCase(task, arch), task))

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


def call_for_case(job: Job[T | Result], task: Task, runner: Runner) -> T | Result:
    """Whatever happens to the worker, the case gets an answer."""
    for tries_left in reversed(range(DISTURBANCES)):
        try:
            answer = runner.call(task.workspace, job, task.deadlines)
        except CannotJudgeError as error:
            return not_run(task.case, str(error))
        except JobError as error:
            if error.killed and tries_left:  # that says nothing of the case
                continue
            answer = lost_result(task, error)
        break
    if isinstance(answer, Result) and not answer.status.acceptable:
        return replace(answer, output=runner.output)
    return answer
