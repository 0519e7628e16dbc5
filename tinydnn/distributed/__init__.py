"""Data-parallel training on MPI, in several processes on one machine or many.

It needs ``pip install mpi4py mpich``, or only mpi4py on a cluster that has its own MPI. Start the
program with ``mpiexec -n 2 python train.py``, call ``init_process_group()``, and wrap the model in
``nn.parallel.DistributedDataParallel``.
"""

from tinydnn.distributed._collectives import ReduceOp, all_gather, all_reduce, barrier, broadcast
from tinydnn.distributed._group import (
    destroy_process_group,
    get_rank,
    get_world_size,
    init_process_group,
    is_available,
    is_initialized,
)

__all__ = [
    "ReduceOp",
    "all_gather",
    "all_reduce",
    "barrier",
    "broadcast",
    "destroy_process_group",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_available",
    "is_initialized",
]
