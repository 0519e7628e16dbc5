"""Memory is bounded, grows in proportion to the work, and runs out with an error."""

import pytest

START = """
import re, tinydnn as td
from tinydnn import nn
F = nn.functional
def megabytes(kind="VmRSS"):
    return int(re.search(kind + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
def training(model, compile):
    optimizer = td.optim.Adam(model.parameters())
    def step(x):
        optimizer.zero_grad()
        loss = model(x).mean()
        loss.backward()
        optimizer.step()
        return loss
    return td.compile(step, disable=not compile)
"""
both = pytest.mark.parametrize("compile", [False, True], ids=["eager", "compiled"])


@both
def test_it_is_level_over_100_000_steps(python, compile):
    code = f"""{START}
step, x = training(nn.Linear(4, 4), {compile}), td.randn(2, 4)
for count in (2000, 100_000):
    for _ in range(count):
        step(x)
    print(megabytes())
"""
    early, late = map(float, python(code).split())
    assert late - early < 0.5  # 5 bytes a step


def test_it_levels_off_over_thousands_of_shapes(python):
    """The first half fills the caches, which hold 1,024 plans and as many primitives."""
    code = f"""{START}
import random
step = training(nn.Sequential(nn.Linear(64, 256), nn.Hardswish()), True)
sizes = random.Random(0).sample(range(1, 4201), 4200)
for part in (sizes[:2100], sizes[2100:]):
    for size in part:
        step(td.ones(size, 64))
    print(megabytes())
"""
    early, late = map(float, python(code).split())
    assert late < 1.1 * early


def test_scalars_make_no_new_plans_and_shapes_a_bounded_number(python):
    code = """
import tinydnn as td
from tinydnn._core import cached_plans
w = td.ones(5, requires_grad=True)
optimizer = td.optim.SGD([w])
for step in range(1, 50):
    (w * (step / 7)).mean().backward()
    optimizer.param_groups[0]["lr"] = 1 / step
    optimizer.step()
    if step in (2, 49):
        print(cached_plans())
for size in range(3000):
    td.ones(size)
print(cached_plans())
"""
    early, late, many = map(int, python(code).split())
    assert (early, many) == (late, 1024)


def test_the_pool_keeps_at_most_a_gibibyte(python):
    code = f"""{START}
before = megabytes()
tensors = [td.ones(2**25) for _ in range(12)]
del tensors
print(megabytes() - before)
"""
    assert float(python(code)) < 1024 + 30


@pytest.mark.parametrize(("length", "size"), [(5000, 1), (5, 500_000)], ids=["length", "size"])
def test_a_graph_ten_times_as_large_takes_ten_times_as_much(python, length, size):
    def needed(length, size):
        code = f"""{START}
def run(length, size):
    y = x = td.ones(size, requires_grad=True)
    for _ in range(length):
        y = (y * x).sin()
    y.sum().backward()
run(2, 70_000)
before = megabytes("VmHWM")
run({length}, {size})
print(megabytes("VmHWM") - before)
"""
        return float(python(code))

    larger = (10 * length, size) if size == 1 else (length, 10 * size)
    assert needed(*larger) < 14 * needed(length, size)


TOO_LARGE = """
td.zeros(n) | td.empty(n, n) | td.randn(n) | td.arange(n) | td.randperm(n) | td.eye(n)
td.linspace(0, 1, n) | td.full((n,), 1) | td.randint(2, (n,)) | td.arange(0, 1, 1 / n)
one.expand(n) + 1 | one.repeat(n) | one.repeat_interleave(n) | one.expand(n).sort()
one.repeat_interleave(td.tensor([n])) | one.expand(n, 1) @ one.expand(1, n) | one.expand(n).sum()
td.cat([one.expand(n)] * 4) | F.pad(one, (n, n)) | F.one_hot(one.long(), n) | one.diag(n)
td.bincount(td.tensor([n])) | one[one.long().sub(1).expand(n)] | one.expand(n).tolist()
F.interpolate(image, (n, n)) | F.conv2d(image, image, padding=n) | F.max_pool2d(image, n, 1, n // 2)
F.conv_transpose2d(image.expand(1, 1, 2, 2), image, stride=n) | F.avg_pool2d(image, n, 1, n // 2)
F.pad(image, (n, n, 0, 0), "replicate") | nn.Linear(n, n) | nn.Embedding(n, 8) | nn.LSTM(2, n)
F.adaptive_avg_pool2d(image, n) | F.adaptive_max_pool1d(image[0], n) | one.expand(n).split(1)
td.multinomial(one, n, True) | td.histogram(one, n) | one.expand(n).unbind()
"""


@pytest.mark.parametrize("n", [2**28, 2**33, 2**62, 2**63 - 1, 2**64])
def test_a_size_that_overflows_or_exceeds_a_cap_raises_before_memory_fills(python, n):
    calls = [call.strip() for line in TOO_LARGE.strip().splitlines() for call in line.split("|")]
    code = f"""{START}
import resource
n, one, image = {n}, td.ones(1), td.ones(1, 1, 1, 1)
td.ones(500, 500) @ td.ones(500, 500)
resource.setrlimit(resource.RLIMIT_AS, (int(megabytes("VmSize") + 500) << 20,) * 2)
before = megabytes("VmHWM")
for call in {calls}:
    try:
        eval(call)
        print(call, "gave a result")
    except (RuntimeError, MemoryError, OverflowError, TypeError, ValueError):
        if megabytes("VmHWM") > before + 50:
            before = megabytes("VmHWM")
            print(call, "filled memory first")
print((td.ones(500, 500) @ td.ones(500, 500)).mean().item())
"""
    assert python(code) == "500.0\n"


def test_training_goes_on_after_a_batch_that_does_not_fit(python):
    code = f"""{START}
import resource
step = training(nn.Sequential(nn.Linear(1, 4096), nn.Tanh(), nn.Linear(4096, 1)), True)
first = [step(td.ones(64, 1)).item() for _ in range(5)][-1]
resource.setrlimit(resource.RLIMIT_AS, (int(megabytes("VmSize") + 500) << 20,) * 2)
try:
    step(td.ones(20_000, 1))
except RuntimeError as error:
    print(error)
print(step(td.ones(64, 1)).item() < first)
"""
    assert python(code) == "allocate: not enough memory for 327680000 bytes\nTrue\n"
