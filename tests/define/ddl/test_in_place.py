"""Schema changes reach the target without a load, and the changes around them arrive as they were meant."""

import itertools
import signal
from contextlib import closing

import pytest

from tests.paths import DIRECT, ENGINES, MYSQL, POSTGRESQL, QUEUE, ROUTES, SQLITE, STAGED, all_paths, on
from tests.paths import mysql_only, postgresql_only, within_postgresql
from tests.samples import BIRDS, TREES

each_path = on(*all_paths(*ROUTES, QUEUE), per_run=3)
to_each_target = on(*((POSTGRESQL, target, DIRECT) for target in ENGINES))
from_postgresql = on(*((POSTGRESQL, POSTGRESQL, route) for route in (*ROUTES, QUEUE)))
HISTORY = ("--type", "ccd", "--condensed", "no", "--complete", "no")


def rename(old, new):
    return f"ALTER TABLE bird RENAME COLUMN {old} TO {new}"


def swap(one, other):
    return rename(one, "spare"), rename(other, one), rename("spare", other)


def capture(pair):
    """Leaves the changes so far waiting in the CD table or the queue, under their present schema."""
    if pair.route != DIRECT:
        pair.program.run("capture", pair.source, "--once")


@each_path
def test_a_set_that_is_far_behind_takes_several_migrations(pair):
    pair.converge("CREATE TABLE bird(id integer PRIMARY KEY, name varchar(9), seen integer, heard integer, note text);"
                  "INSERT INTO bird VALUES (1, 'wren', 10, 1, 'a'), (2, 'heron', 20, 2, 'b'), (3, 'swift', 30, 3, 'c')")
    for migration, change in (
            (["ALTER TABLE bird ADD COLUMN ring varchar(9) NOT NULL DEFAULT 'it''s'"], "SET seen = 11 WHERE id = 1"),
            (swap("seen", "heard"), "SET ring = 'red', seen = 21 WHERE id = 2"),
            (["ALTER TABLE bird DROP COLUMN note"], "SET id = 4, heard = 12 WHERE id = 1"),
            ([rename("id", "number"), "ALTER TABLE bird RENAME TO fowl"], "SET seen = 22 WHERE id = 2")):
        pair.source.execute(f"UPDATE bird {change}")
        capture(pair)
        pair.source.execute(*migration)
    pair.replay("INSERT INTO fowl VALUES (5, 'rook', 5, 50, 'blue')")
    assert pair.target.table_names() == ["fowl"]


@to_each_target
def test_old_rows_get_a_constant_default_of_any_type(pair):
    pair.converge(BIRDS)
    defaults = {"boolean": "true", "numeric(6,2)": "1.5", "text": r"'a\b'", "bytea": r"'\x00ff'",
                "date": "'2020-02-29'",
                "timestamptz": "now()", "jsonb": """'{"a": 1}'""", "integer[]": "'{1,2}'", "double precision": "0.1"}
    pair.replay("INSERT INTO bird VALUES (4, 'rook', 40)",
                *(f"ALTER TABLE bird ADD c{number} {kind} DEFAULT {value}"
                  for number, (kind, value) in enumerate(defaults.items())),
                "ALTER TABLE bird ALTER c0 SET DEFAULT false", "INSERT INTO bird (id) VALUES (5)")


@on((SQLITE, SQLITE, DIRECT))
def test_a_whole_real_stays_a_real_in_a_new_column_without_affinity(pair):
    pair.converge(BIRDS)
    pair.replay("ALTER TABLE bird ADD span real DEFAULT 5.0")
    pair.converge("ALTER TABLE bird ADD mass DEFAULT (CAST(5 AS real))")


@to_each_target
def test_a_column_is_widened(pair):
    pair.converge("CREATE TABLE bird(id varchar(5) PRIMARY KEY, name varchar(5), mass numeric(4,1));"
                  "INSERT INTO bird VALUES ('a', 'wren', 9.5)")
    pair.replay("INSERT INTO bird VALUES ('b', 'heron', 1.5)",
                "ALTER TABLE bird ALTER id TYPE varchar(9), ALTER name TYPE text, ALTER mass TYPE numeric(8,1)",
                "INSERT INTO bird VALUES ('seventh', 'wandering albatross', 9000.5)")


