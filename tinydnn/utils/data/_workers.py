"""A DataLoader's side of its workers: starting them, one pass through them, and ending them."""

from __future__ import annotations

import collections
import contextlib
import multiprocessing
import os
import pickle
import signal
import time
import warnings
import weakref
from collections.abc import Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import numpy as np

from tinydnn import _core
from tinydnn._ops.generators import Generator, default_generator
from tinydnn.utils.data._fetching import Fetcher
from tinydnn.utils.data._transport import Channel, unpack
from tinydnn.utils.data._worker import SECONDS_TO_FINISH, End, Failure, work
from tinydnn.utils.data._worker_info import WorkerInfo

# For each generator, the version of its state at the last seeding, and how many had that version.
_seedings: weakref.WeakKeyDictionary[Generator, tuple[int, int]] = weakref.WeakKeyDictionary()
# A worker learns of its loader's end when its connection closes, so no child may keep a copy.
_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _close_connections() -> None:
    for connection in list(_connections):
        connection.close()


os.register_at_fork(after_in_child=_close_connections)


def _base_seed(generator: Generator) -> int:
    """A new seed that follows from the generator, without a draw, which would change a shuffle."""
    version, (last, count) = generator._state.version, _seedings.get(generator, (-1, 0))
    count = count + 1 if version == last else 0
    _seedings[generator] = version, count
    words = [each % 2**64 for each in generator.get_state().tolist()]
    entropy = np.array([*words, count], np.uint64).view(np.uint32)
    return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0]) >> 2


class Workers:
    """The processes, which end when this object does. Each answers its tasks in order."""

    def __init__(self, loader: Any, fetcher: Fetcher, count: int) -> None:
        method = loader.multiprocessing_context or "fork"
        context: Any = multiprocessing.get_context(method) if isinstance(method, str) else method
        self.count, self.depth = count, loader.prefetch_factor or 2
        self.pending: collections.deque[int] = collections.deque()  # the worker of each task
        self.passes: weakref.WeakSet[WorkerBatches] = weakref.WeakSet()
        self._processes: list[BaseProcess] = []
        self._channels: list[Channel] = []
        self._stuck: set[int] = set()
        self._pid = os.getpid()
        self._end = weakref.finalize(
            self, _end, self._pid, self._processes, self._channels, self._stuck
        )
        seed = _base_seed(loader.generator or default_generator)
        stream = loader._index_sampler if fetcher.streams else None
        _core.flush()  # or else each worker would run the calls that wait
        # A forked worker inherits this, and so is not interrupted before it can ignore Ctrl-C.
        blocked = [signal.SIGINT] if context.get_start_method() == "fork" else []
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
        try:
            for number in range(self.count):
                ours, theirs = context.Pipe()
                _connections.add(ours)
                self._channels.append(Channel(ours, self.depth))
                info = WorkerInfo(number, self.count, seed + number, fetcher.dataset)
                arguments = theirs, self.depth, info, fetcher, stream, loader.worker_init_fn
                with theirs:
                    (process := context.Process(target=work, args=arguments, daemon=True)).start()
                self._processes.append(process)
        except BaseException:
            self.kill()
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a copy of a loader starts its own

    @property
    def are_running(self) -> bool:
        return self._end.alive and self._pid == os.getpid()

    def end(self) -> None:
        self._end()

    def kill(self) -> None:
        self._stuck.update(range(self.count))
        self._end()

    def ask(self, worker: int, task: bytes) -> None:
        try:
            with contextlib.suppress(ConnectionError):  # `answer` says why it has died
                self._channels[worker].connection.send_bytes(task)
            self.pending.append(worker)
        except BaseException:  # Ctrl-C may have cut the message short
            self.kill()
            raise

    def wait(self, timeout: float) -> bool:
        """Whether the oldest task's answer comes, or its worker dies, in time. 0 is no limit."""
        worker, deadline = self.pending[0], time.monotonic() + (timeout or np.inf)
        # A process that the worker has started may keep the connection open after it has died.
        while not self._channels[worker].connection.poll(min(deadline - time.monotonic(), 1)):
            for number, process in enumerate(self._processes):
                if not process.is_alive():
                    raise self._death(number)
            if time.monotonic() >= deadline:
                self._stuck.add(worker)
                return False
        self._stuck.discard(worker)
        return True

    def answer(self) -> tuple[int, list[_core.Array]]:
        worker = self.pending.popleft()
        try:
            return worker, self._channels[worker].receive()
        except (EOFError, ConnectionError):
            raise self._death(worker) from None

    def _death(self, worker: int) -> RuntimeError:
        process = self._processes[worker]
        process.join(SECONDS_TO_FINISH)
        code = process.exitcode or 0
        cause = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        if code == -signal.SIGKILL:
            cause += ", as happens when memory runs out"
        return RuntimeError(
            f"DataLoader worker {worker} (pid {process.pid}) exited unexpectedly, with {cause}; "
            "num_workers=0 loads in this process"
        )


