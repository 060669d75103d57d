"""Waiting on a condition. The deadline only ends a hung test; it is never what a test asserts."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

PATIENCE_SECONDS = 60.0
Found = TypeVar("Found")


def wait_until(condition: Callable[[], Found], what: str, seconds: float = PATIENCE_SECONDS) -> Found:
    """Returns the condition's first true result."""
    deadline = time.monotonic() + seconds
    pause = 0.005
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return found
