"""Writing phantom procedures as a native dataset."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from deep2.phantom.procedure import PhantomSettings, Procedure
from endocore.config import parse_settings
from endocore.errors import InputError
from endocore.io.files import safe_name, write_json
from endocore.io.tables import write_table
from endocore.video import write_video

_MARKER = "phantom.json"
_COLUMNS = {
    "boxes.csv": "video_id frame polyp_id x1 y1 x2 y2",
    "polyps.csv": "video_id polyp_id first_frame last_frame endoscopist_detected size_mm size",
    "videos.csv": "video_id path split patient_id fps frames synthetic",
}
_DEFAULT_SPLITS = {"train": 20, "val": 10, "test": 15}
# Below this, starting worker processes takes longer than they save.
_FRAMES_WORTH_WORKERS = 3000


def make_phantom(
    folder: str | Path,
    splits: Mapping[str, int] = _DEFAULT_SPLITS,
    *,
    workers: int | None = None,
    **options: Any,
) -> Path:
    """Write a synthetic dataset with as many videos in each split as `splits` says.

    `options` are the fields of `PhantomSettings`: `seed`, `seconds`, `fps`, `size` (width, height),
    `blur` and `occlusion` (shares of the time) and `mimics_per_minute`. A video depends only on
    these, its split and its number. `workers` processes render; the default is one for each core.

    Polyps are domes of 5-18 mm that come out from behind a fold for a median of about 3 s. A box
    encloses their visible part, whatever blurs or drifts over it. Mimics are bulging folds, coated
    stool and cloudy bubbles. The last digit of a video's number decides some content: 4 and 9 have
    no polyp, 0 has one in view for over 30 s (if `seconds` is 47 or more), 1 for a single frame,
    and 2 and 7 one that is lost and found again. `endoscopist_detected` is made up: a 9 mm polyp in
    view for 1.5 s is noticed half of the time.
    """
    folder = Path(folder)
    settings = parse_settings(PhantomSettings, options, "phantom")
    jobs = [(split, number) for split, count in splits.items() for number in range(count)]
    if not jobs:
        raise InputError("phantom: no videos were asked for. Give a split at least one.")
    if not (folder / _MARKER).is_file() and any((folder / name).exists() for name in _COLUMNS):
        raise InputError(f"{folder}: holds a dataset that is no phantom. Choose another folder.")
    write_json(folder / _MARKER, {"splits": splits, **settings.model_dump()})
    # It is written last, so that an interrupted run leaves nothing that loads.
    (folder / "videos.csv").unlink(missing_ok=True)
    if workers is None:
        workers = -1 if len(jobs) * settings.frames > _FRAMES_WORTH_WORKERS else 1
    results = Parallel(workers)(delayed(_record)(folder, settings, *job) for job in jobs)
    for name, columns in _COLUMNS.items():
        rows = [row for result in results for row in result[name]]
        write_table(folder / name, pd.DataFrame(rows, columns=columns.split()))
    return folder


def _record(
    folder: Path, settings: PhantomSettings, split: str, number: int
) -> dict[str, list[tuple[Any, ...]]]:
    """Write one video and return its rows of each table."""
    video_id = f"{safe_name(split)}-{number:03d}"
    path = f"videos/{video_id}.mp4"
    procedure = Procedure(settings, split, number)
    boxes = []
    in_view = np.zeros((len(procedure.polyps), settings.frames), bool)
    with write_video(folder / path, settings.fps, settings.size, preset="superfast") as writer:
        for index, (picture, found) in enumerate(procedure.frames()):
            writer.write(picture)
            for polyp, box in found.items():
                boxes.append((video_id, index, f"p{polyp + 1}", *box))
                in_view[polyp, index] = True
    polyps = []
    for polyp, (lump, seen) in enumerate(zip(procedure.polyps, in_view, strict=True)):
        chance = _chance_of_notice(seen.sum() / settings.fps, lump.size_mm)
        facts = (int(procedure.reader_rng.random() < chance), lump.size_mm, _size(lump.size_mm))
        for start, stop in np.flatnonzero(np.diff(seen, prepend=False, append=False)).reshape(
            -1, 2
        ):
            polyps.append((video_id, f"p{polyp + 1}", start, stop - 1, *facts))
    video = (video_id, path, split, video_id, settings.fps, settings.frames, 1)
    return {"boxes.csv": boxes, "polyps.csv": polyps, "videos.csv": [video]}


def _chance_of_notice(seconds: float, size_mm: int) -> float:
    """The simulated endoscopist: even odds for a 9 mm polyp in view for 1.5 s. It is made up."""
    odds = (seconds / 1.5) ** 1.5 * size_mm / 9
    return odds / (1 + odds)


def _size(size_mm: int) -> str:
    return "diminutive" if size_mm <= 5 else "small" if size_mm < 10 else "large"
