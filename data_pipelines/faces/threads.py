"""Running the face networks on several threads: they release the interpreter lock."""

import queue
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import cv2


class Lender[Tool]:
    """Lends out objects that are not thread-safe, each to one thread at a time."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self._free: queue.SimpleQueue[Tool] = queue.SimpleQueue()
        for tool in tools:
            self._free.put(tool)

    @contextmanager
    def __call__(self) -> Iterator[Tool]:
        tool = self._free.get()
        try:
            yield tool
        finally:
            self._free.put(tool)


def started[Tag, Result](
    jobs: Iterable[tuple[Tag, Callable[[], Result]]], threads: int, ahead: int
) -> Generator[tuple[Tag, Future[Result]], None, None]:
    """Each job's future, in order, with no more than `ahead` later jobs held in memory."""
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # its own threads would compete with ours
    pool = ThreadPoolExecutor(threads)
    pending: deque[tuple[Tag, Future[Result]]] = deque()
    try:
        for tag, job in jobs:
            pending.append((tag, pool.submit(job)))
            if len(pending) > ahead:
                yield pending.popleft()
        while pending:
            yield pending.popleft()
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)
