"""The derivative transforms, alone and composed, and modules as functions."""

import copy
import itertools

import pytest
from twins import REPLAYED, triplet

import tinydnn as td
from tinydnn import func, nn
from tinydnn.autograd import Function, functional, gradcheck
from tinydnn.func import functional_call, grad, hessian, jacfwd, jacrev, jvp, vjp, vmap
from tinydnn.nn import functional as F
from tinydnn.testing import assert_close


def test_grad_takes_trees_argnums_and_aux():
    def function(tree, x, unused, *, scale):
        return (tree["a"] * x).sum() * tree["b"][0] * scale, {"twice": x * 2}

    tree, x = {"a": td.tensor([1.0, 2.0]), "b": [td.tensor(3.0)]}, td.tensor([4.0, 5.0])
    found, (value, aux) = func.grad_and_value(function, (0, -1), True)(tree, x, x, scale=2)
    assert_close(found, ({"a": x * 6, "b": [td.tensor(28.0)]}, td.zeros(2)))
    assert value == 84 and not value.requires_grad
    found, aux = grad(function, 1, has_aux=True)(tree, x, None, scale=1)
    assert_close((found, aux), (tree["a"] * 3, {"twice": x * 2}))
    assert not (found.requires_grad or aux["twice"].requires_grad or x.requires_grad)


def test_nested_transforms_do_not_confuse_their_inputs():
    one = td.tensor(1.0)
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(one) == 1
    assert jvp(lambda x: x * jvp(lambda y: x + y, (x,), (one,))[1], (one,), (one,))[1] == 1
    assert grad(grad(grad(lambda x: x**4)))(one * 2) == 48
    assert grad(lambda x, y: x * y * y)(one * 3, one * 3) == 9


def test_results_are_on_the_tape_only_if_something_outside_is():
    x, w = td.tensor(2.0), td.tensor(3.0, requires_grad=True)
    grad(lambda x: x * x * w * w)(x).backward()
    assert w.grad == 24
    with td.no_grad():
        found = grad(lambda x: x * x * w)(w)
    assert found == 18 and not found.requires_grad


def test_no_grad_inside_stops_gradients_but_not_tangents():
    def function(x):
        with td.no_grad():
            constant = x * x
        return x + constant + x.detach() ** 3

    x = td.tensor(3.0)
    assert grad(function)(x) == 1 and jacfwd(function)(x) == 7
    assert hessian(lambda x: x * td.no_grad()(td.square)(x))(x) == 6  # forward over reverse
    assert td.is_grad_enabled() and not td.no_grad()(td.is_grad_enabled)()


def test_forward_mode_through_a_mapped_tensor_that_is_overwritten():
    def function(x):
        y = x.sin()
        return y.copy_(y * 2) + y

    x = td.randn(3, 2)
    assert_close(jvp(vmap(function), (x,), (x,))[1], 4 * x.cos() * x)


@pytest.mark.parametrize("repeat", range(4))  # the later ones replay
def test_no_grad_under_forward_mode_still_stops_backward(repeat):
    teacher, average = td.tensor(3.0, requires_grad=True), td.zeros(())
    w, one = td.tensor(2.0, requires_grad=True), td.tensor(1.0)

    def function(x):
        with td.no_grad():
            assert not td.is_grad_enabled()
            target = (w * teacher * x).clamp(max=100).mul_(1)
            average.add_(target)
        return w * target

    value, tangent = jvp(function, (one,), (one,))
    (value + tangent).backward()
    assert (value, tangent, w.grad, teacher.grad) == (12, 12, 12, None)
    assert average == 6 and not average.requires_grad


def test_forward_mode_allows_writes_in_place():
    def euler(x):
        x = nn.ReLU(inplace=True)(x).exp()
        for _ in range(3):
            x += x.sin() / 10
            x[0] = x[1] * x[0]
        return x

    def pure(x):
        x = x.relu().exp()
        for _ in range(3):
            x = x + x.sin() / 10
            x = td.cat([x[:1] * x[1], x[1:]])
        return x

    x = td.tensor([0.5, 0.2, -1.0])
    for _ in range(4):
        assert_close(jacfwd(euler)(x.clone()), jacrev(pure)(x))
    with pytest.raises(RuntimeError, match="cannot hide a write"):
        jacfwd(lambda x: td.no_grad()(td.relu_)(x * 1))(x)


def test_derivatives_of_mapped_gradients_through_indexed_writes():
    def function(a):
        z = a.new_zeros(3)
        z[0], z[1] = a[0] * a[1], a.sum()
        z[:2] *= 3
        z[2] += z[0]
        return z.sin().sum()

    x = td.randn(4, 2, dtype=td.float64, requires_grad=True)
    assert gradcheck(vmap(grad(function)), x, check_forward_ad=True)
    assert gradcheck(vmap(hessian(function)), x)


