"""The queue route, parallel apply, and fan-out through a CCD table."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tests.harness.database import Database
from tests.harness.pair import Pair
from tests.harness.program import Program
from tests.harness.sqlite import SQLite
from tests.harness.subscription import Subscription

from . import workloads
from .figures import MEGABYTE, Figure
from .meters import peak_resident_bytes, poll_until, processor_seconds, seconds_taken, watch_to_the_end
from .replicators import BUILT_IN
from .rig import QUEUE, Rig, digest
from .throughput import cost_of, rate_figures, run

ONE_AGENT, ONE_TARGET = "1 agent", "1 target"
SUMS = "SELECT count(*), sum(id * kind) FROM event"


def queue(rig: Rig) -> Iterator[Figure]:
    """The backlog of `pgbench`, through NATS."""
    workload = workloads.bank(rig)
    for contender in (BUILT_IN, QUEUE):
        yield from rate_figures(workload, run(rig, workload, contender))


def drain_stream(rig: Rig, count: int) -> float:
    workload = workloads.updates(rig)
    assert workload.backlog
    with rig.databases() as (source, target), rig.workspace() as program, rig.route(QUEUE) as route:
        writer = source.as_role(source.server.create_role("SUPERUSER"))
        source.execute(f"ALTER ROLE {writer.role} SET synchronous_commit = off")
        workload.prepare(writer)
        pair = Pair(program, source, target, route)
        watch_to_the_end(pair.start("--once"))
        target.execute("VACUUM FREEZE ANALYZE")
        workload.backlog(writer)
        watch_to_the_end(program.start("capture", source, "--once"))
        command = ("apply", target, "--qualifier", pair.set_name(), "--once", "--agents", str(count))
        seconds = cost_of(lambda: watch_to_the_end(program.start(*command)), source, target).seconds
        assert pair.loads() == 1 and digest(source, source) == digest(target, source), "the backlog was not applied"
    return workload.amount / seconds


def agents(rig: Rig) -> Iterator[Figure]:
    """The backlog of `updates` by --agents: from a stream, where the target is the bottleneck, and from the log."""
    workload = workloads.updates(rig)
    for count, name in ((1, ONE_AGENT), (2, "2 agents")):
        yield Figure("from a stream: rows/s", name, drain_stream(rig, count), is_peer=name == ONE_AGENT)
        outcome = run(rig, workload, "direct", ("--agents", str(count)))
        yield Figure("direct: rows/s", name, workload.amount / outcome.replication.seconds, is_peer=name == ONE_AGENT)


def define_branches(program: Program, hub: Database, count: int) -> list[Subscription]:
    control = SQLite(program.folder / "control.db")
    branches = [Subscription(program, hub, SQLite(program.folder / f"branch{number}.db"), control, name=f"b{number}")
                for number in range(count)]
    branches[0].define().add("event")
    for branch in branches[1:]:
        branches[0].command("set clone", branch.name, "--target", branch.target)
    return branches


def change_and_await(source: Database, branches: list[Subscription]) -> None:
    source.execute(*(f"UPDATE event SET kind = kind + 1 WHERE id % 20 = {part}" for part in range(20)))
    wanted = [tuple(map(int, row)) for row in source.query(SUMS)]
    for branch in branches:
        poll_until(lambda: branch.target.query(SUMS) == wanted, f"set {branch.name}")


def fan_out_to(rig: Rig, count: int) -> Iterator[Figure]:
    rows = rig.scaled(20_000)
    name = ONE_TARGET if count == 1 else f"{count} targets"
    with rig.databases() as (source, hub), rig.workspace() as program, rig.route(QUEUE) as route:
        source.execute(workloads.events(), workloads.add_events(1, rows))
        middle = Subscription(program, source, hub, hub, route).define()
        middle.add("event", "--type", "ccd")
        branches = define_branches(program, hub, count)
        middle.apply()
        start = branches[0].start
        loading = seconds_taken(lambda: watch_to_the_end(start("--once")))
        middle.capture()
        processes = [program.start("capture", source), middle.start(), start()]
        processes[2].until(lambda: processes[2].stderr.count("following") == count, "all sets to run", 600)
        before = processor_seconds(source.server.pid)
        seconds = seconds_taken(partial(change_and_await, source, branches))
        cost = processor_seconds(source.server.pid) - before
        peak = peak_resident_bytes(processes[2].pid)
        assert {branch.loads() for branch in branches} == {1}, "a target was loaded afresh"
    for measure, value in (("first load: seconds", loading), ("changes: seconds", seconds),
                           ("changes: the source's processor seconds", cost)):
        yield Figure(measure, name, value, is_peer=name == ONE_TARGET)
    yield Figure("peak resident MB", name, peak / MEGABYTE, is_peak=True)


def fan_out(rig: Rig) -> Iterator[Figure]:
    """20,000 rows, then an update of each, through NATS and a CCD table to 1, 20 and 200 SQLite targets."""
    for count in (1, 20, 200):
        yield from fan_out_to(rig, count)
