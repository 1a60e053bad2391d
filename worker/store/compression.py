"""zstd for events and states, in the client: it is smaller and quicker than what Postgres would do."""

import threading

import zstandard


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.event = zstandard.ZstdCompressor(level=1)
        # Floats gain nothing from the entropy coder, and little from short matches.
        quick = zstandard.ZstdCompressionParameters(compression_level=-1, hash_log=12, min_match=7)
        self.state = zstandard.ZstdCompressor(compression_params=quick)
        self.reader = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def compress_event(body: bytes) -> bytes:
    return _contexts.event.compress(body)


def compress_state(packed: bytes) -> bytes:
    return _contexts.state.compress(packed)


def expand(compressed: bytes) -> bytes:
    return _contexts.reader.decompress(compressed)
