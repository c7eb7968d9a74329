"""Running instances take a topic of 12 partitions while it is being filled: one process, or a cluster."""

import json
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack

from . import tools
from .lab import Figures, Lab, Site, timing
from .process import Failure, Row, call, cpu_seconds, peak_mb, words

PARTITIONS = 12
SHARDS = 16
PATIENCE_SECONDS = 600


def wait_for_status(site: Site, holds: Callable[[Row], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds(json.loads(call(tools.weir(), "status", "--json", cwd=site.folder))):
        if time.monotonic() > deadline:
            raise Failure(f"the instances were not done in {PATIENCE_SECONDS} s")
        time.sleep(1)


def is_shared(status: Row, instances: int) -> bool:
    """Each stage's tasks are dealt as evenly as they can be, so no more will move."""
    held = Counter(task["holder"] for task in status["tasks"])
    return None not in held and len(held) == instances and max(held.values()) - min(held.values()) <= 2


def serve(lab: Lab, check: bool, instances: int) -> Figures:
    events = lab.usual.events
    with lab.hbase(lab.empty_topic(PARTITIONS)) as site, ExitStack() as running:
        if instances > 1:
            site.configure(json.loads((site.folder / "weir.yaml").read_text()) | {"cluster": {"shards": SHARDS}})
        pids = []
        for _ in range(instances):
            process = subprocess.Popen(words(tools.weir(), "run"), cwd=site.folder, stdout=subprocess.DEVNULL)
            running.enter_context(process)
            running.callback(process.terminate)
            pids.append(process.pid)
        wait_for_status(site, lambda status: is_shared(status, instances))

        before, start = [cpu_seconds(pid) for pid in pids], time.monotonic()
        with lab.server_cpu() as servers:
            call(*lab.usual.command(), "--kafka", cwd=site.folder)
            counts = ("on_time", "late", "too_late")
            wait_for_status(
                site, lambda it: sum(it["counts"]["aggregations"].get("10m", {}).get(n, 0) for n in counts) == events
            )
        used = [cpu_seconds(pid) - earlier for pid, earlier in zip(pids, before, strict=True)]
        found = timing(events, time.monotonic() - start, {"cpu": sum(used)} | servers)
        uneven = max(abs(share / statistics.mean(used) - 1) for share in used)
        return found | {"peak_mb": max(peak_mb(pid) for pid in pids), "uneven": uneven}
