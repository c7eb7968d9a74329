"""The servers of deploy/stack: their addresses, their CPU, and Phoenix."""

import json
import os
import queue
import re
import socket
import subprocess
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import tools
from .process import ROOT, Failure, Row, call, cpu_seconds, words

SCRIPT = ROOT / "deploy" / "stack"
# Making or dropping a table is seconds of waiting, so several sessions do it at once.
SESSIONS = 4


class Stack:
    """Uses the stack that is up at $STACK_PORT_OFFSET. If there is none, it starts one that lasts until `cleanup`."""

    def __init__(self, scratch: Path, cleanup: ExitStack) -> None:
        offset = int(os.environ.get("STACK_PORT_OFFSET", "0"))
        self.brokers = f"127.0.0.1:{9092 + offset}"
        self.master = f"127.0.0.1:{9095 + offset}"
        self.thrift = f"127.0.0.1:{9090 + offset}"
        self.zookeeper_port = 2181 + offset
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", 9090 + offset)) != 0:
                os.environ["STACK_DIR"] = str(scratch / "stack")
                cleanup.callback(call, SCRIPT, "clean")
                call(SCRIPT, "up")
        self._pids = {name: int(call(SCRIPT, "pid", name)) for name in ("thrift", "hbase", "kafka")}
        tools.note_stack()

        self._idle: queue.SimpleQueue[subprocess.Popen[str]] = queue.SimpleQueue()
        for _ in range(SESSIONS):
            # Out of reach of Ctrl-C, after which it still has to drop the tables. It ends with its input.
            command, pipe = words(SCRIPT, "sql", "--lines"), subprocess.PIPE
            session = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True)
            self._idle.put(cleanup.enter_context(session))
        self._side_by_side([["SELECT 1"]] * SESSIONS)

    def cpu_seconds(self) -> dict[str, float]:
        return {name: cpu_seconds(pid) for name, pid in self._pids.items()}

    def sql(self, statement: str) -> list[Row]:
        session = self._idle.get()
        assert session.stdin and session.stdout
        try:
            print(statement.replace("\n", " "), file=session.stdin, flush=True)
            answer = json.loads(session.stdout.readline() or '{"error": "the session ended"}')
        finally:
            self._idle.put(session)
        if "error" in answer:
            raise Failure(f"Phoenix: {answer['error']:.500}\n{statement:.200}")
        return list(answer["rows"])

    @contextmanager
    def tables(self, schema: str, ddl: str, only: Collection[str] | None) -> Iterator[None]:
        """Runs the output of `weir schema`, for all its tables or only some, and drops them afterwards."""
        by_table: dict[str, list[str]] = {}
        for statement in re.sub(r"(?m)^\s*--.*", "", ddl).split(";\n"):
            named = re.search(rf'"{schema}"\."(\w+)"', statement)
            if named and (only is None or named[1] in only):
                by_table.setdefault(named[0], []).append(statement)
        self.sql(f'CREATE SCHEMA "{schema}"')
        try:
            self._side_by_side(by_table.values())
            yield
        finally:
            self._side_by_side([f"DROP TABLE IF EXISTS {table}"] for table in by_table)
            self.sql(f'DROP SCHEMA "{schema}"')

    def _side_by_side(self, scripts: Iterable[list[str]]) -> None:
        with ThreadPoolExecutor(SESSIONS) as pool:
            list(pool.map(lambda script: [self.sql(statement) for statement in script], scripts))
