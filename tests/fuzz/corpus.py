"""Writes the fuzzers' first inputs, which are what real servers log for a little of everything."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.harness import mysql, nats, postgresql
from tests.harness.pair import Pair
from tests.harness.program import ROOT, Program, binary_path

ROW = """({}, {}, 18446744073709551615, -1.5, 0.1, 5, 2020, '2020-01-02', '-01:02:03.5', '2020-01-02 03:04:05',
    '2020-01-02 03:04:05', '𝄞', repeat('é', 200), x'01', x'00', 'b', 'a,b',
    json_object('a', json_array(1, 70000, 0.5e0, 1.5, 'x', NULL, date'2020-01-02', x'00')))"""
INSERT = f"INSERT INTO sample VALUES {ROW.format(1, 'NULL')}, {ROW.format(2, 1)}"
SAMPLE = "CREATE TABLE sample(id integer PRIMARY KEY, body text, image bytea, weight float8, done boolean)"
SCRIPTS = [
    f"{INSERT}; UPDATE sample SET c0 = c0 + 2; DELETE FROM sample",
    f"BEGIN; SAVEPOINT s; {INSERT}; CREATE TEMPORARY TABLE t(n int); ROLLBACK TO s; COMMIT",
    f"XA START 'x'; {INSERT}; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'; TRUNCATE /*!50000 TABLE */ `sample`",
    "ALTER TABLE sample ADD INDEX i(c1), COMMENT 'a''b'; RENAME TABLE sample TO other, other TO sample",
    f"SET binlog_row_image = MINIMAL; {INSERT}; SET binlog_format = STATEMENT; DELETE FROM sample",
]
ASNCLP = [
    'SET RUN SCRIPT LATER; SET OUTPUT CAPTURE SCRIPT "a" TARGET SCRIPT "b"; SET CAPTURE SCHEMA SOURCE a TARGET DEFAULT',
    "CREATE CONTROL TABLES FOR CAPTURE SERVER IN UW OTHERS ts PARAMETERS (keep_applied 1, memory_limit 65536); QUIT; x",
    "CREATE REGISTRATION (a.b, OWNER LIKE 'a%' NAME LIKE '_') STAGE cd IN DB d ts CREATE USING PROFILE p COLS (a IMAGE"
    " BOTH, b) PREFIX x OPTIONS CONFLICT NONE CAPTURE CHANGES UPDATE AS DELETE INSERT ON FULL REFRESH OFF CCD ON",
    "ALTER SUBSCRIPTION SET SETNAME s ACTIVATE YES ONCE TIMING BOTH EVENT e INTERVAL 1.5s BLOCKING '1h' ROUTE QUEUE q"
    " URL 'nats://q' ON CONFLICT SKIP ON DDL STOP STRUCTURE ANY FIRE TRIGGERS ON START DATE 'd' TIME 't'",
    "CREATE MEMBER IN SETNAME s SOURCE t TARGET NAME u TYPE CCD WITH UOW COLS (a) INTERNAL CHANGES WHERE 'x' COLS ALL"
    " INCLUDE (BEFORE a, COMPUTE 'b' TARGET c) COLUMN CHOICE ALL KEYS (a +) LOAD NONE FROM now REPLACE NO INTERNAL",
    "CREATE MEMBER IN SETNAME s SOURCE t TYPE BASEAGGREGATE COLS INCLUDE (a) GROUP BY (a)",
    "CREATE STMT IN SETNAME s PROC 'p' NUMBER 1 EXECUTE AT SOURCE SQLSTATES '23505'",
    "DROP STMT FROM SETNAME s NUMBER (1); DROP CONTROL TABLES ON APPLY SERVER",
    "CREATE REPLQMAP m USING SENDQ 'nats://q' ADMINQ 'a' NUM APPLY AGENTS 2; SET QMANAGER q FOR CAPTURE SCHEMA",
    "CREATE QSUB SUBTYPE U USING REPLQMAP m (SUBNAME s DESC 'd' t OPTIONS SEARCH CONDITION 'WHERE :a > b::c' HAS LOAD"
    " PHASE E EXIST TARGET TRGCOLS EXCLUDE (a)), (SRC ALL)",
    "DROP QSUB (SUBNAME s USING REPLQMAP m); DROP QSUB ALL USING REPLQMAP m; DROP REPLQMAP m; DROP REGISTRATION (ALL);"
    " DROP MEMBER FROM SETNAME s SOURCE t TARGET u; DROP SUBSCRIPTION SET SETNAME s",
]


def write_binlogs(fuzzer, folder):
    columns = subprocess.run([fuzzer], env=os.environ | {"SPILLWAY_FUZZ_SCHEMA": "1"}, check=True, text=True,
                             capture_output=True).stdout.splitlines()
    with mysql.Server(binlog_checksum="NONE") as server:
        database = server.create_database()
        database.execute(f"CREATE TABLE sample({', '.join(columns)})")
        for compression in ("OFF", "ON"):
            server.set("log_bin_compress" if mysql.IS_MARIADB else "binlog_transaction_compression", compression)
            for number, script in enumerate(SCRIPTS):
                database.execute("DROP INDEX i ON sample" if number == 4 else "DO 0", "FLUSH BINARY LOGS", script)
                name = f"{'mariadb' if mysql.IS_MARIADB else 'mysql'}-{compression}-{number}"
                (folder / name).write_bytes((server.data / server.log_end()[0]).read_bytes()[4:])


def write_messages(folder):
    with postgresql.Server() as server:
        database = server.create_database()
        database.execute(SAMPLE, "CREATE PUBLICATION fuzz FOR TABLE sample",
                         "SELECT pg_create_logical_replication_slot('fuzz', 'pgoutput')",
                         "INSERT INTO sample VALUES (1, 'é', 'a', 0.5, true); UPDATE sample SET id = 2",
                         "ALTER TABLE sample REPLICA IDENTITY FULL; DELETE FROM sample; TRUNCATE sample",
                         "SELECT pg_logical_emit_message(true, 'spillway', '')")
        table_id = database.value("SELECT 'sample'::regclass::oid").to_bytes(4, "big")
        for choice, binary in enumerate(("false", "false", "true")):
            messages = database.column(
                "SELECT data FROM pg_logical_slot_peek_binary_changes('fuzz', NULL, NULL, 'proto_version', '1',"
                f" 'publication_names', 'fuzz', 'messages', 'true', 'binary', '{binary}')")
            framed = b"".join(len(message).to_bytes(2, "big") + bytes(message) for message in messages)
            framed = framed.replace(table_id, (20000).to_bytes(4, "big"))
            (folder / f"seed-{choice}").write_bytes(bytes([choice]) + framed)


def write_queue_messages(folder):
    with postgresql.Server() as server, nats.Broker() as broker, tempfile.TemporaryDirectory() as home:
        with Program(binary_path("release"), Path(home)) as program:
            pair = Pair(program, server.create_database(), server.create_database(), broker.url)
            pair.converge(SAMPLE)
            for script in ("INSERT INTO sample VALUES (1, 'é', 'a', 0.5, true)", "UPDATE sample SET id = 2",
                           "UPDATE sample SET body = repeat('x', 500); DELETE FROM sample; TRUNCATE sample"):
                pair.converge(script)
        for number, message in broker.messages().items():
            (folder / f"seed-{number}").write_bytes(bytes([0]) + message)


def write_feeds(folder):
    example = ROOT / "examples/feed"
    logs = [log.read_bytes() for log in sorted(example.glob("*.jsonl"))]
    every_type = (b'{"op": "insert", "unit": 1, "segment": "sample", "after": {"id": 1, "r": 0.5, "n": 1.25, "b": true,'
                  b' "x": "00ff", "t": "23:59:59.5", "l": "2024-02-29 01:02:03", "z": "2024-02-29T01:02:03.25+01:00"}}')
    (folder / "description").write_bytes(b"\0" + (example / "feed.json").read_bytes())
    (folder / "logs").write_bytes(b"\1" + b"\f".join(logs))
    (folder / "abend").write_bytes(b"\1" + every_type + b'\n{"op": "abend", "time": "2026-01-01"}\n{"op": "backout"}')
    for number, line in enumerate([every_type, *b"".join(logs).splitlines()]):
        (folder / f"record-{number}").write_bytes(b"\2" + line)


def write_scripts(folder):
    """One statement of each form, since a fuzzer is slow to guess keywords."""
    servers = 'SET SERVER ALL TO DB shop URL "shop.db" ID me PASSWORD "secret";'
    example = (ROOT / "examples/shop.asnclp").read_text()
    (folder / "example").write_text(example)
    (folder / "utf-16").write_text(example, encoding="utf-16")
    for number, statement in enumerate(ASNCLP):
        (folder / f"statement-{number}").write_text(servers + statement)


if __name__ == "__main__":
    build = Path(sys.argv[1])
    for name in ("binlog", "pgoutput", "message", "feed", "asnclp"):
        (build / "corpus" / name).mkdir(parents=True, exist_ok=True)
    write_binlogs(build / "fuzz_binlog", build / "corpus/binlog")
    write_messages(build / "corpus/pgoutput")
    write_queue_messages(build / "corpus/message")
    write_feeds(build / "corpus/feed")
    write_scripts(build / "corpus/asnclp")
