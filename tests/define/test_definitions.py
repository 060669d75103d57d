"""`source`, `set` and `member`, their plans, and Capture and Apply as separate programs."""

import re
import shlex

import pytest

from tests.harness.comparison import assert_equal, table_difference
from tests.harness.database import Table
from tests.harness.pair import cd_table
from tests.harness.replica import TwoWay
from tests.paths import DIRECT, ENGINES, MYSQL, POSTGRESQL, SQLITE, STAGED, each_engine, every_pair, on, staged
from tests.paths import staged_sqlite
from tests.samples import BIRD_CHANGES, BIRD_TABLE, BIRDS, TREES, forbid_equal_names


def define(pair, *tables):
    """Defines the set `garden` step by step, with the target as its control server."""
    pair.program.run("source", "add", pair.source, *tables)
    pair.program.run("set", "add", pair.target, "garden", "--source", pair.source, "--via", pair.route)
    for table in tables:
        pair.program.run("member", "add", pair.target, "garden", table)


def cycle(pair, *options, control=None):
    """What cron would run."""
    if pair.route != DIRECT:
        pair.program.run("capture", pair.source, "--once")
    pair.program.run("apply", control or pair.target, "--once", *options)


def settle(pair, *options, control=None):
    """Two cycles, since a new member's hand-shake may take one of its own."""
    for _ in range(2):
        cycle(pair, *options, control=control)


@every_pair
def test_a_set_defined_step_by_step_runs_from_cron(pair):
    pair.source.execute(BIRDS, TREES)
    define(pair, "bird", "tree")
    settle(pair)
    pair.assert_equal()
    pair.source.execute(BIRD_CHANGES)
    cycle(pair)
    pair.assert_equal()
    assert [(found["name"], found["qualifier"], found["route"]) for found in pair.sets()] == [
        ("garden", "default", pair.route)]


@staged
@pytest.mark.parametrize("control_engine", ENGINES)
def test_a_control_server_of_its_own_and_another_target_name(pair, spillway, new_database, control_engine):
    control = new_database(control_engine)
    pair.source.execute(BIRDS)
    spillway.run("source", "add", pair.source, "bird")
    spillway.run("set", "add", control, "garden", "--source", pair.source, "--target", pair.target, "--qualifier", "q1")
    spillway.run("member", "add", control, "garden", "bird", "--as", "visitor")
    settle(pair, "--qualifier", "q1", control=control)
    pair.source.execute(BIRD_CHANGES)
    cycle(pair, "--qualifier", "q1", control=control)
    assert table_difference(pair.source, Table("bird"), pair.target, Table("visitor")) is None
    assert (pair.target.table_names(), control.table_names()) == (["visitor"], [])
    assert pair.target.control.count("spillway_position") > 0
    assert spillway.run("status", control, "--json").json()["sets"][0]["route"] == STAGED


@on((SQLITE, SQLITE, STAGED))
def test_apply_runs_only_its_own_qualifier_and_carries_on_past_a_failed_set(pair, spillway):
    pair.source.execute(BIRDS, TREES, "CREATE TABLE pond(id integer PRIMARY KEY)")
    spillway.run("source", "add", pair.source, "bird", "tree", "pond")
    for table, qualifier in (("bird", "default"), ("tree", "default"), ("pond", "other")):
        spillway.run("set", "add", pair.target, f"{table}s", "--source", pair.source, "--qualifier", qualifier)
        spillway.run("member", "add", pair.target, f"{table}s", table)
    settle(pair)
    forbid_equal_names(pair.target)
    pair.source.execute("UPDATE bird SET name = 'same'; DELETE FROM tree WHERE id = 1; INSERT INTO pond VALUES (1)")
    spillway.run("capture", pair.source, "--once")
    spillway.run("apply", pair.target, "--once", status=1).assert_explains("bird")
    pair.assert_equal("tree")
    assert {found["name"] for found in pair.sets() if found["state"] == "failed"} == {"birds"}
    assert "pond" not in pair.target.table_names() or pair.target.count("pond") == 0


