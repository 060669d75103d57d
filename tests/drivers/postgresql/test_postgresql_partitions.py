"""What happens to a partition touches only its own rows in the copy."""

import signal

import pytest

from tests.harness.waiting import wait_until
from tests.paths import DIRECT, MYSQL, POSTGRESQL, QUEUE, SQLITE, STAGED, on

each_target = on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, POSTGRESQL, STAGED), (POSTGRESQL, MYSQL, QUEUE),
                 (POSTGRESQL, SQLITE, DIRECT))
each_route = on(*((POSTGRESQL, POSTGRESQL, route) for route in (DIRECT, STAGED, QUEUE)))
# For each type: the method, the bounds of two partitions, and values for the first and for the second.
KINDS = {
    "smallint": ("RANGE", "FROM (MINVALUE) TO (-5)", "FROM (-5) TO (MAXVALUE)", ("-300", "-6"), ("-5", "7")),
    "bigint": ("LIST", "IN (1, -9000000000)", "IN (0, 2)", ("1", "-9000000000"), ("0", "2")),
    "date": ("RANGE", "FROM ('2020-01-01') TO ('2021-01-01')", "FROM ('1990-01-01') TO ('2020-01-01')",
             ("'2020-01-01'", "'2020-12-31'"), ("'2019-12-31'", "'1990-01-01'")),
    "timestamptz": ("RANGE", "FROM ('2020-01-01 00:00+02') TO ('2021-01-01 00:00+02')",
                    "FROM ('2021-01-01 00:00+02') TO (MAXVALUE)",
                    ("'2019-12-31 22:00Z'", "'2020-12-31 21:59:59.9Z'"), ("'2020-12-31 22:00Z'", "'2030-01-01'")),
    "varchar(9)": ("LIST", "IN ('o''k, 1)', '1.5')", "IN ('O''K, 1)', '1')", ("'o''k, 1)'", "'1.5'"),
                   ("'O''K, 1)'", "'1'")),
}
# The type and method, a partition's bounds, its siblings' bounds, values within it, and a value of a sibling.
LAYOUTS = [
    ("int", "RANGE (k)", "DEFAULT", ("FROM (-20) TO (9)", "FROM (100) TO (MAXVALUE)", "FROM (9) TO (20)"),
     ("-21", "20", "99"), "9"),
    ("date", "RANGE (k)", "DEFAULT", ("FROM (MINVALUE) TO ('2020-01-01')", "FROM ('2021-01-01') TO ('2022-01-01')"),
     ("'2020-01-01'", "'2022-01-01'"), "'2021-01-01'"),
    ("smallint", "LIST (k)", "DEFAULT", ("IN (10, -1)", "IN (32767, 9)"), ("-2", "0", "8", "11", "32766"), "10"),
    ("int", "RANGE (k, id)", "FOR VALUES FROM (1, 4) TO (3, 9)", ("FROM (3, 9) TO (9, 0)",), ("1", "2", "3"), "4"),
    ("int", "RANGE (k, id)", "FOR VALUES FROM (MINVALUE, MINVALUE) TO (3, MINVALUE)",
     ("FROM (3, MINVALUE) TO (MAXVALUE, MAXVALUE)",), ("-1", "2"), "3"),
    ("varchar(9)", "RANGE (k, id)", "FOR VALUES FROM ('o''k, 1)', 0) TO ('o''k, 1)', MAXVALUE)",
     ("FROM ('z', 0) TO ('z', 9)",), ("'o''k, 1)'",), "'z'"),
]
# The further columns, the method, a partition's bounds, and those of the sibling that has row 3.
KEYED = "k int, note text, PRIMARY KEY (id, k)"
UNRANGED = {
    "hashed": (KEYED, "HASH (id)", "FOR VALUES WITH (MODULUS 2, REMAINDER 0)",
               "FOR VALUES WITH (MODULUS 2, REMAINDER 1)"),
    "several": (KEYED, "RANGE (k, id)", "DEFAULT", "FOR VALUES FROM (1, 0) TO (1, 6)"),
    "listed": ("k varchar(9), note text, PRIMARY KEY (k, id)", "LIST (k)", "DEFAULT", "FOR VALUES IN ('1')"),
    "computed": ("k int, note text", "LIST ((k % 2))", "FOR VALUES IN (0, NULL)", "FOR VALUES IN (1)"),
}
SALES = """
    CREATE TABLE sale(id int, day int, note text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (10) TO (20);
    CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (20) TO (30);
    INSERT INTO sale VALUES (1, 10, 'a'), (2, 19, 'a'), (3, 20, 'a')"""
