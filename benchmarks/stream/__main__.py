"""Simulated flights through `sojourn run`, Apache Kafka and Postgres, beside a LightGBM worker.

\b
speed     Sojourn, the peer and no inference, with a warm and a cold cache of states
latency   from produce to a visible score, at half of full load
workers   2 and 4 workers in the group
crowd     ten times the customers stored
import    the same events from a file
growth    table sizes while the same customers are updated again and again
memory    a worker's size over a million events (only if named)

CPU time is that of all the worker's threads, from when it has compiled and holds its partitions until the
last offset is committed. Start-up and shutdown are left out. It needs Java 17 and Maven.
"""

import resource
from collections.abc import Callable, Iterator
from functools import cached_property

import click
import msgspec
import numpy as np

from benchmarks.stream import workload
from benchmarks.stream.site import Cost, Services, site
from benchmarks.stream.workload import Message
from tests.services.apache_kafka import apache_kafka
from worker.domain.file import load
from worker.events.event import SECOND
from worker.events.fields import instant
from worker.sandbox.postgres import local_postgres
from worker.sandbox.server import scratch_folder
from worker.scoring.scorer import Scorer

_MB = 1e6
_LATENCY_SECONDS = 15
_UPDATED, _ROUNDS, _LOOKS = 300, 50, 6  # customers, the events of each between looks, and looks
_MILLION = 1_000_000


