"""A history table gets the values that were logged for a column before its source dropped it."""

import os
import random
import signal

import pytest

from tests.harness.database import quote
from tests.harness.subscription import Subscription
from tests.paths import DIRECT, ENGINES, MYSQL, POSTGRESQL, QUEUE, ROUTES, SQLITE, STAGED, all_paths, on, staged
from tests.samples import TREES

each_path = on(*all_paths(*ROUTES, QUEUE), per_run=3)
each_source_and_route = on(*((engine, engine, route) for route in (*ROUTES, QUEUE) for engine in ENGINES), per_run=3)
with_logs = on((POSTGRESQL, POSTGRESQL, DIRECT), (MYSQL, MYSQL, STAGED), (POSTGRESQL, MYSQL, QUEUE))
HISTORY = ("--as", "audit", "--type", "ccd", "--condensed", "no", "--complete", "no")
FAIL_POINTS = ("plan.after_commit", "alter_target.after_step", "pump.before_commit", "pump.before_acknowledge")
DROP = "ALTER TABLE bird DROP COLUMN seen"
RENAME_WREN = "UPDATE bird SET name = 'jenny' WHERE id = 1"


def start(garden, *options):
    garden.add("bird", *HISTORY, *options)
    garden.add("bird")
    garden.cycle()


def log(garden, *statements):
    """SQLite logs only keys, so another set has it read the rows after each statement."""
    for statement in statements:
        garden.source.execute(statement)
        if garden.source.engine == SQLITE:
            garden.program.run("sync", garden.source, f"{garden.source}-other.db", "--once")


def look(garden):
    """PostgreSQL's log cannot tell apart columns of one type, if their names change twice between two looks."""
    if garden.route == DIRECT:
        garden.apply()
    garden.capture()


def see(count):
    return f"UPDATE bird SET seen = {count} WHERE id = 1"


def audit(garden, columns):
    return garden.rows("audit", columns, "ibmsnap_commitseq, ibmsnap_intentseq")


def is_retired(garden):
    return garden.source.capture.count("ibmsnap_register WHERE dropped_columns IS NOT NULL") == 0


def assert_copied(garden):
    assert garden.rows("bird") == garden.source.query("SELECT * FROM bird ORDER BY 1")


@each_path
def test_waiting_changes_keep_their_values(garden):
    garden.program.run("source", "add", garden.source, "bird", "--before-images")
    start(garden)
    loads = garden.loads()
    log(garden, "INSERT INTO bird VALUES (4, 'rook', 7)")
    garden.capture()
    log(garden, "UPDATE bird SET seen = 8 WHERE id = 4", "DELETE FROM bird WHERE id = 2", DROP)
    run = garden.cycle("UPDATE bird SET name = 'crow' WHERE id = 4")
    assert audit(garden, "name, seen") == [("rook", 7), ("rook", 8), ("heron", 20), ("crow", None)]
    assert [row[0] for row in audit(garden, quote("Xseen"))][1::2] == [7, None]
    assert ("warning" in run.stderr) == (garden.source.engine == SQLITE)
    assert_copied(garden)
    assert garden.loads() == loads
    garden.cycle()
    garden.cycle(RENAME_WREN)
    assert is_retired(garden)
    garden.cycle("INSERT INTO bird VALUES (5, 'jay')")
    assert audit(garden, "name, seen")[4:] == [("jenny", None), ("jay", None)]


@on((SQLITE, SQLITE, DIRECT))
@pytest.mark.parametrize("extra_columns", [0, 3, 4])
def test_a_column_is_dropped_from_tables_of_several_widths(garden, extra_columns):
    garden.source.execute(*(f"ALTER TABLE bird ADD extra_{number} integer" for number in range(extra_columns)))
    start(garden)
    log(garden, "INSERT INTO bird(id, name, seen) VALUES (4, 'rook', 7)", DROP)
    garden.cycle(RENAME_WREN)
    assert audit(garden, "name, seen") == [("rook", 7), ("jenny", None)]


@each_source_and_route
def test_other_changes_around_the_drop(garden):
    garden.source.execute("ALTER TABLE bird ADD note varchar(9)")
    start(garden)
    log(garden, "UPDATE bird SET seen = 1, note = 'a' WHERE id = 1", "ALTER TABLE bird RENAME COLUMN seen TO heard",
        "UPDATE bird SET heard = 2 WHERE id = 1", "ALTER TABLE bird DROP COLUMN heard",
        "UPDATE bird SET note = 'b' WHERE id = 1")
    garden.capture()
    log(garden, "ALTER TABLE bird RENAME COLUMN name TO kind", "UPDATE bird SET note = 'c' WHERE id = 1",
        "ALTER TABLE bird DROP COLUMN note", "ALTER TABLE bird ADD ring bigint", "ALTER TABLE bird RENAME TO fowl")
    garden.cycle("UPDATE fowl SET ring = 9 WHERE id = 1")
    assert audit(garden, "kind, seen, note, ring") == [
        ("wren", 1, "a", None), ("wren", 2, "a", None), ("wren", None, "b", None), ("wren", None, "c", None),
        ("wren", None, None, 9)]
    assert garden.rows("fowl")[0] == (1, "wren", 9)


