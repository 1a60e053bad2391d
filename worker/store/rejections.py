"""Records that could not be used, kept whole so that they can be tried again."""

from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection

from worker.events.failures import Rejected
from worker.events.record import Record
from worker.store import wire

_BYTES_AT_ONCE = 16 * 2**20


class Rejection(NamedTuple):
    record: Record
    cause: Rejected


def _storable(text: str) -> str:
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _digest(record: Record) -> bytes:
    position = ascii((record.source, record.partition, record.offset))
    return sha256(position.encode() + (record.value or b"")).digest()


def insert(connection: Connection, rejections: Sequence[Rejection]) -> None:
    """The same bytes from the same position are stored once."""
    by_digest = {_digest(rejection.record): rejection for rejection in rejections}
    digests = sorted(by_digest)  # so that two writers cannot deadlock
    records, causes = zip(*map(by_digest.__getitem__, digests), strict=True)
    wire.rows(
        connection,
        """INSERT INTO sojourn_store.rejections
               (digest, reason, detail, customer_id, source, partition, "offset", headers, raw)
           SELECT * FROM unnest(%b::bytea[], %b::text[], %b::text[], %b::text[], %b::text[], %b::integer[],
                                %b::bigint[], %b::bytea[], %b::bytea[])
           ON CONFLICT DO NOTHING""",
        wire.blobs(digests),
        wire.texts([cause.reason for cause in causes]),
        wire.texts([_storable(cause.detail) for cause in causes]),
        wire.texts([cause.customer_id for cause in causes]),
        wire.texts([_storable(record.source) for record in records]),
        wire.integers([record.partition for record in records]),
        wire.bigints([record.offset for record in records]),
        wire.blobs([msgspec.msgpack.encode(record.headers) for record in records]),
        wire.blobs([record.value for record in records]),
    )


def page(connection: Connection, after: bytes, reason: str | None = None) -> dict[bytes, Record]:
    """The next few records, by digest."""
    statement = """
        SELECT digest, raw, source, partition, "offset", headers FROM (
            SELECT *, sum(octet_length(raw)) OVER (ORDER BY digest) - octet_length(raw) AS bytes_before
            FROM sojourn_store.rejections WHERE digest > %s AND reason = coalesce(%s, reason)
            ORDER BY digest LIMIT 1000
        ) next WHERE bytes_before < %s ORDER BY digest"""
    return {
        digest: Record(raw, source, partition, offset, msgspec.msgpack.decode(headers))
        for digest, raw, source, partition, offset, headers in wire.rows(
            connection, statement, after, reason, _BYTES_AT_ONCE
        )
    }


def delete(connection: Connection, digests: Collection[bytes]) -> None:
    statement = "DELETE FROM sojourn_store.rejections WHERE digest = ANY(%b::bytea[])"
    wire.rows(connection, statement, wire.blobs(list(digests)))


def example(connection: Connection, reason: str) -> str:
    """The detail of a recent rejection for this reason."""
    statement = """SELECT detail FROM sojourn_store.rejections WHERE reason = %s
                   ORDER BY rejected_at DESC, "offset" LIMIT 1"""
    return "".join(row[0] for row in wire.rows(connection, statement, reason))
