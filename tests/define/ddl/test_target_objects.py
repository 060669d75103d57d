"""Types, indexes, defaults, generated columns and views at the target follow the source, and never stand in its way."""

import signal
from contextlib import closing, contextmanager

from tests.harness import postgresql
from tests.harness.pair import Pair
from tests.harness.waiting import wait_until
from tests.paths import MYSQL, POSTGRESQL, QUEUE, SQLITE, STAGED, each_engine, on, postgresql_only, staged_postgresql
from tests.paths import DIRECT, within_mysql
from tests.samples import BIRDS, TREES, bulky_table

SEAS = """
    CREATE TYPE mood AS ENUM ('calm', 'wild');
    CREATE TYPE report AS (mood mood, remark text);
    CREATE TABLE sea(id integer PRIMARY KEY, mood mood, moods mood[], reports report[]);
    CREATE TABLE keyless(mood mood, report report);
    INSERT INTO sea VALUES (1, 'calm', '{calm,NULL}', NULL);
    INSERT INTO keyless VALUES ('calm', '(calm,)'), ('calm', '(wild,"")')"""
LONG_NAME = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)"


def labels(database):
    return database.value("SELECT enum_range(NULL::mood)::text[]")


def indexes(database):
    """The columns of each index of table bird but its key."""
    return sorted(database.column({
        POSTGRESQL: "SELECT substring(indexdef FROM '[(](.*)[)]') FROM pg_indexes"
                    " WHERE tablename = 'bird' AND indexname <> 'bird_pkey'",
        MYSQL: "SELECT group_concat(column_name ORDER BY seq_in_index SEPARATOR ', ')"
               " FROM information_schema.statistics WHERE table_schema = database() AND table_name = 'bird'"
               " AND index_name <> 'PRIMARY' GROUP BY index_name",
        SQLITE: "SELECT (SELECT group_concat(name, ', ') FROM pragma_index_info(l.name))"
                " FROM pragma_index_list('bird') l WHERE origin = 'c'"}[database.engine]))


def drop_index(database, name):
    return f"DROP INDEX {name}" + (" ON bird" if database.engine == MYSQL else "")


@on(*((POSTGRESQL, POSTGRESQL, route) for route in ("direct", STAGED, QUEUE)))
def test_labels_and_attributes_change_in_place_between_changes(pair):
    pair.converge(SEAS)
    pair.replay("""INSERT INTO sea VALUES (2, 'calm', '[2:3]={wild,calm}', ARRAY[('calm', 'a "b", \\c')::report])""",
                "DELETE FROM keyless WHERE (report).remark IS NULL",
                """ALTER TYPE mood RENAME VALUE 'calm' TO 'dead "calm"'""",
                "ALTER TYPE mood ADD VALUE 'choppy' BEFORE 'wild'",
                "CREATE TYPE wind AS ENUM ('gale'); ALTER TYPE report ADD ATTRIBUTE wind wind",
                "ALTER TYPE report RENAME ATTRIBUTE remark TO note",
                """INSERT INTO sea VALUES (3, 'dead "calm"', '{choppy}', ARRAY[('wild', 'x', 'gale')::report])""")
    assert labels(pair.target) == labels(pair.source)
    assert pair.target.value("SELECT reports[1].note FROM sea WHERE id = 3") == "x"


@staged_postgresql
def test_history_goes_through_labels_that_were_renamed_while_it_was_behind(garden):
    garden.source.execute(SEAS)
    garden.add("sea", "--type", "ccd", "--condensed", "no")
    garden.cycle()
    garden.cycle("INSERT INTO sea VALUES (2, 'calm')", "ALTER TYPE mood RENAME VALUE 'calm' TO 'flat'",
                 "INSERT INTO sea VALUES (3, 'flat')")
    garden.cycle("ALTER TYPE mood ADD VALUE 'calm'", "INSERT INTO sea VALUES (4, 'calm')")
    assert garden.target.column("SELECT mood::text FROM sea ORDER BY id") == ["flat", "flat", "flat", "calm"]


