"""Threads that keep every core busy on one video, with flat memory and results in order."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

# Decoders deliver frames in bursts, which a few waiting items smooth out.
WAITING_ITEMS = 4
# A small network is up to twice as quick while its weights stay in the processor's cache, so frames
# go through each step in groups. Large frames go in smaller ones, which bounds the memory.
_GROUP_FRAMES, _GROUP_PIXELS = 12, 12 * 1920 * 1080


def usable_cores() -> int:
    """The cores that this process may use. Ray and Slurm state a share in `OMP_NUM_THREADS`."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(share) or cores) if share.isdecimal() else cores


def in_groups(items: Iterable[ItemT], frame_size: tuple[int, int]) -> Iterator[list[ItemT]]:
    """Items that each hold a frame of this size, in the groups that a network should take."""
    count = max(1, min(_GROUP_FRAMES, _GROUP_PIXELS // (frame_size[0] * frame_size[1])))
    rest = iter(items)
    while group := list(islice(rest, count)):
        yield group


def in_order(
    work: Callable[[ItemT], ResultT],
    items: Iterable[ItemT],
    lanes: int,
    waiting: int = WAITING_ITEMS,
) -> Generator[ResultT, None, None]:
    """`map(work, items)` on `lanes` threads, while the caller's thread draws the next items.

    With one lane, each call ends before the next starts, so `work` may keep state.
    A caller that names the result and may fail between items closes it, since the error's
    traceback would keep it, and its threads would work on.
    """
    pending: deque[Future[ResultT]] = deque()
    pool = ThreadPoolExecutor(lanes)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > lanes + waiting:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
