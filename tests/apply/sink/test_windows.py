"""Applying a backlog on several connections that commit in order."""

import os
import signal
from contextlib import closing

from tests.harness.database import numbers
from tests.paths import DIRECT, MYSQL, POSTGRESQL, STAGED, on

WINDOWS = ("--windows", "3")
TURNS, ROWS = 30, 220
TABLES = ("CREATE TABLE ledger(id integer PRIMARY KEY, turn integer);"
          "CREATE TABLE rover(id integer PRIMARY KEY, turns integer);"
          "CREATE TABLE ranked(id integer PRIMARY KEY, place integer NOT NULL UNIQUE);"
          "CREATE TABLE journal(turn integer)")
# Turn by turn, each table shows how many transactions it has had.
STATE = (f"SELECT (SELECT count(*) FROM ledger) / {ROWS}.0, (SELECT coalesce(max(turn), 0) FROM ledger),"
         " (SELECT sum(turns) FROM rover), (SELECT sum(turn) FROM journal), (SELECT max(place) - 2 FROM ranked)")
FALLBACK = "writing on one connection for a while"
# Only the staged route is sure to take a backlog as one batch.
into_mysql, into_postgresql = on((MYSQL, MYSQL, STAGED)), on((POSTGRESQL, POSTGRESQL, STAGED))


def prepare(pair):
    pair.define_on_both(TABLES)
    pair.converge("INSERT INTO rover VALUES (0, 0); INSERT INTO ranked VALUES (0, 1), (1, 2);"
                  "INSERT INTO journal VALUES (0)")


def write_backlog(pair, first=1):
    """Beside its new rows, each transaction moves a key, hands on a unique value and replaces a row without a key."""
    pair.source.execute("".join(
        f"BEGIN; INSERT INTO ledger SELECT n, {turn} FROM {numbers(turn * ROWS, turn * ROWS + ROWS - 1)};"
        f"UPDATE rover SET id = {turn % 7}; UPDATE rover SET turns = turns + 1;"
        f"UPDATE ranked SET place = {turn + 2} WHERE id = 1; UPDATE ranked SET place = {turn + 1} WHERE id = 0;"
        f"DELETE FROM journal; INSERT INTO journal VALUES ({turn}); COMMIT;" for turn in range(first, first + TURNS)))
    if pair.route != DIRECT:
        pair.program.run("capture", pair.source, "--once")


def turns_shown(pair):
    (state,) = pair.target.query(STATE)
    assert len(set(state)) == 1, f"the target shows a state that the source never had: {state}"
    return int(state[0])


def kill_at(pair, fail_point):
    pair.start("--once", *WINDOWS, environment={"SPILLWAY_FAIL_POINT": fail_point}).wait(-signal.SIGKILL)


def position(pair):
    return pair.target.control.query("SELECT token FROM spillway_position")


@on((MYSQL, POSTGRESQL, STAGED), (POSTGRESQL, MYSQL, STAGED))
def test_a_kill_leaves_whole_transactions_and_loses_and_doubles_nothing(pair):
    prepare(pair)
    for lap, (fail_point, turns) in enumerate((("windows.before_commit:2", 10), ("windows.before_commit:3", 20),
                                               ("windows.before_position", 30))):
        write_backlog(pair, lap * TURNS + 1)
        before = position(pair)
        kill_at(pair, fail_point)
        assert (turns_shown(pair), position(pair)) == (lap * TURNS + turns, before)
        pair.replay()
    assert not pair.target.control.count("spillway_exception")


@on((MYSQL, MYSQL, DIRECT), (POSTGRESQL, POSTGRESQL, DIRECT))
def test_a_log_is_kept_until_every_window_has_committed(pair):
    prepare(pair)
    for lap in range(10):
        write_backlog(pair, 2 * lap * TURNS + 1)
        write_backlog(pair, (2 * lap + 1) * TURNS + 1)
        process = pair.start("--once", *WINDOWS, environment={"SPILLWAY_FAIL_POINT": "windows.before_commit:2"})
        if process.wait(0, -signal.SIGKILL).status != 0:
            break
    assert 2 * lap * TURNS < turns_shown(pair) < 2 * (lap + 1) * TURNS
    pair.replay(options=WINDOWS)


