import numba
import numpy as np

from model import compiling
from model._native.jit import kernel


def test_compiling_is_announced_and_running_is_not(tmp_path, monkeypatch):
    def double(values):
        return 2 * values[0]

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    double.__module__ = compiling.__name__
    compiled, shares = kernel(double), []
    with compiling.announced(shares.append):
        assert [compiled(np.ones(1)), compiled(np.zeros(1))] == [2, 0]
    assert len(shares) == 1 and 0 <= shares[0] <= 1


def test_a_function_without_a_module_compiles_unannounced():
    def one():
        return 1

    compiled, shares = numba.njit(one), []
    one.__module__ = None
    with compiling.announced(shares.append):
        assert compiled() == 1
    assert not shares
