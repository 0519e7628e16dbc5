"""Training in several processes, on one machine or many, through MPI. See docs/distributed.md."""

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
