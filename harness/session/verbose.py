"""`-v`: show what the scheduler, the workers and ptoas do."""

import logging
import sys
from typing import TextIO

from harness.fleet.log_relay import receive_records
from harness.reports.text import printable

HELP = "Log what the scheduler, the workers and ptoas do."
_FORMAT = "%(asctime)s.%(msecs)03d [%(process)d] %(name)s: %(message)s"


class _Printer(logging.Handler):
    def __init__(self, stream: TextIO | None) -> None:
        super().__init__()
        self._stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        # The progress display replaces sys.stderr, to keep such lines above itself.
        stream = self._stream or sys.stderr
        stream.write(f"{printable(self.format(record))}\n")
        stream.flush()


def show_log(stream: TextIO | None = None) -> None:
    logger = logging.getLogger("harness")
    if logger.handlers:
        return
    handler = _Printer(stream)
    handler.setFormatter(logging.Formatter(_FORMAT, "%H:%M:%S"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    receive_records()
