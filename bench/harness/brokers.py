"""Pulsar, MQTT and RabbitMQ: weir beside a bare consumer, each reading a backlog of its own."""

import functools
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import tools
from .lab import Data, Figures, Lab, Site
from .process import Failure, Row, Word, call, words
from .stack import SCRIPT

PORTS = {"pulsar": 6650, "mqtt": 1883, "rabbitmq": 5672}
# Mosquitto holds a backlog in memory, and filling RabbitMQ is slow.
SHARE_OF_EVENTS = 0.2
# With --until-caught-up, weir waits this long to see that an MQTT backlog has ended.
MQTT_QUIET_SECONDS = 1


@functools.cache
def binary(package: str, override: str) -> Path:
    """A build with every feature. It has a folder of its own, so that the other cases keep the default build."""
    if given := os.environ.get(override):
        return Path(given).resolve()
    target = tools.BUILT / "full"
    call("cargo", "build", "--release", "--locked", "--workspace", "--features", "full", "--target-dir", target)
    return target / "release" / package


def port_of(broker: str) -> int:
    return PORTS[broker] + int(os.environ.get("STACK_PORT_OFFSET", "0"))


@contextmanager
def servers(lab: Lab) -> Iterator[None]:
    folder = lab.scratch / "brokers"
    stack = words("env", f"STACK_DIR={folder}", "STACK_FULL_SPEED=1", SCRIPT)
    tools.versions["Pulsar"] = tools.pinned("deploy/stack.d/pulsar.xml", r"broker</artifactId>\s*<version>(.*)<")
    try:
        call(*stack, "up", "brokers")
        yield
    finally:
        call(*stack, "clean")
        shutil.rmtree(folder, ignore_errors=True)


def client(command: str, broker: str, site: Site) -> list[Word]:
    return [binary("weir-bench", "WEIR_BENCH"), command, broker, site.folder.name, "--port", port_of(broker)]


@contextmanager
def backlog(lab: Lab, broker: str) -> Iterator[tuple[Site, int]]:
    """A new site, and how many events wait for it in a topic or queue that has the name of its folder."""
    data = Data(int(lab.events * SHARE_OF_EVENTS))
    binary("weir-bench", "WEIR_BENCH")
    lab.share("brokers", lambda: servers(lab))
    with lab.embedded() as site:
        call(*client("publish", broker, site), "--file", lab.file(data))
        yield site, data.events


def source(broker: str, name: str) -> Row:
    address = f"127.0.0.1:{port_of(broker)}"
    sources: dict[str, Row] = {
        "pulsar": {"url": f"pulsar://{address}", "topics": [name]},
        "mqtt": {"url": f"mqtt://{address}", "topics": [name], "client_id": name},
        "rabbitmq": {"url": f"amqp://weir:weir-secret@{address}", "queues": [name]},
    }
    return {broker: sources[broker]}


def weir(lab: Lab, check: bool, broker: str) -> Figures:
    with backlog(lab, broker) as (site, events):
        site.configure({"source": source(broker, site.folder.name)})
        found, summary = lab.measure(site, events, binary("weir", "WEIR"), "run", "--until-caught-up", "--json")
    if summary["stored"] != events:
        raise Failure(f"weir stored {summary['stored']} of {events} events from {broker}")
    seconds = found["seconds"] - (MQTT_QUIET_SECONDS if broker == "mqtt" else 0)
    return found | {"seconds": seconds, "rate": events / seconds}


def bare(lab: Lab, check: bool, broker: str) -> Figures:
    with backlog(lab, broker) as (site, events):
        return lab.measure(site, events, *client("consume", broker, site), "--events", events)[0]
