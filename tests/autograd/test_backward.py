"""The tape: what backward computes, keeps and refuses."""

import gc
import threading
import weakref

import pytest

import tinydnn as td
from tinydnn.autograd import grad


def leaf(*values):
    return td.tensor(values, requires_grad=True)


def test_a_deep_graph_runs_and_is_freed_without_recursion():
    x = y = leaf(1.0)
    for _ in range(200_000):
        y = y + x
    y.backward()
    del y
    assert x.grad.item() == 200_001


def test_a_graph_needs_no_garbage_collector():
    x = leaf(1.0, 2.0)
    gc.collect()
    gc.disable()
    try:
        y = x.exp().tanh() * x
        y[0] = x[1]
        y.mul_(x).retain_grad()
        first, _ = y.split(1)
        first.backward(retain_graph=True)
        gone = weakref.ref(y)
        del y, first, _
        assert gone() is None
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_repeated_indices_and_broadcasts_add_up():
    x, a, b = leaf(1.0, 2.0, 3.0), td.ones(3, 1).requires_grad_(), td.ones(1, 4).requires_grad_()
    (x[[2, 0, 2, 2]].sum() + (a - b).sum()).backward()
    assert (x.grad.tolist(), a.grad.tolist(), b.grad.tolist()) == ([1, 0, 3], [[4]] * 3, [[-3] * 4])


def test_a_gradient_has_its_inputs_dtype_and_layout():
    x = td.ones(3, 2, dtype=td.bfloat16).T.requires_grad_()
    (x * td.ones(2, 3).double()).sum().backward()
    assert (x.grad.dtype, x.grad.stride()) == (td.bfloat16, x.stride())


def test_gradients_accumulate_and_share_no_memory():
    a, b, seed = leaf(1.0), leaf(1.0), td.ones(1)
    for _ in range(3):
        (a + b.view(1)).backward(seed)
    assert (a.grad.item(), b.grad.item(), seed.item()) == (3, 3, 1)


def test_a_second_backward_needs_retain_graph():
    x = leaf(2.0)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 8
    with pytest.raises(RuntimeError, match=r"mul: .* second time.* retain_graph"):
        y.backward()


def test_derivatives_of_any_order():
    x = leaf(2.0)
    y, found = x**5, []
    for _ in range(6):
        (y,) = grad(y, x, create_graph=True)
        found.append(y.item())
    assert found == [80, 160, 240, 240, 120, 0]
    assert x.grad is None


def test_backward_with_create_graph_leaves_a_differentiable_grad():
    x = leaf(3.0)
    (x**3).backward(create_graph=True)
    assert grad(x.grad, x)[0].item() == 18


def test_grad_visits_only_the_way_to_its_inputs():
    x, w = leaf(1.0), leaf(2.0)
    hidden, aside = x * 3, w * w
    aside.register_hook(lambda _: pytest.fail("not on the way"))
    assert [g.item() for g in grad(hidden * aside, [x, hidden])] == [12, 4]


def test_backward_fills_only_the_named_inputs():
    x, w = leaf(1.0), leaf(2.0)
    (x * w).backward(inputs=[x])
    assert (x.grad.item(), w.grad) == (2, None)


def test_an_unused_input_is_an_error_unless_allowed():
    x, unused = leaf(1.0), leaf(1.0)
    with pytest.raises(RuntimeError, match=r"input 1 .* allow_unused"):
        grad(x + 1, [x, unused])
    assert grad(x + 1, [x, unused], allow_unused=True)[1] is None
    assert grad(x + 1, unused, materialize_grads=True)[0].item() == 0


def test_hooks_see_the_total_and_may_replace_it():
    x, seen = leaf(1.0), []
    y = x * 2
    y.register_hook(lambda g: seen.append(g.item()))
    y.retain_grad()
    with x.register_hook(lambda g: g * 10):
        x.requires_grad_(False).requires_grad_(True)
        (y + y * 2).backward(retain_graph=True)
    y.backward()
    assert (seen, x.grad.item(), y.grad.item()) == ([3, 1], 62, 4)


def test_a_hook_must_keep_the_shape():
    x = leaf(1.0)
    x.register_hook(lambda _: td.ones(2))
    with pytest.raises(RuntimeError, match=r"hook: .* \(2,\)"):
        x.backward()
    assert td.is_grad_enabled()


def test_grad_modes_nest_decorate_and_stay_in_their_thread():
    x, elsewhere = leaf(1.0), []

    @td.no_grad
    def numbers():
        yield x * 1

    with td.no_grad():
        thread = threading.Thread(target=lambda: elsewhere.append(x * 1))
        thread.start()
        thread.join()
        with td.enable_grad():
            assert (x * 1).requires_grad
        assert not (x * 1).requires_grad
    assert elsewhere[0].requires_grad
    for value in numbers():
        assert td.is_grad_enabled()
        assert not value.requires_grad
    with td.set_grad_enabled(False):
        assert not (x * 1).requires_grad
    assert not td.inference_mode()(lambda: x * 1)().requires_grad
    assert (x * 1).requires_grad


@pytest.mark.parametrize("reduce", [td.sum, td.mean])
def test_users_may_write_to_the_gradient_of_a_reduction(reduce):
    class Double(td.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad.mul_(2))

    x, share = td.ones(4, requires_grad=True), reduce(td.tensor([1.0, 0, 0, 0])).item()
    hooked, plain = x * 1, x * 1
    hooked.register_hook(lambda grad: grad.mul_(2))
    assert grad(reduce(hooked), x)[0].tolist() == [2 * share] * 4
    assert grad(reduce(Double.apply(x)), x)[0].tolist() == [2 * share] * 4
    assert grad(reduce(plain), plain)[0].mul_(2).tolist() == [2 * share] * 4
