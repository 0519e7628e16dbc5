"""A tensor of PyTorch's is converted where that is asked for, and named as PyTorch's elsewhere."""

import io

import pytest

import tinydnn as td
from tinydnn import nn


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("convert", [td.as_tensor, td.tensor])
@pytest.mark.parametrize("dtype", td.dtype)
def test_a_pytorch_tensor_of_any_dtype_and_layout_is_converted(dtype, convert, torch):
    base = torch.arange(12).view(3, 4).to(getattr(torch, dtype.name))
    weight = torch.nn.Parameter(base, dtype.is_floating_point)
    for theirs in (base.T[::2, 1:], base[1, 1], base[:0], base[0].expand(2, 4), weight, weight.T):
        ours = convert(theirs)
        assert (type(ours), ours.dtype, ours.shape) == (td.Tensor, dtype, tuple(theirs.shape))
        assert (ours.tolist(), ours.requires_grad) == (theirs.tolist(), False)
    assert convert([weight[0], weight[1]], dtype=td.float64).tolist() == base[:2].tolist()


def test_as_tensor_shares_a_pytorch_tensors_memory_and_tensor_does_not(torch):
    theirs = torch.zeros(1)
    shared, copied = td.as_tensor(theirs), td.tensor(theirs)
    theirs.add_(1)
    assert (shared.item(), copied.item(), td.tensor(theirs._neg_view()).item()) == (1, 0, -1)
    for lacking in (theirs.to(torch.complex64), theirs.to_sparse()):
        with pytest.raises(TypeError, match=r"lacks torch.complex64|to_dense"):
            td.as_tensor(lacking)


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_a_module_loads_pytorchs_state_dict(dtype, assign, torch):
    theirs, ours = (
        lib.nn.Sequential(lib.nn.Linear(2, 3), lib.nn.BatchNorm1d(3)) for lib in (torch, td)
    )
    theirs[0].weight.data = torch.rand(2, 3).T
    state = theirs.to(getattr(torch, dtype)).state_dict(keep_vars=True)
    ours.load_state_dict(state, assign=assign)
    assert ours[0].weight.dtype.name == (dtype if assign else "float32")
    assert {name: each.tolist() for name, each in ours.state_dict().items()} == {
        name: each.tolist() for name, each in state.items()
    }
    assert isinstance(state["0.weight"], torch.nn.Parameter)


def test_an_optimizer_loads_pytorchs_state_dict(torch):
    def step(weight, optimizer):
        optimizer.zero_grad()
        weight.sin().sum().backward()
        optimizer.step()
        return weight.tolist()

    weights = torch.ones(2, requires_grad=True), td.ones(2, requires_grad=True)
    theirs, ours = torch.optim.Adam(weights[:1], 0.5), td.optim.Adam(weights[1:])
    step(weights[0], theirs)
    weights[1].data.copy_(td.as_tensor(weights[0]))
    ours.load_state_dict(theirs.state_dict())
    assert step(weights[1], ours) == pytest.approx(step(weights[0], theirs))


@pytest.mark.parametrize(
    "use",
    [
        lambda x, theirs: x + theirs,
        lambda x, theirs: theirs @ x,
        lambda x, theirs: x == theirs,
        lambda x, theirs: x[theirs.long()],
        lambda x, theirs: x.copy_(theirs),
        lambda x, theirs: x.to(theirs),
        lambda x, theirs: x.requires_grad_().exp().backward(theirs),
        lambda x, theirs: setattr(x, "grad", theirs),
        lambda x, theirs: td.cat([x, theirs]),
        lambda x, theirs: td.from_numpy(theirs),
        lambda x, theirs: td.save({"a": theirs}, io.BytesIO()),
        lambda x, theirs: nn.Linear(2, 2)(theirs),
        lambda x, theirs: nn.Parameter(theirs),
        lambda x, theirs: nn.Module().register_buffer("a", theirs),
        lambda x, theirs: td.optim.SGD([theirs]),
        lambda x, theirs: td.utils.data.TensorDataset(theirs),
        lambda x, theirs: td.utils.data.default_collate([theirs]),
    ],
)
def test_elsewhere_the_error_says_that_it_is_pytorchs(use, torch):
    with pytest.raises(TypeError, match="from PyTorch"):
        use(td.ones(2, 2), torch.ones(2, 2))


def test_a_module_of_pytorchs_is_named_as_such(torch):
    with pytest.raises(TypeError, match="ReLU from PyTorch"):
        nn.Sequential(torch.nn.ReLU())
