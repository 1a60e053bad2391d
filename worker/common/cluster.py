"""Work on shards of customers: in this process, on this machine's cores, or on a Dask cluster.

The shards are cut alike wherever they run, and their results come in order, so the outcome is the same. Only
what Sojourn's own processes hand to each other is pickled, never anything that is stored.
"""

import gc
import logging
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple, TypeVar

from worker.common import cpus, logs, memory
from worker.common.errors import SojournError, require
from worker.common.progress import Progress

log = logging.getLogger(__name__)

Shard = TypeVar("Shard")
Result = TypeVar("Result")

WORTH_PROCESSES = 8.0
"""Seconds of work still to do, since each process takes a few to start. A tenth of it is timed first."""
MOST_PROCESSES = 16  # each may hold a connection to Postgres
PROCESS_BYTES = 400_000_000  # allowed for each, beside what it is handed
WAIT_FOR_WORKERS = 300.0  # seconds, which gives an autoscaler time


def evenly(shards: Sequence[Shard]) -> Iterator[tuple[Shard, float]]:
    """For `Cluster.map`, shards that are about as much work as each other."""
    return ((shard, done / len(shards)) for done, shard in enumerate(shards, 1))


def ready(work: Callable[..., Result], *arguments: Any) -> Callable[[], Callable[[Any], Result]]:
    """For `Cluster.map`, work that needs no preparing. It gets these arguments, and then the shard."""
    return partial(partial, work, *arguments)


@dataclass(frozen=True)
class Cluster:
    processes: int = 1  # the most to start on this machine
    address: str | None = None  # of a Dask scheduler, which then gets all the work

    @classmethod
    def of(cls, threads: int | None, address: str | None) -> "Cluster":
        """From a command's options."""
        return cls(threads or cpus.available(), address)

    def map(
        self,
        prepare: Callable[[], Callable[[Shard], Result]],
        shards: Iterable[tuple[Shard, float]],
        progress: Progress,
    ) -> Generator[Result, None, None]:
        """Each shard's result, in order. A shard comes with the share of the work that is done once it is.

        `prepare` gives the function to apply, and is called once in each process or thread. Only a few shards
        are drawn ahead of the results. One whose worker dies is run again, so that must be harmless.
        """
        waiting, processes = iter(shards), min(self.processes, MOST_PROCESSES)
        if not self.address:
            work, seconds, first = None, 0.0, None
            for shard, done in waiting:
                work, began = work or prepare(), time.perf_counter()
                result = work(shard)
                if first is None:  # it has paid for loading the model and the kernels
                    first = done
                else:
                    seconds += time.perf_counter() - began
                yield result
                progress(done)
                left = seconds * (1 - done) / (done - first) if done > first else 0
                worth_it = min(left, 10 * seconds) >= WORTH_PROCESSES
                if processes > 1 and worth_it and (processes := _with_room(processes, prepare)) > 1:
                    break
            del work
        if (head := next(waiting, None)) is None:
            return
        parcel = _Parcel(pickle.dumps(prepare))
        with _dask(self.address, parcel) if self.address else _processes(processes, parcel) as pool:
            running: deque[tuple[Any, float]] = deque()
            while head or running:
                room = 2 * pool.size() - len(running)
                while head and (room := room - 1) >= 0:
                    running.append((pool.submit(_Parcel(pickle.dumps(head[0]))), head[1]))
                    head = next(waiting, None)
                future, done = running.popleft()
                yield pickle.loads(pool.result(future))
                progress(done)


def _with_room(processes: int, prepare: object) -> int:
    """As many as fit in memory. A container that passes its limit is killed whole, with any worker in it."""
    each = PROCESS_BYTES + 3 * len(pickle.dumps(prepare))  # as received, as kept and as loaded
    fitting = int(max(min(memory.available() / each, processes), 1))
    if fitting < processes:
        log.info("The memory that is left allows work on %d of %d cores.", fitting, processes)
    return fitting


HERE = Cluster()
"""This process alone."""


class _Parcel:
    """A pickle. Dask logs a failed task's arguments, which must show neither a password nor a customer."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled, self._threads = pickled, threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._pickled,)

    def apply(self, shard: "_Parcel") -> bytes:
        if not hasattr(self._threads, "work"):
            cpus.limit_blas(1)  # so that sums round alike everywhere
            self._threads.work = pickle.loads(self._pickled)()
        return pickle.dumps(self._threads.work(pickle.loads(shard._pickled)))


class _Pool(NamedTuple):
    size: Callable[[], int]
    submit: Callable[[_Parcel], Any]
    result: Callable[[Any], bytes]


_prepared: _Parcel  # in a process of the pool


@contextmanager
def _processes(count: int, prepare: _Parcel) -> Iterator[_Pool]:
    executor = ProcessPoolExecutor(
        count, multiprocessing.get_context("spawn"), _begin, (prepare, gc.get_threshold())
    )
    try:
        yield _Pool(lambda: count, lambda shard: executor.submit(_apply, shard), lambda each: each.result())
    except BrokenExecutor as error:
        raise SojournError(
            "A child process was killed, most likely for want of memory. Give it more, or fewer cores."
        ) from error
    finally:
        executor.shutdown(cancel_futures=True)


def _begin(prepare: _Parcel, gc_threshold: tuple[int, int, int]) -> None:
    global _prepared
    _prepared = prepare
    gc.set_threshold(*gc_threshold)
    logs.configure(logging.WARNING)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the pool
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _apply(shard: _Parcel) -> bytes:
    return _prepared.apply(shard)


@contextmanager
def _dask(address: str, prepare: _Parcel) -> Iterator[_Pool]:
    dask = require("distributed", "cluster")
    if "@" in address:
        raise SojournError("SOJOURN_CLUSTER takes no user or password. Write it as tcp://host:8786.")
    try:
        client = dask.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise SojournError(
            f"Cannot reach the Dask scheduler in SOJOURN_CLUSTER: {error}. "
            "Write it as tcp://host:8786, or unset it to work on this machine."
        ) from error

    def result(future: Any) -> bytes:
        staffed = time.monotonic()
        while time.monotonic() - staffed <= WAIT_FOR_WORKERS:
            try:
                return future.result(min(WAIT_FOR_WORKERS, 20))
            except TimeoutError:
                if future.done():  # the work's own
                    return future.result()
                if client.nthreads():
                    staffed = time.monotonic()
                else:
                    log.warning("The Dask cluster has no workers. Waiting for one.")
        raise SojournError("The Dask cluster has no workers. Start some, or unset SOJOURN_CLUSTER.")

    try:
        with client:
            # Unlike scattered data, a task's result is made again if its workers die.
            shared = client.submit(_accept, prepare, version("sojourn"), pure=False)
            yield _Pool(
                lambda: max(sum(client.nthreads().values()), 1),
                lambda shard: client.submit(_Parcel.apply, shared, shard, pure=False),
                result,
            )
    except dask.KilledWorker as error:
        raise SojournError("One shard ended several Dask workers in turn. Give each more memory.") from error
    except (OSError, CancelledError, dask.client.ClosedClientError) as error:
        raise SojournError(
            f"The Dask cluster failed ({type(error).__name__}: {error}). Check that its scheduler is up, "
            "and that it and its workers have this release of Sojourn."
        ) from error


def _accept(prepare: _Parcel, release: str) -> _Parcel:
    if (own := version("sojourn")) != release:
        raise SojournError(f"A Dask worker has Sojourn {own}. Give the cluster this release, {release}.")
    return prepare
