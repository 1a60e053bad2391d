"""A simulation, as the product reads it."""

from collections import defaultdict

import msgspec

from worker.domain.file import load
from worker.events.native import decode
from worker.sandbox.simulator import stream

FLIGHTS = load("flights")


def run(market):
    """Each customer's decoded events, and each shopper by the key of their journey's first event."""
    shoppers, histories = {}, defaultdict(list)

    def observe(shopper):
        shoppers[market.customer_id(shopper.trip.customer), f"j{shopper.trip.number}e0"] = shopper

    for event in stream(market, observe):
        histories[event["customer_id"]].append(decode(msgspec.json.encode(event)))
    return [sorted(events, key=lambda event: event.order) for events in histories.values()], shoppers
