"""First loads into PostgreSQL from the other engines, beside Debian's pgloader."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tests.harness.database import Database, numbers
from tests.harness.mysql import Server
from tests.harness.pair import Pair
from tests.harness.sqlite import SQLite

from .figures import Figure
from .mariadb import SETTINGS
from .meters import seconds_taken
from .replicators import Spillway
from .rig import Rig

PGLOADER = "pgloader"
SALES = ("CREATE TABLE sale(id integer PRIMARY KEY, customer integer, total double precision, note varchar(99))",
         "CREATE INDEX sale_customer ON sale(customer)")
SUMS = "SELECT count(*), sum(id), sum(customer), sum(total), sum(length(note)) FROM "


def sales(rows: str, note: str) -> str:
    return f"INSERT INTO sale SELECT n, n % 9973, n % 1000 * 0.25, {note} FROM {rows}"


def run_pgloader(source_url: str, target: Database, folder: Path) -> None:
    subprocess.run([PGLOADER, "--quiet", f"--root-dir={folder}", source_url, target.url], check=True,
                   capture_output=True)


def rates(rig: Rig, source: Database, pgloader_url: str) -> Iterator[Figure]:
    """pgloader goes first, so that it does not find Spillway's own tables in the source."""
    sums = [float(value) for value in source.query(f"{SUMS}sale")[0]]
    for contender in [PGLOADER, *rig.routes]:
        with rig.database(rig.target_server) as target, rig.workspace() as program:
            if contender == PGLOADER:
                seconds = seconds_taken(partial(run_pgloader, pgloader_url, target, program.folder))
            else:
                replicator = Spillway(Pair(program, source, target, contender))
                seconds = seconds_taken(replicator.load)
                program.run("remove", source, target)
                yield from replicator.memory_figures()
            table = target.value("SELECT oid::regclass::text FROM pg_class WHERE relname = 'sale'")
            assert [float(value) for value in target.query(SUMS + table)[0]] == sums, f"{contender}: the rows differ"
            assert target.count("pg_indexes WHERE tablename = 'sale'") == 2, f"{contender}: an index is missing"
            yield Figure("rows/s", contender, sums[0] / seconds, is_peer=contender == PGLOADER)


def from_mariadb(rig: Rig) -> Iterator[Figure]:
    """The first load of two million rows with a secondary index, from MariaDB into PostgreSQL."""
    with Server(True, **SETTINGS) as server:
        source = server.create_database()
        rows = f"(SELECT seq AS n FROM seq_1_to_{rig.scaled(2_000_000)}) AS numbers"
        source.execute(*SALES, sales(rows, "sha2(n, 256)"))
        yield from rates(rig, source, source.url)


def from_sqlite(rig: Rig) -> Iterator[Figure]:
    """The first load of two million rows with a secondary index, from SQLite into PostgreSQL."""
    with rig.workspace() as program:
        source = SQLite(program.folder / "shop.db")
        source.execute(*SALES, sales(numbers(1, rig.scaled(2_000_000)), "hex(randomblob(32))"))
        yield from rates(rig, source, f"sqlite://{source.path}")
