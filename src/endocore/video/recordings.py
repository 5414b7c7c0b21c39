"""The recordings that a user means by some files and folders."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from natsort import natsorted

from endocore.errors import InputError
from endocore.io.tables import clean_text
from endocore.video.files.container import VIDEO_SUFFIXES
from endocore.video.stills import list_images


def _under(folder: Path, has_rate: bool) -> Iterator[Path]:
    """Pictures are a video's frames only with a frame rate, or snapshots would pass for one."""
    entries = natsorted((p for p in folder.iterdir() if not p.name.startswith(".")), key=str)
    videos = [p for p in entries if p.suffix.lower() in VIDEO_SUFFIXES and not p.is_dir()]
    if has_rate and len(list_images(folder)) > len(videos):
        yield folder
        return
    yield from videos
    for entry in entries:
        if entry.is_dir() and not folder.resolve().is_relative_to(entry.resolve()):
            yield from _under(entry, has_rate)


def recordings_in(path: Path, has_rate: bool) -> list[tuple[str, Path]]:
    """Ids and paths: a file, a folder of frames, or a folder's videos by their path inside it."""
    if not path.is_dir():
        return [(clean_text(path.stem), path)]
    found = list(_under(path, has_rate))
    if found == [path] or (not found and list_images(path)):
        return [(clean_text(path.resolve().name), path)]
    names = ((one if one.is_dir() else one.with_suffix("")).relative_to(path) for one in found)
    return [(clean_text(name.as_posix()), one) for name, one in zip(names, found, strict=True)]


def by_id(recordings: Iterable[tuple[str, Path]], other_remedy: str = "") -> dict[str, Path]:
    """A file that is named twice counts once."""
    paths: dict[str, Path] = {}
    for name, path in {path.resolve(): (name, path) for name, path in recordings}.values():
        if paths.setdefault(name, path) != path:
            raise InputError(
                f"{path} and {paths[name]} would share the id `{name}`. Rename one, or give the "
                f"folder above them. {other_remedy}".strip()
            )
    return paths
