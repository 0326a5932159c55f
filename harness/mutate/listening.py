"""A bench that notes what a case asks of the templates, and how long its kernels run."""

import time
from collections.abc import Callable

from harness.catalog.launch import Launch
from harness.catalog.listing import CaseInfo
from harness.compiler.source import Source
from harness.execute.bench import Bench
from harness.execute.task import Phase, Workspace
from harness.mutate.requests import requests_of


class Listening(Bench):
    def __init__(self, workspace: Workspace, enter: Callable[[Phase], None]) -> None:
        super().__init__(workspace, self._enter)
        self.requests: set[str] = set()
        self.seconds = 0.0
        self._tell, self._phase, self._since = enter, Phase.START, 0.0

    def traced(self, info: CaseInfo, launch: Launch, arch: str) -> Source:
        source = super().traced(info, launch, arch)
        if (source.arch, source.backend) == ("a5", "vpto"):
            self.requests.update(requests_of(source))
        return source

    def _enter(self, phase: Phase) -> None:
        now = time.process_time()
        if self._phase is Phase.RUN:
            self.seconds += now - self._since
        self._phase, self._since = phase, now
        self._tell(phase)
