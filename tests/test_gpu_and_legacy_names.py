"""What CPU runs of portable or older programs touch on their way."""

import pytest

import tinydnn as td
from tinydnn.autograd.functional import vjp
from tinydnn.autograd.variable import Variable


def test_gpu_types_can_be_named_but_not_used():
    x = td.ones(1)
    assert not isinstance(x, td.cuda.FloatTensor)
    for use in (
        lambda: td.cuda.LongTensor([1]),
        lambda: x.type(td.cuda.FloatTensor),
        lambda: x.type("torch.cuda.FloatTensor"),
        lambda: td.set_default_tensor_type(td.cuda.FloatTensor),
        lambda: td.cuda.set_device(0),
        td.cuda.current_device,
    ):
        with pytest.raises(RuntimeError, match="CPU only"):
            use()


def test_gpu_devices_can_be_compared_but_not_used():
    gpu = td.device("cuda:1")
    assert (gpu.type, gpu.index, str(gpu)) == ("cuda", 1, "cuda:1")
    assert repr(gpu) == "device(type='cuda', index=1)"
    assert len({gpu, td.device("cuda", 1), td.device(gpu)}) == 1
    assert td.ones(1).device != td.device("cuda") != gpu
    for use in (
        lambda: td.ones(1).to(gpu),
        lambda: td.ones(1, device=gpu),
        lambda: td.tensor([1], device=gpu),
        lambda: td.nn.Linear(1, 1, device=gpu),
        lambda: td.nn.Linear(1, 1).to(gpu),
        lambda: td.Generator(gpu),
        lambda: td.device("gpu"),
        lambda: td.device(0),
        gpu.__enter__,
    ):
        with pytest.raises(RuntimeError, match="CPU only"):
            use()
    for arguments in (["cuda:first"], ["cuda:0", 1]):
        with pytest.raises(RuntimeError, match="one index"):
            td.device(*arguments)
    with td.device("cpu") as cpu:
        assert td.ones(1).device == cpu


def test_a_checkpoint_can_hold_the_states_of_all_gpus():
    assert td.cuda.get_rng_state_all() == [] and not td.xpu.is_available()
    state = td.get_rng_state()
    td.cuda.set_rng_state_all([td.zeros(16, dtype=td.uint8)])
    assert td.equal(td.get_rng_state(), state)


def test_typed_constructors_take_a_size_and_a_device():
    assert td.LongTensor([3], device="cpu").tolist() == [3]
    assert [td.FloatTensor(size=size).shape for size in ([2, 3], ())] == [(2, 3), ()]
    assert Variable().shape == Variable(None).shape == (0,)
    with pytest.raises(RuntimeError, match="CPU only"):
        td.FloatTensor(1, device="cuda")
    with pytest.raises(TypeError, match="either data or size"):
        td.FloatTensor([1], size=[1])


def test_a_step_written_for_gpu_mixed_precision_runs_in_float32():
    weight = td.ones(2, 2, requires_grad=True)
    optimizer, scaler = td.optim.SGD([weight], lr=1), td.cuda.amp.GradScaler(enabled=True)
    with pytest.warns(UserWarning, match="no GPU"):
        autocast = td.cuda.amp.autocast()
    with autocast, td.backends.cuda.sdp_kernel(enable_flash=False), td.backends.cudnn.flags():
        product = td.ones(1, 2) @ weight
    scaler.scale(product.sum()).backward()
    scaler.step(optimizer)
    td.cuda.synchronize()
    assert (product.dtype, weight.tolist()) == (td.float32, [[0, 0], [0, 0]])


@pytest.mark.parametrize("kind", [td.DoubleTensor, "torch.DoubleTensor"])
def test_the_default_dtype_is_set_by_a_type(kind):
    try:
        td.set_default_tensor_type(kind)
        assert td.ones(1).dtype is td.float64
    finally:
        td.set_default_dtype(td.float32)


def test_volatile_only_warns():
    with pytest.warns(UserWarning, match="volatile has no effect"):
        assert Variable(td.ones(1), volatile=True).tolist() == [1]


def test_vjp_gives_the_result_and_the_product():
    result, (by_x, unused) = vjp(lambda x, _: x**2, (td.tensor([1.0, 2]), td.ones(1)), td.ones(2))
    assert (result.tolist(), by_x.tolist(), unused.tolist()) == ([1, 4], [2, 4], [0])
    assert not result.requires_grad