@postgresql_only
def test_labels_whose_meaning_is_in_doubt_cause_a_refresh(pair):
    pair.converge(SEAS)
    pair.converge("ALTER TYPE mood RENAME VALUE 'calm' TO 'x'", "INSERT INTO sea VALUES (2, 'x')",
                  "ALTER TYPE mood RENAME VALUE 'x' TO 'flat'")
    pair.converge("ALTER TYPE mood RENAME VALUE 'flat' TO 'x'", "ALTER TYPE mood RENAME VALUE 'wild' TO 'flat'",
                  "INSERT INTO sea VALUES (3, 'flat')", "ALTER TYPE mood RENAME VALUE 'flat' TO 'y'")
    pair.converge("ALTER TYPE report DROP ATTRIBUTE mood, ADD ATTRIBUTE waves integer",
                  "INSERT INTO keyless VALUES ('x', '(high,3)')")


@on((POSTGRESQL, SQLITE, "direct"))
def test_another_engine_gets_a_renamed_label_by_a_refresh(pair):
    pair.converge("CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE sea(id integer PRIMARY KEY, mood mood);"
                  "INSERT INTO sea VALUES (1, 'calm')")
    pair.replay("ALTER TYPE mood ADD VALUE 'wild'", "INSERT INTO sea VALUES (2, 'wild')")
    pair.converge("ALTER TYPE mood RENAME VALUE 'calm' TO 'flat'")


@postgresql_only
def test_types_are_replaced_under_their_names(pair):
    pair.converge("""CREATE TYPE mood AS ENUM ('calm', 'wild'); CREATE DOMAIN depth AS smallint;
        CREATE TABLE sea(id integer PRIMARY KEY, mood mood DEFAULT 'calm', depth depth);
        INSERT INTO sea VALUES (1, 'wild', 1)""")
    pair.target.execute("CREATE VIEW moods AS SELECT mood, depth FROM sea")
    pair.converge("""UPDATE sea SET mood = 'calm';
        ALTER TYPE mood RENAME TO old_mood; CREATE TYPE mood AS ENUM ('rough', 'calm');
        ALTER DOMAIN depth RENAME TO old_depth; CREATE DOMAIN depth AS bigint;
        ALTER TABLE sea ALTER mood DROP DEFAULT, ALTER mood TYPE mood USING mood::text::mood, ALTER depth TYPE depth,
            ALTER mood SET DEFAULT 'rough';
        DROP TYPE old_mood, old_depth""", "INSERT INTO sea(id, depth) VALUES (2, 100000)")
    assert labels(pair.target) == ["rough", "calm"] and pair.target.count("moods") == 2
    assert pair.target.value("INSERT INTO sea(id) VALUES (9) RETURNING mood::text") == "rough"