class Benchmark:
    def __init__(self, services: Services, messages: list[Message], rounds: int) -> None:
        self._services, self._messages, self._rounds = services, messages, rounds
        self._offers = sum(message.offers for message in messages)
        self._pages = sum(message.offers > 0 for message in messages)

    def heading(self) -> str:
        model, customers = workload.model(), {message.customer_id for message in self._messages}
        return (
            f"{len(self._messages):,} events of {len(customers):,} customers; {self._pages:,} pages of "
            f"{self._offers / self._pages:.0f} offers; {len(model.encoding.attributes)} attributes and "
            f"{len(model.encoding.references)} reference levels, {len(model.contexts)} contexts\n\n"
            f"{'':<22}{'events':>8}{'offers':>10}{'worker':>8}{'Postgres':>10}{'events':>8}{'scores':>10}{'MB':>6}\n"
            f"{'':<22}{'a CPU-second':>18}{'CPU µs an event':>18}{'a sec.':>8}{'an event':>10}"
        )

    def warm_up(self) -> None:
        """The broker compiles its own code during the first run, on the worker's cores."""
        self._measure("(Warming up)")

    def _measure(self, name: str, model: bool = True, **how: int) -> tuple[Cost, dict[str, int]]:
        with site(self._services, model) as place:
            place.start(**how)
            cost = place.drain(self._messages)
            place.stop()
            self._show(name, cost, f"{place.scores_written() / cost.events:.0%}" if model else "")
            return cost, place.sizes()

    def _show(self, name: str, cost: Cost, fresh: str = "") -> None:
        print(
            f"{name:<22}{cost.rate:>8,.0f}{self._offers / cost.worker_cpu:>10,.0f}{1e6 / cost.rate:>8.0f}"
            f"{1e6 * cost.postgres_cpu / cost.events:>10.0f}{cost.events / cost.seconds:>8,.0f}{fresh:>10}"
            f"{cost.memory / _MB:>6.0f}",
            flush=True,
        )

    @cached_property
    def _warm(self) -> tuple[Cost, dict[str, int]]:
        return self._measure("Sojourn, warm")

    def _against_one(self, cost: Cost) -> str:
        one = self._warm[0]
        both = (cost.worker_cpu + cost.postgres_cpu) / (one.worker_cpu + one.postgres_cpu)
        return f"CPU {one.rate / cost.rate - 1:+.0%}, with Postgres {both - 1:+.0%} (target: under +20%)"

    def speed(self) -> Iterator[str]:
        """Sojourn and the peer take turns, since a machine's speed drifts by more than they differ."""
        for cache, cold in (("warm", False), ("cold", True)):
            ratios = []
            for _ in range(self._rounds):
                ours, _ = self._measure(f"Sojourn, {cache}", cold=cold)
                theirs, _ = self._measure(f"LightGBM, {cache}", peer=True, cold=cold)
                ratios.append(ours.rate / theirs.rate)
            self._measure(f"No inference, {cache}", model=False, cold=cold)
            least, median, most = np.quantile(ratios, [0, 0.5, 1])
            yield f"{cache}: {median:.2f} times the peer's rate, from {least:.2f} to {most:.2f} (target: 2)"
        cost, sizes = self._warm
        parts = ", ".join(f"{name} {size / self._pages:,.0f}" for name, size in sizes.items())
        yield f"Stored: {sum(sizes.values()) / self._pages:,.0f} bytes a page; {parts} (target: under 4,000)"
        yield f"Worker: {cost.memory / _MB:.0f} MB (target: under 500)"

    def latency(self) -> Iterator[str]:
        full, _ = self._warm
        rate = full.events / full.seconds / 2
        with site(self._services) as place:
            place.start()
            delays = place.delays(self._messages[: round(rate * _LATENCY_SECONDS)], rate)
        median, p99, worst = 1000 * np.quantile(delays, [0.5, 0.99, 1])
        yield (
            f"Produce to visible at {rate:,.0f} events a second: median {median:.0f} ms, p99 {p99:.0f} ms, "
            f"worst {worst:.0f} ms (target: p99 under 100)"
        )

    def workers(self) -> Iterator[str]:
        for workers in (2, 4):
            cost, _ = self._measure(f"{workers} workers", workers=workers)
            yield f"{workers} workers: {self._against_one(cost)}"

    def crowd(self) -> Iterator[str]:
        with site(self._services) as place:
            place.start()
            place.drain(self._messages)
            place.stop()
            place.multiply(9)
            place.start()
            cost = place.drain(self._messages)
            customers = place.value("SELECT count(*) FROM sojourn_store.customers")
        self._show("Ten times stored", cost)
        yield f"{customers:,} customers stored: {self._against_one(cost)}"

    def import_(self) -> Iterator[str]:
        """A file of one event measures the start-up. Unlike `run`, this counts saving the states on exit."""
        file, spent = self._services.folder / "events.jsonl", []
        with site(self._services) as place:
            for part in (self._messages[:1], self._messages[1:2], self._messages[2:]):
                file.write_bytes(b"".join(message.body + b"\n" for message in part))
                before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
                place.sojourn("import", file)
                spent.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        rate = len(self._messages) / (spent[2] - spent[1])
        ratio = rate / self._warm[0].rate
        yield f"Import: {rate:,.0f} events a CPU-second, {ratio:.2f} times `run` (target: 1)"

    def growth(self) -> Iterator[str]:
        """Each customer sees one page again and again, so that only the events should grow."""
        firsts = {message.customer_id: message for message in reversed(self._messages) if message.offers}
        pages = [msgspec.json.decode(message.body) for message in list(firsts.values())[:_UPDATED]]
        sizes = []
        with site(self._services) as place:
            place.start()
            for start in range(0, _ROUNDS * _LOOKS, _ROUNDS):
                turns = range(start, start + _ROUNDS)
                place.drain([_again(page, turn) for turn in turns for page in pages])
                found = place.sizes()
                sizes.append(f"{(found['customers'] + found['journeys']) / _MB:.1f}")
        yield f"States and scores, every {_ROUNDS} updates of a customer: {', '.join(sizes)} MB"

    def memory(self) -> Iterator[str]:
        """The same events again and again, each time from new customers."""
        sizes = []
        with site(self._services) as place:
            place.start()
            for turn in range(-(-_MILLION // len(self._messages))):
                sizes.append(place.drain([_renamed(message, turn) for message in self._messages]).memory)
        course = ", ".join(f"{size / _MB:.0f}" for size in sizes)
        yield f"Worker, every {len(self._messages):,} events: {course} MB"


def _again(page: dict, turn: int) -> Message:
    later = (instant(page["time"]) + turn * SECOND) / SECOND
    event = page | {"event_id": f"e{turn}", "page_id": f"p{turn}", "time": later}
    return Message(page["customer_id"], len(page["offers"]), msgspec.json.encode(event))


def _renamed(message: Message, turn: int) -> Message:
    old, new = message.customer_id, f"{message.customer_id}/{turn}"
    return Message(new, message.offers, message.body.replace(f'"{old}"'.encode(), f'"{new}"'.encode()))


PARTS: dict[str, Callable[[Benchmark], Iterator[str]]] = {
    "speed": Benchmark.speed,
    "latency": Benchmark.latency,
    "workers": Benchmark.workers,
    "crowd": Benchmark.crowd,
    "import": Benchmark.import_,
    "growth": Benchmark.growth,
    "memory": Benchmark.memory,
}


@click.command(help=__doc__)
@click.argument("parts", metavar="[PART]...", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--events", type=click.IntRange(100), default=50_000, show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True, help="Of `speed`.")
def main(parts: tuple[str, ...], events: int, rounds: int) -> None:
    messages = workload.messages(events)
    workload.trees()
    Scorer(load("flights"), workload.model()).warm_up()  # so that every worker finds its kernels compiled
    with apache_kafka() as kafka, local_postgres() as postgres, scratch_folder("sojourn-stream-") as folder:
        benchmark = Benchmark(Services(kafka, postgres, folder), messages, rounds)
        print(benchmark.heading())
        benchmark.warm_up()
        findings = [line for part in parts or list(PARTS)[:-1] for line in PARTS[part](benchmark)]
    print("", *findings, sep="\n")


if __name__ == "__main__":
    main()
