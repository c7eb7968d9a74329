"""What the reads of an `on_event` workflow cost, over 45 days of payments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..api import key_count
from ..lab import START, Figures, Lab
from ..process import Row
from .events import DAY, HOUR, MINUTE, Alerts, event, judge, shared_file

SPAN = 45 * DAY
SIZES = {"1m": MINUTE, "1h": HOUR, "1d": DAY}
# A prime, so that the large payments go to many cards.
LARGE_EVERY = 4_999
LARGE = 10**9
USUAL = 50


@dataclass(frozen=True)
class Read:
    name: str
    aggregation: str
    over: str
    windows: int

    def start(self, time: int) -> int:
        """Where its period begins for an event at `time`."""
        size = SIZES[self.aggregation]
        return (time // size + 1 - self.windows) * size


THREE = (Read("recent", "1m", "10m", 10), Read("day", "1h", "24h", 24), Read("month", "1d", "30d", 30))
AN_HOUR = (Read("period", "1h", "1h", 1),)
A_MONTH = (Read("period", "1h", "30d", 720),)


def settings(reads: Sequence[Read]) -> Row:
    return {"aggregations": [{"name": read.aggregation, "size": read.aggregation} for read in reads]}


def workflow(reads: Sequence[Read]) -> Row:
    """Only a large payment passes a rule's limit. For any other, `any` has to run every rule, and so every read."""
    rules = {read.name: f"value > 1000000 + {read.name}.sum / {read.name}.count / 1000" for read in reads}
    return {
        "id": 1,
        "name": "checkout",
        "type": "payment",
        "evaluate": "on_event",
        "read": {read.name: {"aggregation": read.aggregation, "over": read.over} for read in reads},
        "rules": rules,
        "flow": {"any": list(rules)},
        "alert": {"resolve_after": "1m"},
    }


def payment(card: int | str, time: int, value: int = USUAL) -> Row:
    return event("payment", f"card-{card}", time, {"value": value})


@dataclass(frozen=True)
class Payments:
    """The cards take turns, at an even pace."""

    events: int
    cards: int

    @staticmethod
    def of(lab: Lab, dense: bool = False) -> "Payments":
        return Payments(lab.events * 6 // 10, max(key_count(lab) // (100 if dense else 1), 1))

    def _time(self, number: int) -> int:
        return START + number * SPAN // self.events

    def __iter__(self) -> Iterator[Row]:
        for number in range(self.events):
            value = 1 + number % 97 if number % LARGE_EVERY else LARGE
            yield payment(number % self.cards, self._time(number), value)

    def large(self) -> Alerts:
        return {(f"card-{number % self.cards}", self._time(number)) for number in range(0, self.events, LARGE_EVERY)}


def run(lab: Lab, check: bool, reads: Sequence[Read], judged: bool = True, dense: bool = False) -> Figures:
    payments = Payments.of(lab, dense)
    file = shared_file(lab, f"payments-{payments.cards}", payments.__iter__)
    return judge(lab, file, payments.events, settings(reads), workflow(reads) if judged else None, payments.large())
