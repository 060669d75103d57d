"""`spillway verify`: no false alarm, no missed difference, and repairs that replication carries on from."""

import signal

from tests.harness.database import numbers
from tests.harness.depot import Depot
from tests.harness.subscription import Subscription
from tests.paths import (DIRECT, MYSQL, POSTGRESQL, QUEUE, SQLITE, STAGED, crossed, on, postgresql_only, sqlite_only,
                         staged_sqlite)
from tests.samples import BIRD_CHANGES, BIRDS, TREES

DAMAGE = ("DELETE FROM bird WHERE id = 1; UPDATE bird SET seen = NULL WHERE id = 2;"
          "INSERT INTO bird(id, name) VALUES (9, 'dodo')")
DAMAGE_FOUND = [("missing", {"id": 1}), ("changed", {"id": 2}), ("extra", {"id": 9})]
# For each source, columns with a value that some target spells in its own way, and the nearest other value.
ODD_VALUES = {
    POSTGRESQL: [("numeric", "1.50", "1.500000000000000000001"), ("real", "0.1", "0.10000001"),
                 ("float8", "'-0'", "1e-300"), ("boolean", "true", "false"), ("char(5)", "'ab'", "'aB'"),
                 ("bytea", r"'\x00ff'", r"'\x00'"), ("time", "'10:00:00.5'", "'10:00:00.05'"),
                 ("timestamptz", "'2026-01-31 02:00+02'", "'2026-01-31 02:00:00.000001+02'"), ("text", "''", "NULL"),
                 ("jsonb", """'{"b": 1, "a": [2]}'""", """'{"b": 2, "a": [1]}'""")],
    MYSQL: [("decimal(10,3)", "-120", "-12"), ("float", "0.1", "0.10000001"), ("bit(3)", "5", "4"),
            ("bigint unsigned", "18446744073709551615", "18446744073709551614"), ("blob", "x'00ff'", "x'00'"),
            ("time(3)", "'-100:00:00.5'", "'100:00:00.5'"), ("varchar(9) CHARACTER SET latin1", "'é'", "'é '"),
            ("datetime(6)", "'2026-01-31'", "'2026-01-31 00:00:00.000001'")],
    SQLITE: [("numeric", "1e-7", "1e-8"), ("real", "0.1", "0.10000000000000002"), ("", "12.5", "12"),
             ("boolean", "1", "0"), ("blob", "x'00ff'", "x'00'"), ("text", "'a'", "'a '")],
}


def verify(pair, *options, status=0):
    """The report for each target table."""
    report = pair.program.run("verify", pair.source, pair.target, "--json", *options, status=status).json()
    assert report["ok"] == (status == 0)
    return {table["target"]: table for table in report["tables"]}


def results(tables):
    return {name: table["result"] for name, table in tables.items()}


def listed(table):
    return [(row["kind"], row["key"]) for row in table["rows"]]


@on(*((source, target, DIRECT) for source in ODD_VALUES for target in ODD_VALUES))
def test_values_compare_by_meaning_and_are_repaired(pair):
    kinds, values, near = zip(*ODD_VALUES[pair.source.engine])
    columns = ", ".join(f"c{number} {kind}" for number, kind in enumerate(kinds))
    pair.source.execute(f"CREATE TABLE keyed(id integer PRIMARY KEY, {columns}); CREATE TABLE bag({columns});"
                        f"INSERT INTO keyed VALUES (1, {', '.join(values)}), (2, {', '.join(values)});"
                        f"INSERT INTO bag VALUES ({', '.join(values)}), ({', '.join(values)})")
    pair.sync()
    assert results(verify(pair)) == {"keyed": "equal", "bag": "equal"}

    assignments = ", ".join(f"c{number} = {value}" for number, value in enumerate(near))
    pair.source.execute(f"UPDATE keyed SET {assignments} WHERE id = 2; UPDATE bag SET {assignments}")
    pair.target.execute("INSERT INTO bag SELECT * FROM bag")
    found = verify(pair, "--repair")
    assert found["keyed"]["rows"] == [
        {"kind": "changed", "key": {"id": 2}, "count": 1, "columns": [f"c{number}" for number in range(len(kinds))]}]
    assert (found["bag"]["result"], found["bag"]["missing"], found["bag"]["extra"]) == ("repaired", 2, 4)
    pair.replay("DELETE FROM keyed WHERE id = 1")


