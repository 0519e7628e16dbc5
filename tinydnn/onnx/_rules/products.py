"""Matrix products and attention."""

from __future__ import annotations

from collections import Counter
from typing import Any

from tinydnn._autograd.caller import users_line
from tinydnn._ops import attention, einsum, fused, linalg
from tinydnn._ops.dropout import dropout
from tinydnn._tensor import Tensor
from tinydnn.nn.modules import transformer
from tinydnn.onnx._building import kind_of, matmul, swap
from tinydnn.onnx._graph import Shape, Value, broadcast, cast, graph, measured, node, widened
from tinydnn.onnx._rules.table import decomposition, rule
from tinydnn.onnx._sizes import Guard

rule(linalg.matmul, linalg.mm, linalg.bmm, linalg.mv, linalg.dot)(matmul)


@rule(linalg.linear)
def _linear(x: Value, weight: Value, bias: Value | None) -> Any:
    if x.rank == weight.rank == 2 and x.kind.kind == "f" and (bias is None or bias.rank == 1):
        return node("Gemm", x, weight, bias, shape=(x.shape[0], weight.shape[0]), transB=1)
    product = matmul(x, swap(weight, 0, -1))
    return product if bias is None else product + bias


@rule(einsum.einsum)
def _einsum(equation: str, *operands: Any, result: Any) -> Value:
    given = operands[0] if isinstance(operands[0], (tuple, list)) else operands
    left, arrow, right = "".join(equation.split()).partition("->")
    if not arrow:
        once = [letter for letter, n in Counter(left).items() if n == 1 and letter.isalpha()]
        right = "..." * ("..." in left) + "".join(sorted(once))
    # Engines differ on "..." and on capitals, so each dim gets a small letter.
    pairs = list(zip(left.split(","), given, strict=True))
    spare = max(x.rank - len(term.replace("...", "")) for term, x in pairs)
    letters: dict[object, str] = {}

    def spelled(term: str, rank: int) -> str:
        before, _, after = term.partition("...")
        dims = [*before, *range(len(before) + len(after) - rank, 0), *after]
        return "".join(letters.setdefault(dim, chr(ord("a") + len(letters))) for dim in dims)

    terms, sizes = [spelled(term, x.rank) for term, x in pairs], dict[str, Shape]()
    for term, x in zip(terms, given, strict=True):
        for letter, size in zip(term, x.shape, strict=True):
            sizes[letter] = broadcast(sizes.get(letter, ()), (size,))
    right = spelled(right, len(right.replace("...", "")) + spare * ("..." in right))
    shape = [sizes[letter][0] for letter in right]
    values = [widened(cast(x, kind_of(result.dtype))) for x in given]
    return node("Einsum", *values, shape=shape, equation=f"{','.join(terms)}->{right}")


@decomposition(fused.fused)
def _by_definition(name: str, inputs: Any, definition: Any, *_: Any, **__: Any) -> list[Tensor]:
    results = definition(*inputs)
    return [results] if isinstance(results, Tensor) else list(results)


@decomposition(attention.attend)
def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Any, p: float, *settings: Any) -> Tensor:
    return dropout(attention.attention_weights(q, k, mask, *settings), p) @ v


@rule(transformer._as_hint)
def _as_hint(found: Value, *, result: bool) -> None:
    """The user's layer may act on the hint, so the file checks that it still holds."""
    guard = Guard(measured(found, result), "==", int(result), users_line())
    graph().sizes.guards[f"is_causal == {result} ({guard.left})"] = guard


@decomposition(attention._scale_for)
def _scale_for(query: Tensor, scale: Any) -> Any:
    return query.size(-1) ** -0.5 if scale is None else scale
