"""`deep2 bench`: how fast a detector gets from a video file to boxes."""

from pathlib import Path

from deep2.detectors import Model, load_detector
from endocore.progress import progress
from endocore.runtime.benchmark import Benchmark, measure
from endocore.video import CropLike, open_video


def bench(
    video: str | Path,
    *,
    model: Model | None = None,
    crop: CropLike | None = None,
    runtime: str = "auto",
    precision: str = "auto",
) -> Benchmark:
    """Score every frame as `predict` does, and write nothing. Loading the model is not timed."""
    source = open_video(video).with_crop(crop)
    detector = load_detector(model, runtime=runtime, precision=precision)
    count = source.frame_count()
    return measure(
        lambda: sum(1 for _ in progress(detector.stream(source), "Timing", count)),
        source.frames,
        detector.steps(source),
        detector.runner,
        source.fps and count / source.fps,
    )