@staged
def test_list_shows_what_is_defined(pair, spillway):
    pair.source.execute(BIRDS, TREES)
    define(pair, "bird")
    for command, expected in [(("source", "list", pair.source), "bird"), (("set", "list", pair.target), "garden"),
                              (("member", "list", pair.target), "bird"),
                              (("member", "list", pair.target, "garden"), "bird")]:
        listing = spillway.run(*command).stdout
        assert expected in listing and "tree" not in listing
        assert expected in str(spillway.run(*command, "--json").json())


@every_pair
def test_a_running_apply_notices_new_and_dropped_members(pair, spillway):
    pair.source.execute(BIRDS, TREES)
    define(pair, "bird")
    spillway.run("source", "add", pair.source, "tree")
    capture = spillway.start("capture", pair.source) if pair.route != DIRECT else None
    apply = spillway.start("apply", pair.target)
    apply.until(lambda: pair.member_states() == {"bird": "active"}, "the first member's load")
    spillway.run("member", "add", pair.target, "garden", "tree")
    pair.await_equal(apply)
    spillway.run("member", "drop", pair.target, "garden", "bird")
    pair.source.execute("DELETE FROM tree")
    apply.until(lambda: pair.target.count("tree") == 0, "the remaining member's change")
    apply.stop()
    if capture:
        capture.stop()
    pair.source.execute(BIRD_CHANGES)
    cycle(pair)
    assert pair.target.column("SELECT id FROM bird ORDER BY id") == [1, 2, 3]


@staged
def test_an_inactive_set_waits_and_once_means_one_cycle(pair, spillway):
    pair.source.execute(BIRDS)
    define(pair, "bird")
    settle(pair)
    spillway.run("set", "alter", pair.target, "garden", "--activate", "no")
    pair.source.execute(BIRD_CHANGES)
    cycle(pair)
    assert (pair.state(), pair.target.count("bird WHERE id = 4")) == ("inactive", 0)
    spillway.run("set", "alter", pair.target, "garden", "--activate", "once")
    cycle(pair)
    pair.assert_equal()
    assert pair.state() == "inactive"


@each_engine
def test_a_running_program_notices_activation_by_plain_sql(pair):
    pair.source.execute(BIRDS)
    define(pair, "bird")
    pair.target.control.execute("UPDATE ibmsnap_subs_set SET activate = 0")
    apply = pair.program.start("apply", pair.target)
    assert pair.state() == "inactive"
    pair.target.control.execute("UPDATE ibmsnap_subs_set SET activate = 1")
    pair.await_equal(apply)


@each_engine
def test_a_refresh_of_a_member_or_of_the_set_undoes_drift(pair, spillway):
    pair.converge(BIRDS, TREES)
    pair.target.execute("DELETE FROM bird WHERE id = 1; DELETE FROM tree WHERE id = 1")
    spillway.run("member", "alter", pair.target, pair.set_name(), "bird", "--refresh")
    pair.sync()
    assert (pair.target.count("bird"), pair.target.count("tree")) == (3, 1)
    spillway.run("set", "alter", pair.target, pair.set_name(), "--refresh")
    pair.converge()
    pair.replay(BIRD_CHANGES)


@each_engine
def test_a_set_changes_its_route_without_losing_a_change(pair, spillway):
    pair.converge(BIRDS, "CREATE TABLE chirp(n integer)")
    for route in (STAGED, DIRECT):
        pair.source.execute("INSERT INTO chirp VALUES (1); UPDATE bird SET seen = seen + 1")
        spillway.run("set", "alter", pair.target, pair.set_name(), "--via", route)
        pair.route = route
        pair.converge("INSERT INTO chirp VALUES (2)")
        pair.replay("INSERT INTO chirp VALUES (3)")
        assert [found["route"] for found in pair.sets()] == [route]


@staged
def test_dropping_definitions_keeps_the_rows_and_frees_the_source(pair, spillway):
    pair.source.execute(BIRDS)
    define(pair, "bird")
    settle(pair)
    staging = cd_table(pair.source, "bird").strip('"')
    spillway.run("source", "drop", pair.source, "bird", status=1).assert_explains("bird", "garden")
    spillway.run("set", "drop", pair.target, "garden")
    assert (pair.sets(), pair.source.capture.count("ibmsnap_pruncntl")) == ([], 0)
    spillway.run("source", "drop", pair.source, "bird")
    assert staging not in str(pair.source.capture.objects())
    assert pair.target.count("bird") == 3


