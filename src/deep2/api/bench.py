"""`deep2 bench`: how fast a detector gets from a video file to boxes."""

from pathlib import Path

from deep2.detectors.network import FrameScorer, load_detector
from endocore.crop import find_crop
from endocore.preprocess import Letterbox
from endocore.progress import progress
from endocore.runtime.benchmark import Benchmark, measure
from endocore.video import open_video


def bench(
    video: str | Path,
    *,
    model: str | Path | None = None,
    runtime: str = "auto",
    precision: str = "auto",
) -> Benchmark:
    """Score every frame as `predict` does, and write nothing. Loading the model is not timed."""
    source = open_video(video)
    detector = load_detector(model, runtime=runtime, precision=precision)
    spec, count = detector.card.model, source.frame_count()
    scorer = FrameScorer(detector.runner, spec, Letterbox(find_crop(source), spec.size))
    return measure(
        lambda: sum(1 for _ in progress(detector.stream(source), "Timing", count)),
        source.frames,
        {"preprocessing": scorer.letterbox.apply, "network": scorer.run, "the rest": scorer.boxes},
        detector.runner,
        source.fps and count / source.fps,
    )
