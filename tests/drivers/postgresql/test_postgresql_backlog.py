"""The ways in which a backlog is fetched from a PostgreSQL source, and written to a PostgreSQL target."""

from contextlib import closing

import pytest

from tests.paths import postgresql_only, within_postgresql

TICKS = "CREATE TABLE tick(id integer PRIMARY KEY, note text)"


def ticks(first, count=15000):
    return f"INSERT INTO tick SELECT n, repeat('x', 100) FROM generate_series({first}, {first} + {count - 1}) AS n"


@pytest.fixture
def streaming(pair):
    """A set whose source streams any transaction of more than a few thousand rows."""
    pair.source.execute(f"ALTER DATABASE {pair.source.name} SET logical_decoding_work_mem = '512kB'")
    pair.converge(TICKS)
    return pair


@postgresql_only
def test_a_streamed_transaction_keeps_its_place_in_commit_order(streaming):
    with closing(streaming.source.connect()) as connection:
        connection.cursor().execute(f"BEGIN; {ticks(1)}")
        streaming.source.execute(ticks(-1, 1))
        connection.cursor().execute("UPDATE tick SET note = 'large' WHERE id < 5; COMMIT")
    streaming.replay("UPDATE tick SET note = 'later' WHERE id = 3", f"BEGIN; {ticks(20000)}; ROLLBACK", ticks(-2, 1))


@postgresql_only
def test_a_streamed_transaction_loses_what_its_savepoints_undid(streaming):
    streaming.replay(ticks(-1, 1), f"BEGIN; {ticks(1)}; SAVEPOINT kept; {ticks(20000, 10)};"
                                   f"SAVEPOINT undone; {ticks(30000)}; ROLLBACK TO undone; COMMIT", ticks(-2, 1))


@postgresql_only
def test_large_transactions_overlap_and_one_stays_open(streaming):
    with closing(streaming.source.connect()) as one, closing(streaming.source.connect()) as other:
        one.cursor().execute(f"BEGIN; {ticks(1)}")
        streaming.replay(ticks(-1, 1))
        other.cursor().execute(f"BEGIN; {ticks(20000)}")
        one.cursor().execute(f"{ticks(40000)}; COMMIT")
        other.cursor().execute("COMMIT")
    streaming.replay()


@postgresql_only
def test_a_backlog_of_large_rows_goes_on_by_the_stream(pair):
    pair.converge(TICKS, "ALTER TABLE tick ALTER note SET STORAGE PLAIN")
    pair.replay("DO $$ BEGIN FOR turn IN 1..60 LOOP INSERT INTO tick SELECT turn * 100 + n, repeat('x', 7000)"
                " FROM generate_series(0, 99) AS n; COMMIT; END LOOP; END $$")


@within_postgresql
@pytest.mark.parametrize("columns", ["tags text[], grid numeric(4, 1)[][]", ", ".join(
    ["tags text", "grid text", *(f"c{n} integer DEFAULT {n}" for n in range(40))])], ids=["arrays", "wide"])
def test_rows_go_as_records(pair, columns):
    pair.converge("CREATE TYPE stage AS ENUM ('new', 'paid')",
                  f"CREATE TABLE sale(id integer, stage stage, {columns}, body text, PRIMARY KEY (id, stage))",
                  "ALTER TABLE sale ALTER body SET STORAGE EXTERNAL",
                  "INSERT INTO sale(id, stage, body) SELECT n, 'new', repeat('x', 9000) FROM generate_series(1, 3) n")
    pair.target.execute("ALTER TABLE sale ADD own integer DEFAULT 7")
    pair.sync("--structure", "compatible")
    pair.source.execute("INSERT INTO sale(id, stage, tags, grid) VALUES (4, 'paid', '{a,NULL}', '[0:1]={1,2}')",
                        "UPDATE sale SET tags = '{}' WHERE id = 1; UPDATE sale SET stage = 'paid' WHERE id = 2",
                        "DELETE FROM sale WHERE id = 3")
    pair.sync()
    rows = "SELECT id, stage::text, tags::text, grid::text, body FROM sale ORDER BY id"
    assert pair.target.query(rows) == pair.source.query(rows)
    assert pair.target.column("SELECT own FROM sale") == [7, 7, 7]


@postgresql_only
def test_a_target_gains_a_column_while_its_rows_go_as_records(pair):
    pair.source.execute("CREATE TABLE sale(id integer PRIMARY KEY, tags text[]); INSERT INTO sale VALUES (1, '{a}')")
    process = pair.follow("--structure", "compatible")
    with closing(pair.target.connect()) as connection:
        connection.cursor().execute("BEGIN; LOCK sale")
        pair.source.execute("UPDATE sale SET tags = '{b}'")
        process.until(lambda: pair.target.count("pg_locks WHERE relation = 'sale'::regclass AND NOT granted"),
                      "the update to wait")
        connection.cursor().execute("ALTER TABLE sale ADD own integer; COMMIT")
    process.until(lambda: pair.target.value("SELECT tags::text FROM sale") == "{b}", "the update")
    process.stop()


@postgresql_only
@pytest.mark.parametrize("own", ["aclitem", "stage_needed"], ids=["no binary input", "domain"])
def test_a_column_of_the_target_cannot_be_in_a_record(pair, own):
    pair.converge("CREATE TYPE stage AS ENUM ('new'); CREATE TABLE sale(id int PRIMARY KEY, stage stage, tags text[])")
    pair.target.execute("CREATE DOMAIN stage_needed AS stage NOT NULL DEFAULT 'new'", f"ALTER TABLE sale ADD own {own}")
    for script in ("INSERT INTO sale VALUES (1, 'new', '{a}')", "UPDATE sale SET id = 2"):
        pair.source.execute(script)
        pair.sync("--structure", "compatible")
    assert pair.target.column("SELECT id || tags::text FROM sale") == ["2{a}"]


@within_postgresql
def test_a_partition_of_an_enum_is_attached(pair):
    pair.converge("CREATE TYPE stage AS ENUM ('new', 'paid')",
                  "CREATE TABLE sale(id integer, stage stage, PRIMARY KEY (id, stage)) PARTITION BY LIST (stage)",
                  "CREATE TABLE new_sale PARTITION OF sale FOR VALUES IN ('new'); INSERT INTO sale VALUES (1, 'new')")
    pair.converge("CREATE TABLE paid_sale(LIKE sale); INSERT INTO paid_sale VALUES (2, 'paid')",
                  "ALTER TABLE sale ATTACH PARTITION paid_sale FOR VALUES IN ('paid')")
