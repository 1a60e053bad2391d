"""A journey's posterior: the product of a Gaussian over μ and the journey's summary of its events.

The unknown is d, the journey's vector less its context's mean θ: the customer's μ plus our error in θ.

A Gaussian over μ is stored as its mean, then its covariance's lower triangle.

A journey is stored as its likelihood, exp(k_c + h_c·d - dᵀΛd / 2) in context c: first k, then the latest
context chances, then for each i the row `[h_i of each context, Λ_i0 .. Λ_ii]`. It holds nothing of the
customer, so it counts once whichever Gaussian it meets. Λ is shared, which leaves one covariance for all.
"""

from typing import NamedTuple

import numpy as np

from model.arrays import Singles
from model.jit import inlined, kernel
from model.lanes import WIDTH, Lanes, exp, largest, load, spread, store, total, where
from model.online.matrices import dot, leading, product, solve, zeros
from model.online.population import Population


class Posterior(NamedTuple):
    """Matrices in the layout of `model.online.matrices`."""

    moments: Singles  # [means | covariance] of d. Row `size` is spare; the next holds the context chances
    gain: Singles  # [0 | G], where E[μ | d] = m + G (d - m)
    doubt: Singles  # [0 | the covariance of the error in θ]


@inlined
def journey_row(contexts: int, i: int) -> int:
    """Where row i starts in a stored journey. The row after the last gives its length."""
    return (2 + i) * contexts + i * (i + 1) // 2


@inlined
def normalised(logs: Lanes, contexts: int) -> Lanes:
    """Chances from their logarithms in the leading lanes."""
    mask = leading(contexts)
    logs = where(mask, logs) + where(np.uint32(~mask), spread(-1e30))
    weights = where(mask, exp(logs - largest(logs)))
    return weights * (np.float32(1) / total(weights))


@kernel
def _unfold(packed: Singles, at: int, size: int, lead: int, matrix: Singles, first: int) -> None:
    """Fill a symmetric matrix from its lower triangle. Each packed row opens with `lead` columns of B."""
    for i in range(size):
        row, column = np.uint64(i), np.uint64(first + i)
        for c in range(lead):
            matrix[row, np.uint64(c)] = packed[np.uint64(at + c)]
        at += lead
        for j in range(i + 1):
            matrix[row, np.uint64(first + j)] = matrix[np.uint64(j), column] = packed[np.uint64(at + j)]
        at += i + 1


@kernel
def combine(population: Population, personal: int, gaussian: Singles, journey: Singles) -> Posterior:
    """The prior of d has mean m, the Gaussian's, and covariance K = S + V, where S is the Gaussian's and
    V is the contexts' doubt averaged by their latest chances. With g = h - Λm, the posterior covariance
    is P = (K⁻¹ + Λ)⁻¹, the mean is m + Pg, and the log evidence is k + h·m + gᵀPg / 2."""
    size, contexts = len(population.theta), len(population.doubt)
    entries, columns = population.doubt.shape[1], contexts + size + 1
    moments, doubt, prior = zeros(size + 2, columns), zeros(size, columns), zeros(size, columns)
    width = moments.shape[1]
    average = zeros(1, entries)[0]
    for block in range(0, entries, WIDTH):
        mixed = spread(0.0)
        for c in range(contexts):
            mixed += journey[np.uint64(contexts + c)] * load(population.doubt, c * entries + block)
        store(average, block, mixed)
    _unfold(average, 0, size, 0, doubt, contexts)
    own = zeros(size, columns)
    _unfold(gaussian, personal, personal, 0, own, contexts)
    for at in range(0, size * width, WIDTH):
        store(prior, at, load(own, at) + load(doubt, at))
    solve(prior, contexts, size)
    gain = product(own, contexts, personal, personal, prior, False)

    _unfold(journey, journey_row(contexts, 0), size, contexts, moments, contexts)
    spare, mask = size * width, leading(contexts)
    for block in range(0, width, WIDTH):  # [h·m | Λm]
        pull = spread(0.0)
        for i in range(personal):
            pull += gaussian[i] * load(moments, i * width + block)
        store(moments, spare + block, pull)
    for c in range(contexts):
        moments[size, c] += journey[c]
    for at in range(0, spare, WIDTH):
        store(moments, at, load(moments, at) + load(prior, at))
    for i in range(size):
        store(moments, i * width, load(moments, i * width) - where(mask, spread(moments[size, contexts + i])))
    evidence = load(moments, spare) + 0.5 * solve(moments, contexts, size)
    for i in range(personal):
        store(moments, i * width, load(moments, i * width) + where(mask, spread(gaussian[i])))
    store(moments, spare + width, normalised(evidence, contexts))
    return Posterior(moments, gain, doubt)


