"""The ways to run a case. Each function builds a step, in a process of its own."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

import transforms
from cases import LOOPS, OPS, Case
from turns import Step
from workloads import Workload


def _library(name: str, threads: int) -> Any:
    lib = import_module(name)
    lib.set_num_threads(threads)
    return lib


def whole_step(
    lib: Any, work: Workload, bf16: bool = False, compile: Any = None, **options: Any
) -> Callable[..., Any]:
    """A function of the inputs. `compile` wraps forward, and `options` go to the optimizer."""
    forward = lib.autocast("cpu", dtype=lib.bfloat16)(work.forward) if bf16 else work.forward
    forward = compile(forward) if compile else forward
    if work.optimizer is None:
        return lib.no_grad()(lambda *inputs: forward(*inputs))  # type: ignore[no-any-return]
    optimizer = work.optimizer(**options)

    def step(*inputs: Any) -> Any:
        optimizer.zero_grad()
        loss = forward(*inputs)
        loss.backward()
        optimizer.step()
        return loss

    return step


def eager(case: Case, threads: int, library: str, bf16: bool = False) -> Step:
    lib = _library(library, threads)
    if case.name in OPS:
        return Step(OPS[case.name](lib, **case.shape))
    if case.name in LOOPS:
        return Step(LOOPS[case.name](lib, **case.shape))
    work = case.workload(lib)
    return Step(whole_step(lib, work, bf16), work.inputs)


def at_once(case: Case, threads: int) -> Step:
    os.environ["TINYDNN_DEFER"] = "0"
    return eager(case, threads, "tinydnn")


def compiled_loop(case: Case, threads: int) -> Step:
    return Step(_library("tinydnn", threads).compile(eager(case, threads, "tinydnn").run))


def transformed(case: Case, threads: int, library: str, compile: bool = False) -> Step:
    lib = _library(library, threads)
    step = transforms.with_func(lib, case.name, **case.shape)
    return Step(lib.compile(step) if compile else step)


def transformed_in_jax(case: Case, threads: int) -> Step:
    return Step(transforms.with_jax(threads, case.name, **case.shape))


def without_onednn(case: Case, threads: int) -> Step:
    _library("tinydnn", threads).backends.onednn.enabled = False
    return eager(case, threads, "tinydnn")


def compiled(case: Case, threads: int, bf16: bool = False) -> Step:
    lib = _library("tinydnn", threads)
    work = case.workload(lib)
    return Step(lib.compile(whole_step(lib, work, bf16), fullgraph=True), work.inputs)


def captured(case: Case, threads: int) -> Step:
    lib = _library("tinydnn", threads)
    work = case.workload(lib)
    return Step(lib.capture(whole_step(lib, work)), work.inputs)


def torch_tuned(case: Case, threads: int, bf16: bool = False, compile: bool = False) -> Step:
    """Channels-last weights and inputs, a fused optimizer, and inference mode or freezing."""
    torch = _library("torch", threads)
    work = case.workload(torch)
    layout = {"memory_format": torch.channels_last}
    work.model.to(**layout)
    inputs = tuple(x.contiguous(**layout) if x.ndim == 4 else x for x in work.inputs)
    if compile:
        import_module("torch._inductor").config.freezing = work.optimizer is None
    step = whole_step(torch, work, bf16, torch.compile if compile else None, fused=True)
    if work.optimizer is None and not compile:
        step = torch.inference_mode()(step)
    return Step(step, inputs)
