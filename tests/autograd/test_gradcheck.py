"""Each of gradcheck's checks passes a right derivative and finds a wrong one."""

import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

import tinydnn as td
from tinydnn import nn
from tinydnn.autograd import Function, GradcheckError, gradcheck, gradcheck_module, gradgradcheck
from tinydnn.utils.checkpoint import checkpoint

EVERYTHING = dict.fromkeys(
    ["check_forward_ad", "check_batched_grad", "check_batched_forward_grad"], True
)
modes = pytest.mark.parametrize("fast_mode", [False, True], ids=["whole", "fast"])


def point(*shape):
    return td.randn(shape, dtype=td.float64, requires_grad=True)


def square_with(backward=lambda slope: slope, jvp=lambda slope: slope):
    """A square whose derivatives pass through these functions."""

    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x), ctx.save_for_forward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return backward(2 * ctx.saved_tensors[0] * grad)

        @staticmethod
        def jvp(ctx, tangent):
            return jvp(2 * ctx.saved_tensors[0] * tangent)

    return Square.apply


def last_is_off(slope):
    return td.cat([slope[:-1], slope[-1:] * 1.5])


@modes
def test_right_derivatives_pass_every_check(fast_mode):
    def function(x, scale, y, unused):
        return (x @ y).tanh() * scale, x.argmax(), td.ones(2).double(), y[:0]

    inputs = point(2, 3), 3, point(3), point()
    assert gradcheck(function, inputs, fast_mode=fast_mode, **EVERYTHING)
    assert gradgradcheck(
        function,
        inputs,
        fast_mode=fast_mode,
        check_fwd_over_rev=True,
        check_batched_grad=True,
        gen_non_contig_grad_outputs=True,
    )


@modes
def test_one_wrong_entry_is_found_and_both_jacobians_are_kept(fast_mode):
    x = point(40)
    with pytest.raises(GradcheckError, match=r"input 0: .* \(39,\) .*\(1 entries") as caught:
        gradcheck(square_with(last_is_off), x, fast_mode=fast_mode)
    slopes = 2 * x.detach()
    np.testing.assert_allclose(caught.value.numerical, td.diag(slopes), atol=1e-8)
    np.testing.assert_allclose(caught.value.analytical, td.diag(last_is_off(slopes)))


def test_fast_mode_takes_few_calls_whatever_the_size():
    calls, x = [], point(100_000)
    assert gradcheck(lambda x: calls.append(0) or x.sin(), x, fast_mode=True)
    assert len(calls) == 3
    with pytest.raises(GradcheckError, match="between two random vectors"):
        gradcheck(square_with(lambda slope: slope * 1.01), x, fast_mode=True)


@modes
def test_each_mode_is_checked_only_when_asked_for(fast_mode):
    x, only_forward = point(3), {"check_forward_ad": True, "check_backward_ad": False}
    assert gradcheck(square_with(jvp=last_is_off), x, fast_mode=fast_mode)
    assert gradcheck(square_with(last_is_off), x, fast_mode=fast_mode, **only_forward)
    with pytest.raises(GradcheckError, match="input 0 in forward mode"):
        gradcheck(square_with(jvp=last_is_off), x, fast_mode=fast_mode, check_forward_ad=True)


def test_tensors_are_found_in_containers_and_a_function_must_return_some():
    wrong, x = square_with(last_is_off), point(3)
    assert not gradcheck(lambda x: (x * 1, {"a": (wrong(x),)}), x, raise_exception=False)
    with pytest.raises(GradcheckError, match="input 1"):
        gradcheck(lambda x, pair: x + wrong(pair[1]), (x, [None, point(3)]))
    with pytest.raises(TypeError, match=r"must return tensors.*float"):
        gradcheck(lambda x: x.sum().item(), x)


def test_nondet_tol_bounds_how_far_two_passes_differ():
    noisy = square_with(lambda slope: slope + td.rand_like(slope) * 1e-8)
    with pytest.raises(GradcheckError, match="not reentrant"):
        gradcheck(noisy, point(3))
    assert gradcheck(noisy, point(3), nondet_tol=1e-7)


def test_the_batched_checks_find_what_vmap_cannot_run():
    def read(slope):
        return td.tensor(slope.tolist(), dtype=slope.dtype)

    assert gradcheck(square_with(read, read), point(3), check_forward_ad=True)
    for option in ("check_batched_grad", "check_batched_forward_grad"):
        with pytest.raises(GradcheckError, match=r"The batched .* failed: vmap"):
            gradcheck(square_with(read, read), point(3), **{option: True})


class Text(nn.Module):
    def __init__(self, square):
        super().__init__()
        self.embed, self.scale = nn.Embedding(7, 4), nn.Parameter(td.ones(4))
        self.rest = nn.Sequential(nn.Dropout(), nn.Linear(4, 3), nn.BatchNorm1d(3))
        self.rest[1].bias.requires_grad_(False)
        self.square = square

    def forward(self, words, extra):
        x = self.embed(words) * self.square(self.scale) + extra["shift"].relu_()
        return {"scores": self.rest(x @ td.eye(4))}


@modes
def test_a_module_is_checked_in_one_call_and_left_as_it_was(fast_mode):
    inputs = td.randint(7, (6,)), {"shift": td.randn(4)}
    model = Text(square_with())
    state, random = {k: x.clone() for k, x in model.state_dict().items()}, td.get_rng_state()
    assert gradcheck_module(model, inputs, fast_mode=fast_mode, check_forward_ad=True)
    td.testing.assert_close((dict(model.state_dict()), td.get_rng_state()), (state, random))
    assert td.get_default_dtype() is td.float32 and model.scale.grad is None
    with pytest.raises(GradcheckError, match="with respect to parameter 'scale'"):
        gradcheck_module(Text(square_with(last_is_off)), inputs, fast_mode=fast_mode)


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head, self.plain = nn.LSTM(2, 3), nn.Linear(3, 3), td.randn(3, 3)

    def forward(self, packed, *, target):
        scores = checkpoint(self.head, self.rnn(packed)[1][0][0] @ self.plain)
        return nn.functional.binary_cross_entropy(scores.sigmoid(), target)


def test_a_module_with_keywords_packed_input_a_checkpoint_and_a_plain_tensor():
    packed = nn.utils.rnn.pack_padded_sequence(td.randn(3, 2, 2, requires_grad=True), [3, 1])
    assert gradcheck_module(Awkward(), packed, {"target": td.ones(2, 3)})


@pytest.mark.parametrize("size", [3, 200])
def test_a_notebook_gets_a_picture_with_the_wrong_entry_outlined(size, monkeypatch):
    shown = []
    display = SimpleNamespace(display_html=lambda text, raw: shown.append(text))
    kernel = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None), display=display)
    monkeypatch.setitem(sys.modules, "IPython", kernel)
    with pytest.raises(GradcheckError):
        gradcheck(lambda **named: square_with(last_is_off)(*named.values()), {"<b>": point(size)})
    tags = [(each.tag, each.attrib) for each in ElementTree.fromstring(*shown).iter()]
    assert [tag for tag, _ in tags].count("svg") == 3 and "b" not in dict(tags)
    cells = [attributes for tag, attributes in tags if tag == "rect"]
    assert [cell for cell in cells if "stroke" in cell] == cells[-1:] and len(cells) < 200
