"""MySQL servers that are replicas, become replicas, or take a primary's place; and logs that only seem to go on."""

import signal

import pytest

from tests.harness.mysql import IS_MARIADB, MySQL, Server
from tests.harness.pair import Pair
from tests.harness.waiting import wait_until
from tests.paths import DIRECT, MYSQL, SQLITE, STAGED, mysql_only, on
from tests.samples import BIRD_CHANGES, BIRDS

RECEIVED = "gtid_slave_pos" if IS_MARIADB else "gtid_purged"


@pytest.fixture
def servers(use_server):
    """Two servers with empty logs. The first logs nothing that it receives as a replica."""
    strict = {"gtid_strict_mode": "ON"} if IS_MARIADB else {}
    both = [use_server(f"mysql {logs}", Server, log_slave_updates=logs, **strict) for logs in ("OFF", "ON")]
    both[1]._serial = both[0]._serial
    for server in both:
        server.reset_log()
        if IS_MARIADB:
            server.admin.execute("SET GLOBAL gtid_slave_pos = ''")
    yield both
    for server in both:
        promote(server)


@pytest.fixture
def replicated(request, servers, spillway, new_database):
    """A pair whose source is the first server, which the second follows."""
    servers[1].follow(servers[0])
    pair = Pair(spillway, servers[0].create_database(), new_database(SQLITE), getattr(request, "param", DIRECT))
    pair.source.execute(BIRDS)
    return pair


def by(*routes):
    return pytest.mark.parametrize("replicated", routes, indirect=True)


def logged(server):
    return server.admin.value(f"SELECT @@global.{'gtid_binlog_pos' if IS_MARIADB else 'gtid_executed'}")


def promote(server):
    server.admin.execute("STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL read_only = OFF")


def switch_over(old, new):
    new.await_primary(old)
    promote(new)
    if IS_MARIADB:
        old.admin.execute("SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos")
    old.follow(new)


def health(pair):
    return pair.program.start("status", pair.target, "--json").wait(0, 3).json()


@pytest.mark.parametrize("read_only", ["ON", "OFF"])
def test_nothing_is_written_to_a_replica(replicated, servers, new_database, read_only):
    primary, replica = servers
    pair, run = replicated, replicated.program.run
    replica.await_primary(primary)
    replica.set("read_only", read_only)
    pair.source = MySQL(replica, pair.source.name)
    assert "is a replica" in run("check", pair.source, pair.target, status=3).stdout
    pair.refuse(mentioning=("is a replica", "allow-replica"))
    run("source", "add", pair.source, "bird", status=1).assert_explains("is a replica")
    other = new_database(SQLITE)
    other.execute("CREATE TABLE moth(id integer PRIMARY KEY)")
    run("sync", other, pair.source, "--once", status=1).assert_explains("is a replica")
    assert logged(replica) == logged(primary)
    pair.source.url += "?allow-replica=yes"
    pair.converge()


@by(DIRECT, STAGED)
def test_a_demoted_primary_is_left_alone_and_its_successor_is_followed(replicated, servers):
    pair, (old, new) = replicated, servers
    process = pair.follow()
    # A failover before Capture has passed the load's snapshot would rightly stop the set.
    pair.source.execute("UPDATE bird SET seen = 99")
    pair.await_equal(process)
    old.set("read_only", "ON")
    assert "read-only" in str(health(pair)["problems"])
    pair.source.disconnect_others()
    process.until(lambda: "is read-only" in process.stderr, "the set to hold off")
    end = old.log_end()
    switch_over(old, new)
    successor = MySQL(new, pair.source.name)
    successor.execute(BIRD_CHANGES)
    old.await_primary(new)
    process.until(lambda: "is a replica" in process.stderr, "the demotion to be noticed")
    assert not health(pair)["healthy"]
    process.stop()
    pair.sync(status=1).assert_explains("is a replica")
    assert old.log_end() == end
    pair.source = successor
    pair.replay()
    old.await_primary(new)


def test_what_a_primary_received_while_it_was_a_replica_is_not_missed(replicated, servers):
    pair, (old, new) = replicated, servers
    process = pair.follow()
    old.set("read_only", "ON")
    switch_over(old, new)
    MySQL(new, pair.source.name).execute(BIRD_CHANGES)
    old.await_primary(new)
    promote(old)
    pair.await_equal(process)
    process.stop()
    pair.replay("DELETE FROM bird WHERE id = 1")