ATTACH = """
    CREATE TABLE sale_3(LIKE sale INCLUDING ALL);
    INSERT INTO sale_3 SELECT 4, 30, string_agg(md5(g::text), '') FROM generate_series(1, 500) g;
    INSERT INTO sale_3 VALUES (5, 31, 'b');
    ALTER TABLE sale ATTACH PARTITION sale_3 FOR VALUES FROM (30) TO (40)"""


def follow_in_place(pair, tables, *scripts, options=()):
    """Row 3 is in a partition that the scripts leave alone, so an edit to it shows whether it was read again."""
    options = (*options, *(word for name in tables for word in ("--table", name)))
    pair.target.execute(*(f"UPDATE {name} SET note = 'edited' WHERE id = 3" for name in tables))
    pair.source.execute(*scripts)
    pair.sync(*options)
    assert {name: pair.target.query(f"SELECT note FROM {name} WHERE id = 3") for name in tables} == dict.fromkeys(
        tables, [("edited",)])
    pair.target.execute(*(f"UPDATE {name} SET note = 'a' WHERE id = 3" for name in tables))
    pair.assert_equal(*tables)


@each_target
def test_partitions_of_each_type_are_detached_attached_and_truncated(pair):
    tables = {f"t{number}": kind for number, kind in enumerate(KINDS.items())}
    for name, (kind, (method, first, second, inside, outside)) in tables.items():
        rows = ", ".join(f"({number}, {value}, 'a')" for number, value in enumerate((*inside, *outside), start=1))
        pair.source.execute(f"""
            CREATE TABLE {name}(id int, k {kind}, note text, PRIMARY KEY (id, k)) PARTITION BY {method} (k);
            CREATE TABLE {name}_a PARTITION OF {name} FOR VALUES {first};
            CREATE TABLE {name}_b PARTITION OF {name} FOR VALUES {second}; INSERT INTO {name} VALUES {rows}""")
    pair.converge()
    for script in ("UPDATE {0}_a SET note = 'b'; ALTER TABLE {0} DETACH PARTITION {0}_a",
                   "ALTER TABLE {0} ATTACH PARTITION {0}_a FOR VALUES {1}; UPDATE {0}_a SET note = 'c' WHERE id = 1",
                   "TRUNCATE {0}_a; INSERT INTO {0} VALUES (1, {2}, 'd')", "TRUNCATE {0}_a"):
        follow_in_place(pair, tables, *(script.format(name, kind[1], kind[3][0]) for name, (_, kind) in tables.items()))


@each_route
@pytest.mark.parametrize("scripts", [
    ("INSERT INTO sale VALUES (6, 11, 'b')", "DROP TABLE sale_1",
     "CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (15)", "INSERT INTO sale VALUES (1, 10, 'c')"),
    ("CREATE TABLE sale_rest PARTITION OF sale DEFAULT", "DROP TABLE sale_1", "INSERT INTO sale VALUES (2, 19, 'c')"),
    (ATTACH, "UPDATE sale SET note = note WHERE id = 4; UPDATE sale SET day = 12 WHERE id = 5"),
    ("CREATE TABLE sale_3 PARTITION OF sale FOR VALUES FROM (30) TO (40); INSERT INTO sale VALUES (4, 30, 'b');"
     "TRUNCATE sale_3; INSERT INTO sale VALUES (5, 30, 'b')",),
    ("VACUUM FULL sale_1",),
], ids=["range_reused", "default_takes_over", "attached_and_updated", "truncated_while_new", "rewritten"])
def test_changes_around_a_partitions_own_are_no_conflicts(pair, scripts):
    options = ("--on-conflict", "stop")
    pair.converge(SALES, options=options)
    follow_in_place(pair, ["sale"], *scripts, options=options)


