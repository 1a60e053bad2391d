"""Who owns each partition, and how far it has been applied.

Kafka cannot stop a worker that has lost a partition from writing to Postgres. So a worker claims a partition
by raising its epoch, and each of its transactions starts by moving the offset on from where it left it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from worker.store.database import driver
from worker.store.tables import offsets

_ADVANCE = f"""
    UPDATE {offsets.fullname} AS stored SET next_offset = mine.target, updated_at = now()
    FROM unnest(%b::int[], %b::bigint[], %b::bigint[], %b::bigint[])
      AS mine(partition, epoch, expected, target)
    WHERE stored.topic = %s AND stored.partition = mine.partition
      AND stored.epoch = mine.epoch AND stored.next_offset = mine.expected
"""
# A frozen worker keeps its locks, and Postgres has no timeout for one that froze in the middle of a message.
_EVICT = f"""
    SELECT pg_terminate_backend(holder.pid)
    FROM {offsets.fullname} AS stored JOIN pg_stat_activity AS holder ON holder.backend_xid = stored.xmax
    WHERE stored.topic = %s AND stored.partition = ANY(%s)
      AND holder.usename = current_user AND holder.xact_start < now() - interval '1 second'
"""


class Claim(NamedTuple):
    epoch: int
    next_offset: int
    topic_id: str


class Fenced(Exception):
    """Another worker, a reset or a restored backup has changed a partition's row since it was claimed."""


def stored(connection: Connection, topic: str) -> dict[int, Claim]:
    query = select(offsets).where(offsets.c.topic == topic).order_by(offsets.c.partition)
    rows = connection.execute(query)
    return {row.partition: Claim(row.epoch, row.next_offset, row.topic_id) for row in rows}


def positions(connection: Connection, topic: str) -> dict[int, int]:
    """By partition, the next offset to read."""
    return {partition: claim.next_offset for partition, claim in stored(connection, topic).items()}


def claim(connection: Connection, topic: str, topic_id: str, starts: Mapping[int, int]) -> dict[int, Claim]:
    """Take these partitions over, ending a stale owner's transaction. A new one begins at its start."""
    with driver(connection) as cursor:
        cursor.execute(_EVICT, (topic, list(starts)))
    rows = [
        {"topic": topic, "partition": partition, "topic_id": topic_id, "next_offset": start, "epoch": 1}
        for partition, start in sorted(starts.items())
    ]
    upsert = insert(offsets).values(rows)
    upsert = upsert.on_conflict_do_update(offsets.primary_key, set_={"epoch": offsets.c.epoch + 1})
    claimed = connection.execute(upsert.returning(offsets))
    return {row.partition: Claim(row.epoch, row.next_offset, row.topic_id) for row in claimed}


def advance(
    connection: Connection, topic: str, claims: Mapping[int, Claim], targets: Mapping[int, int]
) -> None:
    """Move each partition in `targets` on, and keep it locked until the transaction ends. Raises Fenced."""
    mine = [claims[partition] for partition in targets]
    columns = [*targets], [c.epoch for c in mine], [c.next_offset for c in mine], [*targets.values()]
    with driver(connection) as cursor:
        if cursor.execute(_ADVANCE, (*columns, topic)).rowcount != len(targets):
            raise Fenced


def move(connection: Connection, topic: str, topic_id: str, targets: Mapping[int, int | None]) -> None:
    """Set offsets by hand, which fences their owners. None forgets a partition that no longer exists."""
    for partition, target in targets.items():
        row = offsets.c.topic == topic, offsets.c.partition == partition
        if target is None:
            connection.execute(offsets.delete().where(*row))
        else:
            change = {"topic_id": topic_id, "next_offset": target, "epoch": offsets.c.epoch + 1}
            connection.execute(offsets.update().where(*row).values(change))