@on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, MYSQL, STAGED))
def test_not_null_waits_for_the_changes_that_filled_the_column(pair):
    pair.converge(BIRDS)
    pair.replay("ALTER TABLE bird ADD ring integer", "UPDATE bird SET ring = id",
                "ALTER TABLE bird ALTER ring SET NOT NULL")
    with pytest.raises(Exception, match="(?i)null"):
        pair.target.execute("INSERT INTO bird VALUES (9, 'jay', 1, NULL)")
    pair.converge("ALTER TABLE bird ALTER ring DROP NOT NULL", "UPDATE bird SET ring = NULL",
                  "UPDATE bird SET ring = 2",
                  "ALTER TABLE bird ALTER ring SET NOT NULL")


@from_postgresql
@pytest.mark.parametrize("script", [
    "ALTER TABLE bird ADD ring float8 DEFAULT random()",
    "ALTER TABLE bird ADD ring integer DEFAULT 7; CLUSTER bird USING bird_pkey",
    "ALTER TABLE bird ALTER seen TYPE bigint, ALTER name TYPE text USING upper(name)",
    "ALTER TABLE bird DROP seen; ALTER TABLE bird ADD seen integer; UPDATE bird SET seen = 5 WHERE id = 1;"
    + rename("seen", "heard"),
])
def test_what_the_catalog_cannot_prove_is_refreshed(pair, script):
    pair.converge(BIRDS)
    pair.converge("UPDATE bird SET seen = 0 WHERE id = 2", script)


@on((POSTGRESQL, POSTGRESQL, STAGED), (POSTGRESQL, POSTGRESQL, QUEUE))
@pytest.mark.parametrize("first, second", [
    ("ADD ring integer", "ALTER ring TYPE bigint USING id * 2"),
    ("ALTER seen TYPE bigint, ADD ring integer DEFAULT 7", "DROP seen"),
], ids=["added_first", "dropped_later"])
def test_a_widening_that_only_capture_saw_may_have_filled_a_new_column(pair, first, second):
    pair.converge(BIRDS)
    pair.source.execute(f"ALTER TABLE bird {first}")
    capture(pair)
    pair.converge(f"ALTER TABLE bird {second}")


@on((POSTGRESQL, POSTGRESQL, STAGED), (POSTGRESQL, SQLITE, QUEUE))
@pytest.mark.parametrize("is_followed", [False, True], ids=["missed", "followed"])
def test_a_rewrite_is_remembered_when_its_widened_column_is_dropped(pair, is_followed):
    pair.converge(BIRDS)
    pair.source.execute("ALTER TABLE bird ALTER seen TYPE bigint, ALTER name TYPE text USING upper(name)")
    capture(pair)
    if is_followed:
        pair.converge()
    (pair.replay if is_followed else pair.converge)("ALTER TABLE bird DROP seen")
    pair.replay("ALTER TABLE bird ADD ring integer")


@on((POSTGRESQL, POSTGRESQL, STAGED), (POSTGRESQL, SQLITE, QUEUE))
def test_a_rewrite_is_remembered_when_the_set_never_saw_its_column(pair):
    pair.converge(BIRDS)
    for change in ("ADD ring integer", "ALTER ring TYPE bigint, ALTER name TYPE text USING upper(name)"):
        pair.source.execute(f"ALTER TABLE bird {change}")
        capture(pair)
    pair.converge("ALTER TABLE bird DROP ring")
    pair.replay("ALTER TABLE bird ADD ring integer")


@on((MYSQL, SQLITE, DIRECT), (MYSQL, POSTGRESQL, STAGED))
def test_a_column_is_widened_beyond_signed_integers(pair):
    pair.converge("CREATE TABLE t(id integer PRIMARY KEY, n int unsigned); INSERT INTO t VALUES (1, 1)")
    pair.replay("ALTER TABLE t MODIFY n bigint unsigned", "INSERT INTO t VALUES (2, 18446744073709551615)")


@within_postgresql
def test_a_column_is_told_from_a_later_one_of_its_type(pair):
    pair.converge(BIRDS)
    pair.replay("UPDATE bird SET seen = 0 WHERE id = 2", "ALTER TABLE bird DROP seen",
                "ALTER TABLE bird ADD heard integer",
                "UPDATE bird SET heard = 5 WHERE id = 1")


