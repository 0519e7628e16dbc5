"""What runs in a DataLoader's worker process."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import queue
import random
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from tinydnn import _core, _platform
from tinydnn._ops.generators import manual_seed
from tinydnn.utils.data._fetching import Fetcher
from tinydnn.utils.data._transport import Channel
from tinydnn.utils.data._worker_info import WorkerInfo, set_worker_info, was_asked

# How long a worker may take to finish its batch, once its loader has stopped or has died.
SECONDS_TO_FINISH = 5.0


class End(NamedTuple):
    """Sent in the place of a batch by a worker whose stream has ended."""

    was_divided: bool  # whether anything called get_worker_info


class Failure:
    """Sent in the place of a batch that raised an error."""

    def __init__(self, error: Exception, worker: int, remedy: str = "") -> None:
        self._text = (
            f"Caught {type(error).__name__} in DataLoader worker process {worker}{remedy}.\n"
            f"Original {''.join(traceback.format_exception(error))}"
        )
        self._pickles = []
        for candidate in (error, type(error), *type(error).__mro__[1:]):
            with contextlib.suppress(Exception):
                self._pickles.append(pickle.dumps(candidate))

    def error(self) -> BaseException:
        """The worker's error, or the nearest one that can be rebuilt, with its traceback."""
        error: Any = RuntimeError(self._text)
        for pickled in self._pickles:
            with contextlib.suppress(Exception):
                found = pickle.loads(pickled)
                error = found(self._text) if isinstance(found, type) else found
                break
        if str(error) == self._text or error.args in ((), (str(error),)):
            error.args = (self._text,)
        else:  # its arguments are data, such as a key or an errno
            error.__cause__ = RuntimeError(self._text)
        return error  # type: ignore[no-any-return]


def work(
    connection: Connection,
    buffers: int,
    info: WorkerInfo,
    fetcher: Fetcher,
    stream: Iterable[Any] | None,
    initialize: Callable[[int], None] | None,
) -> None:
    """Answer each task with a batch. A stream's task says whether to start it again."""
    _leave_the_parent()
    _seed(info.seed)
    set_worker_info(info)
    channel, broken = Channel(connection, buffers), None
    tasks = _tasks(connection)
    try:
        if initialize is not None:
            initialize(info.id)
    except Exception as error:
        broken = Failure(error, info.id)
    items: Iterator[Any] = iter(())
    result: Any
    for task in tasks:
        try:
            item, result = pickle.loads(task), broken
            if stream is not None and not broken:
                if item:
                    items = iter(())  # in case the next line raises
                    items = iter(stream)
                if (item := next(items, End)) is End:
                    items, result = iter(()), End(was_asked())
            result = result or fetcher.fetch(item)
        except Exception as error:
            result = Failure(error, info.id)
        try:
            channel.send(result)
        except ConnectionError:
            return
        except Exception as error:
            remedy = ", while sending its batch; with num_workers=0 a batch need not be picklable"
            channel.send(Failure(error, info.id, remedy))


def _tasks(connection: Connection) -> Iterator[bytes]:
    """A thread reads them, so the loader never waits to send one, and its end is always noticed."""
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    stopped = threading.Event()

    def read() -> None:
        with contextlib.suppress(EOFError, OSError):
            while task := connection.recv_bytes():
                waiting.put(task)
        stopped.set()
        waiting.put(b"")
        time.sleep(SECONDS_TO_FINISH)
        os._exit(0)

    threading.Thread(target=read, daemon=True).start()
    return iter(lambda: b"" if stopped.is_set() else waiting.get(), b"")


def _leave_the_parent() -> None:
    # Ctrl-C reaches the whole process group, and is for the program to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    gc.freeze()  # collecting the parent's objects would copy every page that they are on
    _core.set_num_threads(1)
    # Where OpenMP binds threads, it has narrowed the forking thread to the first place. And all the
    # threads of training would wait for one that a worker had preempted.
    _platform.run_in_background({cpu for place in _core.openmp_places() for cpu in place})
    _platform.reopen_files()


def _seed(seed: int) -> None:
    manual_seed(seed)
    random.seed(seed)
    # Through a hash, since the same words would give NumPy the stream that `random` has.
    np.random.seed(np.random.SeedSequence(seed).generate_state(4))
