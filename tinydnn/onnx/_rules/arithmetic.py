"""Arithmetic, functions of one number, comparisons and logic."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinydnn import _core
from tinydnn._numpy import dtype_from_numpy
from tinydnn._ops import arithmetic, compare, composite, elementary, special
from tinydnn.onnx._building import kind_of, where
from tinydnn.onnx._graph import BOOL, FLOAT64, INT64, Kind, Value, cast, each, floor_divide
from tinydnn.onnx._refusal import refuse_op
from tinydnn.onnx._rules.table import rule
from tinydnn.onnx._sizes import Dynamic, example


def operands(result: Any, *given: Any) -> list[Value]:
    """In the result's dtype, or in int64 if an integer among them might not fit that."""
    kind = kind_of(result.dtype)
    if kind.kind in "iu" and not all(_fits(x, kind) for x in given):
        kind = INT64
    return [cast(x, kind) for x in given]


def _fits(x: Any, kind: Kind) -> bool:
    if isinstance(x, Value):
        return np.can_cast(x.kind, kind)
    return not isinstance(x, Dynamic) and np.iinfo(kind).min <= x <= np.iinfo(kind).max


def promoted(op: Any, formula: str | Callable[..., Value], count: int) -> None:
    """A rule whose first `count` arguments take the result's dtype."""
    function = functools.partial(each, formula) if isinstance(formula, str) else formula

    @rule(op)
    def emit(*args: Any, result: Any) -> Value:
        return function(*operands(result, *args[:count]))


def _is_float(x: Value) -> bool:
    return x.kind.kind == "f"


def _rounding(op: str) -> Callable[[Value], Value]:
    return lambda x: each(op, x) if _is_float(x) else x


def trunc(x: Value) -> Value:
    return where(x < 0, each("Ceil", x), each("Floor", x)) if _is_float(x) else x


def _fmod(a: Value, b: Value) -> Value:
    return each("Mod", a, b, fmod=1)


def _differ_in_sign(a: Value, b: Value) -> Value:
    return each("Sign", a) * each("Sign", b) < 0


def _remainder(a: Value, b: Value) -> Value:
    if not _is_float(a):
        return each("Mod", a, b)
    rest = _fmod(a, b)
    return where(_differ_in_sign(rest, b), rest + b, rest)


def log1p(x: Value) -> Value:
    """Near 0 it takes back the rounding of ``1 + x``."""
    total = x + 1
    log = each("Log", total)
    return where(each("Abs", x) < 0.5, log - (total - 1 - x) / total, log)


def _is_negative(x: Value) -> Value:
    """Also for -0."""
    return x + each("Reciprocal", x) < 0


def _atan2(y: Value, x: Value) -> Value:
    ratio = where(each("Equal", y, 0), y, y / x)
    is_diagonal = each("Equal", each("Abs", y), each("Abs", x))  # also of two infinities
    angle = each("Atan", where(is_diagonal, each("Sign", y) * each("Sign", x), ratio))
    return where(_is_negative(x), angle + where(_is_negative(y), -math.pi, math.pi, x.kind), angle)


def _logaddexp(a: Value, b: Value) -> Value:
    gap = where(each("Equal", a, b), 0, each("Abs", a - b))  # also of two infinities
    return each("Max", a, b) + log1p(each("Exp", -gap))


_UNARY: dict[Any, str | Callable[..., Value]] = {
    elementary.neg: "Neg",
    elementary.abs: "Abs",
    elementary.sign: "Sign",
    elementary.floor: _rounding("Floor"),
    elementary.ceil: _rounding("Ceil"),
    elementary.trunc: trunc,
    elementary.sqrt: "Sqrt",
    elementary.rsqrt: lambda x: each("Reciprocal", each("Sqrt", x)),
    elementary.exp: "Exp",
    elementary.expm1: lambda x: each("Tanh", x / 2) * (each("Exp", x) + 1),
    elementary.log: "Log",
    elementary.log1p: log1p,
    elementary.erf: "Erf",
    elementary.sin: "Sin",
    elementary.cos: "Cos",
    arithmetic.reciprocal: "Reciprocal",
    arithmetic.square: lambda x: x * x,
    composite.log2: lambda x: each("Log", x) / math.log(2),
    composite.log10: lambda x: each("Log", x) / math.log(10),
    composite.tan: lambda x: (
        each("Tan", x) if x.kind != FLOAT64 else each("Sin", x) / each("Cos", x)
    ),
    composite.asin: "Asin",
    composite.acos: "Acos",
    composite.atan: "Atan",
    composite.sinh: "Sinh",
    composite.cosh: "Cosh",
    composite.atanh: "Atanh",
    special.asinh: "Asinh",
    special.acosh: "Acosh",
    special.exp2: lambda x: each("Pow", 2, x),
    special.frac: lambda x: x - trunc(x),
}
_BINARY: dict[Any, str | Callable[..., Value]] = {
    arithmetic.mul: "Mul",
    arithmetic.pow: "Pow",
    arithmetic.maximum: "Max",
    arithmetic.minimum: "Min",
    arithmetic.remainder: _remainder,
    arithmetic.fmod: _fmod,
    arithmetic.atan2: _atan2,
    composite.logaddexp: _logaddexp,
    special.xlogy: lambda x, y: where(each("Equal", x, 0), 0, x * each("Log", y)),
    compare.bitwise_and: lambda a, b: each("And" if a.kind == BOOL else "BitwiseAnd", a, b),
    compare.bitwise_or: lambda a, b: each("Or" if a.kind == BOOL else "BitwiseOr", a, b),
    compare.bitwise_xor: lambda a, b: each("Xor" if a.kind == BOOL else "BitwiseXor", a, b),
}
for _count, _formulas in enumerate((_UNARY, _BINARY), 1):
    for _op, _formula in _formulas.items():
        promoted(_op, _formula, _count)