@on((POSTGRESQL, POSTGRESQL, "direct"), (POSTGRESQL, POSTGRESQL, STAGED))
def test_a_domain_is_replaced_by_a_type_that_its_values_do_not_convert_to(pair):
    pair.converge("""CREATE DOMAIN depth AS text CHECK (VALUE >= 'a'); CREATE DOMAIN mood AS integer;
        CREATE TABLE sea(id integer PRIMARY KEY, depth depth NOT NULL DEFAULT 'flat', mood mood);
        CREATE TABLE bay(depth depth PRIMARY KEY); CREATE TABLE gulf(id integer PRIMARY KEY, depths depth[]);
        INSERT INTO sea VALUES (1, 'deep', 1); INSERT INTO bay VALUES ('low'); INSERT INTO gulf VALUES (1, '{low}')""")
    pair.target.execute("CREATE TABLE mine AS SELECT mood FROM sea; CREATE VIEW depths AS SELECT depth FROM sea")
    pair.converge("""INSERT INTO sea VALUES (2, 'deeper', 2);
        ALTER DOMAIN depth RENAME TO old_depth; CREATE DOMAIN depth AS integer;
        ALTER DOMAIN mood RENAME TO old_mood; CREATE TYPE mood AS ENUM ('calm');
        ALTER TABLE sea ALTER depth DROP DEFAULT, ALTER depth TYPE depth USING length(depth),
            ALTER mood TYPE mood USING 'calm';
        ALTER TABLE bay ALTER depth TYPE depth USING length(depth);
        ALTER TABLE gulf ALTER depths TYPE depth[] USING '{3}';
        DROP DOMAIN old_depth, old_mood""", "INSERT INTO sea VALUES (3, 9, 'calm')")
    pair.replay("UPDATE sea SET depth = depth + 1; UPDATE bay SET depth = 7")
    assert pair.target.query("SELECT DISTINCT pg_typeof(depth)::text, pg_typeof(mood)::text, pg_typeof(depths)::text"
                             " FROM sea JOIN gulf USING (id)") == [("depth", "mood", "depth[]")]
    assert pair.target.column("SELECT mood FROM mine") == [1] and pair.target.count("depths") == 3
    assert pair.target.count("pg_type WHERE typname LIKE 'spillway_replaced%'") == 1


@on(*((POSTGRESQL, POSTGRESQL, route) for route in (DIRECT, STAGED, QUEUE)), per_run=1)
def test_a_column_follows_its_source_to_another_domain(pair):
    pair.converge("""CREATE DOMAIN depth AS integer CHECK (VALUE < 10); CREATE DOMAIN label AS text;
        CREATE TABLE sea(id integer PRIMARY KEY, wider depth, stricter depth, code label);
        INSERT INTO sea VALUES (1, 1, 1, 'red'), (2, 2, NULL, NULL)""")
    pair.converge("""CREATE DOMAIN fathoms AS bigint; CREATE DOMAIN deep AS integer NOT NULL CHECK (VALUE >= 10);
        CREATE DOMAIN code AS text NOT NULL CHECK (VALUE = upper(VALUE));
        ALTER TABLE sea ALTER wider TYPE fathoms, ALTER stricter TYPE deep USING 10 + id,
            ALTER code TYPE code USING upper(coalesce(code, 'none'))""", "INSERT INTO sea VALUES (3, 99, 99, 'DEAD')")
    assert pair.target.query("SELECT DISTINCT pg_typeof(wider)::text, pg_typeof(stricter)::text, pg_typeof(code)::text"
                             " FROM sea") == [("fathoms", "deep", "code")]
    pair.replay("UPDATE sea SET stricter = stricter + 1")


@postgresql_only
def test_a_running_set_skips_no_row_for_a_type_and_tightens_a_domain_only_after_earlier_rows(pair):
    pair.source.execute(SEAS, "CREATE DOMAIN depth AS integer NOT NULL CONSTRAINT shallow CHECK (VALUE < 10);"
                              "CREATE TABLE bay(id integer PRIMARY KEY, depth depth)")
    process = pair.follow("--on-conflict", "skip")
    loads = pair.loads()
    pair.source.execute("ALTER TYPE mood ADD VALUE 'choppy'", "INSERT INTO sea VALUES (2, 'choppy')")
    pair.await_equal(process)
    pair.source.execute("""ALTER DOMAIN depth DROP CONSTRAINT shallow; ALTER DOMAIN depth DROP NOT NULL;
        INSERT INTO bay VALUES (1, 500), (2, NULL)""", "UPDATE bay SET depth = 20",
                        "ALTER DOMAIN depth ADD CONSTRAINT shallow CHECK (VALUE < 99); ALTER DOMAIN depth SET NOT NULL")
    process.until(lambda: pair.target.count("pg_constraint JOIN pg_type t ON t.oid = contypid AND typnotnull"
                                            " WHERE pg_get_expr(conbin, 0) = '(VALUE < 99)'"), "the new constraint")
    pair.await_equal(process)
    process.stop()
    assert pair.loads() == loads and pair.target.control.count("spillway_exception") == 0