def _end(pid: int, processes: list[BaseProcess], channels: list[Channel], stuck: set[int]) -> None:
    if pid != os.getpid():
        return
    for channel in channels:
        channel.connection.close()
    channels.clear()
    deadline = time.monotonic() + SECONDS_TO_FINISH
    try:
        for number, process in enumerate(processes):
            if number not in stuck:  # it may be writing a file, such as a cache
                process.join(max(deadline - time.monotonic(), 0))
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()
        processes.clear()


class WorkerBatches(Iterator[Any]):
    """One pass over a loader. Workers take the batches in turn, so timing decides nothing."""

    def __init__(self, loader: Any, fetcher: Fetcher, count: int) -> None:
        self._source, self._timeout = loader._index_sampler, loader.timeout
        self._persistent, self._streams = loader.persistent_workers, fetcher.streams
        self._workers = workers = self._workers_for(loader, fetcher, count)
        self._items = iter(()) if self._streams else iter(self._source)
        self._is_over, self._was_divided = False, not self._streams or workers.count == 1
        self._error: Exception | None = None  # the sampler's, to raise after the batches before it
        for turn in range(workers.depth * workers.count):
            self._ask(turn % workers.count, is_first=turn < workers.count)

    def _workers_for(self, loader: Any, fetcher: Fetcher, count: int) -> Workers:
        workers: Workers | None = loader._workers
        # A pass that has not ended keeps its workers, as in `zip(loader, loader)`.
        if workers and workers.are_running and all(each._is_over for each in workers.passes):
            self._workers = workers
            while workers.pending:
                self._answer()
        else:
            workers = Workers(loader, fetcher, count)
        loader._workers = workers if self._persistent else None
        workers.passes.add(self)
        return workers

    def __len__(self) -> int:
        return len(self._source)

    def __next__(self) -> Any:
        if self._is_over:
            raise StopIteration
        workers = self._workers
        if not workers.are_running:
            raise RuntimeError("DataLoader: the workers of this pass are gone; start a new pass")
        while workers.pending:
            worker, arrays = self._answer()
            batch = None
            try:
                batch = unpack(arrays)
            finally:
                if not isinstance(batch, End):
                    self._ask(worker)
            if isinstance(batch, End):
                self._was_divided |= batch.was_divided
                continue
            if isinstance(batch, Failure):
                raise batch.error()
            return batch
        self._is_over = True
        if not self._persistent:
            workers.end()
        if not self._was_divided:
            warnings.warn(
                "DataLoader: no worker called get_worker_info, so each may have given the "
                "IterableDataset's whole stream; divide it, or pass num_workers=0",
                stacklevel=2,
            )
        error, self._error = self._error, None
        raise error or StopIteration

    def _ask(self, worker: int, is_first: bool = False) -> None:
        if self._error:
            return
        try:
            task = pickle.dumps(is_first if self._streams else next(self._items))
        except StopIteration:
            self._items = iter(())
        except Exception as error:
            self._error = error
        else:
            self._workers.ask(worker, task)

    def _answer(self) -> tuple[int, list[_core.Array]]:
        try:
            if self._workers.wait(self._timeout):
                return self._workers.answer()
        except BaseException:
            self._workers.kill()
            raise
        raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