def _scaled(other: Any, alpha: Any, result: Any) -> Any:
    other = cast(other, kind_of(result.dtype))
    return other if type(alpha) is int and alpha == 1 else other * alpha


@rule(arithmetic.add)
def add(input: Any, other: Any, *, alpha: Any, result: Any) -> Value:
    return each("Add", cast(input, kind_of(result.dtype)), _scaled(other, alpha, result))


@rule(arithmetic.sub)
def sub(input: Any, other: Any, *, alpha: Any, result: Any) -> Value:
    return each("Sub", cast(input, kind_of(result.dtype)), _scaled(other, alpha, result))


@rule(arithmetic.div)
def div(input: Any, other: Any, *, rounding_mode: str | None, result: Any) -> Value:
    a, b = operands(result, input, other)
    if not rounding_mode:
        return a / b
    if not _is_float(a):  # not a plain Div of a constant, for the reason in _graph.py's _atom
        a, b = cast(a, INT64), cast(b, INT64)  # rounding `a` to a multiple could overflow
        return floor_divide(a, b) if rounding_mode == "floor" else (a + b * 0) / b
    if rounding_mode == "trunc":
        return trunc(a / b)
    # The quotient may round up to a whole number, as 1 / 0.1 does, so the remainder goes first.
    rest = _fmod(a, b)
    whole = each("Round", (a - rest) / b) - _differ_in_sign(rest, b)
    return where(each("Equal", b, 0), a / b, whole)


@rule(elementary.round)
def _round(x: Value, *, decimals: int) -> Value:
    if not _is_float(x):
        return x
    return each("Round", x * 10.0**decimals) / 10.0**decimals if decimals else each("Round", x)


@rule(arithmetic.clamp)
def clamp(input: Value, low: Any, high: Any, *, result: Any) -> Value:
    x = operands(result, input, *(bound for bound in (low, high) if bound is not None))[0]
    bounds = [None if bound is None else cast(bound, x.kind) for bound in (low, high)]
    if _is_float(x) and all(bound is None or not bound.rank for bound in bounds):
        # Without a bound, Clip would make infinity finite.
        return each("Clip", x, bounds[0] or -math.inf, bounds[1] or math.inf)
    for op, bound in zip(("Max", "Min"), bounds, strict=True):
        x = x if bound is None else each(op, x, bound)
    return x


@rule(special.logit)
def _logit(input: Value, eps: float | None, *, result: Any) -> Value:
    x = cast(input, kind_of(result.dtype))
    x = x if eps is None else each("Clip", x, eps, 1 - eps)
    return each("Log", x / (1 - x))


def _common(a: Any, b: Any) -> list[Value]:
    """In the dtype in which they are compared."""

    def like(x: Any) -> Any:
        if not isinstance(x, Value):
            return x.item() if isinstance(x, np.generic) else example(x)
        return _core.empty((0,) * min(x.rank, 1), dtype_from_numpy("export", x.kind))

    kind = kind_of(_core.result_type(like(a), like(b)))
    return [cast(x, kind if kind.kind == "f" else INT64) for x in (a, b)]


rule(compare.eq)(lambda a, b: each("Equal", *_common(a, b)))
rule(compare.ne)(lambda a, b: each("Not", each("Equal", *_common(a, b))))
rule(compare.lt)(lambda a, b: each("Less", *_common(a, b)))
rule(compare.le)(lambda a, b: each("LessOrEqual", *_common(a, b)))
rule(compare.gt)(lambda a, b: each("Less", *_common(b, a)))
rule(compare.ge)(lambda a, b: each("LessOrEqual", *_common(b, a)))
rule(compare.isnan)(lambda x: each("IsNaN", x) if _is_float(x) else x < x)
rule(composite.isinf)(lambda x: each("Equal", each("Abs", x), math.inf) if _is_float(x) else x < x)
rule(compare.bitwise_not)(lambda x: each("Not", x) if x.kind == BOOL else -1 - x)
promoted(composite.logical_and, "And", 2)
promoted(composite.logical_or, "Or", 2)
promoted(composite.logical_xor, "Xor", 2)


@rule(compare.where)
def _where(condition: Value, a: Any, b: Any, *, result: Any) -> Value:
    if a is None:
        refuse_op("of a condition alone")
    return where(condition, a, b, kind_of(result.dtype))