@each_source_and_route
@pytest.mark.parametrize("columns", [(), ("--columns", "id,seen")], ids=["all", "listed"])
def test_a_name_that_is_reused_at_once_gets_a_column_of_its_own(garden, columns):
    start(garden, *columns)
    log(garden, see(1), DROP, "ALTER TABLE bird ADD seen varchar(9)")
    garden.cycle(see("'often'"))
    assert audit(garden, "seen_dropped, seen") == [(1, None), (None, "often")]
    assert_copied(garden)


@on(*((POSTGRESQL, POSTGRESQL, route) for route in (*ROUTES, QUEUE)), per_run=1)
def test_a_column_that_comes_back_with_its_type_is_told_by_its_place(garden):
    garden.source.execute("ALTER TABLE bird ADD heard integer DEFAULT 9")
    start(garden)
    loads = garden.loads()
    garden.cycle(see(1), f"BEGIN; {see(2)}; {DROP}; ALTER TABLE bird ADD seen integer; {see(3)}; COMMIT", see(4))
    assert audit(garden, "seen_dropped, heard, seen") == [(1, 9, None), (2, 9, None), (None, 9, 3), (None, 9, 4)]
    assert_copied(garden)
    assert garden.loads() == loads


@on(*((POSTGRESQL, POSTGRESQL, route) for route in ROUTES), per_run=1)
def test_a_last_column_that_comes_back_with_its_type_stops_the_set(garden):
    start(garden)
    garden.cycle(see(1))
    garden.capture(see(2), DROP, "ALTER TABLE bird ADD seen integer", see(3))
    for _ in range(2):
        garden.apply(status=1).assert_explains("column seen was dropped and added again", "--refresh")
    assert audit(garden, "seen_dropped, seen") == [(1, None)]


@on((POSTGRESQL, MYSQL, STAGED), (MYSQL, SQLITE, DIRECT), (SQLITE, POSTGRESQL, QUEUE))
def test_a_name_that_is_reused_later_gets_a_column_of_its_own(garden):
    start(garden)
    for count in (1, 2):
        garden.cycle(see(count))
        garden.cycle(DROP)
        garden.cycle("ALTER TABLE bird ADD seen integer")
    garden.cycle(see(3))
    assert audit(garden, "seen_dropped, seen_dropped_2, seen") == [(1, None, None), (None, 2, None), (None, None, 3)]


@each_source_and_route
def test_a_set_that_is_behind_gets_the_values_after_another_has_finished(garden):
    late = Subscription(garden.program, garden.source, garden.target, garden.control, garden.route, "late", "late")
    late.define().add("bird", "--as", "late", *HISTORY[2:])
    start(garden)
    late.cycle()
    garden.capture(see(1))
    garden.cycle()
    garden.cycle(DROP, RENAME_WREN)
    garden.cycle()
    garden.cycle()
    late.apply()
    assert late.rows("late", "name, seen", "ibmsnap_commitseq") == [("wren", 1), ("jenny", None)]


@each_source_and_route
def test_tables_are_loaded_while_the_values_wait(garden):
    start(garden)
    log(garden, see(1), DROP)
    garden.capture(RENAME_WREN)
    garden.add("bird", "--as", "fresh", *HISTORY[2:6])
    garden.add("bird", "--as", "copy")
    garden.target.execute("UPDATE bird SET name = 'wrong'")
    garden.command("member alter", "bird", "--refresh")
    garden.apply()
    run = garden.cycle()
    assert audit(garden, "name, seen") == [("wren", 1), ("jenny", None)]
    assert garden.rows("copy") == garden.rows("fresh", "id, name") == garden.rows("bird")
    assert "had gained" not in run.stderr
    assert_copied(garden)


@staged
def test_members_with_predicates(garden):
    start(garden, "--where", "id < 3")
    garden.capture(see(1))
    garden.source.execute(DROP)
    garden.add("bird", "--as", "few", "--where", "name <> 'heron'", "--compute", "twice=2 * id")
    garden.cycle(RENAME_WREN)
    garden.cycle()
    assert audit(garden, "name, seen") == [("wren", 1), ("jenny", None)]
    assert garden.rows("few") == [(1, "jenny", 2), (3, "swift", 6)]


