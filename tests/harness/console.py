"""A client of the program's HTTP services."""

from __future__ import annotations

import json
import re
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any

from .database import Database
from .program import Argument, Process, Program
from .waiting import PATIENCE_SECONDS


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    text: str

    def json(self) -> Any:
        return json.loads(self.text)


@dataclass
class Service:
    process: Process
    port: int
    token: str = ""

    def request(self, path: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> Reply:
        usual = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("GET" if body is None else "POST", path, body, usual | (headers or {}))
            response = connection.getresponse()
            return Reply(response.status, dict(response.getheaders()), response.read().decode())

    def post(self, route: str, body: object, status: int = 200) -> Any:
        reply = self.request(f"/api/{route}", json.dumps(body).encode())
        assert reply.status == status, reply
        return reply.json()

    def send(self, route: str, command: str, *arguments: str | Database, status: int = 200, **options: object) -> Any:
        def named(value: object) -> object:
            return value.url if isinstance(value, Database) else value

        return self.post(route, {"command": command, "arguments": list(map(named, arguments)),
                                 "options": {name.replace("_", "-"): named(value) for name, value in options.items()}},
                         status)

    def metrics(self, name: str, *labels: str) -> list[float]:
        """The values of the samples that have all these labels, each written as name="value"."""
        return [float(line.rpartition(" ")[2]) for line in self.request("/metrics").text.splitlines()
                if line.startswith(name + "{") and all(label in line for label in labels)]


def start_console(program: Program, *arguments: Argument) -> Service:
    process = program.start("web", *arguments, "--listen", "0")
    found = process.until(lambda: re.match(r"http://127\.0\.0\.1:(\d+)/#token=(\w+)\n", process.stdout), "its address")
    assert found
    return Service(process, int(found[1]), found[2])


def find_monitor(process: Process) -> Service:
    """Of a command that was started with `--metrics 0`."""
    found = process.until(lambda: re.search(r"http://127\.0\.0\.1:(\d+)/metrics", process.stderr), "its address")
    assert found
    return Service(process, int(found[1]))
