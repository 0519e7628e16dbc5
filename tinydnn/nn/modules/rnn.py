"""Recurrent layers and cells."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tinydnn._autograd.modes import mode
from tinydnn._core import dtype as DType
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

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_Self = TypeVar("_Self", bound="RNNBase")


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
        name, kind = type(self).__name__, (self.weight_ih_l0 if rank == 3 else self.weight_ih).dtype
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

    def extra_repr(self) -> str:
        defaults = {"num_layers": 1, "bias": True, "batch_first": False, "dropout": 0}
        defaults["bidirectional"] = False
        changed = [key for key, value in defaults.items() if getattr(self, key, value) != value]
        settings = (f"{key}={getattr(self, key)}" for key in changed)
        return ", ".join([str(self.input_size), str(self.hidden_size), *settings])


class RNNBase(_Recurrent):
    """The base of RNN, LSTM and GRU."""

    _never_called = ("_init_flat_weights", "_update_flat_weights", "_weights_have_changed")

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
        self.flatten_parameters()
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Does nothing, as in PyTorch on a CPU."""

    def _apply(self: _Self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> _Self:
        super()._apply(fn, recurse)
        self.flatten_parameters()
        return self

    @property
    def _all_weights(self) -> list[list[str]]:
        return [
            [f"{name}_l{layer}{direction}" for name in _NAMES[: 4 if self.bias else 2]]
            for layer in range(self.num_layers)
            for direction in self._directions
        ]

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The weights and biases of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights_names(self) -> list[str]:
        return [name for names in self._all_weights for name in names]

    @property
    def _flat_weights(self) -> Sequence[Tensor | None]:
        return tuple(getattr(self, name, None) for name in self._flat_weights_names)

    @_flat_weights.setter
    def _flat_weights(self, weights: Sequence[Tensor | None]) -> None:
        if list(map(id, weights)) != list(map(id, self._flat_weights)):
            raise RuntimeError(
                f"{type(self).__name__}: forward does not read _flat_weights; put each tensor in "
                "_parameters under its name"
            )

    def check_input(self, input: Tensor, batch_sizes: Tensor | None) -> None:
        """Raise an error if the input does not fit."""
        self._check_input(input, 3)

    def get_expected_hidden_size(
        self, input: Tensor, batch_sizes: Tensor | None
    ) -> tuple[int, ...]:
        """The shape of the hidden state that goes with an input."""
        return self._state_shape(input, batch_sizes)

    def check_hidden_size(
        self,
        hx: Tensor,
        expected_hidden_size: tuple[int, ...],
        msg: str = "expected a hidden state of shape {}, got {}",
    ) -> None:
        """Raise an error if a hidden state has another shape."""
        if (shape := hx._array.shape) != tuple(expected_hidden_size):
            raise RuntimeError(f"{type(self).__name__}: {msg.format(expected_hidden_size, shape)}")

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """Raise an error if the input or the hidden state does not fit."""
        self.check_input(input, batch_sizes)
        self.check_hidden_size(hidden, self.get_expected_hidden_size(input, batch_sizes))

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """The hidden state with its batch in another order."""
        if permutation is None:
            return hx
        return self._joined([each[:, permutation] for each in self._parts(hx)])

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at each step, and each layer's final state."""
        if isinstance(input, PackedSequence):
            data, batch_sizes, order, undo = input
            layer = functools.partial(unroll_packed, batch_sizes=batch_sizes.tolist())
            output, state = self._run(layer, data, self._starts(data, hx, batch_sizes, order))
            return input._replace(data=output), self.permute_hidden(self._joined(state), undo)
        if (rank := unwrap(type(self).__name__, input).ndim) != 3:
            self._check_input(input, 3)
            input = input.unsqueeze(0 if self.batch_first else 1)
            hx = hx if hx is None else self._joined([each.unsqueeze(1) for each in self._parts(hx)])
        starts = self._starts(input, hx, None, None)
        output, state = self._run(
            unroll, input.transpose(0, 1) if self.batch_first else input, starts
        )
        if rank == 2:
            output, state = output.squeeze(1), [each.squeeze(1) for each in state]
        elif self.batch_first:
            output = output.transpose(0, 1)
        return output, self.permute_hidden(self._joined(state), None)

    def _parts(self, hx: Any) -> list[Tensor]:
        parts = list(hx) if self.mode == "LSTM" else [hx]
        for each in parts:
            unwrap(type(self).__name__, each)
        if self.mode == "LSTM" and len(parts) != 2:
            raise RuntimeError(f"LSTM: expected the 2 hidden states (h, c), got {len(parts)}")
        return parts

    @staticmethod
    def _joined(parts: list[Tensor]) -> Any:
        return tuple(parts) if len(parts) > 1 else parts[0]

    def _state_shape(self, input: Tensor, batch_sizes: Tensor | None) -> tuple[int, ...]:
        if batch_sizes is None:
            batch = input._array.shape[0 if self.batch_first else 1]
        else:
            batch = int(batch_sizes[0])
        return self.num_layers * len(self._directions), batch, self.hidden_size

    def _starts(
        self, input: Tensor, hx: Any, batch_sizes: Tensor | None, order: Tensor | None
    ) -> list[Tensor]:
        """The checked state to start from, in the order of the input's batch."""
        if hx is None:
            shape = self._state_shape(input, batch_sizes)
            parts = [input.new_zeros(shape) for _ in range(1 + (self.mode == "LSTM"))]
            self.check_forward_args(input, self._joined(parts), batch_sizes)
            return parts
        parts = self._parts(hx)
        self.check_forward_args(input, hx := self._joined(parts), batch_sizes)
        for each in parts:
            if not accepts(each.dtype, input.dtype):
                raise RuntimeError(
                    f"{type(self).__name__}: expected a {input.dtype.name} hidden state, got "
                    f"{each.dtype.name}"
                )
        return self._parts(self.permute_hidden(hx, order))

    def _run(
        self, run_layer: Callable[..., list[Tensor]], x: Tensor, starts: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        if not x.size(0):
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


class RNN(RNNBase):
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


class LSTM(RNNBase):
    """Long short-term memory layers over (time, batch, features). The state is ``(h, c)``."""

    mode = "LSTM"

    def get_expected_cell_size(self, input: Tensor, batch_sizes: Tensor | None) -> tuple[int, ...]:
        """The shape of the cell state that goes with an input."""
        return self._state_shape(input, batch_sizes)

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """Raise an error if the input or either state does not fit."""
        super().check_forward_args(input, hidden[0], batch_sizes)
        self.check_hidden_size(hidden[1], self.get_expected_cell_size(input, batch_sizes))


class GRU(RNNBase):
    """Gated recurrent layers over (time, batch, features)."""

    mode = "GRU"


class RNNCellBase(_Recurrent):
    """The base of RNNCell, LSTMCell and GRUCell."""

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

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """The next state."""
        self._check_input(input, 2)
        state = self._start(input, hx, (*input._array.shape[:-1], self.hidden_size))
        weight, hidden_weight, bias, hidden_bias = self._weights("")
        new = step(self.mode, F.linear(input, weight, bias), state, hidden_weight, hidden_bias)
        return new if len(new) > 1 else new[0]


class RNNCell(RNNCellBase):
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


class LSTMCell(RNNCellBase):
    """One step of ``LSTM``."""

    mode = "LSTM"


class GRUCell(RNNCellBase):
    """One step of ``GRU``."""

    mode = "GRU"