@with_logs
@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["only_a_key", "no_key"])
def test_deletes_from_a_table_that_is_left_with_one_column(garden, key):
    garden.source.execute(f"CREATE TABLE egg(id integer {key}, mass integer NOT NULL)",
                          "INSERT INTO egg VALUES (1, 5), (2, 6), (3, 7)")
    garden.add("egg", *HISTORY)
    garden.add("egg")
    garden.cycle()
    garden.cycle("DELETE FROM egg WHERE id = 1", "ALTER TABLE egg DROP mass", "DELETE FROM egg WHERE id = 2")
    assert audit(garden, "id, mass") == [(1, 5), (2, None)]
    assert garden.rows("egg") == [(3,)]


@with_logs
def test_columns_of_one_type_are_told_apart(garden):
    garden.source.execute("ALTER TABLE bird ADD heard integer")
    start(garden)
    garden.cycle("BEGIN; UPDATE bird SET seen = 1, heard = 2 WHERE id = 1;" + DROP
                 + "; UPDATE bird SET heard = 3 WHERE id = 1; ALTER TABLE bird DROP heard; COMMIT")
    assert audit(garden, "seen, heard") == [(1, 2), (None, 3)]


@on((POSTGRESQL, POSTGRESQL, DIRECT))
def test_a_value_is_not_given_to_the_column_that_had_its_name_before(garden):
    garden.source.execute("ALTER TABLE bird ADD heard integer")
    start(garden)
    run = garden.cycle(DROP, "ALTER TABLE bird RENAME heard TO seen", see(1), DROP)
    assert audit(garden, "seen, heard") == [(None, None)]
    assert "column seen of table bird was added, renamed or altered, and dropped" in run.stderr


@on((SQLITE, SQLITE, DIRECT))
def test_the_table_is_dropped_after_the_column(garden):
    garden.source.execute(TREES)
    garden.add("tree")
    garden.add("bird", *HISTORY)
    garden.cycle()
    log(garden, see(1), DROP, RENAME_WREN)
    garden.cycle("DROP TABLE bird")
    assert audit(garden, "name, seen") == [("wren", 1), ("jenny", None)]


@on(*((POSTGRESQL, POSTGRESQL, route) for route in (*ROUTES, QUEUE)), per_run=1)
@pytest.mark.parametrize("change, label", [("ADD VALUE 'tame'", "tame"), ("RENAME VALUE 'wild' TO 'shy'", "shy")])
def test_the_type_of_the_column_is_followed_while_its_values_wait(garden, change, label):
    garden.source.execute("CREATE TYPE mood AS ENUM ('wild'); ALTER TABLE bird ADD mood mood")
    start(garden)
    garden.cycle("UPDATE bird SET mood = 'wild' WHERE id = 1", f"ALTER TYPE mood {change}",
                 f"UPDATE bird SET mood = '{label}' WHERE id = 1", "ALTER TABLE bird DROP mood")
    assert audit(garden, "mood") == [("wild" if label == "tame" else label,), (label,)]
    garden.cycle()
    garden.cycle()
    garden.cycle("DROP TYPE mood", "CREATE TYPE mood AS (a integer)", RENAME_WREN)


def widen(garden):
    is_mysql = garden.source.engine == MYSQL
    return "ALTER TABLE bird MODIFY seen bigint" if is_mysql else "ALTER TABLE bird ALTER seen TYPE bigint"


@on((POSTGRESQL, POSTGRESQL, STAGED), (MYSQL, MYSQL, QUEUE))
def test_a_column_that_capture_saw_widened_is_widened_in_the_history(garden):
    start(garden)
    garden.capture(see(1), widen(garden), see(5000000000))
    garden.cycle(DROP)
    assert audit(garden, "seen") == [(1,), (5000000000,)]


@with_logs
def test_values_that_cannot_be_carried_get_a_warning(garden):
    garden.source.execute("ALTER TABLE bird ADD note varchar(2)")
    start(garden)
    longer = "MODIFY note" if garden.source.engine == MYSQL else "ALTER note TYPE"
    garden.cycle("UPDATE bird SET note = 'a' WHERE id = 1", f"ALTER TABLE bird {longer} varchar(9)",
                 "ALTER TABLE bird ADD ring date", "UPDATE bird SET note = 'longer', ring = '2020-02-29' WHERE id = 1",
                 "ALTER TABLE bird DROP note, DROP ring")
    assert audit(garden, "note") == [("a",), (None,)]
    transcript = garden.program.transcript()
    for column in ("note", "ring"):
        assert f"column {column} of table bird was added, renamed or altered, and dropped" in transcript


@staged
def test_a_column_that_only_capture_saw_gets_a_warning(garden):
    start(garden)
    garden.capture("ALTER TABLE bird ADD ring integer", "UPDATE bird SET ring = 5 WHERE id = 1")
    run = garden.cycle("ALTER TABLE bird DROP COLUMN ring")
    assert "column ring of table bird was dropped before target table audit had gained it" in run.stderr


