"""Runs the program in a home folder of its own, and keeps what it prints."""

from __future__ import annotations

import json
import os
import re
import select
import shlex
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .database import Database
from .waiting import PATIENCE_SECONDS, Found, wait_until

ROOT = Path(__file__).resolve().parents[2]
SANITIZER_STATUS = 86
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")
# Recording each allocation's stack takes a tenth of a short run. Two frames are the fewest with which leaks are still
# found; to see where the memory in a report came from, run the test again with ASAN_OPTIONS=malloc_context_size=20.
ASAN_OPTIONS = "detect_stack_use_after_return=1:malloc_context_size=2"
Argument = str | Path | Database


def binary_path(preset: str) -> Path:
    return Path(os.environ.get("SPILLWAY") or ROOT / "build" / preset / "spillway").resolve()


class Process:
    """One run of the program. Its output goes to files, so it never blocks on a pipe that nobody reads."""

    def __init__(self, command: list[str], environment: dict[str, str], output: Path, terminal: int | None) -> None:
        self.command = command
        self._stdout, self._stderr = output.with_suffix(".stdout"), output.with_suffix(".stderr")
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._child = subprocess.Popen(command, env=environment, cwd=environment["HOME"], stdin=subprocess.DEVNULL,
                                           stdout=stdout, stderr=stderr if terminal is None else terminal)
        self.pid = self._child.pid

    def __str__(self) -> str:
        state = "running" if self.status is None else f"status {self.status}"
        return f"$ spillway {shlex.join(self.command[1:])}  [{state}]\n{self.stdout[-2000:]}{self.stderr[-8000:]}"

    @property
    def status(self) -> int | None:
        return self._child.poll()

    @property
    def stdout(self) -> str:
        return self._stdout.read_bytes().decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self._stderr.read_bytes().decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.stdout)

    def has_sanitizer_report(self) -> bool:
        return self.status == SANITIZER_STATUS or bool(SANITIZER_REPORT.search(self.stderr))

    def wait(self, *statuses: int) -> Process:
        """Waits for the end, which must come with one of the statuses; 0 if none is given."""
        if self.status is None:
            # With a timeout, Popen.wait polls, and would notice the end up to 50 ms late.
            with open(os.pidfd_open(self.pid), "rb", buffering=0) as end:
                poller = select.poll()
                poller.register(end, select.POLLIN)
                assert poller.poll(PATIENCE_SECONDS * 1000), f"the program did not end:\n{self}"
            self._child.wait()
        statuses = statuses or (0,)
        assert self.status in statuses, f"expected a status in {statuses}:\n{self}"
        return self

    def stop(self, how: signal.Signals = signal.SIGTERM) -> Process:
        assert self.status is None, f"the program ended before it was stopped:\n{self}"
        self._child.send_signal(how)
        return self.wait(-signal.SIGKILL if how == signal.SIGKILL else 0)

    def kill(self) -> Process:
        return self.stop(signal.SIGKILL)

    def discard(self) -> None:
        self._child.kill()
        self._child.wait()

    def until(self, condition: Callable[[], Found], what: str, seconds: float = PATIENCE_SECONDS) -> Found:
        """Waits for something that this process should bring about, and fails at once if it ends instead."""
        def holds() -> Found:
            assert self.status is None, f"the program ended before {what}:\n{self}"
            return condition()

        return wait_until(holds, what, seconds)

    def assert_explains(self, *words: str) -> None:
        """The run printed one error, with a remedy, and mentioned each of the words."""
        assert re.search(r"^spillway: .+\n(.*\n)*?  hint: \S", self.stderr, re.MULTILINE), f"no remedy:\n{self}"
        assert self.stderr.count("\n  hint: ") == 1, f"more than one error:\n{self}"
        for word in words:
            assert word.lower() in self.stderr.lower(), f"{word!r} is not mentioned:\n{self}"


class Program:
    """Ends its processes when its `with` block does, and fails if a sanitizer spoke in any of them."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        self.home, self.spill_folder = folder / "home", folder / "spill"
        self.home.mkdir()
        self.spill_folder.mkdir()
        self.processes: list[Process] = []
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "TMPDIR": str(self.spill_folder),
            "LANG": "C.UTF-8",
            "MYSQL_UNIX_PORT": str(self.home / "socket"),
            "PGHOST": str(self.home),  # A URL without a host must not reach a real server on this machine.
            "ASAN_OPTIONS": f"exitcode={SANITIZER_STATUS}:{ASAN_OPTIONS}:{os.environ.get('ASAN_OPTIONS', '')}",
            "UBSAN_OPTIONS": f"exitcode={SANITIZER_STATUS}:print_stacktrace=1",
            "TSAN_OPTIONS": f"exitcode={SANITIZER_STATUS}:halt_on_error=1",
        }

    def __enter__(self) -> Program:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.discard()
        reports = [str(process) for process in self.processes if process.has_sanitizer_report()]
        assert not reports, "a sanitizer found a fault:\n" + "\n".join(reports)

    def start(self, *arguments: Argument, environment: dict[str, str] | None = None,
              terminal: int | None = None) -> Process:
        """Starts the program. A database stands for its URL; `terminal` is a descriptor for standard error."""
        words = [argument.url if isinstance(argument, Database) else str(argument) for argument in arguments]
        process = Process([str(self.binary), *words], self.environment | (environment or {}),
                          self.folder / f"run-{len(self.processes)}", terminal)
        self.processes.append(process)
        return process

    def run(self, *arguments: Argument, status: int = 0, environment: dict[str, str] | None = None) -> Process:
        return self.start(*arguments, environment=environment).wait(status)

    def transcript(self) -> str:
        return "\n".join(map(str, self.processes))
