"""zstd for events and states, in the client: it is smaller and quicker than what Postgres would do."""

import threading

import zstandard


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.event = zstandard.ZstdCompressor(level=1)
        self.state = zstandard.ZstdCompressor(level=-1)  # floats gain nothing from the entropy coder
        self.reader = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def compress_event(body: bytes) -> bytes:
    return _contexts.event.compress(body)


def compress_state(packed: bytes) -> bytes:
    return _contexts.state.compress(packed)


def expand(compressed: bytes) -> bytes:
    return _contexts.reader.decompress(compressed)
