"""Where the chain is."""

from dataclasses import dataclass

import numpy as np

from model.spec.arrays import Doubles, Integers


@dataclass
class State:
    context: Integers  # [journey]
    mu: Doubles  # [customer, personal]

    weights: Doubles  # [context]
    order: Integers  # [stick]: the context that it gives its weight to
    discount: float
    strength: float
    query: Doubles  # [context, parameter]
    query_sd: Doubles  # [variable]

    theta: Doubles  # [context, size]: normal about `centre`, with sd |`spread`|
    centre: Doubles  # [size]
    spread: Doubles  # [size]: signed, so that it can pass through zero
    scale: Doubles  # [personal]: likewise signed
    factors: Doubles  # [personal, Wishart degrees of freedom]: standard normal a priori
    rho: Doubles  # [attribute]
    loadings: Doubles  # [filter, attribute + 1]

    # Prior sds. Intercepts share one, and attributes share another, divided by their ρ.
    centre_sd: Doubles
    spread_sd: Doubles
    scale_sd: Doubles
    signs: Doubles  # [attribute]: whether its scale is normal about the common level, or about minus that
    reach: Doubles | float = 1.0  # [attribute]: the share of the common level that applies to it

    @property
    def leaning(self) -> Doubles:
        """[personal]: the scale's prior mean, for each unit of the common level."""
        return np.append(self.signs * self.reach / self.rho, 0.0)

    @property
    def root(self) -> Doubles:
        """L, with Σ = L Lᵀ: Wishart a priori, with mean diag(scale²)."""
        return self.scale[:, None] * self.factors / np.sqrt(self.factors.shape[1])

    @property
    def sigma(self) -> Doubles:
        root = self.root
        return root @ root.T

    @property
    def sigma_inverse(self) -> Doubles:
        return np.linalg.inv(self.sigma).astype(float)

    @property
    def unit_precision(self) -> Doubles:
        """The prior precision of μ / scale."""
        return np.linalg.inv(self.factors @ self.factors.T / self.factors.shape[1]).astype(float)

    @property
    def counts(self) -> Integers:
        return np.bincount(self.context, minlength=len(self.weights))
