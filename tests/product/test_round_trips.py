"""Round trips must not grow with the number of tables. Polls make their total vary, so each test counts one kind."""

import re
import signal

import pytest

from tests.harness.pair import Pair
from tests.harness.relay import Relay
from tests.paths import DIRECT, MYSQL, POSTGRESQL, SQLITE, STAGED

FEW, MANY = 4, 40
SLACK = 4
KINDS = {
    "definitions": rb"CREATE (TEMPORARY )?TABLE|CREATE INDEX|INSERT INTO \S*(ibmsnap_|spillway_member)",
    "new members": rb"SET definition = |SET cut = NULL, loaded_at",
    "loads": rb"SET cut = \S+, loaded_at = [Ex]|^.{5}ALTER TABLE",
    "handshake": rb"SET state = 'A'|ibmsnap_pruncntl. SET synchpoint",
    "probes": rb"SELECT 1 FROM \S*(t\d+|spillway_cd_\w+)\W",
    "sizes": rb"pg_table_size|pg_relation_size|\) counted",
    "snapshots": rb"(SAVEPOINT|ROLLBACK TO) reading|FROM `t\d+` WHERE true|SELECT column_name",
    "schema history": rb"spillway_table_version` (WHERE|\()",
    "progress": rb"SET member_rows",
    "pruning": rb"(LOCK|TRUNCATE|DELETE FROM) \S*spillway_cd_",
    "writes": rb'(INSERT INTO|UPDATE|DELETE FROM) (`t\d+`|(ONLY )?"public"."t\d+")',
    "staging": rb'(COPY|INSERT INTO) ("asn"."|`)spillway_cd_',
    "reading of CD tables": rb"SELECT ibmsnap_commitseq, ibmsnap_intentseq",
}
LATER_KINDS = ("probes", "pruning", "writes", "staging", "reading of CD tables")

# These come more often on a slow machine.
POLLS = (rb"^d.{4}r|SELECT commitseq(, history| FROM)|^.{5}(;?COMMIT|SELECT \(SELECT sum\(revision)|retention_limit"
         rb"|The stream waits|keep the application's updates|Slaves_running|SHOW MASTER STATUS")


class Rewriter(Relay):
    """Spoils the query that loads table t5."""

    def rewrite(self, piece):
        return re.sub(rb'(t5["`]) WHERE true', rb"\1 WHERE nope", piece)


def create_tables(pair, count):
    tables = [f"t{number}" for number in range(count)]
    pair.source.execute(";".join(f"CREATE TABLE {table}(id integer PRIMARY KEY, n integer);"
                                 f"INSERT INTO {table} VALUES (1, 0), (2, 0), (3, 0)" for table in tables))
    return tables


def count_round_trips(near, far_end, table_count):
    """By kind: those of a first sync that define, and those of a later one with changes to every table."""
    tables = create_tables(near, table_count)
    with Relay(getattr(near, far_end).server.port) as relay:
        pair = Pair(near.program, near.source, near.target, near.route)
        setattr(pair, far_end, relay.before(getattr(near, far_end)))
        pair.sync()
        first, loads = relay.requests.copy(), near.loads()
        near.source.transaction(";".join(
            f"DELETE FROM {table} WHERE id = 1; UPDATE {table} SET n = 1 WHERE id <= {2 + number % 2};"
            f"INSERT INTO {table} VALUES (4, 0)" for number, table in enumerate(tables)))
        pair.sync()
        later = relay.requests[len(first):]
    near.assert_equal(tables[0], tables[-1])
    assert near.loads() == loads
    counts = {kind: sum(bool(re.search(pattern, request)) for request in (later if kind in LATER_KINDS else first))
              for kind, pattern in KINDS.items()}
    return counts | {"all later": sum(not re.search(POLLS, request, re.DOTALL) for request in later)}


@pytest.mark.parametrize("path, far_end, limit", [
    ((SQLITE, POSTGRESQL, DIRECT), "target", 100), ((SQLITE, MYSQL, DIRECT), "target", 100),
    ((POSTGRESQL, POSTGRESQL, STAGED), "source", 100), ((MYSQL, POSTGRESQL, STAGED), "source", 120)])
