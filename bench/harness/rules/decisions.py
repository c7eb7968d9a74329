"""Decisions on single events under wrk. All runs go to one weir process, which has taken the 45 days of payments."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager

from .. import api
from ..audit import ODS
from ..inputs import compact
from ..lab import Figures, Lab
from ..live import Live, running
from ..process import Failure
from . import reads
from .events import select
from .reads import LARGE, THREE, USUAL, Payments, payment

DECIDE = "workflows/1/decide"
BATCH = 5_000
CHECKED_CARDS = 200


@contextmanager
def serving(lab: Lab) -> Iterator[Live]:
    with lab.embedded() as site, running(site, reads.settings(THREE), [reads.workflow(THREE)]) as weir:
        payments = iter(Payments.of(lab))
        while batch := list(itertools.islice(payments, BATCH)):
            weir.post("events", batch)
        yield weir


def stored(lab: Lab, weir: Live) -> tuple[int, int]:
    """How many events there are, and a time after them all."""
    [row] = select(lab, weir.site, 'COUNT(*) AS "events", MAX("eventTime") + 1 AS "next"', ODS)
    return row["events"], row["next"]


def check_answers(lab: Lab, weir: Live, time: int) -> float:
    """Compares some cards' answers with SQL over ODS. Gives the share of them that came from memory."""
    totals = ", ".join(
        f'SUM("eventTime" >= {read.start(time)}) AS "{read.name}.count", '
        f'TOTAL("value" * ("eventTime" >= {read.start(time)})) AS "{read.name}.sum"'
        for read in THREE
    )
    cards = select(lab, weir.site, f'"principal", {totals}', ODS, 'GROUP BY "principal"')
    cards, from_memory = cards[:: max(len(cards) // CHECKED_CARDS, 1)], 0
    for card, value in zip(cards, itertools.cycle((USUAL, LARGE))):
        answer = weir.post(DECIDE, {"event": payment(card["principal"].removeprefix("card-"), time, value)})
        found = [(each["count"], each["sum"]) for each in (answer["trace"]["reads"][read.name] for read in THREE)]
        expected = [(card[f"{read.name}.count"] + 1, card[f"{read.name}.sum"] + value) for read in THREE]
        if (answer["result"], found) != (value == LARGE, expected):
            raise Failure(f"decide gave a wrong answer, where the reads are {expected}: {answer}")
        from_memory += answer["source"] == "memory"
    return from_memory / len(cards)


def health(lab: Lab, check: bool) -> Figures:
    return api.hammer(lab, lab.share("payments", lambda: serving(lab)), "/healthz")


def decide(lab: Lab, check: bool, record: bool) -> Figures:
    weir = lab.share("payments", lambda: serving(lab))
    before, time = stored(lab, weir)
    # wrk.lua fills in the card and the time.
    body = compact({"event": payment("KEY", time), "record": record}).replace(str(time), "TIME")
    found = api.hammer(lab, weir, f"/api/v1/{DECIDE}", body, time, int(record))
    if record:
        # Once this is answered, the requests that wrk left unanswered are stored too.
        weir.post(DECIDE, {"event": payment("last", stored(lab, weir)[1]), "record": True})
    after, time = stored(lab, weir)
    fewest, most = (found["events"] + 1, found["events"] + 1 + api.CONNECTIONS) if record else (0, 0)
    if not fewest <= after - before <= most:
        raise Failure(f"{found['events']} decisions with record: {json.dumps(record)} stored {after - before} events")
    return found | {"from_memory": check_answers(lab, weir, time)}
