"""Optimizers."""

import io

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
    ("AdamW", {}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.3, "amsgrad": True, "maximize": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 2, "eps": 1}),
    ("Adadelta", {}),
    ("Adadelta", {"lr": 0.5, "rho": 0.5, "eps": 0.01, "weight_decay": 0.1, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
    ("Adamax", {}),
    ("Adamax", {"lr": 0.1, "betas": (0.5, 0.6), "weight_decay": 0.1, "maximize": True}),
    ("NAdam", {}),
    ("NAdam", {"weight_decay": 0.1, "momentum_decay": 0.5, "decoupled_weight_decay": True}),
    ("RAdam", {"lr": 0.1}),
    ("RAdam", {"lr": 0.1, "betas": (0.5, 0.9), "weight_decay": 0.1, "eps": 0.01}),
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
        (optim.AdamW, {"weight_decay": 1, "betas": (0, 0)}, [0.8, 0.62]),
        (optim.Adagrad, {"lr_decay": 1}, [0.9, 0.9 - 0.05 * 1.8 / 7.24**0.5]),
        (
            optim.Adadelta,
            {"rho": 0, "eps": 4},
            [1 - 0.02**0.5, (1 - 0.02**0.5) * (1 - 0.1 * (6 / (2.02 - 0.08**0.5)) ** 0.5)],
        ),
        (optim.RMSprop, {"alpha": 0.75}, [0.8, 0.8 - 0.16 / 1.39**0.5]),
        (
            optim.RMSprop,
            {"alpha": 0.5, "centered": True, "momentum": 0.5},
            [0.8, 0.7 - 0.16 / 0.59**0.5],
        ),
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


def steady_descent(kind, sparse, settings):
    """A bfloat16 weight, an optimizer, and steps that each subtract 0.001."""
    table = nn.Embedding(1, 1, sparse=sparse).bfloat16()
    optimizer = kind(table.parameters(), **{"lr": 1e-3, **settings})

    def closure():
        optimizer.zero_grad()
        loss = table(td.tensor([0])).float().sum()
        loss.backward()
        return loss

    return table.weight, optimizer, lambda: optimizer.step(closure)


@pytest.mark.parametrize(
    ("kind", "sparse", "settings"),
    [
        (optim.SGD, False, {}),
        (optim.SGD, True, {}),
        (optim.Adam, False, {}),
        (optim.AdamW, False, {"weight_decay": 0}),
        (optim.Adamax, False, {}),
        (optim.SparseAdam, True, {}),
        (optim.RMSprop, False, {"alpha": 0}),
        (optim.Adadelta, False, {"rho": 1}),
        (optim.Adagrad, False, {"lr": 1e3, "eps": 1e6}),
        (optim.Adagrad, True, {"lr": 1e3, "eps": 1e6}),
        (optim.LBFGS, False, {"max_iter": 1}),
    ],
)
def test_small_bfloat16_steps_add_up_across_checkpoints_and_follow_a_write(kind, sparse, settings):
    weight, optimizer, step = steady_descent(kind, sparse, settings)
    writes = [
        lambda value: weight.data.fill_(value),
        lambda value: nn.init.constant_(weight, value),
        lambda value: weight.detach().numpy().fill(value),
        lambda value: setattr(weight, "data", td.full_like(weight, value)),
    ]
    for begin, write in zip((1.0, 0.75, 1.0, 0.75), writes, strict=True):
        write(begin)
        for _ in range(100):
            step()
            td.save([weight, optimizer.state_dict()], file := io.BytesIO())
            values, state = td.load(io.BytesIO(file.getvalue()))
            weight, optimizer, step = steady_descent(kind, sparse, settings)
            weight.data.copy_(values.detach())
            optimizer.load_state_dict(state)
        assert weight.item() == pytest.approx(begin - 0.1, abs=0.004)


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


def sparse_trajectory(lib, name, settings, sparse=True):
    rng = np.random.default_rng(0)
    weight = lib.tensor(rng.normal(size=(5, 20))).T.requires_grad_()
    optimizer = getattr(lib.optim, name)([weight], lr=0.1, **settings)
    for _ in range(6):
        optimizer.zero_grad()
        for indices in lib.tensor(rng.integers(20, size=(2, 7))):
            lib.nn.functional.embedding(indices, weight, sparse=sparse).sin().sum().backward()
        optimizer.step()
    return weight.detach().numpy()


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SparseAdam", {}),
        ("SparseAdam", {"betas": (0.5, 0.6), "eps": 0.1, "maximize": True}),
        ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 1, "maximize": True}),
    ],
    ids=str,
)
def test_sparse_trajectories_match_pytorch(name, settings):
    expected = sparse_trajectory(pytest.importorskip("torch"), name, settings)
    np.testing.assert_allclose(sparse_trajectory(td, name, settings), expected, rtol=1e-10)


