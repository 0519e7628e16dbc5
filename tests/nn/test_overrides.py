"""A subclass's override of one of PyTorch's methods is called, or else there is a warning."""

from unittest import mock

import pytest

import tinydnn as td
from tinydnn import nn


@pytest.fixture(params=["tinydnn", "torch"], ids=["tinydnn", "pytorch"])
def lib(request):
    """Each expectation is checked against PyTorch too."""
    return pytest.importorskip(request.param)


def packed(lib):
    return lib.nn.utils.rnn.pack_sequence([lib.ones(1, 2), lib.ones(3, 2)], enforce_sorted=False)


def run(*shapes):
    return lambda module, lib: module(*map(lib.ones, shapes))


def build(module, lib):
    pass


CHECKS = "check_input check_hidden_size check_forward_args get_expected_hidden_size permute_hidden"
# A class, its arguments, something to do with it, and the methods which that must call.
CALLS = [
    ("Conv1d", (1, 1, 1), run((1, 1, 2)), "_conv_forward reset_parameters _call_impl"),
    ("Conv2d", (1, 1, 1), run((1, 1, 2, 2)), "_conv_forward register_parameter"),
    ("ConvTranspose1d", (1, 1, 1), run((1, 1, 2)), "_output_padding"),
    ("ConvTranspose2d", (1, 1, 1), run((1, 1, 2, 2)), "_output_padding"),
    ("BatchNorm1d", (2,), run((2, 2)), "_check_input_dim reset_parameters reset_running_stats"),
    ("BatchNorm2d", (2,), run((2, 2, 1, 1)), "_check_input_dim register_buffer"),
    ("LayerNorm", (2,), build, "reset_parameters"),
    ("RMSNorm", (2,), build, "reset_parameters"),
    ("GroupNorm", (1, 2), build, "reset_parameters"),
    ("Embedding", (2, 2), build, "reset_parameters _fill_padding_idx_with_zero"),
    ("EmbeddingBag", (2, 2), build, "reset_parameters _fill_padding_idx_with_zero"),
    ("MultiheadAttention", (2, 1), build, "_reset_parameters"),
    ("Transformer", (2, 2, 1, 1, 2), build, "_reset_parameters"),
    ("TransformerEncoderLayer", (2, 1, 2), run((3, 1, 2)), "_sa_block _ff_block"),
    ("TransformerDecoderLayer", (2, 1, 2), run((3, 2), (3, 2)), "_sa_block _mha_block _ff_block"),
    ("RNN", (2, 2), run((3, 2)), f"{CHECKS} flatten_parameters"),
    ("GRU", (2, 2), lambda module, lib: module(packed(lib)), CHECKS),
    ("LSTM", (2, 2), run((3, 1, 2)), f"{CHECKS} get_expected_cell_size"),
    ("Sequential", (), run((1,)), "__iter__"),
    ("Sequential", (None,), lambda module, lib: module[0], "add_module _get_item_by_idx"),
    ("ModuleList", ([None],), lambda module, lib: module[0], "extend _get_abs_string_index"),
    ("ModuleDict", ({"a": None},), build, "update __setitem__ add_module"),
    ("Linear", (1, 1), lambda module, lib: repr(module), "_get_name extra_repr"),
    (
        "Linear",
        (1, 1),
        lambda m, lib: list(m.parameters()),
        "named_parameters _named_members named_modules",
    ),
    ("Linear", (1, 1), lambda module, lib: list(module.buffers()), "named_buffers _named_members"),
    ("Linear", (1, 1), lambda module, lib: module.to("cpu"), "_apply"),
    ("Linear", (1, 1), lambda module, lib: module.cpu(), "_apply"),
    ("Linear", (1, 1), lambda m, lib: lib.nn.Sequential(m).double(), "_apply"),
    ("Linear", (1, 1), lambda m, lib: list(lib.nn.Sequential(m).modules()), "named_modules"),
]


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(("name", "args", "use", "methods"), CALLS, ids=[row[0] for row in CALLS])
def test_an_override_is_called(lib, name, args, use, methods):
    base, called = getattr(lib.nn, name), set()

    def noting(method):
        return lambda *args, **kwargs: (called.add(method), getattr(base, method)(*args, **kwargs))[
            1
        ]

    use(type("Own", (base,), {method: noting(method) for method in methods.split()})(*args), lib)
    assert called == set(methods.split())


