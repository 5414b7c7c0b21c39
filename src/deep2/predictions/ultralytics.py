"""The folder of text files that Ultralytics writes with `save_txt=True save_conf=True`.

- A row is `class cx cy w h score`, perhaps with a track id, or has a polygon in place of the box.
  Poses are refused. Rows that a rerun appended again count once.
- `VIDEO_n.txt` is frame n - 1, and other files are named after pictures. Where names repeat, use a
  folder for each video id. A YOLO dataset names the class numbers.
- With `--vid-stride`, file n is frame n x stride - 1. Between two frames that both have boxes, the
  boxes are held at the lower score. In `compare`, the stride holds for all such folders.
- Without that option, files that fit the annotations clearly better at some stride are refused.
  This check cannot see every stride, as on polyp-free videos.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from deep2.data import Dataset
from deep2.data.checks import per_video
from deep2.data.reading.shapes import around, from_centre
from deep2.data.reading.text_files import number_rows
from deep2.geometry import CORNERS, NORMALISED_UP_TO, iou
from deep2.predictions.pictures import PictureNames, Place, boxes_table, class_labels, text_files
from deep2.predictions.stored import Predictions
from endocore.account import leave_out
from endocore.errors import InputError, some_of

_LONGEST_STRIDE = 60
_FEWEST_HITS = 1.5
_FEWEST_FILES = 10


DEFAULT_CUT = 0.25


def _fit(boxes: pd.DataFrame, truth: pd.DataFrame, stride: int) -> float:
    """The sum over frames of the best overlap of a box with a true one."""
    placed = boxes.assign(frame=(boxes["frame"] + 1) * stride - 1)
    pairs = placed.merge(truth, on=["video_id", "frame"], suffixes=("", "_true"))
    overlaps = iou(pairs[CORNERS].to_numpy(), pairs[[f"{c}_true" for c in CORNERS]].to_numpy())
    return float(pairs.assign(iou=overlaps).groupby(["video_id", "frame"])["iou"].max().sum())


def _suspected_stride(boxes: pd.DataFrame, lengths: np.ndarray, dataset: Dataset) -> int | None:
    """The stride at which frames seem to have been skipped, if any: the boxes then fit the polyps
    far better, or as well and to the video's very end.
    """
    numbers = boxes["frame"].to_numpy() + 1
    longest = int((lengths // numbers.clip(1)).min(initial=_LONGEST_STRIDE))
    if longest < 2 or boxes.empty:
        return None
    fits = {stride: _fit(boxes, dataset.boxes, stride) for stride in range(1, longest + 1)}
    best = max(fits, key=lambda stride: fits[stride])
    truth = dataset.boxes[dataset.boxes["video_id"].isin(boxes["video_id"])]
    looked_at = ((truth["frame"] + 1) % best == 0).sum()
    if fits[best] >= max(_FEWEST_HITS, 1.5 * fits[1], looked_at / 5):
        return best
    to_the_end = (numbers == lengths // longest).any() and len(set(numbers)) >= _FEWEST_FILES
    return longest if to_the_end and fits[longest] >= max(_FEWEST_HITS, fits[1]) else None


def _bridged(boxes: pd.DataFrame, stride: int) -> pd.DataFrame:
    """The boxes, repeated on the skipped frames.

    A skipped frame scores no higher than either neighbour, so no alert outlasts its evidence.
    """
    best = boxes.groupby(["video_id", "frame"], as_index=False).agg(following=("score", "max"))
    held = boxes.merge(best.assign(frame=best["frame"] - stride))
    held["score"] = np.minimum(held["score"], held.pop("following"))
    return pd.concat([boxes, *(held.assign(frame=held["frame"] + n) for n in range(1, stride))])


def at_stride(
    path: Path, boxes: pd.DataFrame, dataset: Dataset, stride: int | None
) -> tuple[pd.DataFrame, list[str]]:
    """Boxes whose `frame` counts the frames looked at, on the video's own frames; and a note."""
    frames = dict(zip(dataset.videos["video_id"], dataset.videos["frames"], strict=True))
    lengths = per_video(boxes, frames, np.inf)
    if stride is None and (suspected := _suspected_stride(boxes, lengths, dataset)):
        raise InputError(
            f"{path}: frames seem to have been skipped: the files' numbers end early, and fit the "
            f"polyps as if predicted with vid_stride={suspected}. State the stride that you used, "
            f"such as --vid-stride {suspected}, or --vid-stride 1 if every frame was predicted."
        )
    if stride is None or stride == 1:
        note = (
            "`<video>_<n>.txt` is read as frame n - 1. If frames were skipped, give --vid-stride."
        )
        return boxes, [note] if stride is None else []
    first = (boxes["frame"].to_numpy() + 1) * stride - 1
    if stride < 1 or (first >= lengths).any():
        raise InputError(
            f"{path}: at a stride of {stride}, files lie outside their videos. Check --vid-stride."
        )
    note = (
        f"One frame in {stride} was predicted. If two neighbouring predicted frames both have "
        "boxes, the skipped frames between them get boxes too, and the k-of-n filter counts them."
    )
    return _bridged(boxes.assign(frame=first), stride), [note]


