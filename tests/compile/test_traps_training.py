"""The ways in which people write a training step."""

import copy

import pytest
from twins import (
    REPLAYED,
    batch,
    mlp,
    points,
    settle,
    sgd,
    switched,
    training,
    triplet,
    twin,
    weights,
)

import tinydnn
from tinydnn import _core, nn, optim
from tinydnn.nn import functional as F


@pytest.mark.parametrize("to_none", [True, False])
@pytest.mark.parametrize("where", ["first", "middle", "last", "outside", "nowhere"])
@triplet
def test_gradients_are_eagers_wherever_they_are_zeroed(compile, where, to_none):
    optimizer = sgd(model := mlp())

    def zero(here):
        if here == where:
            optimizer.zero_grad(to_none)

    @compile
    def step(x, y):
        zero("first")
        loss = F.cross_entropy(model(x), y)
        zero("middle")
        loss.backward()
        optimizer.step()
        zero("last")
        return loss

    for call in range(20):
        zero("outside")
        if call == 10:
            model.zero_grad()
        if call == 11:
            model(*points()).sum().backward()
        yield step(*batch()), weights(model)
        yield from [REPLAYED] * (call in (9, 19))


@pytest.mark.parametrize("inside", [True, False])
@triplet
def test_gradients_accumulate_over_calls(compile, inside):
    optimizer = optim.Adam((model := mlp()).parameters(), lr=0.05)

    def update():
        optimizer.step()
        optimizer.zero_grad()

    @compile
    def step(x, y, last):
        F.cross_entropy(model(x), y).backward()
        if last:
            update()

    for call in range(24):
        step(*batch(), inside and call % 3 == 2)
        if not inside and call % 3 == 2:
            update()
        yield weights(model)
        yield from [REPLAYED] * (call > 20)


@twin
def test_a_branch_on_whether_there_is_a_gradient_is_followed(compile):
    train = training(model := mlp(), sgd(model))
    step = compile(lambda x, y: train(x * (2 if model[0].bias.grad is None else 1), y))
    for _ in range(2):
        yield from settle(step)
        model.zero_grad()


@triplet
def test_only_the_optimizer_may_be_compiled(compile):
    optimizer = optim.Adam((model := mlp()).parameters(), lr=0.05)
    optimizer.step = compile(optimizer.step)
    yield from settle(training(model, optimizer), calls=8)


@pytest.mark.parametrize("clip", [nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_])
@triplet
def test_clipping(compile, clip):
    optimizer = sgd(model := mlp())

    @compile
    def step(x, y):
        model.zero_grad()
        F.cross_entropy(model(x), y).backward()
        return clip(model.parameters(), 0.3), optimizer.step()

    yield from settle(step)
    yield weights(model)


UPDATES = [
    lambda p: p.sub_(0.1 * p.grad),
    lambda p: p.data.add_(p.grad, alpha=-0.1),
    lambda p: setattr(p, "data", p.data - 0.1 * p.grad),
]


@pytest.mark.parametrize("update", UPDATES)
@twin
def test_manual_descent_with_a_moving_average(compile, update):
    average = copy.deepcopy(model := mlp())
    shadow = {name: p.detach().clone() for name, p in model.named_parameters()}

    @compile
    def step(x, y):
        F.cross_entropy(model(x), y).backward()
        with tinydnn.no_grad():
            for (name, p), mean in zip(model.named_parameters(), average.parameters(), strict=True):
                update(p)
                p.grad.zero_()
                mean.mul_(0.9).add_(p, alpha=0.1)
                shadow[name] = 0.5 * shadow[name] + 0.5 * p

    yield from settle(lambda x, y: (step(x, y), weights(model), weights(average), shadow), calls=10)


@twin
def test_parameters_that_are_made_anew_by_each_step(compile):
    @compile
    def step(w, x):
        (grad,) = tinydnn.autograd.grad((x @ w).square().mean(), w)
        return (w - 0.1 * grad).detach().requires_grad_()

    w = tinydnn.randn(4, requires_grad=True)
    for _ in range(6):
        yield (w := step(w, *points()))
    yield REPLAYED


@pytest.mark.parametrize("kept", [True, False], ids=["attribute", "argument"])
@twin
def test_recurrent_state_is_carried_and_reset(compile, kept):
    optimizer = sgd(model := nn.LSTM(4, 3))

    @compile
    def step(x, state):
        state = model.state if kept else state
        out, state = model(x, state and tuple(part.detach() for part in state))
        optimizer.zero_grad()
        out.square().mean().backward()
        optimizer.step()
        if kept:
            model.state = state
        return state

    for _ in range(2):
        state = model.state = None
        for _ in range(8):
            yield (state := step(tinydnn.randn(3, 2, 4), None if kept else state))
        yield REPLAYED