@on((POSTGRESQL, MYSQL, "direct"), (MYSQL, SQLITE, STAGED), (SQLITE, POSTGRESQL, "direct"))
def test_indexes_come_and_go_but_the_users_own_stay(pair):
    pair.converge(BIRDS.replace("name text", "name varchar(20)"), "CREATE INDEX by_name ON bird(name)")
    pair.target.execute("CREATE INDEX by_seen ON bird(seen)")
    pair.source.execute("UPDATE bird SET seen = 1", "UPDATE bird SET seen = id", drop_index(pair.source, "by_name"),
                        "CREATE UNIQUE INDEX by_seen ON bird(seen)", "CREATE INDEX by_both ON bird(seen, name)")
    for _ in range(2):
        pair.start("--once", environment={"SPILLWAY_FAIL_POINT": "object_record.after_run"}).wait(-signal.SIGKILL)
    pair.replay()
    assert indexes(pair.target) == ["seen", "seen, name"]
    pair.replay(drop_index(pair.source, "by_seen"), drop_index(pair.source, "by_both"))
    assert indexes(pair.target) == ["seen"]


@postgresql_only
def test_an_index_is_absent_while_rows_are_too_long_for_it(pair):
    pair.converge("CREATE TABLE bird(id integer PRIMARY KEY, name text); CREATE INDEX by_name ON bird(name)")
    pair.replay("DROP INDEX by_name", f"INSERT INTO bird VALUES (1, {LONG_NAME})")
    pair.replay(f"INSERT INTO bird VALUES (2, {LONG_NAME})", "UPDATE bird SET name = 'wren'",
                "CREATE INDEX ON bird(name)")
    assert indexes(pair.target) == ["name"]


@on((SQLITE, POSTGRESQL, "direct"))
def test_our_index_gives_way_to_a_row_that_is_too_long_for_it(pair):
    pair.converge("CREATE TABLE bird(id integer PRIMARY KEY, name text, seen integer)",
                  "CREATE INDEX by_name ON bird(name); CREATE INDEX by_seen ON bird(seen)")
    pair.replay("INSERT INTO bird VALUES (1, hex(randomblob(8000)), 1)")
    assert indexes(pair.target) == ["seen"]


@on((POSTGRESQL, POSTGRESQL, "direct"), (MYSQL, MYSQL, "direct"))
def test_defaults_follow(pair):
    pair.converge("CREATE TABLE bird(id integer PRIMARY KEY, name varchar(20), seen integer DEFAULT 1)")
    pair.replay("ALTER TABLE bird ALTER name SET DEFAULT 'it''s ON', ALTER seen DROP DEFAULT")
    pair.target.execute("INSERT INTO bird(id) VALUES (1)")
    assert pair.target.query("SELECT name, seen FROM bird") == [("it's ON", None)]


@each_engine
def test_generated_columns_and_indexes_give_way(pair):
    pair.converge("CREATE TABLE bird(id integer PRIMARY KEY, name varchar(20), seen integer,"
                  " wings integer GENERATED ALWAYS AS (seen * 2) STORED,"
                  " feet integer GENERATED ALWAYS AS (id * 2) STORED)",
                  "CREATE INDEX by_name ON bird(name, wings)", "INSERT INTO bird(id, name, seen) VALUES (1, 'wren', 5)")
    pair.converge(*{
        POSTGRESQL: ["ALTER TABLE bird ALTER wings DROP EXPRESSION, ALTER feet DROP EXPRESSION",
                     "ALTER TABLE bird ALTER seen TYPE bigint"],
        MYSQL: ["ALTER TABLE bird DROP KEY by_name, MODIFY name text, ADD KEY by_name(name(9), wings),"
                " MODIFY wings integer AS (seen * 3) STORED, MODIFY feet integer"],
        SQLITE: ["CREATE TABLE next(id integer PRIMARY KEY, name varchar(20), seen integer,"
                 " wings integer AS (seen * 3) STORED, feet integer);"
                 "INSERT INTO next SELECT id, name, seen, feet FROM bird;"
                 "DROP TABLE bird; ALTER TABLE next RENAME TO bird; CREATE INDEX by_name ON bird(name, wings)"],
    }[pair.source.engine], "UPDATE bird SET feet = 1")
    pair.replay("UPDATE bird SET seen = 6, feet = 3")
    assert indexes(pair.target) == ["name, wings"]