@on((POSTGRESQL, POSTGRESQL, DIRECT))
@pytest.mark.parametrize("default", ["NULL", "7"])
def test_an_attached_partition_keeps_its_default_to_itself(pair, default):
    pair.converge(SALES)
    scripts = (f"ALTER TABLE sale ADD tax int DEFAULT {default}", "ALTER TABLE sale DETACH PARTITION sale_1",
               "ALTER TABLE sale_1 DROP tax, ADD tax int DEFAULT 9",
               "ALTER TABLE sale ATTACH PARTITION sale_1 FOR VALUES FROM (10) TO (20)")
    if default == "NULL":
        pair.converge(*scripts)
    else:
        follow_in_place(pair, ["sale"], *scripts)


@each_route
def test_a_running_set_follows_a_rolling_window(pair):
    pair.source.execute(SALES, "CREATE TABLE sale_rest PARTITION OF sale DEFAULT", "CREATE TABLE other(id int)")
    process = pair.follow("--table", "sale", "--table", "other")
    pair.target.execute("UPDATE sale SET note = 'edited' WHERE id = 3")
    pair.source.execute(ATTACH, "UPDATE sale SET note = 'c' WHERE id = 5", "DROP TABLE sale_1")
    rows = "SELECT id, left(note, 6) FROM sale ORDER BY id"
    process.until(lambda: pair.target.query(rows) == [(3, "edited"), (4, "c4ca42"), (5, "c")], "the window to move")
    process.until(lambda: set(pair.member_states().values()) == {"active"}, "the refresh to end")


@on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, SQLITE, STAGED))
def test_default_partitions_and_several_columns(pair):
    tables = {f"t{number}": layout for number, layout in enumerate(LAYOUTS)}
    for name, (kind, method, bounds, siblings, inside, outside) in tables.items():
        rows = ", ".join(f"({number}, {value}, 'a')" for number, value in [(3, outside), *enumerate(inside, start=4)])
        pair.source.execute(
            f"CREATE TABLE {name}(id int, k {kind}, note text, PRIMARY KEY (id, k)) PARTITION BY {method};"
            + "".join(f"CREATE TABLE {name}_{number} PARTITION OF {name} {partition};"
                      for number, partition in enumerate((bounds, *(f"FOR VALUES {other}" for other in siblings))))
            + f"INSERT INTO {name} VALUES {rows}")
    pair.converge()
    for script in ("UPDATE {0}_0 SET note = 'b'; ALTER TABLE {0} DETACH PARTITION {0}_0",
                   "ALTER TABLE {0} ATTACH PARTITION {0}_0 {1}; UPDATE {0}_0 SET note = 'c' WHERE id = 4",
                   "TRUNCATE {0}_0"):
        follow_in_place(pair, tables, *(script.format(name, layout[2]) for name, layout in tables.items()))


