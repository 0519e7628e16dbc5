"""A convolution's result acts as its strides say, although it is stored channels-last."""

import copy
import pickle
import threading

import numpy as np
import pytest

import tinydnn as td
from tinydnn import nn
from tinydnn.nn import functional as F

FORMATS = [td.contiguous_format, td.preserve_format, td.channels_last, td.channels_last_3d]


def convolved(lib=td, dtype="float32"):
    """Small integers, so that every library and dtype computes the same values."""
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-2, 3, shape).astype(dtype) for shape in [(2, 3, 6, 7), (4, 3, 3, 3)])
    return lib.nn.functional.conv2d(lib.tensor(x), lib.tensor(w))


def test_a_write_through_flatten_lands(backend):
    m = td.zeros_like(convolved())
    m.flatten(1)[:, :3] = 1
    assert m[:, 0, 0, :3].sum().item() == m.sum().item() == 6


def test_an_images_gradient_is_normalized_through_reshape(backend):
    x = td.randn(2, 3, 6, 6, requires_grad=True)
    (grad,) = td.autograd.grad(nn.Conv2d(3, 4, 3)(x).square().sum(), x)
    rows = grad.reshape(2, -1)
    rows /= rows.norm(dim=1, keepdim=True)
    td.testing.assert_close(grad.square().sum((1, 2, 3)), td.ones(2))


def test_a_scatter_through_a_view_lands(backend):
    m = td.zeros_like(convolved())
    m.view(2, -1).scatter_(1, td.tensor([[1], [20]]), 1.0)
    assert m.nonzero().tolist() == [[0, 0, 0, 1], [1, 1, 0, 0]]


def test_it_leaves_and_returns_in_row_major_order(backend, tmp_path):
    td.save(convolved(), tmp_path / "y")
    assert convolved().numpy().flags.c_contiguous
    for y in (
        td.load(tmp_path / "y"),
        td.from_numpy(convolved().numpy()),
        td.from_dlpack(convolved()),
        pickle.loads(pickle.dumps(convolved())),
        copy.deepcopy(convolved()),
    ):
        assert y.view(2, -1).tolist() == convolved(dtype="float64").view(2, -1).tolist()


def test_reordering_is_not_a_write_but_a_write_is_noticed():
    w = td.ones((), requires_grad=True)
    y = convolved()
    loss = (y * w).sum()
    y.numpy()
    loss.backward(retain_graph=True)
    assert w.grad.item() == y.sum().item()
    y.view(-1).zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


@pytest.mark.parametrize("optimizer", [td.optim.SGD, td.optim.Adam, td.optim.RMSprop])
@pytest.mark.parametrize("compiled", [False, True])
def test_it_can_be_a_parameter(optimizer, compiled):
    def train(start):
        p = nn.Parameter(start)
        updates = optimizer([p], lr=0.01)

        def step():
            updates.zero_grad()
            F.avg_pool2d(p, 2).square().sum().backward()
            updates.step()

        step = td.compile(step) if compiled else step
        for _ in range(5):
            step()
        return p.detach()

    td.testing.assert_close(train(convolved()), train(td.tensor(convolved().tolist())))


def test_a_compiled_step_reads_writes_and_returns_it():
    def run(wrap):
        held, weight = convolved(), td.ones(4, 4, 1, 1)

        @wrap
        def step(y):
            held.add_(y)
            y[:, 1].mul_(2)
            z = F.conv2d(y + held, weight)
            z.view(2, -1)[:, :3] = 0
            return z, F.conv2d(z, weight)

        found = []
        for _ in range(5):
            y = convolved()
            results = step(y)
            results[1].flatten(1)[:, 7] = 1
            found += [(each.stride(), each.tolist()) for each in (y, held, *results)]
        return found

    assert run(td.compile) == run(lambda step: step)


