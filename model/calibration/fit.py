"""Fitting the calibrator on replayed forecasts, each paired with what came of it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import zstandard

from model.calibration import event_features, touch_features
from model.calibration.calibrator import Calibrator, Inputs, Predictor
from model.calibration.columns import Events, Offers, Schema
from model.calibration.predictors import Binary, Design, binary_predictor, choice_predictor
from model.spec.arrays import Flags, Integers, Singles

_MAX_VALUES = 60_000_000
"""Feature values kept for one predictor: 240 MB."""
_ACTIONS_KEPT = 0.25
"""For the forecasts of offers. A run of actions shares one outcome with the page before it."""
NONE, UNKNOWN = -1, -2
"""In place of an offer's index: none of the list's, and too soon to say."""


class Outcome(NamedTuple):
    """What came of one forecast."""

    customer: int
    journey: int  # among the customer's
    step: int  # in the journey
    age: float  # seconds before the end of the data
    weight: float  # in the fit of purchases
    purchased: bool
    delay_cdf: float  # the probability that a purchase, if one is coming, has been seen by now
    bought: int  # the list's offer
    clicked: int  # as the next page or click


class Rows:
    """One predictor's examples, compressed until its turn to be fitted comes."""

    def __init__(self, most: int) -> None:
        self.most = most
        self._values: list[bytes] = []
        self._extremes: list[Singles] = []  # each part's lowest value of each feature, and its highest
        self._outcomes: list[Any] = []
        self._sizes: list[Integers] = []
        self.size = 0

    def add(self, features: Singles, outcomes: Any, kept: Flags, sizes: Integers) -> None:
        """`sizes` is each event's number of rows."""
        if kept.any() and self.size < self.most:
            part = features.T[: sizes.sum()][kept.repeat(sizes)]
            # The copy lets go of the compressor's buffer, which is as large as its input.
            self._values.append(bytes(memoryview(zstandard.compress(part.tobytes(), 1))))
            self._extremes += [part.min(axis=0), part.max(axis=0)]
            self._outcomes.append([column[kept] for column in outcomes])
            self._sizes.append(sizes[kept])
            self.size += part.size

    def merge(self, other: "Rows") -> None:
        if self.size < self.most:
            self._values += other._values
            self._extremes += other._extremes
            self._outcomes += other._outcomes
            self._sizes += other._sizes
            self.size += other.size

    def take(self, needed: Flags) -> tuple[Singles, Flags, Any, Integers]:
        """The values of the features that vary or are `needed`, which those are, the outcomes and the
        sizes."""
        used = needed | (np.ptp(self._extremes, axis=0) > 0)
        sizes, outcomes = (
            np.concatenate(self._sizes),
            Outcome._make(map(np.concatenate, zip(*self._outcomes, strict=True))),
        )
        values, start = np.empty((sizes.sum(), used.sum()), np.float32), 0
        while self._values:  # each part is freed once it is copied
            part = np.frombuffer(zstandard.decompress(self._values.pop(0)), np.float32).reshape(-1, len(used))
            values[start : (start := start + len(part))] = part[:, used]
        return values, used, outcomes, sizes


