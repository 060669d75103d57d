"""The least time that a workload could take: the source's reading alone, and the target's writing alone."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tests.harness.database import Table, literal, quote
from tests.harness.postgresql import PostgreSQL

from .figures import Figure
from .meters import seconds_taken
from .replicators import Replicator, schema_of

CEILING = "ceiling"
DECODE = ("COPY (SELECT data FROM pg_logical_slot_get_binary_changes('ceiling', NULL, NULL, 'proto_version', '2',"
          " 'streaming', 'on', 'publication_names', 'ceiling', 'binary', 'true')) TO '/dev/null' (FORMAT binary)")


@dataclass(frozen=True)
class Stages:
    reading: float
    writing: float

    @property
    def seconds(self) -> float:
        """Each stage is one process. At best they overlap wholly, as far as there are cores for both."""
        return max(self.reading, self.writing, (self.reading + self.writing) / (os.cpu_count() or 1))

    def figures(self, prefix: str) -> Iterator[Figure]:
        yield Figure(f"{prefix}seconds at the source alone", CEILING, self.reading)
        yield Figure(f"{prefix}seconds at the target alone", CEILING, self.writing)


def key_of(database: PostgreSQL, table: Table) -> list[str]:
    return [quote(name) for name in database.column(
        "SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)"
        f" WHERE indrelid = {literal(str(table))}::regclass AND indisprimary")]


class Ceiling(Replicator):
    """Times the two stages one after the other. The net changes are worked out in between, which is not timed."""

    def __init__(self, source: PostgreSQL, target: PostgreSQL) -> None:
        super().__init__(CEILING, source, target)
        self._source, self._target = source, target
        self._tables = source.tables()
        self._files = tempfile.TemporaryDirectory(prefix="spillway-ceiling-")
        os.chmod(self._files.name, 0o777)  # The servers write here.
        self._has_schema = bool(target.tables())
        self.stages = Stages(0, 0)

    def _file(self, table: Table) -> str:
        return f"{literal(str(Path(self._files.name, str(self._tables.index(table)))))} (FORMAT binary)"

    def _export(self) -> None:
        self._source.execute(";".join(f"COPY {table} TO {self._file(table)}" for table in self._tables))

    def _write(self, statements: list[str]) -> float:
        """Foreign keys are left unchecked, as by the contenders."""
        with closing(self._target.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute("SET session_replication_role = replica; SET enable_hashjoin = off; SET jit = off;"
                           "SET enable_mergejoin = off; CHECKPOINT")
            return seconds_taken(lambda: cursor.execute(";".join(statements)))

    def load(self) -> None:
        """Keys and indexes are built after the rows are in."""
        if not self._has_schema:
            self._target.execute(schema_of(self._source, "--section=pre-data"))
        reading = seconds_taken(self._export)
        writing = self._write([f"COPY {table} FROM {self._file(table)}" for table in self._tables])
        if not self._has_schema:
            writing += self._write([schema_of(self._source, "--section=post-data")])
        self.stages = Stages(reading, writing)
        self._source.execute(f"CREATE PUBLICATION ceiling FOR TABLE {', '.join(map(str, self._tables))}",
                             "SELECT pg_create_logical_replication_slot('ceiling', 'pgoutput')")

    def _plan_net_changes(self, table: Table) -> list[str]:
        """Leaves the new rows in the table's file, and the changed and deleted ones in tables of their own."""
        key = key_of(self._target, table)
        same = " AND ".join(f"t.{name} = s.{name}" for name in key) or "false"
        present, changed, gone = (f"net.{kind}_{self._tables.index(table)}" for kind in ("present", "changed", "gone"))
        self._target.execute(f"""
            CREATE UNLOGGED TABLE {present}(LIKE {table});
            COPY {present} FROM {self._file(table)};
            CREATE UNLOGGED TABLE {changed} AS
                SELECT s.* FROM {present} s JOIN {table} t ON {same} WHERE s::text <> t::text;
            CREATE UNLOGGED TABLE {gone} AS
                SELECT * FROM {table} t WHERE NOT EXISTS (SELECT FROM {present} s WHERE {same});
            COPY (SELECT * FROM {present} s WHERE NOT EXISTS (SELECT FROM {table} t WHERE {same}) ORDER BY ctid)
                TO {self._file(table)};
            DROP TABLE {present}""")
        values = ", ".join(f"{name} = s.{name}" for name in map(quote, self._target.columns(table)) if name not in key)
        statements = {gone: f"DELETE FROM {table} t USING {gone} s WHERE {same}",
                      changed: f"UPDATE {table} t SET {values} FROM {changed} s WHERE {same}"}
        return [*(statement for rows, statement in statements.items() if self._target.count(rows)),
                f"COPY {table} FROM {self._file(table)}"]

    def drain(self) -> None:
        reading = seconds_taken(lambda: self._source.execute(DECODE))
        self._export()
        self._target.execute("CREATE SCHEMA net")
        statements = [statement for table in self._tables for statement in self._plan_net_changes(table)]
        self.stages = Stages(reading, self._write(statements))

    def start(self) -> None:
        raise NotImplementedError("the ceiling is of loads and backlogs only")

    def stop(self) -> None:
        """Nothing runs between two calls."""

    def close(self) -> None:
        self._files.cleanup()
