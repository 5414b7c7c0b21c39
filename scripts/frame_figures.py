"""Compares detectors frame by frame at a matched rate, with a paired bootstrap over patients.

python scripts/frame_figures.py DATASET SPLIT MODEL...
"""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

import deep2

RESAMPLES = 1000
Figure = Callable[[np.ndarray, np.ndarray], float]


def frame_scores(dataset: deep2.Dataset, model: Path) -> pd.DataFrame:
    """Every frame's best score, and whether it shows a polyp. The boxes must be dense."""
    boxes = deep2.predict(dataset, model=model, precision="fp32").boxes
    frames = dataset.videos.assign(frame=dataset.videos["frames"].map(range)).explode("frame")
    index = pd.MultiIndex.from_frame(frames[["video_id", "frame"]])
    return frames[["patient_id"]].assign(
        score=boxes.groupby(["video_id", "frame"])["score"]
        .max()
        .reindex(index, fill_value=0)
        .array,
        polyp=index.isin(pd.MultiIndex.from_frame(dataset.boxes[["video_id", "frame"]])),
    )


def at_false_rate(rate: float) -> Figure:
    return lambda polyp, free: (polyp > np.quantile(free, 1 - rate, method="inverted_cdf")).mean()


def at_sensitivity(level: float) -> Figure:
    return lambda polyp, free: (free >= np.quantile(polyp, 1 - level, method="lower")).mean()


def print_comparison(title: str, scores: Mapping[str, pd.DataFrame], figure: Figure) -> None:
    first = next(iter(scores.values()))
    patients = list(first.groupby("patient_id").indices.values())
    polyp = first["polyp"].to_numpy()
    draws = np.random.default_rng(0).integers(len(patients), size=(RESAMPLES, len(patients)))
    samples = [np.concatenate([patients[patient] for patient in draw]) for draw in draws]
    samples = [np.arange(len(first)), *(s for s in samples if 0 < polyp[s].mean() < 1)]

    def described(values: np.ndarray) -> str:
        return "{:.2%} ({:.2%} to {:.2%})".format(
            values[0], *np.quantile(values[1:], [0.025, 0.975])
        )

    print(f"{title}; {polyp.sum():,} of {len(polyp):,} frames with polyp, {len(patients)} patients")
    figures = []
    for name, table in scores.items():
        best = table["score"].to_numpy()
        figures.append(np.array([figure(best[s][polyp[s]], best[s][~polyp[s]]) for s in samples]))
        change = f"; against the first {described(figures[-1] - figures[0])}" if figures[1:] else ""
        print(f"  {name}: {described(figures[-1])}{change}")


if __name__ == "__main__":
    split = deep2.load_dataset(sys.argv[1]).split(sys.argv[2])
    tables = {model: frame_scores(split, Path(model)) for model in sys.argv[3:]}
    print_comparison("Frame sensitivity at 1% false frames", tables, at_false_rate(0.01))
    print_comparison("False frames at 80% frame sensitivity", tables, at_sensitivity(0.8))
