"""Checks that every rank runs under mpiexec. test_distributed.py starts them."""

import copy
import sys
import warnings

import tinydnn as td
from tinydnn import distributed as dist
from tinydnn import nn
from tinydnn.nn import functional as F
from tinydnn.nn.parallel import DistributedDataParallel
from tinydnn.testing import assert_close

warnings.simplefilter("error")
dist.init_process_group()
RANK, SIZE = dist.get_rank(), dist.get_world_size()


def mine(*tensors):
    return [each.chunk(SIZE)[RANK] for each in tensors]


def gradients(model):
    return [p.grad if p.grad is None else p.grad.to_dense() for p in model.parameters()]


def pair(make, **options):
    """A model that differs on each rank until it is wrapped, and a copy for the whole batch."""
    td.manual_seed(RANK)
    parallel = DistributedDataParallel(make(), **options)
    td.manual_seed(0)
    assert_close(parallel.module.state_dict(), (whole := make()).state_dict())
    return parallel, whole


def replays(profile):
    return sum(row.count for row in profile.key_averages() if row.key == "replay")


def collectives():
    ranks = td.arange(1, SIZE + 1)
    expected = {"SUM": ranks.sum(), "PRODUCT": ranks.prod(), "MIN": 1, "MAX": SIZE}
    for dtype in (td.float32, td.bfloat16, td.float64, td.int64, td.int32, td.uint8):
        for name, value in expected.items():
            x = td.full((3, 4), RANK + 1, dtype=dtype)
            dist.all_reduce(x[:, ::2], dist.ReduceOp[name])
            assert x.tolist() == [[int(value), RANK + 1] * 2] * 3, (dtype, name)
        dist.broadcast(x.T, SIZE - 1)
        assert x[0, 1] == SIZE
    flag, mean, nan = td.tensor(RANK == 0), td.tensor(float(RANK)), td.tensor(RANK / 1.0).log() * 0
    dist.all_reduce(flag), dist.all_reduce(nan, dist.ReduceOp.MAX), dist.all_reduce(td.ones(0))
    assert dist.all_reduce(mean, dist.ReduceOp.AVG, async_op=True).wait()
    assert flag and nan.isnan() and mean == (SIZE - 1) / 2
    dist.all_gather(every := [td.tensor(-1) for _ in range(SIZE)], td.tensor(RANK))
    dist.barrier()
    assert every == list(range(SIZE))


def compiled_collectives():
    @td.compile(fullgraph=True)
    def step(x):
        total, unread, every = x * 2, x + 1, [td.empty(2) for _ in range(SIZE)]
        dist.all_reduce(total), dist.all_reduce(unread), dist.barrier()
        dist.all_gather(every, total + RANK), dist.broadcast(x, 0)
        return td.cat(every)

    for n in range(6):
        x = td.full((2,), float(n + RANK))
        total = 2 * sum(range(n, n + SIZE))
        found = (step if RANK else step.__wrapped__)(x)  # a replay meets an eager call
        assert found[::2].tolist() == list(range(total, total + SIZE)) and x[0] == n


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.conv = nn.Embedding(50, 16, sparse=True), nn.Conv1d(16, 16, 3)
        self.frozen, self.head = nn.LayerNorm(16).requires_grad_(False), nn.Linear(16, 3)

    def forward(self, words):
        hidden = self.conv(self.table(words).mT).mean(2)
        return {"logits": self.head(self.frozen(hidden)), "more": [hidden]}


def batch(size=6):
    return td.randint(50, (size * SIZE, 5)), td.randint(3, (size * SIZE,))


def training():
    for wrap, bucket in ((None, None), (td.compile, None), (td.capture, None), (td.capture, 1e-4)):
        parallel, whole = pair(Net, bucket_cap_mb=bucket)

        def stepper(model):
            optimizer = td.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=0.1)

            def step(x, y):
                optimizer.zero_grad()
                F.cross_entropy(model(x)["logits"], y).backward()
                optimizer.step()

            return step

        ours = wrap(stepper(parallel)) if wrap else stepper(parallel)
        skipped = wrap is td.capture  # it leaves no sparse gradient behind
        alone = stepper(whole)
        with td.profiler.profile() as profile:
            for _ in range(8):
                data = batch()
                ours(*mine(*data)), alone(*data)
                assert_close(gradients(parallel)[skipped:], gradients(whole)[skipped:])
        assert skipped or parallel.module.table.weight.grad.is_sparse
        assert replays(profile) >= 5 if wrap else not replays(profile)
        assert_close(parallel.module.state_dict(), whole.state_dict())
        reduced = sum(row.count for row in profile.key_averages() if row.key == "all_reduce")
        assert reduced == 8 * (4 if bucket else 1)


