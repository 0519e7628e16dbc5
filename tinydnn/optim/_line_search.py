"""A step length that meets the strong Wolfe conditions: widen a bracket, then narrow it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tinydnn._tensor import Tensor

_DECREASE = 1e-4  # the Wolfe constant c1, for the sufficient decrease condition
_FLATNESS = 0.9  # the Wolfe constant c2, for the curvature condition
_RESOLUTION = 1e-9  # the smallest change of a parameter that is worth a search


class Point(NamedTuple):
    """The objective at a distance `t` along the line."""

    t: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: Point, b: Point, least: float, most: float) -> float:
    """Where the cubic through two points is lowest, within bounds; failing that, their middle."""
    left, right = (a, b) if a.t <= b.t else (b, a)
    width = right.t - left.t
    try:
        bend = left.slope + right.slope - 3 * (right.loss - left.loss) / width
        root = math.sqrt(bend * bend - left.slope * right.slope)
        t = right.t - width * (right.slope + root - bend) / (right.slope - left.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        t = math.nan
    return (least + most) / 2 if math.isnan(t) else min(max(t, least), most)


def _lower_first(a: Point, b: Point) -> tuple[Point, Point]:
    return (b, a) if b.loss < a.loss else (a, b)


def strong_wolfe(
    probe: Callable[[float], Point], start: Point, t: float, longest_move: float, retries: int
) -> Point:
    """The best point found by probing at `t`, and at most `retries` more times.

    `longest_move` is how far the fastest parameter moves for a unit of `t`.
    """

    def descends(point: Point) -> bool:
        return point.loss <= start.loss + _DECREASE * point.t * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_FLATNESS * start.slope

    before, point, used = start, probe(t), 0
    while used < retries:
        if not descends(point) or (used > 1 and point.loss >= before.loss):
            break
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        t = _cubic_minimum(before, point, point.t + (point.t - before.t) / 100, 10 * point.t)
        before, point, used = point, probe(t), used + 1
    else:
        before = start

    best, other = _lower_first(before, point)
    crowded = False
    for _ in range(used, retries):
        least, most = sorted((best.t, other.t))
        if (most - least) * longest_move < _RESOLUTION:
            break
        t, margin = _cubic_minimum(best, other, least, most), (most - least) / 10
        # A probe near an end barely narrows the bracket, so two in a row are not allowed.
        if min(t - least, most - t) >= margin:
            crowded = False
        elif crowded or t in (least, most):
            t, crowded = min(max(t, least + margin), most - margin), False
        else:
            crowded = True
        point = probe(t)
        if not descends(point) or point.loss >= best.loss:
            best, other = _lower_first(best, point)
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.t - best.t) >= 0 else other
    return best
