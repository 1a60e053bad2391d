"""What a move does to a customer's and a journey's buffers, each as one kernel, because calls are dear.

For the same reason they fill bytes that they are given: returning an array costs several times as much.
"""

import numpy as np

from model import buffers, considered, design
from model.arrays import Doubles, Index, Integers, Singles
from model.considered import BELIEF, Listed
from model.dataset import LEAVE, NO_CLICK, NO_PURCHASE, SEARCH
from model.jit import borrow, borrowing, inlined, kernel, viewing
from model.names import name_of
from model.online import gaussians, steps
from model.scoring.fitted import Fitted
from model.stage.moment import moment_features
from model.stage.offers import offer_features
from model.stage.stage import apply
from model.visits.scores import Score, score_moment

_CLICKED, _BOUGHT = map(np.int64, (1, 2))
"""The parts of a customer's buffer after its belief: offers' names, each with the journey in which it was
first clicked, or bought."""
_REMEMBERED = 64
NOTE_ROOM = 24
"""The bytes that a customer's buffer may gain from one more."""

_SCORES, _EVENTUAL = len(Score), int(Score.EVENTUAL_PURCHASE)

Browsed = tuple[int, int, Listed, bytes, Listed, int]
"""A page or click: its journey's number; its time; the list that was clicked on or left for another search;
the offer clicked, as `considered.place` takes it; the latest list; and how many of its offers to consider."""


@viewing
def _belief(buffer: bytearray) -> Singles:
    return buffers.part(buffer, BELIEF, np.float32)


@viewing
def _noted(customer: bytearray, log: Index) -> Integers:
    return buffers.rows(customer, log, np.int64, 2)


@borrowing
def _note(customer: bytearray, log: Index, offer_id: bytes, number: int) -> None:
    name, noted = name_of(offer_id), _noted(customer, log)
    for row in range(len(noted)):
        if noted[row, 0] == name:
            return
    buffers.append(customer, log, (name, number), _REMEMBERED)


@inlined
def _keep_gaussians(fitted: Fitted, customer: bytearray, count: int) -> None:
    personal = len(fitted.filter[2]) + 1
    buffers.resize(customer, BELIEF, count * 2 * personal * (personal + 3))


@inlined
def _attributes(fitted: Fitted) -> int:
    return len(fitted.filter[2])


@kernel
def _page(journey: bytearray, layout: Doubles, attributes: int, listed: Listed) -> steps.Page:
    table = design.unpack(listed[0], len(layout))[1]
    if len(table) == 0:  # one blank offer
        return np.zeros((1, attributes), np.float32), listed[1], np.zeros(1, np.bool_)
    return (
        design.expand(table, layout, attributes),
        listed[1],
        considered.clicked_before(journey, layout, listed),
    )


@borrowing
def _publish(summary: Singles, order: Integers, units: Singles, contexts: int, out: Singles) -> int:
    """Gives the likeliest context."""
    best = 0
    for at in range(len(order)):
        out[at] = summary[np.uint64(order[at])] * units[at]
    for at in range(contexts):
        best = at if out[at] > out[best] else best
    return best


