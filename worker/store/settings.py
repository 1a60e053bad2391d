"""What holds for the whole database, and the gate that keeps it still during a batch.

Every batch holds the gate shared. Whatever changes the rules (another model or domain, an erasure, a
retention period) holds it alone, so no batch that began under the old rules commits after the change.
"""

import difflib
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, select, text, update

from worker.errors import SojournError
from worker.store import schema
from worker.store.database import driver
from worker.store.tables import customers, models, settings

if TYPE_CHECKING:
    from worker.domain.domain import Domain

_GATE = 0x536F6A6F75726E02  # an advisory lock
FROZEN_SECONDS = 20
"""A client that falls silent for this long inside a transaction loses its connection, and so its locks."""
_LIMIT_SILENCE = f"SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_SECONDS}s'"


class Rules(NamedTuple):
    domain_fingerprint: str | None
    model: tuple[int, datetime] | None  # the active one; after a restore, its version alone could mislead
    pruned_before: int | None
    salt: bytes
    has_tombstones: bool


def enter(connection: Connection) -> Rules:
    """Begin a batch. Blocks while the rules are being changed.

    Its statements look rows up by key. The planner is told so, because its statistics lag far behind
    tables that start empty and grow by thousands of rows a second.
    """
    with driver(connection) as cursor:
        cursor.execute(f"""
            {_LIMIT_SILENCE}; SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off;
            SET LOCAL enable_mergejoin = off; SET LOCAL jit = off;
            SELECT pg_advisory_xact_lock_shared({_GATE});
            SELECT settings.domain_fingerprint, model_version, created_at, pruned_before, salt,
                   EXISTS (SELECT FROM sojourn_store.tombstones)
            FROM sojourn_store.settings LEFT JOIN sojourn_store.models ON active WHERE only_row
        """)
        while cursor.nextset():
            pass
        fingerprint, version, created_at, *rest = cursor.fetchall()[0]
    return Rules(fingerprint, None if version is None else (version, created_at), *rest)


def serving_order(connection: Connection, domain: "Domain") -> list[int]:
    """The active model's version, then those that were active before it, to fall back on."""
    return list(
        connection.scalars(
            select(models.c.model_version)
            .where(models.c.domain_fingerprint == domain.fingerprint)
            .where(models.c.active | models.c.activated_at.is_not(None))
            .order_by(models.c.active.desc(), models.c.activated_at.desc())
        )
    )


def exclude_batches(connection: Connection) -> None:
    """Wait for the batches under way, and hold new ones back until this transaction ends."""
    connection.execute(text(f"{_LIMIT_SILENCE}; SELECT pg_advisory_xact_lock({_GATE})"))


def check(connection: Connection, domain: "Domain") -> None:
    """Refuse a schema of another revision, or a database that has recorded another domain."""
    schema.check(connection)
    recorded = connection.execute(select(settings)).one()
    if recorded.domain_fingerprint in (None, domain.fingerprint):
        return
    lines = difflib.ndiff(recorded.domain_text.splitlines(), domain.text.splitlines())
    changes = [f"  {line}" for line in lines if line[0] in "+-" and line[1:].strip()[:1] not in ("", "#")]
    shown = "\n".join(changes[:12] + ["  ..."] * (len(changes) > 12))
    raise SojournError(
        f"This database was set up with the domain '{recorded.domain_name}' (-), "
        f"and the domain '{domain.name}' (+) differs from it:\n{shown}\n"
        "Set SOJOURN_DOMAIN to the recorded domain. Or, to reread the stored events under the new one and "
        "retire the models fitted under the old, run: sojourn migrate --adopt-domain"
    )


def record_domain(connection: Connection, domain: "Domain") -> None:
    """Record the domain if there is none yet, and refuse it if there is another."""
    connection.execute(update(settings).where(settings.c.domain_fingerprint.is_(None)).values(_row(domain)))
    check(connection, domain)


def adopt_domain(connection: Connection, domain: "Domain") -> bool:
    """Replace the recorded domain, and say whether it differed. Every customer is then left stale."""
    exclude_batches(connection)
    if connection.scalar(select(settings.c.domain_fingerprint)) == domain.fingerprint:
        return False
    connection.execute(update(settings).values(_row(domain)))
    connection.execute(update(models).where(models.c.active).values(active=False))
    connection.execute(update(customers).values(stale=True))
    return True


def _row(domain: "Domain") -> dict[str, str]:
    return {"domain_name": domain.name, "domain_text": domain.text, "domain_fingerprint": domain.fingerprint}


def skip_before(connection: Connection, time: int) -> None:
    """From now on, skip arriving events that are older than this."""
    exclude_batches(connection)
    connection.execute(update(settings).values(pruned_before=time))


def salt(connection: Connection) -> bytes:
    return connection.execute(select(settings.c.salt)).scalar_one()