def test_conv_forward_takes_the_weight_that_it_is_given(lib):
    class Doubled(lib.nn.Conv1d):
        def _conv_forward(self, input, weight, bias):
            return super()._conv_forward(input, lib.ones_like(weight) * 2, None)

    layer = Doubled(1, 1, 3, padding=1, padding_mode="circular")
    assert layer(lib.ones(1, 1, 2)).tolist() == [[[6, 6]]]
    assert list(layer._reversed_padding_repeated_twice) == [1, 1]


@pytest.mark.parametrize("norm_first", [False, True])
def test_an_encoder_uses_its_blocks_results_and_gives_them_additive_masks(lib, norm_first):
    class Layer(lib.nn.TransformerEncoderLayer):
        def _sa_block(self, x, attn_mask, key_padding_mask, is_causal=False):
            return attn_mask.exp()

        def _ff_block(self, x):
            return x * 10

    layer = Layer(2, 1, 2, norm_first=norm_first)
    layer.norm1 = layer.norm2 = lib.nn.Identity()
    mask = lib.tensor([[False, True], [False, False]])
    assert layer(lib.zeros(2, 2), mask).tolist() == [[11, 0], [11, 11]]


def test_an_encoder_passes_masks_to_its_layers_by_name(lib):
    class Layer(lib.nn.TransformerEncoderLayer):
        def forward(self, src, **masks):
            return sorted(masks)

    encoder = lib.nn.TransformerEncoder(Layer(2, 1, 2), 1, enable_nested_tensor=False)
    assert encoder(lib.ones(2, 2)) == ["is_causal", "src_key_padding_mask", "src_mask"]


def test_resetting_a_norm_leaves_a_subclasss_members_alone(lib):
    norm = lib.nn.BatchNorm1d(1)
    norm.gain = lib.nn.Parameter(lib.full((1,), 3.0))
    norm.register_buffer("shift", lib.full((1,), 4.0))
    norm.reset_parameters()
    assert (norm.gain.item(), norm.shift.item()) == (3, 4)


def test_call_impl_can_be_patched_on_a_module_or_on_the_class(lib):
    module = lib.nn.Identity()
    with mock.patch.object(lib.nn.Module, "_call_impl", lambda self, x: x + 1):
        assert module(1) == 2
    module._call_impl = lambda x: x + 2
    assert module(1) == 3


