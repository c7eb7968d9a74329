"""Files of short events, and a run of weir on one."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from ..inputs import compact, written
from ..lab import Data, Figures, Lab, Site
from ..process import Failure, Row
from ..trials import query_of, run_weir

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# An alert's key, and the time of the event that fired it.
Alerts = set[tuple[str, int]]


def event(event_type: str, key: str, time: int, body: Row) -> Row:
    source = {"time": time, "principals": [key]}
    return {"id": f"{key}-{time}", "type": event_type, "observedTime": time, "body": body, "source": source}


def shared_file(lab: Lab, name: str, events: Callable[[], Iterator[Row]]) -> Path:
    def write(out: TextIO, _: int) -> None:
        out.writelines(compact(each) + "\n" for each in events())

    return lab.share(name, lambda: written(lab.scratch / f"{name}.jsonl", write, 0))


def select(lab: Lab, site: Site, columns: str, table: str, rest: str = "") -> list[Row]:
    query, prefix = query_of(lab, site)
    return query(f'SELECT {columns} FROM {prefix}"{table}" {rest}')


def check_alerts(side: str, found: Sequence[tuple[str, int]], expected: Alerts) -> None:
    if sorted(found) != sorted(expected):
        missing, extra = sorted(expected - set(found))[:3], sorted(set(found) - expected)[:3]
        raise Failure(f"{side} gave {len(found)} alerts, not {len(expected)}. It lacks {missing}, and adds {extra}")


def judge(lab: Lab, file: Path, events: int, settings: Row, workflow: Row | None, expected: Alerts) -> Figures:
    """Fails unless every event is stored, and exactly the expected alerts fire."""
    with lab.embedded() as site:
        site.configure(settings)
        site.add_workflows([workflow] if workflow else [])
        found, _ = run_weir(lab, site, Data(events), file)
        alerts = select(lab, site, '"principals", "windowStart"', "t_ads_alert")
    check_alerts("weir", [(row["principals"], row["windowStart"]) for row in alerts], expected if workflow else set())
    return found | {"alerts": len(alerts)}