@postgresql_only
def test_a_dropped_identity_and_a_default_of_the_old_type_give_way(pair):
    pair.converge("CREATE TABLE bird(id integer PRIMARY KEY, ring integer GENERATED ALWAYS AS IDENTITY,"
                  " seen text DEFAULT '0'); INSERT INTO bird(id) VALUES (1)")
    pair.converge("ALTER TABLE bird ALTER ring DROP IDENTITY, ALTER ring DROP NOT NULL, ALTER seen DROP DEFAULT,"
                  " ALTER seen TYPE integer USING seen::integer, ALTER seen SET DEFAULT 7",
                  "UPDATE bird SET ring = NULL")
    assert pair.target.query("INSERT INTO bird(id) VALUES (2) RETURNING ring, seen") == [(None, 7)]


@within_mysql
def test_a_table_is_converted_to_another_character_set(pair):
    pair.converge("CREATE TABLE bird(id integer PRIMARY KEY, name text) CHARSET latin1",
                  "INSERT INTO bird VALUES (1, 'é')")
    pair.converge("ALTER TABLE bird CONVERT TO CHARACTER SET utf8mb4",
                  "ALTER TABLE bird ADD song varchar(9) DEFAULT 'x'",
                  "INSERT INTO bird VALUES (2, '🐦', '🎵')")


@postgresql_only
def test_views_on_a_retyped_column_are_created_again_with_all_that_they_had(pair):
    pair.converge(BIRDS)
    pair.target.execute("""CREATE VIEW common WITH (security_barrier) AS SELECT id, seen FROM bird WHERE seen > 10;
        CREATE VIEW total AS SELECT sum(seen) FROM common; GRANT SELECT (id) ON common TO PUBLIC;
        GRANT SELECT ON total TO PUBLIC; COMMENT ON VIEW total IS 'of the common ones'""")
    described = ("SELECT relname, reloptions::text, has_any_column_privilege('public', oid, 'SELECT'),"
                 " has_table_privilege('public', oid, 'SELECT'), obj_description(oid, 'pg_class')"
                 " FROM pg_class WHERE relname IN ('common', 'total') ORDER BY 1")
    before = pair.target.query(described)
    pair.converge("ALTER TABLE bird ALTER seen TYPE bigint")
    assert pair.target.query(described) == before and pair.target.value("SELECT sum FROM total") == 50
    pair.source.execute("ALTER TABLE bird ALTER seen TYPE text")
    pair.sync(status=1).assert_explains("bird")
    assert pair.target.query(described) == before


@on((POSTGRESQL, POSTGRESQL, "direct"), (MYSQL, MYSQL, "direct"))
def test_an_index_or_a_constraint_on_a_dropped_column_is_named_unless_it_is_ours(pair):
    pair.converge(BIRDS, "CREATE INDEX by_seen ON bird(seen)")
    pair.target.execute("CREATE UNIQUE INDEX mine ON bird(seen, id)")
    pair.source.execute("ALTER TABLE bird DROP seen")
    if pair.target.engine == MYSQL:
        pair.target.execute(drop_index(pair.target, "mine"), "CREATE INDEX mine ON bird(seen, id)")
    messages = pair.sync().stderr
    assert "index" in messages and "mine" in messages and "by_seen" not in messages