@on((POSTGRESQL, SQLITE, DIRECT), (POSTGRESQL, POSTGRESQL, STAGED))
def test_history_keeps_every_change_through_migrations(garden):
    garden.add("bird", *HISTORY)
    garden.cycle()
    garden.capture("UPDATE bird SET seen = 1 WHERE id = 1")
    garden.cycle("ALTER TABLE bird ALTER id TYPE bigint", "UPDATE bird SET seen = 2 WHERE id = 1", rename("seen",
                 "heard"),
                 "ALTER TABLE bird ADD ring integer DEFAULT 7",
                 "UPDATE bird SET heard = 3, id = 5000000000 WHERE id = 1")
    assert garden.rows("bird", "id, heard", "ibmsnap_commitseq, ibmsnap_intentseq")[:2] == [(1, 1), (1, 2)]
    assert garden.target.query("SELECT id, ring FROM bird WHERE heard = 3") == [(5000000000, 7)]


@postgresql_only
def test_a_set_that_stops_at_ddl_notices_columns_that_only_look_the_same(pair):
    pair.converge(BIRDS, options=("--on-ddl", "stop"))
    pair.converge(rename("seen", "old"), "ALTER TABLE bird ADD seen integer DEFAULT 5", "ALTER TABLE bird DROP old")


@on((POSTGRESQL, MYSQL, DIRECT))
def test_a_kill_in_a_swap_is_survived_even_if_the_source_changes_again(pair):
    pair.converge(TREES, "CREATE TABLE bird(id integer PRIMARY KEY, seen integer, heard integer);"
                         "INSERT INTO bird VALUES (1, 10, 1), (2, 20, 2)")
    for step in (1, 2, 3):
        pair.source.execute(*swap("seen", "heard"))
        pair.start("--once", environment={"SPILLWAY_FAIL_POINT": f"alter_target.after_step:{step}"}).wait(
            -signal.SIGKILL)
        pair.converge(*(swap("seen", "heard") if step == 2 else ()))


@each_path
def test_a_dropped_table_takes_its_last_changes(pair):
    pair.converge(BIRDS, TREES)
    pair.source.execute("UPDATE bird SET seen = 11 WHERE id = 1")
    capture(pair)
    # SQLite keeps only the keys of changed rows, so nothing can read those rows after the drop.
    late = [] if pair.source.engine == SQLITE else [(4, 40)]
    if pair.source.engine == SQLITE:
        pair.replay()
    pair.source.execute(*(f"INSERT INTO bird VALUES ({key}, 'rook', {seen})" for key, seen in late), "DROP TABLE bird",
                        "ALTER TABLE tree ADD height integer", "UPDATE tree SET height = 5")
    warning = pair.sync().stderr
    assert "keeps its rows" in warning and (not late or "still to be applied" not in warning)
    assert pair.target.query("SELECT id, seen FROM bird ORDER BY id") == [(1, 11), (2, 20), (3, 30), *late]
    assert pair.member_states() == {"bird": "dropped", "tree": "active"}
    pair.assert_equal("tree")
    pair.converge(BIRDS)


@from_postgresql
@pytest.mark.parametrize("is_running", [True, False], ids=["running", "started later"])
def test_a_continuous_set_drains_a_dropped_table(pair, is_running):
    pair.converge(BIRDS, TREES)
    process = pair.follow() if is_running else None
    pair.source.execute("BEGIN; INSERT INTO bird VALUES (4, 'rook', 40); DROP TABLE bird; COMMIT")
    process = process or pair.start()
    process.until(lambda: pair.member_states().get("bird") == "dropped", "the member to be dropped")
    assert pair.target.count("bird") == 4


@postgresql_only
def test_a_table_that_was_altered_before_its_drop_stops_nothing(pair):
    pair.converge(BIRDS, TREES)
    pair.source.execute(*swap("id", "seen"), "INSERT INTO bird VALUES (4, 'rook', 40)", "DROP TABLE bird")
    assert "still to be applied" in pair.sync().stderr
    assert pair.target.count("bird") == 3
    assert pair.member_states() == {"bird": "dropped", "tree": "active"}


@on((POSTGRESQL, POSTGRESQL, STAGED), (MYSQL, SQLITE, QUEUE))
def test_a_rename_that_only_capture_saw_is_taken_back(pair):
    pair.converge(BIRDS)
    pair.source.execute("UPDATE bird SET seen = 0", "ALTER TABLE bird RENAME TO fowl")
    pair.program.run("capture", pair.source, "--once")
    pair.source.execute("ALTER TABLE fowl RENAME TO bird")
    pair.program.run("apply", pair.target, "--qualifier", pair.set_name(), "--once")
    pair.replay("DELETE FROM bird WHERE id = 1")


