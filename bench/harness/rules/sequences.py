"""A sequence of three steps in weir and in Flink CEP. Both must give the matches that a plain loop finds."""

import functools
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import flink
from ..api import key_count
from ..lab import START, Figures, Lab, timing
from ..process import Failure, Row, cpu_seconds
from .events import MINUTE, Alerts, check_alerts, event, judge, shared_file

WITHIN = 15 * MINUTE
# Takeover.java has the same pattern.
WORKFLOW = {
    "id": 1,
    "name": "takeover",
    "key": "principal",
    "sequence": {
        "within": "15m",
        "steps": [
            {"name": "fail", "type": "login", "where": 'body.result == "fail"'},
            {"name": "change", "type": "password_change"},
            {"name": "transfer", "type": "transfer", "where": "value > 1000"},
        ],
    },
    "alert": {"message": "{key} moved {transfer.value}"},
}
# Each kind of event, with its share in percent. The first three take the steps.
KINDS: list[tuple[str, Row, int]] = [
    ("login", {"result": "fail"}, 5),
    ("password_change", {}, 2),
    ("transfer", {"value": 2_500}, 2),
    ("login", {"result": "ok"}, 25),
    ("transfer", {"value": 1_000}, 26),
    ("view", {}, 40),
]
FAIL, CHANGE, TRANSFER = range(3)
WARM_UP = ("pattern", "plain") * 2


def actions(events: int, accounts: int) -> Iterator[tuple[int, str, int]]:
    """Kind, account and time. An account acts once a minute, so it has no ties, and some matches take exactly 15m."""
    kinds = random.Random(1).choices(range(len(KINDS)), [share for *_, share in KINDS], k=events)
    for number, kind in enumerate(kinds):
        yield kind, f"account-{number % accounts}", START + number * MINUTE // accounts


@functools.cache
def matches(events: int, accounts: int) -> Alerts:
    found: Alerts = set()
    # By account: the latest failure, and the latest one that a change has followed.
    failed: dict[str, int] = {}
    changed: dict[str, int] = {}
    for kind, account, at in actions(events, accounts):
        if kind == FAIL:
            failed[account] = at
        elif kind == CHANGE and account in failed:
            changed[account] = failed[account]
        elif kind == TRANSFER and account in changed and at - changed[account] <= WITHIN:
            found.add((account, at))
            del failed[account], changed[account]
    return found


def file(lab: Lab) -> Path:
    def events() -> Iterator[Row]:
        for kind, account, at in actions(lab.events, key_count(lab)):
            yield event(KINDS[kind][0], account, at, KINDS[kind][1])

    return shared_file(lab, "accounts", events)


def in_weir(lab: Lab, check: bool, pattern: bool) -> Figures:
    expected = matches(lab.events, key_count(lab))
    return judge(lab, file(lab), lab.events, {"aggregations": []}, WORKFLOW if pattern else None, expected)


def job(lab: Lab, jvm: subprocess.Popen[str], name: str) -> list[tuple[str, int]]:
    assert jvm.stdout
    print(name, file(lab), file=jvm.stdin, flush=True)
    found: list[tuple[str, int]] = []
    for line in jvm.stdout:
        if line == "idle\n":
            return found
        account, at = line.split()
        found.append((account, int(at)))
    raise Failure(f"Flink ended early. See {flink.log_of('cep')}")


@contextmanager
def warm(lab: Lab) -> Iterator[subprocess.Popen[str]]:
    # A heap of fixed size, with room for the events that wait for a watermark, so that the collector seldom runs.
    with flink.started(lab, "cep", "-Xms2g", "-Xmx2g", "weir.bench.Takeover", lab.scratch / "checkpoints") as jvm:
        for name in WARM_UP:
            job(lab, jvm, name)
        yield jvm


def in_flink(lab: Lab, check: bool, pattern: bool) -> Figures:
    jvm = lab.share("cep", lambda: warm(lab))
    start, cpu = time.monotonic(), cpu_seconds(jvm.pid)
    found = job(lab, jvm, "pattern" if pattern else "plain")
    figures = timing(lab.events, time.monotonic() - start, {"cpu": cpu_seconds(jvm.pid) - cpu})
    check_alerts("Flink", found, matches(lab.events, key_count(lab)) if pattern else set())
    return figures | {"alerts": len(found)}
