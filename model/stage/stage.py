"""The fitted stage, and the published chances that it gives."""

import math
from dataclasses import dataclass

import numpy as np

from model.arrays import Doubles, Singles
from model.jit import inlined, kernel
from model.stage import features
from model.stage.features import Evidence

_LEAST = 1e-9


@dataclass(frozen=True)
class Stage:
    moment: Doubles  # [purchase or any click, feature + 1]: two logits, each with its intercept last
    offer: Doubles  # [choice or click, feature]: two conditional logits

    def apply(self, evidence: Evidence, layout: Doubles) -> tuple[float, Singles, Singles]:
        """`p_purchase`, then each offer's `p_click` and `p_choice`."""
        return _apply(*evidence, layout, self.moment, self.offer)

    def position_pull(self, evidence: Evidence, layout: Doubles, in_clicks: float) -> Singles:
        """What each offer's place adds to its log `p_choice`, against the average place.

        `in_clicks` is the structural effect of log(position), which arrives through `p_click`.
        """
        values = features.offer_features(evidence.facts, *evidence[4:], layout)
        groups = features.offer_groups(layout, evidence.matrix.shape[1])
        weights = self.offer[0] * np.isin(groups, (features.Group.POSITION, features.Group.NEARNESS))
        weights[features.LOG_POSITION] += self.offer[0, features.CLICK] * in_clicks
        pull = weights @ values
        return (pull - pull.sum() / max(pull.size, 1)).astype(np.float32)


@inlined
def _chance(weights: Doubles, values: Doubles) -> float:
    utility = weights[values.size]
    for feature in range(values.size):
        utility += weights[feature] * values[feature]
    return 1 / (1 + math.exp(-min(max(utility, -12.0), 12.0)))


@kernel
def _shares(weights: Doubles, values: Singles, total: float) -> Singles:
    count = values.shape[1]
    shares = np.zeros(count, np.float32)
    for feature in range(values.shape[0]):
        weight = np.float32(weights[feature])
        for offer in range(count):
            shares[offer] += weight * values[feature, offer]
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
    facts: Doubles,
    covariates: Doubles,
    p_purchase: float,
    p_chain: float,
    table: Singles,
    matrix: Singles,
    p_click: Singles,
    p_choice: Singles,
    marks: Singles,
    anchor: Singles,
    layout: Doubles,
    moment_weights: Doubles,
    offer_weights: Doubles,
) -> tuple[float, Singles, Singles]:
    moment = features.moment_features(
        facts, covariates, p_purchase, p_chain, table, matrix, p_click, p_choice, marks
    )
    offers = features.offer_features(facts, table, matrix, p_click, p_choice, marks, anchor, layout)
    clicks = _shares(offer_weights[1], offers, _chance(moment_weights[1], moment))
    return _chance(moment_weights[0], moment), clicks, _shares(offer_weights[0], offers, 1.0)
