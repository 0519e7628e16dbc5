"""The comparisons, each of which gives a Markdown table's row for a case."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import arithmetic
import contenders
import engines
import jax_mlp
import training_loops
import transforms
import unrepeated
import workloads
from cases import LOOPS, MODELS, OPS, Case
from turns import Builder, Race, Runner

Row = dict[str, str]  # cells by heading
Notes = list[str]  # printed under the table

_JAX = {"JAX": False, "JAX, asynchronous": True}
# One rounding to bfloat16 errs by up to 2^-8, and the libraries round in different places.
_BF16_TOLERANCE = 2**-7
_DROPOUT_TOLERANCE = 0.05  # each library draws its own masks


def _microseconds(runner: Runner) -> str:
    return f"{runner.seconds * 1e6:,.1f}"


def eager(race: Race, case: Case, notes: Notes) -> Row:
    builders = {name: partial(contenders.eager, library=name) for name in ("tinydnn", "torch")}
    tolerance = _DROPOUT_TOLERANCE if LOOPS.get(case.name) in training_loops.RANDOM else 1e-4
    ours, theirs = race.run(case, builders, tolerance=tolerance).values()
    return {
        "tinydnn, µs": _microseconds(ours),
        "PyTorch, µs": _microseconds(theirs),
        "times faster": f"{ours.lead_over(theirs):.2f}",
        "tinydnn, MB": f"{ours.megabytes:.0f}",
        "PyTorch, MB": f"{theirs.megabytes:.0f}",
    }


def switch(race: Race, case: Case, notes: Notes) -> Row:
    builders: dict[str, Builder] = {
        "off": contenders.at_once,
        "on": partial(contenders.eager, library="tinydnn"),
        "compiled": contenders.compiled_loop,
    }
    off, on, fused = race.run(case, builders).values()
    return {
        "TINYDNN_DEFER=0, µs": _microseconds(off),
        "times faster by default": f"{on.lead_over(off):.2f}",
        "under compile": f"{fused.lead_over(off):.2f}",
    }


def _pytorch(bf16: bool) -> dict[str, Builder]:
    return {
        "PyTorch eager": partial(contenders.eager, library="torch", bf16=bf16),
        "PyTorch tuned": partial(contenders.torch_tuned, bf16=bf16),
        "torch.compile": partial(contenders.torch_tuned, bf16=bf16, compile=True),
    }


def _against(runners: dict[str, Runner], peers: Sequence[str], case: Case, notes: Notes) -> Row:
    """Our time, each peer's, and our lead over the fastest of those that took every turn."""
    ours = runners["tinydnn"]
    row, finishers = {"tinydnn, µs": _microseconds(ours)}, []
    for name in peers:
        runner = runners.get(name)
        if runner is None:
            cell = ""
        elif runner.failure:
            cell = "failed"
            notes.append(f"{name} failed on {case}: {runner.failure}")
        elif len(runner.times) < len(ours.times):
            cell = f"({_microseconds(runner)})"
        else:
            cell = _microseconds(runner)
            finishers.append(runner)
        row[f"{name}, µs"] = cell
    row["times faster"] = f"{min(map(ours.lead_over, finishers)):.2f}"
    row["compiling, s"] = f"{ours.start_up:.2f}"
    return row


def compiled(race: Race, case: Case, notes: Notes) -> Row:
    peers = _pytorch(bf16=False)
    columns = [*peers, *_JAX]
    if case.name in jax_mlp.ACTIVATIONS:
        peers |= {name: partial(jax_mlp.jitted, asynchronous=on) for name, on in _JAX.items()}
    flops = arithmetic.flops(case)
    builders = {"tinydnn": contenders.compiled, "peak": arithmetic.matmul_peak, **peers}
    builders["capture"] = contenders.captured
    runners = race.run(case, builders, peers, may_fail=["torch.compile", *_JAX])
    peak = runners["peak"]
    share = runners["tinydnn"].lead_over(peak) * flops / peak.flops
    fastest = min((runners[name] for name in peers if runners[name].times), key=lambda r: r.seconds)
    return _against(runners, columns, case, notes) | {
        "with capture": f"{runners['capture'].lead_over(fastest):.2f}",
        "MFLOP": f"{flops / 1e6:,.1f}" if flops else "",
        "peak, GFLOP/s": f"{peak.flops / peak.seconds / 1e9:.0f}",
        "share of peak": f"{share:.0%}" if flops else "",
    }


def deployed(race: Race, case: Case, notes: Notes) -> Row:
    peers: dict[str, Builder] = {"ONNX Runtime": engines.onnx_runtime, "OpenVINO": engines.openvino}
    runners = race.run(case, {"tinydnn": contenders.compiled, **peers}, peers)
    return _against(runners, list(peers), case, notes)


def bf16(race: Race, case: Case, notes: Notes) -> Row:
    peers = _pytorch(bf16=True)
    builders: dict[str, Builder] = {"tinydnn": partial(contenders.compiled, bf16=True)}
    builders |= {"float32": contenders.compiled, **peers}
    runners = race.run(case, builders, peers, ["torch.compile"], _BF16_TOLERANCE)
    gain = runners["tinydnn"].lead_over(runners["float32"])
    return _against(runners, list(peers), case, notes) | {"times our float32": f"{gain:.2f}"}


def onednn(race: Race, case: Case, notes: Notes) -> Row:
    builders: dict[str, Builder] = {
        "off": contenders.without_onednn,
        "on": partial(contenders.eager, library="tinydnn"),
        "fused": contenders.compiled,
    }
    off, on, fused = race.run(case, builders).values()
    return {
        "oneDNN off, µs": _microseconds(off),
        "on, µs": _microseconds(on),
        "on with fusion, µs": _microseconds(fused),
        "gain from oneDNN": f"{on.lead_over(off):.2f}",
        "gain from fusion": f"{fused.lead_over(on):.2f}",
    }


def func(race: Race, case: Case, notes: Notes) -> Row:
    builders: dict[str, Builder] = {
        "tinydnn": partial(contenders.transformed, library="tinydnn"),
        "compiled": partial(contenders.transformed, library="tinydnn", compile=True),
        "torch": partial(contenders.transformed, library="torch"),
        "JAX": contenders.transformed_in_jax,
    }
    ours, fused, torch, jax = race.run(case, builders).values()
    return {
        "tinydnn, µs": _microseconds(ours),
        "torch.func, µs": _microseconds(torch),
        "jitted JAX, µs": _microseconds(jax),
        "times faster": f"{ours.lead_over(torch):.2f}",
        "than JAX": f"{ours.lead_over(jax):.2f}",
        "than JAX, under compile": f"{fused.lead_over(jax):.2f}",
    }


class Table(NamedTuple):
    title: str
    cases: Sequence[str]
    row: Callable[[Race, Case, Notes], Row]


_INFERENCE = [f.__name__ for f in workloads.INFERENCE]
TABLES = {
    "loops": Table("Unchanged training loops", [f.__name__ for f in training_loops.LOOPS], eager),
    "unrepeated": Table("Loops that never repeat", [f.__name__ for f in unrepeated.LOOPS], switch),
    "eager": Table("Both eager", [*OPS, *MODELS], eager),
    "compiled": Table("Compiled, against the fastest peer", MODELS, compiled),
    "engines": Table("Compiled, against the inference engines", _INFERENCE, deployed),
    "bf16": Table("Compiled under autocast, against PyTorch's", ["mlp", "cnn", "gpt"], bf16),
    "func": Table("Transforms, against torch.func", list(transforms.CASES), func),
    "onednn": Table("Inference and oneDNN", _INFERENCE, onednn),
}
