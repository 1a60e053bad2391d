"""What holds for the whole database, and the gate that keeps it still during a batch.

Every batch holds the gate shared. Whatever changes the settings (another model or domain, an erasure, a
retention period) holds it alone, so no batch that began under the old settings commits after the change.
"""

import difflib
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, delete, func, select, text, update

from worker.common.errors import SojournError
from worker.store import schema
from worker.store.database import NO_JIT, Conflict, driver
from worker.store.tables import customers, models, settings, standby_domains

if TYPE_CHECKING:
    from worker.domain.domain import Domain

_GATE = 0x536F6A6F75726E02  # an advisory lock
FROZEN_SECONDS = 20.0
"""A client that falls silent for this long inside a transaction loses its connection, and so its locks."""


class Settings(NamedTuple):
    domain_fingerprint: str | None
    model: tuple[int, datetime] | None  # the active one; after a restore, its version alone could mislead
    pruned_before: int | None
    salt: bytes
    has_tombstones: bool


def _limits(wait: float) -> str:
    """A wait for a lock that lasts longer than `wait` seconds ends in `Conflict`."""
    return (
        f"SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_SECONDS}s'; "
        f"SET LOCAL lock_timeout = '{wait}s'; {NO_JIT}"
    )


def enter(connection: Connection) -> Settings:
    """Begin a batch. Blocks while the settings are being changed.

    Its statements look rows up by key. The planner is told so, because its statistics lag far behind
    tables that start empty and grow by thousands of rows a second.
    """
    with driver(connection) as cursor:
        cursor.execute(f"""
            {_limits(FROZEN_SECONDS / 4)}; SET LOCAL enable_seqscan = off;
            SELECT pg_advisory_xact_lock_shared({_GATE});
            SELECT settings.domain_fingerprint, model_version, activated_at, pruned_before, salt,
                   EXISTS (SELECT FROM sojourn_store.tombstones)
            FROM sojourn_store.settings LEFT JOIN sojourn_store.models ON active WHERE only_row
        """)
        while cursor.nextset():
            pass
        fingerprint, version, activated_at, *rest = cursor.fetchall()[0]
    return Settings(fingerprint, None if version is None else (version, activated_at), *rest)


def exclude_batches(connection: Connection) -> None:
    """Wait for the batches under way, and hold new ones back until this transaction ends."""
    while True:
        try:
            with connection.begin_nested():
                connection.execute(text(f"{_limits(FROZEN_SECONDS)}; SELECT pg_advisory_xact_lock({_GATE})"))
            return
        except Conflict:
            evict_frozen(connection)


def evict_frozen(connection: Connection) -> None:
    """End Sojourn's own transactions whose client froze or vanished in the middle of a message.

    Postgres's timeouts cover only silence between messages, so these would keep their locks for good.
    """
    connection.execute(
        text(f"""
            SELECT pg_stat_clear_snapshot();
            SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = {_GATE}
              AND datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
              AND state_change < clock_timestamp() - interval '{FROZEN_SECONDS} seconds'
        """)
    )


def check(connection: Connection, domain: "Domain") -> None:
    """Refuse a schema of another revision, or a domain that is neither live nor on standby in the database.

    Whoever uses a stored model or stored scores must then work under `domains.live`.
    """
    schema.check(connection)
    recorded = connection.execute(select(settings)).one()
    if recorded.domain_fingerprint in (None, domain.fingerprint):
        return
    if connection.scalar(select(standby_domains).filter_by(domain_fingerprint=domain.fingerprint)):
        return
    lines = difflib.ndiff(recorded.domain_text.splitlines(), domain.text.splitlines())
    changes = [f"  {line}" for line in lines if line[0] in "+-" and line[1:].strip()[:1] not in ("", "#")]
    shown = "\n".join(changes[:12] + ["  ..."] * (len(changes) > 12))
    raise SojournError(
        f"This database was set up with the domain '{recorded.domain_name}' (-), "
        f"and the domain '{domain.name}' (+) differs from it:\n{shown}\n"
        "Set SOJOURN_DOMAIN to the recorded domain. To change domain while scoring goes on, run: "
        f"sojourn refit --stage {domain.name}\n"
        "Or, to change now and have no scores until the next refit, run: sojourn migrate --adopt-domain"
    )


def record_domain(connection: Connection, domain: "Domain") -> None:
    """Record a first domain, or the live one's latest text. Refuses as `check` does."""
    same = func.coalesce(settings.c.domain_fingerprint, domain.fingerprint) == domain.fingerprint
    connection.execute(update(settings).where(same).values(domain_row(domain)))
    check(connection, domain)


def adopt_domain(connection: Connection, domain: "Domain") -> bool:
    """Replace all the recorded domains, and say whether the live one differed. Everyone is then stale."""
    exclude_batches(connection)
    if connection.scalar(select(settings.c.domain_fingerprint)) == domain.fingerprint:
        return False
    connection.execute(update(settings).values(domain_row(domain)))
    connection.execute(delete(standby_domains))
    connection.execute(update(models).where(models.c.active).values(active=False))
    connection.execute(update(customers).values(stale=True))
    return True


def domain_row(domain: "Domain") -> dict[str, str]:
    return {"domain_name": domain.name, "domain_text": domain.text, "domain_fingerprint": domain.fingerprint}


def skip_before(connection: Connection, time: int) -> None:
    """From now on, skip arriving events that are older than this."""
    exclude_batches(connection)
    connection.execute(update(settings).values(pruned_before=time))


def salt(connection: Connection) -> bytes:
    return connection.execute(select(settings.c.salt)).scalar_one()
