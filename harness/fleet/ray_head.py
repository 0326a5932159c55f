"""A private Ray cluster: loopback only, behind a token, silent towards the outside.

It lives in a process of its own, which kills all of it when the run ends, even by SIGKILL. Left to
itself Ray lets two agents linger, and a failed start can leave its server running.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path
from typing import Any, NoReturn

from harness.errors import CannotJudgeError
from harness.fleet import processes, ray_worker, warm_copies
from harness.fleet.parent_handle import SharedParent, start_shared_parent

_READY = "address: "


def private_environment() -> dict[str, str]:
    """Must be in place before `import ray`, in the cluster and in its driver."""
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, what keeps Ray on loopback
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "RAY_memory_monitor_refresh_ms": "0",  # it would kill actors for their workers' memory
        "RAY_enable_metrics_collection": "0",
        "RAY_task_events_report_interval_ms": "0",  # or Ray remembers every call
    }


_TOKEN = secrets.token_hex(32)  # one a process: Ray reads it only once


class RayHead:
    def __init__(
        self, actors: int, *, share_parent: bool = False, compiler: Path | None = None
    ) -> None:
        """With `share_parent`, it also keeps a warm parent that has `compiler` imported."""
        self.shared_parent: SharedParent | None = None  # known once the cluster is up
        self._share_parent, self._compiler = share_parent, compiler
        shared = [str(compiler or "")] if share_parent else []
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(actors), *shared],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | private_environment(),
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )

    def address(self) -> str:
        """Wait until the cluster is up."""
        assert self._process.stdout is not None
        printed = []
        for line in self._process.stdout:
            if line.startswith(_READY):
                address, folder = line.removeprefix(_READY).split()
                if self._share_parent:
                    self.shared_parent = _shared_parent(folder, self._compiler)
                return address
            printed.append(line)
        raise CannotJudgeError(f"Ray does not start:\n{''.join(printed[-6:]).rstrip()}")

    def stop(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        if self._process.wait():  # it was killed, and has left Ray's agents behind
            processes.kill_group(self._process.pid)


def _shared_parent(folder: str, compiler: Path | None) -> SharedParent:
    return SharedParent(f"{folder}/parents", compiler)


def _keep(actors: str, compiler: str | None = None) -> NoReturn:
    processes.adopt_orphans()
    # Not $TMPDIR: Ray's socket paths must stay within 107 bytes. Only this user can enter it.
    folder = tempfile.mkdtemp(prefix="pto-harness-ray-", dir="/tmp")
    scratch = os.environ["TMPDIR"] = tempfile.mkdtemp(prefix="pto-harness-")  # of all we will kill

    def end() -> NoReturn:
        processes.kill_descendants(patience=15)
        for each in (folder, scratch):
            shutil.rmtree(each, ignore_errors=True)
        os._exit(0)

    def end_with_the_run() -> None:
        os.read(0, 1)
        end()

    try:
        if compiler is not None:
            start_shared_parent(_shared_parent(folder, Path(compiler) if compiler else None))
        _fork_warm_workers(f"{folder}/workers")
        threading.Thread(target=end_with_the_run).start()
        # Ray opens its own folder to every user.
        node = _start_ray(int(actors), f"{folder}/ray")
        print(f"\n{_READY}{node.gcs_address} {folder}", flush=True)
        _silence()
        threading.Event().wait()
    except BaseException:
        traceback.print_exc()
    end()


def _silence() -> None:
    """The front end reads our output only until the cluster is up."""
    with open(os.devnull, "w") as quiet:  # noqa: PTH123
        os.dup2(quiet.fileno(), 1)
        os.dup2(quiet.fileno(), 2)


def _fork_warm_workers(address: str) -> None:
    """Before Ray has started any thread in this process."""
    import ray  # noqa: F401

    os.environ[ray_worker.ADDRESS_VARIABLE] = address
    head = os.getpid()
    with warm_copies.listen(address) as listener:
        if os.fork() == 0:
            try:
                processes.die_with_parent(head)
                _silence()
                ray_worker.serve_copies(listener)
            finally:
                os._exit(1)


def _start_ray(actors: int, folder: str) -> Any:
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    # Even with the dashboard and statistics off, this process asks cloud metadata addresses.
    Node.start_api_server = lambda *args, **kwargs: None
    os.environ["RAY_worker_maximum_startup_concurrency"] = str(actors)  # noqa: SIM112
    parameters = RayParams(
        include_dashboard=False,
        no_monitor=True,  # an autoscaler and a log forwarder would only slow the start
        include_log_monitor=False,
        num_cpus=actors,  # Ray starts that many processes ahead
        num_gpus=0,
        object_store_memory=80 << 20,
        temp_dir=folder,
        worker_path=ray_worker.__file__,
    )
    return Node(parameters, head=True, shutdown_at_exit=False)


if __name__ == "__main__":
    _keep(*sys.argv[1:])
