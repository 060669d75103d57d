"""SQLite files, read and written through Python's own client."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path

from .database import OWN_PREFIXES, Database, Row, Table, literal, quote


def owner_of(file: Path) -> str:
    """The name of the database that a file belongs to. Its WAL and shared memory come and go."""
    return file.name.removesuffix("-wal").removesuffix("-shm")


class SQLite(Database):
    """Only `execute` creates the file, so a test can tell whether the program did."""

    engine = "sqlite"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.url = str(path)

    def connect(self, mode: str = "rw") -> sqlite3.Connection:
        connection = sqlite3.connect(f"{self.path.as_uri()}?mode={mode}", uri=True, timeout=30, isolation_level=None)
        connection.text_factory = lambda raw: raw.decode(errors="surrogateescape")
        return connection

    def execute(self, *scripts: str) -> None:
        with closing(self.connect("rwc")) as connection:
            connection.execute("PRAGMA synchronous = off")
            for script in scripts:
                connection.executescript(script)

    def client_command(self) -> list[str]:
        return ["sqlite3", "-init", "/dev/null", self.url]

    def tables(self) -> list[Table]:
        if not self.path.exists():
            return []
        names = self.column("SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'")
        return [Table(name) for name in sorted(names) if not name.startswith((*OWN_PREFIXES, "sqlite_"))]

    def columns(self, table: Table) -> dict[str, str]:
        found = self.query(f"SELECT name, type FROM pragma_table_xinfo({literal(table.name)}) ORDER BY cid")
        return {name: declared for name, declared in found}

    def exact_rows(self, table: Table, columns: list[str]) -> list[Row]:
        # Qualified, because SQLite reads a bare quoted name that matches no column as a string.
        return self.query(f"SELECT {', '.join(f'{table}.{quote(name)}' for name in columns)} FROM {table}")

    def objects(self) -> list[Row]:
        defined = self.query("SELECT type, name, sql FROM sqlite_schema ORDER BY 1, 2") if self.path.exists() else []
        return defined + [("file", name) for name in sorted(set(map(owner_of, self.side_files())))]

    def side_files(self) -> list[Path]:
        return sorted(self.path.parent.glob(f"{self.path.name}-spillway*"))

    def back_up(self) -> SQLite:
        backup = SQLite(self.path.with_name(f"backup-of-{self.path.name}"))
        backup.restore(self)
        return backup

    def restore(self, backup: Database) -> None:
        with closing(backup.connect()) as origin, closing(self.connect("rwc")) as destination:
            origin.backup(destination)

    @property
    def control(self) -> SQLite:
        return self

    @property
    def capture(self) -> SQLite:
        return SQLite(Path(f"{self.path}-spillway"))