@on((POSTGRESQL, POSTGRESQL, DIRECT))
def test_dropping_a_direct_set_drops_its_slot(pair, spillway):
    pair.converge(BIRDS)
    assert len(pair.source.slots()) == 1
    spillway.run("set", "drop", pair.target, pair.set_name())
    assert pair.source.slots() == []


@staged
def test_wrong_definitions_are_refused_whole(pair, spillway):
    pair.source.execute(BIRDS, TREES)
    define(pair, "bird")
    before = pair.source.objects(), pair.target.objects(), pair.sets()
    for command, word in [
        (("source", "add", pair.source, "tree", "shrub"), "shrub"),
        (("source", "alter", pair.source, "shrub", "--disable-refresh", "yes"), "shrub"),
        (("set", "add", pair.target, "garden", "--source", pair.source), "garden"),
        (("set", "alter", pair.target, "gardne", "--refresh"), "gardne"),
        (("set", "drop", pair.target, "gardne"), "gardne"),
        (("member", "add", pair.target, "gardne", "bird"), "gardne"),
        (("member", "add", pair.target, "garden", "shrub"), "shrub"),
        (("member", "add", pair.target, "garden", "bird"), "bird"),
        (("member", "drop", pair.target, "garden", "tree"), "tree"),
    ]:
        spillway.run(*command, status=1).assert_explains(word)
    assert (pair.source.objects(), pair.target.objects(), pair.sets()) == before
    assert "tree" not in spillway.run("source", "list", pair.source).stdout


@staged
def test_member_add_takes_a_table_with_rows_only_with_replace(pair, spillway):
    pair.source.execute(BIRDS)
    pair.target.execute(BIRD_TABLE, "INSERT INTO bird VALUES (99, 'precious', 1)")
    spillway.run("source", "add", pair.source, "bird")
    spillway.run("set", "add", pair.target, "garden", "--source", pair.source)
    spillway.run("member", "add", pair.target, "garden", "bird", status=1).assert_explains("bird", "--replace")
    spillway.run("member", "add", pair.target, "garden", "bird", "--replace")
    settle(pair)
    assert_equal(pair.source, pair.target)


@every_pair
def test_a_dry_run_prints_the_plan_and_changes_nothing(pair):
    pair.source.execute(BIRDS)
    before = pair.source.objects(), pair.target.objects()
    plan = pair.start("--dry-run").wait().stdout
    assert "CREATE TABLE" in plan and "ibmsnap_subs_membr" in plan
    assert (pair.source.objects(), pair.target.objects()) == before
    assert pair.target.engine != SQLITE or not pair.target.path.exists()


@staged
def test_every_defining_command_has_a_dry_run_that_can_be_saved(pair, spillway):
    pair.source.execute(BIRDS)
    saved = spillway.home / "plan.sql"

    def definitions():
        status = spillway.start("status", pair.source, "--json").wait(0, 1).stdout
        return pair.source.objects(), pair.target.objects(), pair.sets(), "bird" in status

    for command, table in [
        (("source", "add", pair.source, "bird"), "ibmsnap_register"),
        (("set", "add", pair.target, "garden", "--source", pair.source), "ibmsnap_subs_set"),
        (("member", "add", pair.target, "garden", "bird"), "ibmsnap_subs_membr"),
        (("set", "alter", pair.target, "garden", "--activate", "no"), "ibmsnap_subs_set"),
        (("member", "drop", pair.target, "garden", "bird"), "ibmsnap_subs_membr"),
        (("set", "drop", pair.target, "garden"), "ibmsnap_subs_set"),
        (("source", "drop", pair.source, "bird"), "ibmsnap_register"),
    ]:
        before = definitions()
        spillway.run(*command, "--dry-run", "--save-sql", saved)
        assert table in saved.read_text()
        assert definitions() == before
        saved.unlink()
        spillway.run(*command)
        assert definitions() != before


