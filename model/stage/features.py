"""What the stage sees of a moment and of each offer on the latest page.

Features come in groups, and each group shares one prior variance. The first feature of each vector is the
structural forecast that the stage falls back to.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from model import design
from model.arrays import Doubles, Integers, Singles
from model.facts import HISTORY, Facts
from model.jit import inlined, kernel


class Evidence(NamedTuple):
    """One moment. With no page of offers yet, the arrays over offers are empty."""

    facts: Doubles
    covariates: Doubles
    p_purchase: float  # structural
    p_chain: float  # the visit model's chance of an eventual purchase
    table: Singles  # the page's offers, as in `model.design`
    matrix: Singles  # and their attributes
    p_click: Singles  # structural
    p_choice: Singles
    marks: Singles  # [offer, Mark]
    anchor: Singles  # the table row of the offer last clicked on this leg, or empty


class Mark(IntEnum):
    CLICKS = 0  # in this journey
    RECENCY = 1  # 1 for the offer last clicked, 2 for the one before, 0 if never
    CLICKED_ELSEWHERE = 2  # in the customer's other journeys
    BOUGHT_ELSEWHERE = 3


class Group(IntEnum):
    STRUCTURE = 0
    FUNNEL = 1
    CUSTOMER = 2
    QUERY = 3
    POSITION = 4
    ATTRIBUTES = 5
    CURVES = 6
    LIKENESS = 7
    NEARNESS = 8
    CROSSED = 9


_FACTS = len(Facts._fields)
_IS_CLICK, _CLICKS, _PAGE_CLICKS = map(Facts._fields.index, ("is_click", "clicks", "page_clicks"))
_SECOND_LEG_CLICKS, _VISIT, _PAGES = map(Facts._fields.index, ("second_leg_clicks", "visit", "pages"))
_JOURNEYS, _PURCHASES = map(Facts._fields.index, ("other_journeys", "other_purchases"))
_DISCOUNT = Facts._fields.index("discount")
_MINUTES = {"page_time", "visit_time", "age"}
_DAYS = {"away", "away_total", "time_left", "since_other", "since_purchase", "tenure"}
_UNITS = np.array([60.0 if name in _MINUTES else 86400.0 if name in _DAYS else 1.0 for name in Facts._fields])
_OPTIONAL = np.array([Facts._fields.index(name) for name in ("time_left", "since_other", "since_purchase")])

_MOMENT_GROUPS = (
    [Group.STRUCTURE] * 3
    + [Group.FUNNEL] * HISTORY
    + [Group.CUSTOMER] * (_FACTS - HISTORY + _OPTIONAL.size + 2)
    + [Group.FUNNEL] * 12
    + [Group.CROSSED] * 12
)
_OFFER_GROUPS = (
    [Group.STRUCTURE] * 2
    + [Group.POSITION] * 4
    + [Group.FUNNEL] * 6
    + [Group.CUSTOMER] * 2
    + [Group.NEARNESS] * 5
    + [Group.CROSSED] * 5
)
_MOMENT_FIXED, _OFFER_FIXED = len(_MOMENT_GROUPS), len(_OFFER_GROUPS)
_CURVES = 6

PURCHASE, ANY_CLICK = 0, 2
"""The structural logits among a moment's features."""
CHOICE, CLICK = 0, 1
"""The structural log chances among an offer's features."""
LOG_POSITION = 2


def moment_groups(covariates: int, attributes: int) -> Integers:
    return np.array(_MOMENT_GROUPS + [Group.QUERY] * covariates + [Group.ATTRIBUTES] * attributes)


def offer_groups(layout: Doubles, attributes: int) -> Integers:
    numeric = int(np.isin(layout[:, design.KIND], (design.NUMBER, design.LOG_GAP)).sum())
    rest = (
        [Group.ATTRIBUTES] * attributes
        + [Group.LIKENESS] * len(layout)
        + [Group.CURVES] * (_CURVES * numeric)
    )
    return np.array(_OFFER_GROUPS + rest)


