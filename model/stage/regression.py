"""Logits whose coefficients shrink toward a prior mean, by as much as the evidence asks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit

from model.arrays import Doubles, Integers, Singles

# The hyperprior: each group is taken to have shown this many effects of this size for a standardised feature.
_PRIOR_EFFECTS = 1.0
_PRIOR_SD = 0.1
_ROUNDS = 30


@dataclass(frozen=True)
class _Slope:
    log_likelihood: float
    scores: Doubles  # [observation, feature]
    information: Doubles


def fit_binary(
    features: Doubles,
    outcomes: Doubles,
    visible: Doubles,
    customers: Integers,
    groups: Integers,
    structural: int,
) -> Doubles:
    """Coefficients, then an intercept. An outcome that is bound to happen is seen with chance `visible`."""
    count, width = features.shape
    weights = np.zeros(width + 1)
    weights[structural] = 1.0
    if count == 0:
        return weights
    centre, scale = features.mean(axis=0), _floor(features.std(axis=0))
    design = np.column_stack(((features - centre) / scale, np.ones(count)))
    offset = features[:, structural]

    def slope(change: Doubles) -> _Slope:
        utility = offset + design @ change
        chance, against = expit(utility), expit(-utility)
        unseen = np.maximum(against + chance * (1 - visible), 1e-300)
        residual = np.where(outcomes > 0, against, -visible * chance * against / unseen)
        curvature = visible * chance * against * against / unseen
        total = np.where(outcomes > 0, log_expit(utility), np.log(unseen)).sum()
        return _Slope(float(total), design * residual[:, None], (design.T * curvature) @ design)

    change = _shrink(slope, np.append(groups, -1), customers)
    weights[:width] += change[:width] / scale
    weights[width] = change[width] - (change[:width] / scale) @ centre
    return weights


def fit_choice(
    features: Singles,
    starts: Integers,
    chosen: Integers,
    customers: Integers,
    groups: Integers,
    prior: Doubles,
) -> Doubles:
    """A conditional logit over lists, which are runs of rows of `features`. The features are overwritten."""
    if chosen.size == 0:
        return prior
    sizes = np.diff(starts)
    rows = np.arange(len(features))

    def within_lists(weights: Doubles) -> Singles:
        return sparse.csr_array((weights.astype(np.float32), rows, starts)) @ features

    for mean, start, size in zip(within_lists(np.repeat(1 / sizes, sizes)), starts, sizes, strict=False):
        features[start : start + size] -= mean
    offset = features @ prior.astype(np.float32)
    scale = _floor(np.sqrt(np.einsum("ij,ij->j", features, features, dtype=np.float64) / len(features)))
    features /= scale.astype(np.float32)
    picked = starts[:-1] + chosen

    def slope(change: Doubles) -> _Slope:
        utility = (offset + features @ change.astype(np.float32)).astype(np.float64)
        utility -= np.repeat(np.maximum.reduceat(utility, starts[:-1]), sizes)
        utility -= np.repeat(np.log(np.add.reduceat(np.exp(utility), starts[:-1])), sizes)
        chance = np.exp(utility)
        expected = within_lists(chance).astype(np.float64)
        information = -expected.T @ expected
        for start in range(0, len(features), 20_000):
            block = slice(start, start + 20_000)
            rooted = features[block] * np.sqrt(chance[block, None] + 1e-12).astype(np.float32)
            information += rooted.T @ rooted
        return _Slope(float(utility[picked].sum()), features[picked] - expected, information)

    return prior + _shrink(slope, groups, customers) / scale


def _floor(scale: Doubles) -> Doubles:
    """A feature that barely varied in training must not be blown up, in case it varies later."""
    return np.maximum(scale, 0.1)


def _shrink(slope: Callable[[Doubles], _Slope], groups: Integers, customers: Integers) -> Doubles:
    """The posterior mode under a normal prior for each group, whose variance maximises the evidence (MacKay).

    One customer's forecasts share their outcomes, so the likelihood is tempered by the design effect that
    a sandwich estimate finds. Group -1 has a fixed, wide prior.
    """
    _, owner = np.unique(customers, return_inverse=True)
    by_customer = sparse.csr_array((np.ones(owner.size), (owner, np.arange(owner.size))))
    precision = np.where(groups < 0, 1 / 3.0**2, 1 / 0.3**2)
    change, temper = np.zeros(groups.size), 1.0
    here = slope(change)
    for _ in range(_ROUNDS):
        gradient, information = here.scores.sum(axis=0), here.information
        clustered = by_customer @ here.scores
        for _ in range(10):  # on the quadratic approximation, which costs no pass over the data
            covariance = np.linalg.inv(temper * information + np.diag(precision))
            target = covariance @ (temper * (gradient + information @ change))
            determined = 1 - precision * np.diag(covariance)
            for group in np.unique(groups[groups >= 0]):
                member = groups == group
                squares = np.square(target[member]).sum() + _PRIOR_EFFECTS * _PRIOR_SD**2
                precision[member] = (max(determined[member].sum(), 0.0) + _PRIOR_EFFECTS) / squares
        step = np.linalg.solve(
            temper * information + np.diag(precision), temper * gradient - precision * change
        )
        before = temper * here.log_likelihood - precision @ np.square(change) / 2
        for _ in range(12):
            there = slope(change + step)
            if temper * there.log_likelihood - precision @ np.square(change + step) / 2 >= before - 1e-3:
                break
            step /= 2
        else:
            break
        change, here = change + step, there
        together = np.sum((clustered @ covariance) * clustered)
        apart = np.sum((here.scores @ covariance) * here.scores)
        if np.abs(step).max() < 0.1:
            temper = min(1.0, apart / together) if together > 0 else 1.0
        if np.abs(step).max() < 2e-3:
            break
    return change
