"""Recurrent layers, also over packed sequences."""

from __future__ import annotations

from typing import Any

from tinydnn._autograd.trees import leaves
from tinydnn.nn.modules.rnn import RNNBase
from tinydnn.nn.utils import rnn
from tinydnn.onnx import _building as build
from tinydnn.onnx._graph import INT32, Packed, Value, cast, constant, integers, measured, nodes
from tinydnn.onnx._refusal import refuse_op
from tinydnn.onnx._rules.shapes import pad
from tinydnn.onnx._rules.table import rule

_GATE_ORDERS = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}  # where PyTorch has each of ONNX's gates


def _stacked(layer: RNNBase, directions: list[list[Value]], which: int) -> Value:
    """One weight or bias of each direction, with its gates in ONNX's order."""
    size, order = layer.hidden_size, _GATE_ORDERS.get(layer.mode, [0])
    rows = constant([[gate * size + row for gate in order for row in range(size)]])
    return build.concat([build.gather(each[which], 0, rows) for each in directions], 0)


@rule(RNNBase.forward)
def _forward(layer: RNNBase, input: Any, hx: Any, *, read: Any) -> Any:
    packed = _packed(input) if isinstance(input, rnn.PackedSequence) else None
    is_single = not packed and input.rank == 2
    is_swapped = not packed and not is_single and layer.batch_first
    x = packed.padded if packed else build.unsqueeze(input, 1) if is_single else input
    x = build.swap(x, 0, 1) if is_swapped else x
    starts = [] if hx is None else [build.unsqueeze(h, 1) if is_single else h for h in leaves(hx)]
    lengths = packed and cast(packed.lengths, INT32)
    if layer.training and layer.dropout and layer.num_layers > 1:
        refuse_op("with dropout in training mode")
    count, size, finals = 1 + layer.bidirectional, layer.hidden_size, []
    settings: dict[str, Any] = {"hidden_size": size}
    settings["direction"] = "bidirectional" if layer.bidirectional else "forward"
    if layer.mode == "GRU":
        settings["linear_before_reset"] = 1
    elif layer.mode != "LSTM":
        settings["activations"] = [layer.mode[4:].title()] * count
    weights = [[cast(read(each), x.kind) for each in group] for group in layer.all_weights]
    for first in range(0, len(weights), count):
        own, hidden, *biases = (
            _stacked(layer, weights[first : first + count], i) for i in range(len(weights[0]))
        )
        state = [build.narrow(each, 0, first, count) for each in starts]
        steps, batch = x.shape[:2]
        outputs = [Value((steps, count, batch, size), x.kind)]
        outputs += [Value((count, batch, size), x.kind) for _ in range(1 + (layer.mode == "LSTM"))]
        inputs = [x, own, hidden, build.concat(biases, 1) if biases else None, lengths, *state]
        y, *final = nodes(layer.mode.split("_")[0], inputs, outputs, **settings)
        finals.append(final)
        x = (
            build.reshape(build.swap(y, 1, 2), (steps, batch, 2 * size))
            if count > 1
            else build.squeeze(y, 1)
        )
    ends = [build.concat(parts, 0) for parts in zip(*finals, strict=True)]
    if packed:
        return [Packed(x, packed.lengths, packed.longest)] * 4, ends
    if is_single:
        return [build.squeeze(each, 1) for each in (x, *ends)]
    return build.swap(x, 0, 1) if is_swapped else x, ends


def _packed(sequence: rnn.PackedSequence) -> Packed:
    data: object = sequence.data
    if not isinstance(data, Packed):
        refuse_op("of a PackedSequence that pack_padded_sequence did not make inside the model")
    return data


@rule(rnn.pack_padded_sequence)
def _pack(x: Value, lengths: Any, batch_first: bool, *, result: Any) -> list[Packed]:
    lengths = integers(lengths)
    longest = measured(build.reduce("Max", lengths, None), len(result.batch_sizes), 1)
    return [Packed(build.swap(x, 0, 1) if batch_first else x, lengths, longest)] * 4


@rule(rnn.pad_packed_sequence)
def _unpack(sequence: Any, batch_first: bool, value: float, total: Any) -> tuple[Value, Value]:
    packed = _packed(sequence)
    steps = packed.longest if total is None else total
    x = packed.padded
    x = pad(x, [0, 0] * (x.rank - 1) + [0, steps - x.shape[0]], "constant", 0)
    present = build.unsqueeze(build.arange(steps), 1) < packed.lengths
    x = build.where(build.reshape(present, x.shape[:2] + (1,) * (x.rank - 2)), x, value)
    return build.swap(x, 0, 1) if batch_first else x, packed.lengths
