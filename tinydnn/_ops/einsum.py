"""Einstein summation, as one batched matrix product for each operand after the first."""

from __future__ import annotations

import functools
import math
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinydnn._autograd.replay import replayed
from tinydnn._ops.arguments import tensor_list, unwrap

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

_TERM = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"


@replayed
def einsum(equation: str, *operands: Tensor | Sequence[Tensor]) -> Tensor:
    """Multiply operands and sum over the letters that the result lacks, as in ``"ij,jk->ik"``.

    Three or more operands are multiplied in the order that NumPy finds cheapest.
    """
    tensors = tensor_list(operands)
    terms, output = _parse(equation, [unwrap("einsum", each).ndim for each in tensors])
    sizes: dict[str, int] = {}
    for term, tensor in zip(terms, tensors, strict=True):
        for letter, size in zip(term, tensor.shape, strict=True):
            if size != 1 and sizes.setdefault(letter, size) != size:
                raise RuntimeError(f"einsum: {letter!r} has sizes {sizes[letter]} and {size}")

    left = list(zip(tensors, terms, strict=True))
    for step in _order(tuple(terms), output, tuple(sizes.items())):
        taken = [left[i] for i in step]
        left = [each for i, each in enumerate(left) if i not in step]
        left.append(_multiplied(taken, output + "".join(term for _, term in left), sizes))
    ((result, letters),) = left
    present = [letter for letter in output if letter in letters]
    result = result.permute([letters.index(letter) for letter in present])
    return result.view([sizes.get(letter, 1) for letter in output])


@functools.lru_cache(256)
def _order(
    terms: tuple[str, ...], output: str, sizes: tuple[tuple[str, int], ...]
) -> list[Sequence[int]]:
    """For each step, the places of the operands that it takes. Its product joins the end."""
    if len(terms) < 3:
        return [range(len(terms))]
    size = dict(sizes)
    numbers = {letter: number for number, letter in enumerate(size)}
    arguments: list[Any] = []
    for term in terms:
        letters = [letter for letter in dict.fromkeys(term) if letter in size]
        shape = [max(size[letter], 1) for letter in letters]
        arguments += np.broadcast_to(False, shape), [numbers[letter] for letter in letters]
    result = [numbers[letter] for letter in output if letter in size]
    path, _ = np.einsum_path(*arguments, result, optimize=("greedy", sys.maxsize))
    return [sorted(step) for step in path[1:]]


def _multiplied(
    operands: list[tuple[Tensor, str]], needed: str, sizes: dict[str, int]
) -> tuple[Tensor, str]:
    """The operands' product, from left to right, which keeps only the letters that are needed."""
    terms = [term for _, term in operands]
    result, letters = _simplified(*operands[0], needed + "".join(terms[1:]))
    for index in range(1, len(terms)):
        later = needed + "".join(terms[index + 1 :])
        other, others = _simplified(*operands[index], later + letters)
        result, letters = _simplified(result, letters, later + others)
        result, letters = _contract(result, letters, other, others, later, sizes)
    return result, letters


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """Each operand's letters and the result's, with made-up letters in the place of "..."."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks) or not all(re.fullmatch(_TERM, term) for term in (*terms, right)):
        raise RuntimeError(f"einsum: {equation!r} is not an equation for {len(ranks)} operands")
    spares = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    for term, spare, rank in zip(terms, spares, ranks, strict=True):
        if spare < 0 or (spare and "..." not in term):
            raise RuntimeError(f"einsum: {term!r} does not fit an operand with {rank} dims")
    dots = "".join(chr(0x3B1 + i) for i in range(max(spares)))
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = right.replace("...", dots)
    if len(set(output)) < len(output) or not set(output) <= set(left + dots):
        raise RuntimeError(f"einsum: the result {right!r} repeats a letter or has a new one")
    filled = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, spares, strict=True)]
    return filled, output


def _simplified(tensor: Tensor, letters: str, needed: str) -> tuple[Tensor, str]:
    """Take the diagonal for a repeated letter, and sum over dims that are unneeded or of size 1."""
    for letter in dict.fromkeys(letters):
        while letters.count(letter) > 1:
            tensor = tensor.diagonal(0, letters.index(letter), letters.rindex(letter))
            first, last = letters.index(letter), letters.rindex(letter)
            letters = letters[:first] + letters[first + 1 : last] + letters[last + 1 :] + letter
    summed = [
        i for i, letter in enumerate(letters) if letter not in needed and tensor.shape[i] != 1
    ]
    if summed:
        kind = tensor.dtype if tensor.is_floating_point() else None  # autocast would widen it
        tensor = tensor.sum(summed, keepdim=True, dtype=kind)
    kept = "".join(letter for letter, size in zip(letters, tensor.shape, strict=True) if size != 1)
    return tensor.squeeze(), kept


def _contract(
    a: Tensor, of_a: str, b: Tensor, of_b: str, later: str, sizes: dict[str, int]
) -> tuple[Tensor, str]:
    shared = [letter for letter in of_a if letter in of_b]
    batch, inner = [c for c in shared if c in later], [c for c in shared if c not in later]
    rows, columns = [c for c in of_a if c not in of_b], [c for c in of_b if c not in of_a]

    def grouped(tensor: Tensor, letters: str, *groups: list[str]) -> Tensor:
        order = [letters.index(letter) for group in groups for letter in group]
        return tensor.permute(order).reshape([math.prod(sizes[c] for c in g) for g in groups])

    a, b = grouped(a, of_a, batch, rows, inner), grouped(b, of_b, batch, inner, columns)
    letters = "".join(batch + rows + columns)
    return (a @ b if inner else a * b).view([sizes[letter] for letter in letters]), letters
