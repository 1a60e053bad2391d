"""The linear baselines: a ridge logit or conditional logit, and the chances that go with an ordering."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from model.spec.arrays import Doubles, Singles
from model.spec.regression import FIXED, Estimate, Prior, Slopes, maximise
from worker.tools.evaluation.problems import LARGE, Lists, Problem, held_out

_SPREADS = 0.005 * 2.0 ** np.arange(9)
"""Prior standard deviations of a standardised coefficient, from the strongest ridge to the weakest."""
_LEAST_SCALE = 0.1
_LEAST_SLOPE = 1e-6


@dataclass(frozen=True)
class Linear:
    weights: Doubles
    intercept: float = 0.0

    def scores(self, features: Doubles) -> Doubles:
        return features @ self.weights + self.intercept


def fit_logit(problem: Problem, features: Singles, toward: Linear | None = None) -> Linear:
    """The ridge pulls the coefficients to zero, or `toward` others. Held-out customers set its weight."""
    width = features.shape[1]
    prior = np.zeros(width) if toward is None else toward.weights
    centre = features.mean(axis=0, dtype=np.float64)
    design = np.ones((len(features), width + 1), np.float32)
    standard = design[:, :width]
    if isinstance(problem, Lists):
        means = problem.sums(features, np.repeat(1 / problem.sizes, problem.sizes))
        np.subtract(features, np.repeat(means, problem.sizes, axis=0), out=standard)
        design[:, width] = 0
    else:
        np.subtract(features, centre, out=standard, casting="same_kind")
    offset = problem.start + (standard @ prior.astype(np.float32)).astype(np.float64)
    squares = np.einsum("ij,ij->j", standard, standard, dtype=np.float64)
    scale = np.maximum(np.sqrt(squares / len(design)), _LEAST_SCALE)
    standard /= scale.astype(np.float32)

    def scores(change: Doubles) -> Doubles:
        return offset + design @ change.astype(np.float32)

    def solve(weights: Doubles, spread: float, start: Doubles) -> Doubles:
        def likelihood(change: Doubles) -> tuple[float, Slopes]:
            fit = problem.assess(scores(change))

            def slopes() -> tuple[Doubles, Doubles]:
                pull = (fit.slopes * np.repeat(weights, problem.sizes)).astype(np.float32)
                return -(pull @ design).astype(np.float64), problem.information(design, fit, weights)

            return -float(fit.losses @ weights), slopes

        sd = np.append(np.full(width, spread), 3.0)
        ridge = Prior(np.zeros(width + 1), sd, np.full(width + 1, FIXED))
        return maximise(likelihood, ridge, Estimate(start, np.empty(0), sd)).mode

    folds = held_out(problem)[: 1 if features.size > LARGE else None]
    modes = [np.zeros(width + 1)] * len(folds)
    best = np.inf, _SPREADS[0], modes[0]
    for spread in _SPREADS:
        modes = [solve(np.where(out, 0.0, 1.0), spread, mode) for out, mode in zip(folds, modes, strict=True)]
        loss = sum(problem.assess(scores(mode)).losses @ out for out, mode in zip(folds, modes, strict=True))
        if loss >= best[0]:
            break
        best = float(loss), spread, modes[0]
    change = solve(np.ones(len(problem.outcomes)), *best[1:])
    weights = prior + change[:width] / scale
    return Linear(weights, float(problem.start + change[width] - weights @ centre))


def fit_ranks(problem: Lists, features: Singles) -> Linear:
    """Every slope is kept positive, so that the chances follow the ordering whatever the data say of it."""
    design = features.astype(np.float64)

    def loss(weights: Doubles) -> tuple[float, Doubles]:
        fit = problem.assess(design @ weights)
        return float(fit.losses.mean()), fit.slopes @ design / len(fit.losses)

    width = design.shape[1]
    return Linear(minimize(loss, np.full(width, 0.3), jac=True, bounds=[(_LEAST_SLOPE, 8)] * width).x)
