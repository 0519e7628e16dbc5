"""Optimizers."""

import numpy as np
import pytest

import tinydnn as td
from tinydnn import nn, optim

SETTINGS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.01, "momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Adam", {"lr": 0.1}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.6), "weight_decay": 0.1, "amsgrad": True}),
    ("Adam", {"lr": 0.1, "weight_decay": 0.1, "decoupled_weight_decay": True, "maximize": True}),
]
every_optimizer = pytest.mark.parametrize(("name", "settings"), SETTINGS, ids=str)


def start(lib, dtype="float64"):
    values = np.random.default_rng(0).normal(size=(300, 130))
    return lib.tensor(values, dtype=getattr(lib, dtype)).T.requires_grad_()


def descend(weight, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        (weight.sin() * weight).sum().backward()
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
    return weight.detach().double().numpy()


def trajectory(lib, name, settings, dtype="float64"):
    weight = start(lib, dtype)
    return descend(weight, getattr(lib.optim, name)([weight], **settings), 6)


@every_optimizer
def test_trajectories_match_pytorch(name, settings):
    expected = trajectory(pytest.importorskip("torch"), name, settings)
    np.testing.assert_allclose(trajectory(td, name, settings), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("optimizer", "settings", "expected"),
    [
        (optim.SGD, {}, [0.8, 0.64]),
        (optim.SGD, {"momentum": 0.5, "dampening": 0.5}, [0.8, 0.62]),
        (optim.SGD, {"momentum": 0.5, "nesterov": True}, [0.7, 0.44]),
        (optim.SGD, {"weight_decay": 1, "maximize": True}, [1.1, 1.21]),
        (optim.Adam, {}, [0.9, 0.9 - 0.1 * (0.36 / 0.19) / (0.007236 / 0.001999) ** 0.5]),
    ],
)
def test_two_steps_on_a_square(optimizer, settings, expected):
    weight = td.ones(1, requires_grad=True)
    optimizer, found = optimizer([weight], lr=0.1, **settings), []

    def closure():
        optimizer.zero_grad(set_to_none=False)
        (weight * weight).backward()

    for _ in range(2):
        optimizer.step(closure)
        found.append(weight.item())
    assert found == pytest.approx(expected)


@every_optimizer
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_state_dict_resumes_bit_for_bit(name, settings, dtype):
    weight = start(td, dtype)
    first = getattr(optim, name)([weight], **settings)
    descend(weight, first, 3)
    twin = weight.detach().clone().requires_grad_()
    second = getattr(optim, name)([twin], lr=9)
    second.load_state_dict(first.state_dict())
    np.testing.assert_array_equal(descend(weight, first, 3), descend(twin, second, 3))


@pytest.mark.parametrize(("kind", "sparse"), [(optim.SGD, 0), (optim.SGD, 1), (optim.Adam, 0)])
def test_small_bfloat16_steps_add_up_and_follow_a_write(kind, sparse):
    table = nn.Embedding(1, 1, sparse=sparse).bfloat16()
    optimizer = kind(table.parameters(), lr=1e-3)
    for begin in (1.0, 0.5):
        table.weight.data.fill_(begin)
        for _ in range(100):
            optimizer.zero_grad()
            table(td.tensor([0])).sum().backward()
            optimizer.step()
        assert table.weight.item() == pytest.approx(begin - 0.1, abs=0.004)


@pytest.mark.parametrize("settings", [{}, {"momentum": 0.9}, {"maximize": True}], ids=str)
def test_sparse_steps_equal_dense_ones_at_any_thread_count(settings, threads):
    def trained(sparse, count):
        threads(count)
        td.manual_seed(0)
        table = nn.Embedding(50, 40, sparse=sparse)
        optimizer = optim.SGD(table.parameters(), lr=0.01, **settings)
        for _ in range(3):
            optimizer.zero_grad()
            (table(td.randint(45, (900,))) * table(td.randint(45, (900,)))).sum().backward()
            optimizer.step()
        return table.weight.detach().numpy()

    np.testing.assert_array_equal(trained(True, 1), trained(True, 3))
    np.testing.assert_allclose(trained(True, 2), trained(False, 2), atol=1e-5)


def test_groups_have_their_own_settings_and_skip_missing_gradients():
    a, b, idle = (td.ones(1, requires_grad=True) for _ in range(3))
    optimizer = optim.SGD([{"params": [a, idle]}, {"params": b, "lr": 0.5}], lr=0.25)
    (a + b).backward()
    optimizer.step()
    assert [a.item(), b.item(), idle.item()] == [0.75, 0.5, 1]


def test_bad_arguments_are_refused():
    weight = td.ones(2, requires_grad=True)
    with pytest.raises(ValueError, match="empty"):
        optim.SGD([])
    with pytest.raises(ValueError, match="non-leaf"):
        optim.SGD([weight * 2])
    with pytest.raises(ValueError, match=r"lr .* -1"):
        optim.Adam([weight], lr=-1)
    optimizer = optim.SGD([weight], momentum=0.5)
    optimizer.state[weight]["momentum_buffer"] = td.ones(1)
    weight.sum().backward()
    with pytest.raises(RuntimeError, match=r"SGD: .* \(1,\) .* \(2,\)"):
        optimizer.step()