@staged_sqlite
def test_a_quoted_name_can_hold_what_would_otherwise_divide_it(garden):
    garden.add("bird", "--columns", 'id, "a=b"=name, seen AS "c=d"', "--compute", '"e=f"=seen = 10')
    garden.cycle()
    assert garden.rows("bird", "[a=b], [c=d], [e=f]", "id")[0] == ("wren", 10, 1)
    member, = garden.command("member list", "--json").json()
    assert (member["set"], member["qualifier"]) == ("garden", "default")


@staged_sqlite
def test_clearing_the_rejections_of_one_master_leaves_those_of_another(two_way, new_database):
    other = TwoWay(two_way.program, new_database(SQLITE), two_way.target, "staged")
    two_way.source.execute(BIRDS)
    other.source.execute(BIRDS.replace("bird", "fowl"))
    two_way.target.execute(BIRDS, "DELETE FROM bird")
    assert two_way.sync().stderr.count(f"{two_way.target.path} is not in WAL mode") == 1
    first = two_way.set_name()
    other.sync()
    for pair, table in (two_way, "bird"), (other, "fowl"):
        pair.source.execute(f"UPDATE {table} SET seen = 1 WHERE id = 1")
        pair.target.execute(f"UPDATE {table} SET seen = 2 WHERE id = 1")
        pair.sync()
    rejected, = two_way.program.run("rejection", "list", two_way.target, first, "--json").json()
    assert rejected["time"].endswith("Z") and two_way.unit_codes() == ["1", "1"]
    two_way.program.run("rejection", "clear", two_way.target, first)
    assert two_way.unit_codes() == ["1"] and two_way.source.control.count("spillway_rejection") == 0


@on((SQLITE, MYSQL, STAGED))
def test_a_replica_is_not_told_to_do_what_it_cannot(garden):
    garden.source.execute(TREES)
    garden.target.execute(TREES, "DELETE FROM tree",
                          "CREATE TRIGGER noting BEFORE INSERT ON tree FOR EACH ROW SET @seen = 1")
    garden.add("bird", "--type", "replica")
    for table, words in ("bird", "--refresh"), ("tree", "hint: drop it"):
        refusal = garden.command("member add", table, "--type", "replica", status=1)
        refusal.assert_explains(words)
        assert "--as" not in refusal.stderr and "--fire-triggers" not in refusal.stderr


@staged_sqlite
def test_the_command_in_a_hint_can_be_pasted(pair):
    pair.source.execute(BIRDS)
    name = "Ann's garden"
    for qualifier in ("day", "night shift"):
        pair.program.run("set", "add", pair.target, name, "--source", pair.source, "--qualifier", qualifier)
    pair.program.run("source", "add", pair.source, "bird", "--columns", "id")
    add = ("member", "add", pair.target, name, "bird", "--qualifier", "night shift", "--columns", "id,name")

    def paste_hint(cause):
        refusal = pair.program.run(*add, status=1)
        refusal.assert_explains(cause)
        pair.program.run(*shlex.split(re.findall(r"`spillway (.*?)`", refusal.stderr)[0]))

    paste_hint("is not registered")
    pair.program.run(*add)
    paste_hint("already a member")


@on((SQLITE, SQLITE, STAGED))
def test_sync_copies_a_table_that_has_only_a_history_unless_the_copy_was_dropped(pair):
    def member(verb, *arguments):
        pair.program.run("member", verb, pair.target, pair.set_name(), *arguments)

    history = ("--type", "ccd", "--condensed", "no")
    pair.converge(TREES)
    pair.source.execute(BIRDS)
    member("add", "bird", "--as", "audit", *history)
    pair.sync()
    pair.assert_equal("bird")
    member("drop", "bird")
    member("add", "bird", "--as", "second_audit", *history)
    pair.source.execute("DELETE FROM bird")
    assert "passing over" in pair.sync("--table", "bird").stderr
    assert (pair.target.count("bird"), pair.target.count("audit")) == (3, 6)
