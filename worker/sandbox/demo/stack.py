"""The demo's own Postgres, Kafka and worker, and the commands that it runs against them."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection, Engine

from worker.errors import SojournError
from worker.sandbox.kafka import embedded_kafka
from worker.sandbox.postgres import local_postgres
from worker.sandbox.publisher import Publisher
from worker.sandbox.server import Server, scratch_folder
from worker.store import offsets, schema
from worker.store.database import connect

Found = TypeVar("Found")

TOPIC = "page-events"
PYTHON = (sys.executable, "-P", "-m")

_PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Stack:
    settings: dict[str, str]  # the SOJOURN_* variables that lead here
    engine: Engine
    publisher: Publisher
    worker: Server
    folder: Path

    def wait_for(self, look: Callable[[Connection], Found | None], what: str) -> Found:
        """Blocks until `look` finds something true. Raises SojournError if the worker stops or is stuck."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.worker.running and time.monotonic() < deadline:
            with self.engine.connect() as connection:
                if found := look(connection):
                    return found
            time.sleep(0.05)
        raise _failure(f"The demo's worker did not {what}", self.folder / "worker.log")

    def catch_up(self, slack: int = 0) -> None:
        """Blocks until the worker has committed all but `slack` of the records sent."""
        self.publisher.flush()
        due = self.publisher.sent - slack
        self.wait_for(
            lambda connection: sum(offsets.positions(connection, TOPIC).values()) >= due, "catch up"
        )

    def sojourn(self, *arguments: str, meanwhile: Callable[[], None] = lambda: None) -> str:
        """Run a command to its end, and return what it printed."""
        printed, log = self.folder / f"{arguments[0]}.out", self.folder / f"{arguments[0]}.log"
        with printed.open("wb") as stdout, log.open("wb") as stderr:
            process = subprocess.Popen(
                [*PYTHON, "worker", *arguments], env=os.environ | self.settings, stdout=stdout, stderr=stderr
            )
        try:
            while process.poll() is None:
                meanwhile()
                time.sleep(0.2)
        finally:
            process.kill()
            process.wait()
        if process.returncode:
            raise _failure(f"`sojourn {arguments[0]}` failed", log)
        return printed.read_text(errors="replace").strip()


@contextmanager
def local_stack() -> Iterator[Stack]:
    """Everything goes on exit. The worker only marks a refit as due, so that it can wait for all the data."""
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(scratch_folder("sojourn-demo-"))
        url = cleanup.enter_context(local_postgres({"fsync": "off"})).url
        brokers = cleanup.enter_context(embedded_kafka()).bootstrap
        engine = connect(url)
        cleanup.callback(engine.dispose)
        with engine.begin() as connection:
            schema.migrate(connection)
        publisher = Publisher({"bootstrap.servers": brokers, "log_level": "2"}, TOPIC)
        settings = {"SOJOURN_DATABASE_URL": url, "SOJOURN_KAFKA_BOOTSTRAP_SERVERS": brokers}
        worker = Server(
            [*PYTHON, "worker", "run", "--topic", TOPIC, "--refit", "mark", "--metrics-port", "0"],
            folder / "worker.log",
            ready=lambda: True,
            halt=signal.SIGKILL,
            env=os.environ | settings,
        )
        cleanup.callback(worker.stop)
        yield Stack(settings, engine, publisher, worker, folder)


def _failure(what: str, log: Path) -> SojournError:
    return SojournError(f"{what}. Its log ends:\n{log.read_text(errors='replace')[-2000:]}")
