"""LBFGS and its line search."""

from itertools import product

import numpy as np
import pytest

import tinydnn as td
from tinydnn import optim

OBJECTIVES = {
    "valley": lambda x, y: ((1 - x) ** 2 + 100 * (y - x * x) ** 2).sum(),
    "ripples": lambda x, y: ((3 * x).sin() * y.cos() + 0.1 * (x * x + y * y)).sum(),
    "creases": lambda x, y: (((x - 3) ** 2 + 1e-3).sqrt() + ((x + y) ** 2 + 1e-3).sqrt()).sum(),
}
WOLFE = {"line_search_fn": "strong_wolfe"}


def start(lib, dtype="float64", seed=0):
    values = np.random.default_rng(seed).normal(size=(2, 3, 2))
    params = [lib.tensor(each, dtype=getattr(lib, dtype)).T for each in values]
    # PyTorch's LBFGS cannot take a transposed parameter.
    return [(each if lib is td else each.contiguous()).requires_grad_() for each in params]


def minimise(objective, params, optimizer, steps):
    """Every loss that the closure computed."""
    losses = []

    def closure():
        optimizer.zero_grad(set_to_none=False)
        loss = objective(*params)
        loss.backward()
        losses.append(loss.item())
        return loss

    for _ in range(steps):
        count = len(losses)
        assert optimizer.step(closure).item() == losses[count]
    return losses


FIXED = [{"lr": 0.1, "max_iter": 4}, {"lr": 0.1, "max_iter": 9, "max_eval": 4, "history_size": 2}]
SEARCHING = [
    {"max_iter": 4, **WOLFE},
    {"max_iter": 1, **WOLFE},
    {"lr": 30, "max_iter": 4, "max_eval": 50, **WOLFE},
    {"lr": 1e-3, "max_iter": 4, "max_eval": 9, "history_size": 3, **WOLFE},
    {"tolerance_grad": 1, "tolerance_change": 0.1, **WOLFE},
]


# Fixed steps diverge on the creases, where a last bit's difference soon decides the path.
@pytest.mark.parametrize(
    ("objective", "settings"),
    [*product(["valley", "ripples"], FIXED), *product(OBJECTIVES, SEARCHING)],
    ids=str,
)
def test_every_evaluation_matches_pytorch(objective, settings):
    def run(lib, seed):
        params = start(lib, seed=seed)
        losses = minimise(OBJECTIVES[objective], params, lib.optim.LBFGS(params, **settings), 3)
        return [*losses, *lib.cat(params).flatten().tolist()]

    for seed in range(3):
        expected = run(pytest.importorskip("torch"), seed)
        # PyTorch's own parameters move by up to 6e-13 if its start moves by one ulp.
        np.testing.assert_allclose(run(td, seed), expected, rtol=1e-7, atol=5e-12)


@pytest.mark.parametrize("lr", [1e-3, 1, 30])
def test_the_line_search_reaches_the_end_of_a_valley(lr):
    params = start(td)
    minimise(OBJECTIVES["valley"], params, optim.LBFGS(params, lr, max_iter=500, **WOLFE), 1)
    np.testing.assert_allclose(td.cat(params).tolist(), 1, atol=1e-3)


def test_a_parabola_takes_two_iterations_and_an_unused_parameter_stays():
    params = [td.ones(1, requires_grad=True), td.ones((), requires_grad=True)]
    losses = minimise(lambda x, _: ((x - 5) ** 2).sum(), params, optim.LBFGS(params), 1)
    assert losses == [16, 9, 0]
    assert [each.item() for each in params] == [5, 1]


def test_the_line_search_backs_away_from_nan():
    params = [td.full((1,), 3.0, dtype=td.float64, requires_grad=True)]
    optimizer = optim.LBFGS(params, lr=50, max_eval=99, **WOLFE)
    losses = minimise(lambda x: (x - x.log()).sum(), params, optimizer, 1)
    assert np.isnan(losses).any()
    assert params[0].item() == pytest.approx(1, abs=1e-3)


def test_small_bfloat16_steps_add_up():
    params = [td.ones(1, dtype=td.bfloat16, requires_grad=True)]
    minimise(td.sum, params, optim.LBFGS(params, lr=1e-3, max_iter=1), 100)
    assert params[0].item() == pytest.approx(0.9, abs=0.004)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_state_dict_resumes_bit_for_bit(dtype):
    params, objective = start(td, dtype), OBJECTIVES["valley"]
    first = optim.LBFGS(params, max_iter=3, **WOLFE)
    minimise(objective, params, first, 2)
    twins = [each.detach().clone().requires_grad_() for each in params]
    second = optim.LBFGS(twins)
    second.load_state_dict(first.state_dict())
    assert minimise(objective, params, first, 2) == minimise(objective, twins, second, 2)


def test_misuse_is_refused():
    x, y = start(td)
    with pytest.raises(ValueError, match="one parameter group"):
        optim.LBFGS([{"params": x}, {"params": y}])
    with pytest.raises(ValueError, match="'armijo'"):
        optim.LBFGS([x], line_search_fn="armijo")
    with pytest.raises(ValueError, match="history_size"):
        optim.LBFGS([x], history_size=0)
    with pytest.raises(TypeError, match="needs a closure"):
        optim.LBFGS([x]).step()
    with pytest.raises(TypeError, match="must return the loss"):
        optim.LBFGS([x]).step(lambda: x.sum().backward())