@triplet
def test_a_gan_with_two_optimizers(compile):
    maker, critic = nn.Linear(2, 4), mlp()
    for_maker, for_critic = optim.Adam(maker.parameters(), 0.01), sgd(critic, momentum=0.5)

    @compile
    def step(real):
        fake = maker(tinydnn.randn(8, 2))
        critic.requires_grad_(True)
        for_critic.zero_grad()
        F.softplus(-critic(real)).mean().backward()
        F.softplus(critic(fake.detach())).mean().backward()
        for_critic.step()
        critic.requires_grad_(False)
        for_maker.zero_grad()
        (loss := F.softplus(-critic(fake)).mean()).backward()
        for_maker.step()
        return loss, fake

    yield from settle(step, points)
    yield weights(maker), weights(critic), [p.requires_grad for p in critic.parameters()]


@pytest.mark.parametrize("fresh", [True, False])
@twin
def test_a_loss_of_second_derivatives(compile, fresh):
    optimizer, (fixed,) = sgd(model := mlp()), points()

    @compile
    def step(x):
        optimizer.zero_grad()
        (slope,) = tinydnn.autograd.grad(model(x.requires_grad_()).sum(), x, create_graph=True)
        (bend,) = tinydnn.autograd.grad(slope.sum(), x, create_graph=True)
        (loss := (bend + slope).square().mean()).backward()
        optimizer.step()
        return loss

    for _ in range(7):
        yield step(x := points()[0] if fresh else fixed), x, x.grad
    yield REPLAYED


@twin
def test_gradients_may_flow_into_the_history_of_an_argument(compile):
    w = tinydnn.randn(4, requires_grad=True)
    step = compile(lambda h: tinydnn.autograd.grad(h.sum(), w))
    for _ in range(7):
        yield step(points()[0] * w)


@twin
def test_the_hook_of_an_argument_is_called(compile):
    step = compile(lambda x: x.sum().backward())
    for scale in (1, 1, 1, 1, 1, 2):
        x = tinydnn.ones(2, requires_grad=True)
        x.register_hook(lambda grad, scale=scale: grad * scale)
        yield step(x), x.grad


@twin
def test_a_custom_function(compile):
    class Reverse(tinydnn.autograd.Function):
        strength = 1

        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return -Reverse.strength * grad * ctx.saved_tensors[0]

    model = mlp()
    step = compile(training(lambda x: Reverse.apply(model(x)), sgd(model)))
    for Reverse.strength in (1, 0.5):
        yield from settle(step)


@triplet
def test_random_numbers_come_from_eagers_stream(compile):
    own = tinydnn.Generator()
    step = compile(lambda x: (tinydnn.rand(2), F.dropout(x), tinydnn.randn(2, generator=own))[1:])
    for seed in (1, 2, 1):
        yield from settle(step, points)
        tinydnn.manual_seed(seed)
        own.manual_seed(seed)
    yield tinydnn.rand(3)


@triplet
def test_a_seed_set_inside_is_set_each_time(compile):
    step = compile(lambda: (tinydnn.manual_seed(3), tinydnn.rand(2))[1])
    yield from settle(lambda: (step(), tinydnn.rand(2)), tuple)


@pytest.mark.parametrize("sparse", [True, False])
@pytest.mark.parametrize("bad", [0, 1], ids=["index", "label"])
@triplet
def test_a_bad_index_raises_and_leaves_the_weights_alone(compile, sparse, bad):
    model = nn.Sequential(nn.Embedding(5, 4, sparse=sparse), nn.BatchNorm1d(4), nn.Linear(4, 3))
    step = compile(training(model, sgd(model)))
    yield from settle(step, lambda: (batch()[1], batch()[1]))
    arguments = [batch()[1], batch()[1]]
    arguments[bad][5] = 7
    with pytest.raises(IndexError):
        step(*arguments)
    yield weights(model)
    yield from settle(step, lambda: (batch()[1], batch()[1]), 3)
    yield model.state_dict()


@twin
def test_an_exception_while_recording_leaves_it_usable(compile):
    @compile
    def step(x):
        doubled = x * 2
        if failing:
            raise KeyError
        return doubled

    for failing in (True, False, True, False):
        if failing:
            with pytest.raises(KeyError):
                step(*points())
        else:
            yield from settle(step, points)