class Examples:
    """Every event of a journey is an example, not only its last: the last click gives away the purchase."""

    def __init__(self, schema: Schema, threads: int = 1, room: Sequence[int] | None = None) -> None:
        """`room` is as `room_in_shard` gives it."""
        example = Events.example(schema)
        self._event_groups = event_features.FEATURES.groups(example)
        self._offer_groups = touch_features.FEATURES.groups(Offers(example))
        shared = [name for name in self._event_groups if event_features.is_shared(name)]
        self._inputs = Inputs(list(self._event_groups), list(self._offer_groups), shared)
        self._matrices, self._threads = self._inputs.bind(schema), threads
        self._rng = np.random.default_rng(0)
        self.rows = [Rows(most) for most in room or [_MAX_VALUES] * 4]
        self._purchases, self._any_clicks, self._choices, self._clicks = self.rows

    @property
    def full(self) -> bool:
        """Whether more examples would add little: the plentiful kinds have all that is kept."""
        return max(self._purchases.size, min(self._choices.size, self._clicks.size)) >= _MAX_VALUES

    def room_in_shard(self) -> list[int]:
        """How many values are worth collecting elsewhere, for each predictor."""
        return [min(each.most - each.size, each.most // 16) for each in self.rows]

    def merge(self, rows: list[Rows]) -> None:
        """Add another's `rows`, of other customers."""
        for own, other in zip(self.rows, rows, strict=True):
            own.merge(other)

    def add(self, events: Events, outcomes: Sequence[Outcome]) -> None:
        of_events, of_offers = self._matrices(events)
        seen: Any = Outcome._make(map(np.array, zip(*outcomes, strict=True)))
        sizes, ones = events.listed.sizes, np.ones(len(outcomes), np.int64)
        self._purchases.add(of_events, seen, seen.weight > 0, ones)
        self._any_clicks.add(of_events, seen, (seen.clicked != UNKNOWN) & (seen.weight > 0), ones)
        drawn = (events.facts.is_action == 0) | (self._rng.random(len(sizes)) < _ACTIONS_KEPT)
        self._choices.add(of_offers, seen, (seen.bought >= 0) & (sizes > 1) & drawn, sizes)
        self._clicks.add(of_offers, seen, (seen.clicked >= 0) & (sizes > 1) & drawn, sizes)

    def fit(self, progress: Callable[[float], None] = lambda _: None) -> Calibrator:
        purchase = self._binary(self._purchases, True, "purchase_logit", "chain_logit")
        progress(0.25)
        any_click = self._binary(self._any_clicks, False, "click_logit")
        progress(0.5)
        # Clicks are the more plentiful, and guide the choice. A site that logs only one uses it for both.
        click = self._conditional(self._clicks, "clicked", "log_click", None) if self._clicks.size else None
        progress(0.75)
        choice = self._conditional(self._choices, "bought", "log_choice", click)
        progress(1.0)
        return Calibrator(self._inputs, purchase, any_click, choice, click or choice).pruned()

    def _binary(self, rows: Rows, buying: bool, *starts: str) -> Predictor:
        """It shrinks toward the average of the logits `starts`."""
        names = self._inputs.events
        prior = np.isin(names, starts) / len(starts)
        if not rows.size:
            return Predictor(prior)
        values, used, seen, _ = rows.take(prior != 0)
        ones = np.ones(len(values))
        if buying:
            journey, outcome = seen.journey, (seen.weight, seen.purchased * ones, seen.delay_cdf.clip(1e-3))
        else:  # each step has an outcome of its own
            journey, outcome = np.arange(len(ones)), (ones, (seen.clicked >= 0) * ones, ones)
        groups, numbers = (
            np.array(list(self._event_groups.values()))[used],
            _numbered(self._event_groups)[used],
        )
        for_trees = ~np.isin(groups, event_features.NOT_FOR_TREES)
        design = Design(
            values, numbers, prior[used], for_trees, numbers[np.isin(groups, event_features.ESSENTIAL)]
        )
        examples = Binary(seen.customer, journey, seen.step, seen.age, *outcome)
        predictor, drift = binary_predictor(design, examples, self._threads)
        predictor = predictor.among(used)
        predictor.weights[names.index(event_features.fading(drift.memory))] += drift.departure
        return predictor

    def _conditional(self, rows: Rows, outcome: str, start: str, guide: Predictor | None) -> Predictor:
        """A `guide` is another fit's predictor. This one may lean on it as a whole, through one weight."""
        own = len(self._inputs.offers)
        prior = np.pad(np.isin(self._inputs.offers, [start]) * 1.0, (0, len(self._inputs.shared)))
        if not rows.size:
            return guide or Predictor(prior)
        lean = 0 * prior if guide is None else guide.weights - prior
        values, used, seen, sizes = rows.take((prior != 0) | (lean != 0))
        design = Design(
            values, _numbered(self._offer_groups)[used[:own]], prior[used], np.ones(used.sum(), bool)
        )
        chosen = getattr(seen, outcome)
        return choice_predictor(design, sizes, chosen, seen.customer, lean[used], self._threads).among(used)


def _numbered(groups: dict[str, str]) -> Integers:
    return np.unique(list(groups.values()), return_inverse=True)[1]