def test_forward_mode_refuses_a_backward_that_is_not_linear():
    class Normalized(Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad / (grad.norm() + 1e-6))

    with pytest.raises(RuntimeError, match="Normalized: its backward is not linear"):
        jacfwd(Normalized.apply)(td.ones(2))


def test_hooks_do_not_touch_tangents():
    layer, calls = nn.Tanh(), []
    layer.register_full_backward_hook(lambda *_: calls.append("module"))

    def function(x):
        x.register_hook(lambda grad: calls.append("tensor") or -grad)
        return layer(x)

    assert jacfwd(function)(td.tensor(0.0)) == 1 and not calls


def curved(x, tree):
    y = tree["y"]
    return (x.sin() @ y).tanh(), {"scalar": (x * x).sum() * y[0], "constant": td.ones(2).double()}


def arguments():
    return td.randn(2, 3).double(), {"y": td.randn(3).double()}


@pytest.mark.parametrize(
    "transform",
    [jacrev, jacfwd, lambda *given: jacrev(*given, chunk_size=2)],
    ids=["rev", "fwd", "chunks"],
)
def test_jacobians_of_trees_match_a_loop(transform):
    x, tree = arguments()
    rows = functional.jacobian(
        lambda x, y: (curved(x, {"y": y})[0], (x * x).sum() * y[0]), (x, tree["y"])
    )
    first, second = ((by_x, {"y": by_y}) for by_x, by_y in rows)
    zeros = td.zeros(2, 2, 3).double(), {"y": td.zeros(2, 3).double()}
    assert_close(transform(curved, (0, 1))(x, tree), (first, {"scalar": second, "constant": zeros}))


@pytest.mark.parametrize("transforms", [*itertools.product([jacrev, jacfwd, vmap], repeat=3)])
@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_any_three_transforms_compose_as_in_pytorch(transforms):
    torch = pytest.importorskip("torch")
    found = []
    for lib in (td, torch):
        w = lib.linspace(-1, 1, 6, dtype=lib.float64).view(2, 3).requires_grad_()

        def function(x, w=w):
            return (x.sin() @ w.exp()).softmax(-1) * x.sum()

        for transform in transforms:
            function = getattr(lib.func, transform.__name__)(function)
        mapped = transforms.count(vmap)
        x = lib.linspace(-1, 2, 2 * 3**mapped, dtype=lib.float64).view(*[3] * mapped, 2)
        y = function(x)
        found.append([y.tolist(), lib.autograd.grad(y.sin().sum(), w)[0].tolist()])
    assert_close(*found, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("outputs", [(), (9,)])
def test_hessian(outputs):
    a = td.randn(*outputs, 3, 3).double()
    assert_close(hessian(lambda x: x @ a @ x)(td.randn(3).double()), a + a.mT)


def test_vjp_and_jvp_are_each_other_s_transposes_and_differentiable():
    x, tree = arguments()
    values, pull = vjp(curved, x, tree)
    seeds = (
        td.randn(2).double(),
        {"constant": td.ones(2).double(), "scalar": td.tensor(2.0).double()},
    )
    tangents = arguments()
    (by_x, by_tree), (again, pushed) = pull(seeds), jvp(curved, (x, tree), tangents)
    assert_close(again, values)
    assert_close(
        (by_x * tangents[0]).sum() + by_tree["y"] @ tangents[1]["y"],
        pushed[0] @ seeds[0] + pushed[1]["scalar"] * 2,
    )
    assert gradcheck(
        lambda x, t: (jvp(td.tanh, (x,), (t,))[1], vjp(td.exp, x)[1](t)[0]),
        [each.requires_grad_() for each in (x, tangents[0])],
    )


class Cube(Function):
    """Its backward cannot be differentiated."""

    @staticmethod
    def forward(ctx, x, power):
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        return td.tensor(x.detach().numpy() ** power)

    @staticmethod
    def backward(ctx, grad):
        return td.tensor(
            3 * grad.detach().numpy() * ctx.saved_tensors[0].detach().numpy() ** 2
        ), None


class CubeWithJvp(Cube):
    @staticmethod
    def jvp(ctx, tangent, _):
        return 3 * tangent * ctx.saved_tensors[0] ** 2


def test_forward_mode_uses_a_function_s_jvp_or_refuses():
    x = td.tensor([1.0, 2.0])
    assert_close(jacfwd(CubeWithJvp.apply)(x, 3), td.diag(3 * x * x))
    assert_close(grad(lambda x: jacfwd(CubeWithJvp.apply)(x, 3).sum())(x), 6 * x)
    with pytest.raises(NotImplementedError, match=r"Cube: forward mode needs .* jvp"):
        jacfwd(Cube.apply)(x, 3)


def test_vectorize_still_serves_a_backward_that_reads_values():
    x = td.tensor([1.0, 2.0])
    assert_close(
        functional.jacobian(lambda x: Cube.apply(x, 3), x, vectorize=True), td.diag(3 * x * x)
    )


X = td.ones(2)
ERRORS = {
    "no dims, got": lambda: grad(td.sin)(X),
    "only floating-point tensors .* int64": lambda: grad(td.sum)(X.long()),
    "only floating-point tensors .* float": lambda: grad(td.sum)(1.0),
    "argnums is 1, but there are 1": lambda: grad(td.sum, 1)(X),
    "twice": lambda: grad(td.dot, (0, -2))(X, X),
    "must return \\(output, aux\\)": lambda: grad(td.sum, has_aux=True)(X),
    "must return tensors, got a int": lambda: jacrev(len)(X),
    "a cotangent must have shape \\(2,\\), got shape \\(\\)": lambda: vjp(td.sin, X)[1](X[0]),
    "a tangent has the structure": lambda: jvp(td.sin, (X,), (X, X)),
    "primals must be a tuple": lambda: jvp(td.sin, X, X),
    "independent": lambda: jvp(td.ones_like, (X,), (X,), strict=True),
}


@pytest.mark.parametrize("message", ERRORS)
def test_errors_name_the_cause(message):
    with pytest.raises(RuntimeError, match=message):
        ERRORS[message]()


def test_functional_call_ties_weights_and_restores_them():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    own = model[1].weight = model[0].weight
    x, two = td.ones(1), td.full((1, 1), 2.0)
    assert functional_call(model, {"0.weight": two}, x, strict=True) == 4
    assert functional_call(model, [{"0.weight": two}], (x,), tie_weights=False) == 2 * own
    for error, message, given, options in [
        (ValueError, "are tied", {"0.weight": two, "1.weight": two + 1}, {}),
        (ValueError, "more than one", [{"0.weight": two}] * 2, {}),
        (
            RuntimeError,
            "missing .*1.weight",
            {"0.weight": two},
            {"strict": True, "tie_weights": False},
        ),
        (RuntimeError, "unexpected .*other", {"0.weight": two, "other": x}, {"strict": True}),
        (RuntimeError, "cannot be multiplied", {"0.weight": td.ones(3, 3), "other": x}, {}),
        (AttributeError, "2", {"0.weight": two, "2.weight": two}, {}),
    ]:
        with pytest.raises(error, match=message):
            functional_call(model, given, x, **options)
    assert model[0].weight is model[1].weight is own and not hasattr(model, "other")


LAYERS = {
    "lstm": lambda: nn.LSTM(4, 3, 2, bidirectional=True),
    "gru": lambda: nn.GRU(4, 3),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8, 0),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 3)),
    "batch norm": lambda: nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4)),
}