@on((POSTGRESQL, POSTGRESQL, DIRECT))
@pytest.mark.parametrize("scripts", [
    ("ALTER TABLE sale DETACH PARTITION sale_rest; CREATE TABLE sale_4 PARTITION OF sale FOR VALUES FROM (40) TO (50);"
     "WITH moved AS (DELETE FROM sale_rest WHERE day = 40 RETURNING *) INSERT INTO sale SELECT * FROM moved;"
     "ALTER TABLE sale ATTACH PARTITION sale_rest DEFAULT",),
    ("DROP TABLE sale_rest", "CREATE TABLE sale_rest PARTITION OF sale DEFAULT", "INSERT INTO sale VALUES (7, 5, 'c')",
     "TRUNCATE sale_rest", "CREATE TABLE sale_0 PARTITION OF sale FOR VALUES FROM (0) TO (10)"),
], ids=["split", "truncated_and_narrowed"])
def test_a_default_partition_makes_way_for_a_new_one(pair, scripts):
    options = ("--on-conflict", "stop")
    pair.converge(SALES, "CREATE TABLE sale_rest PARTITION OF sale DEFAULT",
                  "INSERT INTO sale VALUES (4, 40, 'b'), (5, 50, 'b')", options=options)
    follow_in_place(pair, ["sale"], *scripts, options=options)


@on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, POSTGRESQL, STAGED))
def test_partitions_by_an_enum(pair):
    pair.converge("""CREATE TYPE mood AS ENUM ('calm', 'wild', 'o''k, 1)', 'DEFAULT', 'rough');
        CREATE TABLE t(id int, k mood, note text, PRIMARY KEY (id, k)) PARTITION BY LIST (k);
        CREATE TABLE t_a PARTITION OF t FOR VALUES IN ('calm', 'o''k, 1)'); CREATE TABLE t_rest PARTITION OF t DEFAULT;
        CREATE TABLE t_b PARTITION OF t FOR VALUES IN ('wild');
        INSERT INTO t VALUES (1, 'calm', 'a'), (2, 'o''k, 1)', 'a'), (3, 'wild', 'a'), (4, 'DEFAULT', 'a')""")
    follow_in_place(pair, ["t"], "TRUNCATE t_rest", "DROP TABLE t_a")
    pair.converge("TRUNCATE t_b", "ALTER TYPE mood RENAME VALUE 'wild' TO 'stormy'")


def create_unranged(source, *names):
    for name in names:
        columns, method, bounds, sibling = UNRANGED[name]
        source.execute(f"""
            CREATE TABLE {name}(id int, {columns}) PARTITION BY {method};
            CREATE TABLE {name}_a PARTITION OF {name} {bounds}; CREATE TABLE {name}_b PARTITION OF {name} {sibling};
            INSERT INTO {name}(id, k, note) SELECT g, g % 2, 'a' FROM generate_series(1, 12) g""")
        assert source.query(f"SELECT count(*) FROM {name}_b WHERE id = 3") == [(1,)] and source.count(f"{name}_a") > 1


@each_target
def test_partitions_that_no_range_stands_for(pair):
    create_unranged(pair.source, *UNRANGED)
    options = ("--allow-keyless-partitions", "--on-conflict", "stop")
    pair.converge(options=options)
    for script in ("UPDATE {0}_a SET note = 'b'; ALTER TABLE {0} DETACH PARTITION {0}_a",
                   "ALTER TABLE {0} ATTACH PARTITION {0}_a {1}; UPDATE {0} SET note = 'c' WHERE id > 6",
                   "DROP TABLE {0}_a; CREATE TABLE {0}_a PARTITION OF {0} {1}"):
        follow_in_place(pair, UNRANGED, *(script.format(name, layout[2]) for name, layout in UNRANGED.items()),
                        options=options)


@on((POSTGRESQL, POSTGRESQL, DIRECT))
def test_a_default_partition_takes_over_from_one_without_a_range_and_the_others_are_not_read(pair):
    pair.converge("""CREATE TABLE t(id int, k text, note text, PRIMARY KEY (id, k)) PARTITION BY RANGE (k);
        CREATE TABLE t_a PARTITION OF t FOR VALUES FROM ('a') TO ('m'); CREATE TABLE t_rest PARTITION OF t DEFAULT;
        CREATE TABLE t_b PARTITION OF t FOR VALUES FROM ('m') TO ('t');
        INSERT INTO t VALUES (1, 'b', 'a'), (2, 'z', 'a');
        INSERT INTO t SELECT g, 'n', 'a' FROM generate_series(3, 12000) g""")

    def count_reads():
        wait_until(lambda: pair.source.query("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
                                             " AND application_name LIKE 'spillway%'") == [(0,)], "the sessions to end")
        return pair.source.query("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 't_b'")

    pair.source.execute("DROP TABLE t_a; INSERT INTO t VALUES (0, 'c', 'a')", "SELECT pg_stat_force_next_flush()")
    before = count_reads()
    pair.sync()
    assert count_reads() == before
    pair.assert_equal("t")


