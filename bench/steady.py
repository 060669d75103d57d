"""A replicator that has caught up: its latency, its cost when idle, and the size of its staging tables."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager

from tests.harness.pair import cd_table
from tests.harness.postgresql import PostgreSQL

from .figures import MEGABYTE, Figure
from .meters import processor_seconds
from .replicators import FINISH_LINE, Replicator
from .rig import Rig, pgbench
from .workloads import add_events, events

EVENTS = 10_000
PROBES_PER_SECOND = 20


@contextmanager
def following(rig: Rig, contender: str) -> Iterator[tuple[Replicator, PostgreSQL, PostgreSQL]]:
    with rig.databases() as (source, target):
        source.execute(events(), add_events(1, EVENTS), "CREATE TABLE probe(id integer PRIMARY KEY)", FINISH_LINE,
                       "VACUUM ANALYZE")
        with rig.replicator(contender, source, target, equal_durability=True) as replicator:
            replicator.load()
            replicator.start()
            replicator.catch_up()
            yield replicator, source, target
            replicator.catch_up()
            replicator.stop()


@contextmanager
def traffic(source: PostgreSQL, rate: int, seconds: int) -> Iterator[Future[None]]:
    """Updates single rows in the background; the future is done when the time is up."""
    script = f"\\set id random(1, {EVENTS})\nUPDATE event SET kind = kind + 1 WHERE id = :id\n"
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(pgbench, source, "--no-vacuum", "--protocol=prepared", "--client=4", f"--rate={rate}",
                             f"--time={seconds}", script=script)
        yield writer
        writer.result()


def probe_delays(source: PostgreSQL, target: PostgreSQL, writer: Future[None]) -> Iterator[float]:
    """Commits a row now and then, and yields the milliseconds from the commit's return until the target shows it."""
    dice = random.Random(1)
    with closing(source.connect()) as writing, closing(target.connect()) as reading:
        insert, look = writing.cursor(), reading.cursor()
        look.execute("PREPARE look(integer) AS SELECT FROM probe WHERE id = $1")
        number = 0
        while not writer.done():
            number += 1
            time.sleep(dice.expovariate(PROBES_PER_SECOND))  # Uneven, so as not to fall in step with a poll.
            insert.execute(f"INSERT INTO probe VALUES ({number})")
            committed = time.perf_counter()
            while True:
                look.execute(f"EXECUTE look({number})")
                waited = time.perf_counter() - committed
                if look.rowcount:
                    break
                assert waited < 60, "a row did not arrive"
                time.sleep(waited / 20)  # Leaves the processor to the contender, at an error of 5%.
            yield waited * 1000


def latency(rig: Rig) -> Iterator[Figure]:
    """From commit to visible, at 100 and 1,000 transactions a second. Built-in commits synchronously, as we do."""
    for rate in (100, 1000):
        for contender in rig.contenders:
            with following(rig, contender) as (replicator, source, target):
                with traffic(source, rate - PROBES_PER_SECOND, rig.scaled(15)) as writer:
                    delays = list(probe_delays(source, target, writer))
            yield replicator.figure(f"{rate} a second: median ms", statistics.median(delays))
            yield replicator.figure(f"{rate} a second: 99th percentile ms", sorted(delays)[len(delays) * 99 // 100])
            yield from replicator.memory_figures()


def idle(rig: Rig) -> Iterator[Figure]:
    """The share of one core that is used while nothing changes at a PostgreSQL source."""
    seconds = rig.scaled(20)
    for contender in rig.contenders:
        with following(rig, contender) as (replicator, source, target):
            def used() -> tuple[float, float]:
                servers = processor_seconds(source.server.pid) + processor_seconds(target.server.pid)
                return replicator.own_processor_seconds(), servers

            before = used()
            time.sleep(seconds)
            after = used()
        for name, first, last in zip(("the program", "both servers"), before, after):
            yield Figure(f"{name}: % of a core", contender, (last - first) / seconds * 100)


def staging(rig: Rig) -> Iterator[Figure]:
    """The size of the CD and UOW tables under 1,000 transactions a second, pruned twelve times: it should level off."""
    if "staged" not in rig.routes:
        return
    seconds = rig.scaled(120)
    with following(rig, "staged") as (replicator, source, _):
        interval = max(1, seconds // 12)
        source.capture.execute(f"UPDATE ibmsnap_capparms SET keep_applied = 0, prune_interval = {interval}")
        replicator.stop()
        replicator.start()
        size = f"SELECT pg_total_relation_size('{cd_table(source, 'event')}') + pg_total_relation_size('ibmsnap_uow')"
        sizes = []
        with traffic(source, 1000, seconds) as writer:
            while not writer.done():
                sizes.append(source.capture.value(size))
                time.sleep(seconds / 200)
    for quarter in range(4):
        part = sizes[len(sizes) * quarter // 4:len(sizes) * (quarter + 1) // 4]
        yield Figure(f"quarter {quarter + 1}: greatest MB", "staged", max(part) / MEGABYTE)
    yield from replicator.memory_figures()
