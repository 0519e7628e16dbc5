"""The options and edge cases of the less common ops, which their records do not reach."""

import math

import numpy as np
import pytest
from scipy import special

import tinydnn as td
from tinydnn.autograd import gradcheck, gradgradcheck
from tinydnn.testing import assert_close

# Each is evaluated in both libraries. x is (3, 4, 5), m is (4, 5), v is (5,), s is a number, n has
# NaN in it, and i holds integers from 0 to 2 in the shape of m.
FORMS = """
T.unique(i[:, :2], dim=0, return_inverse=True, return_counts=True)
i.unique(dim=-1, return_inverse=True)
T.unique_consecutive(i, return_inverse=True, return_counts=True)
i[:, :1].unique_consecutive(True, True, 0)
T.searchsorted(v, m, side="right", sorter=v.argsort(), out_int32=True)
T.bucketize(i, T.tensor([0, 1]), right=True), T.bucketize(0.5, v.sort()[0])
T.isin(i, T.tensor([2.0, 0.5])), T.isin(i, 1, invert=True), T.isin(7, i), T.isin(i, i[:0])
T.isin(n, n[0]), T.argwhere(i), T.argwhere(s)
m.float().norm(dim=1, dtype=T.float64), T.linalg.vector_norm(m.float(), dtype=T.float64)
i.cumprod(1, dtype=T.float32), T.linalg.vecdot(x, v), T.linalg.cross(m[:, :3], v[None, 2:])
T.histogram(m.detach(), 4, weight=m.detach().abs(), density=True)
m.detach().histc(4), T.histc(i.double(), 3, 0, 1), T.ones(3).histc(4)
m.detach().scatter(0, i, 2.0, reduce="add"), m.gather(0, i, sparse_grad=False)
v.repeat(repeats=(2, 1)), T.tile(v, dims=(2,)), T.repeat_interleave(i[0])
v.repeat_interleave(2, output_size=10), x.swapaxes(axis0=0, axis1=2)
x.movedim((0, 1), (2, 0)), T.moveaxis(x, [-1], [0]), x.swapdims(0, 1)
T.arccos(m / 9), m.arctan(), T.arctan2(m, v), T.arcsinh(m), (m / 9).arctanh(), T.absolute(m)
m.greater(v), T.less_equal(m, 0), T.not_equal(i, 1), m.real, T.real(m), i.sgn()
T.prelu(m, v), T.selu(m), T.celu(m, 0.5), T.hardshrink(m, 1.0), m.detach().clone().sgn_()
T.logit(m, 0.1), T.xlogy(i, m.abs()), T.xlogy(2, m.abs()), T.xlogy(m, 3), T.special.expit(m)
T.lgamma(m), T.digamma(m), T.lgamma(i), T.digamma(i - 1), T.asinh(i), T.exp2(i), T.erfinv(i / 2)
T.fmin(n, v), T.fmax(v, n), T.copysign(m, -0.0), T.signbit(m * 0), T.signbit(i)
T.deg2rad(m), T.rad2deg(i), T.isposinf(1 / i), T.isneginf(-1 / i), T.nextafter(m, v)
i << 3, 1 << i, -i >> 1, i.byte() << 7, (i - 1) >> 70, i << 64, (i.int() - 1) >> i, i << -1
T.addmv(v[:4], m, v, alpha=2), T.addr(m, v[:4], v, beta=0), T.ger(v, v), T.vdot(v, v)
T.tensordot(x, m), T.tensordot(v, m, 0), T.tensordot(m[:1], m, ([0], [0]))
T.inner(x, m), T.inner(s, v)
T.kron(v, m), T.cross(x, x.flip(1), dim=0), T.dist(m, v, 1), m.renorm(2, 0, 2.0)
*T.var_mean(x, (0, 1), keepdim=True, correction=0), *T.std_mean(m, False), *T.aminmax(m, dim=1)
n.nansum(), n.nansum(0, True), i.nansum(), n.nanmean(1), T.nansum(n, axis=1, keepdims=True)
*m.kthvalue(4, keepdim=True), *m.kthvalue(1, 0), *s.kthvalue(1), *n.kthvalue(5)
*i.mode(), *i.mode(0, True), *s.mode()
m.quantile(v[:2].detach().sigmoid()), x.quantile(T.tensor([0, 0.4, 1], dtype=x.dtype), 1, True)
m.quantile(0.3, keepdim=True), n.quantile(0.5, 1), s.quantile(0.5), m.quantile(s.sigmoid(), 0)
*(m.quantile(0.4, 1, interpolation=each) for each in ("lower", "higher", "nearest", "midpoint")),
*i.cummax(1), *i.cummin(0), *n.cummax(-1), *s.cummin(0), *(i > 0).cummax(0)
s.logcumsumexp(0), (1000 * m).logcumsumexp(-1)
m.diff(2), m.diff(dim=0, prepend=m[:1], append=m), (i > 0).diff(), v.diff(7), v.diff(0)
T.trapezoid(m, v), T.trapz(x, m, dim=1), T.trapezoid(i, dim=0), T.trapezoid(m, v[:4], dim=0)
m.cov(), T.cov(v, correction=0), T.corrcoef(m), T.cov(i)
m.take(i - 1), m.take_along_dim(i), m.take_along_dim(i[:1], 0), m.index_fill(1, i[0], 2.0)
m.index_put((i > 0,), s), m.index_put((i[0], i[1]), v, True), m.index_put((i[0, 0],), v, True)
m.clone().index_copy_(1, T.tensor([4, 0]), x[0, :, :2]), v.masked_scatter(i > 0, x)
*(m.scatter_reduce(0, i, x[0], each) for each in ("sum", "mean", "amax", "amin")),
*(m.scatter_reduce(1, i, x[0], r, include_self=False) for r in ("sum", "mean", "amax", "amin")),
*(i.scatter_reduce(0, i, i.flip(1) - 2, each) for each in ("mean", "amax", "amin")),
m.clone().fill_diagonal_(7), T.zeros(7, 3).fill_diagonal_(1, True)
T.zeros(2, 2, 2).fill_diagonal_(1)
T.tril_indices(3, 4, -1), T.triu_indices(4, 3, 1, dtype=T.int32), T.tril_indices(0, 0)
*T.atleast_1d(s, v), T.atleast_2d(s), *T.atleast_2d([v, x]), *T.atleast_3d(s, v, m, x)
T.column_stack([v, m.T]), T.dstack([m, m]), T.row_stack([v, m]), T.fliplr(m), m.flipud()
*x.tensor_split([1, 3, 9], -1), *v.tensor_split(7), *v.tensor_split(T.tensor([3, 1]))
*m.hsplit([2]), *T.vsplit(m, 2), *(m.rot90(k) for k in range(-1, 4)), T.rot90(x, 1, (2, 0))
m.diag_embed(-1, 2, 0), T.diagflat(m[:2], 1), T.block_diag(m, s, v, i)
T.cartesian_prod(v, v[:2]), T.cartesian_prod(v), T.combinations(v), T.combinations(v, 3, True)
x.unfold(2, 2, 3), x.unfold(0, 3, 1), x.unfold(-1, 4, 1).unfold(1, 2, 2), s.unfold(0, 1, 1)
x[1].as_strided((3, 3), (2, 1)), T.as_strided(x[1], (4, 9), (3, 1), 15)
v.expand(2, 5).as_strided((3,), (2,))
m.clone().t_(), x.clone().transpose_(0, 2), m.detach().clone().ge_(0), i.clone().eq_(1)
m.clone().cumsum_(0), m.clone().addmm_(x[0, :, :4], m), i.clone().bitwise_and_(1)
(i > 0).logical_not_(), i.clone().lt_(i[0]), i.clone().logical_or_(i[1]), m.clone().renorm_(1, 1, 3)
i.clone().resize_(2, 3), i.T.contiguous().resize_(5, 5).view(-1)[:20]
i.clone()[1].resize_as_(i[:2]), i.clone().resize_(2).resize_(30)[:20]
i.int().scatter_reduce(0, i, i.int(), "mean")
m.index_fill(1, i[0], s), s.index_fill(0, i[0] * 0, s)
T.asarray([1, 2]), T.asarray(i, dtype=T.float32), T.zeros(2, layout=m.layout, pin_memory=False)
T.ones_like(m, layout=T.strided), m.new_ones(2, layout=T.strided), i.new([1], device="cpu")
"""