@on((POSTGRESQL, POSTGRESQL, DIRECT))
def test_partitions_with_and_without_a_range_change_together(pair):
    create_unranged(pair.source, "listed")
    pair.converge("CREATE TABLE listed_c PARTITION OF listed FOR VALUES IN ('c'); INSERT INTO listed VALUES (1, 'c')")
    follow_in_place(pair, ["listed"], "TRUNCATE listed_a, listed_c; INSERT INTO listed VALUES (2, 'c'), (2, 'd')",
                    "CREATE TABLE listed_e(LIKE listed); INSERT INTO listed_e VALUES (1, 'e');"
                    "ALTER TABLE listed ATTACH PARTITION listed_e FOR VALUES IN ('e')")


@each_route
def test_a_table_without_a_key_is_refreshed_under_writes(pair):
    create_unranged(pair.source, "computed")
    process = pair.follow("--allow-keyless-partitions", "--table", "computed")
    pair.target.execute("UPDATE computed SET note = 'edited' WHERE id = 3")
    pair.source.execute("CREATE TABLE fresh(LIKE computed); ALTER TABLE fresh REPLICA IDENTITY FULL;"
                        "INSERT INTO fresh VALUES (20, 2, 'new'); ALTER TABLE computed DETACH PARTITION computed_a;"
                        f"ALTER TABLE computed ATTACH PARTITION fresh {UNRANGED['computed'][2]}")

    def is_refreshed():
        pair.source.execute("INSERT INTO computed VALUES (30, 0, 'b'), (31, 1, 'b')")
        return pair.target.query("SELECT count(*) FROM computed WHERE id = 20") == [(1,)]

    process.until(is_refreshed, "the partition's rows")
    rows = "SELECT id, count(*) FROM computed GROUP BY id ORDER BY id"
    process.until(lambda: pair.target.query(rows) == pair.source.query(rows), "the later rows")
    assert pair.target.query("SELECT note FROM computed WHERE id = 3") == [("edited",)]


@on((POSTGRESQL, SQLITE, DIRECT))
@pytest.mark.parametrize("day", ["2020-06-01 BC", "20200-06-01"])
def test_a_date_that_sorts_otherwise_as_text_keeps_its_row(pair, day):
    pair.converge(f"""
        CREATE TABLE t(day date PRIMARY KEY) PARTITION BY RANGE (day); CREATE TABLE t_rest PARTITION OF t DEFAULT;
        CREATE TABLE t_a PARTITION OF t FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
        INSERT INTO t VALUES ('2020-06-01'), ('{day}')""")
    pair.source.execute("DROP TABLE t_a")
    pair.sync()
    assert pair.target.query("SELECT day FROM t") == [(day,)]


@on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, SQLITE, STAGED))
def test_history_records_the_ranges_and_goes_on(garden):
    garden.source.execute(SALES)
    garden.add("sale", "--type", "ccd", "--condensed", "no", "--complete", "no")
    garden.cycle()
    garden.cycle("INSERT INTO sale VALUES (7, 11, 'b'); DROP TABLE sale_1")
    garden.cycle(ATTACH)
    garden.cycle("DELETE FROM sale WHERE id = 5")
    assert garden.rows("sale", "ibmsnap_operation, day", "ibmsnap_intentseq") == [
        ("I", 11), ("L", 10), ("P", 20), ("L", 30), ("Q", 40), ("D", 31)]