@postgresql_only
def test_a_column_that_takes_a_dropped_ones_name_gets_its_own_index(pair):
    pair.converge(BIRDS, "CREATE INDEX by_seen ON bird(seen)")
    pair.converge("ALTER TABLE bird DROP seen, ADD seen text", "CREATE INDEX by_seen ON bird(seen)")
    assert indexes(pair.target) == ["seen"]
    pair.replay("ALTER TABLE bird RENAME seen TO heard")
    pair.replay("DROP INDEX by_seen")
    assert indexes(pair.target) == []


@on((POSTGRESQL, POSTGRESQL, STAGED), (POSTGRESQL, SQLITE, "direct"))
def test_a_label_that_came_and_was_renamed_unseen_causes_a_refresh(pair):
    pair.converge(BIRDS)
    pair.converge("CREATE TYPE mood AS ENUM ('calm'); ALTER TABLE bird ADD mood mood", "UPDATE bird SET mood = 'calm'",
                  "ALTER TYPE mood RENAME VALUE 'calm' TO 'flat'")
    pair.converge("ALTER TYPE mood ADD VALUE 'wild'", "UPDATE bird SET mood = 'wild'",
                  "ALTER TYPE mood RENAME VALUE 'wild' TO 'rough'")


@postgresql_only
def test_a_row_from_before_a_new_domains_constraint_stops_no_set(pair):
    pair.converge("CREATE TABLE bird(id integer); INSERT INTO bird VALUES (1)")
    pair.converge("CREATE DOMAIN span AS integer; ALTER TABLE bird ADD span span", "UPDATE bird SET span = 500",
                  "UPDATE bird SET span = 5", "ALTER DOMAIN span ADD CHECK (VALUE < 10)")


@on((POSTGRESQL, POSTGRESQL, "direct"), (SQLITE, SQLITE, "direct"))
def test_a_table_without_a_record_keeps_following_its_indexes(pair):
    pair.converge(BIRDS, "CREATE INDEX by_seen ON bird(seen)")
    pair.target.execute("CREATE INDEX mine ON bird(name)")
    pair.target.control.execute("UPDATE spillway_member SET objects = NULL")
    pair.replay()
    pair.replay("DROP INDEX by_seen")
    assert indexes(pair.target) == ["name"]


@on((POSTGRESQL, MYSQL, "direct"))
def test_mysql_views_follow_new_names(pair):
    pair.converge("CREATE TABLE bird(id integer PRIMARY KEY, seen integer, heard integer);"
                  "CREATE TABLE nest(id integer PRIMARY KEY, seen integer);"
                  "INSERT INTO bird VALUES (1, 10, 1), (2, 20, 2); INSERT INTO nest VALUES (1, 7)")
    views = {"plain": "SELECT * FROM bird WHERE seen > 10 ORDER BY seen",
             "joined": "SELECT b.seen, nest.seen AS n, '`b`.`seen`' AS t FROM bird b, nest WHERE b.id = nest.id",
             "nested": "SELECT seen, (SELECT max(seen) FROM bird) AS most FROM nest"}
    pair.target.execute(*(f"CREATE VIEW {name} AS {query}" for name, query in views.items()),
                        "CREATE VIEW murky AS SELECT x.seen FROM bird x UNION SELECT x.seen FROM nest x")
    before = [pair.target.query(f"SELECT * FROM {name}") for name in views]
    pair.source.execute("ALTER TABLE bird RENAME seen TO x; ALTER TABLE bird RENAME heard TO seen;"
                        "ALTER TABLE bird RENAME x TO heard; ALTER TABLE bird RENAME TO fowl")
    assert "view murky must be defined again" in pair.sync().stderr
    assert [pair.target.query(f"SELECT * FROM {name}") for name in views] == before


@contextmanager
def long_report(target):
    """Yields the words by which `status` names its session."""
    with closing(target.connect()) as connection:
        report = connection.cursor()
        report.execute("BEGIN")
        report.execute(f"SELECT {'connection_id' if target.engine == MYSQL else 'pg_backend_pid'}() FROM bird")
        yield f"session {report.fetchall()[0][0]} "


