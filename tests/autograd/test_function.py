"""Custom functions, and gradcheck catching the wrong ones."""

import pytest

import tinydnn as td
from tinydnn.autograd import Function, GradcheckError, grad, gradcheck, gradgradcheck
from tinydnn.autograd.function import once_differentiable


def doubles(*shape):
    return td.randn(shape, dtype=td.float64, requires_grad=True)


def square_with(backward):
    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

    Square.backward = staticmethod(backward)
    return Square.apply


class ScaledExp(Function):
    @staticmethod
    def forward(x, scale):
        y = x.exp()
        return y, y * scale, x.argmax()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output[0])
        ctx.scale = inputs[1]

    @staticmethod
    def backward(ctx, plain, scaled, _):
        assert ctx.needs_input_grad == (True, False)
        return (plain + scaled * ctx.scale) * ctx.saved_tensors[0], None


def test_several_results_and_a_saved_one_differentiate_twice():
    assert gradcheck(ScaledExp.apply, (doubles(3), 2.0))
    assert gradgradcheck(ScaledExp.apply, (doubles(3), 2.0))


def test_returning_an_input_leaves_it_a_leaf():
    class Reverse(Function):
        forward = staticmethod(lambda ctx, x: x)
        backward = staticmethod(lambda ctx, g: -g)

    x = doubles()
    Reverse.apply(x).backward()
    assert (x.is_leaf, x.grad.item()) == (True, -1)


def test_a_dirty_input_takes_the_functions_gradient():
    class Triple(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(3)

        backward = staticmethod(lambda ctx, g: g * 3)

    def program(x):
        y = x * x
        Triple.apply(y[1:])
        return y

    assert gradcheck(program, doubles(3))


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda ctx, g: (g, g), "2 gradients for 1 inputs"),
        (lambda ctx, g: g[:2], r"\(2,\).*\(3,\)"),
    ],
)
def test_a_misshapen_gradient_is_refused(backward, message):
    with pytest.raises(RuntimeError, match=f"Square.backward: .*{message}"):
        square_with(backward)(doubles(3)).sum().backward()


def test_a_saved_tensor_is_guarded():
    x = doubles() + 0
    y = square_with(lambda ctx, g: g)(x)
    x += 1
    with pytest.raises(RuntimeError, match=r"Square: .* inplace"):
        y.backward()


def test_once_differentiable_refuses_a_second_derivative():
    x = doubles()
    square = square_with(once_differentiable(lambda ctx, g: 2 * g * ctx.saved_tensors[0]))
    (slope,) = grad(square(x), x, create_graph=True)
    assert slope.item() == 2 * x.item()
    with pytest.raises(RuntimeError, match="once_differentiable"):
        slope.backward()


def test_gradcheck_names_the_input_the_element_and_both_values():
    x = td.tensor([[0.0, 0.0], [3.0, 0.0]], dtype=td.float64, requires_grad=True)
    wrong = square_with(lambda ctx, g: 3 * g * ctx.saved_tensors[0])
    with pytest.raises(GradcheckError, match=r"input 1: .* input element \(1, 0\) is 9 .* but 6 "):
        gradcheck(lambda a, b: a + wrong(b), (doubles(), x))
    assert gradcheck(wrong, x, raise_exception=False) is False
    assert (x.tolist(), x.grad) == ([[0, 0], [3, 0]], None)


@pytest.mark.parametrize("wrong", [lambda x: x.detach() * 2, square_with(lambda ctx, g: g * 0 / 0)])
def test_gradcheck_catches_a_missing_or_nan_gradient(wrong):
    assert not gradcheck(wrong, doubles(2), raise_exception=False)


def test_gradgradcheck_catches_a_backward_that_is_off_the_tape():
    square = square_with(lambda ctx, g: 2 * g * ctx.saved_tensors[0].detach())
    assert gradcheck(square, doubles(2))
    assert not gradgradcheck(square, doubles(2), raise_exception=False)


def test_gradcheck_reaches_a_modules_parameters():
    model, x = td.nn.Linear(2, 2).double(), doubles(3, 2)
    assert gradcheck(lambda *_: model(x).tanh(), tuple(model.parameters()))


def test_gradcheck_warns_of_float32():
    with pytest.warns(UserWarning, match="float64"):
        gradcheck(lambda x: x, td.ones(1, requires_grad=True), raise_exception=False)


def test_a_write_that_autograd_cannot_see_counts_once_it_is_marked_dirty():
    class Overwrite(Function):
        @staticmethod
        def forward(ctx, x, returned):
            ctx.mark_dirty(x)
            x.numpy()[...] = 7
            return x if returned else x + 0

    y = doubles() + 0
    z = y * y
    with pytest.raises(RuntimeError, match="dirty"):
        Overwrite.apply(y, False)
    Overwrite.apply(y, True)
    with pytest.raises(RuntimeError, match="inplace"):
        z.backward()


def test_backward_gets_the_very_input_that_was_saved():
    x = doubles()
    x.factor = 5
    square_with(lambda ctx, g: g * ctx.saved_tensors[0].factor)(x).backward()
    assert x.grad.item() == 5


@pytest.mark.parametrize("materialize", [True, False])
def test_an_unused_result_gives_zeros_or_none_and_a_constant_one_no_tape(materialize):
    class Three(Function):
        @staticmethod
        def forward(ctx, x):
            results = x * 2, x * 3, x * 4
            ctx.mark_non_differentiable(results[2])
            ctx.set_materialize_grads(materialize)
            return results

        @staticmethod
        def backward(ctx, first, second, third):
            assert second.item() == 0 if materialize else second is None
            return first * 2

    x = td.ones(1, requires_grad=True)
    first, _, third = Three.apply(x)
    first.backward()
    assert (x.grad.item(), third.requires_grad) == (2, False)