def evaluate(form, library):
    rng = np.random.default_rng(0)
    shapes = {"x": (3, 4, 5), "m": (4, 5), "v": (5,), "s": (), "n": (4, 5)}
    values = {name: np.asarray(2 * rng.normal(size=shape)) for name, shape in shapes.items()}
    values["n"][1, 2] = np.nan
    leaves = {name: library.tensor(each, requires_grad=True) for name, each in values.items()}
    results = eval(
        f"({form})", {"T": library, "i": library.tensor(rng.integers(3, size=(4, 5))), **leaves}
    )
    found = []
    for result in results if isinstance(results, tuple) else [results]:
        found.append(result)
        if result.requires_grad and "unique" not in form:
            weights = library.tensor(rng.normal(size=tuple(result.shape))).to(result.dtype)
            found += library.autograd.grad(
                result, list(leaves.values()), weights, True, materialize_grads=True
            )
    return [each.detach().numpy() for each in found]


@pytest.mark.parametrize("form", FORMS.strip().splitlines())
@pytest.mark.filterwarnings("ignore:The reduce argument")
def test_values_dtypes_and_gradients_match_pytorch(form):
    expected = evaluate(form, pytest.importorskip("torch"))
    for _ in range(4):  # the last is a replay
        for ours, theirs in zip(evaluate(form, td), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9, strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_nextafter_is_exact_at_every_exponent(dtype):
    limits = np.finfo(dtype)
    powers = 2.0 ** np.arange(limits.minexp - limits.nmant, limits.maxexp)
    x = np.concatenate([powers, 1.5 * powers, [0, np.inf, limits.max, np.nan]]).astype(dtype)
    with np.errstate(all="ignore"):
        x = np.concatenate([x, np.nextafter(x, dtype(0)), np.nextafter(x, dtype(np.inf))])
        x = np.concatenate([x, -x])
        for goal in np.array([np.inf, -np.inf, 0, 1, np.nan], dtype):
            found = td.nextafter(td.tensor(x), td.tensor(goal))
            np.testing.assert_array_equal(found.numpy(), np.nextafter(x, goal), strict=True)


def test_special_functions_are_precise_far_from_the_middle():
    wide = np.concatenate([10.0 ** np.arange(-300, 301, 20), np.arange(-30, 30, 0.37) + 0.011])
    near_one = np.concatenate([1 - 10.0 ** -np.arange(1, 8), -(10.0 ** -np.arange(1, 300, 9))])
    for ours, exact, x in (
        (td.lgamma, special.gammaln, wide),
        (td.digamma, special.digamma, wide),
        (td.asinh, np.arcsinh, wide),
        (td.acosh, np.arccosh, 1 + abs(wide)),
        (td.erfinv, special.erfinv, near_one),
    ):
        np.testing.assert_allclose(ours(td.tensor(x)).numpy(), exact(x), rtol=1e-10)
    large = 10.0 ** np.arange(7, 14)
    for ours, exact in (td.asinh, np.arcsinh), (td.acosh, np.arccosh):
        np.testing.assert_allclose(ours(td.tensor(large)).numpy(), exact(large), rtol=1e-15)
    assert gradgradcheck(td.digamma, td.tensor([-2.3, -0.6], dtype=td.float64, requires_grad=True))


def test_an_overlapping_view_has_the_right_gradient_after_its_base_is_written():
    def run(x):
        base = x.clone()
        windows = base.unfold(0, 3, 1)
        base.mul_(x)
        return windows * 2

    assert gradcheck(run, td.arange(1.0, 6.0, dtype=td.float64, requires_grad=True))


def test_promotion_can_be_asked_about():
    assert td.promote_types(td.uint8, td.int8) is td.int16
    assert td.promote_types(td.int64, td.bfloat16) is td.bfloat16
    assert td.result_type(td.ones(2).int(), 1.5) is td.float32
    assert td.result_type(td.ones(2), td.tensor(1.0).double()) is td.float32
    assert td.can_cast(td.float64, td.float32) and td.can_cast(td.bool, td.uint8)
    assert not (td.can_cast(td.float32, td.int64) or td.can_cast(td.uint8, td.bool))
    assert not td.is_complex(td.ones(1))


@pytest.mark.parametrize(
    ("name", "arguments", "quartiles"),
    [
        ("exponential_", (2,), [math.log(4 / 3) / 2, math.log(2) / 2, math.log(2)]),
        ("cauchy_", (3, 2), [1, 3, 5]),
        ("log_normal_", (0, 1), [0.5094, 1, 1.963]),
        ("geometric_", (0.3,), [1, 2, 4]),
    ],
)
def test_draws_have_their_distributions_quartiles(name, arguments, quartiles):
    drawn = getattr(td.empty(100_000), name)(*arguments, generator=td.Generator())
    found = drawn.quantile(td.tensor([0.25, 0.5, 0.75]))
    assert_close(found, td.tensor(quartiles).float(), rtol=0.05, atol=0)


def test_random_fills_take_their_range_from_the_dtype():
    generator = td.Generator()
    assert td.empty(9999, dtype=td.uint8).random_(generator=generator).unique().numel() == 256
    assert td.empty(99).random_(to=3, generator=generator).unique().tolist() == [0, 1, 2]
    first, second = (td.randn_like(td.ones(3), generator=td.Generator()) for _ in range(2))
    assert first.equal(second)


X, INDEX = td.ones(3, 4), td.zeros(3, 4, dtype=td.int64)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: X.kthvalue(5), "k is 5"),
        (lambda: X.quantile(1.5), "between 0 and 1"),
        (lambda: X.unfold(1, 5, 1), "no windows of size 5"),
        (lambda: X.as_strided((9, 9), (900, 1)), "do not lie within"),
        (lambda: X.masked_scatter(X > 0, X[0]), "takes 12 elements, but the source has 4"),
        (lambda: X.scatter_reduce(0, INDEX, X, "prod"), "reduce must be"),
        (lambda: X.index_copy(0, INDEX[0], X), "source has shape"),
        (lambda: X.rot90(1, (0, -2)), "two different dims"),
        (lambda: td.tensordot(X, X, 1), "does not match"),
        (lambda: td.cross(X, X, 1), "dim of size 3"),
        (lambda: td.baddbmm(td.ones(2, 3, 3), X[None], X.T[None]), "expand"),
        (lambda: td.searchsorted(X[0], 1, side="left", right=True), "contradicts"),
        (lambda: X.clone().requires_grad_().resize_(2), "requires grad"),
        (lambda: X << 1, "not defined for float32"),
        (lambda: td.zeros(2, layout=td.sparse_coo), "layout must be strided"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


def test_older_programs_pass_the_scale_first_and_use_bytes_as_masks():
    x, a, b = td.tensor([1.0, 2.0]), td.tensor([3.0, 4.0]), td.tensor([2.0, 8.0])
    assert x.clone().addcmul_(0.5, a, b).tolist() == td.addcmul(x, 0.5, a, b).tolist() == [4, 18]
    assert x.clone().addcdiv_(-2, a, b).tolist() == [-2, 1]
    assert td.where(td.ByteTensor([2, 0]), a, b).tolist() == [3, 8]


@pytest.mark.parametrize("dtype", [td.float16, td.bfloat16])
def test_nextafter_steps_through_every_16_bit_float(dtype):
    count = td.full((1,), math.inf, dtype=dtype).view(td.int16).item()
    rising = td.arange(count + 1).short().view(dtype)
    for x in (rising, -rising):
        assert td.equal(td.nextafter(x[:-1], x[-1]), x[1:])
        assert td.equal(td.nextafter(x[1:], -x[-1]), x[:-1])


def test_the_tensor_class_as_a_type_means_the_default_dtype():
    assert td.arange(2).type(td.Tensor).dtype is td.float32


@pytest.mark.parametrize("enabled", [True, False])
def test_fork_rng_undoes_the_draws_inside_it(enabled):
    with td.random.fork_rng(enabled=enabled):
        inside = td.rand(3)
    assert td.equal(td.rand(3), inside) == enabled