@by(STAGED)
def test_a_primary_that_is_made_read_only_can_be_cut_over(replicated, servers):
    process = replicated.follow()
    replicated.source.execute(BIRD_CHANGES)
    servers[0].set("read_only", "ON")
    replicated.program.run("cut-over", replicated.source, replicated.target)
    process.stop()
    replicated.replay()


def test_a_replica_that_was_seeded_from_a_dump_is_followed_without_a_reload(servers, spillway, new_database):
    primary, replica = servers
    pair = Pair(spillway, primary.create_database(), new_database(SQLITE))
    if IS_MARIADB:
        pair.source.execute("SET gtid_domain_id = 7; CREATE TABLE idle(id integer); DROP TABLE idle")
    pair.source.execute(BIRDS)
    replica.admin.execute(f"SET sql_log_bin = 0; CREATE DATABASE {pair.source.name}; USE {pair.source.name}; {BIRDS}",
                          f"SET GLOBAL {RECEIVED} = '{logged(primary)}'")
    replica.follow(primary)
    pair.converge()
    pair.source.execute(BIRD_CHANGES)
    replica.await_primary(primary)
    promote(replica)
    pair.source = MySQL(replica, pair.source.name)
    pair.replay()
    pair.replay("FLUSH BINARY LOGS", "DELETE FROM bird WHERE id = 1")


def kill_at_the_start_of_a_file(pair):
    """There a position has the GTIDs that the file lists, even if the server gives out no more."""
    pair.target.execute(BIRDS)
    pair.source.execute("FLUSH BINARY LOGS")
    file, offset = pair.source.server.log_end()
    pair.start("--once", "--load", "none", "--from", f"{file}:{offset}",
               environment={"SPILLWAY_FAIL_POINT": "pump.before_commit"}).wait(-signal.SIGKILL)


@pytest.mark.skipif(IS_MARIADB, reason="it always has GTIDs")
@pytest.mark.parametrize("comes_back", [False, True])
def test_gtids_that_stood_still_do_not_hide_a_purge(servers, spillway, new_database, comes_back):
    server = servers[0]
    modes = ["ON", "ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF"]
    pair = Pair(spillway, server.create_database(), new_database(MYSQL))
    pair.source.execute(BIRDS, *(f"SET GLOBAL gtid_mode = {mode}" for mode in modes))
    switch_on = [f"SET GLOBAL gtid_mode = {mode}" for mode in reversed(modes)]
    try:
        kill_at_the_start_of_a_file(pair)
        pair.source.execute(BIRD_CHANGES, *switch_on * comes_back)
        server.purge_log()
        pair.converge()
    finally:
        if not comes_back:
            server.admin.execute(*switch_on)


def test_gtids_that_are_handed_out_again_do_not_hide_a_reset(servers, spillway, new_database):
    server = servers[0]
    pair = Pair(spillway, server.create_database(), new_database(SQLITE))
    pair.converge(BIRDS)
    reached = pair.target.control.value("SELECT token FROM spillway_position").rpartition("=")[2]
    server.reset_log()
    wait_until(lambda: pair.source.execute("UPDATE bird SET seen = seen + 1") or logged(server) == reached,
               "the same GTIDs")
    server.purge_log()
    pair.converge()


@on((MYSQL, SQLITE, DIRECT), (MYSQL, SQLITE, STAGED))
def test_a_purged_log_under_a_stopped_set_is_ill_health(pair):
    pair.converge(BIRDS)
    pair.source.execute(BIRD_CHANGES, "FLUSH BINARY LOGS")
    assert health(pair)["healthy"]
    pair.source.server.purge_log()
    report = health(pair)
    assert report["sets"][0]["log_lost"] and not report["healthy"]
    pair.converge()
    assert health(pair)["healthy"]


@mysql_only
def test_a_reset_log_under_a_stopped_set_is_ill_health(pair):
    pair.converge(BIRDS)
    pair.source.server.reset_log()
    assert health(pair)["sets"][0]["log_lost"]
