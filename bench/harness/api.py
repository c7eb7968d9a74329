"""The HTTP API under wrk. All runs of a case go to one weir process, which holds two windows for each key."""

import json
import re
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

from . import tools
from .lab import START, Figures, Lab, timing
from .process import ROOT, Failure, Row, call, cpu_seconds

CONNECTIONS = 32
SECONDS = 5
WINDOW = 600_000
WORKFLOW = {
    "id": 1,
    "name": "hot",
    "type": "reading",
    "match": "value > 80",
    "rules": {
        "hot": "matches >= 1",
        "rising": "size(history) > 0 && avg > history[0].avg",
        "unstable": "variance > 25",
    },
    "flow": {"all": ["hot", {"any": ["rising", "unstable"]}]},
}


def key_count(lab: Lab) -> int:
    return min(lab.events // 100, 10_000)


def post(url: str, body: object) -> Row:
    with urllib.request.urlopen(url, json.dumps(body).encode(), timeout=60) as answer:
        return dict(json.load(answer))


@contextmanager
def serving(lab: Lab) -> Iterator[tuple[str, int]]:
    """The address and the process id."""
    with lab.embedded() as site, (site.folder / "log").open("w") as log:
        # The windows stay open however long the case takes.
        site.configure({"time": {"idle": "1d"}})
        command = ["env", "WEIR_LOG=info", str(tools.weir()), "run", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, cwd=site.folder, stdout=log, stderr=log) as weir:
            try:
                while not (found := re.search(r"listening on (\S+)\n", logged := (site.folder / "log").read_text())):
                    if weir.poll() is not None:
                        raise Failure(f"weir did not start:\n{logged}")
                    time.sleep(0.05)
                api = f"{found[1]}/api/v1"
                post(f"{api}/workflows", {"source": json.dumps(WORKFLOW)})
                for at, value in ((START, 70), (START + WINDOW + 60_000, 90)):
                    event = {"type": "reading", "observedTime": at, "body": value}
                    post(f"{api}/events", [event | {"source": {"principals": [key]}} for key in range(key_count(lab))])
                answer = post(f"{api}/workflows/1/decide", {"key": 0})
                if (answer["result"], answer["source"]) != (True, "memory"):
                    raise Failure(f"decide gave a wrong answer: {answer}")
                yield found[1], weir.pid
            finally:
                weir.terminate()


def load(lab: Lab, check: bool, path: str) -> Figures:
    if not shutil.which("wrk"):
        raise Failure("wrk is missing; Debian has it in the package wrk")
    url, pid = lab.share("api", lambda: serving(lab))
    options = ("--threads", 1, "--connections", CONNECTIONS, "--duration", SECONDS, "--script", ROOT / "bench/wrk.lua")
    before = cpu_seconds(pid)
    found = json.loads(call("wrk", *options, url + path, "--", key_count(lab)).splitlines()[-1])
    if found["errors"]:
        raise Failure(f"{found['errors']} requests to {path} failed")
    latencies = {name: found[name] for name in ("p50_ms", "p99_ms", "max_ms")}
    return timing(found["requests"], found["seconds"], {"cpu": cpu_seconds(pid) - before}) | latencies
