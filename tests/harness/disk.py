"""A small file system that can run out of room. Mounting one takes root, or a user namespace as in `./dev soak`."""

from __future__ import annotations

import ctypes
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from .waiting import wait_until

LIBC = ctypes.CDLL(None, use_errno=True)
REMOUNT, DETACH = 32, 2
ROOMY = 4 << 30


class Disk:
    """Covers an empty folder for one `with` block."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __enter__(self) -> Disk:
        self.folder.mkdir(exist_ok=True)
        owner = self.folder.stat()
        if not self._mount(0, f"size={ROOMY},mode=700,uid={owner.st_uid},gid={owner.st_gid}"):
            raise OSError(ctypes.get_errno(), f"cannot mount a tmpfs on {self.folder}")
        return self

    def __exit__(self, *_: object) -> None:
        LIBC.umount2(bytes(self.folder), DETACH)

    def _mount(self, flags: int, options: str) -> bool:
        return bool(LIBC.mount(b"tmpfs", bytes(self.folder), b"tmpfs", ctypes.c_ulong(flags), options.encode()) == 0)

    def _shrink(self) -> bool:
        usage = os.statvfs(self.folder)
        return self._mount(REMOUNT, f"size={(usage.f_blocks - usage.f_bfree) * usage.f_frsize}")

    @contextmanager
    def full(self) -> Iterator[None]:
        (self.folder / "ballast").write_text("a size of 0 would mean no limit")
        wait_until(self._shrink, "the disk to stop growing")
        try:
            yield
        finally:
            assert self._mount(REMOUNT, f"size={ROOMY}")


@cache
def can_mount() -> bool:
    try:
        with tempfile.TemporaryDirectory() as folder, Disk(Path(folder)):
            return True
    except OSError:
        return False
