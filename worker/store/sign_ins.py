"""Whose an event is. The rule itself is the SQL function `owner`, which `sojourn.customer` shares."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from worker.events.event import Kind
from worker.store import wire

Moment = tuple[str, int]
"""The id that an event is sent under, and its time."""


def owners(connection: Connection, moments: Sequence[Moment]) -> dict[Moment, str]:
    if not moments:
        return {}
    found = wire.rows(
        connection,
        "SELECT sojourn_store.owner(id, at) FROM unnest(%b::text[], %b::bigint[]) AS moments (id, at)",
        wire.texts([sender for sender, _ in moments]),
        wire.bigints([time for _, time in moments]),
    )
    return {moment: row[0] for moment, row in zip(moments, found, strict=True)}


def customer(connection: Connection, any_id: str) -> str:
    return wire.rows(connection, "SELECT sojourn.customer(%s)", any_id)[0][0]


def signed_in_from(connection: Connection, previous_ids: Collection[str]) -> set[str]:
    """Everyone who has signed in from one of these ids."""
    if not previous_ids:
        return set()
    statement = f"""SELECT DISTINCT sender_id FROM sojourn_store.events
                    WHERE kind = {Kind.IDENTIFY:d} AND previous_id = ANY(%b::text[])"""
    return {row[0] for row in wire.rows(connection, statement, wire.texts(previous_ids))}
