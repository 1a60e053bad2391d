"""The cases that the baselines learn one task from, in bounded memory."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from model.spec.arrays import Doubles, Singles
from worker.tools.evaluation.problems import Lists

MAX_BYTES = 180_000_000
"""Of one task's features. Past this, its cases are thinned at random."""


class Example(NamedTuple):
    lot: float
    customer: int
    outcome: int
    seen: float
    place: int
    stratum: tuple[float, ...]
    size: int  # its rows in each table: one for the moment, or one for each offer


class Examples:
    """Each table is one buffer, so that it is learned from without a copy, and freed whole."""

    def __init__(self) -> None:
        self.rows: list[Example] = []
        self.share = 1.0  # of the cases, which are those whose lot is below it
        self._buffers: defaultdict[str, bytearray] = defaultdict(bytearray)

    def add(self, example: Example, tables: dict[str, Doubles]) -> None:
        self.rows.append(example)
        for name, table in tables.items():
            self._buffers[name] += table.astype(np.float32).tobytes()
        while sum(map(len, self._buffers.values())) > MAX_BYTES:
            self._thin()

    def tables(self) -> dict[str, Singles]:
        """Each is [row, feature]. Nothing can be added while they are in use."""
        count = sum(row.size for row in self.rows)
        return {
            name: np.frombuffer(each, np.float32).reshape(count, -1) for name, each in self._buffers.items()
        }

    def _thin(self) -> None:
        self.share *= 0.9
        kept = np.repeat([row.lot < self.share for row in self.rows], [row.size for row in self.rows])
        for name, table in self.tables().items():
            self._buffers[name] = bytearray(table[kept])
        self.rows = [row for row in self.rows if row.lot < self.share]


def lists_of(rows: list[Example]) -> Lists:
    return Lists(*np.array([(row.customer, row.outcome, row.size) for row in rows]).T)
