"""Calling every kernel once, so that each is compiled or loaded before the first real event."""

from model.facts import Facts
from worker.domain.page import Page
from worker.events.event import Event, Kind
from worker.journeys.tally import Tally
from worker.journeys.tracker import Move
from worker.scores import counted
from worker.scoring.inference import Inference
from worker.scoring.steps import Browse, Step, complete


def rehearse(inference: Inference) -> None:
    """Two journeys see a filtered page of one offer, and the first is bought."""
    model, search, state = inference.model, inference.domain.search({}), inference.start()
    shown = Event(Kind.PAGE, "", "", 0, filters=list(model.encoding.filters))
    page = Page(search, "", False, 1, b'[""]', bytes(8 * len(model.encoding.offer)))
    facts, fetch = Facts._make([1.0] * len(Facts._fields)), {shown.key: shown}.__getitem__
    state.tracker.open = [Tally(number, "", [], search, 0, 0, 0, pages=1) for number in range(2)]
    steps: list[Step] = []
    for tally in state.tracker.open:
        step = inference.observe(state, Move(shown, tally, shown.key, [], facts, page), fetch, steps)
    assert isinstance(step, Browse)
    step.score, step.raw = counted(tally), True
    purchase = Event(Kind.PURCHASE, "", "", 0, offer_id="")
    inference.observe(state, Move(purchase, state.tracker.open[0], shown.key, []), fetch, steps)
    complete(steps)
    assert step.evidence is not None
    model.stage.apply(step.evidence)
