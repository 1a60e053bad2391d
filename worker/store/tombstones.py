"""What was removed on purpose, and must not come back in a replay. Only salted digests are kept."""

from collections.abc import Collection, Sequence
from hashlib import sha256

from sqlalchemy import Connection

from worker.store import wire

Span = tuple[int, int]
"""Event times from the first up to, but not including, the second."""
ALWAYS: Span = (-(2**63), 2**63 - 1)


def of_id(salt: bytes, any_id: str) -> bytes:
    return sha256(salt + b"id " + any_id.encode()).digest()


def of_record(salt: bytes, raw: bytes) -> bytes:
    return sha256(salt + b"record " + raw).digest()


def insert(connection: Connection, stones: Sequence[tuple[bytes, Span]]) -> None:
    wire.rows(
        connection,
        """INSERT INTO sojourn_store.tombstones AS t (digest, since, until)
           SELECT digest, since, max(until)
           FROM unnest(%b::bytea[], %b::bigint[], %b::bigint[]) AS new (digest, since, until) GROUP BY 1, 2
           ON CONFLICT (digest, since) DO UPDATE SET until = greatest(t.until, excluded.until)""",
        wire.blobs([digest for digest, _ in stones]),
        wire.bigints([span[0] for _, span in stones]),
        wire.bigints([span[1] for _, span in stones]),
    )


def find(connection: Connection, digests: Collection[bytes]) -> dict[bytes, list[Span]]:
    statement = "SELECT digest, since, until FROM sojourn_store.tombstones WHERE digest = ANY(%b::bytea[])"
    found: dict[bytes, list[Span]] = {}
    for digest, since, until in wire.rows(connection, statement, wire.blobs(list(digests))):
        found.setdefault(digest, []).append((since, until))
    return found
