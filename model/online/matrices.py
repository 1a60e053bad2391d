"""Small dense linear algebra in single precision, on matrices whose rows fill whole `Lanes`.

A *packed* matrix is a symmetric one's lower triangle, row by row.
"""

from typing import Any

import numpy as np

from model._native.jit import anywhere, borrowing, inlined, kernel
from model._native.lanes import WIDTH, load, spread, store, total
from model._native.padded import empty, zeros
from model.spec.arrays import Index, Singles, Switch

_RIDGE = 2e-6  # of the diagonal: bounds the condition number by what singles can carry


@anywhere
def packed_row(row: Any) -> Any:
    """Where a row starts in a packed matrix."""
    return row * (row + 1) >> 1


@borrowing
def unpack(packed: Singles, size: int, out: Singles) -> None:
    for i in range(size):
        for j in range(i + 1):
            out[i, j] = out[j, i] = packed[np.uint64(packed_row(i) + j)]


@inlined
def add_row(matrix: Singles, i: Index, factor: np.floating | float, source: Singles, j: Index) -> None:
    """Add a multiple of row j of `source` to row i."""
    width = matrix.shape[1]
    for block in range(0, width, WIDTH):
        at = i * width + block
        store(matrix, at, load(matrix, at) + factor * load(source, j * width + block))


@inlined
def dot(left: Singles, i: Index, right: Singles, j: Index) -> float:
    """Row i times row j."""
    width, products = left.shape[1], spread(0.0)
    for block in range(0, width, WIDTH):
        products += load(left, i * width + block) * load(right, j * width + block)
    return total(products)


@kernel
def multiply(left: Singles, rows: int, inner: int, right: Singles, triangular: Switch) -> Singles:
    """The leading rows of `left` times `right`. `triangular` says that `left` is zero above its diagonal."""
    width, last = right.shape[1], rows - 1
    out = empty(rows, width)
    for block in range(0, width, WIDTH):
        for i in range(0, rows, 4):  # four independent sums keep the processor busy
            j, k, m = np.uint64(min(i + 1, last)), np.uint64(min(i + 2, last)), np.uint64(min(i + 3, last))
            a = b = c = d = spread(0.0)
            for column in range(min(i + 4, inner) if triangular else inner):
                row = load(right, column * width + block)
                a, b = a + left[np.uint64(i), column] * row, b + left[j, column] * row
                c, d = c + left[k, column] * row, d + left[m, column] * row
            for at, lanes in ((np.uint64(i), a), (j, b), (k, c), (m, d)):
                store(out, np.int64(at) * width + block, lanes)
    return out


@kernel
def invert(matrix: Singles, size: int) -> None:
    """Invert a symmetric positive definite matrix in place, by Gauss-Jordan elimination.

    Four pivots' columns and rows are worked out first, so that one pass over the matrix serves all four.
    """
    width = matrix.shape[1]
    ridge, columns, rows = np.empty(size, np.float32), zeros(4, width), zeros(4, width)
    for k in range(size):
        ridge[k] = matrix[k, k] * np.float32(_RIDGE)
    for first in range(0, size, 4):
        pivots = min(4, size - first)
        columns[pivots:] = 0
        for j in range(pivots):
            for i in range(size):  # the pivot's column is taken out, and its entry becomes 1
                columns[j, i], matrix[i, first + j] = matrix[i, first + j], i == first + j
        for j in range(pivots):
            k = first + j
            inverse = np.float32(1) / (max(columns[j, k], np.float32(0)) + ridge[k])
            for earlier in range(j):
                add_row(matrix, k, -columns[earlier, k], rows, earlier)
                columns[earlier, k] = 0
            for block in range(0, width, WIDTH):
                store(rows, j * width + block, load(matrix, k * width + block) * inverse)
                store(matrix, k * width + block, spread(0.0))
            for later in range(j + 1, pivots):
                entry = columns[later, k] * inverse
                add_row(columns, later, -entry, columns, j)
                columns[later, k] = entry
            columns[j, k] = -1  # which puts the pivot's row back
        for block in range(0, width, WIDTH):
            a, b = load(rows, block), load(rows, width + block)
            c, d = load(rows, 2 * width + block), load(rows, 3 * width + block)
            for i in range(size):
                change = columns[0, i] * a + columns[1, i] * b + columns[2, i] * c + columns[3, i] * d
                store(matrix, i * width + block, load(matrix, i * width + block) - change)
