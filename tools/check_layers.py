"""Checks the layout of the C sources: the order of folders, their size, and who writes the checkpoint's tables."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# A file belongs to the longest of these that its path starts with, and may include that one and those before it.
LAYERS = ["base", "model", "db", "drivers", "catalog", "capture", "mapping", "checkpoint", "compare", "define",
          "apply/core", "apply/sink", "apply/route", "apply/poll", "apply/report", "apply/schedule", "apply/fanout",
          "apply/sync", "apply/stream", "apply/sink/sql", "apply/bidirectional", "apply",
          "verify", "admin", "web", "cli", "main.c"]
MOST_MODULES = 15
INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^"]+)"|<([^>]+)>)')
CHECKPOINT_TABLES = ("spillway_position", "spillway_member")
TABLE_MACRO = re.compile(r'#define (\w+) ("(?:spillway|ibmsnap)_\w+")')
COMMENT_OR_STRING = re.compile(r"""/\*.*?\*/|'(?:\\.|[^\\'])'|"(?:\\.|[^\\"\n])*\"""", re.DOTALL)
WRITE = r"(?:UPDATE|INTO|DELETE FROM|TRUNCATE(?: TABLE)?)\s+"
TABLE_ARGUMENT = re.compile(r'"((?:spillway|ibmsnap)_\w+)"')


def rank(path: Path) -> int | None:
    layers = [layer for layer in LAYERS if path.is_relative_to(layer)]
    return LAYERS.index(max(layers, key=len)) if layers else None


def include_problem(file: Path, included: Path) -> str | None:
    """Says why `file` may not include `included`. Both are relative to the source root."""
    own, other = rank(file), rank(included)
    if own is None or other is None:
        return f"{included} is not named by its path from the source root"
    if LAYERS[other] == "drivers" and LAYERS[own] != "main.c" and file.parts[:2] != included.parts[:2]:
        return f"only main.c and the driver's own folder may include {included}"
    return f"{LAYERS[own]} may not include {included}" if other > own else None


def written_tables(text: str, macros: dict[str, str]) -> Iterator[str]:
    """Yields the control tables that SQL in `text` writes, whether it names them in place or through %C."""
    text = COMMENT_OR_STRING.sub(lambda match: " " if match[0][0] != '"' else match[0], text)
    text = re.sub(r"\b[A-Z_]+\b", lambda match: macros.get(match[0], match[0]), text)
    text = re.sub(r'(?<!\\)"\s+"', "", text)
    yield from re.findall(WRITE + r"(?:\S+\.)?(spillway_\w+)", text)
    yield from re.findall(r'plan_insert\([^;"]*"(\w+)"', text)
    for literal in COMMENT_OR_STRING.finditer(text):
        directives = re.findall(f"({WRITE})?%C", literal[0])
        arguments = TABLE_ARGUMENT.findall(text, literal.end(), text.find(";", literal.end())) if directives else []
        yield from (table for writes, table in zip(directives, arguments) if writes)


def file_violations(root: Path, path: Path) -> Iterator[str]:
    file, text = path.relative_to(root), path.read_text()
    if rank(file) is None:
        yield f"{path}: {file.parts[0]} has no place in the folder order"
        return
    for number, line in enumerate(text.splitlines(), start=1):
        if match := INCLUDE.match(line):
            included = Path(os.path.normpath(match[1] or match[2]))
            is_system_header = match[2] and rank(included) is None
            if not is_system_header and (problem := include_problem(file, included)):
                yield f"{path}:{number}: {problem}"


def checkpoint_violations(root: Path) -> Iterator[str]:
    texts = {path: path.read_text() for pattern in ("*.[ch]", "*.sql") for path in sorted(root.rglob(pattern))}
    macros = {name: table for text in texts.values() for name, table in TABLE_MACRO.findall(text)}
    for path, text in texts.items():
        if not path.is_relative_to(root / "checkpoint"):
            for table in sorted(set(written_tables(text, macros)).intersection(CHECKPOINT_TABLES)):
                yield f"{path}: only checkpoint/ may write {table}"


def violations(root: Path) -> Iterator[str]:
    modules: dict[Path, set[str]] = defaultdict(set)
    for path in sorted(root.rglob("*.[ch]")):
        modules[path.parent].add(path.stem)
        yield from file_violations(root, path)
    yield from checkpoint_violations(root)
    for folder, names in modules.items():
        if len(names) > MOST_MODULES:
            yield f"{folder}: {len(names)} modules are more than {MOST_MODULES}; split the folder by job"


def main() -> int:
    found = list(violations(Path(sys.argv[1])))
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