def uneven_rows():
    """The last rank's batch is short once, after the others have compiled theirs."""
    parallel, whole = pair(lambda: nn.Embedding(9, 4, sparse=True))
    optimizers = [td.optim.SGD(model.parameters(), lr=0.1) for model in (parallel, whole)]

    def step(model, optimizer, words, scale):
        optimizer.zero_grad()
        (model(words).sin().sum() * scale).backward()
        optimizer.step()

    compiled = td.compile(step)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*different numbers of rows")
        for short in [0] * 5 + [3] + [0] * 5:
            words = td.randint(9, (4 * SIZE - short,))
            compiled(parallel, optimizers[0], words.split(4)[RANK], 1)
            step(whole, optimizers[1], words, 1 / SIZE)
            assert_close(parallel.module.weight, whole.weight)


def accumulation():
    parallel, whole = pair(Net)
    first, second = batch(), batch()
    with parallel.no_sync(), td.profiler.profile() as profile:
        F.cross_entropy(parallel(mine(*first)[0])["logits"], mine(*first)[1]).backward()
    assert "all_reduce" not in [row.key for row in profile.key_averages()]
    losses = [F.cross_entropy(parallel(x)["logits"], y) for x, y in [mine(*second)] * 2]
    td.autograd.grad(losses[0], parallel.module.head.bias, retain_graph=True)
    for loss in losses:
        loss.backward()
    for x, y in (first, second, second):
        F.cross_entropy(whole(x)["logits"], y).backward()
    assert_close(gradients(parallel), gradients(whole))


def penalties_and_two_models():
    """The loss has only input gradients, and each rank takes the models in its own order."""
    (a, whole_a), (b, whole_b) = (pair(lambda: nn.Linear(2, 1, bias=False)) for _ in range(2))

    def penalty(x, *weighted):
        x = x.detach().requires_grad_()
        total = sum(weight * model(x).tanh().sum() for weight, model in weighted)
        return td.autograd.grad(total, x, create_graph=True)[0].square().mean()

    x = td.randn(3 * SIZE, 2)
    a(x.requires_grad_()).sum().backward(inputs=[x])
    penalty(*mine(x), *[(1, a), (3, b)][:: -1 if RANK else 1]).backward()
    penalty(x, (1, whole_a), (3, whole_b)).backward()
    assert_close(gradients(a) + gradients(b), gradients(whole_a) + gradients(whole_b))


def compiled_accumulation():
    parallel, whole = pair(lambda: nn.Linear(2, 2))

    td._core.set_impatient(True)

    @td.compile(fullgraph=True)
    def step(x):
        parallel(x).square().mean().backward()

    with td.profiler.profile() as profile:
        for _ in range(8):
            parallel.zero_grad(), whole.zero_grad()
            first, second = td.randn(2, 2 * SIZE, 2)
            with parallel.no_sync():
                step(*mine(first))
            step(*mine(second))
            sum(whole(x).square().mean() for x in (first, second)).backward()
            assert_close(gradients(parallel), gradients(whole))
    assert replays(profile) >= 6


def unused_parameters():
    class Branches(nn.Module):
        def __init__(self):
            super().__init__()
            self.always, self.never, self.first = (nn.Linear(2, 2) for _ in range(3))
            self.table = nn.Embedding(3, 2, sparse=True)

        def forward(self, x, rank):
            return self.always(self.first(x) + self.table(td.tensor(1)) if rank == 0 else x).sum()

    parallel, whole = pair(Branches, find_unused_parameters=True)
    parallel(td.ones(2), RANK).backward()
    (sum(whole(td.ones(2), rank) for rank in range(SIZE)) / SIZE).backward()
    assert_close(gradients(parallel), gradients(whole))
    assert parallel.module.never.bias.grad is None


def buffers_and_bfloat16():
    parallel, whole = pair(lambda: nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 1)).bfloat16())
    x = td.randn(4 * SIZE, 2).bfloat16()
    (parallel(*mine(x)).mean() * (RANK + 1)).backward()
    whole(x[:4])
    assert_close(list(parallel.buffers()), list(whole.buffers()))
    assert parallel.module[1].bias.grad.item() == (SIZE + 1) / 2
    if RANK == 0:  # one rank may evaluate and copy the model alone
        with td.no_grad():
            assert_close(copy.deepcopy(parallel).eval()(x), whole.eval()(x))


for name in sys.argv[1:]:
    globals()[name]()
    sys.stdout.write(f"{name} passed\n")
