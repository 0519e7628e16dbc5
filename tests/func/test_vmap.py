"""vmap's arguments, randomness, writes and errors."""

import collections
import copy
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import tinydnn as td
from tinydnn import _core, nn
from tinydnn.autograd import Function
from tinydnn.func import functional_call, grad, jacrev, replace_all_batch_norm_modules_, vmap
from tinydnn.nn import functional as F
from tinydnn.testing import assert_close

Pair = collections.namedtuple("Pair", "first second")


def kernel_calls(function):
    _core.set_profiling(True)
    try:
        function()
    finally:
        _core.set_profiling(False)
    return [event.name for event in _core.take_events() if event.activity.name == "kernel"]


def test_dims_may_be_negative_nested_or_none():
    x, y, z = td.randn(2, 5), td.randn(5, 2), td.randn(2)

    def function(pair, named, scale=1):
        assert pair.first.shape == named["y"].shape == (2,) and named["text"] == "kept"
        return {"sum": (pair.first + named["y"]) * scale, "rest": [pair.second, 7]}

    in_dims = (Pair(-1, None), {"text": None, "y": 0})
    mapped = vmap(function, in_dims, {"sum": -1, "rest": None})
    found = mapped(Pair(x, z), {"y": y, "text": "kept"}, scale=2)
    assert_close(found["sum"], (x + y.T) * 2)
    assert found["rest"][0] is z and found["rest"][1] == 7
    assert td.vmap is vmap


@pytest.mark.parametrize("size", [0, 1, 7])
@pytest.mark.parametrize("chunk_size", [None, 1, 3])
def test_any_size_of_batch_and_of_chunk(size, chunk_size):
    x, w = td.randn(4, size), td.randn(3, 4, requires_grad=True)
    mapped = vmap(lambda x: ((w @ x).tanh(), w[0]), 1, (1, 0), chunk_size=chunk_size)
    found, shared = mapped(x)
    assert_close((found, shared), ((w @ x).tanh(), w[0].expand(size, 4)))
    slopes = [td.autograd.grad(y.sum(), w) for y in (found, (w @ x).tanh())]
    assert_close(*slopes)


def test_the_number_of_kernel_calls_does_not_follow_the_batch():
    model = nn.Sequential(
        *(nn.Embedding(9, 16), nn.TransformerEncoderLayer(16, 2, 16, batch_first=True)),
        *(nn.Unflatten(2, (4, 4)), nn.Conv2d(5, 4, 3, padding=1), nn.GroupNorm(2, 4)),
        *(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 3)),
    )

    def loss(weights, x, label):
        return F.cross_entropy(functional_call(model, weights, x[None]), label[None])

    mapped = vmap(grad(loss), (None, 0, 0), randomness="different")
    weights, counts = dict(model.named_parameters()), []
    for size in (2, 50):
        data = td.randint(9, (size, 5)), td.randint(3, (size,))
        counts.append(len(kernel_calls(lambda data=data: mapped(weights, *data))))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("product", [F.linear, lambda x, w: w @ x, lambda x, w: x @ w])
def test_a_shared_weight_gets_no_gradient_for_each_sample(product):
    x, w, sizes = td.ones(5, 6, 40), td.zeros(40, 40, requires_grad=True), []
    total = vmap(vmap(lambda x: product(x, w)[0]))(x).sum()
    watcher = SimpleNamespace(launched=lambda name, op, results, *_: sizes.append(results[0].numel))
    _core.observe(watcher, total.backward)
    assert w.grad.sum() == x.numel() and w.grad.max() == 5 * 6 and max(sizes) == w.numel()


