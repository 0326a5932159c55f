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
from typing import NoReturn

from harness.errors import CannotJudgeError
from harness.fleet import processes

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
    def __init__(self, actors: int) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(actors)],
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
                return line.removeprefix(_READY).strip()
            printed.append(line)
        raise CannotJudgeError(f"Ray does not start:\n{''.join(printed[-6:]).rstrip()}")

    def stop(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        self._process.wait()


def _keep(actors: int) -> NoReturn:
    processes.adopt_orphans()
    # Not $TMPDIR: Ray's socket paths must stay within 107 bytes.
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

    threading.Thread(target=end_with_the_run).start()
    try:
        print(f"\n{_READY}{_start_ray(actors, folder)}", flush=True)
        with open(os.devnull, "w") as quiet:  # noqa: PTH123
            os.dup2(quiet.fileno(), 1)
            os.dup2(quiet.fileno(), 2)
        threading.Event().wait()
    except BaseException:
        traceback.print_exc()
    end()


def _start_ray(actors: int, folder: str) -> str:
    import ray
    from ray._private.node import Node

    # Even with the dashboard and statistics off, this process asks cloud metadata addresses.
    Node.start_api_server = lambda *args, **kwargs: None
    # An autoscaler and a log forwarder would only slow the start.
    Node.start_monitor = Node.start_log_monitor = lambda self: None
    context = ray.init(
        address="local",
        include_dashboard=False,
        log_to_driver=False,
        num_cpus=actors,  # Ray starts that many processes ahead
        num_gpus=0,
        object_store_memory=80 << 20,
        _temp_dir=folder,
    )
    return str(context.address_info["gcs_address"])


if __name__ == "__main__":
    _keep(int(sys.argv[1]))
