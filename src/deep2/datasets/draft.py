"""What a format's reader hands over, before videos are opened and anything is checked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deep2.datasets.dataset import BOX_COLUMNS, CORNERS, POLYP_KEY, SPAN
from endocore.tables import clean_text

_TYPES = {"video_id": str, "polyp_id": str, "label": str}
_TYPES |= dict.fromkeys(["frame", *SPAN], int) | dict.fromkeys(CORNERS, float)


def table_of(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=columns).astype({name: _TYPES[name] for name in columns})


def runs_of(frames: Iterable[int] | np.ndarray) -> list[tuple[int, int]]:
    """(first, last) of each run of consecutive frames."""
    ordered = np.unique(np.fromiter(frames, dtype=int))
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return [(int(run[0]), int(run[-1])) for run in runs if len(run)]


@dataclass
class Draft:
    """Tables as in `Dataset`, with gaps.

    `videos` needs only `video_id`, and may have `width` and `height`. A box's `polyp_id` is ""
    where the format has no identities. A row of `polyps` without frames only describes its polyp.
    `files` names the file that each table came from, where that is not `source`.
    """

    source: Path
    videos: pd.DataFrame
    boxes: pd.DataFrame
    polyps: pd.DataFrame = field(default_factory=lambda: table_of([], POLYP_KEY + SPAN))
    ignore: pd.DataFrame = field(default_factory=lambda: table_of([], ["video_id", *SPAN]))
    synthetic: bool = False
    notes: list[str] = field(default_factory=list)
    frame_files: dict[str, Sequence[Path]] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)

    def file(self, table: str) -> Path:
        return self.files.get(table, self.source)


class Collector:
    """Builds a `Draft` row by row."""

    def __init__(self, source: Path, *notes: str) -> None:
        self.source = source
        self.notes = list(notes)
        self._videos: list[dict[str, Any]] = []
        self._boxes: list[tuple[Any, ...]] = []
        self._ignore: list[tuple[str, int, int]] = []
        self._frame_files: dict[str, Sequence[Path]] = {}
        self._empty_boxes = 0

    def video(self, video_id: str, pictures: Path | Sequence[Path] | None, **columns: Any) -> None:
        """`pictures` is a video file, a still, a folder, a list of frames, or nothing."""
        video_id = clean_text(video_id)
        if isinstance(pictures, Sequence) and pictures:
            self._frame_files[video_id] = [file.absolute() for file in pictures]
            pictures = pictures[0].parent
        path = str(pictures.absolute()) if isinstance(pictures, Path) else ""
        self._videos.append({"video_id": video_id, "path": path, **columns})

    def box(
        self,
        video_id: str,
        frame: int,
        corners: Iterable[Any],
        polyp_id: object = "",
        label: str = "polyp",
    ) -> None:
        x1, y1, x2, y2 = map(float, corners)
        if x1 == x2 or y1 == y2:
            self._empty_boxes += 1
        else:
            self._boxes.append((clean_text(video_id), frame, str(polyp_id), x1, y1, x2, y2, label))

    def unannotated(self, video_id: str, frames: Iterable[int]) -> None:
        self._ignore += [(clean_text(video_id), *run) for run in runs_of(frames)]

    def draft(self) -> Draft:
        dropped = [f"Boxes without area were dropped: {self._empty_boxes:,}."]
        return Draft(
            self.source,
            pd.DataFrame(self._videos or {"video_id": []}),
            table_of(self._boxes, BOX_COLUMNS),
            ignore=table_of(self._ignore, ["video_id", *SPAN]),
            notes=list(dict.fromkeys(self.notes + (dropped if self._empty_boxes else []))),
            frame_files=self._frame_files,
        )
