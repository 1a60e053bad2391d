"""Offers' ids as 64-bit digests, so that kernels can tell which offers a customer has met before."""

from enum import IntEnum

import numpy as np

from model.arrays import Flags, Integers
from model.jit import inlined, kernel

_BASIS, _PRIME = np.uint64(0xCBF29CE484222325).astype(np.int64), 0x100000001B3  # FNV-1a
_QUOTE, _BACKSLASH = b'"\\'


class Click(IntEnum):
    """The columns of a journey's recent clicks, which have the latest last."""

    NAME = 0
    SECOND_LEG = 1
    ROW = 2  # in the considered set
    PAGE_TYPE = 3


@kernel
def digest(ids: bytes, out: Integers) -> None:
    """Fill `out` with the names of the strings in a JSON array that has no spaces between them."""
    at, end = np.uint64(2), np.uint64(len(ids) - 2)
    for offer in range(len(out)):
        name = _BASIS
        while at < end and ids[at] != _QUOTE:
            if ids[at] == _BACKSLASH:
                name, at = (name ^ _BACKSLASH) * _PRIME, at + np.uint64(1)
            name, at = (name ^ ids[at]) * _PRIME, at + np.uint64(1)
        out[offer], at = name, at + np.uint64(3)


@inlined
def find(listed: Integers, count: int, name: int) -> int:
    """Where a name is among the first `count`, or -1. It never stops early, so that it is vectorised."""
    found = -1
    for at in range(count):
        found = max(found, at if listed[np.uint64(at)] == name else -1)
    return found


@kernel
def clicked_before(listed: Integers, second_leg: bool, clicks: Integers) -> Flags:
    flags = np.zeros(listed.size, np.bool_)
    for click in range(len(clicks)):
        offer = find(listed, listed.size, clicks[click, Click.NAME.value])
        if offer >= 0 and clicks[click, Click.SECOND_LEG.value] == second_leg:
            flags[offer] = True
    return flags


@kernel
def append(log: Integers, entry: tuple[int, ...], most: int, unique: bool) -> Integers:
    """A log with one more row, less the oldest past `most`. If `unique`, a name keeps its first row."""
    for row in range(len(log) * unique):
        if log[row, 0] == entry[0]:
            return log
    kept = min(len(log), most - 1)
    longer = np.empty((kept + 1, len(entry)), np.int64)
    for column in range(len(entry)):
        for row in range(kept):
            longer[row, column] = log[len(log) - kept + row, column]
        longer[kept, column] = entry[column]
    return longer
