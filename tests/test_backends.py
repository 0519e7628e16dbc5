"""What runs on oneDNN, and on which CPUs."""

import platform
import re
from pathlib import Path

import numpy as np
import pytest

import tinydnn as td
from tinydnn import _core
from tinydnn.backends import onednn

needs_x86 = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="it limits the instruction set of x86-64"
)

PROGRAM = """
import tinydnn as td, tinydnn.nn.functional as F
td.manual_seed(0)
x = td.randn(1000, 1000).to(td.{dtype}).requires_grad_()
def step(name, run):
    print("step", name, flush=True)
    return run()
step("hardswish", lambda: F.hardswish(x))
step("softplus", lambda: F.softplus(x))
y = step("silu", lambda: F.silu(x))
step("silu backward", lambda: y.backward(y))
step("mul", lambda: x * x)
y = x.split([300, 700], 1)[1]
step("split backward", lambda: td.autograd.grad(y, x, y.contiguous()))
y = step("matmul", lambda: x @ x)
print("result", y.float().abs().mean().item(), x.grad.float().abs().mean().item())
"""
PRIMITIVES = {
    "hardswish": "eltwise forward",
    "softplus": "eltwise forward",
    "silu": "eltwise forward",
    "mul": "binary",
    "split backward": "concat",
    "matmul": "matmul",
}


def primitives_by_step(log):
    found = {}
    for section in log.split("step ")[1:]:
        runs = re.findall(r"exec,cpu,(\w+),([^,]+),(forward|backward)?", section)
        found[section.splitlines()[0]] = [(f"{kind} {way}".strip(), how) for kind, how, way in runs]
    return found


def result(log):
    return [float(word) for word in log.splitlines()[-1].split()[1:]]


@pytest.mark.onednn_avx2
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("isa", ["ALL", "AVX2"])
def test_large_tensors_run_on_fast_primitives_and_agree_with_the_loops(python, dtype, isa):
    def run(switch):
        code = PROGRAM.format(dtype=dtype)
        return python(code, ONEDNN_VERBOSE="1", ONEDNN_MAX_CPU_ISA=isa, TINYDNN_ONEDNN=switch)

    on, off = run("1"), run("0")
    ran = primitives_by_step(on)
    for step, primitive in PRIMITIVES.items():
        # Without bf16 primitives, moving bf16 data is a loop's job.
        if dtype == "float32" or primitive != "concat":
            assert primitive in dict(ran[step]), step
    if isa == "AVX2":  # on AVX-512 the loop is faster
        assert "eltwise backward" in dict(ran["silu backward"])
    assert not [how for runs in ran.values() for _, how in runs if "ref" in how]
    assert "exec" not in off
    assert result(on) == pytest.approx(result(off), rel=1e-3)


LAYERS = """
import tinydnn as td
from tinydnn import nn
def step(name, model, *shape):
    print("step", name, flush=True)
    x = td.randn(shape).to(td.{dtype})
    x = (x.permute(0, 3, 1, 2) if len(shape) == 4 else x).requires_grad_()
    y = model.to(td.{dtype})(x)
    y = y[0] if isinstance(y, tuple) else y
    y.backward(y.detach())
step("convolution", nn.Conv1d(16, 16, 3), 4, 16, 100)
step("pooling", nn.AvgPool2d(2), 4, 32, 32, 16)
step("resampling", nn.Upsample(scale_factor=2, mode="bilinear"), 4, 32, 32, 16)
step("layer_normalization", nn.LayerNorm(64), 100, 64)
for cell in (nn.RNN, nn.GRU, nn.LSTM):
    step("rnn " + cell.__name__, cell(16, 32), 10, 4, 16)
step("chain", nn.Sequential(
    nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.Hardswish(), nn.MaxPool2d(2),
    nn.Conv2d(32, 32, 3, groups=32), nn.Upsample(scale_factor=2), nn.ConvTranspose2d(32, 16, 2, 2),
), 5, 32, 32, 16)
"""


@pytest.mark.onednn_avx2
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("isa", ["ALL", "AVX2"])
def test_layers_run_on_primitives_and_a_chain_reorders_only_weights(python, dtype, isa):
    code = LAYERS.format(dtype=dtype)
    log = python(code, ONEDNN_VERBOSE="1", ONEDNN_MAX_CPU_ISA=isa, TINYDNN_ONEDNN="1")
    ran = primitives_by_step(log)
    chain = ("convolution", "batch_normalization", "pooling", "resampling")
    native = dtype == "bfloat16" and "src_bf16" in log.split("step pooling")[1]
    for step, runs in ran.items():
        if step.startswith("rnn") and not native:  # in float32 they are loops
            continue
        for kind in chain if step == "chain" else step.split()[:1]:
            forward_only = kind in ("batch_normalization", "resampling")  # see onednn.md
            ways = ["forward", "backward"][: 2 - forward_only]
            assert {f"{kind} {way}" for way in ways} <= set(dict(runs)), step
        assert step.startswith("rnn") or not [how for _, how in runs if "ref" in how]
    reordered = re.findall(r"exec,cpu,reorder,.*,([\dx]+),", log.split("step chain")[1])
    assert max(np.prod([int(n) for n in dims.split("x")]) for dims in reordered) <= 32 * 16 * 9


