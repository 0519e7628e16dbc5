"""One record for each op. ops/test_records.py runs every check on every record."""

from records import elementwise, layers, shapes

CASES = [*elementwise.CASES, *shapes.CASES, *layers.CASES]
