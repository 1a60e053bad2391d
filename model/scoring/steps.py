"""The two steps taken at nearly every event, each as one kernel, because calls from Python are dear."""

import numpy as np

from model import design, names
from model.arrays import Doubles, Integers, Singles
from model.jit import inlined, kernel
from model.online import steps
from model.online.steps import Globals
from model.stage.moment import moment_features
from model.stage.offers import Past, offer_features
from model.visits.scores import Score, _score

Listed = tuple[Singles, Integers, int, bool]
"""A list's table and names, its page's type, and whether it is a second leg."""

Visits = tuple[Doubles, Doubles, Doubles, Doubles, float]
"""The fields of a `VisitModel`."""

_SCORES, _EVENTUAL = len(Score), int(Score.EVENTUAL_PURCHASE)


@inlined
def _page(listed: Listed, clicks: Integers, layout: Doubles, attributes: int) -> steps.Page:
    table, ids, page_type, second_leg = listed
    if len(table) == 0:  # one blank offer
        return np.zeros((1, attributes), np.float32), page_type, np.zeros(1, np.bool_)
    return design.expand(table, layout, attributes), page_type, names.clicked_before(ids, second_leg, clicks)


@kernel
def click(
    model: Globals,
    layout: Doubles,
    customer: Singles,
    journey: Singles,
    listed: Listed,
    clicks: Integers,
    outcome: int,
) -> None:
    """Learn from a click occasion, whose outcome is an offer's index, SEARCH or LEAVE."""
    steps.click(model, customer, journey, _page(listed, clicks, layout, len(model[2])), outcome)


@kernel
def foresee(
    model: Globals,
    visits: Visits,
    layout: Doubles,
    itemised: bool,
    customer: Singles,
    journey: Singles,
    listed: Listed,
    considered: Singles,
    past: Past,
    packed_facts: bytes,
    covariates: Doubles,
) -> tuple[Singles, Singles, Doubles, Singles]:
    """The belief's summary, the visit's scores, and the stage's features of the moment and of the offers."""
    attributes, table, clicks = len(model[2]), listed[0], past[0]
    facts, visit = np.frombuffer(packed_facts, np.float64).copy(), np.empty(_SCORES, np.float32)
    weights, limits, page_rates, mixture, idle = visits
    _score(facts, covariates, weights, limits, page_rates, mixture, idle, visit)

    page = _page(listed, clicks, layout, attributes)
    basket = design.basket(considered, layout, attributes, itemised)
    summary, p_purchase, p_click, p_choice = steps.forecast(model, customer, journey, page, basket)
    count = len(table)
    matrix, p_click, p_choice = page[0][:count], p_click[:count], p_choice[:count]
    moment = moment_features(
        facts,
        covariates,
        p_purchase,
        np.float64(visit[_EVENTUAL]),
        p_click,
        p_choice,
        listed[2],
        basket,
        clicks[: len(clicks) * itemised],
        summary[: attributes + 1],
    )
    offers = offer_features(facts, table, matrix, p_click, p_choice, listed[1], past, considered, layout)
    return summary, visit, moment, offers
