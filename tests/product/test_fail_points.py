"""Kills the program at each of its fail points, in each stage of a set's life, and requires it to recover."""

import re
import signal

import pytest

from tests.harness.database import numbers
from tests.harness.depot import Depot
from tests.harness.program import ROOT
from tests.paths import ALL_PATHS, DIRECT, MYSQL, QUEUE, SQLITE, STAGED, all_paths
from tests.rotation import LEFT_OUT, Rotating

FAIL_POINTS = sorted({name for file in (ROOT / "src").rglob("*.c")
                      for name in re.findall(r'\bfail_point\("([^"]+)"\)', file.read_text())})
# No stage of the plain scenario reaches these. Each has a test in the file of its feature.
TESTED_ELSEWHERE = {
    "agents.after_share": "apply/sink/test_agents.py",
    "background_load.before_joining": "apply/sync/test_background_loads.py",
    "claim.after_commit": "apply/bidirectional/test_replica.py",
    "claim.before_commit": "apply/bidirectional/test_replica.py",
    "two_way.before_redefining": "apply/bidirectional/test_replica_schema.py",
    "feed.before_merge_commit": "drivers/feed/test_feed.py",
    "alter_target.after_step": "define/ddl/test_ddl_propagation.py",
    "load.after_pause": "apply/sync/test_load_pauses.py",
    "load.after_range": "apply/sync/test_range_loads.py",
    "stale_snapshot.before_commit": "drivers/postgresql/test_postgresql_partitions.py",
    "log_replay.before_commit": "drivers/feed/test_feed.py",
    "lock_waits.after_leaving_out": "define/ddl/test_target_objects.py",
    "object_record.after_run": "define/ddl/test_target_objects.py",
    "replica.after_compensating": "apply/bidirectional/test_replica.py",
    "replica.after_rejecting": "apply/bidirectional/test_replica.py",
    "verify.before_repair_commit": "verify/test_verify.py",
    "verify.while_holding": "verify/test_verify.py",
    "windows.before_position": "apply/sink/test_windows.py",
    "windows.before_commit": "apply/sink/test_windows.py",
}


class Scenario:
    def __init__(self, pair, fail_point):
        self.pair, self.fail_point = pair, fail_point
        self.kills = 0

    def survive(self, *command, after_kill=lambda: None):
        """Runs the command until it succeeds: dying at the first pass of the point, then at the second, then not."""
        for armed in (f"{self.fail_point}:1", f"{self.fail_point}:2"):
            run = self.pair.program.start(*command, environment={"SPILLWAY_FAIL_POINT": armed})
            if run.wait(0, -signal.SIGKILL).status == 0:
                return
            self.kills += 1
            after_kill()
        self.pair.program.run(*command)

    def sync(self, **keywords):
        pair = self.pair
        self.survive("sync", pair.source, pair.target, "--via", pair.route, "--once", "--memory", "64kB", **keywords)
        pair.assert_equal()

    def play(self):
        pair = self.pair
        depot = Depot(pair.source)
        pair.source.execute("CREATE INDEX shelf_by_stock ON shelf(stock)")
        depot.ship(10)
        untouched = pair.source.objects()
        self.sync()

        loads = pair.loads()
        pair.source.capture.execute("UPDATE ibmsnap_capparms SET keep_applied = 0")
        depot.ship(20)
        pair.source.execute(f"INSERT INTO shipment SELECT n, 0 FROM {numbers(1, 4000)}")  # This one spills.
        depot.ship(20)
        self.sync(after_kill=lambda: depot.audit(pair.target))
        if pair.route != DIRECT:
            depot.ship(5)
            self.survive("capture", pair.source, "--once")
            self.sync()
        assert pair.loads() == loads, "a kill led to a fresh load"

        if pair.route != DIRECT:
            self.survive("capture", pair.source, "--cold", "--once")
        else:
            self.survive("set", "alter", pair.target, pair.set_name(), "--refresh")
        depot.ship(5)
        self.sync()

        self.survive("remove", pair.source, pair.target)
        assert pair.source.objects() == untouched


def paths_through(fail_point):
    """The paths that can reach the point. One run takes one for each source engine, or two for a driver's own point."""
    area = fail_point.partition(".")[0]
    if area == "sqlite":
        return Rotating([path for path in ALL_PATHS if path[0] == SQLITE], per_run=2)
    if area == "mysql":
        return Rotating([path for path in ALL_PATHS if path[0] == MYSQL], per_run=2)
    route = {"direct": DIRECT, "staged": STAGED, "capture": STAGED, "prune": STAGED, "queue": QUEUE}.get(area)
    return Rotating(all_paths(route) if route else ALL_PATHS, per_run=3)


def test_the_sweep_finds_fail_points():
    assert set(TESTED_ELSEWHERE) < set(FAIL_POINTS)
    for point, file in TESTED_ELSEWHERE.items():
        assert point in (ROOT / "tests" / file).read_text()


@pytest.mark.parametrize("fail_point", sorted(set(FAIL_POINTS) - set(TESTED_ELSEWHERE)))
def test_recovery_from_a_kill_at(new_pair, record_property, fail_point):
    def kills_on(path):
        print(f"--- {'-'.join(path)}")
        scenario = Scenario(new_pair(*path), fail_point)
        scenario.play()
        return scenario.kills

    paths = paths_through(fail_point)
    share = paths.share(fail_point)
    other_paths = [path for path in paths if path not in share]
    record_property(LEFT_OUT, len(other_paths))
    assert sum(map(kills_on, share)) or any(map(kills_on, other_paths)), "no scenario reaches this point"
