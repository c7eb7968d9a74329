"""Medians and targets, as Markdown."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .cases import Case, Target, Trial
from .lab import Figures

HEADINGS = {
    "events": "Events",
    "seconds": "Seconds",
    "rate": "Events/s",
    "cpu_us": "CPU µs/event",
    "thrift_us": "Gateway µs/event",
    "hbase_us": "HBase µs/event",
    "kafka_us": "Kafka µs/event",
    "peak_mb": "Peak MB",
    "open_windows": "Open windows",
    "uneven": "Furthest from an even share",
    "lost": "Lost",
    "p50_ms": "p50 ms",
    "p99_ms": "p99 ms",
    "max_ms": "Slowest ms",
    "from_memory": "Share from memory",
    "alerts": "Alerts",
    "look_up_us": "CPU µs/look-up",
    "resident_mb": "Resident MB",
    "loaded_mb": "MB after the load",
    "first_mb": "MB after the first reload",
    "last_mb": "MB after the last",
    "growth": "Last MB ÷ first",
    "load_bytes": "Bytes of the load",
    "reload_bytes": "Bytes of a reload",
    "reload_share": "Reload's bytes ÷ load's",
}


@dataclass
class Results:
    """By the trial's name. A trial that failed once counts as not measured."""

    runs: dict[str, list[Figures]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def values(self, trial: Trial, figure: str) -> list[float]:
        runs = [] if trial.name in self.failures else self.runs.get(trial.name, [])
        return [run[figure] for run in runs if figure in run]

    def median(self, trial: Trial, figure: str) -> float | None:
        values = self.values(trial, figure)
        return statistics.median(values) if values else None


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] + ["---:"] * (len(headings) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def sides(trials: Sequence[Trial], results: Results) -> str:
    shown = [figure for figure in HEADINGS if any(results.values(trial, figure) for trial in trials)]

    def row(trial: Trial) -> list[str]:
        rates = results.values(trial, "rate")
        spread = f"{(max(rates) - min(rates)) / statistics.median(rates):.0%}" if len(rates) > 1 else ""
        runs = max((len(results.values(trial, figure)) for figure in shown), default=0)
        return [trial.name, *(number(results.median(trial, figure)) for figure in shown), str(runs), spread]

    return table(["Side", *(HEADINGS[figure] for figure in shown), "Runs", "Spread"], map(row, trials))


def term(trial: Trial, less: Trial | None, figure: str, results: Results) -> tuple[str, float | None]:
    value = results.median(trial, figure)
    if not less:
        return trial.name, value
    base = results.median(less, figure)
    return f"({trial.name} - {less.name})", None if value is None or base is None else value - base


def judged(target: Target, results: Results) -> list[str]:
    ours, theirs = target.less or (None, None)
    name, value = term(target.trial, ours, target.figure, results)
    what = f"{HEADINGS[target.figure]}: {name}"
    if target.beside:
        name, other = term(target.beside, theirs, target.figure, results)
        what += f" {target.by} {name}"
        # In a small run, noise can leave a difference with nothing to divide by.
        if value is None or other is None or (target.by == "÷" and other <= 0):
            value = None
        else:
            value = value / other if target.by == "÷" else value - other
    if target.limit is None:
        return [what, number(value), "", ""]
    if value is None:
        verdict = "not measured"
    else:
        verdict = (
            "met" if (value >= target.limit if target.bound == "at least" else value <= target.limit) else "MISSED"
        )
    return [what, number(value), f"{target.bound} {number(target.limit)}", verdict]


def markdown(cases: Sequence[Case], results: Results, notes: Sequence[str]) -> str:
    parts = ["# weir's benchmark", *notes]
    for case in cases:
        targets = table(["Figure", "Measured", "Target", ""], (judged(target, results) for target in case.targets))
        parts += [f"## {case.title} (`{case.name}`)", sides(case.trials(), results)]
        if case.targets:
            parts.append(targets)
    parts += [f"**{name} failed:**\n\n```\n{reason.strip()}\n```" for name, reason in results.failures.items()]
    return "\n\n".join(parts) + "\n"