@on((POSTGRESQL, MYSQL, DIRECT), (MYSQL, SQLITE, DIRECT), (SQLITE, POSTGRESQL, STAGED), (POSTGRESQL, POSTGRESQL, QUEUE))
def test_under_live_writes_only_the_damage_is_found_and_mended(pair):
    depot = Depot(pair.source)
    pair.source.execute(BIRDS)
    process = pair.follow()
    loads = pair.loads()
    with depot:
        pair.target.execute(DAMAGE, "INSERT INTO shipment VALUES (0, 0), (0, 0)")
        found = verify(pair, status=3)
        assert found["shelf"]["result"] == "equal" and found["shelf"]["may_lag"] is None
        assert listed(found["bird"]) == DAMAGE_FOUND
        assert listed(found["shipment"]) == [("extra", {"shelf": 0, "quantity": 0})]
        mended = verify(pair, "--repair")
        assert results(mended) == {"shelf": "equal", "bird": "repaired", "shipment": "repaired"}
        assert (mended["shipment"]["missing"], mended["shipment"]["extra"]) == (0, 2)
    pair.await_equal(process)
    assert pair.loads() == loads and depot.audit(pair.target) == depot.shipments


@on((SQLITE, SQLITE, DIRECT))
def test_a_kill_of_either_side_leaves_nothing_held_or_half_mended(pair):
    pair.source.execute(BIRDS)
    process = pair.follow()
    pair.target.execute(DAMAGE)
    for point in ("verify.while_holding", "verify.before_repair_commit"):
        pair.program.run("verify", pair.source, pair.target, "--repair", status=-signal.SIGKILL,
                         environment={"SPILLWAY_FAIL_POINT": point})
    pair.source.execute("INSERT INTO bird VALUES (4, 'rook', 40)")
    process.until(lambda: pair.target.count("bird WHERE id = 4"), "the set to go on")
    process.kill()
    assert listed(verify(pair, "--repair")["bird"]) == DAMAGE_FOUND
    pair.replay(BIRD_CHANGES.replace("(4,", "(5,"))


@staged_sqlite
def test_a_set_whose_capture_is_down_is_mended_ahead_of_its_changes(garden):
    garden.source.execute("CREATE TABLE bag(size); INSERT INTO bag VALUES (1), (1)")
    garden.add("bag")
    garden.apply()
    garden.capture()
    process = garden.start()
    garden.source.execute("INSERT INTO bag VALUES (1)")
    process.until(lambda: garden.report()["state"] == "running", "the set to run")
    bag = verify(garden, "--repair")["bag"]
    assert (bag["missing"], bag["may_lag"]) == (1, "Capture is not running")
    garden.capture("INSERT INTO bag VALUES (2)")
    process.until(lambda: garden.target.count("bag WHERE size = 2"), "the next change")
    assert garden.rows("bag") == [(1,), (1,), (1,), (2,)]


