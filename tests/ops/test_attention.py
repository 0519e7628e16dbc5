"""The attention kernel against its definition, which float64 runs."""

import numpy as np
import pytest

import tinydnn as td
import tinydnn.nn.functional as F
from tinydnn import nn

pytestmark = pytest.mark.layer_kernels

attention = F.scaled_dot_product_attention
causal_or_not = pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])


def inputs(queries, keys, features, values, batch=(2, 3)):
    """A query, key and value, and a gradient for the result."""
    sizes = (queries, features), (keys, features), (keys, values), (queries, values)
    return [td.randn(*batch, *size) for size in sizes]


def run(q, k, v, grad, **settings):
    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    td.manual_seed(0)
    with td.profiler.profile() as profile:
        out = attention(*leaves, **settings)
    plans = [row.implementation for row in profile.key_averages()]
    assert ("loop:attention" in plans) == (q.dtype != td.float64)
    return [out, *td.autograd.grad(out, leaves, grad)]


def assert_like_definition(tensors, rtol=1e-5, **settings):
    expected = run(*(x.double() for x in tensors), **settings)
    for ours, exact in zip(run(*tensors, **settings), expected, strict=True):
        assert ours.dtype == tensors[0].dtype
        found = ours.detach().double().numpy()
        np.testing.assert_allclose(found, exact.detach().numpy(), rtol, 1e-5, strict=True)


@causal_or_not
@pytest.mark.parametrize(
    "size",
    [(1, 1, 1, 1), (1, 70, 8, 8), (64, 64, 32, 32), (33, 17, 5, 70), (47, 130, 67, 3),
     (300, 300, 16, 24), (70, 1500, 40, 40)],
    ids=str,
)  # fmt: skip
def test_blocks_and_tails_match_the_definition(size, causal):
    tensors = inputs(*size)
    assert_like_definition(tensors, is_causal=causal)
    # Rounded once, at the end.
    assert_like_definition([x.bfloat16() for x in tensors], 2**-8, is_causal=causal)


@pytest.mark.parametrize("scale", [0.0, -0.3])
def test_any_scale_leaves_the_future_hidden(scale):
    assert_like_definition(inputs(40, 40, 8, 8), is_causal=True, scale=scale)


def test_batch_dims_broadcast():
    q, k, v, grad = inputs(20, 35, 8, 6)
    assert_like_definition([q[:, :1], k[0], v[0, 0], grad])


@causal_or_not
@pytest.mark.parametrize("shape", [(), (50,), (40, 1), (40, 50), (2, 1, 1, 50), (3, 40, 50)])
def test_masks_broadcast(shape, causal):
    tensors, bias = inputs(40, 50, 8, 8), td.randn(shape)
    for mask in bias, bias > 0, td.where(bias > 0, bias, -np.inf):
        assert_like_definition(tensors, attn_mask=mask, is_causal=causal)


def test_a_query_that_sees_no_key_takes_nothing():
    mask = td.ones(40, 50, dtype=td.bool)
    mask[35] = False
    out, dq, *_ = run(*inputs(40, 50, 8, 8), attn_mask=mask)
    assert not out[:, :, 35].any()
    assert not dq[:, :, 35].any()


def test_a_mask_gets_its_gradient():
    q, k, v, grad = inputs(5, 6, 4, 4)
    bias = td.randn(5, 6, requires_grad=True)
    (ours,) = td.autograd.grad(attention(q, k, v, bias), bias, grad)
    (exact,) = td.autograd.grad(attention(q.double(), k.double(), v.double(), bias), bias, grad)
    assert ours.allclose(exact, atol=1e-5)


@causal_or_not
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("where", range(5), ids=["query", "key", "value", "gradient", "mask"])
@pytest.mark.parametrize("row", [3, 75])
def test_special_values_spread_as_in_the_definition(special, where, row, causal):
    *tensors, mask = *inputs(80, 80, 8, 8), td.zeros(2, 3, 80, 80)
    [*tensors, mask][where][0, 1, row, 2] = special
    assert_like_definition(tensors, attn_mask=mask if where == 4 else None, is_causal=causal)


