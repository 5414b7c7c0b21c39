"""Finding things in other people's folders."""

from collections.abc import Collection, Iterable
from pathlib import Path

from natsort import natsorted

from endocore.errors import InputError, some_of
from endocore.video import IMAGE_SUFFIXES, VIDEO_SUFFIXES


def _visible(folder: Path) -> list[Path]:
    entries = folder.iterdir() if folder.is_dir() else ()
    return [path for path in entries if not path.name.startswith((".", "__MACOSX"))]


def in_order(paths: Iterable[Path]) -> list[Path]:
    """By the numbers in their names, so that 9 comes before 10."""
    return natsorted(paths, key=str)


def files_in(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    return in_order(path for path in _visible(folder) if path.suffix.lower() in suffixes)


def folders_in(folder: Path) -> list[Path]:
    plain = {*IMAGE_SUFFIXES, ".xml", ".txt"}  # Spares a look at each of millions of frames.
    return in_order(p for p in _visible(folder) if p.suffix.lower() not in plain and p.is_dir())


def folders_under(folder: Path, depth: int) -> list[Path]:
    """`folder` and its subfolders, to the given depth."""
    inner = folders_in(folder) if depth else []
    return [folder, *(found for child in inner for found in folders_under(child, depth - 1))]


def child(folder: Path, *names: str) -> Path | None:
    """The first of these subfolders that exists, in any letter case."""
    by_name = {path.name.lower(): path for path in folders_in(folder)}
    return next((by_name[name] for name in names if name in by_name), None)


def by_stem(files: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for file in files:
        if found.setdefault(file.stem, file) != file:
            raise InputError(f"{file} and {found[file.stem]} have the same name. Keep one.")
    return found


def video_beside(export: Path, *names: str) -> Path | None:
    """The video file of this name, with any suffix, beside an export or one folder further in."""
    folders = folders_under(export if export.is_dir() else export.parent, 1)
    videos = [file for folder in folders for file in files_in(folder, VIDEO_SUFFIXES)]
    for name in names:
        exact = [file for file in videos if file.name == name]
        found = exact or [file for file in videos if file.stem in (name, Path(name).stem)]
        if len(found) > 1:
            raise InputError(f"{export}: video `{name}` could be {some_of(found)}. Keep one.")
        if found:
            return found[0]
    return None
