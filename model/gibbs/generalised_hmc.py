"""Generalised Hamiltonian Monte Carlo (Horowitz, 1991), for blocks that are nearly Gaussian.

With a mass matrix R Rᵀ, a standard normal momentum p and a step size α, the one leapfrog step is

    p += tan(α/2) R⁻¹ ∇(x);   x += sin(α) R⁻ᵀ p;   p += tan(α/2) R⁻¹ ∇(x)

If the target is Gaussian with that precision, this turns (x, p) through the angle α and is always
accepted; a right angle gives an independent draw. Most of the momentum is kept for the next sweep, and
reversed on a rejection. So coupled blocks travel together along a ridge, where
independent draws would diffuse. The mass matrix may depend on anything but x.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from model._native.jit import borrowing
from model.spec.arrays import Doubles, Flags, Integers, Singles
from model.spec.cholesky import cholesky

LogDensity = tuple[Doubles, Doubles]
"""A log density [unit] and its gradient, shaped like the position."""

_PERSISTENCE = 0.95
_ACCEPTANCE = 0.85
_DRIFT = 0.05
_LONGEST_STEP, _SHORTEST_STEP = 1.4, 0.01


@cache
def _triangle(width: int) -> Integers:
    rows, columns = np.tril_indices(width)
    return rows * width + columns


def packed(matrices: Doubles | Singles) -> Singles:
    """[unit, entry]: the lower triangles of one or more symmetric matrices, row by row."""
    width = matrices.shape[-1]
    return np.take(matrices.reshape(-1, width * width), _triangle(width), axis=1).astype(
        np.float32, copy=False
    )


@borrowing
def factorise(information: Singles, prior: Doubles, work: Doubles, factors: Singles) -> None:
    """Packed Cholesky factors of each packed `information` plus `prior`."""
    width = len(prior)
    for unit in range(len(factors)):
        at = 0
        for row in range(width):
            for column in range(row + 1):
                work[column, row] = information[unit, np.uint64(at + column)] + prior[row, column]
            at += row + 1
        cholesky(work, width)
        at = 0
        for row in range(width):
            for column in range(row + 1):
                factors[unit, np.uint64(at + column)] = work[column, row]
            at += row + 1


@borrowing
def _solve(factors: Singles, vectors: Doubles, transposed: bool) -> None:
    """Replace [unit, vector, :] by R⁻¹ or R⁻ᵀ times it."""
    units, count, width = vectors.shape
    for unit in range(units):
        for vector in range(count):
            for step in range(width):
                row = width - 1 - step if transposed else step
                at = row * (row + 1) // 2
                value = vectors[unit, vector, row]
                if transposed:
                    value /= factors[unit, at + row]
                    for column in range(row):
                        vectors[unit, vector, column] -= value * factors[unit, np.uint64(at + column)]
                else:
                    for column in range(row):
                        value -= vectors[unit, vector, column] * factors[unit, np.uint64(at + column)]
                    value /= factors[unit, at + row]
                vectors[unit, vector, row] = value


def cholesky_factors(information: Singles, prior: Doubles, out: Singles | None = None) -> Singles:
    factors = np.empty_like(information) if out is None else out
    factorise(information, np.ascontiguousarray(prior), np.empty(prior.shape), factors)
    return factors


def _solved(factors: Singles, vectors: Doubles, scales: Doubles, transposed: bool) -> Doubles:
    result = np.multiply(vectors, scales[:, None, None], order="C")
    _solve(factors, result, transposed)
    return result


@dataclass
class HmcState:
    """Independent units, each of some vectors that share one mass matrix and are accepted together."""

    momentum: Doubles  # [unit, vector, width]
    step_size: Doubles  # [unit]
    slice_variable: Doubles  # [unit]: uniform on (-1, 1). Its drift makes rejections cluster (Neal, 2020)

    @classmethod
    def start(cls, random: np.random.Generator, units: int, vectors: int, width: int) -> "HmcState":
        momentum = random.standard_normal((units, vectors, width))
        return cls(momentum, np.full(units, 0.5), random.uniform(-1, 1, units))

    def step(
        self,
        random: np.random.Generator,
        factors: Singles,
        position: Doubles,
        here: LogDensity,
        density: Callable[[Doubles], LogDensity],
        gain: float,
    ) -> Flags:
        """Call `density` once, at a proposal, and say which units accept it. `gain` adapts step sizes."""
        shape = self.momentum.shape
        momentum = _PERSISTENCE * self.momentum + math.sqrt(1 - _PERSISTENCE**2) * random.standard_normal(
            shape
        )
        step_size = self.step_size * random.uniform(0.8, 1.1, shape[0])
        kick = np.tan(step_size / 2)
        moved = momentum + _solved(factors, here[1].reshape(shape), kick, transposed=False)
        proposal = position + _solved(factors, moved, np.sin(step_size), transposed=True).reshape(
            position.shape
        )
        log, gradient = density(proposal)
        moved += _solved(factors, gradient.reshape(shape), kick, transposed=False)
        kinetic = 0.5 * np.einsum("uvw,uvw->u", moved - momentum, moved + momentum)
        ratio = np.exp(np.minimum(np.fmax(log - here[0] - kinetic, -700.0), 700.0))  # NaN is refused

        slice_variable = (self.slice_variable + 1 + _DRIFT) % 2 - 1
        accepted = np.abs(slice_variable) < ratio
        self.slice_variable = np.where(accepted, slice_variable / ratio, slice_variable)
        self.momentum = np.where(accepted[:, None, None], moved, -momentum)
        self.step_size = np.clip(
            self.step_size * np.exp(gain * (np.minimum(ratio, 1) - _ACCEPTANCE)),
            _SHORTEST_STEP,
            _LONGEST_STEP,
        )
        return accepted