@inlined
def _logit(chance: float) -> float:
    chance = min(max(chance, 1e-5), 1 - 1e-5)
    return math.log(chance / (1 - chance))


@kernel
def moment_features(
    facts: Doubles,
    covariates: Doubles,
    p_purchase: float,
    p_chain: float,
    table: Singles,
    matrix: Singles,
    p_click: Singles,
    p_choice: Singles,
    marks: Singles,
) -> Doubles:
    count, attributes = matrix.shape
    out = np.zeros(_MOMENT_FIXED + covariates.size + attributes)
    any_click, best, last = 0.0, 0.0, -1
    for offer in range(count):
        any_click += p_click[offer]
        best = max(best, p_choice[offer])
        if marks[offer, Mark.RECENCY.value] == 1:
            last = offer
    structural, chain = _logit(p_purchase), _logit(p_chain)
    out[0], out[1], out[2] = structural, chain, _logit(any_click) if count else 0.0
    at = 3
    for fact in range(_FACTS):
        value = facts[fact] / _UNITS[fact]
        out[at + fact] = 0.0 if math.isnan(value) else value if fact == _DISCOUNT else math.log1p(value)
    at += _FACTS
    for fact in _OPTIONAL:
        out[at] = math.isnan(facts[fact])
        at += 1
    clicks, journeys = facts[_CLICKS], facts[_JOURNEYS]
    out[at] = math.log((facts[_PURCHASES] + 0.5) / (journeys + 3.0))
    out[at + 1] = journeys == 0
    at += 2
    second_leg = count > 0 and table[0, table.shape[1] - 1] != design.FIRST_LEG
    out[at], out[at + 1], out[at + 2], out[at + 3] = clicks > 0, clicks > 1, clicks > 2, clicks > 4
    out[at + 4], out[at + 5] = facts[_VISIT] > 1, facts[_PAGES] > 1
    out[at + 6], out[at + 7], out[at + 8] = facts[_SECOND_LEG_CLICKS] > 0, second_leg, count == 0
    out[at + 9] = math.log(max(count, 1))
    out[at + 10] = math.log(best) if count else 0.0
    out[at + 11] = math.log(p_choice[last] * count) if last >= 0 else 0.0
    at += 12
    clicked = math.log1p(clicks)
    for index, by in enumerate((clicked, 1.0 * (clicks > 0), math.log(facts[_PAGES]), math.log1p(journeys))):
        out[at + 2 * index], out[at + 2 * index + 1] = structural * by, chain * by
    out[at + 8], out[at + 9] = structural * structural, chain * chain
    out[at + 10], out[at + 11] = second_leg * facts[_IS_CLICK], clicked * facts[_IS_CLICK]
    at += 12
    for covariate in range(covariates.size):
        out[at + covariate] = covariates[covariate]
    at += covariates.size
    for offer in range(count):
        for attribute in range(attributes):
            out[at + attribute] += matrix[offer, attribute] * p_choice[offer]
    return out


@inlined
def _level(value: float, kind: int, scale: float) -> float:
    """A scale on which differences mean the same in any list: logarithmic for prices and the like."""
    return math.log1p(max(value, 0.0)) if kind == design.LOG_GAP else value / scale