@on(*all_paths(STAGED, QUEUE), per_run=3)
def test_a_new_table_takes_the_name_after_a_rename_that_only_capture_saw(pair):
    pair.converge(BIRDS)
    pair.source.execute("ALTER TABLE bird RENAME TO fowl")
    capture(pair)
    pair.converge("CREATE TABLE bird(id integer PRIMARY KEY, ring integer)", "INSERT INTO bird VALUES (1, 2)")
    pair.replay("UPDATE bird SET ring = 3", "DELETE FROM fowl WHERE id = 1")


@on((POSTGRESQL, SQLITE, QUEUE), (MYSQL, SQLITE, QUEUE))
def test_a_member_that_is_subscribed_to_another_table_is_refreshed(pair):
    pair.converge(BIRDS, TREES)
    pair.source.control.execute("UPDATE ibmsnap_pruncntl SET source_table = 'tree'")
    capture(pair)
    pair.converge("UPDATE bird SET seen = 0")
    pair.replay("DELETE FROM bird WHERE id = 1")


@mysql_only
@pytest.mark.parametrize("then, name", [
    ("DROP TABLE fowl", "bird"), ("RENAME TABLE fowl TO bird", "bird"), ("RENAME TABLE fowl TO hen", "hen"),
    ("RENAME TABLE fowl TO own", "bird")], ids=["dropped", "back", "again", "to a taken name"])
def test_a_rename_is_killed_before_the_checkpoint_has_the_new_name(pair, then, name):
    pair.converge(BIRDS, TREES)
    pair.target.execute("CREATE TABLE own(n integer)")
    pair.source.execute("UPDATE bird SET seen = 0", "RENAME TABLE bird TO fowl")
    for commit in itertools.count(1):
        pair.start("--once", environment={"SPILLWAY_FAIL_POINT": f"plan.after_commit:{commit}"}).wait(-signal.SIGKILL)
        if "fowl" in pair.target.table_names():
            break
    assert pair.target.control.count("spillway_member WHERE target_table = 'bird'") == 1
    pair.source.execute(then, "DELETE FROM tree")
    pair.sync()
    assert pair.target.table_names() == [name, "own", "tree"]
    assert (pair.target.count(name), pair.target.count("tree")) == (3, 0)
    assert "DROP" in then or pair.target.count(f"{name} WHERE seen = 0") == 3


@to_each_target
def test_a_table_is_replaced_after_a_kill_in_its_rename(pair):
    pair.converge(BIRDS, TREES, "ALTER TABLE bird ADD ring integer")
    pair.source.execute("ALTER TABLE bird RENAME TO fowl")
    pair.start("--once", environment={"SPILLWAY_FAIL_POINT": "alter_target.after_step"}).wait(-signal.SIGKILL)
    assert "fowl" in pair.target.table_names()
    pair.source.execute("DROP TABLE fowl; CREATE TABLE fowl(id integer PRIMARY KEY); INSERT INTO fowl VALUES (7)")
    pair.sync()
    pair.assert_equal("fowl", "tree")
    assert pair.target.count("bird") == 3


@postgresql_only
def test_a_new_table_is_dropped_while_sync_defines_it(pair):
    pair.converge(BIRDS)
    pair.source.execute(TREES)
    with closing(pair.target.connect()) as connection:
        connection.cursor().execute("BEGIN; LOCK asn.ibmsnap_subs_membr")
        process = pair.start("--once")
        process.until(lambda: pair.target.count("pg_locks WHERE NOT granted"), "sync to have read the source's tables")
        pair.source.execute("DROP TABLE tree")
    process.wait(0)
    assert pair.target.table_names() == ["bird"]


@from_postgresql
def test_a_partitioned_table_takes_the_name_of_one_that_is_dropped(pair):
    pair.source.execute(BIRDS, TREES, "CREATE TABLE nest(id integer PRIMARY KEY) PARTITION BY RANGE (id)",
                        "CREATE TABLE nest_low PARTITION OF nest FOR VALUES FROM (0) TO (9)")
    process = pair.follow()
    pair.source.execute("INSERT INTO nest VALUES (1); DROP TABLE bird; ALTER TABLE nest RENAME TO bird")
    process.until(lambda: pair.target.query("SELECT * FROM bird") == [(1,)], "the table's new rows")
    process.stop()


