"""Penalised likelihood, with the strength of each group's Gaussian prior learned from the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from model.spec.arrays import Doubles, Flags, Integers

FIXED = -1
"""The group of a coefficient whose prior is not learned."""
_INTERCEPT_SD = 3.0
_MOST_STEPS = 60
_TOLERANCE = 0.005  # in the log posterior

Slopes = Callable[[], tuple[Doubles, Doubles]]
Likelihood = Callable[[Doubles], tuple[float, Slopes]]
"""Coefficients to the log likelihood, and a way to get its gradient and information matrix."""


@dataclass(frozen=True)
class Prior:
    """Independent normals. A group shares one standard deviation, which is exponential with mean `spread`."""

    mean: Doubles
    spread: Doubles
    group: Integers

    @classmethod
    def joined(cls, *priors: Self) -> Self:
        """One after another, with no group shared."""
        stride = 1 + max(prior.group.max() for prior in priors)
        groups = [np.where(p.group == FIXED, FIXED, p.group + i * stride) for i, p in enumerate(priors)]
        return cls(
            np.concatenate([prior.mean for prior in priors]),
            np.concatenate([prior.spread for prior in priors]),
            np.concatenate(groups),
        )

    def with_intercept(self, mean: float, sd: float = _INTERCEPT_SD) -> Self:
        return replace(self, mean=np.r_[mean, self.mean[1:]], spread=np.r_[sd, self.spread[1:]])


@dataclass(frozen=True)
class Estimate:
    """The Laplace approximation of a posterior."""

    mode: Doubles
    covariance: Doubles
    prior_sd: Doubles

    def draws(self, count: int, rng: np.random.Generator) -> Doubles:
        """[draw, coefficient]. The first is the mode."""
        noise = rng.standard_normal((count, len(self.mode)))
        noise[0] = 0
        return self.mode + noise @ np.linalg.cholesky(self.covariance).T


class Design:
    """Standardised regressors after a column of ones. Those that never vary are left out."""

    def __init__(self, regressors: Doubles, groups: Integers, expected_effects: Doubles) -> None:
        self.low, self.high = regressors.min(axis=0), regressors.max(axis=0)
        self._kept = np.flatnonzero(self.high - self.low > 1e-9)
        self._centre = regressors.mean(axis=0)[self._kept]
        # The floor keeps a rare level or a long tail from being granted a huge effect.
        self._scale = np.maximum(regressors.std(axis=0), (self.high - self.low) / 8)[self._kept]
        self.matrix = self.standardised(regressors)
        group = groups[self._kept]
        self.prior = Prior(
            np.zeros(1 + len(group)), np.r_[_INTERCEPT_SD, expected_effects[group]], np.r_[FIXED, group]
        )

    def standardised(self, regressors: Doubles) -> Doubles:
        matrix = np.ones((len(regressors), 1 + len(self._kept)))
        for at, source in enumerate(self._kept):  # one at a time, since a copy of them all is large
            matrix[:, 1 + at] = (regressors[:, source] - self._centre[at]) / self._scale[at]
        return matrix

    def natural(self, coefficients: Doubles) -> Doubles:
        """Restate coefficients (the last axis) as an intercept and a slope per unit of each regressor."""
        slopes = coefficients[..., 1:] / self._scale
        out = np.zeros((*coefficients.shape[:-1], 1 + len(self.low)))
        out[..., 0] = coefficients[..., 0] - slopes @ self._centre
        out[..., 1 + self._kept] = slopes
        return out


def at_most(chosen: Flags, count: int) -> Integers:
    """The chosen rows, or a fixed random sample of them, which bounds the cost of a fit."""
    rows = np.flatnonzero(chosen)
    if len(rows) <= count:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def _learn_spread(prior: Prior, sd: Doubles, information: Doubles, pull: Doubles) -> Doubles:
    """Move each group's τ toward the mode of log τ, under a quadratic likelihood.

    With γ of the group's coefficients determined by the data, that mode has τ² (γ + τ / spread) = Σβ² + τ².
    This is MacKay's evidence update, but it cannot collapse to zero, and it rests at `spread` without data.
    """
    learned = prior.group != FIXED
    group = prior.group[learned]
    sd = sd.copy()
    for _ in range(3):
        covariance = np.linalg.inv(information + np.diag(sd**-2))
        squares = np.bincount(group, ((covariance @ pull) ** 2)[learned])[group]
        determined = np.bincount(group, (1 - np.diag(covariance) / sd**2)[learned])[group]
        tau = sd[learned]
        sd[learned] = np.sqrt((squares + tau**2) / (determined + tau / prior.spread[learned]))
    return sd


def maximise(likelihood: Likelihood, prior: Prior, start: Estimate | None = None) -> Estimate:
    """Take damped Newton steps, each after an update of the groups' standard deviations."""
    mode, sd = (start.mode, start.prior_sd) if start else (prior.mean, prior.spread)
    value, slopes = likelihood(mode)

    def penalty(coefficients: Doubles) -> float:
        return float(np.sum(((coefficients - prior.mean) / sd) ** 2) / 2)

    for _ in range(_MOST_STEPS):
        gradient, information = slopes()
        sd = _learn_spread(prior, sd, information, gradient + information @ (mode - prior.mean))
        covariance = np.linalg.inv(information + np.diag(sd**-2))
        ascent = gradient - (mode - prior.mean) / sd**2
        step = covariance @ ascent
        promised = step @ ascent
        before = value - penalty(mode)
        for length in 0.5 ** np.arange(20) / max(1, np.abs(step).max() / 2):
            trial = mode + length * step
            trial_value, trial_slopes = likelihood(trial)
            if trial_value - penalty(trial) >= before + 0.2 * length * promised:
                mode, value, slopes = trial, trial_value, trial_slopes
                break
        if value - penalty(mode) - before < _TOLERANCE:
            break
    return Estimate(mode, np.asarray(covariance, np.float64), sd)


def logit_likelihood(matrix: Doubles, yes: Doubles, no: Doubles) -> Likelihood:
    """`yes` and `no` are each row's counts, which may be fractions."""
    total = yes + no

    def likelihood(coefficients: Doubles) -> tuple[float, Slopes]:
        odds = matrix @ coefficients

        def slopes() -> tuple[Doubles, Doubles]:
            chance = expit(odds)
            weighted = matrix * np.sqrt(total * chance * (1 - chance))[:, None]
            return (yes - total * chance) @ matrix, weighted.T @ weighted

        return float(yes @ odds - total @ np.logaddexp(0, odds)), slopes

    return likelihood
