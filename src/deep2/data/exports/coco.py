"""Write a dataset as COCO-VID, which plain COCO tools read too."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from deep2.data.dataset import CORNERS, POLYP_KEY, SPAN, Dataset
from deep2.data.exports.native import relative_path
from endocore.io.files import safe_name, write_text
from endocore.io.outputs import writing_result
from endocore.progress import progress
from endocore.video import list_images

logger = logging.getLogger(__name__)

FRAME_MARK = "-frame"
WHOLE_FRAMES = (
    "The pictures are whole frames, uncropped. They show whatever the recorder printed, such as a "
    "patient's name."
)
_JPEG_QUALITY = 95


def _annotated_frames(dataset: Dataset) -> list[int]:
    """COCO takes a listed picture without boxes as a negative, so unknown frames are left out."""
    known = np.ones(dataset.videos["frames"].iloc[0], dtype=bool)
    for polyp_id, first, last in dataset.polyps[["polyp_id", *SPAN]].itertuples(index=False):
        boxed = dataset.boxes["frame"][dataset.boxes["polyp_id"] == polyp_id]
        known[first : last + 1] &= np.isin(np.arange(first, last + 1), boxed)
    for first, last in dataset.ignore[SPAN].itertuples(index=False):
        known[first : last + 1] = False
    return np.flatnonzero(known).tolist()


def _file_names(
    dataset: Dataset,
    video: dict[str, Any],
    frames: list[int],
    folder: Path,
    frames_into: Path | None,
) -> Iterator[str]:
    video_id, path = video["video_id"], video["path"]
    files = [path] if video["still"] and path else dataset.frame_files.get(video_id)
    if files or (path and Path(path).is_dir()):
        files = files or list_images(Path(path))
        return (relative_path(files[frame], folder) for frame in frames)
    stem = safe_name(video_id)
    names = {frame: f"images/{stem}/{stem}{FRAME_MARK}{frame:06}.jpg" for frame in frames}
    if frames_into:
        (frames_into / "images" / stem).mkdir(parents=True, exist_ok=True)
        for frame in dataset.open(video_id).frames_at(frames):
            file = frames_into / names[frame.index]
            Image.fromarray(frame.image()).save(file, quality=_JPEG_QUALITY)
    return iter(names.values())


def _described(dataset: Dataset, video: dict[str, Any]) -> dict[str, Any]:
    video_id = video["video_id"]
    known = {"name": video_id, "split": video["split"]}
    return known | (
        {} if video_id in dataset.without_patient else {"patient_id": video["patient_id"]}
    )


def _annotations(
    dataset: Dataset, image_ids: dict[tuple[str, int], int], labels: dict[str, int]
) -> Iterator[dict[str, Any]]:
    boxes = dataset.boxes.assign(instance=dataset.boxes.groupby(POLYP_KEY).ngroup() + 1)
    # From 1, since COCO's evaluator reads a match with id 0 as no match.
    for number, box in enumerate(boxes.to_dict("records"), 1):
        if image_id := image_ids.get((box["video_id"], box["frame"])):
            x1, y1, x2, y2 = (box[name] for name in CORNERS)
            yield {
                "id": number,
                "image_id": image_id,
                "category_id": labels[box["label"]],
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "iscrowd": 0,
                "instance_id": box["instance"],
                "polyp_id": box["polyp_id"],
            }


def _content(dataset: Dataset, path: Path, frames_into: Path | None) -> dict[str, Any]:
    videos, image_ids = [], {}
    images: list[dict[str, Any]] = []
    for number, video in enumerate(progress(dataset.videos.to_dict("records"), "Writing"), 1):
        video_id = video["video_id"]
        size = dict(zip(("width", "height"), dataset.sizes.get(video_id, ()), strict=False))
        frames = _annotated_frames(dataset.select([video_id]))
        names = _file_names(dataset, video, frames, path.parent, frames_into)
        for frame, name in zip(frames, names, strict=True):
            image_ids[video_id, frame] = len(images) + 1
            own = (
                _described(dataset, video)
                if video["still"]
                else {"video_id": number, "frame_id": frame}
            )
            images.append({"id": len(images) + 1, "file_name": name, **size, **own})
        if not video["still"]:
            entry = {"id": number, **_described(dataset, video), **size, "frames": video["frames"]}
            entry |= {} if np.isnan(video["fps"]) else {"fps": video["fps"]}
            if video["path"] and video_id not in dataset.frame_files:
                entry["file_name"] = relative_path(video["path"], path.parent)
            videos.append(entry)
    labels = {name: n for n, name in enumerate(sorted(set(dataset.boxes["label"])) or ["polyp"], 1)}
    return {
        "info": {"synthetic": dataset.synthetic, "description": WHOLE_FRAMES},
        "categories": [{"id": number, "name": name} for name, number in labels.items()],
        "videos": videos,
        "images": images,
        "annotations": list(_annotations(dataset, image_ids, labels)),
    }


def write_coco(dataset: Dataset, path: str | Path, extract_frames: bool = False) -> None:
    """With `extract_frames`, the frames of video files are saved under `images` beside `path`."""
    path = Path(path)
    with writing_result(path.parent, [path.name], dataset.files()) as staging:
        content = _content(dataset, path, staging if extract_frames else None)
        write_text(staging / path.name, json.dumps(content) + "\n")
    if left_out := int(dataset.videos["frames"].sum()) - len(content["images"]):
        logger.warning(
            "%s: leaves out %d frames that are ignored or show a polyp without a box. For results "
            "per polyp, evaluate on the original dataset.",
            path,
            left_out,
        )
