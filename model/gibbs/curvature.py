"""Running averages of the likelihood's curvature. They shape proposals and never enter a target."""

from dataclasses import dataclass

import numpy as np

from model.gibbs.generalised_hmc import packed
from model.gibbs.likelihood import Likelihood, Part
from model.gibbs.state import State
from model.spec.arrays import Doubles, Integers, Singles

_POOLED_JOURNEYS = 10.0  # a context's own average is shrunk by this many of everyone's


@dataclass
class Curvature:
    """Minus Hessians H of journeys in b, summed in the ways that the updates need.

    u is μ's derivative in the scale, as `preferences.update_population` moves them.
    """

    customers: Singles  # [customer, packed personal²]
    counts: Doubles  # [context]
    contexts: Doubles  # [context, size, size]
    crossed: Doubles  # [context, size, personal]: H diag(u)
    scales: Doubles  # [personal, personal]: diag(u) H diag(u)
    rho: Doubles  # [attribute, attribute]: diag(β) H diag(β), of the purchases alone
    shear: (
        Doubles  # [customer]: about how fast their expected purchase intercept / scale moves with the scale
    )
    sheared: Doubles  # [1]: the sum of shear times the gradient in that intercept

    @classmethod
    def blank(cls, likelihood: Likelihood, contexts: int) -> "Curvature":
        shape = likelihood.shape
        entries = shape.personal * (shape.personal + 1) // 2
        return cls(
            np.zeros((likelihood.customers, entries * shape.customers), np.float32),
            np.zeros(contexts),
            np.zeros((contexts, shape.size, shape.size)),
            np.zeros((contexts, shape.size, shape.personal)),
            np.zeros((shape.personal, shape.personal)),
            np.zeros((shape.attributes, shape.attributes)),
            np.zeros(likelihood.customers),
            np.zeros(1),
        )

    def measure(self, likelihood: Likelihood, state: State, share: float) -> None:
        """Move this share of the way to the curvature at `state`."""
        shape = likelihood.shape
        personal, attributes = slice(shape.personal), slice(shape.attributes)

        variance = 1 / state.unit_precision[-1, -1]  # of the purchase intercept / scale, given the rest of μ

        def measure_block(block: slice) -> tuple[Doubles | Singles, ...]:
            rows = likelihood.journeys_of(block)
            context, customer = state.context[rows], likelihood.customer[rows]
            members = (np.arange(len(self.counts))[:, None] == context).astype(np.float32)
            beta = (state.theta[context, attributes] + state.mu[customer, attributes]).astype(np.float32)
            buying = likelihood.derivatives(state, Part.PURCHASES, block).information
            _, gradient, whole = likelihood.derivatives(state, Part.ALL, block)
            if shape.customers:
                owners, firsts = np.unique(customer, return_index=True)
                sums = np.add.reduceat(packed(whole[:, personal, personal]), firsts)
                self.customers[owners] += share * (sums - self.customers[owners])
                signal = state.scale[-1] ** 2 * variance * sums[:, -1]
                shear = np.add.reduceat(gradient[:, shape.purchase], firsts) * variance
                shear = shear * np.maximum(1 - signal, 0) / (1 + signal)
                self.shear[owners] += share * (shear - self.shear[owners])
            unit = (state.mu[customer] / state.scale).astype(np.float32)
            unit[:, -1] += state.scale[-1] * self.shear[customer]
            crossed = whole[:, :, personal] * unit[:, None, :]
            return (
                members.sum(1),
                np.tensordot(members, whole, 1),
                np.tensordot(members, crossed, 1),
                np.einsum("jab,ja->ab", crossed[:, personal], unit),
                np.einsum("jab,ja->ab", buying[:, attributes, attributes] * beta[:, None], beta),
                self.shear[customer] @ gradient[:, [shape.purchase]],
            )

        averages = (self.counts, self.contexts, self.crossed, self.scales, self.rho, self.sheared)
        for average in averages:
            average *= 1 - share
        for sums in likelihood.each_block(measure_block):
            for average, addition in zip(averages, sums, strict=True):
                average += share * addition

    @property
    def of_a_journey(self) -> Doubles:
        """[size, size]: an average journey's."""
        return np.asarray(self.contexts.sum(0) / self.counts.sum())

    def of_population(self, counts: Integers, offsets: Doubles) -> Doubles:
        """The lower triangle in the centre, spread and scale, where θ = centre + spread · `offsets`."""
        plain, crossed = (self.resized(sums, counts) for sums in (self.contexts, self.crossed))
        size, weighted = offsets.shape[1], plain * offsets[:, :, None]
        information = np.zeros((2 * size + len(self.scales),) * 2)
        information[:size, :size] = plain.sum(0)
        information[size : 2 * size, :size] = weighted.sum(0)
        information[size : 2 * size, size : 2 * size] = np.einsum("cab,cb->ab", weighted, offsets)
        information[2 * size :, :size] = crossed.sum(0).T
        information[2 * size :, size : 2 * size] = np.einsum("cab,ca->ba", crossed, offsets)
        information[2 * size :, 2 * size :] = self.scales
        return information

    def resized(self, sums: Doubles, counts: Integers) -> Doubles:
        """`contexts` or `crossed`, for contexts that now hold these counts of journeys."""
        pooled = sums.sum(0) * (_POOLED_JOURNEYS / self.counts.sum())
        return (sums + pooled) * (counts / (self.counts + _POOLED_JOURNEYS))[:, None, None]
