"""xdist workers reach the controller's engine through a socket in a private folder."""

import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any

from harness.catalog.listing import CaseInfo
from harness.errors import HarnessError
from harness.plugin.engine import Engine
from harness.results import Result


class EngineServer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Not $TMPDIR: a socket's path must stay within 107 bytes.
        self._folder = tempfile.TemporaryDirectory(prefix="pto-harness-", dir="/tmp")
        self.address = f"{self._folder.name}/engine"
        self._listener = Listener(self.address, backlog=256)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.close()
        self._folder.cleanup()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()
                threading.Thread(target=self._answer, args=[client], daemon=True).start()

    def _answer(self, client: Connection) -> None:
        with client, suppress(EOFError, OSError):
            while True:
                method, args = client.recv()
                try:
                    answer = getattr(self._engine, method)(*args)
                except HarnessError as error:
                    answer = error
                client.send(answer)


class RemoteEngine:
    def __init__(self, address: str) -> None:
        self._server = Client(address)

    def expect(self, root: Path, file: str) -> None:
        self._ask("expect", root, file)

    def cases_in(self, root: Path, file: str) -> list[CaseInfo]:
        cases: list[CaseInfo] = self._ask("cases_in", root, file)
        return cases

    def plan(self, ids: Sequence[str]) -> None:
        self._ask("plan", ids)

    def result(self, id: str) -> Result:
        result: Result = self._ask("result", id)
        return result

    def _ask(self, method: str, *args: object) -> Any:
        self._server.send((method, args))
        if isinstance(answer := self._server.recv(), HarnessError):
            raise answer
        return answer
