"""A reload, or a stop in its place, names what happened at the source."""

import pytest

from tests.paths import DIRECT, MYSQL, POSTGRESQL, QUEUE, SQLITE, STAGED, on
from tests.samples import BIRDS

HISTORY = ("--type", "ccd", "--condensed", "no")
RENAME = "ALTER TABLE bird RENAME COLUMN seen TO sightings"
RETYPE = {POSTGRESQL: "ALTER TABLE bird ALTER COLUMN seen TYPE text", MYSQL: "ALTER TABLE bird MODIFY seen text",
          SQLITE: "CREATE TABLE next(id integer PRIMARY KEY, name text, seen text);"
                  "INSERT INTO next SELECT * FROM bird; DROP TABLE bird; ALTER TABLE next RENAME TO bird"}
REWRITE = "ALTER TABLE bird ALTER COLUMN seen TYPE integer USING seen + 1"

each_source = on(*((engine, SQLITE, route) for engine in (POSTGRESQL, MYSQL, SQLITE) for route in (DIRECT, STAGED)),
                 per_run=6)
from_postgresql = on(*((POSTGRESQL, SQLITE, route) for route in (DIRECT, STAGED, QUEUE)))
from_mysql = on((MYSQL, SQLITE, DIRECT), (MYSQL, SQLITE, STAGED))
staged_sqlite = on((SQLITE, SQLITE, STAGED))


def start(garden, *options):
    garden.add("bird", *options)
    garden.cycle()


def assert_stops_because(garden, cause, *scripts):
    """The cause outlives the run that found it."""
    garden.capture(*scripts)
    for _ in range(2):
        garden.apply(status=1).assert_explains(f"because {cause}", "--refresh")
    assert f"because {cause}" in garden.program.run("status", garden.control, status=3).stdout


@each_source
def test_a_reload_names_the_retyped_column(garden):
    start(garden)
    assert "needs a full refresh, because column seen was changed from" in garden.cycle(
        RETYPE[garden.source.engine]).stderr
    assert garden.target.control.column("SELECT load_cause FROM spillway_member") == [None]


@on(*((engine, SQLITE, route) for engine in (POSTGRESQL, MYSQL) for route in (DIRECT, STAGED)))
@pytest.mark.parametrize("more", [(), ("ALTER TABLE bird RENAME TO fowl",)], ids=["column", "table_too"])
def test_a_new_name_does_not_hide_a_new_type(garden, more):
    start(garden)
    log = garden.cycle(RETYPE[garden.source.engine], RENAME, *more).stderr
    assert "needs a full refresh, because column seen (now sightings) was changed from" in log


@on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, POSTGRESQL, STAGED))
def test_history_stops_with_the_retyped_column(garden):
    start(garden, *HISTORY)
    assert_stops_because(garden, "column seen was changed from integer to text", RETYPE[garden.source.engine])


@on((POSTGRESQL, SQLITE, DIRECT))
def test_a_reload_names_the_added_column(garden):
    start(garden)
    script = "ALTER TABLE bird ADD COLUMN ring integer GENERATED ALWAYS AS (id + 7) STORED"
    assert "because column ring was added" in garden.cycle(script).stderr


@from_postgresql
def test_a_rewrite_is_named(garden):
    start(garden)
    assert "needs a full refresh, because the table was rewritten" in garden.cycle(REWRITE).stderr


@on((POSTGRESQL, SQLITE, DIRECT), (POSTGRESQL, SQLITE, STAGED))
def test_a_running_set_names_a_rewrite(pair):
    pair.source.execute(BIRDS)
    process = pair.follow()
    pair.source.execute(f"ALTER TABLE bird ADD ring integer; {REWRITE}", "UPDATE bird SET ring = 1")
    process.until(lambda: "needs a full refresh" in process.stderr, "the refresh")
    assert "because the table was rewritten" in process.stderr


@on((POSTGRESQL, SQLITE, DIRECT))
@pytest.mark.parametrize("script, cause", [
    (f"{RENAME}; ALTER TABLE bird RENAME COLUMN sightings TO seen; {REWRITE}", "the table was rewritten"),
    ("ALTER TABLE bird DROP COLUMN seen; ALTER TABLE bird ADD COLUMN seen integer", "column seen was dropped"),
    ("ALTER TABLE bird DROP CONSTRAINT bird_pkey, ADD PRIMARY KEY (id)", "the primary key was changed"),
    ("ALTER TABLE bird RENAME TO old; CREATE TABLE bird (LIKE old INCLUDING ALL)", "the table was replaced by another"),
])
def test_changes_to_the_catalog_are_told_apart(garden, script, cause):
    start(garden, *HISTORY)
    assert_stops_because(garden, cause, script)


@from_mysql
def test_a_statement_without_rows_is_named(garden):
    start(garden, *HISTORY)
    assert_stops_because(garden, "a statement that may have changed the table was logged without its rows",
                         "SET SESSION binlog_format = 'STATEMENT'; UPDATE bird SET seen = 0")


@from_postgresql
def test_a_truncation_is_named(garden):
    start(garden, "--type", "ccd", "--complete", "no")
    assert_stops_because(garden, "the table was truncated", "TRUNCATE bird")


@on((POSTGRESQL, SQLITE, DIRECT), (POSTGRESQL, SQLITE, STAGED))
def test_a_lost_log_is_named(garden):
    start(garden, *HISTORY)
    garden.source.drop_slots()
    garden.capture()
    for _ in range(2):
        garden.apply(status=1).assert_explains("cannot be applied, because", "replication slot", "is gone")


@staged_sqlite
def test_pruning_is_named(garden, spillway):
    start(garden, *HISTORY)
    garden.capture("DELETE FROM bird WHERE id = 1")
    garden.source.capture.execute("UPDATE spillway_segment SET logmarker = '2001-01-01 00:00:00'")
    spillway.run("prune", garden.source)
    assert garden.source.capture.count("spillway_segment") == 0
    assert_stops_because(garden, "changes that the target lacks were pruned")


@staged_sqlite
def test_a_forbidden_reload_names_its_cause(garden, spillway):
    start(garden)
    spillway.run("source", "alter", garden.source, "bird", "--disable-refresh", "yes")
    garden.cycle(RETYPE[SQLITE], status=1).assert_explains("because column seen was changed", "disable_refresh")
    assert garden.report()["members"][0]["load_cause"].lower() == "column seen was changed from integer to text"