@kernel
def recall_others(fitted: Fitted, customer: bytearray, messages: bytes) -> bool:
    """Begin the customer's second Gaussian from the first and these messages. False if they will not do."""
    _keep_gaussians(fitted, customer, 2)
    both = _belief(customer)
    first, second = both[: len(both) // 2], both[len(both) // 2 :]
    for at in range(len(first)):
        second[at] = first[at]
    if not len(messages):
        return True
    return gaussians.recall(first, buffers.whole(messages, np.float32), _attributes(fitted) + 1, second)


@kernel
def count_other(
    fitted: Fitted, customer: bytearray, other: bytearray, matured: float, message: bytearray
) -> None:
    """Count an open journey in the customer's second Gaussian. Unless `message` is empty, fill it."""
    fitted, customer, other = borrow((fitted, customer, other))
    both, basket = (
        _belief(customer),
        considered.basket(other, fitted.layout, _attributes(fitted), fitted.itemised),
    )
    second = both[len(both) // 2 :]
    counted = steps.count_pending(fitted.filter, second, _belief(other), basket, matured * fitted.purchases)
    if len(message):
        gaussians.note_message(second, counted, _attributes(fitted) + 1, buffers.whole(message, np.float32))
    for at in range(len(second)):
        second[at] = counted[at]


@kernel
def use_filter(fitted: Fitted, customer: bytearray, journey: bytearray, probit: Singles) -> None:
    steps.use_filter(fitted.filter, _belief(customer), _belief(journey), probit)


@kernel
def note_purchase(customer: bytearray, offer_id: bytes, number: int) -> None:
    _note(customer, _BOUGHT, offer_id, number)


@kernel
def close(
    fitted: Fitted,
    customer: bytearray,
    journey: bytearray,
    left: Listed,
    unused: Singles,
    purchase: tuple[bool, Listed, bytes],
    scores: bytearray,
) -> int:
    """End a journey: `left` had no click, and the filters of these probits no use. `purchase` says whether
    it was bought, from which list, and which offer. Publishes its belief, and gives its likeliest context."""
    fitted, customer, journey, left = borrow((fitted, customer, journey, left))
    model, layout, attributes = fitted.filter, fitted.layout, _attributes(fitted)
    purchased, listed, offer_id = purchase
    if not purchased:  # no score is due, so the other open journeys need not be counted in
        _keep_gaussians(fitted, customer, 1)
    belief, own = _belief(customer), _belief(journey)
    posterior = steps.meet(model, belief, own)
    if len(left[0]) and fitted.clicks:
        steps.click(model, posterior, own, _page(journey, layout, attributes, left), np.int64(LEAVE))
    bought = considered.buy(journey, layout, listed, offer_id, fitted.itemised) if purchased else NO_PURCHASE
    basket = considered.basket(journey, layout, attributes, fitted.itemised)
    summary = steps.close(
        model, belief, posterior, own, unused, basket[: len(basket) * fitted.purchases], bought
    )
    _keep_gaussians(fitted, customer, 1)
    return _publish(summary, fitted.order, fitted.units, len(model[1]), buffers.whole(scores, np.float32))


@kernel
def browse(
    fitted: Fitted,
    customer: bytearray,
    journey: bytearray,
    move: Browsed,
    packed_facts: bytes,
    packed_covariates: bytearray,
    raw: bool,
    scores: bytearray,
) -> tuple[float, int, Doubles | None, Singles | None]:
    """Learn from a page or click. Unless `scores` is empty, forecast from the posterior that it leaves.

    `scores` gets the published belief, the visit's scores, `p_click` and `p_choice`. Gives `p_purchase` and
    the likeliest context, and if `raw` the stage's features.
    """
    fitted, customer, journey, move = borrow((fitted, customer, journey, move))
    out = buffers.whole(scores, np.float32)
    number, time, chosen_from, offer_id, listed, top = move
    model, layout, attributes, itemised = fitted.filter, fitted.layout, _attributes(fitted), fitted.itemised
    belief, own = _belief(customer), _belief(journey)
    offer = considered.place(layout, chosen_from, offer_id)
    outcome = offer if offer >= 0 else SEARCH if len(chosen_from[0]) and not len(offer_id) else NO_CLICK
    learning = fitted.clicks and outcome != NO_CLICK
    if learning or len(out):
        posterior = steps.meet(model, belief, own)
    if learning:
        steps.click(model, posterior, own, _page(journey, layout, attributes, chosen_from), outcome)
    if top:
        considered.show(journey, layout, listed, top)
    if offer >= 0:
        considered.click(journey, layout, chosen_from, offer, time)
        if fitted.customers:
            _note(customer, _CLICKED, offer_id, number)
    if len(out) == 0:
        return 0.0, 0, None, None

    page = _page(journey, layout, attributes, listed)
    basket = considered.basket(journey, layout, attributes, itemised)
    summary, p_purchase, p_click, p_choice = steps.forecast(model, belief, posterior, page, basket)
    context = _publish(summary, fitted.order, fitted.units, len(model[1]), out)

    facts, covariates = buffers.whole(packed_facts, np.float64), buffers.whole(packed_covariates, np.float64)
    visit, chances = out[len(fitted.order) :][:_SCORES], out[len(fitted.order) + _SCORES :]
    weights, limits, page_rates, mixture, idle = fitted.visits
    score_moment(facts, covariates, weights, limits, page_rates, mixture, idle, visit)

    (names, table), clicks = design.unpack(listed[0], len(layout)), considered.clicks(journey)
    count, past = len(table), (clicks, _noted(customer, _CLICKED), _noted(customer, _BOUGHT), number)
    matrix, p_click, p_choice = page[0][:count], p_click[:count], p_choice[:count]
    p_chain, shortlist, means = (
        np.float64(visit[_EVENTUAL]),
        clicks[: len(clicks) * itemised],
        summary[: attributes + 1],
    )
    moment = moment_features(
        facts, covariates, p_purchase, p_chain, p_click, p_choice, listed[1], basket, shortlist, means
    )
    offers = offer_features(
        facts, table, matrix, p_click, p_choice, names, past, considered.table(journey, layout), layout
    )
    if fitted.stage[0].size:
        p_purchase = apply(moment, offers, fitted.stage[0], fitted.stage[1], chances[:count], chances[count:])
    return p_purchase, context, moment if raw else None, offers if raw else None