@postgresql_only
def test_a_repair_under_enforced_foreign_keys(pair, server):
    tables = ("CREATE TABLE nest(id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, mark integer UNIQUE,"
              " twice integer GENERATED ALWAYS AS (mark * 2) STORED);"
              "CREATE TABLE egg(id integer PRIMARY KEY, nest integer REFERENCES nest)")
    pair.source.execute(tables, "INSERT INTO nest(mark) VALUES (1), (2), (3); INSERT INTO egg VALUES (1, 1), (2, 3)")
    role = server.create_role()
    pair.target.execute(f"ALTER DATABASE {pair.target.name} OWNER TO {role}")
    pair.target = pair.target.as_role(role)
    pair.target.execute(tables)
    pair.sync()
    pair.target.execute("INSERT INTO nest OVERRIDING SYSTEM VALUE VALUES (9, 9); UPDATE egg SET nest = 9 WHERE id = 2;"
                        "DELETE FROM nest WHERE id = 3; UPDATE nest SET mark = 3 WHERE id = 1")
    assert results(verify(pair, "--repair")) == {"nest": "repaired", "egg": "repaired"}
    pair.replay()


@on((SQLITE, SQLITE, DIRECT), (MYSQL, MYSQL, DIRECT))
def test_keys_that_a_collation_equates_or_that_are_null(pair):
    is_sqlite = pair.source.engine == SQLITE
    pair.source.execute(f"CREATE TABLE word(id varchar(9) COLLATE {'NOCASE' if is_sqlite else 'utf8mb4_general_ci'}"
                        " PRIMARY KEY, size integer); INSERT INTO word VALUES ('a', 1), ('B', 2)"
                        + (", (NULL, 3), (NULL, 3), (NULL, 4)" if is_sqlite else ""))
    pair.sync()
    pair.target.execute("UPDATE word SET id = 'A' WHERE size = 1; UPDATE word SET size = 3 WHERE size = 4")
    assert listed(verify(pair, "--repair")["word"])[:2] == [("extra", {"id": "A"}), ("missing", {"id": "a"})]
    pair.replay()


@staged_sqlite
def test_the_next_tier_is_compared_and_gets_a_repair(garden, new_database):
    garden.add("bird", "--type", "ccd")
    garden.apply()
    garden.cycle(BIRD_CHANGES)
    garden.program.run("source", "add", garden.target, "bird", "--ccd", "yes")
    north = new_database(SQLITE)
    branch = Subscription(garden.program, garden.target, north, north).define()
    branch.add("bird")
    garden.target.execute("UPDATE bird SET seen = 0 WHERE id = 3")
    branch.apply()
    assert results(verify(branch)) == {"bird": "equal"}
    assert results(verify(garden, "--repair")) == {"bird": "repaired"}
    garden.cycle()
    branch.apply()
    assert branch.rows("bird", "id, seen") == [(1, 11), (3, 30), (4, 40)]


@on(*crossed.args[1], (MYSQL, MYSQL, STAGED))
def test_filters_mappings_and_target_types(garden):
    garden.add("bird", "--as", "common", "--where", "seen > 10", "--columns", "id,title=name", "--compute",
               "twice=seen * 2", "--compute", "at=CAST(CURRENT_TIMESTAMP AS char(40))")
    garden.add("bird", "--as", "latest", "--type", "ccd")
    garden.add("bird", "--as", "timed", "--type", "point-in-time")
    garden.add("bird", "--as", "by_count", "--key", "seen")
    garden.add("bird", "--as", "history", "--type", "ccd", "--condensed", "no")
    garden.apply()
    garden.cycle(BIRD_CHANGES)
    found = verify(garden)
    assert results(found) == dict.fromkeys(("common", "latest", "timed", "by_count"), "equal") | {"history": "skipped"}
    assert found["common"]["columns_not_compared"] == ["at"] and "every change" in found["history"]["reason"]

    garden.target.execute("UPDATE common SET twice = 0 WHERE id = 3; DELETE FROM timed WHERE id = 4;"
                          "UPDATE by_count SET seen = 12 WHERE id = 1; UPDATE latest SET ibmsnap_operation = "
                          "CASE id WHEN 2 THEN 'U' ELSE 'D' END WHERE id < 3")
    found = verify(garden, "--repair")
    assert found["common"]["rows"][0]["columns"] == ["twice"]
    assert listed(found["by_count"]) == [("missing", {"seen": 11}), ("extra", {"seen": 12})]
    garden.cycle("UPDATE bird SET seen = 31 WHERE id = 3")
    assert garden.rows("common", "id, title, twice") == [(1, "wren", 22), (3, "swift", 62), (4, "rook", 80)]
    assert garden.rows("latest", "id, ibmsnap_operation") == [(1, "I"), (2, "D"), (3, "U"), (4, "I")]
    assert garden.rows("by_count", "seen") == [(11,), (31,), (40,)]
    assert garden.target.count("timed WHERE ibmsnap_logmarker IS NOT NULL") == 3 and garden.loads() == 1


