"""What a predicate or a CCD table costs, beside a plain copy on the staged route."""

from __future__ import annotations

from collections.abc import Iterator
from time import monotonic

from tests.harness.postgresql import PostgreSQL
from tests.harness.subscription import Subscription

from . import workloads
from .figures import MEGABYTE, Figure
from .meters import watch_to_the_end
from .rig import Rig
from .workloads import Workload

PLAIN = "plain copy"
# Nine rows in ten pass, and updates move rows across the line.
PREDICATE = "kind % 10 <> 0"
LATEST = "(SELECT DISTINCT ON (id) * FROM event ORDER BY id, ibmsnap_intentseq DESC) AS latest"
# The options, and the rows that must be the same at the source and at the target.
MEMBERS = {
    PLAIN: ((), "event", "event"),
    "filtered": (("--where", PREDICATE), f"event WHERE {PREDICATE}", "event"),
    "condensed CCD": (("--type", "ccd"), "event", "event"),
    "history CCD": (("--type", "ccd", "--condensed", "no"), "event", LATEST),
}


def digest(database: PostgreSQL, rows: str) -> object:
    return database.query(f"SELECT count(*), sum(hashtextextended((id, kind, happened, detail)::text, 0)) FROM {rows}")


def drain(rig: Rig, name: str, workload: Workload, member: str) -> Iterator[Figure]:
    options, source_rows, target_rows = MEMBERS[member]
    assert workload.backlog
    with rig.databases() as (source, target), rig.workspace() as program:
        writer = source.as_role(source.server.create_role("SUPERUSER"))
        source.execute(f"ALTER ROLE {writer.role} SET synchronous_commit = off")
        workload.prepare(writer)
        subscription = Subscription(program, source, target, target).define()
        subscription.add("event", *options)
        watch_to_the_end(subscription.start("--once"))
        subscription.capture()
        for database in (source, target):
            database.execute("VACUUM FREEZE ANALYZE")
        workload.backlog(writer)
        for database in (source, target):
            database.execute("CHECKPOINT")
        start = monotonic()
        peak = watch_to_the_end(program.start("capture", source, "--once"))
        captured = monotonic()
        peak = max(peak, watch_to_the_end(subscription.start("--once")))
        end = monotonic()
        assert subscription.loads() == 1, f"{member} was copied afresh instead of having its backlog applied"
        assert digest(source, source_rows) == digest(target, target_rows), f"{member} differs from the source"
    yield Figure(f"{name}: rows/s", member, workload.amount / (end - start), is_peer=member == PLAIN)
    yield Figure(f"{name}: rows/s of Apply alone", member, workload.amount / (end - captured), is_peer=member == PLAIN)
    yield Figure(f"{name}: peak resident MB", member, peak / MEGABYTE, is_peak=True)


def members(rig: Rig) -> Iterator[Figure]:
    """The backlogs of `inserts` and `updates`, drained by Capture and then Apply into four kinds of member."""
    for name, workload in (("inserts", workloads.inserts(rig)), ("updates", workloads.updates(rig))):
        for member in MEMBERS:
            yield from drain(rig, name, workload, member)
