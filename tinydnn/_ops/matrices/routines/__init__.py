"""What the LAPACK kernel computes, on NumPy arrays whose first dim is the batch.

Each routine takes its results, its inputs and its options. NumPy loops over a batch natively, but
computes in float64 and does not say which matrix failed. So it takes batches of small matrices, and
SciPy takes the others one at a time, along with any batch in which NumPy met a failure.
"""

from tinydnn._ops.matrices.routines import orthogonal, square, triangular
from tinydnn._ops.matrices.routines.stacks import run

__all__ = ["orthogonal", "run", "square", "triangular"]
