"""The stored draws, reduced to the moments that the filter works with."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from model.arrays import Doubles, Singles
from model.draws import Draws
from model.lanes import WIDTH

_LEAST_VARIANCE = 1e-5  # keeps a prior invertible, even from one draw and without customers


class Population(NamedTuple):
    """Each context's θ as a Gaussian over the draws."""

    theta: Singles  # [shape.size, WIDTH]: the means, a context to a lane
    doubt: Singles  # [context, entry]: the covariances' lower triangles, row by row, padded to whole lanes


def population(draws: Draws) -> Population:
    """A draw counts for a context in proportion to the context's share in it."""
    shape = draws.shape
    _, contexts, size = draws.theta.shape
    if contexts > WIDTH:
        raise ValueError(f"the filter takes at most {WIDTH} contexts, not {contexts}")
    values = draws.theta.copy()
    if not shape.clicks:
        values[..., shape.personal :] = 0.0  # they were drawn from the prior alone
    shares = draws.weights + 1e-30
    shares /= shares.sum(axis=0)
    means = np.einsum("dc,dci->ci", shares, values)
    scaled = ((values - means) * np.sqrt(shares)[..., None]).transpose(1, 0, 2)
    covariances = scaled.transpose(0, 2, 1) @ scaled + _LEAST_VARIANCE * np.eye(size)
    triangles = lower_triangle(covariances)
    return Population(
        theta=np.pad(means.T, ((0, 0), (0, WIDTH - contexts))).astype(np.float32, order="C"),
        doubt=np.pad(triangles, ((0, 0), (0, -triangles.shape[1] % WIDTH))).astype(np.float32, order="C"),
    )


def lower_triangle(matrices: Doubles) -> Doubles:
    rows, columns = np.tril_indices(matrices.shape[-1])
    return matrices[..., rows, columns]


def filter_probits(draws: Draws) -> Doubles:
    """[filter, attribute + 1]: the mean loadings, flattened by their doubt at the average preferences."""
    average = np.einsum("dc,dci->i", draws.weights, draws.theta[..., : draws.shape.attributes])
    index = draws.loadings @ np.append(average / len(draws.weights), 1.0)
    return draws.loadings.mean(axis=0) / np.sqrt(1.0 + index.var(axis=0))[:, None]


def normal_points(size: int, count: int) -> Singles:
    """[size, count]: fixed points that, with their mirror images, stand for a standard normal vector.

    Each coordinate is a signed shuffle of the half-normal's quantiles. Whitening then makes the
    covariance exact, so that only fourth and higher moments are in error.
    """
    count = max(count, -(-size // WIDTH) * WIDTH)
    quantiles = np.array([NormalDist().inv_cdf(0.5 + (k + 0.5) / (2 * count)) for k in range(count)])
    fixed = np.random.RandomState(0)  # this generator's stream is the same in every numpy
    points = quantiles[fixed.rand(size, count).argsort(axis=1)] * fixed.choice([-1.0, 1.0], (size, count))
    left, _, right = np.linalg.svd(points, full_matrices=False)
    return (left @ right * np.sqrt(count)).astype(np.float32, order="C")
