"""Weight and spectral normalization, and parametrizations."""

import copy
import operator
import pickle

import numpy as np
import pytest
from beside_pytorch import normal

import tinydnn as td
from tinydnn import nn
from tinydnn.nn.utils import parametrizations, parametrize

pytestmark = pytest.mark.filterwarnings("ignore:`torch.nn.utils.weight_norm` is deprecated")
NORMS = [
    f"{path}{name}_norm" for path in ("", "parametrizations.") for name in ("weight", "spectral")
]
LAYERS = {
    "linear": (lambda nn: nn.Linear(4, 3), {}),
    "last dim": (lambda nn: nn.Conv1d(3, 2, 2), {"dim": 2}),
    "transposed": (lambda nn: nn.ConvTranspose1d(3, 2, 2), {"dim": None}),
    "bias": (lambda nn: nn.Linear(4, 3), {"name": "bias"}),
    "recurrent": (lambda nn: nn.GRU(4, 2), {"name": "weight_hh_l0"}),
}


def normalized(lib, norm, layer):
    make, settings = LAYERS[layer]
    return operator.attrgetter(norm)(lib.nn.utils)(make(lib.nn).double(), **settings)


def train(lib, model, steps=3):
    optimizer, x = lib.optim.SGD(model.parameters(), 0.1), lib.tensor(normal(2, 3, 4))
    for _ in range(steps):
        optimizer.zero_grad()
        (model(x)[0] * model(x + 1)[0]).mean().backward()  # two calls, as a discriminator gets
        optimizer.step()
    return model.eval()(x)[0].detach().numpy()


# The last pair iterates at each read, and PyTorch's recurrent layers read a weight more often.
@pytest.mark.parametrize(("norm", "layer"), [(n, layer) for n in NORMS for layer in LAYERS][:-1])
def test_training_and_removal_match_pytorch(norm, layer):
    torch = pytest.importorskip("torch")
    models = {lib: normalized(lib, norm, layer) for lib in (td, torch)}
    state, name = models[td].state_dict(), LAYERS[layer][1].get("name", "weight")
    assert list(state) == list(models[torch].state_dict())
    models[torch].load_state_dict({key: torch.tensor(x.numpy()) for key, x in state.items()})
    np.testing.assert_allclose(*(train(*pair) for pair in models.items()), atol=1e-10)
    for lib, model in models.items():
        if "." in norm:
            lib.nn.utils.parametrize.remove_parametrizations(model, name)
        else:
            getattr(lib.nn.utils, "remove_" + norm)(model, name)
    ours, theirs = ({k: x.numpy() for k, x in m.state_dict().items()} for m in models.values())
    assert list(ours) == list(theirs)
    assert type(models[td]).__name__ == type(models[torch]).__name__
    for key, value in ours.items():
        np.testing.assert_allclose(value, theirs[key], atol=1e-10)


# A hook stores the weight in its module, which capture refuses.
@pytest.mark.parametrize(
    ("norm", "wrap"), [(n, td.compile) for n in NORMS] + [(n, td.capture) for n in NORMS[2:]]
)
def test_a_compiled_or_captured_step_trains_as_an_eager_one(norm, wrap):
    found = []
    for each in (lambda step: step, wrap):
        td.manual_seed(0)
        model = operator.attrgetter(norm)(nn.utils)(nn.Linear(4, 3))
        optimizer = td.optim.SGD(model.parameters(), 0.1)

        def step(x, model=model, optimizer=optimizer):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        run = each(step)
        for x in td.randn(7, 5, 4):
            run(x)
        found.append(list(model.state_dict().values()))
    td.testing.assert_close(*found)


@pytest.mark.parametrize("norm", [nn.utils.spectral_norm, parametrizations.spectral_norm])
def test_the_largest_singular_value_becomes_one(norm):
    layer = norm(nn.Linear(5, 4), n_power_iterations=200)
    layer(td.ones(5))
    assert np.linalg.norm(layer.weight.detach().numpy(), 2) == pytest.approx(1, abs=1e-4)


def test_the_newer_weight_norm_loads_the_older_ones_state():
    old, new = (
        norm(nn.Linear(3, 2)) for norm in (nn.utils.weight_norm, parametrizations.weight_norm)
    )
    new.load_state_dict(old.state_dict())
    assert new.weight.equal(old.weight)


class Doubled(nn.Module):
    def forward(self, x):
        return 2 * x

    def right_inverse(self, x):
        return x / 2


def test_parametrizations_chain_and_can_be_assigned_through():
    layer = nn.Linear(2, 1)
    weight, values = layer.weight, layer.weight.tolist()
    parametrize.register_parametrization(layer, "weight", Doubled())
    assert layer.weight.tolist() == values
    parametrize.register_parametrization(layer, "weight", Doubled())
    layer.weight = td.tensor([[4.0, 8.0]])
    assert (weight.tolist(), layer(td.ones(2)).item()) == ([[1, 2]], (12 + layer.bias).item())
    assert parametrize.type_before_parametrizations(layer) is nn.Linear
    parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
    assert layer.weight is weight and not parametrize.is_parametrized(layer)


def test_a_copy_is_independent_and_pickling_is_refused():
    layer = parametrize.register_parametrization(nn.Linear(2, 2), "bias", nn.Tanh())
    twin = parametrize.remove_parametrizations(copy.deepcopy(layer), "bias")
    assert twin.bias.equal(layer.bias) and layer.bias.grad_fn and twin.bias.is_leaf
    with pytest.raises(RuntimeError, match="state_dict"):
        pickle.dumps(layer)


def test_a_cached_block_computes_once():
    layer = parametrizations.weight_norm(nn.Linear(2, 2))
    with parametrize.cached():
        assert layer.weight is layer.weight
    assert layer.weight is not layer.weight


def test_mistakes_are_refused_and_leave_the_module_whole():
    layer = nn.Linear(2, 2)
    with pytest.raises(ValueError, match="unsafe=True"):
        parametrize.register_parametrization(layer, "weight", nn.Flatten(0))
    with pytest.raises(ValueError, match="no WeightNorm"):
        nn.utils.remove_weight_norm(layer)
    with pytest.raises(ValueError, match="no parameter 'kernel'"):
        nn.utils.spectral_norm(layer, "kernel")
    assert list(layer.state_dict()) == ["weight", "bias"]
    with pytest.raises(RuntimeError, match="already"):
        nn.utils.weight_norm(nn.utils.weight_norm(layer))


def test_importing_the_file_as_torchs_leaves_the_function_in_place(python):
    python(
        "import tinydnn; tinydnn.install_as_torch()\n"
        "from torch.nn.utils.weight_norm import WeightNorm\n"
        "from torch import nn\n"
        "nn.utils.weight_norm(nn.Linear(1, 1))"
    )
