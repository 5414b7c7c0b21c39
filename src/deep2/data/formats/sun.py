"""The SUN database (Misawa et al., 2021). Give the folder that holds the `sundatabase_*` parts, or
`SUN-Positive` and `SUN-Negative`.

Each case is one video of one polyp at 30 frames a second, and counts as a patient. The k-of-n
filter runs across its cuts. Frames are ordered by the three numbers in their names. Boxes of class
1 are not polyps. Negative cases are named `negative-case1` and so on. There are no splits.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from deep2.data.reading.draft import Collector, Draft
from deep2.data.reading.folders import files_in, folders_in, folders_under
from deep2.data.reading.text_files import lines_of
from endocore.errors import InputError

FPS = 30
CASE_RULE = "Each case is one video of one polyp; the k-of-n filter runs across its cuts."

_POSITION = re.compile(r"_(\d+)-\d+_a(\d+)_ayy_image(\d+)")
_POLYP_CLASS, _OTHER_CLASS = "0", "1"


def in_sun_order(files: Iterable[Path]) -> list[Path]:
    """The last number starts again in each segment, so it is not enough to sort by."""

    def position(file: Path) -> list[int]:
        match = _POSITION.search(file.stem)
        return [
            int(number) for number in (match.groups() if match else re.findall(r"\d+", file.stem))
        ]

    return sorted(files, key=position)


def _cases(part: Path) -> list[Path]:
    return [folder for folder in folders_in(part) if re.match(r"case\d", folder.name)]


def _is_negative(part: Path) -> bool:
    return "negative" in part.resolve().name.lower()


def _is_part(folder: Path) -> bool:
    named = re.match(r"sun(database_|.*(positive|negative))", folder.resolve().name.lower())
    return bool(named) or (folder / "annotation_txt").is_dir()


def _parts(path: Path) -> list[Path]:
    """Folders of cases: as the archives are named, or all unpacked into `SUN-Positive`."""
    near = folders_under(path, 1)
    inner = [
        f for outer in near[1:] if outer.name.lower().startswith("sun") for f in folders_in(outer)
    ]
    parts = [part for part in near + inner if _is_part(part) and _cases(part)]
    # Only beside a part is a folder that is simply called `negative` known to be SUN's.
    beside = (f for f in near[1:] + inner if f not in parts and _is_negative(f) and _cases(f))
    return parts and [*parts, *beside]


def recognises(path: Path) -> bool:
    return bool(_parts(path))


def _add_boxes(found: Collector, name: str, file: Path, frames: list[Path]) -> None:
    places = {frame.name: place for place, frame in enumerate(frames)}
    listed = set()
    for picture, *boxes in (line.split() for line in lines_of(file) if line):
        if picture not in places:
            raise InputError(f"{file}: lists {picture}, which is missing. Unpack the case again.")
        listed.add(places[picture])
        for *corners, kind in (box.split(",") for box in boxes):
            if len(corners) != 4 or kind not in (_POLYP_CLASS, _OTHER_CLASS):
                raise InputError(
                    f"{file}: a box of {picture} is not xmin,ymin,xmax,ymax,class. Correct it."
                )
            if kind == _POLYP_CLASS:
                found.box(name, places[picture], corners, polyp_id=1)
    found.annotated(name, listed, len(frames))


def read(path: Path) -> Draft:
    found = Collector(path, CASE_RULE)
    parts = _parts(path)
    homes = [
        folder / "annotation_txt"
        for folder in (path, path.parent, *(p.parent for p in parts), *parts)
    ]
    box_files = {file.stem: file for home in homes for file in files_in(home, [".txt"])}
    for part in sorted(parts, key=_is_negative):
        for case in _cases(part):
            # Negative cases are numbered from 1 too.
            name = f"negative-{case.name}" if _is_negative(part) else case.name
            frames = in_sun_order(files_in(case))
            found.video(name, frames, fps=FPS, patient_id=f"sun-{name}")
            if name == case.name:
                if name not in box_files:
                    raise InputError(f"{case}: has no annotation_txt/{name}.txt. Unpack it too.")
                _add_boxes(found, name, box_files[name], frames)
    return found.draft()
