"""The console's JSON API and its guards, and its page in a browser."""

import json
import re
import shutil
import subprocess

import pytest

from tests.harness.console import Service, start_console
from tests.harness.program import ROOT
from tests.harness.waiting import PATIENCE_SECONDS
from tests.paths import POSTGRESQL, SQLITE, STAGED, crossed, on, postgresql_only, staged_sqlite
from tests.samples import BIRDS

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def console(pair):
    pair.source.execute(BIRDS)
    return start_console(pair.program, pair.source, pair.target)


def without_ids(plan):
    return re.sub(r"[0-9a-f]{4,}|\d+", "", plan)


def define(console, pair):
    console.send("run", "source add", pair.source, "bird")
    console.send("run", "set add", pair.target, "garden", source=pair.source)
    console.send("run", "member add", pair.target, "garden", "bird", where="seen > 10")


@crossed
def test_a_copy_is_defined_and_watched_through_the_api(console, pair, spillway):
    tables = console.send("run", "table list", pair.source)["result"]
    assert [(table["label"], table["registered"]) for table in tables] == [("bird", False)]
    define(console, pair)
    spillway.run("apply", pair.target, "--once")
    assert pair.target.count("bird") == 2

    source, target = console.request("/api/overview").json()["databases"]
    assert len(source["sources"]) == 1 and [found["name"] for found in target["sets"]] == ["garden"]
    assert "load" in [row["kind"] for row in console.send("run", "set trail", pair.target, "garden")["result"]]
    assert console.metrics("spillway_set_state", 'set="garden"', 'state="stopped"') == [1]
    console.process.stop()


@postgresql_only
def test_a_plan_is_the_command_lines_and_can_be_run_later(console, pair, spillway):
    before = pair.source.objects()
    sql = console.send("plan", "source add", pair.source, "bird")["sql"]
    printed = spillway.run("source", "add", pair.source, "bird", "--dry-run").stdout
    assert without_ids(sql) == without_ids(printed)
    console.post("sql", {"sql": sql, "check": True})
    assert pair.source.objects() == before
    for _ in range(2):
        console.post("sql", {"sql": sql})
        assert pair.source.capture.count("ibmsnap_register WHERE source_table = 'bird'") == 1


@staged_sqlite
def test_a_refusal_has_its_remedy(console, pair):
    unknown = console.send("run", "source add", pair.source, MARKUP, status=422)
    assert MARKUP in unknown["error"] and unknown["hint"]
    for command in ("sync", "apply", "script", "web", "nonsense"):
        assert "has no command" in console.send("run", command, pair.source, status=400)["error"]
    assert "no option" in console.send("run", "source add", pair.source, "bird", save_sql="x", status=400)["error"]
    for body in (b"", b"[", b"[]", b'{"command": 1}', b'{"command": "status", "arguments": [1]}', b"\xff" * 9):
        reply = console.request("/api/run", body)
        assert reply.status == 400 and reply.json()["hint"]
    assert console.request("/../etc/passwd").status == console.request("/api/run").status == 404


@staged_sqlite
def test_it_reaches_only_the_databases_that_it_was_given(console, pair, new_database, spillway):
    other = new_database("sqlite")
    other.execute(BIRDS)
    sql = spillway.run("source", "add", other, "bird", "--dry-run").stdout
    before = other.objects()
    for refusal in (console.send("run", "table list", other, status=400),
                    console.send("run", "set add", pair.target, "garden", source=other, status=400),
                    console.send("run", "source clone", pair.source, other, "bird", status=400),
                    console.post("sql", {"sql": sql}, status=400)):
        assert "does not serve" in refusal["error"]
    assert other.objects() == before


