"""One record for each op. ops/test_records.py runs every check on every record."""

from records import (
    composed,
    elementwise,
    layers,
    losses,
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
    networks,
    spatial,
    composed,
)
CASES = [case for module in MODULES for case in module.CASES]
