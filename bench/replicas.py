"""What it costs to look for conflicts that are not there, beside a plain copy on the staged route."""

from __future__ import annotations

from collections.abc import Iterator
from time import monotonic

from tests.harness.pair import Pair
from tests.harness.replica import TwoWay

from . import workloads
from .figures import MEGABYTE, Figure
from .meters import watch_to_the_end
from .rig import Rig, digest
from .workloads import Workload

PLAIN, OUT, BACK = "plain copy", "to the replica", "to the master"


def drain(rig: Rig, name: str, workload: Workload, way: str) -> Iterator[Figure]:
    assert workload.backlog
    with rig.databases() as (written, other), rig.workspace() as program:
        master, replica = (other, written) if way == BACK else (written, other)
        writer = written.as_role(written.server.create_role("SUPERUSER"))
        written.execute(f"ALTER ROLE {writer.role} SET synchronous_commit = off")
        workload.prepare(master)
        pair = (Pair if way == PLAIN else TwoWay)(program, master, replica, "staged")
        # A slot decodes the load again and again, until it has passed a checkpoint.
        for tidying in ("VACUUM FREEZE ANALYZE", "CHECKPOINT", "CHECKPOINT"):
            watch_to_the_end(pair.start("--once"))
            for database in (written, other):
                database.execute(tidying)
        workload.backlog(writer)
        for database in (written, other):
            database.execute("CHECKPOINT")
        start = monotonic()
        peak = watch_to_the_end(pair.start("--once"))
        drained = monotonic()
        assert digest(master, master) == digest(replica, master), f"{way}: the two ends differ"
        assert pair.loads() == 1, f"{way}: a table was copied afresh instead of having its backlog applied"
        checked = monotonic()
        peak = max(peak, watch_to_the_end(pair.start("--once")))
        quiet = drained + monotonic() - checked
    yield Figure(f"{name}: rows/s", way, workload.amount / (drained - start), is_peer=way == PLAIN)
    yield Figure(f"{name}: the same, until Capture has passed Apply's own writes", way,
                 workload.amount / (quiet - start), is_peer=way == PLAIN)
    yield Figure(f"{name}: peak resident MB", way, peak / MEGABYTE, is_peak=True)


def replicas(rig: Rig) -> Iterator[Figure]:
    """The backlogs of `inserts` and `updates`, drained by `sync --two-way` in each direction."""
    for name, workload in (("inserts", workloads.inserts(rig)), ("updates", workloads.updates(rig))):
        for way in (PLAIN, OUT, BACK):
            yield from drain(rig, name, workload, way)
