"""The filter's building blocks against scipy and numpy."""

import numpy as np
import pytest
from scipy.special import log_ndtr, logsumexp, softmax
from scipy.stats import norm

from model import queries
from model.jit import kernel
from model.lanes import WIDTH, load, store
from model.online.filter import Filter
from model.online.matrices import factorise, solve
from model.online.population import normal_points
from model.online.special import normal_tail
from tests.online.worlds import FLIGHTS, make_customer, make_draws


@kernel
def tails(z, out):
    for at in range(0, len(z), WIDTH):
        log_chance, slope, bend = normal_tail(load(z, at))
        store(out, at, log_chance)
        store(out, len(z) + at, slope)
        store(out, 2 * len(z) + at, bend)


@kernel
def solved(matrix, first, size, spare, squares):
    store(squares, 0, solve(matrix, first, size, spare))


def test_the_normal_tail_holds_far_out():
    z = np.r_[np.linspace(-8, 7, 960), -np.geomspace(8, 1000, 64)].astype(np.float32)
    out = np.empty((3, len(z)), np.float32)
    tails(z, out)
    z = z.astype(float)
    slope = np.exp(norm.logpdf(z) - log_ndtr(z))
    np.testing.assert_allclose(out, [log_ndtr(z), slope, slope * (slope + z)], rtol=1e-3, atol=1e-6)


def laid_out(first, size):
    rng = np.random.default_rng(size)
    factor = rng.normal(size=(size, 2 * size)) * np.geomspace(0.01, 10, size)[:, None]
    both = np.hstack([factor @ rng.normal(size=(2 * size, first)), factor @ factor.T])
    matrix = np.pad(both, ((0, 0), (0, -(first + size) % WIDTH))).astype(np.float32)
    return both[:, :first], both[:, first:], matrix


SIZES = [(1, 1), (1, 5), (15, 36), (30, 7), (32, 33), (3, 135)]


@pytest.mark.parametrize(("first", "size"), SIZES)
def test_solve(first, size):
    b, a, matrix = laid_out(first, size)
    squares, scale = np.empty(WIDTH, np.float32), np.sqrt(np.diag(a))[:, None]
    solved(matrix, first, size, np.empty((9, matrix.shape[1]), np.float32), squares)
    inverse = np.linalg.inv(a)
    np.testing.assert_allclose(
        scale * matrix[:, first : first + size] * scale.T, scale * inverse * scale.T, atol=1e-3
    )
    np.testing.assert_allclose(scale * matrix[:, :first], scale * (inverse @ b), atol=1e-2)
    np.testing.assert_allclose(squares[:first], np.diag(b.T @ inverse @ b), rtol=1e-3)


@pytest.mark.parametrize(("first", "size"), SIZES)
def test_factorise(first, size):
    _, a, matrix = laid_out(first, size)
    lower, scale = np.zeros((size, size), np.float32), np.sqrt(np.diag(a))[:, None]
    factorise(matrix, first, size, lower, np.empty((2, matrix.shape[1]), np.float32))
    np.testing.assert_allclose(lower / scale, np.linalg.cholesky(a) / scale, atol=1e-4)


@pytest.mark.parametrize("size", [5, 36, 135])
def test_each_set_of_points_has_the_exact_covariance(size):
    for points in np.hsplit(normal_points(size, 128), 2):
        np.testing.assert_allclose(points @ points.T / points.shape[1], np.eye(size), atol=1e-5)


def test_a_query_is_averaged_over_the_draws():
    draws, rng = make_draws(FLIGHTS), np.random.default_rng(0)
    online = Filter(draws)
    for _ in range(20):
        customer = make_customer(FLIGHTS, draws, rng, 1)
        query, page = customer.journeys[0].query, customer.page
        query[rng.uniform(size=len(query)) < 0.3] = np.nan
        logs = queries.log_likelihood(draws.shape, query[None], draws.query, draws.query_sd)[:, 0]
        outlook = online.forecast(
            online.customer(), online.journey(query), page.offers, 0, page.clicked_before, page.offers
        )
        np.testing.assert_allclose(
            outlook.belief.contexts, softmax(logsumexp(logs, 0, draws.weights)), atol=1e-5
        )
