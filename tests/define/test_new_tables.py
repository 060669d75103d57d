"""Tables that appear at the source while `sync` is running."""

from tests.harness.pair import Pair
from tests.paths import DIRECT, MYSQL, POSTGRESQL, SQLITE, STAGED, on
from tests.samples import BIRDS

POND = "CREATE TABLE pond(id integer PRIMARY KEY); INSERT INTO pond VALUES (1)"


def problems(pair):
    report = pair.program.start("status", pair.target, "--json").wait(0, 3).json()
    return [problem["message"] for problem in report["problems"] if problem["summary"] == "table not copied"]


@on((POSTGRESQL, POSTGRESQL, STAGED))
def test_two_syncs_of_one_source_add_the_same_table_at_once(pair, new_database):
    pair.source.execute(BIRDS)
    pairs = [pair, Pair(pair.program, pair.source, new_database(SQLITE), DIRECT)]
    syncs = [each.follow() for each in pairs]
    # The first to register the table is held up until the other has reached it too.
    with pair.source.connect() as gate:
        gate.cursor().execute("SELECT pg_advisory_lock(7)")
        pair.source.execute(
            "CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS "
            "'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN NEW; END'",
            "CREATE TRIGGER gate BEFORE INSERT ON asn.ibmsnap_register FOR EACH ROW EXECUTE FUNCTION wait_at_gate()",
            POND)
        waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        syncs[0].until(lambda: pair.source.count(waiting) == 2 or
                       any("waiting for another command" in sync.stderr for sync in syncs), "both to reach the table")
        gate.cursor().execute("SELECT pg_advisory_unlock(7)")
    for each, sync in zip(pairs, syncs):
        each.await_equal(sync)
        assert "not copied" not in sync.stderr


@on((SQLITE, SQLITE, DIRECT), (POSTGRESQL, POSTGRESQL, STAGED), (MYSQL, MYSQL, DIRECT))
def test_a_new_table_that_cannot_be_copied_is_a_problem_until_it_is_copied(pair):
    pair.source.execute(BIRDS)
    sync = pair.follow()
    pair.target.execute(POND)
    pair.source.execute(POND)
    assert "pond already holds rows" in sync.until(lambda: problems(pair), "the problem")[0]
    pair.program.run("status", pair.target, status=3)
    pair.target.execute("DROP TABLE pond")
    sync.until(lambda: not problems(pair), "another try")
    pair.await_equal(sync)
    assert sync.stderr.count("is not copied") == 1


@on((SQLITE, SQLITE, DIRECT))
def test_a_new_table_is_no_problem_once_it_is_dropped_or_excluded(pair):
    pair.source.execute(BIRDS)
    sync = pair.follow()
    pair.target.execute(POND)
    pair.source.execute(POND)
    sync.until(lambda: problems(pair), "the problem")
    pair.source.execute("DROP TABLE pond")
    sync.until(lambda: not problems(pair), "the problem to end")
    pair.source.execute(POND)
    sync.until(lambda: problems(pair), "the problem to return")
    sync.stop()
    pair.sync(status=1)
    assert problems(pair)
    pair.sync("--exclude", "pond")
    pair.program.run("status", pair.target)