@needs_x86
def test_a_cpu_without_avx2_uses_the_loops(python):
    code = PROGRAM.format(dtype="bfloat16")
    old = python(code, ONEDNN_VERBOSE="1", ONEDNN_MAX_CPU_ISA="SSE41")
    assert "exec" not in old
    assert result(old) == pytest.approx(result(python(code)), rel=1e-3)


@pytest.mark.onednn_avx2
def test_the_switch_changes_the_plan_and_is_restored():
    def backend():
        td.ones(300, 300) @ td.ones(300, 300)
        return _core.last_plan().split(":")[0]

    with onednn.flags(enabled=True):
        assert backend() == "onednn"
        with onednn.flags(enabled=False):
            assert (backend(), onednn.enabled) == ("loop", False)
        assert backend() == "onednn"
        onednn.enabled = False
        assert backend() == "loop"


@pytest.mark.skipif(_core.isa() != "NEON" or not onednn.enabled, reason="it needs oneDNN on Arm")
def test_on_arm_only_onednns_portable_code_runs():
    nn, x = td.nn, td.randn(2, 32, 32, 16).permute(0, 3, 1, 2).requires_grad_()
    model = nn.Sequential(
        *(nn.Conv2d(16, 16, 1), nn.BatchNorm2d(16), nn.SiLU(), nn.MaxPool2d(2), nn.LayerNorm(16))
    )
    with td.profiler.profile() as profile:
        y = model(x * x)
        (slope,) = td.autograd.grad(y, x, y.detach().cos())
    plans = " ".join(row.implementation for row in profile.key_averages())
    assert set(re.findall(r"onednn:([a-z]+)", plans)) == {"simple", "nspc"}
    exact = model.double()(x.double() ** 2)
    td.testing.assert_close(y, exact.float(), rtol=1e-4, atol=1e-4)
    (expected,) = td.autograd.grad(exact, x, exact.detach().cos())
    td.testing.assert_close(slope, expected, rtol=1e-3, atol=1e-3)


def test_where_onednn_is_not_available_layers_still_run_our_own_plans(python):
    code = """
import tinydnn as td
td.backends.onednn.enabled = True
assert td.backends.onednn.enabled == td.backends.onednn.is_available()
x = td.randn(2, 32, 16, 16)
with td.profiler.profile() as profile:
    td.nn.Conv2d(32, 32, 3)(x), td.nn.LSTM(16, 8)(x[0])
    td.nn.functional.scaled_dot_product_attention(x, x, x)
print(*(row.implementation for row in profile.key_averages()))
"""
    plans = python(code, ONEDNN_MAX_CPU_ISA="SSE41", TINYDNN_ONEDNN="1").split()
    assert {"loop:winograd", "loop:recurrent", "loop:attention"} <= set(plans)


@needs_x86
@pytest.mark.parametrize("limit", ["ALL", "AVX2", "SSE41"])
def test_the_loops_use_the_widest_vectors_that_are_allowed(python, limit):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    expected = "AVX2" if {"avx2", "fma"} <= flags and limit != "SSE41" else "x86-64"
    if limit == "ALL" and {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= flags:
        expected = "AVX-512"
    config = python("import tinydnn; tinydnn.show_config()", ONEDNN_MAX_CPU_ISA=limit)
    assert f"ISA: {expected}" in config


def test_show_config_names_the_libraries_that_are_loaded(python):
    code = """
import tinydnn
tinydnn.set_num_threads(3)
tinydnn.show_config()
print(open("/proc/self/maps").read())
"""
    output = python(code)
    runtimes = set(re.findall(r"/(lib[gi]?omp)", output))
    assert len(runtimes) <= 1  # oneDNN and our loops share their threads
    assert f"threads: {'3' if runtimes else '1 (built without OpenMP)'}\n" in output
    assert ("oneDNN: 3." if "/libdnnl" in output else "oneDNN: not in this build") in output


def test_a_strided_pointwise_convolution_of_three_channels_stays_in_its_memory(python):
    code = """
import tinydnn as td
for size in range(2, 40):
    weight = td.ones(48, 3, 1, 1, requires_grad=True)
    td.nn.functional.conv2d(td.ones(5, 3, 2 * size, 7), weight, stride=(2, 1)).sum().backward()
    assert weight.grad.unique().item() == 35 * size
"""
    log = python(code, ONEDNN_MAX_CPU_ISA="AVX2", ONEDNN_VERBOSE="1")
    assert "backward_weights" not in log
