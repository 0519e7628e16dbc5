"""Random settings, keys, writes and arithmetic on sizes, run at sizes other than the example's."""

import math
import operator
import warnings

from exporting import Exported
from hypothesis import assume, given
from hypothesis import strategies as st

import tinydnn
from tinydnn import randn
from tinydnn.nn import functional as F

SIZES = st.lists(st.tuples(*[st.integers(1, 14)] * 2), min_size=4, max_size=4)


def check(model, shapes, axes):
    """The file gives the model's results at each shape at which the model runs."""
    inputs = []
    for x in map(randn, shapes):
        try:
            model(x.clone())
        except (RuntimeError, IndexError, ValueError, ZeroDivisionError):
            continue
        inputs.append(x)
    assume(inputs)
    with warnings.catch_warnings(record=True) as limits:
        warnings.simplefilter("always")
        exported = Exported(lambda x: model(x.clone()), inputs[0], axes=[axes])
    for x in inputs:
        try:
            exported.assert_agrees(x)
        except Exception as error:
            if not limits or x is inputs[0] or "ONNXRuntimeError" not in str(error):
                raise


def check_images(model, sizes, dynamic):
    shapes = [(2, 2, *size) for size in sizes[: 4 if dynamic else 1]]
    check(model, shapes, {2: "h", 3: "w"} if dynamic else {})


def pairs(low, high):
    return st.tuples(*[st.integers(low, high)] * 2)


@given(
    st.booleans(), pairs(1, 4), pairs(1, 4), pairs(0, 2), pairs(1, 2), st.booleans(), st.booleans(),
    st.sampled_from([None, 3]), st.sampled_from([0, 0, 1]), SIZES, st.booleans(),
)  # fmt: skip
def test_pooling(is_max, kernel, stride, padding, gap, ceil, flag, divisor, zeros, sizes, dynamic):
    padding = [min(side, size // 2) for side, size in zip(padding, kernel, strict=True)]

    def model(x):
        x = F.pad(x, [zeros] * 4)
        if is_max:
            return F.max_pool2d(
                x, kernel, stride, padding, gap, ceil, flag and gap == (1, 1) and not zeros
            )
        return F.avg_pool2d(x, kernel, stride, padding, ceil, flag, divisor)

    check_images(model, sizes, dynamic)


@given(
    st.sampled_from([F.adaptive_avg_pool2d, F.adaptive_max_pool2d]),
    pairs(1, 6),
    SIZES,
    st.booleans(),
)
def test_adaptive_pooling(pool, wanted, sizes, dynamic):
    check_images(lambda x: pool(x, wanted), sizes, dynamic)


@given(pairs(1, 3), pairs(1, 3), pairs(0, 2), pairs(1, 2), st.booleans(), st.integers(1, 2), SIZES)
def test_convolution(kernel, stride, padding, gap, transposed, groups, sizes):
    weight, extra = randn(2, 2 // groups, *kernel), [step - 1 for step in stride]

    def model(x):
        if transposed:
            return F.conv_transpose2d(x, weight, None, stride, padding, extra, groups, gap)
        return F.conv2d(x, weight, None, stride, padding, gap, groups)

    check_images(model, sizes, True)


@given(
    st.sampled_from(["nearest", "nearest-exact", "bilinear", "bicubic", "area"]),
    st.one_of(
        st.fixed_dictionaries({"size": pairs(1, 30)}),
        st.fixed_dictionaries({
            "scale_factor": st.tuples(*[st.sampled_from([0.5, 2, 3, 0.7, 1.5, 1.1, 2.3, 1])] * 2),
            "recompute_scale_factor": st.booleans(),
        }),
    ),
    st.sampled_from([{}, {"align_corners": True}, {"antialias": True}]), SIZES, st.booleans(),
)  # fmt: skip
def test_interpolate(mode, target, options, sizes, dynamic):
    options = options if mode.startswith("bi") else {}
    check_images(lambda x: F.interpolate(x, mode=mode, **target, **options), sizes, dynamic)


BOUNDS = st.one_of(st.none(), st.integers(-6, 6))
ITEMS = st.one_of(
    st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, 2, 3])),
    st.integers(-2, 1),
    st.sampled_from([None, [0, -1], [[1], [0]], slice(None)]),
)
KEYS = st.tuples(st.lists(ITEMS, max_size=3), st.booleans()).map(
    lambda drawn: (..., *drawn[0]) if drawn[1] else tuple(drawn[0])
)
BOTH = {0: "a", 2: "b"}


@given(KEYS, SIZES)
def test_indexing_knows_its_results_sizes(key, sizes):
    check(lambda x: (x[key], tinydnn.ones(x[key].shape)), [(a, 3, b) for a, b in sizes], BOTH)


VIEWS = st.lists(
    st.sampled_from([
        lambda x: x[1:], lambda x: x[..., ::2], lambda x: x[:2], lambda x: x.transpose(0, -1),
        lambda x: x.unsqueeze(1), lambda x: x.detach(), lambda x: x.data, lambda x: x[None][0],
        lambda x: x.flip(0), lambda x: x.narrow(-1, 0, 1), lambda x: x[..., -1:],
    ]),
    max_size=3,
)  # fmt: skip
WRITES = st.sampled_from([
    lambda y, s: y.add_(s), lambda y, s: y.mul_(2), lambda y, s: y.fill_(s), lambda y, s: y.relu_(),
    lambda y, s: y.zero_(), lambda y, s: y.masked_fill_(y > s, 3),
    lambda y, s: tinydnn.sub(y, s, out=y), lambda y, s: y.__setitem__((..., slice(1)), s),
    lambda y, s: y.__setitem__(y < 0, 5.0), lambda y, s: F.elu(y, inplace=True),
])  # fmt: skip


@given(st.lists(st.tuples(VIEWS, WRITES), min_size=1, max_size=3), st.booleans(), SIZES)
def test_every_view_sees_a_write(writes, from_constants, sizes):
    def model(x):
        base, views = tinydnn.arange(24.0).view(2, 3, 4) if from_constants else x * 1, []
        for steps, _ in writes:
            views.append(base)
            for step in steps:
                views[-1] = step(views[-1])
        before = base + 0
        for view, (_, write) in zip(views, writes, strict=True):
            write(view, x.mean())
        return before + x.sum(), base, views

    check(model, [(a, 3, b) for a, b in sizes], BOTH)


def formulas(operators):
    return st.recursive(
        st.one_of(st.sampled_from("ab"), st.integers(-3, 5)),
        lambda parts: st.tuples(st.sampled_from(operators), parts, parts),
        max_leaves=7,
    )


def evaluated(formula, x):
    if isinstance(formula, tuple):
        return formula[0](*(evaluated(part, x) for part in formula[1:]))
    return x.size("ab".index(formula)) if isinstance(formula, str) else formula


WHOLE = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]


@given(formulas([*WHOLE, min, lambda a, b: math.ceil(a / b), lambda a, b: abs(a) * b]), SIZES)
def test_arithmetic_on_sizes(formula, sizes):
    check(lambda x: x + evaluated(formula, x), sizes, {0: "a", 1: "b"})


@given(formulas(WHOLE), st.sampled_from(["lt", "le", "ne", "gt", "ge"]), formulas(WHOLE), SIZES)
def test_a_branch_on_sizes_is_right_or_refused(left, test, right, sizes):
    def model(x):
        return x + 1 if getattr(operator, test)(evaluated(left, x), evaluated(right, x)) else x

    try:
        check(model, sizes, {0: "a", 1: "b"})
    except RuntimeError as error:
        if "only at the example's size" not in str(error):
            raise