def _video_frame(file: Path, pictures: PictureNames, within: str | None) -> Place | None:
    match = re.fullmatch(r"(.+)_(\d+)", file.stem)
    if not match or not (video_id := pictures.video(match[1], within)):
        return None
    path = pictures.paths[video_id]
    if path and not Path(path).suffix and not Path(path).exists():
        raise InputError(
            f"{file}: may be named after a picture in {path}, which is missing, so its frame is "
            "unknown. Restore that folder, or write the predictions as a table."
        )
    return video_id, int(match[2]) - 1


def _is_pose(row: list[float], step: int) -> bool:
    """Whether a row is a pose model's.

    Its keypoints lie at its box or are 0, unlike its sides when those are read as a point.
    """
    centre, sides = np.array(row[1:3]), np.array(row[3:5])
    points = np.array([row[place : place + 2] for place in range(5, len(row) - step, step)])
    if not len(points):
        return False
    at_box = (abs(np.vstack([sides, points]) - centre) <= 0.75 * sides).all(axis=1)
    return bool(not at_box[0] and (at_box[1:] | ~points.any(axis=1)).all())


def _refuse_poses(path: Path, rows: list[list[float]]) -> None:
    """Refuse a pose model's rows, which only their geometry tells from polygons."""
    if len({len(row) for row in rows}) > 1 or len(rows[0]) < 8:
        return
    some = rows[:: 1 + len(rows) // 200]
    if any(np.mean([_is_pose(row, step) for row in some]) > 0.5 for step in (2, 3)):
        raise InputError(
            f"{path}: its rows hold a pose model's keypoints after each box. Keep only the first "
            "five numbers of each row and its score."
        )


def _scored_box(
    file: Path, row: list[float], size: tuple[int, int], polygons: bool
) -> tuple[float, ...] | None:
    """A row's corners and score, or None for an empty polygon.

    Points come in pairs. A score follows them, and a tracker adds its whole-numbered id.
    """
    tracked = len(row) % 2 == 1
    numbers, score = row[1 : -1 - tracked], row[-1 - tracked]
    if (tracked and not (row[-1] >= 1 and row[-1].is_integer())) or not (
        polygons or len(numbers) == 4
    ):
        raise InputError(f"{file}: its rows have no score. Predict with save_conf=True.")
    if max(numbers, default=0) > NORMALISED_UP_TO:
        raise InputError(f"{file}: holds pixels. Divide them by the picture's width and height.")
    if not polygons:
        return *from_centre(numbers, size), score
    # An empty mask is written as a polygon without points.
    return (*around(np.reshape(numbers, (-1, 2)) * size), score) if numbers else None


def _without_reruns(path: Path, boxes: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    if len(boxes) and (boxes["score"] >= 1).all() and boxes["score"].max() > 1:
        raise InputError(f"{path}: the last column holds track ids. Predict with save_conf=True.")
    if len(boxes) and boxes["score"].min() >= 1:
        notes.append("Every score is 1. If that is a track id, predict with save_conf=True.")
    elif boxes["score"].min() >= DEFAULT_CUT:
        notes.append("No score is under 0.25, so the curve is cut short. Predict with conf=0.01.")
    if (repeated := boxes.duplicated()).any():
        notes.append(
            "Rows that were written twice, as happens after a rerun, count once: "
            f"{repeated.sum():,}."
        )
    return boxes[~repeated]


def read(
    path: Path, dataset: Dataset, vid_stride: int | None = None, of_others_too: bool = False
) -> Predictions:
    pictures, rows, unknown, classes = PictureNames(dataset, path), [], [], []
    files = {file: number_rows(file, 2) for file in text_files(path)}
    polygons = any(len(row) > 7 for own in files.values() for row in own)
    if polygons:
        _refuse_poses(path, [row for own in files.values() for row in own])
    counted = set()
    for file, own in files.items():
        folders = file.relative_to(path).parts[:-1]
        within = next((name for name in folders if name in pictures.paths), None)
        place = pictures.picture(file.stem, within)
        if not place and (place := _video_frame(file, pictures, within)):
            counted.add(place[0])
        if not place:
            unknown.append(file.name)
            continue
        if not (size := dataset.sizes.get(place[0])):
            raise InputError(
                f"{file}: normalised boxes need the size of video `{place[0]}`. Give its file, or "
                "`width` and `height` in videos.csv."
            )
        for row in own:
            if box := _scored_box(file, row, size, polygons):
                rows.append((*place, *box))
                classes.append(int(row[0]))
    if of_others_too and len(unknown) < len(files):
        leave_out("file", unknown, "predictions for other videos")
    elif unknown:
        raise InputError(
            f"{path}: unknown video or picture for {some_of(unknown)}. The dataset has "
            f"{some_of(pictures.paths, 3)}. Rename or remove those files."
        )
    # A COCO file numbers its categories otherwise than a YOLO model does.
    labels = class_labels(classes, {} if dataset.image_ids else dataset.class_names)
    notes: list[str] = []
    boxes = _without_reruns(path, boxes_table(rows).assign(label=labels), notes)
    if counted:
        of_videos = boxes["video_id"].isin(counted)
        placed, rule = at_stride(path, boxes[of_videos], dataset, vid_stride)
        boxes, notes = pd.concat([boxes[~of_videos], placed]), rule + notes
    return Predictions(
        boxes.sort_values(["video_id", "frame"], ignore_index=True),
        {"notes": notes, "ultralytics": True},
    )
