"""Connections, and what their failures mean.

Nothing that a pooler would lose outlives a transaction (settings, locks or prepared statements), so one in
transaction mode may sit in between.
"""

import copyreg
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
import sqlalchemy
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format
from sqlalchemy import Connection, Engine
from sqlalchemy.engine import ExceptionContext

from worker.common.errors import SojournError

NO_JIT = "SET LOCAL jit = off"
"""Postgres overrates the cost of reading many customers, and would take longer to compile than to read."""
_DEFAULTS = {"connect_timeout": "5", "keepalives_idle": "10", "keepalives_interval": "5"}
# libpq gives no code for a failure to connect, only the server's words.
_REFUSED = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba|no such (user|database)"
)
# Connection, resources (a full disk), operator intervention, I/O, read-only, idle or open too long.
_PASSING = ("08", "53", "57", "58", "25006", "25P03", "25P04")
_URLS: WeakKeyDictionary[Engine, tuple[str, float]] = WeakKeyDictionary()  # with the deadline


class Outage(SojournError):
    """Postgres cannot take the work just now. The same call may succeed later; a COMMIT may already have."""


class Conflict(Outage):
    """Postgres undid this transaction in favour of another. It can be run again at once."""


class Array:
    """A parameter that `wire` has put in Postgres's binary format."""

    __slots__ = ("data",)

    def __init__(self, data: bytes | bytearray) -> None:
        self.data = data


class _ArrayDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: Array) -> bytes | bytearray:
        return obj.data


class _Connection(psycopg.Connection[Any]):
    """Hangs up on a server that falls silent, which neither TCP nor `statement_timeout` would notice."""

    deadline = float("inf")

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._watched(gen), *args, **kwargs)

    def _watched(self, steps: Any) -> Any:
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                if ready:
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.deadline:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"no answer for {self.deadline:g} seconds")
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value


def connect(url: str, deadline: float = 600.0, pool_size: int | None = 5) -> Engine:
    """An engine for any libpq URL. Its failures are `Outage` or `SojournError`, and show no password.

    `deadline` is how many seconds of silence from the server end a connection. With no `pool_size`, a
    connection is closed after each use.
    """
    defaults = {key: value for key, value in _DEFAULTS.items() if f"PG{key.upper()}" not in os.environ}
    parameters = {
        "fallback_application_name": "sojourn",
        **defaults,
        **_parse(url),
        "client_encoding": "utf8",
    }

    def create() -> _Connection:
        connection = _Connection.connect(prepare_threshold=None, **parameters)
        connection.deadline = deadline
        connection.adapters.register_dumper(Array, _ArrayDumper)
        _use_readable_styles(connection)
        return connection

    # A row that was waited for must be read as it is now, whatever the database's default isolation.
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=create,
        isolation_level="READ COMMITTED",
        hide_parameters=True,
        use_native_hstore=False,
        **({"pool_size": pool_size} if pool_size else {"poolclass": sqlalchemy.NullPool}),
    )
    sqlalchemy.event.listen(engine, "handle_error", _translate)
    _URLS[engine] = url, deadline
    return engine


# An engine that is handed to another process connects anew there, and leaves no connection idle.
copyreg.pickle(Engine, lambda engine: (connect, (*_URLS[engine], None)))


def _use_readable_styles(connection: _Connection) -> None:
    """psycopg reads times only in Postgres's default styles. A recent PgBouncer keeps both per client."""
    for name, style in (("DateStyle", "ISO"), ("IntervalStyle", "postgres")):
        if (connection.info.parameter_status(name) or style).partition(",")[0] != style:
            connection.execute(f"SET {name} = {style}")
            connection.commit()


def _parse(url: str) -> dict[str, Any]:
    """Refuse a malformed URL without quoting it: libpq would take part of the password for the host."""
    try:
        parts = conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        parts = None
    if (
        parts is None
        or "@" in f"{parts.get('host')}{parts.get('dbname')}"
        or not re.fullmatch(r"[\d,]*", str(parts.get("port", "")))
    ):
        raise SojournError(
            "SOJOURN_DATABASE_URL is not a libpq URL. Write it as postgresql://user:password@host/database, "
            "with special characters in the password percent-encoded (@ as %40, / as %2F)."
        )
    return parts


def _translate(context: ExceptionContext) -> Exception | None:
    error = context.original_exception
    return _explain(error) if isinstance(error, psycopg.Error) and not context.is_pre_ping else None


def _explain(error: psycopg.Error) -> SojournError:
    code = error.sqlstate or ""
    cause = " ".join((error.diag.message_primary or str(error)).split()).rstrip(".")
    if code.startswith(("40", "55P03")):  # a deadlock, or too long a wait for a lock
        return Conflict(f"Postgres undid a transaction: {cause}. Try again.")
    if not code and _REFUSED.search(cause):
        return SojournError(
            f"Postgres refused the connection: {cause}. "
            "Check the user, password and database in SOJOURN_DATABASE_URL."
        )
    if code.startswith(_PASSING) or (not code and isinstance(error, psycopg.OperationalError)):
        return Outage(
            f"Postgres is unavailable: {cause}. Check that it is up and writable, and SOJOURN_DATABASE_URL."
        )
    if code in ("42P01", "3F000"):
        return SojournError(f"The database lacks Sojourn's schema ({cause}). Run: sojourn migrate")
    if code == "42501":
        return SojournError(
            f"Postgres refused: {cause}. Connect as the role that owns Sojourn's schemas. "
            "It needs CREATE on the database to make them, and CREATEROLE to make a reader."
        )
    return SojournError(f"Postgres refused a statement: {cause} (SQLSTATE {code or 'none'}).")


@contextmanager
def driver(connection: Connection) -> Iterator[psycopg.Cursor[Any]]:
    """psycopg's own cursor in the connection's transaction, for the statements that carry a whole batch."""
    if not connection.in_transaction():
        connection.begin()
    raw: Any = connection.connection.driver_connection
    try:
        with raw.cursor() as cursor:
            yield cursor
    except psycopg.Error as error:
        if raw.closed:
            connection.invalidate()
        raise _explain(error) from error
