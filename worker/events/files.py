"""Files of events, read as a stream of records."""

import gzip
import os
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from worker.errors import SojournError
from worker.events.limits import MAX_RECORD_BYTES

if TYPE_CHECKING:
    from worker.domain.domain import Domain


def records(
    path: str | Path,
    domain: "Domain",
    progress: Callable[[float], None] | None = None,
    columns: Mapping[str, str] | None = None,
) -> Iterator[tuple[int, bytes]]:
    """Each record with its line number. `progress` is told the fraction done."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            stream = cast(IO[bytes], gzip.open(file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
            for number, line in _lines(stream):
                if progress and size and number % 256 == 0:
                    progress(file.tell() / size)
                yield number, line
    except (OSError, EOFError, zlib.error) as error:
        raise SojournError(
            f"Cannot read {path}: {error}. Check that the file is there, and whole."
        ) from error


def _lines(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    number = 0
    while line := stream.readline(MAX_RECORD_BYTES + 8):
        number += 1
        if len(line) < MAX_RECORD_BYTES + 8:
            line = line.removeprefix(BOM_UTF8).strip()
        else:
            rest = line
            while rest and not rest.endswith(b"\n"):
                rest = stream.readline(MAX_RECORD_BYTES)
        if line:
            yield number, line