@staged_sqlite
def test_what_cannot_be_compared_is_never_called_equal(garden):
    garden.source.execute("CREATE VIEW name AS SELECT name FROM bird")
    garden.add("name")
    garden.add("bird", "--as", "news", "--type", "ccd", "--complete", "no")
    garden.add("bird", "--as", "total", "--type", "base-aggregate", "--compute", "birds=count(*)")
    garden.add("bird", "--as", "lucky", "--where", "random() > 0")
    garden.apply()
    garden.add("bird")
    assert results(verify(garden, status=3)) == {"name": "equal", "bird": "not loaded", "news": "skipped",
                                                 "total": "skipped", "lucky": "skipped"}
    assert results(verify(garden, "--table", "total", status=3)) == {"total": "skipped"}
    garden.target.execute("DELETE FROM name WHERE name = 'wren'")
    view = verify(garden, "--table", "na*", "--repair", status=3)["name"]
    assert (listed(view), view["may_lag"]) == ([("missing", {"name": "wren"})], "its source is polled")


@on((SQLITE, POSTGRESQL, DIRECT))
def test_replaced_values_and_respelled_documents_are_equal(pair):
    pair.source.execute("""CREATE TABLE note(id text PRIMARY KEY, body text, size integer, data text);
        INSERT INTO note VALUES ('{A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11}', 'a' || char(0), 'big',
                                 '{"zz":1e2,"a":["\\u00e9",12345678901234567890.5]}')""")
    pair.target.execute("CREATE TABLE note(id uuid PRIMARY KEY, body text, size bigint, data jsonb)")
    pair.sync("--replace-unfit")
    assert results(verify(pair)) == {"note": "equal"}
    pair.target.execute("UPDATE note SET size = 0, data = replace(data::text, '890.5', '891.5')::jsonb")
    assert verify(pair, status=3)["note"]["rows"][0]["columns"] == ["size", "data"]


@on((SQLITE, SQLITE, DIRECT), (POSTGRESQL, POSTGRESQL, DIRECT))
def test_more_differences_than_memory_holds(pair):
    pair.source.execute("CREATE TABLE item(id integer PRIMARY KEY, size integer); CREATE TABLE bag(size integer);"
                        f"INSERT INTO item SELECT n, n FROM {numbers(1, 3000)};"
                        "INSERT INTO bag SELECT id % 3 FROM item")
    pair.sync()
    pair.target.execute("UPDATE item SET id = -id WHERE id % 3 = 0; UPDATE item SET size = 0 WHERE id % 3 = 1;"
                        "UPDATE bag SET size = 1 WHERE size = 2")
    found = verify(pair, "--repair", "--memory", "64kB", "--max-keys", "7")
    assert [[found[name][kind] for kind in ("missing", "extra", "changed")] for name in ("item", "bag")] == [
        [1000, 1000, 1000], [1000, 1000, 0]]
    assert len(found["item"]["rows"]) == 7
    pair.replay()