STEPS = [
    lambda lib, x: x.reshape(len(x), -1),
    lambda lib, x: x.flatten(),
    lambda lib, x: x.contiguous(),
    lambda lib, x: x.clone(),
    lambda lib, x: x.data,
    lambda lib, x: x.transpose(0, -1),
    lambda lib, x: x.movedim(-1, 0),
    lambda lib, x: x[..., ::2],
    lambda lib, x: x[len(x) // 2 :],
    lambda lib, x: x.select(min(x.ndim - 1, 1), -1).unsqueeze(0),
    lambda lib, x: x * 2,
    lambda lib, x: lib.ones_like(x),
    lambda lib, x: lib.from_numpy(x.numpy()),
    lambda lib, x: x.add_(1),
    lambda lib, x: x.neg_(),
    lambda lib, x: x[:1].fill_(7),
]


def random_program(seed, lib, dtype):
    rng, made = np.random.default_rng(seed), [convolved(lib, dtype)]
    for _ in range(10):
        made.append(STEPS[rng.integers(len(STEPS))](lib, made[rng.integers(len(made))]))
    return [(x.is_contiguous(), x.tolist()) for x in made]


def test_views_and_writes_agree_with_float64():
    for seed in range(200):
        assert random_program(seed, td, "float32") == random_program(seed, td, "float64"), seed


def test_views_and_writes_agree_with_pytorch():
    torch = pytest.importorskip("torch")
    for seed in range(200):
        assert random_program(seed, td, "float32") == random_program(seed, torch, "float32"), seed


@pytest.mark.parametrize(
    "make",
    [
        td.clone,
        td.Tensor.contiguous,
        td.Tensor.to,
        td.Tensor.cpu,
        td.Tensor.double,
        td.empty_like,
        td.zeros_like,
        td.ones_like,
        td.rand_like,
        td.randn_like,
    ],
)
def test_memory_format_sets_the_strides(make):
    last = make(convolved(), memory_format=td.channels_last)
    assert last.stride() == (80, 1, 20, 4)
    assert last.is_contiguous(memory_format=td.channels_last)
    assert not last.is_contiguous()
    assert make(last, memory_format=td.contiguous_format).stride() == (80, 20, 5, 1)
    volume = make(td.ones(2, 3, 4, 5, 6), memory_format=td.channels_last_3d)
    assert volume.stride() == (360, 1, 90, 18, 3)
    with pytest.raises(RuntimeError, match="needs 4 dims"):
        make(td.ones(2, 3), memory_format=td.channels_last)
    with pytest.raises(TypeError, match="memory_format must be"):
        make(last, memory_format="channels_last")


def test_formats_survive_pickles_and_copies():
    assert pickle.loads(pickle.dumps(FORMATS)) == FORMATS
    last = convolved().to(memory_format=td.channels_last)
    for twin in (pickle.loads(pickle.dumps(last)), copy.deepcopy(last)):
        assert (twin.stride(), twin.tolist()) == (last.stride(), convolved().tolist())


@pytest.mark.parametrize("optimizer", [td.optim.SGD, td.optim.Adam])
def test_a_channels_last_model_trains_like_a_plain_one(backend, optimizer):
    plain = nn.Sequential(nn.Conv2d(3, 4, 3), nn.MaxPool2d(2), nn.ConvTranspose2d(4, 2, 2))
    last, x = copy.deepcopy(plain).to(memory_format=td.channels_last), td.randn(2, 3, 8, 8)
    for model in (plain, last):
        model(x).square().mean().backward()
        optimizer(model.parameters(), lr=0.1).step()
    assert last(x).is_contiguous(memory_format=td.channels_last)
    td.testing.assert_close(last(x), plain(x), rtol=1e-4, atol=1e-4)


def test_a_chain_of_layers_stays_channels_last():
    if not td.backends.onednn.enabled:
        pytest.skip("only oneDNN's layers store their results channels-last")
    y = nn.BatchNorm2d(4)(convolved()).relu()
    y = td.cat((y + F.dropout(y)).chunk(2, 1), 1)
    y = F.interpolate(F.max_pool2d(F.dropout2d(y), 2), scale_factor=2)
    assert y.is_contiguous()
    assert y._array.is_reordered()


def test_reordering_loses_no_write_from_another_thread():
    for _ in range(20):
        y = F.conv2d(td.zeros(4, 16, 48, 48), td.ones(16, 16, 1, 1))
        writer = threading.Thread(target=lambda y=y: [y.add_(1) for _ in range(10)])
        writer.start()
        values = y.numpy()
        writer.join()
        assert (values == 10).all()


LAYERS = {
    "conv": lambda f, x: f.conv2d(x, x.new_ones(4, 4, 3, 3)),
    "transposed": lambda f, x: f.conv_transpose2d(x, x.new_ones(4, 4, 3, 3)),
    "batch_norm": lambda f, x: f.batch_norm(x, None, None, training=True),
    "max_pool": lambda f, x: f.max_pool2d(x, 2),
    "avg_pool": lambda f, x: f.avg_pool2d(x, 2),
    "nearest": lambda f, x: f.interpolate(x, scale_factor=2),
    "bilinear": lambda f, x: f.interpolate(x, size=(7, 7), mode="bilinear"),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("wanted", [td.contiguous_format, td.channels_last], ids=str)
def test_a_layers_result_and_gradient_have_its_inputs_format(backend, layer, dtype, wanted):
    x = convolved(dtype=dtype).contiguous(memory_format=wanted).requires_grad_()
    y = LAYERS[layer](F, x)
    (grad,) = td.autograd.grad(y, x, td.ones_like(y))
    assert y.is_contiguous(memory_format=wanted)
    assert grad.is_contiguous(memory_format=wanted)