def later_history(garden, table, columns, *scripts):
    """On the captured routes, the second cycle passes the mark at which the partition's rows are due."""
    known = garden.target.count(table)
    garden.cycle(*scripts)
    garden.cycle()
    rows = garden.rows(table, f"ibmsnap_operation, {columns}", "ibmsnap_commitseq, ibmsnap_intentseq")
    assert rows == garden.rows(table, f"ibmsnap_operation, {columns}", "ibmsnap_intentseq")
    return rows[known:]


@on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, SQLITE, STAGED), (POSTGRESQL, MYSQL, QUEUE))
def test_a_complete_history_gets_an_attached_partitions_rows_and_goes_on(garden):
    garden.source.execute(SALES)
    garden.add("sale", "--type", "ccd", "--condensed", "no")
    garden.cycle()
    later = later_history(garden, "sale", "day", "INSERT INTO sale VALUES (7, 11, 'b')", ATTACH,
                          "DELETE FROM sale WHERE id = 5")
    assert [row for row in later if row[0] in "IUD"] == [("I", 11), ("D", 31), ("I", 30)]
    assert later[-3:] == [("L", 30), ("P", 40), ("I", 30)]
    assert later_history(garden, "sale", "day", "DELETE FROM sale WHERE id = 4") == [("D", 30)]


@on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, SQLITE, STAGED))
def test_a_complete_history_follows_hash_partitions(garden):
    create_unranged(garden.source, "hashed")
    garden.source.execute("ALTER TABLE hashed DETACH PARTITION hashed_a")
    garden.add("hashed", "--type", "ccd", "--condensed", "no")
    garden.cycle()
    attach = f"ALTER TABLE hashed ATTACH PARTITION hashed_a {UNRANGED['hashed'][2]}"
    inserts = [row for row in later_history(garden, "hashed", "id", attach) if row[0] not in "LQ"]
    assert sorted(inserts) == garden.source.query("SELECT 'I', id FROM hashed_a ORDER BY 2")
    later = later_history(garden, "hashed", "id", "DELETE FROM hashed WHERE id = 3", "DROP TABLE hashed_a")
    void = later.index(("T", None))
    assert ("D", 3) in later[:void]
    assert sorted(later[void + 1:]) == garden.source.query("SELECT 'I', id FROM hashed ORDER BY 2")


@on((POSTGRESQL, POSTGRESQL, DIRECT))
def test_a_history_gets_a_partitions_rows_once_despite_a_kill(garden):
    garden.source.execute(SALES)
    garden.add("sale", "--type", "ccd", "--condensed", "no")
    garden.cycle()
    garden.source.execute(ATTACH)
    garden.program.start("apply", garden.control, "--qualifier", garden.qualifier, "--once",
                         environment={"SPILLWAY_FAIL_POINT": "stale_snapshot.before_commit"}).wait(-signal.SIGKILL)
    assert later_history(garden, "sale", "day") == [("L", 30), ("P", 40), ("I", 30), ("I", 31)]


@on((POSTGRESQL, POSTGRESQL, STAGED))
def test_a_history_without_a_key_waits_for_a_run_that_can_reach_the_present(garden):
    create_unranged(garden.source, "computed")
    garden.add("computed", "--type", "ccd", "--condensed", "no", "--allow-keyless-partitions")
    garden.cycle()
    garden.cycle("DELETE FROM computed WHERE id = 3", "TRUNCATE computed_a")
    garden.cycle(status=1).assert_explains("has no key", "Capture is running")
    capture = garden.program.start("capture", garden.source)
    process = garden.start()
    process.until(lambda: garden.target.count("computed WHERE ibmsnap_operation = 'T'"), "the table's rows")
    capture.stop()
    rows = garden.rows("computed", "ibmsnap_operation, id", "ibmsnap_intentseq")
    void = rows.index(("T", None))
    assert ("D", 3) in rows[:void] and sorted(rows[void + 1:]) == [("I", 1), ("I", 5), ("I", 7), ("I", 9), ("I", 11)]