@on((POSTGRESQL, POSTGRESQL, STAGED), (MYSQL, MYSQL, STAGED))
def test_a_generated_column_keeps_what_was_logged_or_staged(garden):
    garden.source.execute("ALTER TABLE bird ADD twice integer GENERATED ALWAYS AS (2 * seen) STORED")
    start(garden)
    garden.capture(see(1))
    run = garden.cycle(see(2), "ALTER TABLE bird DROP twice")
    assert audit(garden, "twice") in ([(2,), (4,)], [(2,), (None,)])
    assert "unless the log has generated values" in run.stderr


@on((POSTGRESQL, POSTGRESQL, STAGED))
def test_the_user_may_drop_the_kept_column(garden):
    start(garden)
    garden.cycle(see(1), DROP)
    garden.target.execute("ALTER TABLE audit DROP seen")
    garden.cycle(RENAME_WREN)
    assert audit(garden, "name") == [("wren",), ("jenny",)]


@on((POSTGRESQL, POSTGRESQL, DIRECT), (MYSQL, MYSQL, STAGED), (SQLITE, SQLITE, QUEUE))
def test_a_running_set_lets_go_of_the_column(garden):
    start(garden)
    if garden.route != DIRECT:
        garden.program.start("capture", garden.source)
    apply = garden.start()
    garden.source.execute(see(1))
    apply.until(lambda: audit(garden, "seen") == [(1,)], "the first change is there")
    garden.source.execute(DROP, RENAME_WREN)
    apply.until(lambda: len(audit(garden, "seen")) == 2 and is_retired(garden), "the column is retired")
    garden.source.execute("INSERT INTO bird VALUES (4, 'rook')")
    apply.until(lambda: audit(garden, "seen") == [(1,), (None,), (None,)], "the last change is there")


@on((POSTGRESQL, MYSQL, DIRECT), (MYSQL, MYSQL, STAGED), (SQLITE, POSTGRESQL, QUEUE))
@pytest.mark.parametrize("point", FAIL_POINTS)
def test_kills_lose_no_value(garden, point):
    start(garden)
    garden.capture(see(1))
    log(garden, see(2), DROP, "ALTER TABLE bird ADD seen varchar(9)", see("'often'"))
    commands = [("capture", garden.source)] * (garden.route != DIRECT) + [("apply", garden.control)]
    for command in commands:
        for count in range(1, 50):
            run = garden.program.start(*command, "--once", environment={"SPILLWAY_FAIL_POINT": f"{point}:{count}"})
            if run.wait(0, -signal.SIGKILL).status == 0:
                break
    garden.cycle()
    assert audit(garden, "seen_dropped, seen") == [(1, None), (2, None), (None, "often")]
    assert_copied(garden)


@each_source_and_route
@pytest.mark.parametrize("seed", range(int(os.environ.get("SPILLWAY_SEEDS", 1))))
def test_random_migrations_lose_no_value(garden, seed):
    """Each value is written once, and must be in the history whatever its column is called by then."""
    chance = random.Random(seed)
    start(garden)
    columns, written = ["seen"], []
    for step in range(1, 25):
        action = chance.choice(["write", "write", "write", "add", "drop", "drop", "rename", "capture", "kill"])
        free = [name for name in ("seen", "heard", "ring", "mass") if name not in columns]
        if action == "write" and columns:
            values = {name: 1000 * step + place for place, name in enumerate(columns)}
            log(garden, "UPDATE bird SET " + ", ".join(f"{name} = {values[name]}" for name in values) + " WHERE id = 1")
            written.append(sorted(values.values()))
        elif action in ("add", "write") and free:
            look(garden)
            columns.append(chance.choice(free))
            garden.cycle(f"ALTER TABLE bird ADD {columns[-1]} integer")
        elif action == "drop" and columns:
            log(garden, f"ALTER TABLE bird DROP COLUMN {columns.pop(chance.randrange(len(columns)))}")
        elif action == "rename" and columns and free:
            columns.append(chance.choice(free))
            log(garden, f"ALTER TABLE bird RENAME COLUMN {columns.pop(0)} TO {columns[-1]}")
            if garden.source.engine == POSTGRESQL:
                look(garden)
        elif action == "capture":
            garden.capture()
        elif action == "kill":
            point = f"{chance.choice(FAIL_POINTS)}:{chance.randint(1, 3)}"
            garden.program.start("apply", garden.control, "--once",
                                 environment={"SPILLWAY_FAIL_POINT": point}).wait(0, -signal.SIGKILL)
    garden.cycle()
    assert [sorted(value for value in row[6:] if value is not None) for row in audit(garden, "*")] == written
    assert_copied(garden)
