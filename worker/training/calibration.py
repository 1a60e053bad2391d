"""Fitting the calibrating stage, by replaying customers through the production scoring path."""

from collections.abc import Callable
from itertools import islice

from model.stage.fit import Examples
from model.stage.stage import Stage
from worker.domain.domain import Domain
from worker.events.event import SECOND
from worker.fitted import Model
from worker.journeys.history import Histories, follow, shuffled
from worker.journeys.outcomes import outcomes
from worker.scoring.scorer import Scorer

_MOST_FORECASTS = 100_000
_MOST_OF_ONE_CUSTOMER = 1_000


def calibrate(
    model: Model, histories: Histories, domain: Domain, seed: int, progress: Callable[[float], None]
) -> Stage:
    """The model's own stage is not used."""
    scorer, encoding, now = Scorer(domain, model), model.encoding, model.data_end
    assert scorer.inference is not None
    covariates = encoding.covariates([None] * len(encoding.query)).size
    examples, count = Examples(encoding.layout, len(encoding.attributes), covariates), 0
    for customer, events in enumerate(shuffled(histories, seed)):
        journeys = {journey.journey_id: journey for journey in follow(events, domain).journeys}
        results = {name: outcomes(journey, now) for name, journey in journeys.items()}
        state = scorer.start()
        for move in islice(scorer.browse(state, events), _MOST_OF_ONE_CUSTOMER):
            name, age = move.tally.journey_id, (now - move.tally.last_event_at) / SECOND
            outcome, evidence = next(results[name]), scorer.inference.expect(state, move)[-1]
            purchased = journeys[name].purchase is not None
            examples.add(
                evidence, customer, purchased, model.remaining.matured(age), outcome.bought, outcome.clicked
            )
            count += 1
        progress(max(count / _MOST_FORECASTS, customer / len(histories)) * 0.9)
        if count >= _MOST_FORECASTS:
            break
    return examples.fit()
