"""Builds each program when it is first needed, under target/, and notes its version."""

import functools
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from .process import ROOT, Failure, call, say

BUILT = ROOT / "target" / "bench"

versions: dict[str, str] = {}


def pinned(file: str, pattern: str) -> str:
    return str(re.findall(pattern, (ROOT / file).read_text())[0])


@functools.cache
def binary(package: str, override: str, *flags: str) -> Path:
    if given := os.environ.get(override):
        versions[package] = f"from ${override}"
        return Path(given).resolve()
    call("cargo", "build", "--release", "--locked", "--package", package, *flags)
    versions["Rust"] = call("rustc", "--version").split()[1]
    if (ROOT / ".git").exists():
        versions["weir"] = call("git", "describe", "--always", "--dirty").strip()
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / package


def weir() -> Path:
    return binary("weir", "WEIR", "--features", "parquet")


def released() -> Path:
    if not (given := os.environ.get("WEIR_RELEASED")):
        raise Failure("set WEIR_RELEASED to the binary of the last release")
    return Path(given).resolve()


def bare() -> Path:
    return binary("weir-bench", "WEIR_BENCH")


@functools.cache
def duckdb() -> tuple[Path, Path]:
    venv = BUILT / "venv"
    if not (venv / "bin" / "pip").exists():
        call(sys.executable, "-m", "venv", venv)
    call(venv / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check", "-r", "bench/requirements.txt")
    versions["DuckDB"] = pinned("bench/requirements.txt", r"duckdb==(.*)")
    return venv / "bin" / "python", ROOT / "bench" / "duck.py"


@functools.cache
def flink_class_path() -> str:
    say("Building the Flink job")
    maven = ("mvn", "--batch-mode", "--quiet", "--file", "bench/flink/pom.xml")
    # Maven prints its errors to standard output, which is for the report.
    subprocess.run([*maven, "compile", "dependency:copy-dependencies"], cwd=ROOT, check=True, stdout=sys.stderr)
    versions["Flink"] = pinned("bench/flink/pom.xml", r"<flink.version>(.*)<")
    # The stack's folder has the logging settings.
    return f"{ROOT}/deploy/stack.d:{BUILT}/flink/classes:{BUILT}/flink/dependency/*"


def note_stack() -> None:
    versions["Kafka"] = pinned("deploy/stack.d/kafka.xml", r"kafka_2.13</artifactId>\s*<version>(.*)<")
    versions["HBase"] = pinned("deploy/stack.d/hbase.xml", r"<hbase.version>(.*)<")
    versions["Phoenix"] = pinned("deploy/stack.d/hbase.xml", r"<phoenix.version>(.*)<")
    versions["Java"] = call("java", "--version").split()[1]


def hardware() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{len(os.sched_getaffinity(0))} cores of {models[0]}, {memory:.0f} GiB, Linux {platform.release()}"
