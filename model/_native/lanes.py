"""A vector of 32 singles that kernels can hold in registers.

LLVM splits it into whatever the CPU has. A plain loop of 32 keeps its running sums in memory, and
pays for an aliasing check each time round. Loads and stores are not checked against the array's bounds.
Lanes support +, -, * and /, with each other and with scalars. All of this works only inside kernels.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

from model._native.jit import inlined

WIDTH = 32
ONE, DOUBLING = 127 * 2.0**23, 2.0**23
"""The bits of the single 1 as a number, and what each doubling adds to them."""
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)
_CACHE_LINE = 64  # bytes
_FLAGS = ("contract", "reassoc", "nsz")

Lanes = Any
"""For annotations: the type exists only in compiled code."""


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    single = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(None), single, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    offset = context.cast(builder, values[1], kinds[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


def _holds_singles(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, vectors)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            return signature(_LANES, *kinds) if _LANES in kinds else None

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        operands = (_spread(context, builder, *each) for each in zip(values, call.args, strict=True))
        result = getattr(builder, instruction)(*operands, flags=_FLAGS)
        if instruction == "fdiv":  # or LLVM turns a loop's (a / b) * c into a division each time round
            return _call(builder, "arithmetic.fence", result)
        return result

    for kinds in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
        lower_builtin(operation, *kinds)(lower)


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), f"f{_name}")
    _define(getattr(operator, f"i{_name}"), f"f{_name}")
_define(operator.truediv, "fdiv")


def _primitive(function: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(function)


@_primitive
def spread(_: Any, value: Any) -> Any:
    """One number in every lane."""
    return _LANES(value), lambda context, builder, call, values: _spread(context, builder, values[0], value)


@_primitive
def load(_: Any, array: Any, offset: Any) -> Any:
    """The 32 singles from a flat offset into a C-contiguous array."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, call.args, values), align=4, typ=_VECTOR)

    return (_LANES(array, offset), lower) if _holds_singles(array) else None


@_primitive
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, call.args, values), align=4)

    return (types.void(array, offset, _LANES), lower) if _holds_singles(array) else None


@_primitive
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start bringing what `load` would read into the cache. An offset past the array's end does no harm."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        integer, pointer = ir.IntType(32), cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, integer, integer, integer])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = builder.bitcast(_address(context, builder, call.args, values), pointer)
        to_read, into_level_two, data = integer(0), integer(2), integer(1)
        for line in range(0, 4 * WIDTH, _CACHE_LINE):
            builder.call(function, [builder.gep(start, [integer(line)]), to_read, into_level_two, data])

    return (types.void(array, offset), lower) if _holds_singles(array) else None


@_primitive
def where(_: Any, bits: Any, lanes: Any) -> Any:
    """Keep the lanes whose bit is set, and zero the others."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        mask = builder.bitcast(values[0], ir.VectorType(ir.IntType(1), WIDTH))
        return builder.select(mask, values[1], _VECTOR(None))

    return _LANES(types.uint32, _LANES), lower


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    width = WIDTH
    while width > 1:
        width //= 2
        indices = ir.VectorType(ir.IntType(32), width)
        low, high = (indices(list(range(start, start + width))) for start in (0, width))
        vector = combine(
            builder.shuffle_vector(vector, vector, low), builder.shuffle_vector(vector, vector, high)
        )
    return builder.extract_element(vector, ir.IntType(32)(0))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_primitive
def total(_: Any, lanes: Any) -> Any:
    return types.float32(_LANES), lambda context, builder, call, values: _fold(
        builder, values[0], builder.fadd
    )


@_primitive
def largest(_: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return _fold(builder, values[0], lambda a, b: _larger(builder, a, b))

    return types.float32(_LANES), lower


@_primitive
def lane(_: Any, lanes: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return types.float32(_LANES, types.int32), lower


@_primitive
def exp(_: Any, lanes: Any) -> Any:
    """exp(x) for x up to 88, to about 1e-6. Below -60, or at NaN, it is exp(-60), which avoids denormals."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        def constant(value: float) -> Any:
            return _VECTOR([value] * WIDTH)

        power = builder.fmul(_larger(builder, values[0], constant(-60.0)), constant(1.4426950408889634))
        whole = _call(builder, "rint", power)
        rest = builder.fmul(builder.fsub(power, whole), constant(0.6931471805599453))
        series = constant(1 / 720)
        for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
            series = builder.fadd(
                builder.fmul(series, rest, flags=_FLAGS), constant(coefficient), flags=_FLAGS
            )
        exponent = builder.add(builder.fptosi(whole, _INDICES), _INDICES([127] * WIDTH))
        return builder.fmul(series, builder.bitcast(builder.shl(exponent, _INDICES([23] * WIDTH)), _VECTOR))

    return _LANES(_LANES), lower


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
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c as written, where LLVM would factor b out and leave the multipliers idle."""
    return _LANES(_LANES, _LANES, _LANES), lambda context, builder, call, values: _call(
        builder, "fmuladd", *values
    )


@_primitive
def from_bits(_: Any, lanes: Any) -> Any:
    """The singles whose bits are these numbers, or 2^-40 if that is more.

    `from_bits(ONE + DOUBLING * x)` is 2^x with straight lines between whole powers: up to 6% high.
    """

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        bits = _larger(builder, values[0], _VECTOR([ONE - 40 * DOUBLING] * WIDTH))
        return builder.bitcast(builder.fptosi(bits, _INDICES), _VECTOR)

    return _LANES(_LANES), lower


@_primitive
def exponent(_: Any, lanes: Any) -> Any:
    """The whole part of log₂ x, for positive x."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        biased = builder.lshr(builder.bitcast(values[0], _INDICES), _INDICES([23] * WIDTH))
        return builder.sitofp(builder.sub(biased, _INDICES([127] * WIDTH)), _VECTOR)

    return _LANES(_LANES), lower


@_primitive
def root(_: Any, lanes: Any) -> Any:
    return _LANES(_LANES), lambda context, builder, call, values: _call(builder, "sqrt", values[0])


@inlined
def log(x: Lanes) -> Lanes:
    """Of numbers from 2^-100 to 2^39, to 1e-6."""
    power = exponent(x * math.sqrt(2.0))
    mantissa = x * from_bits(ONE - DOUBLING * power)
    odd = (mantissa - 1.0) / (mantissa + 1.0)
    square = odd * odd
    return power * math.log(2.0) + odd * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