def test_sparse_adagrad_equals_dense_adagrad():
    sparse, dense = (sparse_trajectory(td, "Adagrad", {}, flag) for flag in (True, False))
    np.testing.assert_allclose(sparse, dense, rtol=1e-12)


def test_sparse_adam_leaves_unnamed_rows_alone():
    table = nn.Embedding(3, 1, sparse=True)
    table.weight.data.fill_(1)
    optimizer = optim.SparseAdam(table.parameters(), lr=0.1)
    for indices in ([0, 0], [1]):
        table(td.tensor(indices)).sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
    optimizer.step()
    second = 1 - 0.1 * (0.1 / 0.19) * 1.999**0.5
    assert table.weight.flatten().tolist() == pytest.approx([0.9, second, 1])
    means = optimizer.state[table.weight]["exp_avg"]
    assert means.flatten().tolist() == pytest.approx([0.2, 0.1, 0])


@every_optimizer
def test_bfloat16_parameters_have_float32_state(name, settings):
    weight = start(td, "bfloat16")
    optimizer = getattr(optim, name)([weight], **settings)
    descend(weight, optimizer, 1)
    assert {each.dtype for each in optimizer.state[weight].values()} == {td.float32}


@every_optimizer
def test_a_step_leaves_the_gradient_alone(name, settings):
    weight = start(td)
    weight.grad = td.ones_like(weight)
    getattr(optim, name)([weight], **settings).step()
    assert (weight.grad.numpy() == 1).all()


@pytest.mark.parametrize(
    ("kind", "settings", "sparse", "message"),
    [
        (optim.AdamW, {}, True, "AdamW does not support sparse"),
        (optim.RMSprop, {}, True, "RMSprop does not support sparse"),
        (optim.Adadelta, {}, True, "Adadelta does not support sparse"),
        (optim.Adagrad, {"weight_decay": 1}, True, "weight_decay .* sparse"),
        (optim.SparseAdam, {}, False, "dense gradients; use Adam"),
    ],
)
def test_the_wrong_kind_of_gradient_is_refused(kind, settings, sparse, message):
    table = nn.Embedding(2, 2, sparse=sparse)
    table(td.tensor([0])).sum().backward()
    with pytest.raises(RuntimeError, match=message):
        kind(table.parameters(), **settings).step()


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (optim.AdamW, "weight_decay", -1),
        (optim.SparseAdam, "betas", (0.9, 1)),
        (optim.Adagrad, "lr_decay", -1),
        (optim.Adadelta, "rho", 2),
        (optim.RMSprop, "momentum", -1),
    ],
)
def test_a_setting_out_of_range_is_named(kind, name, value):
    with pytest.raises(ValueError, match=f"{kind.__name__}: {name}"):
        kind([start(td)], **{name: value})


def test_state_of_another_shape_is_refused():
    weight = start(td)
    optimizer = optim.RMSprop([weight])
    optimizer.state[weight]["square_avg"] = td.ones(1)
    with pytest.raises(RuntimeError, match=r"RMSprop: .* \(1,\) .* \(130, 300\)"):
        descend(weight, optimizer, 1)


def test_adamw_stays_decoupled_after_loading_adams_state():
    optimizer = optim.AdamW([start(td)])
    optimizer.load_state_dict(optim.Adam([start(td)]).state_dict())
    assert optimizer.param_groups[0]["decoupled_weight_decay"]
