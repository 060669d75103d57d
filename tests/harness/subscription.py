"""A set that is defined and run step by step, as an administrator would."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .database import Database, Row
from .program import Argument, Process, Program


@dataclass
class Subscription:
    program: Program
    source: Database
    target: Database
    control: Database
    route: str = "staged"
    name: str = "garden"
    qualifier: str = "default"

    def define(self, *options: Argument) -> Subscription:
        self.program.run("set", "add", self.control, self.name, "--source", self.source, "--target", self.target,
                         "--via", self.route, "--qualifier", self.qualifier, *options)
        return self

    def command(self, words: str, *arguments: Argument, status: int = 0) -> Process:
        """Runs a command whose first arguments are the control server and the set."""
        return self.program.run(*words.split(), self.control, self.name, *arguments, status=status)

    def add(self, table: str, *options: Argument) -> Process:
        return self.command("member add", table, *options)

    def refuse(self, table: str, *options: Argument, mentioning: str, status: int = 1) -> None:
        self.command("member add", table, *options, status=status).assert_explains(mentioning)

    def footprint(self) -> list[list[Row]]:
        """All that a definition would add."""
        return [self.source.objects(), self.target.objects(),
                self.source.capture.query("SELECT * FROM ibmsnap_register ORDER BY 1, 2"),
                self.control.control.query("SELECT * FROM ibmsnap_subs_cols ORDER BY 1, 2, 3, 4, 5")]

    def capture(self, *scripts: str) -> None:
        self.source.execute(*scripts)
        if self.route != "direct":
            self.program.run("capture", self.source, "--once")

    def start(self, *options: Argument) -> Process:
        return self.program.start("apply", self.control, "--qualifier", self.qualifier, *options)

    def apply(self, *options: Argument, status: int = 0) -> Process:
        return self.start("--once", *options).wait(status)

    def cycle(self, *scripts: str, status: int = 0) -> Process:
        self.capture(*scripts)
        return self.apply(status=status)

    def rows(self, table: str, columns: str = "*", order: str = "1") -> list[Row]:
        return self.target.query(f"SELECT {columns} FROM {table} ORDER BY {order}")

    def history(self, table: str, columns: str) -> list[Row]:
        """Each row of a CCD table, with its operation first. Within a cycle not every source keeps the order."""
        return sorted(self.rows(table, f"ibmsnap_operation, {columns}"), key=repr)

    def loads(self) -> int:
        return self.control.control.count(f"ibmsnap_applytrail WHERE full_refresh = 'Y' AND set_name = '{self.name}'")

    def report(self) -> Any:
        sets = self.program.start("status", self.control, "--json").wait(0, 3).json()["sets"]
        return next(found for found in sets if found["name"] == self.name)
