"""Run a shell command, and end all that it started when it ends or when our input closes.

The input closes however the bisect ends, so not even SIGKILL leaves a build running.
"""

import os
import select
import subprocess
import sys
import threading

from harness.fleet import processes

_KILL_PATIENCE = 15.0


def main(command: str) -> int:
    processes.adopt_orphans()
    os.nice(10)  # the box is shared, and a case must not time out for want of a core
    shell = subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, process_group=0)
    ended, tell = os.pipe()

    def wait() -> None:
        shell.wait()
        os.close(tell)

    threading.Thread(target=wait, daemon=True).start()
    select.select([sys.stdin, ended], [], [])
    code = shell.returncode
    processes.kill_descendants(_KILL_PATIENCE)
    return 1 if code is None else code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