@staged_sqlite
def test_the_guards(console):
    own = f"127.0.0.1:{console.port}"
    for path in ("/api/overview", "/api/commands", "/metrics", "/health"):
        assert console.request(path, headers={"Origin": f"http://{own}"}).status == 200
        for wrong in ("", "Bearer ", f"Bearer {console.token}0", f"Bearer {'x' * len(console.token)}"):
            assert console.request(path, headers={"Authorization": wrong}).status == 401
    for header in ({"Host": "rebound.example"}, {"Origin": "http://elsewhere.example"}, {"Origin": "null"},
                   {"Origin": f"http://{own}.elsewhere.example"}):
        assert console.request("/api/overview", headers=header).status == 403
    assert console.request("/api/run", b"{}", {"Content-Type": "text/plain"}).status == 415
    assert console.request("/api/sql", b"", {"Content-Length": str(9 << 20)}).status == 413
    page = console.request("/", headers={"Authorization": ""})
    assert page.status == 200 and "default-src" in page.headers["Content-Security-Policy"]


@staged_sqlite
def test_a_chosen_token_and_host_name(pair, spillway):
    token = "a-token-of-the-users-own"
    spillway.run("web", pair.source, environment={"SPILLWAY_WEB_TOKEN": "short"}, status=2).assert_explains("16")
    process = spillway.start("web", pair.source, "--listen", "0", "--allow-host", "console.example",
                             environment={"SPILLWAY_WEB_TOKEN": token})
    address = process.until(lambda: process.stdout, "its address")
    console = Service(process, int(address.strip("/\n").rpartition(":")[2]), token)
    assert console.request("/api/overview", headers={"Host": "console.example"}).status == 200
    assert token not in process.stdout + process.stderr
    spillway.run("web", pair.source, "--listen", str(console.port), status=1).assert_explains(str(console.port))


@staged_sqlite
def test_a_read_only_console_changes_nothing(console, pair, spillway):
    define(console, pair)
    sql = console.send("plan", "set drop", pair.target, "garden")["sql"]
    reader = start_console(spillway, pair.source, pair.target, "--read-only")
    for command in reader.request("/api/commands").json():
        if not command["only_reads"]:
            assert "read-only" in reader.send("run", command["name"], pair.target, "garden", status=403)["error"]
    reader.post("sql", {"sql": sql}, status=403)
    assert [found["name"] for found in reader.send("run", "status", pair.target)["result"]["sets"]] == ["garden"]


@postgresql_only
def test_no_password_is_shown(pair, spillway, server):
    secret = "open-sesame"
    role = server.create_role("SUPERUSER", secret)
    labels = [database.url.replace("postgres@", f"{role}@") for database in (pair.source, pair.target)]
    pair.source.execute(BIRDS)
    console = start_console(spillway, *(label.replace("@", f":{secret}@") for label in labels))
    replies = [console.send("plan", "set add", labels[1], "garden", source=labels[0]),
               console.send("run", "set add", labels[1], "garden", source=labels[0]),
               console.send("run", "member add", labels[1], "garden", "bird"),
               console.send("run", "member add", labels[1], "garden", "no_such", status=422),
               console.request("/api/overview").json(), console.request("/metrics").text]
    assert [found["source_error"] for found in replies[4]["databases"][1]["sets"]] == [None]
    assert secret not in json.dumps(replies) + console.process.stdout + console.process.stderr


@on((POSTGRESQL, SQLITE, STAGED))
def test_in_a_browser_from_registering_a_table_to_its_rows(console, pair, spillway):
    pair.source.execute(f'CREATE TABLE "{MARKUP}"(id integer PRIMARY KEY)')
    browser = subprocess.Popen(
        ["node", ROOT / "tests/browser/journey.js", shutil.which("chromium"), console.process.stdout.strip(), MARKUP],
        stdout=subprocess.PIPE, text=True)
    try:
        assert browser.stdout.readline() == "defined\n"
        spillway.start("capture", pair.source)
        spillway.start("apply", pair.target)
        assert browser.stdout.readline() == "loaded\n"
        pair.source.execute("INSERT INTO bird VALUES (4, 'rook', 40), (5, 'tit', 1)")
        assert browser.wait(2 * PATIENCE_SECONDS) == 0
    finally:
        browser.terminate()
        browser.communicate()
    assert pair.target.column("SELECT species FROM bird ORDER BY id") == ["heron", "swift", "rook"]
