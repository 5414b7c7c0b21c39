"""Threads that keep every core busy on one video, with flat memory and results in order."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

# Decoders deliver frames in bursts, which a few waiting items smooth out.
WAITING_ITEMS = 4


def usable_cores() -> int:
    """The cores that this process may use. Ray and Slurm state a share in `OMP_NUM_THREADS`."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(share) or cores) if share.isdecimal() else cores


def in_order(
    work: Callable[[ItemT], ResultT], items: Iterable[ItemT], lanes: int
) -> Iterator[ResultT]:
    """`map(work, items)` on `lanes` threads, while the caller's thread draws the next items.

    With one lane, each call ends before the next starts, so `work` may keep state.
    """
    pending: deque[Future[ResultT]] = deque()
    pool = ThreadPoolExecutor(lanes)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > lanes + WAITING_ITEMS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
