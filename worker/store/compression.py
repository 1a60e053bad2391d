"""Compression in the client, which is smaller and quicker than what Postgres would do.

Events get zstd. States get LZ4: they are mostly floats, on which it is nearly as small and a third quicker.
"""

import threading

import lz4.block
import zstandard


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.writer = zstandard.ZstdCompressor(level=1)
        self.reader = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def compress_event(body: bytes) -> bytes:
    return _contexts.writer.compress(body)


def expand_event(compressed: bytes) -> bytes:
    return _contexts.reader.decompress(compressed)


def compress_state(packed: bytes) -> bytes:
    return lz4.block.compress(packed)


def expand_state(compressed: bytes) -> bytes:
    return lz4.block.decompress(compressed)