@into_mysql
def test_by_default_a_reader_sees_earlier_windows_while_the_last_is_blocked(pair):
    prepare(pair)
    write_backlog(pair)
    with closing(pair.target.connect()) as blocker:
        blocker.cursor().execute(f"BEGIN; INSERT INTO ledger VALUES ({TURNS * ROWS}, 0)")
        process = pair.start("--once")
        assert process.until(lambda: turns_shown(pair), "a window to commit") < TURNS
    assert FALLBACK not in process.wait().stderr
    pair.assert_equal()


@into_postgresql
def test_later_windows_stay_unseen_and_give_up_their_locks_while_the_first_is_blocked(pair):
    prepare(pair)
    write_backlog(pair)
    with closing(pair.target.connect()) as blocker:
        blocker.cursor().execute("BEGIN; LOCK journal IN SHARE MODE")
        process = pair.start("--once", *WINDOWS)
        # Rows are counted there once their transaction has ended.
        process.until(lambda: pair.target.count(f"pg_stat_user_tables WHERE n_tup_ins = {20 * ROWS}"),
                      "the later windows to roll back")
        assert turns_shown(pair) == 0
    assert "waited too long" in process.wait().stderr
    pair.assert_equal()


@into_postgresql
def test_a_window_cannot_commit_once_a_successor_has_the_set(pair):
    pair.converge("CREATE TABLE journal(entry integer)")
    pair.source.execute(*[f"INSERT INTO journal SELECT n FROM {numbers(1, 2000)}"] * 3)
    pair.program.run("capture", pair.source, "--once")
    apply = ("apply", pair.target, "--qualifier", pair.set_name(), "--once")
    with closing(pair.target.connect()) as blocker:
        blocker.cursor().execute("BEGIN; LOCK journal IN SHARE MODE")
        predecessor = pair.program.start(*apply, *WINDOWS)
        waiting = "pg_locks WHERE relation = 'journal'::regclass AND NOT granted"
        predecessor.until(lambda: pair.target.count(waiting) == 3, "the windows to wait")
        os.kill(predecessor.pid, signal.SIGSTOP)
        pair.target.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database()"
                            " AND application_name LIKE 'spillway%' AND wait_event_type IS DISTINCT FROM 'Lock'")
        successor = pair.program.start(*apply)
        successor.until(lambda: pair.target.control.count("spillway_position WHERE writer IS NULL"), "the takeover")
    successor.wait()
    os.kill(predecessor.pid, signal.SIGCONT)
    assert "another process has taken over" in predecessor.wait().stderr
    pair.assert_equal()


@into_mysql
def test_a_target_without_spare_connections_is_written_on_one(pair):
    prepare(pair)
    write_backlog(pair)
    write_backlog(pair, TURNS + 1)
    user = pair.target.server.create_user("secret")
    pair.target.execute(f"GRANT ALL ON {pair.target.name}.* TO {user}@'%'",
                        f"ALTER USER {user}@'%' WITH MAX_USER_CONNECTIONS 4")
    process = pair.program.run("sync", pair.source, pair.target.as_user(user, "secret"), "--once", "--windows", "6",
                               "--via", pair.route)
    assert FALLBACK in process.stderr and "max_user_connections" in process.stderr
    pair.assert_equal()


@into_mysql
def test_a_conflict_in_a_later_window_is_recorded_once(pair):
    prepare(pair)
    write_backlog(pair)
    pair.target.execute(f"INSERT INTO ledger VALUES ({TURNS * ROWS}, 0)")
    assert FALLBACK in pair.sync(*WINDOWS).stderr
    pair.assert_equal()
    assert pair.target.control.count("spillway_exception") == 1


@into_mysql
def test_a_history_table_and_an_emptied_table_resume_after_a_kill(pair):
    prepare(pair)
    pair.converge("CREATE TABLE inbox(id integer PRIMARY KEY); INSERT INTO inbox VALUES (1)")
    pair.program.run("member", "add", pair.target, pair.set_name(), "ledger", "--as", "audit", "--type", "ccd",
                     "--condensed", "no", "--complete", "no")
    pair.sync()
    loads = pair.loads()
    pair.source.execute("TRUNCATE inbox")
    write_backlog(pair)
    kill_at(pair, "windows.before_commit:2")
    assert 0 < pair.target.count("audit") == turns_shown(pair) * ROWS
    pair.sync(*WINDOWS)
    pair.assert_equal("ledger", "inbox")
    recorded = pair.target.column("SELECT id FROM audit ORDER BY ibmsnap_intentseq")
    assert recorded == list(range(ROWS, (TURNS + 1) * ROWS))
    assert pair.loads() == loads
