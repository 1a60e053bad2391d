"""Reading the database as it stood at one moment, from one process or many."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from psycopg import sql
from sqlalchemy import Connection, Engine

from worker.store import wire
from worker.store.database import NO_JIT, driver


@contextmanager
def snapshot(engine: Engine) -> Iterator[Connection]:
    with engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        wire.rows(connection, NO_JIT)
        yield connection


@dataclass
class SharedSnapshot:
    """What a connection sees. It can be handed to other processes, while that connection stays open."""

    engine: Engine
    connection: Connection | None
    name: str = ""  # Postgres's, in another process

    @classmethod
    def of(cls, connection: Connection) -> "SharedSnapshot":
        return cls(connection.engine, connection)

    def __reduce__(self) -> tuple[Any, ...]:
        assert self.connection
        [(name,)] = wire.rows(self.connection, "SELECT pg_export_snapshot()")
        return SharedSnapshot, (self.engine, None, name)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        if self.connection:
            yield self.connection
            return
        with snapshot(self.engine) as connection:
            with driver(connection) as cursor:
                cursor.execute(sql.SQL("SET TRANSACTION SNAPSHOT {}").format(self.name))
            yield connection
