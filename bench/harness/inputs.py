"""Other shapes and formats of input, each beside its plainest form."""

import itertools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from . import tools
from .lab import START, Data, Figures, Lab, iso
from .process import Row, call
from .trials import run_weir

KEYS = 10_000
# So that a million events give a document of 2 GB.
WRAPPED_BYTES = 2_000
COLUMNS = ("id", "kind", "time", "device", "value", "site", "status")
TABLE_MAP = {"id": "id", "type": "kind", "time": "time", "principal": "device"}

Writer = Callable[[TextIO, int], None]


def reading(number: int) -> Row:
    cells = (
        f"r{number * 2_654_435_761 % 2**40:010x}",
        "reading",
        f"{iso(START + number)[:-1]}.{number % 1000:03}Z",
        f"device-{number * 7_919 % KEYS}",
        number * 31 % 9_973 / 100,
        f"Hall {number % 17}",
        200 + number % 3,
    )
    return dict(zip(COLUMNS, cells, strict=True))


def compact(record: Row) -> str:
    return json.dumps(record, separators=(",", ":"))


def write_lines(out: TextIO, events: int) -> None:
    out.writelines(compact(reading(number)) + "\n" for number in range(events))


def write_csv(out: TextIO, events: int) -> None:
    rows = itertools.chain([COLUMNS], (reading(number).values() for number in range(events)))
    out.writelines(",".join(map(str, row)) + "\n" for row in rows)


def write_wrapper(out: TextIO, events: int) -> None:
    padding = {"note": "x" * (WRAPPED_BYTES - len(compact(reading(0))))}
    out.write('{"exported":"today","Records":[')
    out.writelines("," * (number > 0) + compact(reading(number) | padding) for number in range(events))
    out.write("]}")


@contextmanager
def written(path: Path, write: Writer, events: int) -> Iterator[Path]:
    with path.open("w") as out:
        write(out, events)
        out.flush()
        # Else the disk would still be busy with it during a run.
        os.fsync(out.fileno())
    try:
        yield path
    finally:
        path.unlink()


@dataclass(frozen=True)
class Input:
    """A file that the rounds of a group share."""

    name: str
    write: Writer

    def path(self, lab: Lab) -> Path:
        return lab.share(self, lambda: written(lab.scratch / self.name, self.write, lab.events))


LINES = Input("readings.jsonl", write_lines)
CSV = Input("readings.csv", write_csv)
WRAPPER = Input("wrapper.json", write_wrapper)


def load(lab: Lab, data: Data, settings: Row, *arguments: str | Path) -> Figures:
    """Fails unless every event is stored."""
    with lab.embedded() as site:
        site.configure(settings)
        return run_weir(lab, site, data, *arguments)[0]


def rengine_events(lab: Lab, check: bool) -> Figures:
    return load(lab, lab.usual, {}, lab.file(lab.usual))


def mapped_events(lab: Lab, check: bool) -> Figures:
    """The same file, read through a `map` that finds the same events and values in it."""
    mapping = {"id": "id", "type": "type", "time": "source.time", "principal": "source.principals[0]"}
    with lab.file(lab.usual).open() as file:
        values = {json.loads(file.readline())["type"]: "body.body"}
    return load(lab, lab.usual, {"map": mapping, "values": values}, lab.file(lab.usual))


def json_lines(lab: Lab, check: bool) -> Figures:
    return load(lab, lab.usual, {"map": TABLE_MAP}, LINES.path(lab))


def csv(lab: Lab, check: bool) -> Figures:
    return load(lab, lab.usual, {"map": TABLE_MAP}, CSV.path(lab))


def parquet(lab: Lab, check: bool) -> Figures:
    path = lab.scratch / "readings.parquet"
    if not path.exists():
        python, _ = tools.duckdb()
        copy = f"COPY (FROM '{CSV.path(lab)}') TO '{path}'"
        call(python, "-c", "import sys, duckdb; duckdb.sql(sys.argv[1])", copy)
    return load(lab, lab.usual, {"map": TABLE_MAP}, path)


def wrapper(lab: Lab, check: bool) -> Figures:
    mapping = TABLE_MAP | {"each": "Records", "attributes": {"exported": "$.exported"}}
    return load(lab, lab.usual, {"map": mapping}, WRAPPER.path(lab))


def sort(lab: Lab, check: bool) -> Figures:
    data = Data(lab.events * 10, options=("--shuffle",))
    return load(lab, data, {}, "--sort", lab.file(data))