DRAWS = {
    "randn": lambda x: td.randn(20),
    "randperm": lambda x: td.randperm(20),
    "dropout": lambda x: F.dropout(x),
    "dropout of a constant": lambda x: F.dropout(td.ones(20)),
    "in place": lambda x: x.clone().uniform_(),
    "multinomial": lambda x: td.multinomial(x, 5),
    "bernoulli": lambda x: td.bernoulli(x / 2),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@pytest.mark.parametrize("chunk_size", [None, 2])
def test_randomness(draw, chunk_size):
    def distinct(rows):
        return len({tuple(row) for row in rows.flatten(0, -2).tolist()})

    x = td.ones(2, 3, 20)
    for _ in range(4):  # a replay must follow the setting
        for outer, inner, count in [
            ("same", "same", 1),
            ("different", "same", 2),
            ("same", "different", 3),
            ("different", "different", 6),
        ]:
            mapped = vmap(vmap(draw, randomness=inner, chunk_size=chunk_size), randomness=outer)
            assert distinct(mapped(x)) == count
        with pytest.raises(RuntimeError, match="pass randomness='different' or 'same'"):
            vmap(draw)(x[0])


def test_each_sample_has_one_dropout_mask_forward_and_backward():
    def function(x):
        return jacrev(lambda x: (F.dropout(x),) * 2, has_aux=True)(x)

    jacobians, values = vmap(function, randomness="different")(td.ones(4, 30))
    assert_close(jacobians, td.diag_embed(values))


def test_a_tensor_made_inside_can_take_each_sample_s_values():
    def function(x):
        made = td.ones(2, 3)
        row = made[1]
        made[:, 0] += x
        return row

    x = td.randn(4, requires_grad=True)
    found = vmap(function)(x)
    assert_close(found, F.pad(x[:, None], (0, 2)) + 1)
    assert_close(td.autograd.grad(found.sum(), x)[0], td.ones(4))


def test_a_write_to_an_argument_reaches_the_batch_and_its_tape():
    leaf = td.randn(3, 2, requires_grad=True)
    x = leaf * 1
    vmap(lambda column: column.mul_(3).sum(), 1)(x)
    assert_close(x, leaf * 3)
    assert_close(td.autograd.grad(x.sum(), leaf)[0], td.full((3, 2), 3.0))
    with pytest.raises(RuntimeError, match="leaf tensor"):
        vmap(lambda row: row.mul_(3))(leaf)


def test_a_write_to_a_result_reaches_the_tape_of_what_it_is_a_view_of():
    leaf = td.ones(2, 2, requires_grad=True)
    x = leaf * 1
    vmap(lambda row: row[0])(x).mul_(5)
    assert td.autograd.grad(x.sum(), leaf)[0].tolist() == x.tolist() == [[5, 1], [5, 1]]


@pytest.mark.parametrize("written", ["argument", "result"])
def test_a_write_before_backward_is_noticed(written):
    x, w = td.randn(3, 1, 2, 4, 4), td.randn(2, 2, 1, 1, requires_grad=True)
    y = vmap(lambda x: (x * w[0]).exp())(x)
    total = y.sum()
    (x if written == "argument" else y).mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        total.backward()


def test_samples_that_overlap_are_read_before_they_are_written():
    x = td.arange(5.0)
    vmap(lambda a, b: a.add_(b))(x[1:], x[:-1])
    assert x.tolist() == [0, 1, 3, 5, 7]


KEYS = {
    "first": lambda i, j: i,
    "last": lambda i, j: (..., i),
    "two": lambda i, j: (i, slice(None), i),
    "apart from a list": lambda i, j: (i, slice(None), j),
    "between lists": lambda i, j: (slice(None), j, i, j),
    "after a list": lambda i, j: (slice(None), j, None, slice(None), i),
}


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_a_mapped_integer_indexes_as_an_int_does(key):
    def function(x, i):
        at, written = key(i, td.tensor([2, 0])), x.clone()
        written[at] = x[at] * 2
        return x[at], grad(lambda x: x[at].square().sum())(x), written

    x, indices = td.randn(2, 3, 4, 5, 6), td.tensor([2, -2])
    expected = [td.stack(each) for each in zip(*map(function, x, indices), strict=True)]
    assert_close(vmap(function)(x, indices), expected)


def test_batch_norm_needs_statistics_for_each_sample_or_none():
    layer, x = nn.BatchNorm1d(2), td.randn(3, 5, 2)
    with pytest.raises(RuntimeError, match="replace_all_batch_norm_modules_"):
        vmap(layer)(x)
    assert layer.running_mean.tolist() == [0, 0]
    buffers = {"running_mean": td.zeros(3, 2), "running_var": td.ones(3, 2)}
    found = vmap(lambda buffers, x: functional_call(layer, buffers, x))(buffers, x)
    assert_close(buffers["running_mean"], x.mean(1) / 10)
    assert_close(found, td.stack([copy.deepcopy(layer)(each) for each in x]))
    assert_close(vmap(replace_all_batch_norm_modules_(layer))(x), found)


class Sorted(Function):
    """In NumPy, so it has its own rule."""

    @staticmethod
    def forward(x):
        order = np.argsort(x.detach().numpy(), -1)
        return td.tensor(np.take_along_axis(x.detach().numpy(), order, -1)), td.tensor(order)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output[1])

    @staticmethod
    def backward(ctx, grad, _):
        return td.zeros_like(grad).scatter(-1, ctx.saved_tensors[0], grad)

    @staticmethod
    def vmap(info, in_dims, x):
        assert (info.batch_size, info.randomness, in_dims) == (len(x), "error", (0,))
        return Sorted.apply(x), (0, 0)


def test_a_function_may_bring_its_own_rule():
    x, weights = td.randn(2, 3, 4), td.arange(4.0)
    found = vmap(vmap(grad(lambda x: Sorted.apply(x)[0] @ weights)))(x)
    assert_close(found, x.argsort().argsort().float())
    assert_close(grad(lambda x: (vmap(vmap(Sorted.apply))(x)[0] @ weights).sum())(x), found)