@kernel
def _own_part(
    population: Population, personal: int, gaussian: Singles, posterior: Posterior, mean: Singles
) -> tuple[Singles, Singles]:
    """Write μ's mean, and return two matrices whose rows' dot products are its covariances.

    The covariance is (GP + V) Gᵀ, a form without cancellation, plus the spread between the contexts.
    """
    size, contexts = len(population.theta), len(population.doubt)
    moments, gain, doubt = posterior
    width, mask = moments.shape[1], leading(contexts)
    weights = load(moments, (size + 1) * width)
    left, right = product(gain, contexts, personal, size, moments, False), zeros(personal, width)
    before = zeros(1, width)
    for i in range(personal):
        before[0, contexts + i] = gaussian[i]
    for i in range(personal):
        at = i * width
        for block in range(at, at + width, WIDTH):
            store(left, block, load(left, block) + load(doubt, block))
            store(right, block, load(gain, block))
        centre = total(weights * load(left, at))
        gaps = where(mask, load(left, at) - centre)
        store(left, at, where(np.uint32(~mask), load(left, at)) + weights * gaps)
        store(right, at, load(right, at) + gaps)
        mean[i] = gaussian[i] + (centre - dot(gain, i, before, 0))
    return left, right


@kernel
def collapse(population: Population, personal: int, gaussian: Singles, posterior: Posterior) -> Singles:
    """The Gaussian with the mean and covariance that μ has under the posterior."""
    result = np.empty(len(gaussian), np.float32)
    left, right = _own_part(population, personal, gaussian, posterior, result)
    at = personal
    for i in range(personal):
        for j in range(i + 1):
            result[np.uint64(at + j)] = dot(left, i, right, j)
        at += i + 1
        result[at - 1] = abs(result[at - 1])
    return result


@kernel
def summarise(population: Population, personal: int, gaussian: Singles, posterior: Posterior) -> Singles:
    """In one array: the mean and sd of μ, the mean and sd of θ + μ, and the context chances."""
    size, contexts = len(population.theta), len(population.doubt)
    moments, width = posterior.moments, posterior.moments.shape[1]
    result = np.empty(4 * personal + contexts, np.float32)
    left, right = _own_part(population, personal, gaussian, posterior, result)
    weights = load(moments, (size + 1) * width)
    for i in range(personal):
        means = load(population.theta, i * WIDTH) + load(moments, i * width)
        centre = total(weights * means)
        between = total(weights * (means - centre) * (means - centre))
        result[personal + i] = np.sqrt(abs(dot(left, i, right, i)))
        result[2 * personal + i] = centre
        result[3 * personal + i] = np.sqrt(abs(moments[i, contexts + i]) + between)
    for c in range(contexts):
        result[4 * personal + c] = moments[size + 1, c]
    return result


@kernel
def blend(first: Singles, second: Singles, share: float, personal: int) -> None:
    """Make `first` the Gaussian closest to a mixture that has `share` of `second`."""
    at = personal
    for i in range(personal):
        for j in range(i + 1):
            between = (1 - share) * (second[i] - first[i]) * (second[j] - first[j])
            first[at] += share * (second[at] - first[at] + between)
            at += 1
    for i in range(personal):
        first[i] += share * (second[i] - first[i])
