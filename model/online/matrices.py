"""Small dense linear algebra in single precision, a whole `Lanes` at a time.

A matrix here is `[B | A]`: `first` columns of B, one for each context, then the square A, then zeros up
to a multiple of the lane width. One row operation thus serves a covariance and all the contexts' means.
"""

import numpy as np

from model.arrays import Singles
from model.jit import borrowing, inlined, kernel
from model.lanes import WIDTH, Lanes, load, spread, store, total, where

_RIDGE = 2e-6  # of the diagonal: bounds the condition number by what singles can carry


@kernel
def _empty(rows: int, columns: int) -> Singles:
    room = np.empty(rows * columns + 16, np.float32)
    skip = -np.int64(room.ctypes.data >> 2) & 15
    return room[skip : skip + rows * columns].reshape(rows, columns)


@inlined
def empty(rows: int, columns: int) -> Singles:
    """Rows are padded to a multiple of 4 and columns to whole lanes. It starts on a cache line."""
    return _empty((rows + 3) & -4, (columns + WIDTH - 1) & -WIDTH)


@inlined
def zeros(rows: int, columns: int) -> Singles:
    matrix = empty(rows, columns)
    for at in range(0, matrix.size, WIDTH):
        store(matrix, at, spread(0.0))
    return matrix


@inlined
def leading(count: int) -> np.uint32:
    """The mask of the first `count` lanes."""
    return np.uint32((1 << count) - 1)


@inlined
def dot(left: Singles, i: int, right: Singles, j: int) -> float:
    """Of two rows."""
    width = left.shape[1]
    products = spread(0.0)
    for block in range(0, width, WIDTH):
        products += load(left, i * width + block) * load(right, j * width + block)
    return total(products)


@inlined
def add_outer(matrix: Singles, start: int, stop: int, pair: Singles, first: int) -> None:
    """Add `pair[0, first + i] * pair[1]` to each row i from `start` to `stop`."""
    width = matrix.shape[1]
    for block in range(0, width, WIDTH):
        row = load(pair, width + block)
        for i in range(start, stop):
            at = i * width + block
            store(matrix, at, load(matrix, at) + pair[0, np.uint64(first + i)] * row)


@borrowing
def multiply(left: Singles, first: int, inner: int, right: Singles, triangular: bool, out: Singles) -> None:
    """Fill `out` with the A of `left` times `right`. `triangular` says that A is zero above its diagonal."""
    width = right.shape[1]
    for block in range(0, width, WIDTH):
        for i in range(0, len(out), 4):
            a = b = c = d = spread(0.0)
            for k in range(min(i + 4, inner) if triangular else inner):
                row, column = load(right, k * width + block), np.uint64(first + k)
                a += left[np.uint64(i), column] * row
                b += left[np.uint64(i + 1), column] * row
                c += left[np.uint64(i + 2), column] * row
                d += left[np.uint64(i + 3), column] * row
            at = i * width + block
            store(out, at, a)
            store(out, at + width, b)
            store(out, at + 2 * width, c)
            store(out, at + 3 * width, d)


@borrowing
def solve(matrix: Singles, first: int, size: int, spare: Singles) -> Lanes:
    """Turn `[B | A]` into `[A⁻¹B | A⁻¹]` by symmetric sweeps, and return the diagonal of BᵀA⁻¹B."""
    width = matrix.shape[1]
    for k in range(size):
        spare[1, k] = matrix[k, first + k] * np.float32(_RIDGE)
    squares = spread(0.0)
    for k in range(size):
        pivot = first + k
        inverse = np.float32(1) / (max(matrix[k, pivot], np.float32(0)) + spare[1, k])
        for block in range(0, width, WIDTH):
            store(spare, block, load(matrix, k * width + block))
        squares += load(spare, 0) * load(spare, 0) * inverse
        for block in range(0, width, WIDTH):
            own = np.uint32(1 << (pivot - block) if 0 <= pivot - block < WIDTH else 0)
            others = np.uint32(~own)
            row = (where(others, load(spare, block)) - where(own, spread(1.0))) * inverse
            for i in range(size):
                at = i * width + block
                store(matrix, at, where(others, load(matrix, at)) - spare[0, np.uint64(first + i)] * row)
            store(matrix, k * width + block, row)
    for block in range(0, width, WIDTH):  # the sweeps leave minus the inverse
        signs = where(leading(first if block == 0 else 0), spread(2.0)) - 1.0
        for at in range(block, size * width, width):
            store(matrix, at, load(matrix, at) * signs)
    return where(leading(first), squares)


@borrowing
def factorise(matrix: Singles, first: int, size: int, lower: Singles, pair: Singles) -> None:
    """Use up A to write its Cholesky factor into the zeros of `lower`, from column 0.

    A direction that rounding has emptied gets no variance.
    """
    width = matrix.shape[1]
    for k in range(size):
        lower[k, k] = abs(matrix[k, first + k]) * np.float32(_RIDGE)
    for k in range(size):
        pivot = matrix[k, first + k]
        scale = np.float32(1) / np.sqrt(pivot) if pivot > lower[k, k] else np.float32(0)
        for block in range(0, width, WIDTH):
            row = load(matrix, k * width + block) * scale
            store(pair, block, row)
            store(pair, width + block, 0.0 - row)
        add_outer(matrix, k + 1, size, pair, first)
        for i in range(k, size):
            lower[np.uint64(i), np.uint64(k)] = pair[0, np.uint64(first + i)]
