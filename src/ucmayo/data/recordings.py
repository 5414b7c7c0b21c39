"""The video files that make up each procedure."""

import glob
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from natsort import natsorted

from endocore.crop import find_crop
from endocore.errors import InputError
from endocore.io.tables import clean_text, is_table
from endocore.video import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Crop, CropLike, Frame, Video, open_video


@dataclass(frozen=True)
class Part:
    """One file of a procedure."""

    video: Video
    crop: Crop
    watch: Callable[[Iterator[Frame]], Iterator[Frame]] = iter  # sees the sampled frames go by

    def sample(self, per_second: float) -> Iterator[Frame]:
        return self.watch(self.video.sample(per_second))


def open_part(path: Path, folder_fps: float | None = None, crop: CropLike | None = None) -> Part:
    video = open_video(path, folder_fps).with_crop(crop)
    if video.still:
        raise InputError(f"{path}: a still picture has no video score. Give a video.")
    if video.fps is None:
        raise InputError(f"{path}: a folder of frames has no frame rate. Add --folder-fps.")
    return Part(video, find_crop(video))


def _recordings(path: Path) -> Iterator[tuple[str, Path]]:
    """A file; a folder's videos, named by their path inside it; or a folder of frames."""
    if is_table(path):
        raise InputError(f"{path}: a table, not a video. Score a frame table with --frames.")
    if not path.is_dir():
        yield path.stem, path
        return
    inside = [Path(name) for name in natsorted(glob.glob("**/*", root_dir=path, recursive=True))]  # noqa: PTH207
    if videos := [name for name in inside if name.suffix.lower() in VIDEO_SUFFIXES]:
        yield from ((name.with_suffix("").as_posix(), path / name) for name in videos)
    elif any(name.suffix.lower() in IMAGE_SUFFIXES for name in inside):
        yield path.resolve().name, path
    else:
        raise InputError(f"{path}: holds no video. Check the folder, or name the files.")


def find_procedures(paths: Sequence[Path], join: str | None = None) -> dict[str, tuple[Path, ...]]:
    """The files of each procedure, by video id. A file that is named twice counts once."""
    found = {
        file.resolve(): (clean_text(name), file) for p in paths for name, file in _recordings(p)
    }
    if not found:
        raise InputError("Nothing to score. Give videos or a folder, or a table with --frames.")
    if join is not None:
        if not clean_text(join) or Path(join).suffix.lower() in VIDEO_SUFFIXES:
            raise InputError(f"--join takes a name for the procedure, and got `{join}`. Add one.")
        return {clean_text(join): tuple(file for _, file in found.values())}
    procedures: dict[str, tuple[Path, ...]] = {}
    for name, file in found.values():
        if name in procedures:
            raise InputError(
                f"{file} and {procedures[name][0]} would share the id `{name}`. Rename one, give "
                "the folder above them, or score them as one procedure with --join NAME."
            )
        procedures[name] = (file,)
    return procedures
