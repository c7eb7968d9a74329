"""Checks what a side stored: how many events it lost, and that its aggregates are those of the other sides."""

import math
from collections.abc import Callable

from .process import Failure, Row

ODS = "t_ods_event"
DWS = "t_dws_event_with_aggregated_of_10m"
# The other sides sum in arrival order, which moves the last digits.
TOLERANCE = 1e-9
COLUMNS = ("count", "min", "max", "sum", "avg", "variance")

Query = Callable[[str], list[Row]]
Windows = dict[tuple[int, str, str], list[float]]


def lost(query: Query, prefix: str, events: int) -> int:
    """`prefix` is what goes before a table's name."""
    return events - int(query(f'SELECT COUNT(*) AS "rows" FROM {prefix}"{ODS}"')[0]["rows"])


class Audit:
    """Compares each side's windows over the usual events with those of the first side."""

    def __init__(self) -> None:
        self.agreeing: list[str] = []
        self.windows: Windows = {}

    def compare(self, side: str, query: Query, prefix: str) -> None:
        columns = ", ".join(f'"{name}"' for name in ("windowStart", "principals", "type", *COLUMNS))
        found = {
            (row["windowStart"], row["principals"], row["type"]): [row[name] for name in COLUMNS]
            for row in query(f'SELECT {columns} FROM {prefix}"{DWS}"')
        }
        if not found:
            raise Failure(f"{side} wrote no windows")
        self.windows = self.windows or found
        for key in found.keys() | self.windows.keys():
            ours, theirs = found.get(key), self.windows.get(key)
            if not (ours and theirs and all(map(close, ours, theirs))):
                raise Failure(f"window {key} has {COLUMNS} = {ours}, and {theirs} from {self.agreeing[0]}")
        self.agreeing.append(side)


def close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
