"""Which polyp of one reader is which of the other's, and how well the two agree."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from deep2.data import Dataset
from deep2.data.dataset import POLYP_KEY, SPAN
from deep2.geometry import CORNERS, iou
from endocore.stats import Estimate, clustered_wilson

SAME_POLYP_IOU = 0.2
AGREED_OVERLAP = 0.5
_OUTERMOST = (np.fmin, np.fmin, np.fmax, np.fmax)


@dataclass(frozen=True)
class Polyp:
    """One reader's polyp. `frames` are those in view that neither reader left unannotated."""

    polyp_id: str
    spans: pd.DataFrame
    boxes: pd.DataFrame
    frames: np.ndarray

    @cached_property
    def description(self) -> dict[str, str]:
        """Its label and the other columns of polyps.csv, where filled in."""
        table = self.spans.drop(columns=POLYP_KEY + SPAN)
        given = {name: cells.dropna().astype(str) for name, cells in table.items()}
        given["label"] = self.boxes["label"][self.boxes["label"] != "polyp"]
        texts = {name: "/".join(sorted(set(cells) - {""})) for name, cells in given.items()}
        return {name: text for name, text in texts.items() if text}

    def outline(self, frames: np.ndarray) -> np.ndarray:
        """The box around the polyp in each frame, interpolated where boxes are sparse."""
        boxed, place = np.unique(self.boxes["frame"].to_numpy(), return_inverse=True)
        edges = np.full((len(CORNERS), len(boxed)), np.nan)
        for edge, name, outermost in zip(edges, CORNERS, _OUTERMOST, strict=True):
            outermost.at(edge, place, self.boxes[name].to_numpy(float))
        return np.column_stack([np.interp(frames, boxed, edge) for edge in edges])


@dataclass(frozen=True)
class Pair:
    """A polyp as both readers saw it, or as only one did."""

    video_id: str
    a: Polyp | None
    b: Polyp | None
    frame_overlap: float = np.nan
    box_iou: float = np.nan

    @property
    def disagreement(self) -> str:
        if not (self.a and self.b):
            return "only a" if self.a else "only b"
        first, second = self.a.description, self.b.description
        found = ["frames"] * (self.frame_overlap < AGREED_OVERLAP)
        found += ["boxes"] * (self.box_iou < AGREED_OVERLAP)
        found += [n for n in first if first[n].casefold() != second.get(n, first[n]).casefold()]
        return ", ".join(found)


def frames_in(spans: pd.DataFrame) -> np.ndarray:
    runs = [np.arange(first, last + 1) for first, last in spans[SPAN].to_numpy()]
    return np.unique(np.concatenate([np.empty(0, int), *runs]))


def _polyps(dataset: Dataset, ignore: pd.DataFrame) -> dict[str, list[Polyp]]:
    ignored = {video_id: frames_in(spans) for video_id, spans in ignore.groupby("video_id")}
    rows, polyps = dataset.boxes.groupby(POLYP_KEY).indices, defaultdict(list)
    for (video_id, polyp_id), spans in dataset.polyps.groupby(POLYP_KEY):
        boxes = dataset.boxes.iloc[rows.get((video_id, polyp_id), [])]
        frames = np.setdiff1d(frames_in(spans), ignored.get(video_id, np.empty(0, int)))
        if len(frames):
            polyps[video_id].append(Polyp(polyp_id, spans, boxes, frames))
    return polyps


def _compare(video_id: str, a: Polyp, b: Polyp) -> tuple[int, Pair]:
    """The number of frames in which the two mark the same place, and the pair they would make."""
    shared = np.intersect1d(a.frames, b.frames)
    overlap = len(shared) / len(np.union1d(a.frames, b.frames))
    if not (len(shared) and len(a.boxes) and len(b.boxes)):
        return len(shared), Pair(video_id, a, b, overlap)
    ious = iou(a.outline(shared), b.outline(shared))
    return int((ious >= SAME_POLYP_IOU).sum()), Pair(video_id, a, b, overlap, float(ious.mean()))


def _pairs(video_id: str, first: list[Polyp], second: list[Polyp]) -> Iterator[Pair]:
    compared = [[_compare(video_id, a, b) for b in second] for a in first]
    votes = np.reshape([n for row in compared for n, _ in row], (len(first), len(second)))
    best = zip(*linear_sum_assignment(votes, maximize=True), strict=True)
    partner = {i: j for i, j in best if votes[i, j]}
    for i, a in enumerate(first):
        yield compared[i][partner[i]][1] if i in partner else Pair(video_id, a, None)
    yield from (Pair(video_id, None, b) for j, b in enumerate(second) if j not in partner.values())


def match_polyps(a: Dataset, b: Dataset, ignore: pd.DataFrame) -> list[Pair]:
    """One to one within each video, so that the most frames show both marking the same place."""
    first, second = _polyps(a, ignore), _polyps(b, ignore)
    return [
        pair for name in a.videos["video_id"] for pair in _pairs(name, first[name], second[name])
    ]


def _frame_kappa(pairs: list[Pair], frames: int) -> float | None:
    """Cohen's kappa for "some polyp is in view", frame by frame."""
    first = {(pair.video_id, frame) for pair in pairs if pair.a for frame in pair.a.frames.tolist()}
    second = {
        (pair.video_id, frame) for pair in pairs if pair.b for frame in pair.b.frames.tolist()
    }
    by_chance = len(first) * (frames - len(second)) + len(second) * (frames - len(first))
    return 1 - len(first ^ second) * frames / by_chance if by_chance else None


def _mean(values: list[float]) -> float | None:
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else None


def agreement(pairs: list[Pair], videos: pd.DataFrame, ignore: pd.DataFrame) -> dict[str, Any]:
    both = [pair for pair in pairs if pair.a and pair.b]
    patients = dict(zip(videos["video_id"], videos["patient_id"], strict=True))
    found_by_both = [bool(pair.a and pair.b) for pair in pairs]
    share = (
        clustered_wilson(found_by_both, [patients[p.video_id] for p in pairs])
        if pairs
        else Estimate()
    )
    ignored = sum(len(frames_in(spans)) for _, spans in ignore.groupby("video_id"))
    return {
        "both": len(both),
        "only_a": sum(not pair.b for pair in pairs),
        "only_b": sum(not pair.a for pair in pairs),
        "found_by_both": asdict(share),
        "mean_frame_overlap": _mean([pair.frame_overlap for pair in both]),
        "mean_box_iou": _mean([pair.box_iou for pair in both]),
        "frame_kappa": _frame_kappa(pairs, int(videos["frames"].sum()) - ignored),
        "disagreements": sum(bool(pair.disagreement) for pair in pairs),
    }