def test_a_function_whose_results_are_not_all_batched():
    class Both(Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            return x * w, w * 3

        @staticmethod
        def backward(ctx, first, second):
            x, w = ctx.saved_tensors
            return first * w, first * x + second * 3

    x, w = td.arange(4.0), td.tensor(2.0, requires_grad=True)
    vmap(lambda x: sum(Both.apply(x, w)))(x).sum().backward()
    assert w.grad == x.sum() + 3 * 4


@pytest.mark.parametrize("sparse", [False, True])
def test_backward_to_a_shared_embedding(sparse):
    layer, indices = nn.Embedding(5, 2, padding_idx=1, sparse=sparse), td.tensor([[0, 1], [4, 0]])
    vmap(layer)(indices).sum().backward()
    assert layer.weight.grad.is_sparse == sparse
    assert layer.weight.grad.to_dense()[:, 0].tolist() == [2, 0, 0, 0, 1]


def test_printing_and_anomaly_detection_see_all_the_samples():
    shown = []
    vmap(lambda x: shown.append(repr(x)) or x, 1)(td.tensor([[1, 2], [3, 4]]))
    assert shown == ["tensor([[1, 3],\n        [2, 4]], vmap_dims=1)"]
    with td.autograd.detect_anomaly(), pytest.raises(RuntimeError, match=r"sqrt at .* made a nan"):
        vmap(grad(td.sqrt))(td.tensor([1.0, -1.0]))


def test_another_thread_is_not_mapped():
    found = []

    def function(x):
        thread = threading.Thread(target=lambda: found.append(td.randn(2).tolist()))
        thread.start(), thread.join()
        return x

    vmap(function)(td.ones(3))
    assert np.shape(found) == (1, 2)


def escaping():
    kept = []
    vmap(lambda x: kept.append(x) or x)(td.ones(2))
    return kept[0] + 1


def aliased(read, twice):
    x = W * 1
    vmap(lambda a, b: a.mul_(3) + read(a, b, x), (0, twice))(x, None if twice is None else x)


def intermediate():
    return vmap(lambda x: (h := x * 2, h.sum()))(W)


X, OUTSIDE = td.ones(2, 3), td.zeros(3)
W = td.ones(2, 3, requires_grad=True)
ERRORS = {
    "have one size, got \\[2, 3\\]": (ValueError, lambda: vmap(td.add)(X, X.T)),
    "dim 2 of shape \\(2, 3\\)": (ValueError, lambda: vmap(td.sin, 2)(X)),
    "got a int; give None": (ValueError, lambda: vmap(td.add)(X, 1)),
    "at least one": (ValueError, lambda: vmap(td.sin, None)(X)),
    "in_dims has the structure \\(\\*,\\) where": (ValueError, lambda: vmap(td.add, (0,))(X, X)),
    "out_dims has the structure": (ValueError, lambda: vmap(td.sin, 0, (0, 0))(X)),
    "must return tensors, got a int": (ValueError, lambda: vmap(len)(X)),
    "out_dims is None": (ValueError, lambda: vmap(td.sin, 0, None)(X)),
    "chunk_size": (ValueError, lambda: vmap(td.sin, chunk_size=0)),
    "randomness must": (RuntimeError, lambda: vmap(td.sin, randomness="any")),
    "as item\\(\\), if": (RuntimeError, lambda: vmap(lambda x: x if x[0] else -x)(X)),
    "indexing by a mask": (RuntimeError, lambda: vmap(lambda x: x[x > 0])(X)),
    "numpy\\(\\)": (RuntimeError, lambda: vmap(lambda x: x.numpy())(X)),
    "one tensor of shape \\(3,\\)": (RuntimeError, lambda: vmap(OUTSIDE.add_)(X)),
    "also reaches under another name": (RuntimeError, lambda: aliased(lambda a, b, x: b, 0)),
    "another name, so": (RuntimeError, lambda: aliased(lambda a, b, x: x.sum(), None)),
    "retain_grad: inside vmap": (RuntimeError, lambda: intermediate()[0].retain_grad()),
    "grad: inside vmap": (RuntimeError, lambda: td.autograd.grad(*intermediate()[::-1])),
    "escaped from vmap": (RuntimeError, escaping),
    "use func.grad": (RuntimeError, lambda: vmap(lambda x: x.sum().backward())(W)),
    "by its argument": (RuntimeError, lambda: vmap(lambda x: td.autograd.grad(x.sum(), W))(W)),
}


@pytest.mark.parametrize("message", ERRORS)
def test_errors_name_the_cause_and_leave_nothing_running(message):
    error, call = ERRORS[message]
    with pytest.raises(error, match=message):
        call()
    assert not _core.is_mapping() and OUTSIDE.tolist() == [0, 0, 0]
