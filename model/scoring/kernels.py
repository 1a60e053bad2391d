"""The steps taken at nearly every event, each as one kernel, because calls from Python are dear.

For the same reason they fill arrays that they are given: returning one costs three times as much.
"""

import numpy as np

from model import design, names
from model.arrays import Doubles, Integers, Singles
from model.dataset import NO_CLICK
from model.jit import borrow, kernel
from model.online import steps
from model.online.steps import Globals
from model.stage.moment import moment_features
from model.stage.offers import Past, offer_features
from model.stage.stage import apply
from model.visits.scores import Score, score_moment

Listed = tuple[Singles, Integers, int, bool]
"""A list's table and names, its page's type, and whether it is a second leg."""

Occasion = tuple[Listed, Integers, int]
"""A click occasion: its list, the journey's clicks before it, and an offer's index, SEARCH or LEAVE."""

Fitted = tuple[
    Globals,
    Doubles,
    bool,
    tuple[Doubles, Doubles, Doubles, Doubles, float],
    tuple[Doubles, Doubles],
    tuple[Integers, Singles],
]
"""The filter's globals; the layout; whether purchases name their offer; the fields of the `VisitModel` and
of the `Stage`; and the order and units that `publish` takes."""

_SCORES, _EVENTUAL = len(Score), int(Score.EVENTUAL_PURCHASE)


@kernel
def _page(listed: Listed, clicks: Integers, layout: Doubles, attributes: int) -> steps.Page:
    table, ids, page_type, second_leg = listed
    if len(table) == 0:  # one blank offer
        return np.zeros((1, attributes), np.float32), page_type, np.zeros(1, np.bool_)
    return design.expand(table, layout, attributes), page_type, names.clicked_before(ids, second_leg, clicks)


@kernel
def learn(model: Globals, layout: Doubles, customer: Singles, journey: Singles, choice: Occasion) -> None:
    listed, clicks, outcome = choice
    page = _page(listed, clicks, layout, len(model[2]))
    steps.click(model, steps.meet(model, customer, journey), journey, page, outcome)


@kernel
def publish(summary: Singles, order: Integers, units: Singles, contexts: int, out: Singles) -> int:
    """Write these entries of a belief's summary, contexts first, in these units. Give the likeliest."""
    best = 0
    for at in range(len(order)):
        out[at] = summary[np.uint64(order[at])] * units[at]
    for at in range(contexts):
        best = at if out[at] > out[best] else best
    return best


@kernel
def foresee(
    fitted: Fitted,
    customer: Singles,
    journey: Singles,
    choice: Occasion,
    listed: Listed,
    considered: Singles,
    past: Past,
    packed_facts: bytes,
    covariates: Doubles,
    raw: bool,
    out: Singles,
) -> tuple[float, int, Doubles | None, Singles | None]:
    """Learn from the choice, unless its outcome is NO_CLICK, and forecast from the posterior that it leaves.

    `out` gets what `publish` writes, the visit's scores, `p_click` and `p_choice`. Gives `p_purchase` and the
    most probable context. If `raw`, the chances are void, and the stage's features follow.
    """
    model, layout, itemised, visits, stage, (order, units) = borrow(fitted)
    customer, journey, choice, listed, considered, past, covariates, out = borrow(
        (customer, journey, choice, listed, considered, past, covariates, out)
    )
    (_, doubts, rho, _), (table, ids, page_type, _), (earlier, earlier_clicks, outcome) = (
        model,
        listed,
        choice,
    )
    attributes, count, clicks = len(rho), len(table), past[0]
    facts = np.frombuffer(packed_facts, np.float64).copy()
    visit, chances = out[len(units) : len(units) + _SCORES], out[len(units) + _SCORES :]
    weights, limits, page_rates, mixture, idle = visits
    score_moment(facts, covariates, weights, limits, page_rates, mixture, idle, visit)

    posterior = steps.meet(model, customer, journey)
    if outcome != NO_CLICK:
        steps.click(model, posterior, journey, _page(earlier, earlier_clicks, layout, attributes), outcome)
    page = _page(listed, clicks, layout, attributes)
    basket = design.basket(considered, layout, attributes, itemised)
    summary, p_purchase, p_click, p_choice = steps.forecast(model, customer, posterior, page, basket)
    context = publish(summary, order, units, len(doubts), out)

    matrix, p_click, p_choice = page[0][:count], p_click[:count], p_choice[:count]
    p_chain, shortlist, means = (
        np.float64(visit[_EVENTUAL]),
        clicks[: len(clicks) * itemised],
        summary[: attributes + 1],
    )
    moment = moment_features(
        facts, covariates, p_purchase, p_chain, p_click, p_choice, page_type, basket, shortlist, means
    )
    offers = offer_features(facts, table, matrix, p_click, p_choice, ids, past, considered, layout)
    if not raw:
        p_purchase = apply(moment, offers, stage[0], stage[1], chances[:count], chances[count:])
    return p_purchase, context, moment if raw else None, offers if raw else None
