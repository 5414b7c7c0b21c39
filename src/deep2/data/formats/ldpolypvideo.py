"""LDPolypVideo (Ma et al., 2021). Give the root, `TrainValid` or `Test`, and `--fps`.

Each frame has a text file that starts with its number of boxes. A frame whose count does not match
its rows is ignored. The set has no polyp ids, so boxes are linked. `TrainValid` is `train`. Read
the separate videos without polyps as `polyp-free`.
"""

from pathlib import Path

from deep2.data.reading.draft import Collector, Draft
from deep2.data.reading.folders import by_stem, files_in, folders_in, gap_notes
from deep2.data.reading.text_files import number_rows

_SPLITS = {"TrainValid": "train", "Test": "test"}


def _videos(path: Path) -> list[Path]:
    """The annotation folder of each video."""
    parts = [path, *(path / name for name in _SPLITS)]
    return [video for part in parts for video in folders_in(part / "Annotations")]


def recognises(path: Path) -> bool:
    return any(next(video.glob("*.txt"), None) for video in _videos(path))


def _add_frame(found: Collector, name: str, frame: int, file: Path) -> bool:
    rows = number_rows(file, 1)
    if not rows or rows[0] != [len(rows) - 1]:
        found.notes.append("Frames whose count line does not match their rows are ignored.")
        return False
    for corners in rows[1:]:
        found.box(name, frame, corners)
    return True


def read(path: Path) -> Draft:
    found = Collector(path)
    videos = _videos(path)
    distinct = len({video.name for video in videos}) == len(videos)
    for video in videos:
        part = video.absolute().parents[1]
        name = video.name if distinct else f"{part.name}-{video.name}"
        texts, pictures = by_stem(files_in(video, [".txt"])), files_in(part / "Images" / video.name)
        frames = pictures or list(texts.values())
        found.notes += gap_notes(frames)
        found.video(name, pictures, frames=len(frames), split=_SPLITS.get(part.name, ""))
        paired = {
            frame: texts[file.stem] for frame, file in enumerate(frames) if file.stem in texts
        }
        read = [frame for frame, text in paired.items() if _add_frame(found, name, frame, text)]
        found.annotated(name, read, len(frames))
    return found.draft()
