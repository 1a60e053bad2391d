"""The fitted stage, and the published chances that it gives.

Each of its four predictors is a matrix. Its columns are the moment's features, for offers also the offer's
features, then a bias and an output weight. Its first row is linear, and the rest are rectified hidden units.
"""

import math
from dataclasses import dataclass

import numpy as np

from model.arrays import Doubles, Integers, Singles
from model.jit import inlined, kernel
from model.stage.features import Evidence, Group
from model.stage.offers import CLICK, LOG_POSITION

_LEAST = 1e-9


@dataclass(frozen=True)
class Stage:
    moment: Doubles  # two logits: a purchase, and a click as the next action
    offer: Doubles  # two conditional logits: the offer bought, and the offer clicked

    def apply(self, evidence: Evidence) -> tuple[float, Singles, Singles]:
        """`p_purchase`, then each offer's `p_click` and `p_choice`."""
        return _apply(evidence.moment, evidence.offers, self.moment, self.offer)

    def without_position(self, evidence: Evidence, groups: Integers, in_clicks: float) -> Singles:
        """`p_choice` if every offer had the list's average place.

        `in_clicks` is the structural effect of log(position), which arrives through `p_click`.
        """
        offers = evidence.offers.copy()
        placed = np.isin(groups, (Group.POSITION, Group.NEARNESS))
        offers[placed] = offers[placed].sum(axis=1, keepdims=True) / max(offers.shape[1], 1)
        offers[CLICK] -= in_clicks * (evidence.offers[LOG_POSITION] - offers[LOG_POSITION])
        return self.apply(Evidence(evidence.moment, offers))[2]


@inlined
def _input(weights: Doubles, unit: int, moment: Doubles) -> float:
    total = weights[unit, weights.shape[1] - 2]
    for feature in range(moment.size):
        total += weights[unit, feature] * moment[feature]
    return total


@kernel
def _chance(weights: Doubles, moment: Doubles) -> float:
    utility = _input(weights, 0, moment)
    for unit in range(1, weights.shape[0]):
        output = weights[unit, weights.shape[1] - 1]
        if output != 0:
            utility += output * max(_input(weights, unit, moment), 0.0)
    return 1 / (1 + math.exp(-min(max(utility, -12.0), 12.0)))


@kernel
def _shares(weights: Doubles, moment: Doubles, offers: Singles, total: float) -> Singles:
    features, count = offers.shape
    shares, level = np.zeros(count, np.float32), np.empty(count, np.float32)
    for unit in range(weights.shape[0]):
        output, floor = np.float32(weights[unit, weights.shape[1] - 1]), np.float32(0 if unit else -1e30)
        if output == 0:
            continue
        start = _input(weights, unit, moment)
        for offer in range(count):
            level[offer] = start
        for feature in range(features):
            weight = np.float32(weights[unit, moment.size + feature])
            for offer in range(count):
                level[offer] += weight * offers[feature, offer]
        for offer in range(count):
            shares[offer] += output * max(level[offer], floor)
    highest, mass = -math.inf, 0.0
    for offer in range(count):
        highest = max(highest, shares[offer])
    for offer in range(count):
        shares[offer] = math.exp(shares[offer] - highest) + _LEAST
        mass += shares[offer]
    for offer in range(count):
        shares[offer] *= total / mass
    return shares


@kernel
def _apply(
    moment: Doubles, offers: Singles, logits: Doubles, choices: Doubles
) -> tuple[float, Singles, Singles]:
    p_click = _shares(choices[1], moment, offers, _chance(logits[1], moment))
    return _chance(logits[0], moment), p_click, _shares(choices[0], moment, offers, 1.0)
