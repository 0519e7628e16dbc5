"""Fusing elementwise ops of one shape into a single pass over memory."""

from __future__ import annotations

from typing import Any

from tinydnn import _core
from tinydnn._compile.graph import F32, FORMULAS, Block, Call, Graph, Ref
from tinydnn._core import dtype

_MOST_OPERANDS, _MOST_REGISTERS = 12, 20  # as in csrc/loops/chain.h
_MOST_LINKS = 32
_FLOATS = (F32, dtype.bfloat16)


def _is_link(call: Call) -> bool:
    if call.setup:
        return False
    if call.kernel == "copy":
        return call.out.dtype in _FLOATS and call["input"].dtype in (*_FLOATS, dtype.bool)
    return (
        call.kernel == "elementwise"
        and call.attributes["compute"] is F32
        and call.out.dtype in (*_FLOATS, dtype.bool)
    )


def fuse_chains(graph: Graph) -> None:
    """Merge each op with the chains that compute its inputs. The result runs where the op did."""
    chain_of: dict[Call, list[Call]] = {}
    for call in graph:
        if not _is_link(call):
            continue
        chain = [call]
        for ref in call.given:
            earlier = [each for each in graph.writers(ref.block) if each.position < call.position]
            other = chain_of.get(max(earlier, key=lambda each: each.position)) if earlier else None
            if other and other[0] not in chain and _can_join(graph, other, chain):
                chain = other + chain
                # Later questions about what lies between calls must see where these will run.
                for number, member in enumerate(chain, 1 - len(chain)):
                    member.position = call.position + number / 2**20
        chain_of.update(dict.fromkeys(chain, chain))
    for chain in {id(chain): chain for chain in chain_of.values()}.values():
        if len(chain) > 1 and (fused := _encode(graph, chain)):
            graph.replace(chain, fused)


def _can_join(graph: Graph, earlier: list[Call], later: list[Call]) -> bool:
    chain, shape = earlier + later, later[0].out.shape
    if earlier[0].out.shape != shape or len(chain) > _MOST_LINKS:
        return False
    # Running tile by tile is right only if every link views a written block in the same way.
    written = {call.out.block: call.out for call in chain}
    for ref in (ref for call in chain for ref in call.given + call.writes()):
        if ref.block in written and not ref.is_same(written[ref.block]):
            return False
    for call in earlier:
        rivals = graph.readers(call.out.block) + graph.writers(call.out.block)
        rivals += [each for ref in call.given for each in graph.writers(ref.block)]
        if any(
            call.position < each.position < later[-1].position
            and each not in earlier
            and each not in later
            for each in rivals
        ):
            return False
    return _encode(graph, chain) is not None


def _encode(graph: Graph, chain: list[Call]) -> Call | None:
    """The call of the chain kernel, unless it would need too many registers."""
    shape, members = chain[0].out.shape, set(chain)
    local = {
        block
        for block in (call.out.block for call in chain)
        if graph.is_private(block)
        and members.issuperset(graph.readers(block) + graph.writers(block))
    }
    outputs = dict.fromkeys(
        call.out.broadcast_to(shape) for call in reversed(chain) if call.out.block not in local
    )
    written: set[Block] = set()
    inputs: dict[Ref, None] = {}
    for call in chain:
        inputs.update(
            dict.fromkeys(ref.broadcast_to(shape) for ref in call.given if ref.block not in written)
        )
        written.add(call.out.block)
    operands = [*outputs, *inputs]
    if not outputs or len(operands) > _MOST_OPERANDS:
        return None

    last_read = {ref.block: call for call in chain for ref in call.given}
    current: dict[Block, int] = {}  # the register that holds each block's newest values
    free = list(range(_MOST_REGISTERS - 1, len(operands) - 1, -1))
    links: list[dict[str, Any]] = []

    def link(
        formula: _core.Formula, parameters: tuple[float, ...], result: int, sources: list[int]
    ) -> None:
        inputs = (*sources, 0, 0)[:3]
        links.append(dict(formula=formula, parameters=parameters, result=result, inputs=inputs))

    for call in chain:
        sources = [
            current[ref.block]
            if ref.block in current
            else operands.index(ref.broadcast_to(shape), len(outputs))
            for ref in call.given
        ]
        for block in {ref.block: None for ref in call.given}:
            if block in local and block in current and last_read[block] is call:
                free.append(current.pop(block))
        out = call.out
        if out.block not in local:
            current[out.block] = operands.index(out.broadcast_to(shape))
        elif out.block not in current:
            if not free:
                return None
            current[out.block] = free.pop()
        result = current[out.block]
        # As in eager, the next op sees a bfloat16 result rounded. Storing it rounds it too.
        rounds = out.dtype is dtype.bfloat16 and out.block in last_read
        if call.kernel == "elementwise":
            link(call.attributes["formula"], call.attributes["parameters"], result, sources)
            sources = [result]
        if rounds or call.kernel == "copy":
            link(FORMULAS["round_to_bfloat16" if rounds else "identity"], (0, 0), result, sources)
    return Call("chain", list(outputs), list(inputs), {"links": links})
