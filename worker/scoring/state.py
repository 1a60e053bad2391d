"""A customer's state between events. It is a cache: folding their events again rebuilds it."""

import msgspec
import numpy as np

from model.arrays import Doubles, Integers, Singles
from model.scoring.kernels import Occasion
from worker.events.event import Order
from worker.journeys.tracker import Tracker
from worker.scoring.considered import Considered, Listing

FORMAT = 3
"""Raise it when the state's layout or meaning changes, and stored states are rebuilt before use."""

_NO_OFFERS = np.empty((0, 2), np.int64)


class OpenJourney(msgspec.Struct, array_like=True, gc=False):
    """The model's side of an open journey."""

    belief: Singles
    considered: Considered
    covariates: Doubles
    searches: int  # the tally's count when `covariates` was encoded
    listings: list[Listing] = []  # the latest page with offers of each leg, the latest of all last
    filters: list[int] = []  # used so far


class State(msgspec.Struct, array_like=True):
    """Without a model, only the tracker is filled."""

    tracker: Tracker = msgspec.field(default_factory=Tracker)
    belief: Singles = msgspec.field(default_factory=lambda: np.empty(0, np.float32))
    journeys: dict[int, OpenJourney] = {}  # by the tally's number
    attended: int = -1  # the journey that the customer's belief is arranged around
    choice: Occasion | None = None  # not yet learned from: a forecast that follows can share the work
    # Recent offers' names, each with the journey in which it was first clicked, or bought.
    clicked: Integers = _NO_OFFERS
    bought: Integers = _NO_OFFERS

    @property
    def last(self) -> Order | None:
        return self.tracker.last
