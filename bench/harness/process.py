"""Runs programs, and reads their time, CPU and peak memory from the kernel. Linux only."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
LONGEST_RUN_SECONDS = 3600
# Seldom, since it takes CPU from what is being measured.
POLL_SECONDS = 0.1

Word = str | Path | float
Row = dict[str, Any]


class Failure(Exception):
    """Something did not run, or gave a wrong result."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def words(*command: Word) -> list[str]:
    return [str(word) for word in command]


def call(*command: Word, cwd: Path = ROOT) -> str:
    """Runs a program to its end, and gives what it printed. What it logs goes to the terminal."""
    try:
        return subprocess.run(words(*command), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise Failure(str(error)) from error


def rows(json_lines: str) -> list[Row]:
    return [json.loads(line) for line in json_lines.splitlines()]


def cpu_seconds(pid: int) -> float:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(after_name[11]) + int(after_name[12])) / os.sysconf("SC_CLK_TCK")


def status_mb(pid: int, name: str) -> float:
    """0 once the process has ended."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(f"{name}:"):
            return int(line.split()[1]) * 1024 / 1e6
    return 0


def resident_mb(pid: int) -> float:
    return status_mb(pid, "VmRSS")


def peak_mb(pid: int) -> float:
    """The highest resident size so far."""
    return status_mb(pid, "VmHWM")


def forget_peak(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def measure(*command: Word, cwd: Path) -> tuple[Usage, Row]:
    """Runs a program from start to exit. Also gives the JSON object on its last line, if it printed any."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        start, peak = time.monotonic(), 0.0
        with subprocess.Popen(words(*command), cwd=cwd, stdout=output, stderr=log) as child:
            ending = os.pidfd_open(child.pid)
            try:
                while not select.select([ending], [], [], POLL_SECONDS)[0]:
                    peak = max(peak, peak_mb(child.pid))
                    if time.monotonic() - start > LONGEST_RUN_SECONDS:
                        raise Failure(f"{command[0]} ran for over {LONGEST_RUN_SECONDS} s")
                _, status, used = os.wait4(child.pid, 0)
                child.returncode = os.waitstatus_to_exitcode(status)
            finally:
                os.close(ending)
                child.kill()
        # The peak that wait4 gives starts at the size of this process, so below that only the polled one is right.
        if (exact := used.ru_maxrss * 1024 / 1e6) > peak_mb(os.getpid()):
            peak = exact
        usage = Usage(time.monotonic() - start, used.ru_utime + used.ru_stime, peak)
        output.seek(0)
        log.seek(0)
        if child.returncode:
            raise Failure(f"{' '.join(words(*command))} exited {child.returncode}:\n{log.read()[-2000:]}")
        return usage, json.loads((output.readlines() or ["{}"])[-1])