@postgresql_only
def test_a_repeated_key_is_mended_and_a_repair_that_does_not_hold_is_undone(pair):
    pair.source.execute(BIRDS)
    pair.target.execute("CREATE TABLE bird(id integer, name text, seen integer)")
    pair.sync("--fire-triggers", "--structure", "any")
    pair.target.execute("INSERT INTO bird SELECT * FROM bird WHERE id = 3",
                        "CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS "
                        "'BEGIN NEW.seen = 0; RETURN NEW; END';"
                        "CREATE TRIGGER spoil BEFORE INSERT ON bird FOR EACH ROW EXECUTE FUNCTION spoil()")
    pair.program.run("verify", pair.source, pair.target, "--repair", status=1).assert_explains("bird", "still differ")
    pair.target.execute("DROP TRIGGER spoil ON bird")
    assert listed(verify(pair, "--repair")["bird"]) == [("repeated", {"id": 3})]
    pair.assert_equal()


@sqlite_only
def test_the_text_and_a_set_that_is_not_running(pair):
    pair.source.execute(BIRDS, TREES)
    pair.sync()
    pair.target.execute(DAMAGE)
    assert pair.program.run("verify", pair.source, pair.target, "--max-keys", "3", status=3).stdout == (
        "bird: different, 3 rows at the source: 1 missing, 1 extra, 1 changed\n"
        "  missing  id = 1\n"
        "  changed  id = 2 (in seen)\n"
        "  extra    id = 9\n"
        "  these may be changes that are yet to be applied, since the set is not running\n"
        "tree: equal, 2 rows at the source\n"
        "Tables: 1 equal, 1 different. "
        f"`spillway verify {pair.source.url} {pair.target.url} --repair` repairs the rows that differ.\n")


@sqlite_only
def test_a_write_that_fired_no_trigger_is_seen(pair):
    pair.source.execute("CREATE TABLE file(id integer PRIMARY KEY, data blob); INSERT INTO file VALUES (1, x'0000')")
    pair.sync()
    connection = pair.source.connect()
    with connection.blobopen("file", "data", 1) as blob:
        blob.write(b"x")
    connection.close()
    assert listed(verify(pair, status=3)["file"]) == [("changed", {"id": 1})]


@staged_sqlite
def test_another_control_server_and_wrong_arguments(pair, new_database):
    pair.source.execute(BIRDS)
    garden = Subscription(pair.program, pair.source, pair.target, new_database(SQLITE)).define()
    garden.add("bird")
    garden.apply()
    control = ("--control", garden.control)
    assert results(verify(garden, *control)) == {"bird": "equal"}
    for arguments, word in (((pair.source, pair.target), "--control"), ((pair.target, pair.source), "order"),
                            ((pair.source, pair.target, *control, "--table", "fish"), "fish"),
                            ((pair.source, pair.target, *control, "--set", "pond"), "pond")):
        pair.program.run("verify", *arguments, status=1).assert_explains(word)


@sqlite_only
def test_a_qualifier_tells_two_sets_of_one_name_apart(garden, spillway):
    garden.add("bird")
    garden.apply()
    spillway.run("set", "add", garden.control, "garden", "--qualifier", "other", "--source", garden.source)
    garden.add("bird", "--as", "emptied", "--qualifier", "other")
    spillway.run("apply", garden.control, "--qualifier", "other", "--once")
    garden.target.execute("DELETE FROM emptied")
    spillway.run("verify", garden.source, garden.target, "--qualifier", "default")
    spillway.run("verify", garden.source, garden.target, "--qualifier", "other", status=3)


@postgresql_only
def test_a_table_that_has_become_a_partition_or_a_view_is_skipped(pair):
    pair.converge(BIRDS, "CREATE TABLE nest(id integer PRIMARY KEY) PARTITION BY RANGE (id)",
                  "CREATE TABLE low(id integer PRIMARY KEY); INSERT INTO low VALUES (1)")
    pair.source.execute("ALTER TABLE nest ATTACH PARTITION low FOR VALUES FROM (0) TO (9)")
    pair.sync()
    pair.source.execute("DROP TABLE bird; CREATE VIEW bird AS SELECT 1 AS id")
    found = verify(pair)
    assert results(found) == {"nest": "equal", "low": "skipped", "bird": "skipped"}
    assert "partition" in found["low"]["reason"]