@on((POSTGRESQL, POSTGRESQL, STAGED))
@pytest.mark.parametrize("script, words", [
    ("ALTER TABLE bird ALTER ring TYPE integer USING id", ("was rewritten", "ALTER COLUMN")),
    ("ALTER TABLE bird ADD mass integer DEFAULT 3; CLUSTER bird USING bird_pkey", ("was added", "VACUUM FULL")),
    ("ALTER TABLE bird ALTER eggs TYPE bigint[]", ("column eggs", "type")),
], ids=["converted", "added", "array"])
def test_a_history_stops_only_at_a_rewrite_that_may_have_changed_values(garden, script, words):
    garden.add("bird", *HISTORY)
    garden.cycle()
    garden.cycle("ALTER TABLE bird ADD ring integer DEFAULT 7, ADD eggs integer[]")
    garden.cycle("UPDATE bird SET seen = 1 WHERE id = 1", "VACUUM FULL bird", "UPDATE bird SET seen = 2 WHERE id = 1")
    assert garden.rows("bird", "seen, ring") == [(1, 7), (2, 7)]
    garden.cycle(script, status=1).assert_explains(*words)


def sync_killed(pair, fail_point):
    return pair.start("--once", environment={"SPILLWAY_FAIL_POINT": fail_point}).wait(0, -signal.SIGKILL).status != 0


@on((POSTGRESQL, POSTGRESQL, STAGED), (MYSQL, MYSQL, DIRECT), (POSTGRESQL, SQLITE, DIRECT), per_run=1)
@pytest.mark.parametrize("first_commit", [1, 2, 3, 4])
def test_a_kill_after_any_commit_costs_no_refresh_and_stops_no_history(pair, first_commit):
    """Each round makes every kind of change, and is killed once, four commits later than the round before."""
    pair.converge("CREATE TABLE t0(id integer PRIMARY KEY, a integer, b integer, note varchar(9), ring integer);"
                  "INSERT INTO t0 VALUES (1, 10, 1, 'x', 5), (2, 20, 2, 'y', 6)")
    pair.program.run("member", "add", pair.target, pair.set_name(), "t0", "--as", "audit", "--type", "ccd",
                     "--condensed", "no")
    pair.sync()
    loads = pair.loads()
    for turn, commit in enumerate(itertools.count(first_commit, 4), start=1):
        changes = ["RENAME COLUMN a TO spare", "RENAME COLUMN b TO a", "RENAME COLUMN spare TO b", "DROP COLUMN ring",
                   f"ADD ring {'varchar(9)' if turn % 2 else 'integer'} NOT NULL DEFAULT '7'",
                   f"{'MODIFY note' if pair.source.engine == MYSQL else 'ALTER note TYPE'} varchar({9 + turn})",
                   f"RENAME TO t{turn}"]
        pair.source.execute(*(f"ALTER TABLE t{turn - 1} {change}" for change in changes))
        was_killed = sync_killed(pair, f"plan.after_commit:{commit}")
        pair.sync()
        pair.assert_equal(f"t{turn}")
        assert pair.loads() == loads
        if not was_killed:
            break
    assert commit > 10


@on(*((POSTGRESQL, target, DIRECT) for target in ENGINES), per_run=1)
def test_a_new_column_is_trusted_after_a_kill_only_for_its_values(pair):
    pair.converge(BIRDS)
    defaults = {"boolean": "true", "numeric(6,2)": "1.5", "text": r"'a\b'", "bytea": r"'\x00ff'", "real": "0.1",
                "timestamptz": "now()", "json": """'{"a": 1}'""", "integer[]": "'{1,2}'"}
    for number, (kind, value) in enumerate(defaults.items()):
        pair.source.execute(f"ALTER TABLE bird ADD c{number} {kind} DEFAULT {value}")
        assert sync_killed(pair, "alter_target.after_step")
        pair.replay()
    pair.source.execute("ALTER TABLE bird ADD ring text DEFAULT 'red'")
    assert sync_killed(pair, "alter_target.after_step")
    pair.target.execute("UPDATE bird SET ring = 'RED' WHERE id = 3")
    pair.converge()


@to_each_target
def test_a_kill_hides_no_loss_of_a_column_at_the_target(garden):
    garden.add("bird", "--type", "ccd", "--condensed", "no")
    garden.cycle()
    garden.source.execute("ALTER TABLE bird ADD ring integer")
    garden.program.start("apply", garden.control, "--once",
                         environment={"SPILLWAY_FAIL_POINT": "alter_target.after_step"}).wait(-signal.SIGKILL)
    garden.target.execute("ALTER TABLE bird DROP COLUMN seen", "ALTER TABLE bird ADD seen integer")
    garden.apply(status=1).assert_explains("lost the values of column seen")
