"""How much arithmetic a case has, and how fast this CPU can do it."""

from __future__ import annotations

import timeit
from importlib import import_module

from cases import Case
from contenders import whole_step
from turns import WITH_PYTORCH, Step

# Which size is fastest depends on the caches.
_PEAK_SIZES = (256, 384, 768, 1152)


def flops(case: Case) -> int:
    """Those of a step's products and convolutions, with causal attention counted in full."""
    with WITH_PYTORCH.Pool(1) as pool:
        return pool.apply(_count, (case,))


def _count(case: Case) -> int:
    torch, attention = import_module("torch"), import_module("torch.nn.attention")
    work = case.workload(torch)
    counter = import_module("torch.utils.flop_counter").FlopCounterMode(display=False)
    # The counter does not know the CPU's fused attention, but sees the products of the plain one.
    with attention.sdpa_kernel(attention.SDPBackend.MATH), counter:
        whole_step(torch, work)(*work.inputs)
    return int(counter.get_total_flops())


def matmul_peak(case: Case, threads: int) -> Step:
    """A float32 product of the size at which it does the most a second."""
    lib = import_module("tinydnn")
    lib.set_num_threads(threads)

    def speed(step: Step) -> float:
        return step.flops / min(timeit.repeat(lambda: step.run(*step.inputs), number=1, repeat=8))

    squares = {size: (lib.randn(size, size), lib.randn(size, size)) for size in _PEAK_SIZES}
    return max((Step(lib.mm, pair, flops=2 * n**3) for n, pair in squares.items()), key=speed)
