"""The hooks around a module's forward and backward."""

import collections

import pytest

import tinydnn as td
from tinydnn import nn


@pytest.fixture(params=["tinydnn", "torch"], ids=["tinydnn", "pytorch"])
def lib(request):
    """Each expectation is checked against PyTorch too."""
    return pytest.importorskip(request.param)


def module_of(lib, function):
    module = lib.nn.Module()
    module.forward = function
    return module


def values(grads):
    return [None if grad is None else grad.item() for grad in grads]


def leaf(lib, value):
    return lib.tensor([value], requires_grad=True)


def test_hooks_take_keywords_and_can_be_put_first(lib):
    module = module_of(lib, lambda text, end="": text + end)
    module.register_forward_pre_hook(lambda m, args: args[0] + "b")
    module.register_forward_pre_hook(
        lambda m, args, kwargs: ((args[0] + "a",), {"end": kwargs["end"] * 2}),
        prepend=True,
        with_kwargs=True,
    )
    last = module.register_forward_hook(
        lambda m, args, kwargs, out: out + kwargs["end"], with_kwargs=True
    )
    module.register_forward_hook(lambda m, args, out: out + "c", prepend=True)
    assert module(">", end=".") == ">ab..c.."
    assert list(module._forward_hooks_with_kwargs) == [last.id]
    last.remove()
    assert module(">", end=".") == ">ab..c" and not module._forward_hooks_with_kwargs
    module.register_forward_pre_hook(lambda m, args, kwargs: args, with_kwargs=True)
    with pytest.raises(RuntimeError, match="must return None or"):
        module(">", end=".")


def test_the_hook_dicts_can_be_written(lib):
    module = lib.nn.Identity()
    module._forward_hooks["mine"] = lambda m, args, out: out + 1
    module._forward_pre_hooks = collections.OrderedDict(mine=lambda m, args: args[0] * 10)
    assert module(1) == 11
    module._forward_hooks.clear()
    assert module(1) == 10


@pytest.mark.parametrize(("number", "expected"), [(0, [None, None]), (1, [1, 1])])
def test_always_call_hooks_run_once_whatever_fails(lib, number, expected):
    module, log = module_of(lib, lambda x: 1 / x), []
    module.register_forward_hook(lambda m, args, out: log.append(out), always_call=True)
    module.register_forward_hook(lambda m, args, out: out / 0)
    module.register_forward_hook(lambda m, args, out: log.append("skipped"))
    module.register_forward_hook(lambda m, args, out: log.append(out), always_call=True)
    with pytest.raises(ZeroDivisionError):
        module(number)
    assert log == expected


def test_backward_hooks_see_a_gradient_for_each_argument_and_output(lib):
    module, log = module_of(lib, lambda a, n, b, unused: (a * b * n, "text", a + 1)), []
    module.register_full_backward_pre_hook(lambda m, out: log.append(values(out)))
    module.register_full_backward_hook(lambda m, *both: log.extend(map(values, both)))
    a = leaf(lib, 2.0)
    (module(a, 3, lib.tensor([5.0]), leaf(lib, 1.0))[0] * 2 + a).backward()
    assert log == [[2, None, None], [30, None, 0, 0], [2, None, None]]
    assert a.grad.item() == 31


def test_backward_hooks_replace_gradients_in_order(lib):
    layer, x = lib.nn.Linear(1, 1), leaf(lib, 1.0)
    lib.nn.init.constant_(layer.weight, 3)
    layer.register_full_backward_pre_hook(lambda m, out: (out[0] * 2,))
    layer.register_full_backward_pre_hook(lambda m, out: (out[0] + 1,), prepend=True)
    layer.register_full_backward_hook(lambda m, grads, out: (grads[0] * 10,))
    with layer.register_full_backward_hook(
        lambda m, grads, out: (grads[0] + out[0],), prepend=True
    ):
        output = layer(x)
    output.backward(retain_graph=True)
    assert values([x.grad, layer.bias.grad]) == [160, 4]
    assert values(lib.autograd.grad(output, x)) == [160]


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
def test_a_backward_hook_runs_when_no_input_needs_a_gradient(lib):
    layer, log = lib.nn.Linear(1, 1), []
    layer.register_full_backward_hook(lambda m, *both: log.extend(map(values, both)))
    layer(lib.ones(1)).backward()
    with lib.no_grad():
        layer(lib.ones(1))
    assert log == [[None], [1]]


def test_second_derivatives_pass_through_backward_hooks(lib):
    module, x = module_of(lib, lambda x: x**3), leaf(lib, 2.0)
    module.register_full_backward_hook(lambda m, grads, out: (grads[0] * 2,))
    (slope,) = lib.autograd.grad(module(x), x, create_graph=True)
    assert values([slope, *lib.autograd.grad(slope, x)]) == [24, 24]


def test_a_write_that_would_lose_a_backward_hook_is_refused(lib):
    for module, after in ((lib.nn.ReLU(inplace=True), lib.relu), (lib.nn.Tanh(), lib.Tensor.relu_)):
        module.register_full_backward_hook(lambda *args: None)
        with pytest.raises(RuntimeError, match="view"):
            after(module(leaf(lib, 1.0) * 2))


@pytest.mark.parametrize("result", [(), (td.ones(3),), td.ones(1)])
def test_a_backward_hook_must_return_gradients_that_fit(result):
    module = nn.Tanh()
    module.register_full_backward_hook(lambda *args: result)
    with pytest.raises(RuntimeError, match="backward hook"):
        module(leaf(td, 1.0)).backward()


def test_backward_hooks_keep_a_named_tuple_and_warn_of_a_dict(lib):
    pair = collections.namedtuple("Pair", "a b")
    module = module_of(lib, lambda x, kind: kind(a=x * 2, b=1))
    module.register_full_backward_hook(lambda *args: None)
    assert module(leaf(lib, 1.0), pair).a.item() == 2
    with pytest.warns(UserWarning, match="backward hooks"):
        module(leaf(lib, 1.0), dict)
