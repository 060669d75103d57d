"""More tables and indexes than a PostgreSQL server has locks for."""

import itertools
import signal
from contextlib import closing

import pytest

from tests.harness.pair import Pair
from tests.paths import DIRECT, MYSQL, QUEUE, SQLITE, STAGED

TABLES = [f"t{number}" for number in range(60)]
INDEXES_A_TABLE = 30


@pytest.fixture
def small_server(use_server):
    """Has 300 locks by its settings, and takes about 2,000."""
    return use_server("few locks", max_locks_per_transaction="10", max_connections="30", max_wal_senders="6")


def load_and_index(pair, *options):
    pair.source.execute(*(f"CREATE TABLE {table}(id integer PRIMARY KEY, n integer); INSERT INTO {table} VALUES (1, 0)"
                          for table in TABLES))
    pair.sync(*options)
    pair.target.execute(*(f"CREATE INDEX ON {table} USING hash (n) WHERE false;" * INDEXES_A_TABLE for table in TABLES))


def total(database):
    return sum(database.value(f"SELECT sum(n) FROM {table}") for table in TABLES)


@pytest.mark.parametrize("route", [DIRECT, STAGED, QUEUE])
def test_transactions_are_not_joined_beyond_the_targets_locks(spillway, request, server, small_server, route):
    via = request.getfixturevalue("broker").url if route == QUEUE else route
    pair = Pair(spillway, server.create_database(), small_server.create_database(), via)
    load_and_index(pair)
    pair.source.execute(*(f"UPDATE {table} SET n = 1; INSERT INTO {table} VALUES (2, 1)" for table in TABLES))
    with closing(pair.target.connect()) as holder:
        holder.cursor().execute(f"BEGIN; SELECT FROM {TABLES[-1]} FOR UPDATE")
        process = pair.start("--once")
        process.until(lambda: pair.target.count("pg_locks WHERE NOT granted"), "the last table's turn", 20)
        process.kill()
    assert total(pair.target) in range(2, 2 * len(TABLES), 2)
    assert "shared memory" not in process.stderr + pair.sync().stderr
    assert (total(pair.target), pair.loads()) == (2 * len(TABLES), 1)
    assert pair.target.control.count("spillway_exception") == 0
    if route == DIRECT:
        pair.source.transaction(";".join(f"UPDATE {table} SET n = 2" for table in TABLES))
        pair.assert_stops(f"{len(TABLES)} tables", "max_locks_per_transaction")
        assert total(pair.target) == 2 * len(TABLES)


def test_definitions_and_cd_tables_keep_within_the_locks(spillway, small_server):
    pair = Pair(spillway, small_server.create_database(), small_server.create_database(), STAGED)
    tables = [f"t{number}" for number in range(400)]
    pair.source.execute(*(f"CREATE TABLE {table}(id integer PRIMARY KEY, note text)" for table in tables))
    pair.start("--once", environment={"SPILLWAY_FAIL_POINT": "plan.after_commit:3"}).wait(-signal.SIGKILL)
    assert 0 < len(pair.target.tables()) < len(tables)
    pair.sync()
    pair.source.execute(*(f"INSERT INTO {table} VALUES (1, 'new')" for table in tables))
    assert "shared memory" not in pair.sync().stderr
    assert pair.target.count(tables[0]) == pair.target.count(tables[-1]) == 1
    spillway.run("remove", pair.source, pair.target)


def kill_once_tables_are_created(pair):
    before = pair.target.tables()
    for commits in itertools.count(1):
        pair.start("--once", environment={"SPILLWAY_FAIL_POINT": f"plan.after_commit:{commits}"}).wait(-signal.SIGKILL)
        if pair.target.tables() != before:
            break
    assert pair.target.control.count("spillway_member") == 0


def test_tables_that_a_kill_leaves_behind_get_their_indexes(spillway, server, small_server):
    pair = Pair(spillway, server.create_database(), small_server.create_database())
    pair.source.execute(*(f"CREATE TABLE {table}(id integer PRIMARY KEY, n integer); CREATE INDEX ON {table}(n)"
                          for table in TABLES[:30]), "CREATE TABLE keyless(n serial); CREATE INDEX ON keyless(n)")
    pair.target.execute("CREATE TABLE t0(id integer PRIMARY KEY, n integer)")
    kill_once_tables_are_created(pair)
    pair.sync()
    indexes = "pg_indexes WHERE indexname LIKE '%_n_idx'"
    assert pair.target.count(indexes) == 30 and pair.target.count(f"{indexes} AND tablename = 't0'") == 0
    assert pair.target.count("pg_description WHERE objoid >= 16384") == 0
    pair.source.execute("DROP INDEX t1_n_idx")
    pair.sync()
    assert pair.target.count(indexes) == 29


def test_mysql_tables_that_a_kill_leaves_behind_get_their_indexes(new_pair):
    pair = new_pair(SQLITE, MYSQL, DIRECT)
    pair.source.execute("CREATE TABLE t0(id integer PRIMARY KEY, n integer); CREATE INDEX by_n ON t0(n)")
    kill_once_tables_are_created(pair)
    pair.sync()
    assert pair.target.count("information_schema.statistics WHERE table_schema = database() AND index_name = 'by_n'")
    assert pair.target.count("information_schema.tables WHERE table_schema = database() AND table_comment <> ''") == 0


@pytest.mark.parametrize("is_mysql", [False, True])
def test_a_table_that_a_kill_leaves_behind_is_made_again_if_its_source_changes(spillway, server, small_server,
                                                                               new_database, is_mysql):
    pair = Pair(spillway, server.create_database(), new_database(MYSQL) if is_mysql else small_server.create_database())
    pair.source.execute(*(f"CREATE TABLE {table}(id serial PRIMARY KEY)" for table in TABLES[:2 if is_mysql else 30]))
    if is_mysql:
        pair.source.execute("ALTER TABLE t0 ADD m integer; CREATE INDEX ON t0(m)")
    kill_once_tables_are_created(pair)
    pair.source.execute("ALTER TABLE t0 ADD n integer; INSERT INTO t0(id, n) VALUES (1, 2)")
    pair.target.execute("INSERT INTO t0(id) VALUES (7)")
    pair.refuse("--replace", mentioning=("does not match",))
    pair.target.execute("DELETE FROM t0")
    pair.converge()
    # A table that has been loaded is the user's, even if it is empty and its set is gone.
    spillway.run("remove", pair.source, pair.target)
    pair.source.execute("ALTER TABLE t1 ADD n integer")
    pair.refuse("--replace", mentioning=("t1", "does not match"))


def test_replicas_stop_when_the_locks_run_out(spillway, server, small_server):
    pair = Pair(spillway, server.create_database(), small_server.create_database(), STAGED)
    load_and_index(pair, "--two-way")
    pair.source.transaction(";".join(f"UPDATE {table} SET n = 1" for table in TABLES))
    pair.sync("--two-way", status=1).assert_explains("max_locks_per_transaction", f"{len(TABLES)} tables")
