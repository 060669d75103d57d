"""A feed's folder, written as its producers would, and a target that follows it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from .database import Database, Row
from .program import ROOT, Argument, Process, Program

Record = dict[str, Any]
# Recent, since Capture prunes by the times of commits.
START = datetime.now(timezone.utc) - timedelta(hours=1)


def at(second: float) -> str:
    return (START + timedelta(seconds=second)).isoformat()


def customer(unit: int | str, number: int, name: str, op: str = "insert") -> Record:
    return {"op": op, "unit": unit, "segment": "customer", "after": {"id": number, "name": name}}


def invoice(unit: int | str, owner: int, number: int) -> Record:
    return {"op": "insert", "unit": unit, "segment": "invoice", "parents": {"customer_id": owner},
            "after": {"number": number, "due": "2026-02-28"}}


def item(unit: int | str, owner: int, number: int, line: int) -> Record:
    return {"op": "insert", "unit": unit, "segment": "item",
            "parents": {"customer_id": owner, "invoice_number": number},
            "after": {"line": line, "article": "twine", "price": "3.00"}}


def delete(unit: int | str, segment: str, key: Record, **parents: int) -> Record:
    return {"op": "delete", "unit": unit, "segment": segment, "parents": parents, "before": key}


def commit(unit: int | str, second: float) -> Record:
    return {"op": "commit", "unit": unit, "time": at(second)}


class Feed:
    """It starts with the example's description, and no logs."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.url = folder, f"feed:{folder}"
        folder.mkdir()
        self.description = json.loads((ROOT / "examples/feed/feed.json").read_text())
        self.describe()

    def describe(self, **members: Any) -> None:
        self.description |= members
        draft = self.folder / "feed.new"
        draft.write_text(json.dumps(self.description))
        draft.replace(self.folder / "feed.json")

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.jsonl"

    def write(self, log: str, *records: Record | bytes) -> None:
        """Bytes are appended as they are."""
        with self.log(log).open("ab") as file:
            file.write(b"".join(record if isinstance(record, bytes) else json.dumps(record).encode() + b"\n"
                                for record in records))


@dataclass
class Follower:
    program: Program
    feed: Feed
    target: Database
    route: str = "direct"

    def start(self, *options: Argument, environment: dict[str, str] | None = None) -> Process:
        return self.program.start("sync", self.feed.url, self.target, "--via", self.route, *options,
                                  environment=environment)

    def sync(self, *options: Argument, status: int = 0) -> Process:
        return self.start("--once", *options).wait(status)

    def assert_stops(self, *words: str) -> None:
        """The set must stop with a remedy, and stay stopped."""
        for _ in range(2):
            self.sync(status=1).assert_explains(*words)

    def command(self, words: str, *arguments: Argument, status: int = 0) -> Process:
        """Runs a command whose first arguments are the control server and the set."""
        name = self.target.control.value("SELECT set_name FROM ibmsnap_subs_set")
        return self.program.run(*words.split(), self.target, name, *arguments, status=status)

    def customers(self) -> dict[int, str]:
        return {number: name for number, name in self.target.query("SELECT id, name FROM customer")}

    def items(self) -> list[Row]:
        return self.target.query("SELECT customer_id, invoice_number, line FROM item ORDER BY 1, 2, 3")