def test_a_slice_of_a_sequential_keeps_its_class(lib):
    class Residual(lib.nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    assert Residual(lib.nn.Identity(), lib.nn.ReLU())[:1](3) == 6


def test_call_super_init_reaches_the_next_base(lib):
    class Named:
        def __init__(self, name):
            self.name = name

    class Both(lib.nn.Module, Named):
        call_super_init = True

    assert Both("a").name == "a"


def test_members_are_found_and_replaced_by_dotted_name(lib):
    model, new = lib.nn.Sequential(lib.nn.Sequential(lib.nn.ReLU())), lib.nn.BatchNorm1d(1)
    model.set_submodule("0.0", new)
    model.register_module("again", new)
    assert model.get_parameter("0.0.bias") is new.bias
    assert model.get_buffer("again.running_var") is new.running_var
    assert len(list(model.named_parameters(remove_duplicate=False))) == 4
    for wrong in (model.get_parameter, model.get_buffer):
        with pytest.raises(AttributeError):
            wrong("again.eps")


def test_a_property_setter_gets_a_parameter_too():
    class Wrapper(nn.Sequential):
        weight = property(
            lambda self: self[0].weight, lambda self, new: setattr(self[0], "weight", new)
        )

    model = Wrapper(nn.Linear(1, 1, bias=False))
    model.weight = new = nn.Parameter(td.ones(1, 1))
    assert model[0].weight is new and list(model.state_dict()) == ["0.weight"]


@pytest.mark.parametrize(
    ("base", "method"),
    [
        (nn.ReLU, "_get_backward_hooks"),
        (nn.LSTM, "_update_flat_weights"),
        (nn.MultiheadAttention, "merge_masks"),
        (nn.parallel.DistributedDataParallel, "_pre_forward"),
        (td.optim.AdamW, "_init_group"),
        (td.optim.RMSprop, "_init_group"),
        (td.optim.LBFGS, "_gather_flat_grad"),
        (td.optim.lr_scheduler.ReduceLROnPlateau, "is_better"),
    ],
)
def test_an_override_that_nothing_calls_warns_at_its_definition(base, method):
    mixin = type("Mixin", (), {method: build})
    for bases, members in (((base,), {method: build}), ((mixin, base), {})):
        with pytest.warns(UserWarning, match=f"Own overrides {method}") as caught:
            type("Own", bases, members)
        assert [warning.filename for warning in caught] == [__file__]


def test_a_method_that_the_subclass_calls_itself_does_not_warn():
    class Own(td.optim.Adam):
        def _init_group(self):
            return 1

        @td.no_grad()
        def step(self):
            return self._init_group()

    assert Own([td.ones(1)]).step() == 1


@pytest.mark.parametrize("kind", ["Encoder", "Decoder"])
def test_a_block_is_told_that_the_mask_is_causal(lib, kind):
    hints = []

    class Layer(getattr(lib.nn, f"Transformer{kind}Layer")):
        def _sa_block(self, x, attn_mask, key_padding_mask, is_causal=False):
            hints.append(is_causal)
            return x

    model = getattr(lib.nn, f"Transformer{kind}")(Layer(4, 2, 4, batch_first=True), 1)
    inputs = [lib.ones(1, 3, 4)] * (1 + (kind == "Decoder"))
    causal = lib.nn.Transformer.generate_square_subsequent_mask(3)
    for mask in (causal, causal < 0, causal.T, lib.zeros(3, 3), None):
        model(*inputs, mask)
    assert hints == [True, True, False, False, False]


@pytest.mark.parametrize(
    "reads_the_hint", [False, pytest.param(True, marks=pytest.mark.filterwarnings("ignore"))]
)
def test_a_compiled_block_follows_a_mask_that_stops_being_causal(reads_the_hint):
    class Layer(nn.TransformerEncoderLayer):
        def _sa_block(self, x, attn_mask, key_padding_mask, is_causal=False):
            if reads_the_hint:
                return nn.functional.scaled_dot_product_attention(x, x, x, is_causal=is_causal)
            return super()._sa_block(x, attn_mask, key_padding_mask, is_causal)

    td.manual_seed(0)
    model = nn.TransformerEncoder(Layer(4, 2, 4, 0.0, batch_first=True), 1)
    compiled, x = td.compile(model), td.randn(1, 3, 4)
    causal = nn.Transformer.generate_square_subsequent_mask(3)
    for mask in [causal] * 4 + [td.zeros(3, 3)]:
        with td.no_grad():
            td.testing.assert_close(compiled(x, mask), model(x, mask))


def test_a_convolution_pads_by_the_sizes_that_it_was_assigned(lib):
    layer = lib.nn.Conv2d(1, 1, 3, padding=1, padding_mode="circular")
    layer._reversed_padding_repeated_twice = (1, 1, 0, 0)
    assert layer(lib.ones(1, 1, 4, 4)).shape == (1, 1, 2, 4)
    assert (layer.transposed, layer.output_padding) == (False, (0, 0))
    assert lib.nn.ConvTranspose2d(1, 1, 3).transposed
