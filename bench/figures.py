"""What a benchmark reports, and the table that sums up several runs of it."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

MEGABYTE = 1024 * 1024


@dataclass(frozen=True)
class Figure:
    measure: str
    contender: str
    value: float
    is_peer: bool = False  # The other contenders are also shown as multiples of this one.
    is_peak: bool = False  # The runs are summed up by their maximum instead of their median.


def format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def summarise(figures: Iterable[Figure]) -> str:
    """A Markdown table with a row per measure and a column per contender."""
    samples: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    peers: dict[str, str] = {}
    peaks: set[str] = set()
    for figure in figures:
        samples[figure.measure, figure.contender].append(figure.value)
        if figure.is_peer:
            peers[figure.measure] = figure.contender
        if figure.is_peak:
            peaks.add(figure.measure)
    if not samples:
        return "No contender that was chosen takes part in this benchmark."
    values = {key: max(found) if key[0] in peaks else statistics.median(found) for key, found in samples.items()}

    def cell(measure: str, contender: str) -> str:
        if (measure, contender) not in values:
            return ""
        value, peer = values[measure, contender], peers.get(measure, contender)
        has_ratio = peer != contender and values[measure, peer] > 0
        return format_number(value) + (f" ({value / values[measure, peer]:.2f}×)" if has_ratio else "")

    measures, contenders = (list(dict.fromkeys(names)) for names in zip(*values))
    rows = [["", *contenders], *([measure, *(cell(measure, name) for name in contenders)] for measure in measures)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(text.ljust(width) for text, width in zip(row, widths)) + " |" for row in rows)
