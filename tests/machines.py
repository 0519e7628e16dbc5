"""Running the code of other machines on this one.

oneDNN and our loops divide their work by the number of threads, so more threads than cores reach
what a large machine runs. Any CPU with AVX-512 can also run oneDNN's bf16 primitives.
"""

import contextlib

from hypothesis import strategies as st

import tinydnn as td
from tinydnn import _core

FOUR_LANES = not _core.isa().startswith("AVX")
ONEDNN_AVX2 = _core.onednn_available() and not FOUR_LANES

THREADS = (3, 8, 48)
thread_counts = st.sampled_from(THREADS) | st.integers(1, 64)


@contextlib.contextmanager
def machine(threads):
    """Use this many threads, and the bf16 primitives if this CPU can run them at all."""
    before = td.get_num_threads(), _core.onednn_has_bf16()
    td.set_num_threads(threads)
    _core.set_native_bf16(True)
    try:
        yield
    finally:
        td.set_num_threads(before[0])
        _core.set_native_bf16(before[1])
