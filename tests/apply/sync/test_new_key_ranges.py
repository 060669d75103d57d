"""A large table whose old rows do not fit its new key is refreshed in ranges of that key, and resumes."""

import signal

import pytest

from tests.apply.sync.range_loads import SLOWLY, kill_after_ranges, resumed_rows
from tests.harness.comparison import differences
from tests.paths import DIRECT, MYSQL, POSTGRESQL, QUEUE, SQLITE, STAGED, on

ROWS = 1600
BIRDS = f"""CREATE TABLE bird(id integer PRIMARY KEY, seen integer, filler text);
    INSERT INTO bird SELECT g, g, repeat('x', 200) FROM generate_series(1, {ROWS}) g"""


def new_key(columns):
    return f"ALTER TABLE bird DROP CONSTRAINT bird_pkey, ADD PRIMARY KEY ({columns})"


def run_until_loaded(pair):
    run = pair.start("--once", *SLOWLY, environment={"SPILLWAY_FAIL_POINT": "load.after_table"}).wait(-signal.SIGKILL)
    assert "one snapshot" not in run.stderr
    return run


@on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, MYSQL, STAGED), (POSTGRESQL, SQLITE, QUEUE))
def test_the_refresh_resumes_and_keeps_the_rows_and_their_own_columns(pair):
    pair.converge(BIRDS, options=("--structure", "compatible"))
    pair.target.execute("ALTER TABLE bird ADD note integer", "UPDATE bird SET note = id")
    pair.source.execute("DELETE FROM bird WHERE id = 1", "ALTER TABLE bird ADD ring serial",
                        "UPDATE bird SET ring = -id", new_key("ring"))
    kill_after_ranges(pair, 2)
    assert pair.target.count("bird") == ROWS > pair.target.count("bird WHERE ring < 0") > 0
    pair.source.execute(f"UPDATE bird SET ring = 5 WHERE id = {ROWS}; DELETE FROM bird WHERE id = {ROWS - 1};"
                        "INSERT INTO bird VALUES (2, 0, 'twin', 6), (0, 0, 'new', -9999)")
    assert resumed_rows(run_until_loaded(pair)) > 0
    pair.sync()
    rows = "SELECT ring, id, seen FROM bird ORDER BY ring"
    assert pair.target.query(rows) == pair.source.query(rows)
    assert pair.target.count(f"bird WHERE note = id AND id BETWEEN 3 AND {ROWS - 2}") == ROWS - 4
    assert pair.target.control.count("spillway_member WHERE awaits_key = 1") == 0


@on((POSTGRESQL, POSTGRESQL, DIRECT))
@pytest.mark.parametrize("before, scripts", [
    ("UPDATE bird SET seen = 7 WHERE id = 8", ["DELETE FROM bird WHERE id = 8", new_key("seen")]),
    ("ALTER TABLE bird DROP CONSTRAINT bird_pkey", ["ALTER TABLE bird ADD ring serial PRIMARY KEY"]),
    ("SELECT", ["ALTER TABLE bird ADD ring text", "UPDATE bird SET ring = md5(id::text)", new_key("ring, id")]),
], ids=["repeats_in_old_rows", "no_old_key", "may_sort_otherwise"])
def test_other_keys_need_no_snapshot_either(pair, before, scripts):
    pair.converge(BIRDS, before)
    pair.source.execute(*scripts)
    run_until_loaded(pair)
    assert not differences(pair.source, pair.target)
    pair.converge("DELETE FROM bird WHERE id = 2")
    assert pair.target.column("SELECT indexname FROM pg_indexes WHERE tablename = 'bird'") == ["bird_pkey"]


@on((POSTGRESQL, MYSQL, DIRECT))
def test_no_row_is_doubled_while_a_reader_keeps_the_key_waiting(pair):
    pair.converge(BIRDS)
    pair.source.execute("ALTER TABLE bird ADD ring serial", new_key("ring"))
    kill_after_ranges(pair, 1)
    pair.source.execute("INSERT INTO bird(id) VALUES (0)")
    run_until_loaded(pair)
    reader = pair.target.connect()
    reader.cursor().execute("BEGIN")
    reader.cursor().execute("SELECT * FROM bird LIMIT 1")
    process = pair.start()
    pair.source.execute("INSERT INTO bird(id) VALUES (-1)")
    process.until(lambda: pair.target.count("bird WHERE id = -1") == 1, "the change")
    assert pair.target.count("bird") == ROWS + 2
    reader.close()
    process.until(lambda: pair.target.control.count("spillway_member WHERE awaits_key = 1") == 0, "the key")
