"""Programs that PyTorch refuses, but that earlier versions of tinydnn ran."""

import itertools

import pytest

import tinydnn as td
from tinydnn import nn
from tinydnn.nn import functional as F


class Plain(nn.BatchNorm1d):
    def state_dict(self):
        return super().state_dict()


class Renamed(nn.Linear):
    def state_dict(self):
        return {"w": self.weight.detach()}

    def load_state_dict(self, state):
        self.weight.data.copy_(state["w"])


def test_a_childs_state_dict_need_not_take_arguments():
    state = nn.Sequential(nn.Sequential(Plain(2))).state_dict(prefix="net.")
    usual = nn.Sequential(nn.Sequential(nn.BatchNorm1d(2))).state_dict(prefix="net.")
    assert list(state) == list(usual)
    assert state._metadata == usual._metadata


@pytest.mark.parametrize(("kind", "key"), [(Renamed, "0.w"), (nn.Linear, "0.weight")])
def test_such_a_child_loads_its_own_keys_and_the_usual_ones(kind, key):
    source, target = nn.Sequential(kind(2, 2, False)), nn.Sequential(Renamed(2, 2, False))
    assert list(source.state_dict()) == [key]
    target.load_state_dict(source.state_dict())
    assert td.equal(target[0].weight, source[0].weight)


@pytest.mark.parametrize("base", [nn.Linear, nn.GRU])
def test_an_unrelated_apply_is_not_called_by_conversions(base):
    class Two(base):
        def _apply(self, x, gain):
            return x * gain

    class One(base):
        def _apply(self, x):
            return x * 2

    two, one = Two(1, 1), One(1, 1)
    assert two.cpu() is two
    nn.Sequential(two).double()
    with pytest.warns(UserWarning, match="One._apply"):
        assert one.double() is one
    assert {each.dtype for each in (*two.parameters(), *one.parameters())} == {td.float64}


def test_an_apply_that_calls_super_may_name_its_argument_freely():
    class Cached(nn.Module):
        def _apply(self, convert):
            self.table = convert(td.ones(1))
            return super()._apply(convert)

    assert Cached().double().table.dtype is td.float64


@pytest.mark.parametrize("pairs", [itertools.pairwise, lambda sizes: [(n, n) for n in sizes]])
def test_a_sequential_that_is_built_from_widths_can_be_sliced(pairs):
    class Stack(nn.Sequential):
        def __init__(self, *widths):
            super().__init__(*(nn.Linear(*pair) for pair in pairs(widths)))

    model = Stack(2, 3, 4, 5)
    assert list(model[1:]) == list(model)[1:]


def test_arguments_without_effect_only_warn():
    x = td.tensor([[[1.0, 2.0]]])
    with pytest.warns(UserWarning, match="takes no value"):
        assert F.pad(x, (1, 1), "reflect", 7).flatten().tolist() == [2, 1, 2, 1]
    with pytest.warns(UserWarning, match="recompute_scale_factor"):
        assert F.interpolate(x, 4, recompute_scale_factor=True).flatten().tolist() == [1, 1, 2, 2]


def test_an_integer_range_may_have_a_step_below_one():
    assert td.arange(0, 2, 0.5, dtype=td.int64).tolist() == [0, 0, 1, 1]
    assert td.arange(2, 0, -0.5, dtype=td.int64).tolist() == [2, 1, 1, 0]


class Encoding(nn.TransformerEncoderLayer):
    def forward(self, x, mask, padding, causal):
        assert mask.dtype is padding.dtype is td.bool
        return super().forward(x, mask, padding, causal)


class Decoding(nn.TransformerDecoderLayer):
    def forward(self, x, memory, *masks):
        return super().forward(x, memory, *masks)


class Encoder(nn.TransformerEncoder):
    def forward(self, x, *masks):
        return super().forward(x, *masks)


class Decoder(nn.TransformerDecoder):
    def forward(self, x, memory, *masks):
        return super().forward(x, memory, *masks)


class Attention(nn.MultiheadAttention):
    def forward(self, q, k, v, padding, weights, mask, is_causal):
        assert mask.dtype is padding.dtype is td.bool
        return super().forward(q, k, v, padding, weights, mask, is_causal=is_causal)


@pytest.mark.parametrize("kind", [Encoding, Decoding, Encoder, Decoder, Attention])
def test_parts_of_a_transformer_may_have_other_names_for_their_masks(kind):
    model, x = nn.Transformer(4, 2, 1, 1, 8, 0.0), td.randn(3, 1, 4)
    mask, padding = td.ones(3, 3).triu(1).bool(), td.tensor([[False, False, True]])
    masks = (mask, mask, mask, padding, padding, padding)
    expected = model(x, x, *masks)
    for module in model.modules():
        if type(module) is kind.__base__:
            module.__class__ = kind
    td.testing.assert_close(model(x, x, *masks), expected)


def test_a_named_modules_override_need_not_take_arguments():
    class Hidden(nn.Linear):
        def named_modules(self):
            return iter(())

    layer = Hidden(1, 1)
    assert list(layer.modules()) == []
    assert len(list(layer.parameters())) == len(list(nn.Sequential(layer).parameters())) == 2


@pytest.mark.parametrize(
    ("base", "args"),
    [
        (nn.LayerNorm, (2,)),
        (nn.BatchNorm1d, (2,)),
        (nn.MultiheadAttention, (2, 1)),
        (nn.Transformer, (2, 1, 1, 1, 2)),
    ],
)
def test_a_reset_may_need_what_the_subclass_sets_later(base, args):
    class Late(base):
        def __init__(self):
            super().__init__(*args)
            self.value = 3
            self.reset_parameters()

        def reset_parameters(self):
            nn.init.constant_(next(self.parameters()), self.value)

        _reset_parameters = reset_parameters

    with pytest.warns(UserWarning, match="the default was used"):
        assert (next(Late().parameters()) == 3).all()
