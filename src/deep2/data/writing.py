"""Write a dataset in the native format. Pictures stay where they are."""

import os
from pathlib import Path

import pandas as pd

from deep2.data.dataset import Dataset
from deep2.data.formats.native import TABLES
from endocore.errors import InputError
from endocore.io.tables import find_table, write_table


def relative_path(path: str | Path, folder: Path) -> str:
    if not path:
        return ""
    located = Path(path).parent.resolve() / Path(path).name
    if located.anchor != folder.resolve().anchor:
        return located.as_posix()
    return Path(os.path.relpath(located, folder.resolve())).as_posix()


def _videos_table(dataset: Dataset, folder: Path) -> pd.DataFrame:
    videos = dataset.videos
    sizes = [dataset.sizes.get(video_id, (None, None)) for video_id in videos["video_id"]]
    videos = videos.assign(
        path=[relative_path(path, folder) for path in videos["path"]],
        patient_id=videos["patient_id"].mask(videos["video_id"].isin(dataset.without_patient), ""),
        still=videos["still"].astype(int),
        width=pd.array([width for width, _ in sizes], dtype="Int64"),
        height=pd.array([height for _, height in sizes], dtype="Int64"),
    )
    return videos.assign(synthetic=1) if dataset.synthetic else videos


def write_native(dataset: Dataset, folder: str | Path) -> None:
    """Write or replace the tables in `folder`.

    `videos.csv` goes first and comes last, so an interrupted write never reads as a dataset.
    """
    folder = Path(folder)
    listed = [
        (video_id, frame, relative_path(file, folder))
        for video_id in dataset.videos["video_id"]
        for frame, file in enumerate(dataset.frame_files.get(video_id, ()))
    ]
    for stale in ("videos.csv", "frames.csv"):
        (folder / stale).unlink(missing_ok=True)
    if listed:
        write_table(
            folder / "frames.csv", pd.DataFrame(listed, columns=["video_id", "frame", "path"])
        )
    write_table(folder / "boxes.csv", dataset.boxes)
    write_table(folder / "polyps.csv", dataset.polyps)
    write_table(folder / "ignore.csv", dataset.ignore)
    write_table(folder / "videos.csv", _videos_table(dataset, folder))


def refuse_to_replace(out: Path) -> None:
    """Annotations take weeks to make, so no command writes over any."""
    tables = (find_table(out, name) for name in TABLES) if out.is_dir() else ()
    if taken := out if out.is_file() else next(filter(None, tables), None):
        raise InputError(f"{taken}: exists already. Choose another --out, or delete it.")
