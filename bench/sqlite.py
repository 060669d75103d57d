"""Into SQLite beside a bare loop in C, and out of it: the cost of a cycle, of our triggers, and of waiting."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tests.harness.comparison import assert_equal
from tests.harness.database import numbers
from tests.harness.pair import Pair
from tests.harness.program import ROOT, Program
from tests.harness.sqlite import SQLite

from .figures import Figure
from .meters import seconds_taken
from .replicators import FINISH_LINE, Spillway
from .rig import Rig
from .workloads import distinct_key

LOOP_PROGRAM = ROOT / "build/release/sqlite_loop"
# An integer key is the rowid in SQLite, which is the fastest table that the bare loop could have.
TABLE = "CREATE TABLE reading(id integer PRIMARY KEY, level integer, remark text)"
REMARK = f"'{'calm and clear ' * 4}'"


@dataclass(frozen=True)
class Changes:
    """The same net changes, as a statement that the loop repeats and as a script for PostgreSQL."""

    name: str
    count: int
    one_by_one: str
    all_at_once: str


def fill(size: int) -> str:
    return f"{TABLE}; INSERT INTO reading SELECT n, 0, {REMARK} FROM {numbers(1, size)}"


def in_thousands(count: int, statement: str) -> str:
    """Commits the statement for each thousand of the numbers up to `count`, which it knows as `low` and `high`."""
    return (f"DO $$ DECLARE high integer; BEGIN FOR low IN 1..{count} BY 1000 LOOP"
            f" high = least(low + 999, {count}); {statement}; COMMIT; END LOOP; END $$")


def inserts(size: int, count: int) -> Changes:
    return Changes("inserts", count, f"INSERT INTO reading VALUES ({size} + ?1, ?1, {REMARK})",
                   in_thousands(count, f"INSERT INTO reading SELECT {size} + n, n, {REMARK}"
                                       " FROM generate_series(low, high) AS n"))


def updates(size: int, count: int) -> Changes:
    return Changes("random updates", count, f"UPDATE reading SET level = ?1 WHERE id = {distinct_key(size, '?1')}",
                   in_thousands(count, "FOR turn IN low..high LOOP"
                                       f" UPDATE reading SET level = turn WHERE id = {distinct_key(size)}; END LOOP"))


def loop_rate(database: SQLite, changes: Changes) -> float:
    command = [str(LOOP_PROGRAM), database.url, changes.one_by_one, str(changes.count)]
    return changes.count / seconds_taken(lambda: subprocess.run(command, check=True))


def filled_file(program: Program, name: str, size: int) -> SQLite:
    database = SQLite(program.folder / name)
    database.execute("PRAGMA journal_mode = wal", fill(size), FINISH_LINE)
    os.sync()  # Or the first durable commit that is timed would pay for writing all of this.
    return database


def drain_seconds(replicator: Spillway) -> float:
    loads = replicator.loads()
    seconds = seconds_taken(replicator.drain)
    assert replicator.loads() == loads, f"{replicator.name} copied a table afresh instead of applying its backlog"
    return seconds


@contextmanager
def loaded_from_sqlite(rig: Rig, route: str, size: int) -> Iterator[tuple[Spillway, SQLite]]:
    with rig.workspace() as program:
        source, target = filled_file(program, "source.db", size), SQLite(program.folder / "target.db")
        replicator = Spillway(Pair(program, source, target, route))
        replicator.load()
        yield replicator, source
        assert_equal(source, target)


def into_sqlite(rig: Rig) -> Iterator[Figure]:
    """A backlog from PostgreSQL into SQLite, beside a prepared-statement loop in C that makes the same net changes."""
    size = rig.scaled(1_000_000)
    for changes in (inserts(size, size), updates(size, rig.scaled(300_000))):
        measure = f"{changes.name}: rows/s"
        with rig.workspace() as peer_space:
            peer = filled_file(peer_space, "peer.db", size)
            yield Figure(measure, "bare loop", loop_rate(peer, changes), is_peer=True)
            for route in rig.routes:
                with rig.database(rig.source_server) as source, rig.workspace() as program:
                    source.execute(fill(size), "VACUUM FREEZE ANALYZE")
                    target = SQLite(program.folder / "target.db")
                    replicator = Spillway(Pair(program, source, target, route))
                    replicator.load()
                    source.execute(changes.all_at_once, "CHECKPOINT")
                    if route == "staged":  # Apply alone shows the writer's rate, which decoding otherwise hides.
                        program.run("capture", source, "--once")
                        source.execute("CHECKPOINT")
                    name = "from CD tables" if route == "staged" else route
                    yield Figure(measure, name, changes.count / drain_seconds(replicator))
                    yield from (replace(figure, contender=name) for figure in replicator.memory_figures())
                    assert_equal(peer, target, "reading")


def out_of_sqlite(rig: Rig) -> Iterator[Figure]:
    """One `sync --once` of 1,000 updates in tables of growing size: its time should follow the changes alone."""
    for route in rig.routes:
        for size in map(rig.scaled, (10_000, 100_000, 1_000_000)):
            with loaded_from_sqlite(rig, route, size) as (replicator, source):
                loop_rate(source, updates(size, rig.scaled(1000)))
                yield Figure(f"{size:,} rows: ms", route, drain_seconds(replicator) * 1000)
            yield from replicator.memory_figures()


def trigger_cost(rig: Rig) -> Iterator[Figure]:
    """An application's rate of writes to a SQLite source, without our triggers and with them."""
    size = rig.scaled(300_000)
    for changes in (inserts(size, size), updates(size, size)):
        measure = f"{changes.name}: rows/s"
        with rig.workspace() as program:
            peer = filled_file(program, "peer.db", size)
            yield Figure(measure, "no triggers", loop_rate(peer, changes), is_peer=True)
        for route in rig.routes:
            with loaded_from_sqlite(rig, route, size) as (replicator, source):
                yield Figure(measure, route, loop_rate(source, changes))
                replicator.drain()


def idle_sqlite(rig: Rig) -> Iterator[Figure]:
    """The share of one core that is used while nothing changes at a SQLite source, which has to be polled."""
    seconds = rig.scaled(20)
    for route in rig.routes:
        with loaded_from_sqlite(rig, route, rig.scaled(100_000)) as (replicator, _):
            replicator.start()
            replicator.catch_up()
            before = replicator.own_processor_seconds()
            time.sleep(seconds)
            used = replicator.own_processor_seconds() - before
            yield Figure("the program: % of a core", route, used / seconds * 100)
            replicator.stop()
