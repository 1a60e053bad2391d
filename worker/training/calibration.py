"""Fitting the calibrating stage, by replaying customers through the production scoring path."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from model.stage.features import Evidence
from model.stage.fit import Examples
from model.stage.stage import Stage
from worker.domain.domain import Domain
from worker.events.event import SECOND, Event, Kind
from worker.fitted import Model
from worker.journeys.hindsight import views
from worker.journeys.history import Histories, follow, shuffled
from worker.journeys.outcomes import outcomes
from worker.journeys.tracker import Move
from worker.progress import Progress
from worker.scoring.listing import Listing
from worker.scoring.scorer import Scorer

_MOST_FORECASTS = 100_000
_MOST_OF_ONE_CUSTOMER = 1_000
_MOST_VIEWS = 20  # each is replayed from its start


def calibrate(model: Model, histories: Histories, domain: Domain, seed: int, progress: Progress) -> Stage:
    """The model's own stage is not used."""
    scorer, encoding, now = Scorer(domain, model), model.encoding, model.data_end
    examples, count = Examples(encoding.layout, len(encoding.attributes), encoding.covariate_count), 0
    for customer, history in enumerate(shuffled(histories, seed)):
        events = [
            replace(each, page=domain.read(each)) if each.kind is Kind.PAGE else each for each in history
        ]
        results = {
            step.event.key: (journey.purchase is not None, outcome)
            for journey in follow(events, domain).journeys
            for step, outcome in zip(journey.steps, outcomes(journey, now), strict=True)
        }
        for move, listing, evidence in islice(_as_served(scorer, events), _MOST_OF_ONE_CUSTOMER):
            if move.event.key not in results:
                continue  # a later sign-in showed it to be a price check
            purchased, outcome = results[move.event.key]
            same_list = listing and outcome.listed and listing.key == outcome.listed.event.key
            picks = (outcome.bought, outcome.clicked) if same_list else (-1, None)
            matured = model.remaining.matured((now - move.tally.last_event_at) / SECOND)
            examples.add(evidence, customer, move.tally.pages + move.tally.clicks, purchased, matured, *picks)
            count += 1
        progress(max(count / _MOST_FORECASTS, customer / len(histories)) * 0.9)
        if count >= _MOST_FORECASTS:
            break
    return examples.fit()


def _as_served(scorer: Scorer, events: list[Event]) -> Iterator[tuple[Move, Listing | None, Evidence]]:
    """Each page and click, from the history known then: a visitor is a stranger until they sign in."""
    for view, since in islice(views(events, events[0].time - 1), _MOST_VIEWS):
        yield from scorer.evidence(view, since)