@pytest.mark.parametrize("momentum", [0, 0.5])
@twin
def test_sparse_gradients(compile, momentum):
    optimizer = sgd(model := nn.Embedding(5, 3, sparse=True), momentum=momentum)
    step = compile(training(model, optimizer))
    for optimizer.param_groups[0]["lr"] in (0.1, 0.5):
        yield from settle(step, lambda: (batch()[1], batch()[1]))
    yield model.weight, momentum and model.weight.grad


@triplet
def test_a_sparse_gradient_reaches_an_optimizer_outside(compile):
    optimizer = optim.SparseAdam((model := nn.Embedding(5, 3, sparse=True)).parameters())
    step = compile(lambda i: model(i).square().sum().backward())
    for _ in range(6):
        optimizer.zero_grad()
        yield step(batch()[1]), weights(model)
        optimizer.step()
    yield REPLAYED


@triplet
def test_small_updates_to_bfloat16_parameters_add_up(compile):
    w = nn.Parameter(tinydnn.ones(3, dtype=tinydnn.bfloat16))
    optimizer = optim.SGD([w], lr=1e-3)
    step = compile(lambda: (optimizer.zero_grad(), w.sum().backward(), optimizer.step(), w))
    yield from settle(step, tuple, 20)
    w.data.fill_(0.5)
    yield from settle(step, tuple, 5)


@triplet
def test_a_model_converted_to_another_dtype(compile):
    train = training(model := mlp(), sgd(model))
    step = compile(lambda x, y: train(x.to(model[0].weight.dtype), y))
    for convert in (model.float, model.double, model.float):
        convert()
        yield from settle(step)


@pytest.mark.parametrize("wrap", [tinydnn.compile, tinydnn.capture])
def test_autograd_notices_a_replays_write_to_a_saved_weight(wrap):
    step = wrap(training(model := mlp(), sgd(model)))
    for _ in range(5):
        pending = model(*points()).sum()
        loss = step(*batch())
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        pending.backward()
    with pytest.raises(RuntimeError, match=r"no graph|a second time"):
        loss.backward()


@pytest.mark.parametrize("kind", [optim.RMSprop, optim.Adagrad, optim.Adadelta])
@triplet
def test_adaptive_optimizers_follow_a_schedule(compile, kind):
    optimizer = kind((model := mlp()).parameters(), lr=0.01)
    schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    step = compile(training(model, optimizer))
    for _ in range(8):
        yield step(*batch())
        schedule.step()
    yield REPLAYED
    yield weights(model)


@triplet
def test_batch_norm_may_average_all_batches(compile):
    norm = nn.BatchNorm1d(4, momentum=None, affine=False)
    yield from settle(compile(norm), points)
    yield norm.state_dict()


@pytest.mark.parametrize(
    ("op", "bad", "message"),
    [
        (lambda p: F.binary_cross_entropy(p, p), 1.5, "between 0 and 1, got 1.5"),
        (lambda p: tinydnn.bernoulli(p), -1, "between 0 and 1, got -1"),
        (lambda p: tinydnn.normal(0, p), -1, "not be negative, got -1"),
        (lambda p: tinydnn.multinomial(p, 1), 0, "not all zero"),
        (lambda p: tinydnn.distributions.Normal(p, p).sample(), 0, "positive, got 0"),
        (lambda p: tinydnn.distributions.Categorical(p).sample(), 0, "probability of nan"),
        (lambda p: p.gather(0, p.long()), 7, "index 7 is out of range"),
        (lambda p: p.index_select(0, p.long()), -1, "index -1 is out of range"),
        (lambda p: F.one_hot(p.long(), 3), 3, "index 3 is out of range"),
        (lambda p: F.embedding_bag(p.long(), p.view(3, 1), p.long()), 1, "offsets must rise"),
    ],
)
@pytest.mark.parametrize("wrap", [tinydnn.compile, tinydnn.capture, lambda step: step])
def test_a_replay_checks_values_as_eager_does(op, bad, message, wrap):
    step = wrap(lambda p: op(p * 1))
    for _ in range(5):
        step(tinydnn.full((3,), 0.5))
    with pytest.raises((RuntimeError, IndexError, ValueError), match=message) as caught:
        step(tinydnn.full((3,), float(bad)))
    with switched(_core.set_deferring, False), pytest.raises(caught.type):
        op(tinydnn.full((3,), float(bad)))
