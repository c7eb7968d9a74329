"""A JVM that runs the job in bench/flink again and again, and is measured only once it is warm."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import tools
from .audit import DWS, ODS
from .lab import Data, Figures, Lab, Site, figures
from .process import Failure, Usage, Word, cpu_seconds, forget_peak, peak_mb, words

# The heap of a TaskManager with Flink's default settings, and the collector with the best throughput.
JAVA = ("java", "-Xmx512m", "-XX:+UseParallelGC", "-Djava.net.preferIPv4Stack=true")
OPENED = ("java.lang", "java.nio", "java.util", "sun.nio.ch", "jdk.internal.misc")
# The share of the events, or of a million if there are more, that keeps each sink and its compiler busy as long.
WARM_UP = {"packed": 0.6, "columns": 0.15}


class Flink:
    def __init__(self, lab: Lab, jvm: subprocess.Popen[str], layout: str) -> None:
        self._lab, self._jvm, self._layout = lab, jvm, layout

    @contextmanager
    def run(self, data: Data) -> Iterator[tuple[Site, Figures]]:
        """Measures one job, on new tables, from its first event to its last flush."""
        topic, pid = self._lab.topic(data), self._jvm.pid
        with self._lab.hbase(layout=self._layout, only=(ODS, DWS)) as site:
            print(topic, site.schema, file=self._jvm.stdin, flush=True)
            self._await("started")
            forget_peak(pid)
            with self._lab.server_cpu() as servers:
                start, cpu = time.monotonic(), cpu_seconds(pid)
                self._await("finished")
                usage = Usage(time.monotonic() - start, cpu_seconds(pid) - cpu, peak_mb(pid))
            self._await("idle")
            yield site, figures(data.events, usage, servers)

    def _await(self, word: str) -> None:
        assert self._jvm.stdout
        if self._jvm.stdout.readline().strip() != word:
            raise Failure(f'Flink did not report "{word}". See {log_of(self._layout)}')


def log_of(name: str) -> Path:
    return tools.BUILT / f"flink-{name}.log"


@contextmanager
def started(lab: Lab, name: str, *arguments: Word) -> Iterator[subprocess.Popen[str]]:
    """`arguments` are further options of the JVM, the main class, and its own arguments."""
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
    java = words(*JAVA, *opens, f"-Djava.io.tmpdir={lab.scratch}", "-cp", tools.flink_class_path(), *arguments)
    with (
        log_of(name).open("w") as log,
        subprocess.Popen(java, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True) as jvm,
    ):
        try:
            yield jvm
        finally:
            jvm.kill()


@contextmanager
def warm(lab: Lab, layout: str) -> Iterator[Flink]:
    arguments = (layout, lab.stack.brokers, lab.stack.zookeeper_port, lab.scratch / "checkpoints")
    with started(lab, layout, "weir.bench.Main", *arguments) as jvm:
        flink = Flink(lab, jvm, layout)
        with flink.run(Data(int(min(lab.events, 1_000_000) * WARM_UP[layout]))):
            pass
        yield flink