def test_second_derivatives_come_from_the_definition():
    def curvature(q, k, v, grad):
        q = q.detach().requires_grad_()
        (slope,) = td.autograd.grad(attention(q, k, v, is_causal=True), q, grad, create_graph=True)
        return td.autograd.grad(slope.square().sum(), q)[0]

    tensors = inputs(6, 7, 4, 4)
    assert curvature(*tensors).double().allclose(curvature(*(x.double() for x in tensors)), 0, 1e-4)


def test_heads_that_are_views_join_again_without_a_copy():
    parts = td.randn(2, 40, 3 * 24).split(24, 2)
    tensors = [x.view(2, 40, 3, 8).transpose(1, 2) for x in (*parts, td.randn(2, 40, 24))]
    assert_like_definition(tensors, is_causal=True)
    assert all(x.transpose(1, 2).is_contiguous() for x in run(*tensors))


def test_the_result_lies_as_in_pytorch():
    torch = pytest.importorskip("torch")

    def strides(lib):
        q, plain = lib.randn(2, 5, 3, 8).transpose(1, 2), lib.randn(2, 3, 5, 8)
        time_first, turned = lib.randn(5, 2, 3, 8).permute(1, 2, 0, 3), lib.randn(2, 3, 8, 5).mT
        calls = [
            (q, q, q), (plain, q, q), (time_first, q, q), (q[0], q[0], q[0]), (q, q, q[..., :4]),
            (q, q[:1], q[:1]), (q, turned, q), (turned, q, q), (q, q, q, lib.randn(5, 5)),
            (q, q, q, lib.randn(3, 5, 5)),
        ]  # fmt: skip
        return [lib.nn.functional.scaled_dot_product_attention(*call).stride() for call in calls]

    assert strides(td) == strides(torch)


@pytest.mark.parametrize("size", [(0, 3, 4, 4), (3, 0, 4, 4), (3, 3, 0, 4), (3, 3, 4, 0)], ids=str)
def test_empty_dims_work(size):
    q, k, v, grad = inputs(*size)
    assert attention(q, k, v).shape == grad.shape


def test_mixed_dtypes_are_refused():
    q, k, v, _ = inputs(3, 3, 4, 4)
    with pytest.raises(RuntimeError, match="one dtype"):
        attention(q.bfloat16(), k, v)


@pytest.mark.parametrize("batch_first", [False, True])
def test_multihead_attention_is_the_same_without_its_weights(batch_first):
    layer, x = nn.MultiheadAttention(12, 3, 0.5, batch_first=batch_first).eval(), td.randn(7, 7, 12)
    settings = {"key_padding_mask": td.rand(7, 7) < 0.3, "is_causal": True}
    expected = layer(x, x, x, **settings)[0]
    assert layer(x, x, x, need_weights=False, **settings)[0].allclose(expected, atol=1e-6)
    assert not layer.train()(x, x, x, need_weights=False, **settings)[0].allclose(expected, 0, 0.01)


@causal_or_not
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("size", [(1, 1, 1, 1), (33, 17, 5, 70), (70, 300, 16, 24)], ids=str)
def test_dropout_draws_the_mask_of_the_definition(threads, size, count, masked, causal):
    threads(count)
    mask = td.rand(5, 1, 1, size[1]) < 0.8 if masked else None
    tensors, settings = inputs(*size, batch=(5, 3)), {"attn_mask": mask, "is_causal": causal}
    assert_like_definition(tensors, dropout_p=0.3, **settings)
    assert_like_definition([x.bfloat16() for x in tensors], 2**-8, dropout_p=0.3, **settings)


def test_heads_that_share_their_weights_share_their_dropout():
    q, k, v, grad = inputs(20, 35, 8, 6)
    assert_like_definition([q[:, :1], k[0], v[0, 0], grad], dropout_p=0.5)
    out = attention(q[0, 0], k[0, 0], v[0, 0].expand_as(v), dropout_p=0.5)
    assert out[0, 0].equal(out[1, 2])


@pytest.mark.parametrize("dtype", [td.float32, td.bfloat16])
def test_a_differentiable_gradient_has_the_same_dropout(dtype):
    q, k, v, grad = (x.to(dtype) for x in inputs(20, 35, 8, 6))
    out = attention(q.requires_grad_(), k, v, dropout_p=0.5)
    (plain,) = td.autograd.grad(out, q, grad, retain_graph=True)
    td.testing.assert_close(td.autograd.grad(out, q, grad, create_graph=True)[0], plain)
