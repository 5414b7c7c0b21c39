"""Ultralytics' text files: one a picture or frame, with rows `class cx cy w h score [track]`."""

import re
from pathlib import Path

import pandas as pd

from deep2.data import Dataset
from deep2.data.folders import number_rows
from deep2.data.shapes import from_centre
from deep2.predictions.pictures import Pictures, Place, boxes_table, class_labels, text_files
from deep2.predictions.stored import Predictions
from endocore.errors import InputError, some_of

_DEFAULT_CUT = 0.25
_FRAME_RULE = "Ultralytics' `<video>_<n>.txt` is read as frame n - 1, which needs vid_stride=1."


def _video_frame(file: Path, pictures: Pictures, within: str | None) -> Place | None:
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


def _scored_rows(file: Path) -> list[list[float]]:
    rows = number_rows(file, 5)
    if any(len(row) not in (6, 7) for row in rows):
        raise InputError(
            f"{file}: rows are not `class cx cy w h score`. Predict boxes with save_conf=True."
        )
    if any(max(row[1:5]) > 1.5 for row in rows):
        raise InputError(f"{file}: holds pixels. Divide them by the picture's width and height.")
    return rows


def _without_reruns(path: Path, boxes: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    if len(boxes) and (boxes["score"] >= 1).all() and boxes["score"].max() > 1:
        raise InputError(f"{path}: the sixth column holds track ids. Predict with save_conf=True.")
    if len(boxes) and boxes["score"].min() >= 1:
        notes.append("Every score is 1. If that is a track id, predict with save_conf=True.")
    elif boxes["score"].min() >= _DEFAULT_CUT:
        notes.append("No score is under 0.25, so the curve is cut short. Predict with conf=0.01.")
    if (repeated := boxes.duplicated()).any():
        notes.append(f"Rows that a rerun appended again count once: {repeated.sum():,}.")
    return boxes[~repeated].sort_values(["video_id", "frame"], ignore_index=True)


def read(path: Path, dataset: Dataset) -> Predictions:
    pictures, rows, notes, unknown, classes = Pictures(dataset, path), [], [], [], []
    for file in text_files(path):
        folders = file.relative_to(path).parts[:-1]
        within = next((name for name in folders if name in pictures.paths), None)
        if not (place := pictures.picture(file.stem, within)):
            place = _video_frame(file, pictures, within)
            notes = [_FRAME_RULE]
        if not place:
            unknown.append(file.name)
            continue
        if not (size := dataset.sizes.get(place[0])):
            raise InputError(
                f"{file}: normalised boxes need the size of video `{place[0]}`. Give its file, or "
                "`width` and `height` in videos.csv."
            )
        for kind, *box in _scored_rows(file):
            rows.append((*place, *from_centre(box[:4], size), box[4]))
            classes.append(int(kind))
    if unknown:
        raise InputError(
            f"{path}: unknown video or picture for {some_of(unknown)}. The dataset has "
            f"{some_of(pictures.paths, 3)}. Rename or remove those files."
        )
    # A COCO file numbers its categories otherwise than a YOLO model does.
    labels = class_labels(classes, {} if dataset.image_ids else dataset.class_names)
    boxes = boxes_table(rows).assign(label=labels)
    return Predictions(_without_reruns(path, boxes, notes), {"notes": notes})
