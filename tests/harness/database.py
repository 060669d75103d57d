"""What the tests need from a database, whichever engine holds it."""

from __future__ import annotations

import os
import subprocess
from abc import ABC, abstractmethod
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

Row = tuple[Any, ...]
OWN_PREFIXES = ("ibmsnap_", "spillway_")


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def numbers(first: int, last: int) -> str:
    """A FROM item, valid on every engine, whose column n counts from first to last."""
    return (f"(WITH RECURSIVE counter(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM counter WHERE n < {last})"
            " SELECT n FROM counter) AS numbers")


class Table(NamedTuple):
    name: str
    schema: str | None = None  # None is the engine's default schema.

    def __str__(self) -> str:
        return f"{quote(self.schema)}.{quote(self.name)}" if self.schema else quote(self.name)


class Database(ABC):
    """No call depends on another's connection, so an instance outlives restarts and can be shared by threads."""

    engine: str
    url: str

    @abstractmethod
    def connect(self) -> Any:
        """A DB-API connection that leaves BEGIN and COMMIT to its user."""

    @abstractmethod
    def execute(self, *scripts: str) -> None:
        """Runs the scripts in turn. No transaction spans two of them."""

    @abstractmethod
    def client_command(self) -> list[str]:
        """Starts the engine's own client on this database, without the settings of whoever runs the tests."""

    @abstractmethod
    def tables(self) -> list[Table]:
        """The application's tables, without Spillway's own."""

    @abstractmethod
    def columns(self, table: Table) -> dict[str, str]:
        """Each column's declared type, in column order."""

    @abstractmethod
    def exact_rows(self, table: Table, columns: list[str]) -> list[Row]:
        """The table's own rows, in a form that loses no digit or byte."""

    @abstractmethod
    def objects(self) -> list[Row]:
        """Everything that is defined here, Spillway's objects included, to show that a command left no trace."""

    @abstractmethod
    def back_up(self) -> Database:
        """A copy of this database, for `restore`."""

    @abstractmethod
    def restore(self, backup: Database) -> None:
        """Puts this database back as it was at `back_up`."""

    @property
    @abstractmethod
    def control(self) -> Database:
        """Where Apply's control tables answer to their bare names."""

    @property
    @abstractmethod
    def capture(self) -> Database:
        """Where Capture's control tables and CD tables answer to their bare names."""

    def transaction(self, script: str) -> None:
        self.execute(f"BEGIN; {script}; COMMIT")

    def run_client(self, file: Path) -> None:
        """Raises CalledProcessError if the client fails. Its locale knows only ASCII, as under cron."""
        with file.open("rb") as text:
            subprocess.run(self.client_command(), stdin=text, check=True, timeout=60,
                           env={"PATH": os.environ["PATH"], "LC_ALL": "C"})

    def query(self, select: str) -> list[Row]:
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(select)
            return list(cursor.fetchall())

    def column(self, select: str) -> list[Any]:
        return [value for value, in self.query(select)]

    def value(self, select: str) -> Any:
        value, = self.column(select)
        return value

    def count(self, rows: str) -> int:
        """Counts whatever may follow FROM."""
        return int(self.value(f"SELECT count(*) FROM {rows}"))

    def table_names(self) -> list[str]:
        return sorted(table.name for table in self.tables())
