"""Recurrent layers and cells."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tinydnn._core import dtype as DType
from tinydnn._grad_mode import mode
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.creation import empty
from tinydnn._ops.dropout import check_probability
from tinydnn._ops.join import cat, stack
from tinydnn._ops.precision import accepts, lowered
from tinydnn._ops.recurrent import GATES, step, unroll, unroll_packed
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn import init
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter
from tinydnn.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell"]

_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def _plain_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"RNN: nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
    return "RNN_" + nonlinearity.upper()


class _Recurrent(Module):
    mode: str

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if hidden_size < 1:
            raise ValueError(f"{type(self).__name__}: hidden_size {hidden_size} is not positive")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def _create(self, suffix: str, inputs: int, device: Device, dtype: DType | None) -> None:
        rows = GATES[self.mode] * self.hidden_size
        shapes = [(rows, inputs), (rows, self.hidden_size), (rows,), (rows,)]
        for name, shape in zip(_NAMES, shapes[: 4 if self.bias else 2], strict=False):
            self.register_parameter(
                name + suffix, Parameter(empty(shape, dtype=dtype, device=device))
            )

    def _weights(self, suffix: str) -> list[Any]:
        return [getattr(self, name + suffix, None) for name in _NAMES]

    def reset_parameters(self) -> None:
        """Draw the parameters uniformly from within ``1 / sqrt(hidden_size)`` of zero."""
        for value in self.parameters():
            init.uniform_(value, -(self.hidden_size**-0.5), self.hidden_size**-0.5)

    def _check_input(self, input: Tensor, rank: int) -> None:
        name, kind = type(self).__name__, self._weights("_l0" * (rank == 3))[0].dtype
        shape = unwrap(name, input).shape
        if len(shape) not in (rank - 1, rank) or not accepts(input.dtype, kind):
            raise ValueError(
                f"{name}: expected a {kind.name} input with {rank} dims, or {rank - 1} without a "
                f"batch, got {input.dtype.name} of shape {shape}"
            )
        if shape[-1] != self.input_size:
            raise RuntimeError(
                f"{name}: an input of shape {shape} is not of size {self.input_size}"
            )

    def _start(self, input: Tensor, hx: Any, shape: tuple[int, ...]) -> list[Tensor]:
        """The state to start from, as a list of tensors of `shape`."""
        name, count = type(self).__name__, 1 + (self.mode == "LSTM")
        if hx is None:
            return [input.new_zeros(shape) for _ in range(count)]
        state = list(hx) if count > 1 else [hx]
        shapes = [unwrap(name, each).shape for each in state]
        if shapes != [shape] * count or not all(accepts(each.dtype, input.dtype) for each in state):
            raise RuntimeError(
                f"{name}: expected {count} {input.dtype.name} hidden state(s) of shape {shape}, "
                f"got {state[0].dtype.name} of {shapes}"
            )
        return state

    def extra_repr(self) -> str:
        defaults = {"num_layers": 1, "bias": True, "batch_first": False, "dropout": 0}
        defaults["bidirectional"] = False
        changed = [key for key, value in defaults.items() if getattr(self, key, value) != value]
        settings = (f"{key}={getattr(self, key)}" for key in changed)
        return ", ".join([str(self.input_size), str(self.hidden_size), *settings])


class _Layers(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        if num_layers < 1:
            raise ValueError(f"{type(self).__name__}: num_layers {num_layers} is not positive")
        self.num_layers, self.batch_first, self.bidirectional = (
            num_layers,
            batch_first,
            bidirectional,
        )
        self.dropout = check_probability(type(self).__name__, dropout)
        self._directions = ("", "_reverse")[: 1 + bidirectional]
        for layer in range(num_layers):
            inputs = hidden_size * len(self._directions) if layer else input_size
            for direction in self._directions:
                self._create(f"_l{layer}{direction}", inputs, device, dtype)
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Does nothing, as in PyTorch on a CPU."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at each step, and each layer's final state."""
        output, state = (
            self._run_packed(input, hx)
            if isinstance(input, PackedSequence)
            else self._run_padded(input, hx)
        )
        return output, tuple(state) if len(state) > 1 else state[0]

    def _state_shape(self, *batch: int) -> tuple[int, ...]:
        return (self.num_layers * len(self._directions), *batch, self.hidden_size)

    def _run_padded(self, input: Tensor, hx: Any) -> tuple[Tensor, list[Tensor]]:
        self._check_input(input, 3)
        if input.ndim == 2:
            starts = [each.unsqueeze(1) for each in self._start(input, hx, self._state_shape())]
            output, state = self._run(unroll, input.unsqueeze(1), starts)
            return output.squeeze(1), [each.squeeze(1) for each in state]
        x = input.transpose(0, 1) if self.batch_first else input
        output, state = self._run(unroll, x, self._start(x, hx, self._state_shape(x.shape[1])))
        return output.transpose(0, 1) if self.batch_first else output, state

    def _run_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, list[Tensor]]:
        data, batch_sizes, order, undo = input
        self._check_input(data, 3)
        starts = self._start(data, hx, self._state_shape(int(batch_sizes[0])))
        starts = [each if order is None else each[:, order] for each in starts]
        layer = functools.partial(unroll_packed, batch_sizes=batch_sizes.tolist())
        output, state = self._run(layer, data, starts)
        return input._replace(data=output), [
            each if undo is None else each[:, undo] for each in state
        ]

    def _run(
        self, run_layer: Callable[..., list[Tensor]], x: Tensor, starts: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        if not len(x):
            raise RuntimeError(f"{type(self).__name__}: the sequence is empty")
        if mode.autocast:
            x, starts = lowered(x), [lowered(each) for each in starts]
        finals: list[list[Tensor]] = []
        for layer in range(self.num_layers):
            outputs = []
            x = F.dropout(x, self.dropout, self.training) if layer else x
            for direction in self._directions:
                state = [each[len(finals)] for each in starts]
                weights = self._weights(f"_l{layer}{direction}")
                if mode.autocast:  # the kernel takes its biases in float32
                    weights[:2] = map(lowered, weights[:2])
                output, *final = run_layer(self.mode, x, state, weights, bool(direction))
                outputs.append(output)
                finals.append(final)
            x = cat(outputs, -1) if self.bidirectional else outputs[0]
        return x, [stack(parts) for parts in zip(*finals, strict=True)]


class RNN(_Layers):
    """Layers of ``h = tanh(W x + U h + b)``, or relu, over (time, batch, features)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self.nonlinearity, self.mode = nonlinearity, _plain_mode(nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)


class LSTM(_Layers):
    """Long short-term memory layers over (time, batch, features). The state is ``(h, c)``."""

    mode = "LSTM"


class GRU(_Layers):
    """Gated recurrent layers over (time, batch, features)."""

    mode = "GRU"


class _Cell(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._create("", input_size, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """The next state."""
        self._check_input(input, 2)
        state = self._start(input, hx, (*input.shape[:-1], self.hidden_size))
        weight, hidden_weight, bias, hidden_bias = self._weights("")
        new = step(self.mode, F.linear(input, weight, bias), state, hidden_weight, hidden_bias)
        return new if len(new) > 1 else new[0]


class RNNCell(_Cell):
    """One step of ``RNN``."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        self.nonlinearity, self.mode = nonlinearity, _plain_mode(nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTMCell(_Cell):
    """One step of ``LSTM``."""

    mode = "LSTM"


class GRUCell(_Cell):
    """One step of ``GRU``."""

    mode = "GRU"