@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
def test_an_ensemble_trains_as_its_models_do(make):
    def loss(result):
        return (result[0] if isinstance(result, tuple) else result).sin().sum()

    models, x = [make() for _ in range(3)], td.randn(5, 2, 4)
    weights, buffers = func.stack_module_state(models)
    base = copy.deepcopy(models[0]).to("meta")
    losses = vmap(lambda *state: loss(functional_call(base, state, x)))(weights, buffers)
    losses.sum().backward()
    for number, model in enumerate(models):
        loss(model(x)).backward()
        ours = {name: each.grad[number] for name, each in weights.items()}
        theirs = {name: each.grad for name, each in model.named_parameters()}
        assert_close(ours, theirs, rtol=1e-3, atol=1e-4)
        assert_close({name: x[number] for name, x in buffers.items()}, dict(model.named_buffers()))


@triplet
def test_meta_learning_compiles(compile):
    model = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
    weights, optimizer = dict(model.named_parameters()), td.optim.Adam(model.parameters())

    def loss(weights, x, y):
        return F.mse_loss(functional_call(model, weights, x), y)

    def adapted(x, y):
        slopes = grad(loss)(weights, x[:5], y[:5])
        return loss({name: w - 0.1 * slopes[name] for name, w in weights.items()}, x[5:], y[5:])

    @compile
    def step(x):
        optimizer.zero_grad()
        vmap(adapted)(x, x.sin()).mean().backward()
        optimizer.step()
        return [each.grad.clone() for each in weights.values()]

    x = td.randn(4, 9, 1)
    looped = td.autograd.grad(sum(map(adapted, x, x.sin())) / 4, list(weights.values()))
    assert_close(step(x), looped)
    for _ in range(6):
        yield step(td.randn(4, 9, 1))
    yield REPLAYED


@pytest.mark.parametrize("wrap", [td.compile, td.capture])
def test_a_compiled_function_can_be_mapped(wrap):
    function, x = wrap(lambda x: (x * 2).tanh().sum()), td.randn(3, 4)
    for _ in range(8):
        assert_close(td.stack([function(row) for row in x]), vmap(function)(x))
