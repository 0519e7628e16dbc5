"""Python's ``multiprocessing``, with tensors that are shared rather than copied when they are sent.

Importing this package makes that hold for every queue, pipe, pool and process of the program.
"""

from multiprocessing import (
    Array,
    AuthenticationError,
    Barrier,
    BoundedSemaphore,
    BufferTooShort,
    Condition,
    Event,
    JoinableQueue,
    Lock,
    Manager,
    Pipe,
    Pool,
    Process,
    ProcessError,
    Queue,
    RawArray,
    RawValue,
    RLock,
    Semaphore,
    SimpleQueue,
    TimeoutError,
    Value,
    active_children,
    allow_connection_pickling,
    cpu_count,
    current_process,
    freeze_support,
    get_all_start_methods,
    get_context,
    get_logger,
    get_start_method,
    log_to_stderr,
    parent_process,
    reducer,
    set_executable,
    set_forkserver_preload,
    set_start_method,
)

from tinydnn._compat.missing import explain_missing_names as _explain_missing_names
from tinydnn._tensor.sharing import send_by_reference as _send_by_reference
from tinydnn.multiprocessing.spawn import (
    ProcessContext,
    ProcessExitedException,
    ProcessRaisedException,
    SpawnContext,
    spawn,
    start_processes,
)

__all__ = [
    "Array", "AuthenticationError", "Barrier", "BoundedSemaphore", "BufferTooShort", "Condition",
    "Event", "JoinableQueue", "Lock", "Manager", "Pipe", "Pool", "Process", "ProcessContext",
    "ProcessError", "ProcessExitedException", "ProcessRaisedException", "Queue", "RLock",
    "RawArray", "RawValue", "Semaphore", "SimpleQueue", "SpawnContext", "TimeoutError", "Value",
    "active_children", "allow_connection_pickling", "cpu_count", "current_process",
    "freeze_support", "get_all_sharing_strategies", "get_all_start_methods", "get_context",
    "get_logger", "get_sharing_strategy", "get_start_method", "log_to_stderr", "parent_process",
    "reducer", "set_executable", "set_forkserver_preload", "set_sharing_strategy",
    "set_start_method", "spawn", "start_processes",
]  # fmt: skip

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The names that ``set_sharing_strategy`` takes."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The strategy that was last set."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Accept PyTorch's choice of strategy. tinydnn always shares memory by file descriptors.

    Programs ask for "file_system" so as not to run out of descriptors, so that choice raises the
    limit on open files as far as the system allows.
    """
    import resource

    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise ValueError(
            f"set_sharing_strategy: {new_strategy!r} is not 'file_descriptor' or 'file_system'"
        )
    if new_strategy == "file_system":
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    _strategy = new_strategy


_send_by_reference(share_all=True)
_explain_missing_names()
