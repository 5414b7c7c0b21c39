"""YOLO as Ultralytics lays it out. Each frame becomes a still that keeps its patient."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from deep2.data.dataset import Dataset
from deep2.data.exports.pictures import write_pictures
from deep2.data.exports.record import WHOLE_FRAMES
from deep2.data.exports.tracks import class_names, known_frames, leave_out_frames
from deep2.data.leaks import patient_groups
from deep2.geometry import CORNERS
from endocore.errors import InputError
from endocore.io.files import safe_name, write_text
from endocore.patients import SPLITS, patient_folds
from endocore.progress import progress

logger = logging.getLogger(__name__)

CONFIG_FILE = "data.yaml"
_UNSPLIT, _UNANNOTATED = "unsplit", "unannotated"
_FOLDS = 5


def _splits(dataset: Dataset, folder: Path) -> pd.Series:
    """Each video's split, drawn by patient if there are none, since Ultralytics needs `val`."""
    videos = dataset.videos
    if (videos["split"] != "").any():
        return videos["split"]
    groups = patient_groups(dataset)
    if (count := len(set(groups))) == 1:
        return videos["split"].replace("", "train")
    has_polyp = videos["video_id"].isin(dataset.boxes["video_id"])
    folds = patient_folds(has_polyp, groups, min(_FOLDS, count))
    logger.warning(
        "%s: the dataset has no splits, so patients were picked at random for `val`.", folder
    )
    return pd.Series(np.where(folds == 1, "val", "train"), videos.index)


def _rows(dataset: Dataset, names: list[str]) -> dict[str, dict[int, list[tuple[int, np.ndarray]]]]:
    rows: dict[str, dict[int, list]] = defaultdict(lambda: defaultdict(list))
    boxes = dataset.boxes[["video_id", "frame", "label", *CORNERS]]
    for video_id, frame, label, *corners in boxes.itertuples(index=False):
        rows[video_id][frame].append((names.index(label), np.reshape(corners, (2, 2))))
    return rows


def _line(kind: int, corners: np.ndarray, size: tuple[int, int]) -> str:
    start, end = corners / size
    return " ".join([str(kind), *(f"{n:.9f}" for n in (*(start + end) / 2, *(end - start)))]) + "\n"


def _write_config(names: list[str], folder: Path, staging: Path) -> None:
    present = [split for split in SPLITS if (staging / "images" / split).is_dir()]
    if missing := [split for split in ("train", "val") if split not in present]:
        logger.warning(
            "%s: has no annotated picture in %s, which Ultralytics needs to train.",
            folder,
            " or ".join(missing),
        )
    # Without `path`, Ultralytics looks beside this file, wherever the folder is moved.
    config = {split: f"images/{split}" for split in SPLITS if split in present + missing}
    text = yaml.safe_dump(config | {"names": dict(enumerate(names))}, sort_keys=False)
    write_text(staging / CONFIG_FILE, f"# {WHOLE_FRAMES}\n{text}")
    write_text(staging / "images/classes.txt", "".join(f"{name}\n" for name in names))


def write(dataset: Dataset, folder: Path, staging: Path) -> Dataset:
    """Returns the stills, without boxes, as they will lie in `folder`.

    A picture without a box trains as polyp-free, so one whose truth is not wholly known is left
    out. If it has a box, it goes where the config does not point.
    """
    names, stills, sizes, unwritten = class_names(dataset), [], {}, {}
    boxes, videos = _rows(dataset, names), dataset.videos.assign(split=_splits(dataset, folder))
    rows = progress(videos.to_dict("records"), "Writing")
    for row, known in zip(rows, known_frames(dataset), strict=True):
        video_id, split = row["video_id"], row["split"]
        video, own = dataset.open(video_id), boxes[video_id]
        hard = dataset.hard_frames(video_id)
        frames = np.union1d(dataset.negative_frames(video_id), [*own, *hard]).astype(int)
        unwritten[video_id] = len(known) - int(known[frames].sum())
        # Frames of one video must stay together, though nobody named its patient.
        if row["still"] and video_id in dataset.without_patient:
            row["patient_id"] = ""
        for part, chosen in ((safe_name(split or _UNSPLIT), known), (_UNANNOTATED, ~known)):
            wanted = frames[chosen[frames]].tolist()
            files = write_pictures(video, video_id, wanted, staging / "images" / part)
            for frame, file in zip(wanted, files, strict=True):
                label_file = staging / "labels" / part / f"{file.stem}.txt"
                label_file.parent.mkdir(parents=True, exist_ok=True)
                label_file.write_text("".join(_line(*b, video.size) for b in own.get(frame, ())))
                name = video_id if row["still"] else file.stem
                place = {"video_id": name, "path": str(folder / file.relative_to(staging))}
                flags = {"_unknown": not known[frame], "_hard": frame in hard}
                stills.append(row | place | flags)
                sizes[name] = video.size
    if not stills:
        raise InputError(
            f"{dataset.source}: has no annotated frame, and YOLO would take the others for "
            "polyp-free. Convert to cvat or label-studio, and label them first."
        )
    leave_out_frames(unwritten, quiet=True)  # Any polyp that is seen twice leaves some.
    _write_config(names, folder, staging)
    table = pd.DataFrame(stills, columns=[*videos, "_unknown", "_hard"])
    unknown, drawn = (table[["video_id"]][table.pop(f).astype(bool)] for f in ("_unknown", "_hard"))
    return replace(
        dataset,
        videos=table.assign(still=True, frames=1, fps=np.nan),
        boxes=dataset.boxes[:0],
        polyps=dataset.polyps[:0],
        ignore=unknown.assign(first_frame=0, last_frame=0),
        hard_negatives=drawn.assign(frame=0),
        sizes=sizes,
        frame_files={},
        without_patient=frozenset(),
    )
