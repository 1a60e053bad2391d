"""The estimated response to discounts, against the truth of the flight simulator.

The truth is the same journeys, run to their ends under each discount in turn.
"""

import time
from collections import defaultdict
from collections.abc import Sequence

import click
import msgspec

from worker import cpus
from worker.analysis.promotions import Question, promotions
from worker.domain.file import load
from worker.events.event import Event
from worker.events.native import decode
from worker.sandbox.simulator import Market, stream, truth


class Encoded(Sequence):
    """Histories that stay as JSON until they are read, as stored ones do."""

    def __init__(self, market: Market) -> None:
        customers = defaultdict(list)
        for event in stream(market):
            customers[event["customer_id"]].append(msgspec.json.encode(event))
        self._bodies = list(customers.values())

    def __len__(self) -> int:
        return len(self._bodies)

    def __getitem__(self, index: int) -> list[Event]:
        return sorted(map(decode, self._bodies[index]), key=lambda event: event.order)


@click.command(help=__doc__)
@click.option("--customers", default=5000)
@click.option("--seed", default=1)
def main(customers: int, seed: int) -> None:
    cpus.limit_blas(1)
    market = Market(customers, seed, discounts=True)
    histories = Encoded(market)
    start = time.process_time()
    found = promotions(histories, load("flights"), Question(randomised=True))
    seconds = time.process_time() - start
    print(f"{found.journeys:,} journeys, {found.purchases:,} purchases, {seconds:.1f} CPU-seconds")
    print(found.causality.statement, flush=True)
    true = truth.response(market)
    print("discount  purchase     true    error   revenue     true    error")
    for point, row in zip(found.discounts, true["discounts"], strict=True):
        cells = [
            f"{getattr(point, name):9.4g}{row[name]:9.4g}{getattr(point, name) / row[name] - 1:+9.1%}"
            for name in ("p_purchase", "revenue_per_journey")
        ]
        print(f"{point.discount:8.0%}", *cells)
    print(f"Best discount: {found.best_discount:.0%}, truly {true['best_discount']:.0%}")


if __name__ == "__main__":
    main()
