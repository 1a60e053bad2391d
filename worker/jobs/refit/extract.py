"""The customers that a refit learns from, and those that it is judged on."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

import numpy as np
import zstandard
from sqlalchemy import Connection

from worker.common.progress import Progress
from worker.core.journeys.hindsight import Lazy
from worker.core.journeys.history import Histories
from worker.core.training.readings import with_readings
from worker.core.training.screening import bounded, without
from worker.domain.domain import Domain
from worker.events.event import DAY, offers_shown
from worker.events.fields import EPOCH, from_datetime
from worker.events.native import decode
from worker.events.offers import Selection
from worker.jobs.refit.breaks import Faults
from worker.store import census, events
from worker.store.compression import expand_event

MAX_SIZE = 7_000_000
"""The most that a refit reads, in offers shown. An event counts as EVENT_SIZE offers beside its own."""
EVENT_SIZE = 10
MAX_CUSTOMER_SIZE = 350_000
"""A customer past this is a crawler. They would crowd out the rest, and take too much memory to decode."""
HELD_OUT_SHARE = 0.1
MIN_HELD_OUT = 50
MAX_JUDGED = 1_000
_NEWCOMERS = 300, 5_000
"""The newest customers are judged too, to show a recent change of level: enough for about 100 purchases."""
_STRAYS, _STRAY_GAP = 4, 30 * DAY
_ONE_STRAY_IN = 10  # customers, at most
_OFFER_BYTES = 64  # compressed; a page of bulkier offers counts as more
MAX_CUSTOMER_BYTES = MAX_CUSTOMER_SIZE * _OFFER_BYTES
_CHUNK = 200
_IDS_ALONE = Selection(())


@dataclass(frozen=True)
class Extract:
    training: Histories  # with the customers' sign-ins
    sampled: bool  # there was more than a refit reads
    seen: Histories  # a part of `training`, to judge on
    held_out: Histories  # apart from `training`, with journeys that the active model has not seen
    now: int  # where the data ends, in microseconds since the epoch
    strays: bool  # a few customers have events long after `now`
    customer_ids: frozenset[str]  # of those in `training`, and of all who are held out
    events: int  # of those customers, before any screening

    def screened(self, domain: Domain, faults: Faults) -> "Extract":
        """With nobody over a fair share, and without the times that breaks or wrong clocks have spoiled."""
        now = self.now if faults.until is None else min(self.now, faults.until)

        def screen(histories: Histories) -> Histories:
            if faults.spoiled or now < self.now or self.strays:
                histories = without(histories, domain, faults.spoiled, now)
            return bounded(histories, domain)

        training, seen, held_out = map(
            screen, (with_readings(self.training, domain), self.seen, self.held_out)
        )
        return replace(self, training=training, seen=seen, held_out=held_out, now=now)


def extract(
    connection: Connection,
    selection: Selection | None,
    seed: int,
    seen_until: datetime | None,
    max_size: int,
    progress: Progress,
) -> Extract:
    """Read whole customers in a seeded order until `max_size` is reached.

    `seen_until` is where the active model's data ends, if the candidate is to be compared with it. The
    connection should hold one snapshot, so that every history is cut at the same moment.
    """
    held_out: list[str] = []
    if seen_until is not None:
        fresh = census.shuffled_customers(
            connection, f"judge {seed} ", round(MAX_JUDGED / HELD_OUT_SHARE), seen_until
        )
        if (count := int(len(fresh) * HELD_OUT_SHARE)) >= MIN_HELD_OUT:
            held_out = fresh[:count]
    apart = set(held_out)
    limit = max_size // EVENT_SIZE + len(apart) + 1
    drawn = census.shuffled_customers(connection, f"fit {seed} ", limit)
    ids = [each for each in drawn if each not in apart]
    read, arrivals, cut = read_leading(connection, selection, outlined(connection, ids, progress), max_size)
    sampled = cut or len(drawn) == limit
    training = read.with_sign_ins(connection)
    purchases = census.purchase_count(connection)
    enough = 100 * census.journey_count(connection) // purchases if purchases else 0
    newest = sorted(range(len(read)), key=arrivals.__getitem__)[-int(np.clip(enough, *_NEWCOMERS)) :]
    judged = sorted({*range(min(len(read), MAX_JUDGED)), *newest})
    seen = Lazy(len(judged), lambda index: read[judged[index]])
    unseen, _, _ = read_leading(
        connection, selection, outlined(connection, held_out, lambda _: None), max_size // 4
    )
    ends = [
        from_datetime(each) for each in census.last_events(connection, _STRAYS * _ONE_STRAY_IN) or [EPOCH]
    ]
    end = trusted_end(ends)
    names, count = frozenset(read.customer_ids) | apart, sum(map(len, read.compressed + unseen.compressed))
    return Extract(training, sampled, seen, unseen, end, end < ends[0], names, count)


def trusted_end(last_times: Iterable[int]) -> int:
    """Where the data ends, given customers' last times, but for a few that lie long after the rest.

    One wrong clock would otherwise make every open journey look long abandoned.
    """
    latest = heapq.nlargest(_STRAYS * _ONE_STRAY_IN, last_times)
    ends = latest[: len(latest) // _ONE_STRAY_IN + 1]
    return min([ends[0], *(earlier for later, earlier in pairwise(ends) if later - earlier > _STRAY_GAP)])


def outlined(
    connection: Connection, ids: list[str], progress: Progress
) -> Iterator[tuple[str, list[events.Head]]]:
    for start in range(0, len(ids), _CHUNK):
        for customer_id, outline in events.outlines(connection, ids[start : start + _CHUNK]).items():
            yield customer_id, outline.heads
        progress(min((start + _CHUNK) / len(ids), 1))


def read_leading(
    connection: Connection,
    selection: Selection | None,
    customers: Iterable[tuple[str, list[events.Head]]],
    max_size: int,
    rough: bool = False,
) -> tuple[events.Histories, list[int], bool]:
    """The leading customers but for crawlers, when each first came, and whether the size cut them short.

    If `rough`, sizes go by compressed bytes alone, which spares decoding.
    """
    names: list[str] = []
    compressed: list[list[bytes]] = []
    arrivals: list[int] = []
    total = 0
    for customer_id, heads in customers:
        history, size = (_rough_history if rough else _history)(connection, heads)
        if (total := total + size) > max_size:
            break
        if history:
            names.append(customer_id)
            compressed.append(history)
            arrivals.append(heads[0].time)
    return events.Histories(names, compressed, selection), arrivals, total > max_size


def _history(connection: Connection, heads: list[events.Head]) -> tuple[list[bytes], int]:
    """A customer's compressed events and their size. Nothing for one past MAX_CUSTOMER_SIZE."""
    history, size = [], 0
    for body in filter(None, events.bodies(connection, heads)):
        if (size := size + _size(body)) > MAX_CUSTOMER_SIZE:
            return [], 0
        history.append(body)
    return history, size


def _rough_history(connection: Connection, heads: list[events.Head]) -> tuple[list[bytes], int]:
    if sum(head.size for head in heads) > MAX_CUSTOMER_BYTES:
        return [], 0
    history = list(filter(None, events.bodies(connection, heads)))
    size = sum(EVENT_SIZE + len(body) // _OFFER_BYTES for body in history)
    return ([], 0) if is_crawler(history) else (history, size)


def is_crawler(history: list[bytes]) -> bool:
    """Given compressed events. An offer takes ten bytes of JSON at the least, so most need not be decoded."""
    at_most = sum(EVENT_SIZE + zstandard.frame_content_size(body) // 10 for body in history)
    return at_most > MAX_CUSTOMER_SIZE and sum(map(_size, history)) > MAX_CUSTOMER_SIZE


def _size(body: bytes) -> int:
    offers = len(offers_shown(decode(expand_event(body), _IDS_ALONE)))
    return EVENT_SIZE + max(offers, len(body) // _OFFER_BYTES)
