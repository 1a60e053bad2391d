"""Fit the visit model."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from model.spec.arrays import Doubles, Integers
from model.spec.facts import VISIT_GAP, Facts, Moments, Then
from model.spec.regression import Design, Estimate, at_most
from model.visits import features
from model.visits.eventual import fit_continuations
from model.visits.returns import Returns
from model.visits.scores import Equation, Score, VisitModel
from model.visits.transitions import fit_transitions

MOST_MOMENTS = 300_000
"""Beyond this, a random sample of the moments is used."""
_MOST_STEPS = 30_000


def select(moments: Moments, rows: Integers) -> Moments:
    return Moments(**{name: column[rows] for name, column in vars(moments).items()})


def design_of(moments: Moments) -> Design:
    facts, covariates = moments.facts, moments.covariates
    groups = features.groups(covariates.shape[1])
    if not len(facts):  # one blank row varies in nothing
        facts, covariates = np.zeros((1, len(Facts._fields))), np.zeros((1, covariates.shape[1]))
    design = Design(features.regressors(facts, covariates), groups, features.EXPECTED_EFFECTS)
    design.matrix = design.matrix[: len(moments.then)]
    return design


def _continuations(model: VisitModel, design: Design, buy_on_return: Estimate, moments: Moments) -> Doubles:
    rows = at_most(moments.then[:-1] == Then.EVENT, _MOST_STEPS)
    first, second = select(moments, rows), select(moments, rows + 1)
    before, after = (design.standardised(features.regressors(m.facts, m.covariates)) for m in (first, second))
    scores = model.score_all(second.facts, second.covariates)
    f, p = scores[:, Score.END_VISIT], scores[:, Score.BUY]
    back, at_once = f * (1 - p) * scores[:, Score.REVISIT], expit(after @ buy_on_return.mode)
    parts = np.array([f * p + back * at_once, 1 - f, back * (1 - at_once)])
    last = moments.then != Then.EVENT
    usual = (np.sum(moments.then == Then.PURCHASE) + 0.1) / (last.sum() + 1)
    return fit_continuations(before, after, (first.wait >= VISIT_GAP).astype(np.int64), parts, usual)


def fit(moments: Moments, idle: float) -> VisitModel:
    """`idle` is the seconds of silence after which a journey expires. Thin data gives the priors' scores."""
    rows = at_most(np.ones(len(moments.then), np.bool_), MOST_MOMENTS)
    sample = moments if len(rows) == len(moments.then) else select(moments, rows)
    design = design_of(sample)
    transitions = fit_transitions(design, sample)
    returns = Returns.of(transitions.returns.mode).quick_first()
    coefficients = np.zeros((len(Equation), design.matrix.shape[1]))
    coefficients[Equation.END] = transitions.end.mode
    coefficients[Equation.BUY] = transitions.buy.mode
    coefficients[Equation.BACK] = returns.back
    coefficients[Equation.QUICK] = returns.quick
    coefficients[Equation.STRETCH] = returns.stretch
    coefficients[Equation.BUY_ON_RETURN] = transitions.buy_on_return.mode
    model = VisitModel(
        design.natural(coefficients),
        np.array([design.low, design.high]),
        transitions.page_rates,
        np.concatenate([returns.shape, returns.scale, returns.persistence]),
        float(idle),
    )
    coefficients[Equation.AFTER_NEXT :] = _continuations(model, design, transitions.buy_on_return, moments)
    return replace(model, weights=design.natural(coefficients))