def test_round_trips_do_not_grow_with_the_tables(new_pair, path, far_end, limit):
    few, many = (count_round_trips(new_pair(*path), far_end, count) for count in (FEW, MANY))
    assert few["definitions"] and few["probes"]
    assert many["all later"] < limit
    assert not {kind: (few[kind], many[kind]) for kind in KINDS if many[kind] > few[kind] + SLACK}


@pytest.mark.parametrize("tampering", ["DELETE FROM t1 WHERE id = 2", "DELETE FROM t1 WHERE id = 1",
                                       "INSERT INTO t1 VALUES (4, 9)"])
def test_a_surprise_among_writes_that_travel_together_is_noticed(new_pair, tampering):
    pair = new_pair(SQLITE, MYSQL, DIRECT)
    tables = create_tables(pair, 3)
    pair.sync()
    pair.target.execute(tampering)
    pair.replay(";".join(f"DELETE FROM {table} WHERE id = 1; UPDATE {table} SET n = 1;"
                         f"INSERT INTO {table} VALUES (4, 0)" for table in tables))
    assert pair.target.control.column("SELECT target_table FROM spillway_exception") == ["t1"]


def test_a_refusal_among_writes_that_travel_together_names_its_table(new_pair):
    pair = new_pair(SQLITE, MYSQL, DIRECT)
    tables = create_tables(pair, 3)
    pair.sync()
    pair.target.execute("ALTER TABLE t1 ADD CONSTRAINT small CHECK (n < 5)")
    pair.source.transaction(";".join(f"UPDATE {table} SET n = 5 WHERE id = 1" for table in tables))
    pair.assert_stops("target table t1", "small")
    assert pair.target.count("t0 WHERE n = 5") == 0


def test_statements_that_travel_together_fit_a_small_packet(new_pair):
    pair = new_pair(SQLITE, MYSQL, DIRECT)
    pair.target.server.set("max_allowed_packet", "16384")
    tables = [f"t{number}" for number in range(20)]
    pair.converge(*(f"CREATE TABLE {table}(id integer PRIMARY KEY, note text)" for table in tables))
    pair.replay(";".join(f"INSERT INTO {table} VALUES (1, hex(zeroblob(1000)))" for table in tables))


@pytest.mark.parametrize("engine", [POSTGRESQL, MYSQL])
def test_a_group_of_small_tables_is_loaded_again_after_a_kill(new_pair, engine):
    pair = new_pair(SQLITE, engine, DIRECT)
    tables = create_tables(pair, 10)
    pair.source.execute(*(f"CREATE INDEX {table}_n ON {table}(n)" for table in tables))
    pair.start("--once", environment={"SPILLWAY_FAIL_POINT": "load.before_finish"}).wait(-signal.SIGKILL)
    assert pair.target.control.count("spillway_member WHERE cut IS NOT NULL") == 0
    pair.converge()


@pytest.mark.parametrize("engine", [POSTGRESQL, MYSQL])
def test_a_refused_group_of_small_tables_keeps_those_that_fit(new_pair, engine):
    pair = new_pair(SQLITE, engine, DIRECT)
    create_tables(pair, 10)
    pair.start("--once", environment={"SPILLWAY_FAIL_POINT": "load.before_finish"}).wait(-signal.SIGKILL)
    pair.target.execute("DELETE FROM t5", "ALTER TABLE t5 ADD CONSTRAINT small CHECK (id < 3)")
    pair.assert_stops("loading table t5", "small")
    assert pair.target.control.count("spillway_member WHERE cut IS NOT NULL") == 5


@pytest.mark.parametrize("engine", [POSTGRESQL, MYSQL])
def test_a_table_that_cannot_be_read_among_others_is_named(new_pair, engine):
    pair = new_pair(engine, POSTGRESQL, DIRECT)
    create_tables(pair, 10)
    pair.start("--once", environment={"SPILLWAY_FAIL_POINT": "load.before_finish"}).wait(-signal.SIGKILL)
    with Rewriter(pair.source.server.port) as relay:
        Pair(pair.program, relay.before(pair.source), pair.target, DIRECT).assert_stops("loading table t5", "nope")
    pair.converge()
