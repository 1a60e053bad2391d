"""From journeys to the visit model's rows."""

from array import array

import numpy as np

from model.spec.arrays import Doubles
from model.spec.facts import Facts, Moments, Then
from worker.core.encoding import Encoding
from worker.core.journeys.counters import without_history
from worker.core.journeys.history import Journey
from worker.events.event import SECOND


class MomentRows:
    """Collects one customer after another. `now` is the event time at which the data ends."""

    def __init__(self, encoding: Encoding, now: int, histories: bool = True) -> None:
        self._encoding, self._now, self._histories = encoding, now, histories
        self._customers = self._journeys = 0
        self._width = len(Facts._fields) + len(encoding.schema.covariates) + 5
        self._values = bytearray()  # one buffer, so that its memory is given back whole

    def add(self, journeys: list[Journey]) -> None:
        for journey in journeys:
            self._values += self._rows(journey).tobytes()
            self._journeys += 1
        self._customers += 1

    def merge(self, later: "MomentRows") -> None:
        """Add the customers who come next."""
        rows = later._table().copy()
        rows[:, -5:-3] += self._customers, self._journeys
        self._values += rows.tobytes()
        self._customers += later._customers
        self._journeys += later._journeys

    def finish(self) -> Moments:
        rows, split = self._table(), len(Facts._fields)
        customer, journey, then = rows[:, -5:-2].T.astype(np.int64, order="C")
        wait, revenue = rows[:, -2:].T.copy()
        return Moments(
            rows[:, :split].copy(), rows[:, split:-5].copy(), customer, journey, then, wait, revenue
        )

    def _table(self) -> Doubles:
        return np.frombuffer(self._values).reshape(-1, self._width)

    def _rows(self, journey: Journey) -> Doubles:
        rows, search = [], None
        for step, following in zip(journey.steps, [*journey.steps[1:], journey.purchase], strict=True):
            if step.search is not search:
                search, covariates = step.search, array("d", self._encoding.covariates(step.search.values))
            revenue: float | None
            if following is None:
                then, until, revenue = (
                    Then.SILENCE,
                    max(min(self._now, journey.expires_at), step.time),
                    None,
                )
            elif following is journey.purchase:
                then, until, revenue = Then.PURCHASE, following.time, following.event.revenue
            else:
                then, until, revenue = Then.EVENT, following.time, None
            facts = step.facts if self._histories else without_history(step.facts)
            rows.append(
                (
                    *facts,
                    *covariates,
                    self._customers,
                    self._journeys,
                    then,
                    (until - step.time) / SECOND,
                    revenue,
                )
            )
        return np.array(rows, np.float64)  # None becomes NaN
