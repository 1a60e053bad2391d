"""Calling every kernel once, so that each is compiled or loaded before the first real event."""

from model.facts import Facts
from worker.domain.page import Page
from worker.events.event import Event, Kind
from worker.journeys.tally import Tally
from worker.journeys.tracker import Move
from worker.scoring.forecaster import Forecaster
from worker.scoring.inference import Inference
from worker.scoring.state import State


def rehearse(inference: Inference, forecaster: Forecaster) -> None:
    """A page of one offer, which is clicked twice and then bought."""
    inference.filter.warm_up()
    search, state = inference.domain.search({}), State(belief=inference.filter.customer())
    tally, shown = Tally(0, "", search, search, 0, 0, 0, pages=1), Event(Kind.PAGE, "", "", 0)
    page = Page(search, "", False, 1, b'[""]', bytes(8 * len(inference.encoding.offer)))
    facts, fetch = Facts._make([1.0] * len(Facts._fields)), {shown.key: shown}.__getitem__
    click = Move(Event(Kind.CLICK, "", "", 0, offer_id=""), tally, shown.key, [], facts)
    for move in Move(shown, tally, shown.key, [], facts, page), click, click:
        inference.observe(state, move, fetch)
    inference.model.stage.apply(forecaster.evidence(state, click)[-1])
    summary = inference.observe(
        state, Move(Event(Kind.PURCHASE, "", "", 0, offer_id=""), tally, shown.key, []), fetch
    )
    assert summary is not None
    forecaster.final(summary)
