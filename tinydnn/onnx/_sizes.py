"""Dynamic sizes: numbers that remember how they follow from the inputs' shapes.

An integer is a polynomial in atoms, which are the inputs' axes and whatever is no polynomial, such
as a rounded quotient. Equal polynomials are equal sizes, so ``view(batch, -1)`` can be worked out.
Where a comparison's answer depends on the sizes, the example's answer is given and becomes a guard,
which the file checks whenever it runs.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from tinydnn._autograd.caller import Line, users_line
from tinydnn.onnx._refusal import is_inside_tinydnn, located, refuse, running_op

Int: TypeAlias = Any  # an int or a Symbol
Terms = dict[tuple[str, ...], int]  # the factor of each sorted product of atoms

_TESTS = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge,
}  # fmt: skip
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul,
    np.divide: operator.truediv, np.floor_divide: operator.floordiv, np.remainder: operator.mod,
    np.power: operator.pow, np.sqrt: lambda x: x**0.5, np.floor: lambda x: math.floor(x) * 1.0,
    np.ceil: lambda x: math.ceil(x) * 1.0, np.equal: operator.eq, np.not_equal: operator.ne,
    np.less: operator.lt, np.less_equal: operator.le, np.greater: operator.gt,
    np.greater_equal: operator.ge,
}  # fmt: skip
_BEYOND_ANY_SIZE = 2**62


class UnhashableError(RuntimeError, TypeError):
    """A library that caches by shape, as einops does, catches the TypeError and does without."""


class Atom(NamedTuple):
    op: str  # "axis", "value", "//", or one of "Mod", "Min", "Max", "Floor", "Ceil" or "Round"
    operands: tuple[Any, ...]
    example: int
    least: float


class Guard(NamedTuple):
    left: Int
    test: str
    right: Int
    line: Line
    is_news: bool = True  # unlike an op's check that two sizes agree


class Sizes:
    """The atoms and guards of one run of the model, each under its text."""

    def __init__(self) -> None:
        self.atoms: dict[str, Atom] = {}
        self.guards: dict[str, Guard] = {}
        self.is_open = True  # afterwards, a size that the model has kept acts as its example

    def symbol(self, text: str, atom: Atom) -> Symbol:
        self.atoms.setdefault(text, atom)
        return Symbol(self, {(text,): 1})


def example(value: Any) -> Any:
    return value.example if isinstance(value, Dynamic) else value


def same(a: Int, b: Int) -> bool:
    """Whether they are equal at every size. Unlike ``==`` it makes no guard."""
    return _terms(a) == _terms(b)


def least(value: Int) -> float:
    """A lower bound, given that each dynamic axis is at least 1."""
    if not isinstance(value, Symbol):
        return int(value)
    total: float = 0
    for atoms, factor in value.terms.items():
        bounds = [value.sizes.atoms[each].least for each in atoms]
        if atoms and (factor < 0 or (min(bounds) < 0 and len(atoms) > 1)):
            return -math.inf
        total += factor * math.prod(bounds)
    return total


def smaller(a: Int, b: Int) -> Int:
    return _extreme("min", a, b)


def larger(a: Int, b: Int) -> Int:
    return _extreme("max", a, b)


def _extreme(op: str, a: Int, b: Int) -> Int:
    for low, high in ((a, b), (b, a)):
        if _is_at_most(low, high):
            return low if op == "min" else high
    choose, sizes = min if op == "min" else max, (a if isinstance(a, Symbol) else b).sizes
    atom = Atom(op.title(), (a, b), choose(example(a), example(b)), choose(least(a), least(b)))
    return sizes.symbol(f"{op}({', '.join(sorted((str(a), str(b))))})", atom)


def _is_at_most(a: Int, b: Int) -> bool:
    if least(b - a) >= 0:
        return True
    atom = a.sizes.atoms.get(str(a)) if isinstance(a, Symbol) else None
    return bool(atom and atom.op == "Min" and any(_is_at_most(x, b) for x in atom.operands))


def _terms(value: Int) -> Terms:
    return value.terms if isinstance(value, Symbol) else {(): int(value)} if value else {}


def _grouped(value: object) -> str:
    return f"({value})" if " " in str(value) else str(value)


def _arithmetic(op: str, compute: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """An operator and its reflection. Tensors answer for themselves."""

    def apply(a: Any, b: Any) -> Any:
        if not all(isinstance(each, (int, float, np.number)) for each in (a, b)):
            return NotImplemented
        sizes = (a if isinstance(a, Dynamic) else b).sizes
        result = compute(example(a), example(b))
        if not sizes.is_open:
            return result
        if isinstance(result, (int, np.integer)):
            return _whole(sizes, op, a, b)
        if op == "//":
            return Real(sizes, "Floor", (a / b,), result)
        return a - b * (a // b) if op == "%" else Real(sizes, op, (a, b), float(result))

    return apply, lambda self, other: apply(other, self)


def _whole(sizes: Sizes, op: str, a: Int, b: Int) -> Int:
    if op == "%":
        rest = a - b * (a // b)
        atom = Atom("Mod", (a, b), example(rest), 0 if least(b) >= 0 else -math.inf)
        text = f"{_grouped(a)} % {_grouped(b)}"
        return sizes.symbol(text, atom) if isinstance(rest, Symbol) else rest
    if op == "//":
        return _quotient(sizes, a, b)
    if op == "Pow":
        return math.prod([a] * b)
    total: Counter[tuple[str, ...]] = Counter()
    if op == "Mul":
        for left, x in _terms(a).items():
            for right, y in _terms(b).items():
                total[tuple(sorted(left + right))] += x * y
    else:
        total.update(_terms(a))
        (total.update if op == "Add" else total.subtract)(_terms(b))
    return _polynomial(sizes, total)


def _polynomial(sizes: Sizes, terms: Terms) -> Int:
    terms = {atoms: factor for atoms, factor in terms.items() if factor}
    return Symbol(sizes, terms) if any(terms) else terms.get((), 0)


def _leading(value: Int) -> tuple[tuple[str, ...], int]:
    return max(_terms(value).items(), key=lambda term: (len(term[0]), term[0][::-1]))


def _quotient(sizes: Sizes, a: Int, b: Int) -> Int:
    """By long division, if it is exact."""
    whole, rest, (divisor, scale) = 0, a, _leading(b)
    while _terms(rest):
        atoms, factor = _leading(rest)
        if factor % scale or Counter(divisor) - Counter(atoms):
            break
        left = tuple(sorted((Counter(atoms) - Counter(divisor)).elements()))
        part = _polynomial(sizes, {left: factor // scale})
        whole, rest = whole + part, rest - part * b
    if not isinstance(b, Symbol) and not isinstance(rest, Symbol):
        return whole + rest // b
    if not _terms(rest):
        return whole
    bound = -math.inf
    if least(b) > 0 and least(a) > -math.inf:
        bound = min(least(a), 0) if isinstance(b, Symbol) else least(a) // b
    atom = Atom("//", (a, b), example(a) // example(b), bound)
    return sizes.symbol(f"{_grouped(a)} // {_grouped(b)}", atom)


def _comparison(test: str) -> Any:
    def compare(self: Dynamic, other: Any) -> Any:
        if not isinstance(other, (int, float, np.number)):
            return NotImplemented
        answer = bool(_TESTS[test](self.example, example(other)))
        if self.sizes.is_open:
            _require(self, test if answer else _OPPOSITES[test], other)
        return answer

    return compare


def _require(left: Dynamic, test: str, right: Any) -> None:
    if abs(example(right)) >= _BEYOND_ANY_SIZE:
        return
    if isinstance(difference := left - right, int):
        low, high = least(difference), -least(-difference)
        ends = _TESTS[test](low, 0) and _TESTS[test](high, 0)
        if ends and (test != "!=" or low > 0 or high < 0):
            return
        atoms = [atom for each in _terms(difference) for atom in each]
        if test == "==" and len(set(atoms)) == 1 and left.sizes.atoms[atoms[0]].op == "axis":
            refuse(
                f"the model needs {left} == {right}, which holds only at the example's size; leave "
                f"{atoms[0]!r} out of dynamic_axes, or compute what has this size from the input "
                "in each call, without a cache"
            )
    is_check = test == "==" and isinstance(right, Symbol) and is_inside_tinydnn()
    guard = Guard(left, test, right, users_line(), not is_check)
    left.sizes.guards.setdefault(f"{left} {test} {right}", guard)


def _rounding(op: str, compute: Callable[[Any], int]) -> Any:
    def method(self: Dynamic) -> Int:
        if not self.sizes.is_open:
            return compute(self.example)
        if isinstance(self, Symbol):
            return self
        atom = Atom(op, (self,), compute(self.example), -math.inf)
        return self.sizes.symbol(f"{op.lower()}{self}", atom)

    return method


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0


def _fixing(compute: Callable[..., Any]) -> Any:
    """A conversion that Python requires to give a plain number."""

    def method(self: Dynamic, *others: Any) -> Any:
        return self.refuse() if self.sizes.is_open else compute(self.example, *others)

    return method


class Dynamic:
    """It passes ``isinstance`` as its example does, but native code cannot read the example."""

    sizes: Sizes
    example: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.example)

    __add__, __radd__ = _arithmetic("Add", operator.add)
    __sub__, __rsub__ = _arithmetic("Sub", operator.sub)
    __mul__, __rmul__ = _arithmetic("Mul", operator.mul)
    __truediv__, __rtruediv__ = _arithmetic("Div", operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv)
    __mod__, __rmod__ = _arithmetic("%", operator.mod)
    __pow__, __rpow__ = _arithmetic("Pow", operator.pow)
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_comparison, _TESTS)
    __floor__, __ceil__ = _rounding("Floor", math.floor), _rounding("Ceil", math.ceil)
    _round = _rounding("Round", round)
    __index__, __int__, __float__ = map(_fixing, (operator.index, int, float))
    __and__, __or__, __xor__ = map(_fixing, (operator.and_, operator.or_, operator.xor))

    def __hash__(self) -> int:
        if self.sizes.is_open:
            raise UnhashableError(located(self._complaint()))
        return hash(self.example)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if not self.sizes.is_open:
            return getattr(ufunc, method)(*map(example, inputs), **kwargs)
        if ufunc not in _UFUNCS or method != "__call__" or kwargs or any(map(_is_array, inputs)):
            self.refuse()
        numbers = (x.item() if isinstance(x, (np.generic, np.ndarray)) else x for x in inputs)
        return _UFUNCS[ufunc](*numbers)

    def __round__(self, digits: int | None = None) -> Any:
        return self._round() if digits is None else _fixing(round)(self, digits)

    def __lshift__(self, bits: int) -> Any:
        return self * 2**bits

    def __rshift__(self, bits: int) -> Any:
        return self // 2**bits

    def __pos__(self) -> Any:
        return self

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return larger(self, -self) if isinstance(self, Symbol) else self if self >= 0 else -self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __format__(self, spec: str) -> str:
        return str(self) if self.sizes.is_open else format(self.example, spec)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self.refuse() if self.sizes.is_open else (self.__class__, (self.example,))

    def refuse(self) -> NoReturn:
        refuse(self._complaint())

    def _complaint(self) -> str:
        if is_inside_tinydnn():
            return (
                f"{running_op()} needs the dynamic size {self} as a plain Python number; leave the "
                "axis out of dynamic_axes, or if you call len(x), write x.size(0)"
            )
        return (
            f"the dynamic size {self} is used as a plain Python number (as len(), int(), range(), "
            "math.sqrt() and a loop over a tensor do), so the file would hold the example's size; "
            "write x.size(0) for len(x) and n ** 0.5 for math.sqrt(n), or leave the axis out of "
            "dynamic_axes"
        )


class Symbol(Dynamic):
    """An integer."""

    def __init__(self, sizes: Sizes, terms: Terms) -> None:
        self.sizes, self.terms = sizes, terms
        self.example = sum(
            factor * math.prod(sizes.atoms[each].example for each in atoms)
            for atoms, factor in terms.items()
        )

    def __repr__(self) -> str:
        if not self.sizes.is_open:
            return repr(self.example)
        if list(self.terms.values()) == [1] and len(only := next(iter(self.terms))) == 1:
            return only[0]
        parts = [
            " * ".join([str(factor)] * (factor != 1 or not atoms) + [*map(_grouped, atoms)])
            for atoms, factor in sorted(self.terms.items(), reverse=True)
        ]
        return " + ".join(parts).replace("-1 * ", "-").replace("+ -", "- ")


class Real(Dynamic):
    """A float: an ONNX op on numbers."""

    def __init__(self, sizes: Sizes, op: str, operands: tuple[Any, ...], example: float) -> None:
        self.sizes, self.op, self.operands, self.example = sizes, op, operands, float(example)

    def __repr__(self) -> str:
        if not self.sizes.is_open:
            return repr(self.example)
        sign = {"Add": " + ", "Sub": " - ", "Mul": " * ", "Div": " / ", "Pow": " ** "}.get(self.op)
        parts = [_grouped(x) if isinstance(x, Symbol) else str(x) for x in self.operands]
        return f"({sign.join(parts)})" if sign else f"floor{parts[0]}"
