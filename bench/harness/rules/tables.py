"""What a reference table costs: memory, look-ups and reloads. It has a row for each of --events."""

import random
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TextIO

from ..inputs import Input
from ..lab import START, Figures, Lab
from ..live import Live, running
from ..process import Failure, Row, peak_mb, resident_mb
from .events import HOUR, event, judge, shared_file

LOOK_UPS = 32
RELOADS = 24
FIRING_EVERY = 5_000
# Lets weir drop the version that a load has replaced.
SETTLE_SECONDS = 1
# What a rule asks of each of an event's cards.
NO_LOOK_UP = 'CARD == "unknown"'
MEMBERSHIP = "!(CARD in tables.cards)"
COLUMN = "tables.cards[CARD].limit == 0"


def card(row: int) -> str:
    return f"c{row:09}"


def limit(row: int, reloads: int) -> int:
    """Each reload changes another hundredth of the rows. Only the first row has the limit 0."""
    return row and 100 + row % 800 + (row % 100 < reloads)


def write_table(out: TextIO, rows: int, reloads: int = 0) -> None:
    out.write("card,site,limit\n")
    out.writelines(f"{card(row)},hall-{row % 17},{limit(row, reloads)}\n" for row in range(rows))


TABLE = Input("cards.csv", write_table)


def settings(table: Path | None) -> Row:
    return {"aggregations": []} | ({"tables": {"cards": {"key": "card", "file": str(table)}}} if table else {})


def workflow(rule: str) -> Row:
    return {"id": 1, "name": "cards", "type": "order", "evaluate": "on_event", "rules": {"odd": rule}, "alert": {}}


def orders(count: int, rows: int) -> Iterator[Row]:
    """Each names cards from all over the table. A few end with two that make every kind of rule fire."""
    chance = random.Random(1)
    for number in range(count):
        cards = [card(row) for row in chance.choices(range(1, rows), k=LOOK_UPS)]
        if number % FIRING_EVERY == 0:
            cards[-2:] = card(0), "unknown"
        yield event("order", f"order-{number}", START + number, {f"c{n}": each for n, each in enumerate(cards)})


def look_ups(lab: Lab, check: bool, test: str) -> Figures:
    count = lab.events // 10
    file = shared_file(lab, "orders", lambda: orders(count, lab.events))
    rule = " || ".join(test.replace("CARD", f"body.c{n}") for n in range(LOOK_UPS))
    firing = {(f"order-{number}", START + number) for number in range(0, count, FIRING_EVERY)}
    found = judge(lab, file, count, settings(TABLE.path(lab)), workflow(rule), firing)
    return found | {"look_up_us": found["cpu_us"] / LOOK_UPS}


@contextmanager
def serving(lab: Lab, table: Path | None) -> Iterator[Live]:
    rule = "tables.cards[body.card].limit == value" if table else 'body.card != ""'
    with lab.embedded() as site, running(site, settings(table), [workflow(rule)]) as weir:
        yield weir


def settled_mb(weir: Live, reloads: int) -> float:
    """The resident size, once weir has judged an event by a row that the last reload changed."""
    row = 100 + reloads - 1
    order = event("order", "order", START + reloads * HOUR, {"card": card(row), "value": limit(row, reloads)})
    deadline = time.monotonic() + 60
    while not (answer := weir.post("workflows/1/decide", {"event": order}))["result"]:
        if time.monotonic() > deadline:
            raise Failure(f"weir does not see the table after {reloads} reloads: {answer}")
        time.sleep(0.1)
    weir.post("events", [order])
    if reloads in (0, 1, RELOADS):
        time.sleep(SETTLE_SECONDS)
    return resident_mb(weir.pid)


def memory(lab: Lab, check: bool, with_table: bool) -> Figures:
    with serving(lab, TABLE.path(lab) if with_table else None) as weir:
        return {"resident_mb": settled_mb(weir, 0), "peak_mb": peak_mb(weir.pid)}


def stored_bytes(weir: Live) -> int:
    """The table's changes, snapshots and history. `weir sql` does not show the state of system rows."""
    with closing(sqlite3.connect(f"{(weir.site.folder / 'weir-data/weir.db').as_uri()}?mode=ro", uri=True)) as store:
        sizes = """SELECT SUM(LENGTH("ROW") + LENGTH("_state")) FROM "_t_sys_state" WHERE "ROW" LIKE 'table/%'"""
        return int(store.execute(sizes).fetchone()[0])


def reloads(lab: Lab, check: bool) -> Figures:
    table = lab.scratch / "reloaded.csv"

    def replace(count: int) -> None:
        with table.with_suffix(".partial").open("w") as out:
            write_table(out, lab.events, count)
        table.with_suffix(".partial").rename(table)

    replace(0)
    with serving(lab, table) as weir:
        sizes, first_load = [settled_mb(weir, 0)], stored_bytes(weir)
        for count in range(1, RELOADS + 1):
            replace(count)
            weir.await_log(f"as version {count + 1} of the table")
            sizes.append(settled_mb(weir, count))
        each_reload = (stored_bytes(weir) - first_load) / RELOADS
        memory = {"loaded_mb": sizes[0], "first_mb": sizes[1], "last_mb": sizes[-1], "peak_mb": peak_mb(weir.pid)}
    stored = {"load_bytes": first_load, "reload_bytes": each_reload, "reload_share": each_reload / first_load}
    return memory | stored | {"growth": sizes[-1] / sizes[1]}
