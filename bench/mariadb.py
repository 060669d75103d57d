"""From one MariaDB server to another, beside a built-in replica with four parallel threads."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from tests.harness.mysql import MySQL, Server
from tests.harness.pair import Pair

from .ceiling import CEILING, Stages
from .figures import Figure
from .meters import processor_seconds, seconds_taken
from .replicators import BUILT_IN, Spillway
from .rig import Rig

SETTINGS = {"innodb_buffer_pool_size": "1G", "innodb_log_file_size": "1G"}
Step = Callable[[MySQL], None]


def checksums(database: MySQL) -> list[object]:
    """CHECKSUM TABLE would also depend on the format of the rows."""
    return [database.query(f"SELECT count(*), sum(crc32(concat_ws('|', {', '.join(database.columns(table))})))"
                           f" FROM {table}") for table in database.tables()]


def write_backlog(backlog: Step, source: MySQL) -> None:
    """Only the application commits without waiting for the disk."""
    source.execute("SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 2")
    backlog(source)
    source.execute("SET GLOBAL sync_binlog = 1, GLOBAL innodb_flush_log_at_trx_commit = 1")


def built_in_seconds(source: MySQL, replica: Server, backlog: Step) -> float:
    replica.follow(source.server)
    replica.await_primary(source.server)
    replica.admin.execute("STOP REPLICA")
    write_backlog(backlog, source)

    def drain() -> None:
        replica.admin.execute("START REPLICA")
        replica.await_primary(source.server)

    return seconds_taken(drain)


def ceiling_stages(source: MySQL, target: MySQL, backlog: Step, connections: int) -> Stages:
    """Times the sending of the log, and then the loading of the rows that differ, in a range of keys per connection.

    Every table has the key `id`, and the backlog leaves no row deleted.
    """
    with tempfile.TemporaryDirectory(prefix="spillway-ceiling-") as folder, ThreadPoolExecutor(connections) as pool:
        for number, table in enumerate(source.tables()):
            source.execute(f"CREATE TABLE mysql.former_{number} LIKE {table}",
                           f"INSERT INTO mysql.former_{number} SELECT * FROM {table}",
                           f"SELECT * FROM {table} INTO OUTFILE '{folder}/{number}'")
            target.execute(source.query(f"SHOW CREATE TABLE {table}")[0][1],
                           f"LOAD DATA INFILE '{folder}/{number}' INTO TABLE {table}")
        start = source.server.log_end()
        write_backlog(backlog, source)
        # The server's processor time, since this client is slower than the server.
        before = processor_seconds(source.server.pid)
        subprocess.run(["mariadb-binlog", "--no-defaults", "--read-from-remote-server", "--host=127.0.0.1",
                        "--user=root", f"--port={source.server.port}", "--raw", "--to-last-log",
                        f"--start-position={start[1]}", f"--result-file={folder}/", start[0]], check=True)
        reading = processor_seconds(source.server.pid) - before
        loads = ["BEGIN;"] * connections
        for number, table in enumerate(source.tables()):
            size = source.value(f"SELECT max(id) FROM {table}") // connections + 1
            for part in range(connections):
                file = f"'{folder}/{number}-{part}'"
                source.execute(f"SELECT * FROM (SELECT * FROM {table} EXCEPT SELECT * FROM mysql.former_{number})"
                               f" AS net WHERE id DIV {size} = {part} ORDER BY id INTO OUTFILE {file}")
                loads[part] += f"LOAD DATA INFILE {file} REPLACE INTO TABLE {table} CHARACTER SET binary;"
        return Stages(reading, seconds_taken(lambda: list(pool.map(lambda load: target.execute(
            "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", f"{load} COMMIT"), loads))))


def rates(rig: Rig, rows: int, prepare: Step, backlog: Step,
          connections: int = os.cpu_count() or 1) -> Iterator[Figure]:
    """Neither target keeps a binary log, as a built-in replica by default does not log what it receives."""
    for contender in [*rig.contenders, CEILING]:
        with (Server(True, **SETTINGS) as primary, rig.workspace() as program,
              Server(True, slave_parallel_threads="4", skip_log_bin="1", **SETTINGS) as other):
            source = primary.create_database()
            prepare(source)
            if contender == BUILT_IN:
                target, seconds = MySQL(other, source.name), built_in_seconds(source, other, backlog)
            elif contender == CEILING:
                target = other.create_database()
                stages = ceiling_stages(source, target, backlog, connections)
                seconds = stages.seconds
                yield from stages.figures("")
            else:
                target = other.create_database()
                replicator = Spillway(Pair(program, source, target, contender))
                replicator.load()
                loads = replicator.loads()
                write_backlog(backlog, source)
                seconds = seconds_taken(replicator.drain)
                assert replicator.loads() == loads, f"{contender} copied a table afresh"
                yield from replicator.memory_figures()
            assert checksums(source) == checksums(target), f"{contender}: the target differs from the source"
            yield Figure("rows/s", contender, rows / seconds, is_peer=contender == BUILT_IN)


def sysbench(rig: Rig) -> Iterator[Figure]:
    """MariaDB: a backlog of 40,000 of sysbench's write-only transactions, each of which changes four rows."""
    count = rig.scaled(40_000)

    def run(*arguments: str) -> Step:
        def step(source: MySQL) -> None:
            subprocess.run(["sysbench", "oltp_write_only", "--db-driver=mysql", "--mysql-host=127.0.0.1",
                            f"--mysql-port={source.server.port}", "--mysql-user=root", f"--mysql-db={source.name}",
                            "--tables=4", f"--table-size={rig.scaled(100_000)}", *arguments],
                           check=True, capture_output=True)
        return step

    return rates(rig, 4 * count, run("prepare"), run("--threads=4", "--time=0", f"--events={count}", "run"))


def insert_events(first: int, count: int) -> str:
    return f"INSERT INTO event SELECT seq, seq % 997, now(6), sha2(seq, 256) FROM seq_{first}_to_{first + count - 1}"


def create_events(source: MySQL) -> None:
    source.execute("CREATE TABLE event(id bigint PRIMARY KEY, kind integer, happened datetime(6), detail varchar(99))")


def inserts(rig: Rig) -> Iterator[Figure]:
    """MariaDB: a backlog of a million inserts, a thousand in each transaction."""
    count = rig.scaled(1000)
    return rates(rig, count * 1000, create_events,
                 lambda source: source.execute(*(insert_events(turn * 1000, 1000) for turn in range(count))))


def large_transaction(rig: Rig) -> Iterator[Figure]:
    """MariaDB: one transaction of three million rows."""
    count = rig.scaled(3_000_000)
    return rates(rig, count, create_events, lambda source: source.execute(insert_events(1, count)), connections=1)
