"""Runs the chosen cases, side after side in each round, and reports. Exits 1 if a side failed or gave a wrong result."""

import argparse
import dataclasses
import itertools
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from . import tools, trials
from .cases import Case, Trial, cases
from .lab import Lab
from .process import Failure, say
from .report import Results, markdown

EVENTS = 1_000_000
FEWEST_EVENTS = 1_000


def arguments() -> tuple[list[Case], int]:
    listing = "\n".join(f"  {case.name:18}{case.title} (rounds: {case.rounds})" for case in cases(EVENTS).values())
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures weir beside Flink, DuckDB and bare loops.",
        epilog=f"cases:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="CASE", help="or a first word, such as rules; default: all")
    parser.add_argument("--events", type=int, default=EVENTS, metavar="N", help="default: a million")
    parser.add_argument("--rounds", type=int, metavar="N", help="runs of each side; default: the case's own")
    given = parser.parse_args()
    if given.events < FEWEST_EVENTS or (given.rounds is not None and given.rounds < 1):
        parser.error(f"--events must be {FEWEST_EVENTS} or more, and --rounds 1 or more")
    known = cases(given.events)
    named = {
        name: [name] if name in known else [it for it in known if it.startswith(f"{name}-")] for name in given.names
    }
    if unknown := [name for name, found in named.items() if not found]:
        parser.error(f"no case is named {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    chosen = [case for case in known.values() if not named or any(case.name in found for found in named.values())]
    return [dataclasses.replace(case, rounds=given.rounds or case.rounds) for case in chosen], given.events


def run_trial(lab: Lab, trial: Trial, turn: int, results: Results) -> None:
    start = time.monotonic()
    try:
        # The input is the same in every round, so the first is enough to check.
        found = trial.run(lab, turn == 0)
    except (Failure, subprocess.CalledProcessError) as error:
        results.failures[trial.name] = str(error)
        say(f"{trial.name} failed: {error}")
        return
    results.runs.setdefault(trial.name, []).append(found)
    rate = f"{found['rate']:,.0f} events/s" if "rate" in found else "done"
    say(f"{trial.name}, round {turn + 1}: {rate} ({time.monotonic() - start:.0f} s in all)")


def run_group(lab: Lab, group: Sequence[Case], results: Results) -> None:
    for turn in range(max(case.rounds for case in group)):
        for trial in dict.fromkeys(trial for case in group if turn < case.rounds for trial in case.trials()):
            if trial.name not in results.failures:
                run_trial(lab, trial, turn, results)
    lab.end_group()


def report(lab: Lab, chosen: Sequence[Case], results: Results) -> None:
    versions = ", ".join(f"{name} {version}" for name, version in tools.versions.items())
    notes = [f"{tools.hardware()}, shared by all the processes. {versions}."]
    notes.append("Figures are medians. Spread is the range of the rates, as a share of their median.")
    if len(lab.audit.agreeing) > 1:
        notes.append(f"The same {len(lab.audit.windows):,} aggregates came from: {', '.join(lab.audit.agreeing)}.")
    text = markdown(chosen, results, notes)
    saved = tools.BUILT / time.strftime("results-%Y%m%d-%H%M%S.json")
    setting = {"version": 1, "events": lab.events, "hardware": tools.hardware(), "versions": tools.versions}
    saved.write_text(json.dumps(setting | dataclasses.asdict(results), indent=1))
    saved.with_suffix(".md").write_text(text)
    print(text, flush=True)
    say(f"Every run's figures are in {saved}")


def main() -> int:
    chosen, events = arguments()
    results, finished = Results(), False
    os.environ.setdefault("WEIR_LOG", "warn")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tools.BUILT.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        # Not in the temp folder, which may be in memory.
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="scratch-", dir=tools.BUILT))
        lab = Lab(events, Path(scratch), cleanup)
        try:
            tools.weir()
            if any(case.needs_weir_bench for case in chosen):
                tools.bare()
            if any(trial.on_hbase for case in chosen for trial in case.trials()):
                say("Warming the servers up")
                trials.bare_hbase(lab, check=False)
                trials.weir_kafka(lab, check=False)
        except Failure as error:
            say(f"bench/run: {error}")
            return 1
        try:
            with suppress(KeyboardInterrupt):
                for _, group in itertools.groupby(chosen, lambda case: case.group):
                    run_group(lab, list(group), results)
                finished = True
        finally:
            report(lab, chosen, results)
    return 0 if finished and not results.failures else 1
