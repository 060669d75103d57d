"""Round trips to a server in another data centre."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from tests.harness import mysql
from tests.harness.database import Database
from tests.harness.pair import Pair
from tests.harness.relay import Relay

from .figures import Figure
from .meters import seconds_taken, watch_to_the_end
from .rig import Rig

DELAY_SECONDS = 0.02
PATIENCE_SECONDS = 900
WINDOWS = 5


def phases(name: str, pair: Pair, near: Pair, relay: Relay, count: int) -> Iterator[Figure]:
    """`pair` is for the program, and `near` reaches the same databases without the relay."""
    tables = [f"t{number}" for number in range(count)]

    def measure(phase: str, work: Callable[[], object]) -> Iterator[Figure]:
        before = len(relay.requests)
        seconds = seconds_taken(work)
        yield Figure(f"{phase}, round trips", name, len(relay.requests) - before)
        yield Figure(f"{phase}, seconds", name, seconds)

    def sync() -> None:
        watch_to_the_end(pair.start("--once"))

    def change(chosen: list[str], value: int) -> None:
        near.source.transaction(";".join(f"UPDATE {table} SET n = {value} WHERE id = 1" for table in chosen))

    def window(chosen: list[str], value: int) -> None:
        change(chosen, value)
        follower.until(lambda: near.target.count(f"t0 WHERE n = {value}"), "the window", PATIENCE_SECONDS)

    near.source.execute(*(f"CREATE TABLE {table}(id integer PRIMARY KEY, n integer); INSERT INTO {table} VALUES (1, 0)"
                          for table in tables))
    yield from measure("first sync", sync)
    change(tables, 1)
    yield from measure("sync --once", sync)
    follower = pair.start()
    window(tables[:1], 2)
    # A running set also makes periodic checks, which fall into some windows and not into others.
    windows = [list(measure("window", partial(window, tables, value))) for value in range(3, 3 + WINDOWS)]
    yield from min(windows, key=lambda figures: figures[0].value)
    follower.stop()
    near.assert_equal()


def run(rig: Rig, name: str, source: Database, target: Database, route: str, port: int, far: Database) \
        -> Iterator[Figure]:
    with rig.workspace() as program, Relay(port, DELAY_SECONDS) as relay:
        ends = [relay.before(end) if end is far else end for end in (source, target)]
        yield from phases(name, Pair(program, ends[0], ends[1], route), Pair(program, source, target, route), relay,
                          rig.scaled(200))


def distance(rig: Rig) -> Iterator[Figure]:
    """200 small tables, with one server 20 ms away: a first sync, one change to each table, and one transaction over
    all tables in a running set."""
    with rig.databases() as (source, target):
        yield from run(rig, "PostgreSQL target", source, target, "direct", rig.target_server.port, target)
    with rig.database(rig.source_server) as source, mysql.Server() as server:
        other = server.create_database()
        yield from run(rig, "MariaDB target", source, other, "direct", server.port, other)
    for route in rig.routes:
        with rig.databases() as (source, target):
            yield from run(rig, f"{route} source", source, target, route, rig.source_server.port, source)
        with mysql.Server() as server, rig.database(rig.target_server) as target:
            other = server.create_database()
            yield from run(rig, f"{route} MariaDB source", other, target, route, server.port, other)
