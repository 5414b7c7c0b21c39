"""A picture of sample frames with their boxes, to see that annotations line up."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from deep2.data import Dataset
from deep2.geometry import CORNERS
from endocore.errors import InputError
from endocore.image.drawing import with_boxes
from endocore.image.view import view_of
from endocore.io.outputs import adopt, check_result, writing_result

MAX_PICTURES = 400

_SIDE = 320
_CAPTION = 22
_COLUMNS = 6


def _sample(dataset: Dataset, count: int, seed: int) -> pd.DataFrame:
    """Boxed frames from as many videos as possible; without boxes, each video's middle."""
    frames = dataset.boxes[["video_id", "frame"]].drop_duplicates()
    if frames.empty:
        frames = dataset.videos[["video_id"]].assign(frame=dataset.videos["frames"] // 2)
    frames = frames.sample(frac=1, random_state=seed)
    turn = frames.groupby("video_id").cumcount()
    return frames.iloc[np.argsort(turn, kind="stable")[:count]].sort_values(["video_id", "frame"])


def _tiles(dataset: Dataset, sample: pd.DataFrame) -> Iterator[tuple[np.ndarray, str]]:
    for video_id, frames in sample.groupby("video_id")["frame"]:
        video, boxes = dataset.open(video_id), dataset.boxes[dataset.boxes["video_id"] == video_id]
        view = view_of(video, _SIDE)
        for frame in video.frames_at(frames):
            own = boxes[boxes["frame"] == frame.index]
            corners = view.from_source(own[CORNERS].to_numpy())
            caption = video_id[-26:] + ("" if video.still else f", frame {frame.index}")
            caption += "" if view.shows(frame) else ": hidden"
            picture = with_boxes(view.apply(frame), corners, list(own["polyp_id"]))
            yield picture, "synthetic: " * dataset.synthetic + caption


def _is_sheet(path: Path) -> bool:
    """One without a record is known by its grid."""
    with suppress(OSError), Image.open(path) as picture:
        return not (picture.width % _SIDE or picture.height % (_SIDE + _CAPTION))
    return False


def show_dataset(dataset: Dataset, out: str | Path, count: int = 24, seed: int = 0) -> Path:
    """Draw `count` seeded frames into a .jpg or .png file."""
    out = Path(out)
    if out.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"{out}: a contact sheet is a .jpg or .png file. Change the name.")
    if not 0 < count <= MAX_PICTURES:
        raise InputError(f"A contact sheet holds 1 to {MAX_PICTURES} pictures. Change --count.")
    if _is_sheet(out):
        adopt(out.parent, [out.name])
    check_result(out.parent, [out.name], dataset.files())
    tiles = list(_tiles(dataset, _sample(dataset, count, seed)))
    columns, height = min(_COLUMNS, len(tiles)), _SIDE + _CAPTION
    sheet = Image.new("RGB", (columns * _SIDE, -(-len(tiles) // columns) * height))
    for number, (picture, caption) in enumerate(tiles):
        left, top = number % columns * _SIDE, number // columns * height
        sheet.paste(Image.fromarray(picture), (left, top))
        ImageDraw.Draw(sheet).text((left + 4, top + _SIDE + 2), caption, "white", font_size=14)
    with writing_result(out.parent, [out.name], dataset.files()) as staging:
        sheet.save(staging / out.name, quality=90)
    return out
