"""Reads a file of figures, and works out what they mean."""

import json
import math
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from comparison.pool import Figure
from comparison.sections import PEER

LEVEL = 1.25  # a batch this much slower than the fastest is on a card's slower level
# The row whose best rate stands for the ceiling, unless one is given.
CEILING_ROWS = {"f16": "matmul_f16_4096", "f32": "matmul_f32_4096", "memory": "copy"}


def levels(figure: Figure) -> list[float]:
    """The median milliseconds of the faster level, and of the slower if it lasted."""
    times = figure["batches_ms"]
    fast = [ms for ms in times if ms <= LEVEL * min(times)]
    slow = [ms for ms in times if ms > LEVEL * min(times)]
    return [statistics.median(fast)] + ([statistics.median(slow)] if len(slow) >= len(fast) else [])


@dataclass
class Section:
    columns: dict[str, dict[str, Figure]] = field(default_factory=dict)  # then by row

    def rows(self) -> list[str]:
        return sorted({row for rows in self.columns.values() for row in rows})

    def figure(self, column: str, row: str) -> Figure:
        return self.columns.get(column, {}).get(row, {})

    def ms(self, column: str, row: str) -> float | None:
        figure = self.figure(column, row)
        return levels(figure)[0] if "batches_ms" in figure else None

    def fault(self, column: str, row: str) -> str | None:
        """The C++ rows have no result here: they have data and checks of their own."""
        figure, peers = self.figure(column, row), self.figure(PEER, row)
        right = peers.get("reference", peers.get("result"))
        if "result" in figure and right:
            error = math.dist(figure["result"], right)
            if not error <= figure["tolerance"] * math.hypot(*right):
                return f"it differs from the reference by {error / (math.hypot(*right) or 1):.2g} of it"
        return figure.get("error")

    def speed_up(self, column: str, row: str) -> float | None:
        own, peers = self.ms(column, row), self.ms(PEER, row)
        counts = column == PEER or not self.fault(column, row)
        return peers / own if own and peers and counts else None

    def speed_ups(self, column: str) -> dict[str, float]:
        return {row: ratio for row in self.rows() if (ratio := self.speed_up(column, row))}

    def rate(self, column: str, row: str) -> tuple[float, str] | None:
        """The C++ rows tell how much work a row is."""
        ms = self.ms(column, row)
        for figure in (self.figure(other, row) for other in self.columns):
            for key, unit in (("tflops", "TFLOP/s"), ("gigabytes_per_second", "GB/s")):
                if ms and key in figure:
                    return figure[key] * figure["ms"] / ms, unit
        return None

    def ceiling(self, row: str, given: dict[str, float]) -> float | None:
        kind = next((kind for kind in CEILING_ROWS if f"_{kind}_" in row), "memory")
        rates = [self.rate(column, CEILING_ROWS[kind]) for column in self.columns]
        return given.get(kind) or max((rate[0] for rate in rates if rate), default=None)


def read(path: Path) -> dict[str, Section]:
    """A later figure replaces an earlier one."""
    sections: dict[str, Section] = {}
    for figure in map(json.loads, path.read_text().splitlines()):
        section = sections.setdefault(figure["section"], Section({PEER: {}}))
        section.columns.setdefault(figure["column"], {})[figure["row"]] = figure
    return sections
