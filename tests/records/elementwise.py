"""Records of the ops that work element by element."""

import math

import numpy as np

from records.case import F, OpCase, T, one, pair

POSITIVE = (0.2, 4)
WHOLE = tuple(range(-4, 5))
erf = np.vectorize(math.erf, otypes=[float])


def unary(name, reference, *settings, library=T, **options):
    label = name + (str(settings) if settings else "")
    op = options.pop("op", None) or (lambda x: getattr(library, name)(x, *settings))
    return OpCase(label, op, reference, one, elementwise=True, **options)


def activation(name, reference, *settings, **options):
    return unary(name, reference, *settings, library=F, **{"domain": (-8, 8), **options})


def binary(name, reference, op=None, **options):
    op = op or (lambda a, b: getattr(T, name)(a, b))
    return OpCase(name, op, reference, pair, elementwise=True, **options)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softplus(x):
    return np.logaddexp(0, x)


def gelu_tanh(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


CASES = [
    binary("add", np.add, integers=True),
    binary("add alpha", lambda a, b: a + 3 * b, lambda a, b: T.add(a, b, alpha=3), integers=True),
    binary("sub", np.subtract, integers=True),
    binary("sub alpha", lambda a, b: a - 2 * b, lambda a, b: T.sub(a, b, alpha=2)),
    binary("mul", np.multiply, integers=True),
    binary("div", np.divide, domain=POSITIVE, roundings=2),
    binary("floor_divide", np.floor_divide, domain=(1, 9), integers=True, orders=0),
    binary("remainder", np.remainder, domain=(1, 9), integers=True),
    binary("pow", np.power, domain=(0.5, 3), integers=True, roundings=3),
    binary("maximum", np.maximum, integers=True),
    binary("minimum", np.minimum, integers=True),
    binary(
        "where", lambda a, b: np.where(a > 0, a, b), lambda a, b: T.where(a > 0, a, b), kinks=(0,)
    ),
    binary("clamp by tensor", np.minimum, lambda a, b: a.clamp(max=b)),
    binary("mul_", lambda a, b: (a + b) * b, lambda a, b: (a + b).mul_(b), roundings=2),
    *(
        binary(name, reference, integers=True, orders=0)
        for name, reference in {
            "eq": np.equal,
            "ne": np.not_equal,
            "lt": np.less,
            "le": np.less_equal,
            "gt": np.greater,
            "ge": np.greater_equal,
        }.items()
    ),
    unary("2 - x", lambda x: 2 - x, op=lambda x: 2 - x, integers=True),
    unary("2 / x", lambda x: 2 / x, op=lambda x: 2 / x, domain=POSITIVE, roundings=2),
    unary("2 ** x", lambda x: 2**x, op=lambda x: 2**x, roundings=2),
    unary("x % -3", lambda x: x % -3, op=lambda x: x % -3, kinks=(-3, 0, 3), integers=True),
    *(unary("pow", lambda x, p=p: x**p, p, roundings=2) for p in (0, 1, 2, 3, 4)),
    *(
        unary("pow", lambda x, p=p: x**p, p, domain=(0.5, 4), roundings=3)
        for p in (-2, -1, -0.5, 0.5, 1.7)
    ),
    unary("neg", np.negative, integers=True),
    unary("abs", np.abs, kinks=(0,), integers=True),
    unary("sign", np.sign, kinks=(0,), integers=True),
    unary("floor", np.floor, kinks=WHOLE),
    unary("ceil", np.ceil, kinks=WHOLE),
    unary("trunc", np.trunc, kinks=WHOLE),
    unary("round", np.round, kinks=tuple(k + 0.5 for k in WHOLE)),
    unary("square", np.square, integers=True),
    unary("reciprocal", np.reciprocal, domain=POSITIVE, roundings=2),
    unary("sqrt", np.sqrt, domain=POSITIVE),
    unary("rsqrt", lambda x: x**-0.5, domain=POSITIVE, roundings=3),
    unary("exp", np.exp),
    unary("exp_", np.exp, op=lambda x: x.clone().exp_()),
    unary("expm1", np.expm1),
    unary("log", np.log, domain=POSITIVE),
    unary("log_", np.log, op=lambda x: x.clone().log_(), domain=POSITIVE),
    unary("log1p", np.log1p, domain=(-0.8, 4)),
    unary("erf", erf, roundings=2),
    unary("sin", np.sin),
    unary("cos", np.cos),
    unary("tan", np.tan, domain=(-1, 1), roundings=3),
    unary("atan", np.arctan, roundings=2),
    unary("asin", np.arcsin, domain=(-0.8, 0.8), roundings=4),
    unary("acos", np.arccos, domain=(-0.8, 0.8), roundings=4),
    unary("atanh", np.arctanh, domain=(-0.8, 0.8), roundings=3),
    unary("sinh", np.sinh, roundings=3),
    unary("cosh", np.cosh, roundings=3),
    unary("log2", np.log2, domain=POSITIVE),
    unary("log10", np.log10, domain=POSITIVE),
    unary("clamp_min", lambda x: np.maximum(x, 1), 1, kinks=(1,)),
    unary("clamp_max", lambda x: np.minimum(x, 1), 1, kinks=(1,)),
    unary(
        "nan_to_num",
        lambda x: np.where(x < 0, 7, x),
        op=lambda x: T.where(x < 0, np.nan, x).nan_to_num(7, 8, 9),
        kinks=(0,),
    ),
    unary("isinf", np.isinf, orders=0),
    unary("isfinite", np.isfinite, orders=0),
    unary("logical_not", np.logical_not, orders=0, integers=True),
    *(
        binary(name, getattr(np, name), orders=0, integers=True)
        for name in ("logical_and", "logical_or", "logical_xor")
    ),
    binary(
        "isclose", lambda a, b: np.isclose(a, b, 0.5), lambda a, b: T.isclose(a, b, 0.5), orders=0
    ),
    binary("fmod", np.fmod, domain=(1, 9), integers=True),
    binary("atan2", np.arctan2, kinks=(0,), roundings=3),
    binary("logaddexp", np.logaddexp, roundings=4),
    binary("lerp", lambda a, b: a + (b - a) / 4, lambda a, b: T.lerp(a, b, 0.25), roundings=3),
    binary(
        "addcmul", lambda a, b: a + 2 * a * b, lambda a, b: T.addcmul(a, a, b, value=2), roundings=3
    ),
    binary(
        "addcdiv",
        lambda a, b: a + 2 * a / b,
        lambda a, b: T.addcdiv(a, a, b, value=2),
        domain=POSITIVE,
        roundings=3,
    ),
    unary(
        "masked_fill",
        lambda x: np.where(x > 1, 2, x),
        op=lambda x: x.masked_fill(x > 1, 2),
        kinks=(1,),
        integers=True,
    ),
    unary("isnan", np.isnan, orders=0),
    unary("clone", np.copy, integers=True),
    unary("clamp", lambda x: np.clip(x, -1, 2), -1, 2, kinks=(-1, 2), integers=True),
    unary("clamp", lambda x: np.maximum(x, 1), 1, kinks=(1,)),
    activation("relu", lambda x: np.maximum(x, 0), kinks=(0,), integers=True),
    unary("relu inplace", lambda x: np.maximum(x, 0), op=lambda x: F.relu(x * 1, True), kinks=(0,)),
    activation("relu6", lambda x: np.clip(x, 0, 6), kinks=(0, 6)),
    activation("hardtanh", lambda x: np.clip(x, -1, 1), kinks=(-1, 1)),
    activation("leaky_relu", lambda x: np.where(x > 0, x, 0.2 * x), 0.2, kinks=(0,)),
    activation("elu", lambda x: np.where(x > 0, x, 1.5 * np.expm1(x)), 1.5, kinks=(0,)),
    activation("hardsigmoid", lambda x: np.clip(x + 3, 0, 6) / 6, kinks=(-3, 3)),
    activation("hardswish", lambda x: x * np.clip(x + 3, 0, 6) / 6, kinks=(-3, 3)),
    # These gradients come from the rounded result, whose error is several times a typical slope's.
    activation("sigmoid", sigmoid, roundings=5),
    activation("tanh", np.tanh, roundings=3),
    activation("softplus", softplus),
    activation("softplus", lambda x: np.where(x > 1.5, x, softplus(2 * x) / 2), 2, 3, kinks=(1.5,)),
    activation("softplus", lambda x: -softplus(-x), -1),
    activation("logsigmoid", lambda x: -softplus(-x)),
    activation("silu", lambda x: x * sigmoid(x)),
    activation("mish", lambda x: x * np.tanh(softplus(x))),
    activation("gelu", lambda x: x * (1 + erf(x / math.sqrt(2))) / 2),
    unary("gelu tanh", gelu_tanh, op=lambda x: F.gelu(x, approximate="tanh"), domain=(-8, 8)),
]