def await_blocker(pair, process, session):
    process.until(lambda: pair.target.count("bird") == 3 and session in str(pair.sets()[0]["error"]),
                  "the status to name the report")


@on((POSTGRESQL, POSTGRESQL, "direct"), (MYSQL, MYSQL, "direct"))
def test_an_index_waits_for_a_long_report_while_its_table_flows(pair):
    pair.source.execute(BIRDS, "CREATE INDEX by_seen ON bird(seen)")
    process = pair.follow()
    with long_report(pair.target) as session:
        pair.source.execute(drop_index(pair.source, "by_seen"))
        await_blocker(pair, process, session)
        pair.source.execute("UPDATE bird SET seen = 0")
        pair.await_equal(process)
    process.until(lambda: not indexes(pair.target) and pair.sets()[0]["error"] is None, "the index to be dropped")
    process.stop()


@on((POSTGRESQL, POSTGRESQL, "direct"), (POSTGRESQL, MYSQL, STAGED), (POSTGRESQL, POSTGRESQL, QUEUE),
    (MYSQL, MYSQL, "direct"), (SQLITE, POSTGRESQL, "direct"))
def test_a_table_falls_behind_for_a_long_report_while_the_others_flow(pair):
    pair.source.execute(BIRDS, TREES)
    process = pair.follow()
    loads = pair.loads()
    with long_report(pair.target) as session:
        pair.source.execute("ALTER TABLE bird ADD COLUMN ringed integer", "UPDATE bird SET seen = 1 WHERE id = 1")
        await_blocker(pair, process, session)
        pair.source.execute("DELETE FROM bird WHERE id = 2", "ALTER TABLE tree ADD COLUMN rings integer",
                            "DELETE FROM tree WHERE id = 1")
        process.until(lambda: pair.target.count("tree WHERE id = 1") == 0, "the other table to flow")
        await_blocker(pair, process, session)
        assert "waits for a lock" in pair.program.run("status", pair.target, status=3).stdout
        assert pair.member_states()["bird"] == "catching-up"
    process.until(lambda: pair.sets()[0]["error"] is None and pair.member_states()["bird"] == "active", "it to rejoin")
    pair.await_equal(process)
    process.stop()
    assert pair.source.engine != POSTGRESQL or pair.loads() == loads


def test_autovacuum_gives_way_to_a_change(spillway, new_database):
    with postgresql.Server(autovacuum_naptime="1") as server:
        pair = Pair(spillway, new_database(SQLITE), server.create_owned_database())
        pair.converge(bulky_table("archive", 20_000))
        pair.target.execute("ALTER TABLE archive SET (autovacuum_vacuum_cost_delay = 100,"
                            " autovacuum_vacuum_cost_limit = 1)", "UPDATE archive SET filler = filler")
        wait_until(lambda: pair.target.count("pg_locks WHERE relation = 'archive'::regclass"
                                             " AND mode = 'ShareUpdateExclusiveLock'"), "autovacuum to start")
        pair.replay("ALTER TABLE archive ADD COLUMN note integer")


@on((POSTGRESQL, POSTGRESQL, "direct"), (POSTGRESQL, POSTGRESQL, STAGED))
def test_a_table_that_waits_for_a_lock_loses_nothing_in_a_kill(pair):
    pair.converge(BIRDS, TREES)
    with long_report(pair.target):
        pair.source.execute("ALTER TABLE bird ADD COLUMN ringed integer", "UPDATE bird SET ringed = 1 WHERE id = 1")
        pair.start(environment={"SPILLWAY_FAIL_POINT": "lock_waits.after_leaving_out"}).wait(-signal.SIGKILL)
        for tree in (1, 2):
            pair.source.execute(f"UPDATE bird SET seen = 0 WHERE id = {tree + 1}",
                                f"DELETE FROM tree WHERE id = {tree}")
            process = pair.start()
            process.until(lambda: pair.target.count(f"tree WHERE id = {tree}") == 0, "the other table to flow")
            process.kill()
    pair.replay()
