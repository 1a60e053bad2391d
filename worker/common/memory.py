"""How much more memory this process and its children may take, and giving some back."""

import ctypes
import math
from collections.abc import Iterator
from pathlib import Path

from worker.common import cgroups


def available(root: Path = Path("/")) -> float:
    """In bytes: what the machine has free or a container's limit leaves, whichever is less."""
    return min(_rooms(root), default=math.inf)


def release() -> None:
    """glibc keeps freed small blocks for itself, and large arrays that come later cannot use them."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _rooms(root: Path) -> Iterator[int]:
    """Cached files count as free, since the kernel drops them first."""
    if (machine := root / "proc/meminfo").exists():
        yield from (1024 * each for each in _after("MemAvailable:", machine.read_text().split()))
    files = ["memory.limit_in_bytes", "memory.stat"], ["memory.max", "memory.stat"]
    for limit, *usage in cgroups.read(root, "memory", *files):
        if limit != "max":
            yield int(limit) - sum(_after("total_rss", usage) + _after("anon", usage))


def _after(name: str, words: list[str]) -> list[int]:
    return [int(words[words.index(name) + 1])] if name in words else []