@kernel
def offer_features(
    facts: Doubles,
    table: Singles,
    matrix: Singles,
    p_click: Singles,
    p_choice: Singles,
    marks: Singles,
    anchor: Singles,
    layout: Doubles,
) -> Singles:
    """[feature, offer]."""
    count, attributes = matrix.shape
    fields, numeric, last = layout.shape[0], 0, -1
    for field in range(fields):
        numeric += layout[field, design.KIND] >= design.NUMBER
    for offer in range(count):
        if marks[offer, Mark.RECENCY.value] == 1:
            last = offer
    out = np.zeros((_OFFER_FIXED + attributes + fields + _CURVES * numeric, count), np.float32)
    has_clicks, just_clicked, known = facts[_CLICKS] > 0, facts[_PAGE_CLICKS] > 0, facts[_JOURNEYS] > 0
    for offer in range(count):
        choice, depth = math.log(p_choice[offer]), math.log(np.float32(offer + 1))
        clicks, second_leg = marks[offer, Mark.CLICKS.value], table[offer, fields] != design.FIRST_LEG
        out[0, offer], out[1, offer] = choice, math.log(p_click[offer])
        out[2, offer], out[3, offer] = depth, offer == 0
        out[4, offer], out[5, offer] = offer / count, offer == count - 1
        if clicks > 0:
            out[6, offer], out[7, offer], out[8, offer] = 1.0, offer == last, math.log(clicks)
            out[9, offer], out[10, offer] = offer == last and just_clicked, just_clicked
            out[11, offer] = marks[offer, Mark.RECENCY.value] == 2
        out[12, offer] = marks[offer, Mark.CLICKED_ELSEWHERE.value]
        out[13, offer] = marks[offer, Mark.BOUGHT_ELSEWHERE.value]
        if last >= 0:
            out[14, offer], out[15, offer] = offer == last + 1, offer > last
            out[16, offer], out[17, offer] = math.log(np.float32(max(abs(offer - last), 1))), depth
            out[18, offer] = offer == 0
        out[19, offer], out[20, offer], out[21, offer] = (
            choice * has_clicks,
            choice * known,
            choice * second_leg,
        )
        out[22, offer], out[23, offer] = second_leg and clicks > 0, choice * (clicks > 0)
        for attribute in range(attributes):
            out[_OFFER_FIXED + attribute, offer] = matrix[offer, attribute]
    likeness = _OFFER_FIXED + attributes
    curves = likeness + fields
    for field in range(fields):
        reference = anchor[field] if anchor.size else math.nan
        if layout[field, design.KIND] < design.NUMBER:
            for offer in range(count):
                out[likeness + field, offer] = table[offer, field] == reference
            continue
        if layout[field, design.COLUMN] >= 0:
            _curves(table, matrix, layout, field, reference, out, likeness + field, curves)
        curves += _CURVES
    return out


@kernel
def _curves(
    table: Singles,
    matrix: Singles,
    layout: Doubles,
    field: int,
    reference: float,
    out: Singles,
    likeness: int,
    at: int,
) -> None:
    """How one number stands within its list, and how far it is from the offer last clicked."""
    count = table.shape[0]
    kind, column, scale = (
        int(layout[field, design.KIND]),
        int(layout[field, design.COLUMN]),
        layout[field, design.SCALE],
    )
    levels = np.empty(count)
    present, total, lowest, highest = 0, 0.0, math.inf, -math.inf
    for offer in range(count):
        levels[offer] = math.nan
        if not math.isnan(table[offer, field]):
            level = levels[offer] = _level(table[offer, field], kind, scale)
            present, total = present + 1, total + level
            lowest, highest = min(lowest, level), max(highest, level)
    mean, squares = total / max(present, 1), 0.0
    for offer in range(count):
        if not math.isnan(levels[offer]):
            squares += (levels[offer] - mean) ** 2
    spread = math.sqrt(squares / max(present, 1)) + 1e-3
    anchor = math.nan if math.isnan(reference) else _level(reference, kind, scale)
    for offer in range(count):
        level = levels[offer]
        if math.isnan(level):
            out[at, offer] = 1.0
            continue
        relative = min(max((level - mean) / spread, -3.0), 3.0)
        out[at + 1, offer], out[at + 2, offer] = min(matrix[offer, column] ** 2, 9.0), relative
        out[at + 3, offer], out[at + 4, offer] = relative * relative, min(max(level - mean, -3.0), 3.0)
        out[at + 5, offer] = (level == lowest) - 1.0 * (level == highest)
        if not math.isnan(anchor):
            out[likeness, offer] = math.sqrt(min(abs(level - anchor), 4.0))
