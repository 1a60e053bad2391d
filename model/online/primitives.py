"""What the filter needs of `Lanes` beyond the sampler: division, comparison, logarithms, the normal tail."""

import math
import operator
from typing import Any

from model.jit import inlined
from model.lanes import _INDICES, _LANES, _VECTOR, WIDTH, Lanes, _define, _larger, _primitive, _spread, exp

_define(operator.truediv, "fdiv")

_MANTISSA = 23
_ONE = 127 << _MANTISSA


@_primitive
def larger(_: Any, a: Any, b: Any) -> Any:
    """The greater of the two in each lane, or `b` where `a` is NaN."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return _larger(builder, values[0], _spread(context, builder, values[1], b))

    return _LANES(_LANES, b), lower


@_primitive
def by_sign(_: Any, test: Any, negative: Any, otherwise: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", values[0], _VECTOR(None)), values[1], values[2])

    return _LANES(_LANES, _LANES, _LANES), lower


@_primitive
def rough_exp2(_: Any, lanes: Any) -> Any:
    """2^x with straight lines between whole powers: up to 6% high, in three instructions. At least 2^-40."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        power = _larger(builder, values[0], _VECTOR([-40.0] * WIDTH))
        bits = builder.fmul(power, _VECTOR([float(1 << _MANTISSA)] * WIDTH))
        return builder.bitcast(
            builder.fptosi(builder.fadd(bits, _VECTOR([float(_ONE)] * WIDTH)), _INDICES), _VECTOR
        )

    return _LANES(_LANES), lower


@_primitive
def _exponent(_: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        bits = builder.sub(builder.bitcast(values[0], _INDICES), _INDICES([_ONE] * WIDTH))
        return builder.sitofp(builder.ashr(bits, _INDICES([_MANTISSA] * WIDTH)), _VECTOR)

    return _LANES(_LANES), lower


@inlined
def log(x: Lanes) -> Lanes:
    """Of positive normal numbers over 2^-39, to 1e-6, and 0 at 1."""
    power = _exponent(x * math.sqrt(2.0))
    mantissa = x * rough_exp2(0.0 - power)
    odd = (mantissa - 1.0) / (mantissa + 1.0)
    square = odd * odd
    return power * math.log(2.0) + odd * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@inlined
def normal_tail(z: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """log Φ(z), its slope, and minus its second derivative, each to about 3e-4 in proportion.

    The normal hazard at t ≥ 0 is t plus an excess that falls as 1/t, fitted here as a polynomial in
    1 / (3 + t). Working with the excess avoids cancellation far into the tail.
    """
    t = larger(z, 0.0 - z)
    u = 1.0 / (3.0 + t)
    excess = u * (
        0.999557 + u * (3.0726306 + u * (4.353715 + u * (45.22407 + u * (-226.58246 + u * 244.9338))))
    )
    hazard = t + excess
    log_density = -0.5 * t * t - 0.5 * math.log(2 * math.pi)
    density = exp(larger(log_density, -25.0))
    most = 1.0 - density / hazard
    slope = by_sign(z, hazard, density / most)
    logarithm = log(by_sign(z, hazard, most))
    return by_sign(z, log_density - logarithm, logarithm), slope, slope * by_sign(z, excess, slope + z)
