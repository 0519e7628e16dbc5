"""Gradients stay right, or are refused, when tensors are written in place."""

import numpy as np
import pytest

import tinydnn as td
from tinydnn.autograd import gradcheck, gradgradcheck


@pytest.mark.parametrize(
    "write",
    [
        lambda y: y.__setitem__(0, 7),
        lambda y: y.__setitem__([0], 7),
        lambda y: y.detach().add_(1),
        lambda y: y.view(1, 2).relu_(),
        lambda y: y.split(1)[0].zero_(),
    ],
)
def test_changing_a_saved_tensor_names_the_op(write):
    y = td.ones(2, requires_grad=True) + 1
    z = y * y
    write(y)
    with pytest.raises(RuntimeError, match=r"mul: .* inplace"):
        z.sum().backward()


def test_an_optimizer_step_is_a_write():
    w = td.ones(1, requires_grad=True)
    loss = w * w
    loss.backward(retain_graph=True)
    td.optim.SGD([w], lr=0.1).step()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_only_what_a_gradient_needs_is_guarded():
    x = td.ones(1, requires_grad=True)
    y, scale = x + 1, td.full((1,), 3.0)
    z = y * scale
    y += 1
    scale.data += 1  # .data goes unnoticed, as in PyTorch
    z.backward()
    assert x.grad.item() == 4


def fill_a_buffer(x):
    out = td.zeros(2, 3, dtype=x.dtype)
    early_view = out.T
    for i in range(2):
        out[i] = x[i] * (i + 2)
    return early_view * 1


def write_base_read_view(x):
    y = x * 1
    view = y[:, 1:].unsqueeze(0).expand(2, 2, 2)
    y *= x
    return view.sin()


def write_a_transposed_base(x):
    y = x.T * 1
    y[1:].tanh_()
    y[0] += y[2]
    return y


def write_pieces(x):
    left, right = (x * 1).split([1, 2], 1)
    left.mul_(x[:, 1:2])
    return td.cat([right, left], 1)


def square_in_place(x):
    y = x + 1
    return y.mul_(y).div_(x.exp()).clamp_(max=2)


def overwrite(x):
    y = x * x
    y[td.tensor([[True, False, True], [False, False, True]])] = 0
    y[0, 1] = x[1, 1]
    return y


@pytest.mark.parametrize(
    "program",
    [
        fill_a_buffer,
        write_base_read_view,
        write_a_transposed_base,
        write_pieces,
        square_in_place,
        overwrite,
    ],
)
def test_writes_through_views_are_differentiated(program):
    x = td.randn(2, 3, dtype=td.float64, requires_grad=True)
    assert gradcheck(program, x)
    assert gradgradcheck(program, x)


def test_a_view_from_no_grad_refuses_a_tracked_write():
    y = td.ones(2, requires_grad=True) * 2
    with td.no_grad():
        view = y[:1]
    with pytest.raises(RuntimeError, match="no_grad"):
        view += 1


def test_a_view_from_no_grad_refuses_to_hide_a_later_write():
    base = td.zeros(2)
    with td.no_grad():
        view = base[:1]
    base += td.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="no_grad"):
        view.sum()


def test_operands_that_are_not_tensors_are_saved_by_value():
    x, scale, start = td.ones(3, requires_grad=True), np.array([1, 2, 3], np.float32), td.tensor(-2)
    y = (x * scale).narrow(0, start, 1)
    scale[:] = 0
    start += 1
    y.backward()
    assert (x.grad.tolist(), start.item()) == ([0, 2, 0], -1)


def test_giving_a_leaf_another_shape_spoils_its_old_graphs_only():
    x = td.ones(3, requires_grad=True)
    old = (x * x).sum()
    x.data = td.ones(5)
    with pytest.raises(RuntimeError, match="new data"):
        old.backward()
    (x * x).sum().backward()
    assert x.grad.tolist() == [2] * 5
