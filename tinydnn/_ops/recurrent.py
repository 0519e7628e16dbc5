"""Recurrent cells, and running one over a sequence."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Result, Tensor
from tinydnn._core import Array, dtype
from tinydnn._ops.creation import zeros
from tinydnn._ops.fused import Arrays, Computed, fused, like, will_differentiate
from tinydnn._ops.join import cat, stack
from tinydnn._ops.linalg import linear
from tinydnn._types import HALVES

GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "LSTM": 4, "GRU": 3}
_KERNEL_CELLS = {"RNN_TANH": "tanh", "LSTM": "lstm", "GRU": "gru"}
_FEWEST_STEPS = 3  # the primitive packs its weights on every call, which fewer do not repay
_F32 = dtype.float32

State = Sequence[Tensor]  # (h,), or (h, c) for an LSTM
Weights = Sequence[Tensor | None]  # input and hidden weights, then their biases


@replayed
def step(mode: str, from_input: Tensor, state: State, weight: Tensor, bias: Tensor | None) -> State:
    """The next state. `from_input` is the input after its own weight and bias."""
    from_hidden = linear(state[0], weight, bias)
    if GATES[mode] == 1:
        total = from_input + from_hidden
        return (total.relu() if mode == "RNN_RELU" else total.tanh(),)
    is_lstm, inputs = mode == "LSTM", (from_input, from_hidden, state[-1])
    definition = _lstm_gates if is_lstm else _gru_gates
    if from_hidden.dtype is not _F32:
        return definition(*inputs)

    def forward(a: Array, b: Array, old: Array) -> Computed:
        found = _core.cell(a, b, old, is_lstm)
        return None if found is None else (found[1:], found[:1])

    def gradient(
        grads: Arrays, needs: object, a: Array, b: Array, old: Array, saved: Array
    ) -> Arrays:
        return _core.cell_gradient(grads[0], grads[1] if is_lstm else None, saved, old, is_lstm)

    return tuple(fused("cell", inputs, definition, forward, gradient))


def _gru_gates(from_input: Tensor, from_hidden: Tensor, h: Tensor) -> State:
    size = h.shape[-1]
    gates, new = from_input.split([2 * size, size], -1)
    hidden_gates, hidden_new = from_hidden.split([2 * size, size], -1)
    reset, update = (gates + hidden_gates).sigmoid().chunk(2, -1)
    candidate = (new + reset * hidden_new).tanh()
    return (candidate + update * (h - candidate),)


def _lstm_gates(from_input: Tensor, from_hidden: Tensor, c: Tensor) -> State:
    admit, keep, candidate, emit = (from_input + from_hidden).chunk(4, -1)
    c = keep.sigmoid() * c + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * c.tanh(), c


def _swap_gates(values: Array, size: int) -> Array:
    """PyTorch's GRU has its reset gate first, and oneDNN's its update gate."""
    spans = ((size, size), (0, size), (2 * size, values.shape[0] - 2 * size))
    return _core.concat([values.slice(0, *span, 1) for span in spans], 0)


def _kernel_bias(mode: str, weights: Weights, size: int) -> Tensor:
    """The two biases as one. A GRU's last hidden bias stays apart: its reset gate scales it."""
    own, hidden = weights[2:]
    if own is None or hidden is None:
        return zeros(size * (GATES[mode] + (mode == "GRU")))
    if own.dtype in HALVES:
        own, hidden = own.float(), hidden.float()
    if mode != "GRU":
        return own + hidden
    return cat([own[: 2 * size] + hidden[: 2 * size], own[2 * size :], hidden[2 * size :]])


@replayed
def unroll(mode: str, input: Tensor, state: State, weights: Weights, reverse: bool) -> list[Tensor]:
    """Run one layer over (time, batch, features). Returns every h, then the last state."""
    (length, batch, _), size = input.shape, state[0].shape[1]
    is_gru = mode == "GRU"
    inputs = (input, state[0], state[1] if mode == "LSTM" else None, *weights[:2])
    inputs += (_kernel_bias(mode, weights, size),)
    training = will_differentiate(*inputs)
    settings = {"cell": _KERNEL_CELLS.get(mode), "reverse": reverse, "training": training}

    def definition(x: Tensor, h: Tensor, c: Tensor | None, *parameters: Tensor) -> list[Tensor]:
        own, hidden, bias = parameters
        bias = bias.to(x.dtype)
        hidden_bias = cat([bias.new_zeros(2 * size), bias[3 * size :]]) if is_gru else None
        current: State = (h,) if c is None else (h, c)
        outputs = []
        for each in linear(x, own, bias[: len(own)]).unbind()[:: -1 if reverse else 1]:
            current = step(mode, each, current, hidden, hidden_bias)
            outputs.append(current[0])
        return [stack(outputs[:: -1 if reverse else 1]), *current]

    def in_kernel_order(arrays: Arrays) -> list[Array | None]:
        return [*arrays[:3], *(a and _swap_gates(a, size) if is_gru else a for a in arrays[3:])]

    def forward(*arrays: Array | None) -> Computed:
        if mode not in _KERNEL_CELLS or length < _FEWEST_STEPS:
            return None
        results = [
            _core.empty((length, batch, size), input_dtype),
            like(arrays[1]),
            like(arrays[2]),
        ]
        operands = in_kernel_order(arrays)
        workspace = _core.recurrent(results, operands, settings)
        markers = [result and Result(index) for index, result in enumerate(results)]
        return (
            ([r for r in results if r], [operands[3:], workspace, *markers]) if workspace else None
        )

    def gradient(grads: Arrays, needs: object, *saved: Array) -> Arrays | None:
        arrays, workspace, results = saved[:6], saved[7], saved[8:]
        parameters: Sequence[Array] = saved[6]  # type: ignore[assignment]
        seeds = [
            grad or (result and zeros(result.shape)._array)
            for grad, result in zip([*grads, None], results, strict=False)
        ]
        found = [like(array, _F32) for array in arrays]
        operands = [*arrays[:3], *parameters, *results, *seeds, workspace]
        return (
            in_kernel_order(found) if _core.recurrent_gradient(found, operands, settings) else None
        )

    input_dtype = input.dtype
    return fused(mode.lower(), inputs, definition, forward, gradient)


def unroll_packed(
    mode: str,
    input: Tensor,
    state: State,
    weights: Weights,
    reverse: bool,
    batch_sizes: Sequence[int],
) -> list[Tensor]:
    """``unroll`` over packed rows: once for each stretch of steps that share a batch size."""
    stretches = [(len(list(steps)), batch) for batch, steps in itertools.groupby(batch_sizes)]
    pieces = input.split([steps * batch for steps, batch in stretches])
    direction, outputs = -1 if reverse else 1, []
    for piece, (steps, batch) in zip(pieces[::direction], stretches[::direction], strict=True):
        active = [each[:batch] for each in state]
        output, *moved = unroll(mode, piece.unflatten(0, (steps, batch)), active, weights, reverse)
        state = [cat([new, old[batch:]]) for new, old in zip(moved, state, strict=True)]
        outputs.append(output.flatten(0, 1))
    return [cat(outputs[::direction]), *state]
