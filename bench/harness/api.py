"""The HTTP API under wrk. All runs of a case go to one weir process, which holds two windows for each key."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from .lab import START, Figures, Lab, timing
from .live import Live, running
from .process import ROOT, Failure, Word, call, cpu_seconds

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


@contextmanager
def serving(lab: Lab) -> Iterator[Live]:
    with lab.embedded() as site, running(site, {}, [WORKFLOW]) as weir:
        for at, value in ((START, 70), (START + WINDOW + 60_000, 90)):
            event = {"type": "reading", "observedTime": at, "body": value}
            weir.post("events", [event | {"source": {"principals": [key]}} for key in range(key_count(lab))])
        answer = weir.post("workflows/1/decide", {"key": 0})
        if (answer["result"], answer["source"]) != (True, "memory"):
            raise Failure(f"decide gave a wrong answer: {answer}")
        yield weir


def hammer(lab: Lab, weir: Live, path: str, *posting: Word) -> Figures:
    """`posting` is what wrk.lua takes after the number of keys."""
    if not shutil.which("wrk"):
        raise Failure("wrk is missing; Debian has it in the package wrk")
    options = ("--threads", 1, "--connections", CONNECTIONS, "--duration", SECONDS, "--script", ROOT / "bench/wrk.lua")
    before = cpu_seconds(weir.pid)
    found = json.loads(call("wrk", *options, weir.url + path, "--", key_count(lab), *posting).splitlines()[-1])
    if found["errors"]:
        raise Failure(f"{found['errors']} requests to {path} failed")
    latencies = {name: found[name] for name in ("p50_ms", "p99_ms", "max_ms")}
    return timing(found["requests"], found["seconds"], {"cpu": cpu_seconds(weir.pid) - before}) | latencies


def health(lab: Lab, check: bool) -> Figures:
    return hammer(lab, lab.share("api", lambda: serving(lab)), "/healthz")


def decide(lab: Lab, check: bool) -> Figures:
    return hammer(lab, lab.share("api", lambda: serving(lab)), "/api/v1/workflows/1/decide", '{"key": "KEY"}')
