"""One record for each op. ops/test_records.py runs every check on every record."""

from records import (
    composed,
    elementwise,
    layers,
    less_common,
    losses,
    matrices,
    networks,
    rearranging,
    shapes,
    spatial,
    statistics,
)

MODULES = (
    elementwise,
    shapes,
    rearranging,
    statistics,
    layers,
    losses,
    matrices,
    networks,
    spatial,
    composed,
    less_common,
)
CASES = [case for module in MODULES for case in module.CASES]
