"""The comparisons that ``gradcheck`` makes between a function's derivatives and its differences."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn._autograd.backward import grad
from tinydnn._autograd.trees import leaves
from tinydnn._display import jacobians
from tinydnn._ops.creation import zeros_like
from tinydnn._ops.from_data import tensor
from tinydnn._ops.join import stack
from tinydnn._tensor import Tensor
from tinydnn.autograd.functional import _derivatives

Values = NDArray[np.float64]
# In fast mode, a whole Jacobian is computed to explain a mismatch only up to this many rows and
# columns together.
_MOST_EXPLAINED = 4096


class GradcheckError(RuntimeError):
    """An analytical gradient differs from the numerical one.

    If two Jacobians were compared, `analytical` and `numerical` hold them, with a row for each
    element of the output and a column for each element of the input.
    """

    analytical: Values | None = None
    numerical: Values | None = None
    _picture: Callable[[], str] | None = None

    def _repr_html_(self) -> str | None:
        return self._picture() if self._picture else None


def as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, (tuple, list)) else (values,)


def float_outputs(func: Callable[..., Any], inputs: Sequence[Any]) -> list[Tensor]:
    outputs = leaves(func(*inputs))
    tensors = [out for out in outputs if isinstance(out, Tensor)]
    if not tensors:
        raise TypeError(
            "gradcheck: the function must return tensors, alone or in tuples, lists and dicts, got "
            f"{[type(out).__name__ for out in outputs]}"
        )
    return [out for out in tensors if out.is_floating_point()]


def _flat(values: Tensor) -> Values:
    return np.array(values.to_dense().numpy(force=True), dtype=np.float64).ravel()


def _element(flat_index: int, of: Tensor) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(flat_index, of.shape))


@dataclasses.dataclass
class Checker:
    """Each ``check_`` method raises GradcheckError if it finds a fault."""

    func: Callable[..., Any]
    inputs: tuple[Any, ...]
    names: Mapping[int, str]  # of the inputs to check, by their places
    eps: float
    atol: float
    rtol: float

    def __post_init__(self) -> None:
        self.outputs = float_outputs(self.func, self.inputs)
        self._rng = np.random.default_rng(0)

    def _random(self, like: Tensor, scale: float = 1) -> Tensor:
        """No element is small, so that none escapes the check."""
        values = self._rng.uniform(0.5, 1.5, like.shape) * self._rng.choice((-1, 1), like.shape)
        return tensor(values * scale, dtype=like.dtype)

    # The three ways to a derivative

    def _differences(self, place: int, index: Any, step: Any = 1) -> list[Values]:
        """Of each output, along `step` in the elements at `index`."""
        # The input itself is nudged, so that a function which closes over it sees the change too.
        values = self.inputs[place].numpy(force=True)
        original, sides = np.array(values[index]), []
        try:
            for sign in (1, -1):
                values[index] = original + sign * self.eps * step
                sides.append([_flat(out) for out in float_outputs(self.func, self.inputs)])
        finally:
            values[index] = original
        with np.errstate(invalid="ignore"):
            return [(high - low) / (2 * self.eps) for high, low in zip(*sides, strict=True)]

    def _pulled(self, which: int, seed: Tensor, batched: bool = False) -> list[Values]:
        """The product of `seed` with one output's Jacobian, for each checked input."""
        output, checked = self.outputs[which], [self.inputs[place] for place in self.names]
        if not output.requires_grad:
            return [np.zeros(x.numel() * (len(seed) if batched else 1)) for x in checked]
        found = grad(output, checked, seed, True, is_grads_batched=batched, materialize_grads=True)
        return [_flat(each) for each in found]

    def _pushed(self, place: int, tangent: Tensor) -> list[Tensor]:
        """The product of each output's Jacobian with a tangent of one input, in forward mode."""
        from tinydnn.func import jvp

        def partly(x: Tensor) -> list[Tensor]:
            inputs = [x if each is self.inputs[place] else each for each in self.inputs]
            return [out.to_dense() for out in float_outputs(self.func, inputs)]

        found: list[Tensor] = jvp(partly, (self.inputs[place],), (tangent,))[1]
        return found

    def _matrices(self, place: int, column: Callable[[Any], Sequence[Values]]) -> list[Values]:
        """A Jacobian for each output, from its column for each index into an input."""
        input = self.inputs[place]
        matrices = [np.zeros((out.numel(), input.numel())) for out in self.outputs]
        for number, index in enumerate(np.ndindex(input.shape)):
            for matrix, values in zip(matrices, column(index), strict=True):
                matrix[:, number] = values
        return matrices

    def _forward_column(self, place: int, index: Any) -> list[Values]:
        tangent = zeros_like(self.inputs[place])
        tangent[index] = 1
        return [_flat(each) for each in self._pushed(place, tangent)]

    # The checks

    def check_jacobians(self, places: Sequence[int], backward: bool, forward: bool) -> None:
        checked = [self.inputs[place] for place in places]
        by_output = [_derivatives(out, checked) for out in self.outputs if backward and places]
        for number, place in enumerate(places):
            numerical = self._matrices(place, functools.partial(self._differences, place))
            for which, row in enumerate(by_output):
                found = _flat(row[number]).reshape(numerical[which].shape)
                self._compare("", which, place, found, numerical[which])
            if forward:
                pushed = self._matrices(place, functools.partial(self._forward_column, place))
                for which, found in enumerate(pushed):
                    self._compare(" in forward mode", which, place, found, numerical[which])

    def _compare(self, how: str, which: int, place: int, found: Values, expected: Values) -> None:
        wrong = ~np.isclose(found, expected, rtol=self.rtol, atol=self.atol)
        if not wrong.any():
            return
        row, column = np.argwhere(wrong)[0]
        subject = f"output {which} with respect to {self.names[place]}{how}"
        error = GradcheckError(
            f"Jacobian mismatch for {subject}: the derivative of output element "
            f"{_element(row, self.outputs[which])} by input element "
            f"{_element(column, self.inputs[place])} is {found[row, column]:.8g} analytically "
            f"but {expected[row, column]:.8g} numerically ({wrong.sum()} entries differ)"
        )
        error.analytical, error.numerical = found, expected
        error._picture = functools.partial(jacobians.as_html, subject, found, expected, wrong)
        raise error

    def check_projections(self, backward: bool, forward: bool) -> None:
        """Compare each Jacobian between two random vectors, and look closer at those that fail."""
        seeds = [self._random(out) for out in self.outputs]
        pulled = [self._pulled(which, seed) for which, seed in enumerate(seeds) if backward]
        for number, place in enumerate(self.names):
            input = self.inputs[place]
            scale = max(input.numel(), 1) ** -0.5  # a longer step would cross kinks more often
            step = self._random(input, scale)
            differences = self._differences(place, ..., _flat(step).reshape(input.shape))
            expected = [_flat(seed) @ each for seed, each in zip(seeds, differences, strict=True)]
            ways = [[row[number] @ _flat(step) for row in pulled]] * backward
            if forward:
                pairs = zip(seeds, self._pushed(place, step), strict=True)
                ways.append([_flat(seed) @ _flat(each) for seed, each in pairs])
            wrong = np.argwhere(~np.isclose(ways, expected, self.rtol, self.atol * scale))
            if not len(wrong):
                continue
            if input.numel() + sum(out.numel() for out in self.outputs) <= _MOST_EXPLAINED:
                self.check_jacobians([place], backward, forward)
                continue
            way, which = wrong[0]
            raise GradcheckError(
                f"Jacobian mismatch for output {which} with respect to {self.names[place]}: "
                f"between two random vectors it gives {ways[way][which]:.8g} analytically but "
                f"{expected[which]:.8g} numerically; a smaller input would show the entries"
            )

    def check_repeatable(self, tolerance: float) -> None:
        for which, output in enumerate(self.outputs):
            seed = self._random(output)
            twice = self.names.values(), self._pulled(which, seed), self._pulled(which, seed)
            for name, first, second in zip(*twice, strict=True):
                if not np.allclose(first, second, 0, tolerance, equal_nan=True):
                    raise GradcheckError(
                        f"Backward is not reentrant: two runs gave gradients of output {which} by "
                        f"{name} that differ by {np.abs(first - second).max():.3g}, and nondet_tol "
                        f"is {tolerance}"
                    )

    def check_batched_backward(self) -> None:
        for which, output in enumerate(self.outputs):
            seeds = [self._random(output) for _ in range(2)]
            apart = zip(*(self._pulled(which, seed) for seed in seeds), strict=True)
            together = functools.partial(self._pulled, which, stack(seeds), True)
            self._compare_batched(f"gradient of output {which}", together, list(apart))

    def check_batched_forward(self) -> None:
        from tinydnn.func import vmap

        for place, name in self.names.items():
            push = functools.partial(self._pushed, place)
            tangents = [self._random(self.inputs[place]) for _ in range(2)]
            apart = zip(*(map(_flat, push(tangent)) for tangent in tangents), strict=True)
            together = functools.partial(vmap(push), stack(tangents))
            self._compare_batched(f"tangent of {name}", together, list(apart))

    def _compare_batched(self, what: str, together: Callable[[], Any], apart: list[Any]) -> None:
        try:
            found = [_flat(x) if isinstance(x, Tensor) else x for x in together()]
        except RuntimeError as error:
            raise GradcheckError(f"The batched {what} failed: {error}") from error
        for ours, rows in zip(found, apart, strict=True):
            if not np.allclose(ours, np.concatenate(rows), self.rtol, self.atol):
                raise GradcheckError(f"The batched {what} differs from that of a loop")
