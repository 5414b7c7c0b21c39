"""How fast a pipeline runs on one video, and where its time goes."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np

from endocore.runtime import Runner
from endocore.video import Frame

DECODED_FRAMES = 300
HELD_FRAMES = 20
TIMED_FRAMES = 200
TIMED_SECONDS = 5.0
PERCENTILES = (50, 95, 99)


@dataclass(frozen=True)
class Benchmark:
    """`frames`, `seconds` and memory are of the whole pipeline on the whole video.

    latency_ms: from a decoded frame to its result, with one frame in flight.
    split_ms: processor time that each step takes for a frame, summed over threads.
    """

    runtime: str
    precision: str
    frames: int
    seconds: float
    frames_per_second: float
    times_real_time: float | None
    peak_memory_mb: float | None
    latency_ms: dict[str, float]
    split_ms: dict[str, float]


def peak_memory_mb() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def _step_times(
    frames: Iterable[Frame], steps: Mapping[str, Callable[[Any], Any]]
) -> Iterator[np.ndarray]:
    """For each frame, a row of wall and processor seconds for each step."""
    deadline = time.perf_counter() + TIMED_SECONDS
    for value in frames:
        clocks = [(time.perf_counter(), time.process_time())]
        for step in steps.values():
            value = step(value)
            clocks.append((time.perf_counter(), time.process_time()))
        yield np.diff(clocks, axis=0)
        if time.perf_counter() > deadline:
            return


def measure(
    pipeline: Callable[[], int],
    frames: Callable[[], Iterator[Frame]],
    steps: Mapping[str, Callable[[Any], Any]],
    runner: Runner,
    video_seconds: float | None,
) -> Benchmark:
    """Time `pipeline`, which returns its count of frames, and then its parts one by one.

    `frames` decodes what the pipeline does, and each of `steps` takes the result of the one before.
    """
    started = time.perf_counter()
    count = pipeline()
    seconds, memory = time.perf_counter() - started, peak_memory_mb()
    started = time.process_time()
    decoded = sum(1 for _ in islice(frames(), DECODED_FRAMES))
    decoding_ms = 1000 * (time.process_time() - started) / decoded
    held = list(islice(frames(), HELD_FRAMES))
    wall, processor = 1000 * np.array(list(_step_times(islice(cycle(held), TIMED_FRAMES), steps))).T
    return Benchmark(
        runtime=runner.runtime,
        precision=runner.precision,
        frames=count,
        seconds=seconds,
        frames_per_second=count / seconds,
        times_real_time=video_seconds and video_seconds / seconds,
        peak_memory_mb=memory,
        latency_ms={f"p{p}": float(np.percentile(wall.sum(axis=0), p)) for p in PERCENTILES},
        split_ms={"decoding": decoding_ms}
        | dict(zip(steps, processor.mean(axis=1).tolist(), strict=True)),
    )
