"""Small datasets with predictions and no video files, written by hand or drawn at random."""

from pathlib import Path

import numpy as np
import pandas as pd

from deep2.data import Dataset
from deep2.predictions import Predictions

ON = (100, 100, 200, 200)
OFF = (300, 300, 340, 340)
_CORNERS = dict.fromkeys(["x1", "y1", "x2", "y2"], float)
_SPAN = {"first_frame": int, "last_frame": int}


def _table(rows, types):
    return pd.DataFrame(list(rows), columns=list(types)).astype(types)


def dataset_of(frames, polyps=(), boxes=None, ignore=(), fps=10, **columns):
    """`frames` maps videos to lengths, and `polyps` has (video, polyp, first, last) rows.

    By default each polyp is boxed at `ON` in all its frames. A length of 1 makes a still.
    """
    if boxes is None:
        boxes = [(v, f, p, *ON) for v, p, first, last in polyps for f in range(first, last + 1)]
    videos = pd.DataFrame({"video_id": list(frames), "frames": list(frames.values())})
    videos = videos.assign(path="", split="", patient_id=videos["video_id"], fps=fps)
    return Dataset(
        Path("study"),
        videos.assign(still=videos["frames"] == 1, **columns),
        _table(boxes, {"video_id": str, "frame": int, "polyp_id": str} | _CORNERS).assign(
            label="polyp"
        ),
        _table(polyps, {"video_id": str, "polyp_id": str} | _SPAN),
        _table(ignore, {"video_id": str} | _SPAN),
    )


def predictions_of(rows, **provenance):
    types = {"video_id": str, "frame": int} | _CORNERS | {"score": float}
    return Predictions(_table(rows, types), provenance)


def boxes_at(video, frames, score=0.9, box=ON):
    return [(video, frame, *box, score) for frame in frames]


def write_study(folder, dataset, predictions):
    """Write the native tables and `predictions.csv`, and return the latter's path."""
    folder.mkdir(parents=True, exist_ok=True)
    dataset.videos.drop(columns="still").to_csv(folder / "videos.csv", index=False)
    for name in ("boxes", "polyps", "ignore"):
        getattr(dataset, name).to_csv(folder / f"{name}.csv", index=False)
    predictions.boxes.to_csv(folder / "predictions.csv", index=False)
    return folder / "predictions.csv"


def random_study(seed, scores=6):
    """Stills, ignored spans, sparse boxes, split boxes, and polyps that overlap and come back."""
    random = np.random.default_rng(seed)
    frames = {f"v{i}": int(random.choice([1, 8, 25, 40, 60])) for i in range(random.integers(1, 5))}
    polyps, boxes, ignore, found = [], [], [], []

    def box():
        left, top = random.integers(0, 4, 2) * 10
        return left, top, left + random.integers(2, 6) * 10, top + random.integers(2, 6) * 10

    def span(length, longest):
        first = int(random.integers(length))
        return first, min(length - 1, first + int(random.integers(longest)))

    for video, length in frames.items():
        for polyp in "abc"[: random.integers(4)]:
            spans, density = (
                [span(length, 12) for _ in range(random.integers(1, 4))],
                random.random(),
            )
            polyps += [(video, polyp, *one) for one in spans]
            for frame in sorted({f for first, last in spans for f in range(first, last + 1)}):
                count = random.choice([1, 1, 1, 2]) * (random.random() < 1.5 * density)
                boxes += [(video, frame, polyp, *box()) for _ in range(count)]
        ignore += [(video, *span(length, 8)) for _ in range(random.choice([0, 0, 1, 2]))]
        for frame in np.flatnonzero(random.random(length) < random.choice([0, 0.3, 0.7, 1])):
            for _ in range(random.integers(1, 3)):
                found.append((video, frame, *box(), random.integers(1, scores + 1) / scores))
    fps = random.choice([4, 10, 29.97, 30], len(frames))
    order = random.permutation(len(found))
    return dataset_of(frames, polyps, boxes, ignore, fps), predictions_of(found[i] for i in order)
