"""A weir process that serves its API on loopback, and stays up while it is measured."""

import json
import re
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from . import tools
from .lab import Site
from .process import Failure, Row

T = TypeVar("T")

LONGEST_WAIT_SECONDS = 600


class Live:
    def __init__(self, site: Site, process: subprocess.Popen[bytes]) -> None:
        self.site, self.pid, self._process = site, process.pid, process
        self.url = self.await_log(r"listening on (\S+)\n")[1]
        # It listens before it has loaded its tables and published its workflows.
        self._await("get ready", self._is_ready)

    def _log(self) -> str:
        return (self.site.folder / "log").read_text()

    def _await(self, what: str, look: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while not (found := look()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"weir did not {what}:\n{self._log()[-2000:]}")
            time.sleep(0.05)
        return found

    def _is_ready(self) -> bool:
        try:
            with urllib.request.urlopen(f"{self.url}/readyz", timeout=60):
                return True
        except OSError:
            return False

    def await_log(self, pattern: str) -> re.Match[str]:
        return self._await(f"log {pattern!r}", lambda: re.search(pattern, self._log()))

    def post(self, path: str, body: object) -> Row:
        try:
            with urllib.request.urlopen(f"{self.url}/api/v1/{path}", json.dumps(body).encode(), timeout=60) as answer:
                return dict(json.load(answer))
        except OSError as error:
            raise Failure(f"POST {path} failed: {error}") from error


@contextmanager
def running(site: Site, settings: Row, workflows: Sequence[Row]) -> Iterator[Live]:
    # The windows stay open however long the case takes.
    site.configure(settings | {"time": {"idle": "1d"}})
    site.add_workflows(workflows)
    command = ["env", "WEIR_LOG=info", str(tools.weir()), "run", "--listen", "127.0.0.1:0"]
    with (
        (site.folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=site.folder, stdout=log, stderr=log) as process,
    ):
        try:
            yield Live(site, process)
        finally:
            process.terminate()
