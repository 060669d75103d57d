"""Time, processor time and memory, read from Linux's /proc."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tests.harness.program import Process

POLL_SECONDS = 0.005
PATIENCE_SECONDS = 1800


def seconds_taken(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def poll_until(condition: Callable[[], object], what: str) -> None:
    """Polls at a short, even pace, since the moment at which this returns is being measured."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(POLL_SECONDS)


def processor_seconds(pid: int) -> float:
    """The time used so far by a process and its children, living or dead."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            if pid in (int(path.parent.name), int(fields[1])):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def status_bytes(pid: int, name: str) -> int:
    with suppress(OSError):
        if found := re.search(rf"{name}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0


def resident_bytes(pid: int) -> int:
    return status_bytes(pid, "VmRSS")


def open_descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def peak_resident_bytes(pid: int) -> int:
    """The high-water mark so far, or 0 once the process has ended.

    The figure that wait4() gives is no use: it starts at the size of the interpreter that the process was forked from.
    """
    return status_bytes(pid, "VmHWM")


def watch_to_the_end(process: Process) -> int:
    """Waits for the process to succeed, and returns its peak resident bytes."""
    peak = 0

    def has_ended() -> bool:
        nonlocal peak
        peak = max(peak, peak_resident_bytes(process.pid))
        return process.status is not None

    poll_until(has_ended, "the program to end")
    process.wait()
    return peak
